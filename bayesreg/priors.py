"""Prior distributions.

A prior that you give is taken exactly, in the data's own units. Arguments broadcast over columns.
Priors clone, print, compare and go into a grid search, also as ``coef_prior__scale``.
"""

import math
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from bayesreg._inputs.arguments import check_prior

__all__ = [
    "LKJ",
    "Beta",
    "Exponential",
    "Gamma",
    "GammaPrecision",
    "HalfCauchy",
    "HalfNormal",
    "HalfStudentT",
    "Horseshoe",
    "Laplace",
    "LearnedRidge",
    "MultivariateNormal",
    "Normal",
    "StudentT",
    "TruncatedNormal",
    "WishartPrecision",
]

MIXING = ("ridge", "laplace", "student", "horseshoe")  # the distributions of a local scale
_COEFFICIENT_NAMES = ("power", "quadratic", "linear", "inverse_quadratic", "cauchy")


class Prior(BaseEstimator):
    """Stores its arguments, as an estimator does; ``fit`` checks them."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            np.array_equal(value, vars(other)[name]) for name, value in vars(self).items()
        )

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        def format_value(value: Any) -> str:
            if isinstance(value, ndarray):
                text = np.array2string(value, precision=4, threshold=12, separator=", ")
                return " ".join(text.split())
            return f"{value:.6g}" if isinstance(value, float) else repr(value)

        arguments = ", ".join(f"{name}={format_value(value)}" for name, value in vars(self).items())
        return f"{type(self).__name__}({arguments})"

    def _broadcast(self, name: str, shape: tuple[int, ...], argument: str) -> ndarray:
        value, out = getattr(self, name), np.empty(shape)
        try:
            out[...] = value
        except TypeError, ValueError:
            raise ValueError(
                f"`{argument}`: `{name}` must be a number or an array of shape {shape}; "
                f"got {value!r}."
            ) from None
        return out

    def _read_array(
        self, name: str, shape: tuple[int, ...], argument: str, positive: bool = False
    ) -> ndarray:
        """Validate and broadcast attribute ``name``. ``argument`` is the estimator's parameter."""
        value, out = getattr(self, name), self._broadcast(name, shape, argument)
        if not ((out > (1e-150 if positive else -1e150)) & (out < 1e150)).all():
            raise ValueError(
                f"`{argument}`: `{name}` must be finite{' and positive' * positive}; got {value!r}."
            )
        return out

    def _compute_cholesky(self, name: str, size: int, argument: str) -> ndarray:
        """The lower Cholesky factor of an argument that is a covariance-like matrix."""
        if np.ndim(getattr(self, name)) < 2:
            return np.diag(np.sqrt(self._read_array(name, (size,), argument, positive=True)))
        matrix = self._read_array(name, (size, size), argument)
        sd = np.sqrt(np.abs(matrix.diagonal()))
        with suppress(np.linalg.LinAlgError):
            if (np.abs(matrix - matrix.T) <= 1e-8 * sd * sd[:, None]).all():
                return np.linalg.cholesky(matrix)
        raise ValueError(f"`{argument}`: `{name}` must be symmetric and positive definite.")


class GaussianPrior(Prior, ABC):
    """A normal prior on a vector."""

    @abstractmethod
    def _get_mean_and_factor(self, size: int, argument: str) -> tuple[ndarray, ndarray]:
        """Return the mean, and the sds (size,) or a covariance factor (size, size)."""


@dataclass(eq=False, repr=False)
class Normal(GaussianPrior):
    """Independent normal distributions.

    Parameters
    ----------
    loc : float or array-like, default=0.0
        The mean.
    scale : float or array-like, default=1.0
        The standard deviation, not the variance.
    """

    loc: ArrayLike = 0.0
    scale: ArrayLike = 1.0

    def _get_mean_and_factor(self, size: int, argument: str) -> tuple[ndarray, ndarray]:
        loc = self._read_array("loc", (size,), argument)
        return loc, self._read_array("scale", (size,), argument, positive=True)


