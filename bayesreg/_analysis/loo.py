"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari et al., 2024)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from bayesreg._analysis.criteria import compute_standard_error
from bayesreg._inputs.errors import warn_user
from bayesreg._inputs.saved import serializable

MIN_DRAWS = 25  # a Pareto fit needs five in the tail


@serializable
@dataclass(frozen=True)
class LooResult:
    """Leave-one-out cross-validation, estimated from one fit.

    Attributes
    ----------
    elpd, elpd_se : float
        The summed log density of each row given all the others, and its standard error.
    looic, looic_se : float
        The same on the deviance scale of ``waic_``: ``-2 * elpd``.
    p_loo : float
        The effective number of parameters.
    pointwise : ndarray of shape (n_samples,)
        Each row's log density given the others; NaN if its outcome is missing or its weight is 0.
    pareto_k : ndarray of shape (n_samples,)
        The tail shape of each row's importance weights; ``-inf`` where they have no tail.
    k_threshold : float
        A row whose ``pareto_k`` is above this has an unreliable estimate: 0.7, or less with under
        2,200 draws.
    weights : ndarray of shape (n_samples,)
        How many observations each row counts for.
    fingerprint : int
        A checksum of the outcomes, by which :func:`~bayesreg.compare` identifies the data.
    is_discrete : bool or None
        Whether the likelihood is a probability mass and not a density; None if unknown.
    """

    elpd: float
    elpd_se: float
    p_loo: float
    pointwise: ndarray
    pareto_k: ndarray
    k_threshold: float
    weights: ndarray
    fingerprint: int
    is_discrete: bool | None = None

    @property
    def looic(self) -> float:
        return -2 * self.elpd

    @property
    def looic_se(self) -> float:
        return 2 * self.elpd_se

    @property
    def unreliable_rows(self) -> ndarray:
        """The positions of the rows whose ``pareto_k`` is above ``k_threshold``."""
        return np.flatnonzero(self.pareto_k > self.k_threshold)

    def _format_diagnostic(self) -> str:
        rows = self.unreliable_rows
        if not len(rows):
            return f"Every Pareto k is under {self.k_threshold:.2g}."
        shown = ", ".join(map(str, rows[:10])) + ", ..." * (len(rows) > 10)
        return (
            f"LOO is unreliable: Pareto k is above {self.k_threshold:.2g} in {len(rows):,} of "
            f"{np.count_nonzero(self.weights):,} rows (at {shown}). Look at those rows, or "
            "use `bayesreg.inspection.kfold`."
        )

    def __repr__(self) -> str:
        return (
            f"elpd {self.elpd:.1f} ± {self.elpd_se:.1f}, looic {self.looic:.1f} ± "
            f"{self.looic_se:.1f}, p_loo {self.p_loo:.1f}\n{self._format_diagnostic()}"
        )


def build_loo_result(
    pointwise: ndarray, weights: ndarray, n_draws: int, checksum: int, is_discrete: bool | None
) -> LooResult:
    """From ``compute_pointwise_loo``'s results. It warns if a Pareto k is too high."""
    is_scored = ~np.isnan(pointwise[:, 0])
    if not is_scored.any():
        raise ValueError("Every outcome is missing. Give at least one.")
    (lppd, elpd, _), counts = pointwise[is_scored].T, weights[is_scored]
    totals = float(elpd @ counts), compute_standard_error(elpd, counts)
    p_loo, threshold = float((lppd - elpd) @ counts), min(1 - 1 / math.log10(n_draws), 0.7)
    columns = pointwise[:, 1].copy(), pointwise[:, 2].copy()
    weights = weights * is_scored
    result = LooResult(*totals, p_loo, *columns, threshold, weights, checksum, is_discrete)
    if len(result.unreliable_rows):
        warn_user(result._format_diagnostic())
    return result


def compute_pointwise_loo(log_density: ndarray, weights: ndarray) -> ndarray:
    """From (draw, row): each row's lppd, leave-one-out log density and Pareto k, as (row, 3).

    One of a row's repeats is left out, or all of a weight under 1.
    """
    n_draws = len(log_density)
    if n_draws < MIN_DRAWS:
        raise ValueError(f"LOO needs at least {MIN_DRAWS} draws; got {n_draws}. Raise `n_draws`.")
    out = np.full((len(weights), 3), np.nan)
    is_scored = (weights > 0) & ~np.isnan(log_density[0])
    values = np.ascontiguousarray(log_density.T[is_scored], float)
    if not np.isfinite(values).all():
        raise ValueError(
            "The log-likelihood is not finite for some draws: an outcome is impossible under them. "
            "`loo` requires the `X` and `y` that were passed to `fit`."
        )
    values.sort()  # the largest ratios come first
    log_ratios = (values[:, :1] - values) * np.minimum(weights[is_scored], 1)[:, None]
    n_tail = int(3 * math.sqrt(n_draws)) if n_draws > 225 else n_draws // 5
    shape = _smooth_tail(log_ratios[:, n_tail::-1])
    lppd = _log_sum_exp(values) - math.log(n_draws)
    elpd = _log_sum_exp(log_ratios + values) - _log_sum_exp(log_ratios)
    out[is_scored] = np.column_stack([lppd, elpd, shape])
    return out


def _log_sum_exp(values: ndarray) -> ndarray:
    maximum = values.max(axis=1)
    shifted = values - maximum[:, None]
    return maximum + np.log(np.exp(shifted, out=shifted).sum(axis=1))


def _smooth_tail(log_ratios: ndarray) -> ndarray:
    """Overwrite an ascending tail, which starts at its cutoff and ends at 0, by its Pareto fit."""
    ratios = np.exp(log_ratios)
    cutoff, excess = ratios[:, :1], ratios[:, 1:] - ratios[:, :1]
    n = excess.shape[1]
    with np.errstate(all="ignore"):
        shape, scale = _fit_pareto(excess)
        exponential = -np.log1p(-np.arange(0.5, n) / n)
        fitted_excess = (scale / shape)[:, None] * np.expm1(shape[:, None] * exponential)
        smoothed = np.log(cutoff + fitted_excess)
    is_fitted = np.isfinite(smoothed).all(axis=1)
    log_ratios[is_fitted, 1:] = np.minimum(smoothed[is_fitted], 0)
    # No fit means either ties among bounded ratios, or a few ratios that dominate all the others.
    return np.where(is_fitted, shape, np.where(cutoff[:, 0] > 0.1, -np.inf, np.inf))


def _fit_pareto(excess: ndarray) -> tuple[ndarray, ndarray]:
    """Zhang and Stephens's (2009) estimate for each sorted row, its shape shrunk towards 0.5."""
    n = excess.shape[1]
    m = 30 + int(math.sqrt(n))
    quartile = excess[:, int(n / 4 + 0.5) - 1, None]
    theta = 1 / excess[:, -1:] + (1 - np.sqrt(m / np.arange(0.5, m))) / (3 * quartile)
    terms = -theta[:, :, None] * excess[:, None, :]
    shapes = np.log1p(terms, out=terms).mean(axis=2)
    profile = n * (np.log(-theta / shapes) - shapes - 1)
    best = (theta * np.exp(profile - _log_sum_exp(profile)[:, None])).sum(axis=1)
    shape = np.log1p(-best[:, None] * excess).mean(axis=1)
    return (n * shape + 5) / (n + 10), -shape / best
