"""The result of k-fold cross-validation."""

from dataclasses import dataclass

from numpy import ndarray

from bayesreg._inputs.saved import serializable


@serializable
@dataclass(frozen=True)
class KFoldResult:
    """Each row's log predictive density, from a fit that did not see it.

    Attributes
    ----------
    elpd, elpd_se : float
        The sum of those log densities, and its standard error.
    pointwise : ndarray of shape (n_samples,)
        Each row's; NaN if its outcome is missing, its weight is 0, or no fold holds it out.
    folds : ndarray of shape (n_samples,)
        The index of the fold that holds out each row, or -1.
    weights : ndarray of shape (n_samples,)
        How many observations each row counts for.
    fingerprint : int
        A checksum of the outcomes, by which :func:`~bayesreg.compare` identifies the data.
    is_discrete : bool or None
        Whether the likelihood is a probability mass and not a density; None if unknown.
    """

    elpd: float
    elpd_se: float
    pointwise: ndarray
    folds: ndarray
    weights: ndarray
    fingerprint: int
    is_discrete: bool | None

    def __repr__(self) -> str:
        return f"elpd {self.elpd:.1f} ± {self.elpd_se:.1f}, from {self.folds.max() + 1} folds"