@dataclass(eq=False, repr=False)
class MultivariateNormal(GaussianPrior):
    """A joint normal distribution.

    Parameters
    ----------
    mean : float or array-like of shape (n_features,)
        The mean.
    cov : array-like of shape (n_features, n_features)
        The covariance. A number or a vector stands for its diagonal.
    """

    mean: ArrayLike
    cov: ArrayLike

    def _get_mean_and_factor(self, size: int, argument: str) -> tuple[ndarray, ndarray]:
        mean = self._read_array("mean", (size,), argument)
        return mean, self._compute_cholesky("cov", size, argument)


@dataclass(eq=False, repr=False)
class TruncatedNormal(Prior):
    """Independent normal distributions, restricted to an interval. It bounds a coefficient.

    Parameters
    ----------
    loc, scale : float or array-like, default=0.0 and 1.0
        The mean and the standard deviation before the restriction.
    lower, upper : float or array-like, default=-inf and inf
        The bounds.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import BayesianLinearRegression
    >>> from bayesreg.priors import TruncatedNormal
    >>> X, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40.0)
    >>> prior = {0: TruncatedNormal(0, 5, upper=0)}
    >>> model = BayesianLinearRegression(coef_prior=prior, random_state=0).fit(X, y)
    >>> bool(model.posterior_["coef"][..., 0].max() <= 0)
    True
    """

    loc: ArrayLike = 0.0
    scale: ArrayLike = 1.0
    lower: ArrayLike = -math.inf
    upper: ArrayLike = math.inf

    def _get_parameters(self, size: int, argument: str) -> tuple[ndarray, ...]:
        """Return the validated ``loc``, ``scale``, ``lower`` and ``upper``."""
        lower, upper = (self._broadcast(name, (size,), argument) for name in ("lower", "upper"))
        if not (lower < upper).all():
            raise ValueError(
                f"`{argument}`: `lower` must be less than `upper`; got {self.lower!r} and "
                f"{self.upper!r}. For no bound, give -inf or inf."
            )
        return *Normal(self.loc, self.scale)._get_mean_and_factor(size, argument), lower, upper


class PositivePrior(Prior, ABC):
    """A prior on a positive parameter, such as a standard deviation, or on a coefficient."""

    def _build_coefficients(
        self, size: int, argument: str, floor: ndarray | float = 0.0
    ) -> ndarray:
        """Return the log density's coefficients (size, 5), as in ``_kernels/scale_prior.pxd``.

        The density is multiplied by exp(-(floor / x)^2), which keeps an exact fit proper.
        """
        values = {name: self._read_array(name, (size,), argument, True) for name in vars(self)}
        coefficients = np.zeros((size, 5))
        for name, value in self._compute_nonzero_coefficients(**values).items():
            coefficients[:, _COEFFICIENT_NAMES.index(name)] = value
        coefficients[:, 3] += np.square(floor)
        return coefficients

    @abstractmethod
    def _compute_nonzero_coefficients(self, *args: Any, **kwargs: Any) -> dict[str, ArrayLike]:
        """Return the nonzero coefficients, by their names in ``_COEFFICIENT_NAMES``."""


@dataclass(eq=False, repr=False)
class _ScalePrior(PositivePrior):
    scale: ArrayLike = 1.0


@dataclass(eq=False, repr=False)
class _ShapeRatePrior(PositivePrior):
    shape: ArrayLike
    rate: ArrayLike


class HalfNormal(_ScalePrior):
    """The absolute value of a normal variable with mean zero.

    Parameters
    ----------
    scale : float or array-like, default=1.0
        That variable's standard deviation.
    """

    def _compute_nonzero_coefficients(self, scale: ndarray) -> dict[str, ArrayLike]:
        return {"power": 1, "quadratic": 0.5 / scale**2}


class HalfCauchy(_ScalePrior):
    """The absolute value of a Cauchy variable centred at zero.

    Parameters
    ----------
    scale : float or array-like, default=1.0
        The median.
    """

    def _compute_nonzero_coefficients(self, scale: ndarray) -> dict[str, ArrayLike]:
        return {"power": 1, "quadratic": 1 / scale**2, "cauchy": 1 / scale**2}


@dataclass(eq=False, repr=False)
class HalfStudentT(PositivePrior):
    """The absolute value of a t variable centred at zero.

    Parameters
    ----------
    df : float or array-like, default=3.0
        The degrees of freedom; one gives :class:`HalfCauchy`.
    scale : float or array-like, default=1.0
        That variable's scale.
    """

    df: ArrayLike = 3.0
    scale: ArrayLike = 1.0

    def _compute_nonzero_coefficients(self, df: ndarray, scale: ndarray) -> dict[str, ArrayLike]:
        cauchy = 1 / scale**2 / df
        return {"power": 1, "quadratic": (df + 1) / 2 * cauchy, "cauchy": cauchy}


class Exponential(_ScalePrior):
    """The exponential distribution.

    Parameters
    ----------
    scale : float or array-like, default=1.0
        The mean, not the rate.
    """

    def _compute_nonzero_coefficients(self, scale: ndarray) -> dict[str, ArrayLike]:
        return {"power": 1, "linear": 1 / scale}


class Gamma(_ShapeRatePrior):
    """The gamma distribution, on the parameter itself.

    Parameters
    ----------
    shape : float or array-like
        The shape.
    rate : float or array-like
        The rate: the mean is ``shape / rate``.
    """

    def _compute_nonzero_coefficients(self, shape: ndarray, rate: ndarray) -> dict[str, ArrayLike]:
        return {"power": shape, "linear": rate}


class GammaPrecision(_ShapeRatePrior):
    """A gamma distribution on ``1 / sigma**2``, for a standard deviation ``sigma``.

    Parameters
    ----------
    shape : float or array-like
        The shape.
    rate : float or array-like
        The rate: the precision's mean is ``shape / rate``.
    """

    def _compute_nonzero_coefficients(self, shape: ndarray, rate: ndarray) -> dict[str, ArrayLike]:
        return {"power": -2 * shape, "inverse_quadratic": rate}


@dataclass(eq=False, repr=False)
class WishartPrecision(Prior):
    """A Wishart distribution on the inverse of a covariance matrix.

    Parameters
    ----------
    df : float
        The degrees of freedom: more than the matrix's size minus one.
    scale : array-like of shape (k, k)
        The inverse's mean is ``df * scale``. A number or a vector stands for a diagonal.
    """

    df: float
    scale: ArrayLike

    def _get_df_and_factor(self, size: int, argument: str) -> tuple[float, ndarray]:
        """The degrees of freedom, and the lower Cholesky factor of the scale."""
        df = float(self._read_array("df", (), argument, positive=True))
        if df <= size - 1:
            raise ValueError(
                f"`{argument}`: `df` must exceed {size - 1} for a matrix of size {size}; got {df}."
            )
        return df, self._compute_cholesky("scale", size, argument)


@dataclass(eq=False, repr=False)
class LKJ(Prior):
    """A density on correlation matrices, proportional to ``det(corr) ** (concentration - 1)``.

    Parameters
    ----------
    concentration : float, default=1.0
        One is uniform over the matrices. Larger values favour correlations near zero.
    """

    concentration: float = 1.0

    def _get_concentration(self, argument: str) -> float:
        return float(self._read_array("concentration", (), argument, positive=True))


@dataclass(eq=False, repr=False)
class Beta(Prior):
    """A density on a fraction, proportional to ``x ** (a - 1) * (1 - x) ** (b - 1)``.

    Parameters
    ----------
    a, b : float, default=1.0
        The shapes. The mean is ``a / (a + b)``.
    """

    a: float = 1.0
    b: float = 1.0

    def _get_shapes(self, argument: str) -> tuple[float, float]:
        a, b = (float(self._read_array(name, (), argument, positive=True)) for name in "ab")
        return a, b


@dataclass(frozen=True)
class _ScaleMixture:
    """coef ~ Normal(loc, column_scale * global * local), with the sd regularised by a slab."""

    mixing: str
    loc: ndarray
    column_scale: ndarray
    df: ndarray | float = 1.0
    global_prior: ndarray | None = None  # from `_build_coefficients`; None fixes the scale at 1
    slab: ndarray | float = math.inf
    slab_prior: ndarray | None = None
    output_scales: tuple[float, float] = (1.0, 1.0)  # multiply the stored global and slab scales


class ShrinkagePrior(Prior, ABC):
    """A prior on coefficients that is normal, given scales that are sampled with them."""

    def _resolve_defaults(
        self, reference_scale: ndarray, n: float, can_separate: bool, argument: str
    ) -> Any:
        """Return this prior with its data-dependent defaults filled in.

        ``reference_scale`` is the size of a large coefficient for each column, ``n`` is the number
        of observations, and ``can_separate`` is whether the outcome can be separated.
        """
        return self

    @abstractmethod
    def _build_mixture(self, size: int, argument: str) -> _ScaleMixture:
        """Return the validated parameters of a prior whose defaults are resolved."""


@dataclass(eq=False, repr=False)
class Laplace(ShrinkagePrior):
    """The Bayesian lasso: independent densities exp(-abs(coef - loc) / scale) / (2 scale).

    Parameters
    ----------
    loc : float or array-like, default=0.0
        The centre.
    scale : float or array-like, default=1.0
        The mean distance from the centre.
    """

    loc: ArrayLike = 0.0
    scale: ArrayLike = 1.0

    def _build_mixture(self, size: int, argument: str) -> _ScaleMixture:
        loc = self._read_array("loc", (size,), argument)
        return _ScaleMixture("laplace", loc, self._read_array("scale", (size,), argument, True))


@dataclass(eq=False, repr=False)
class StudentT(ShrinkagePrior):
    """Independent t distributions, which leave large coefficients almost unshrunk.

    Parameters
    ----------
    df : float or array-like, default=3.0
        The degrees of freedom; one gives the Cauchy distribution.
    loc : float or array-like, default=0.0
        The centre.
    scale : float or array-like, default=1.0
        The scale, which is less than the standard deviation.
    """

    df: ArrayLike = 3.0
    loc: ArrayLike = 0.0
    scale: ArrayLike = 1.0

    def _build_mixture(self, size: int, argument: str) -> _ScaleMixture:
        df, scale = (self._read_array(name, (size,), argument, True) for name in ("df", "scale"))
        return _ScaleMixture("student", self._read_array("loc", (size,), argument), scale, df)


@dataclass(eq=False, repr=False)
class Horseshoe(ShrinkagePrior):
    """For coefficients of which most are near zero and a few are large.

    coef ~ Normal(0, global_scale * local_scale), with local_scale ~ HalfCauchy(1) for each
    coefficient and global_scale ~ HalfCauchy(scale). The posterior holds both.

    Parameters
    ----------
    scale : float or array-like, optional
        The global scale's prior median. An array multiplies each column's sd instead, and
        global_scale ~ HalfCauchy(1). By default it is such an array, from ``n_nonzero``.
    n_nonzero : float, optional
        In place of ``scale``, a guess of how many coefficients are far from zero (Piironen and
        Vehtari, 2017). The default is a tenth of the columns or of the rows, whichever is less.
    slab_scale : float or array-like, optional
        Regularises large coefficients, whose prior becomes about Normal(0, slab). By default
        there is no slab, unless ``scale`` is left out and the outcome is a class or a count.
    slab_df : float or None, default=4.0
        slab^2 ~ InverseGamma(slab_df / 2, slab_df * slab_scale^2 / 2), so that large coefficients
        follow a t distribution. None fixes the slab at ``slab_scale``.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import BayesianLinearRegression
    >>> from bayesreg.priors import Horseshoe
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(40, 60))
    >>> y = 3 * X[:, 7] + rng.normal(size=40)
    >>> model = BayesianLinearRegression(coef_prior=Horseshoe(), random_state=0).fit(X, y)
    >>> np.flatnonzero(abs(model.coef_) > 1)
    array([7])
    """

    scale: ArrayLike | None = None
    _: KW_ONLY
    n_nonzero: float | None = None
    slab_scale: ArrayLike | None = None
    slab_df: float | None = 4.0

    def _resolve_defaults(
        self, reference_scale: ndarray, n: float, can_separate: bool, argument: str
    ) -> Horseshoe:
        if self.scale is not None:
            if self.n_nonzero is not None:
                raise ValueError(f"`{argument}`: give `scale` or `n_nonzero`, not both.")
            return self
        p = len(reference_scale)
        n_nonzero = min(max(min(p, n) / 10, 1), p / 2)
        if self.n_nonzero is not None:
            n_nonzero = float(self._read_array("n_nonzero", (), argument, positive=True))
        if n_nonzero >= p:
            raise ValueError(
                f"`{argument}`: `n_nonzero` must be less than the number of columns, {p}; got "
                f"{self.n_nonzero!r}. If all of them matter, use LearnedRidge."
            )
        slab = reference_scale if can_separate and self.slab_scale is None else self.slab_scale
        scale = n_nonzero / (p - n_nonzero) / math.sqrt(n) * reference_scale
        return Horseshoe(scale, slab_scale=slab, slab_df=self.slab_df)

    def _build_mixture(self, size: int, argument: str) -> _ScaleMixture:
        scale = self._read_array("scale", (size,), argument, positive=True)
        slab, slab_prior = np.full(size, np.inf), None
        if self.slab_scale is not None:
            slab = self._read_array("slab_scale", (size,), argument, positive=True)
        if self.slab_scale is not None and self.slab_df is not None:
            half_df = self._read_array("slab_df", (), argument, positive=True) / 2
            slab_prior = GammaPrecision(half_df, half_df)._build_coefficients(1, argument)
        output_scales = (
            1.0 if np.ndim(self.scale) else scale[0],  # type: ignore[arg-type]
            1.0 if np.ndim(self.slab_scale) else slab[0],  # type: ignore[arg-type]
        )
        global_prior = HalfCauchy()._build_coefficients(1, argument)
        return _ScaleMixture(
            "horseshoe", np.zeros(size), scale, 1.0, global_prior, slab, slab_prior, output_scales
        )


@dataclass(eq=False, repr=False)
class LearnedRidge(ShrinkagePrior):
    """A ridge whose strength is learned: coef ~ Normal(0, global_scale * column_scale).

    The posterior holds ``global_scale``, and predictions average over it.

    Parameters
    ----------
    scale_prior : prior on a positive parameter, optional
        On ``global_scale``. The default is ``HalfCauchy(1 / sqrt(n_features))``, or
        ``Exponential`` with that scale if the outcome is a class or a count.
    column_scale : float or array-like, optional
        One if ``scale_prior`` is given. Otherwise it standardises the columns and the outcome.
    """

    scale_prior: PositivePrior | None = None
    column_scale: ArrayLike | None = None

    def _resolve_defaults(
        self, reference_scale: ndarray, n: float, can_separate: bool, argument: str
    ) -> LearnedRidge:
        prior, scale = self.scale_prior, self.column_scale
        if scale is None:
            scale = reference_scale if prior is None else 1.0
        if prior is None:
            prior = (Exponential if can_separate else HalfCauchy)(len(reference_scale) ** -0.5)
        return LearnedRidge(prior, scale)

    def _build_mixture(self, size: int, argument: str) -> _ScaleMixture:
        name = f"{argument}__scale_prior"
        prior: PositivePrior = check_prior(self.scale_prior, name, PositivePrior)
        global_prior = prior._build_coefficients(1, name)
        column_scale = self._read_array("column_scale", (size,), argument, positive=True)
        return _ScaleMixture("ridge", np.zeros(size), column_scale, global_prior=global_prior)
