"""The Student-t family: robust regression."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import special

from bayesreg._analysis.distribution import LOG_SQRT_2PI, MAX_MEDIAN_RATIO, Distribution
from bayesreg._base.estimator import define_estimator
from bayesreg._families.cdfs import compute_student_t_cdf
from bayesreg._families.continuous import ContinuousRegression, LocationScaleFamily
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd.families import student_t
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.family import Family
from bayesreg.priors import Gamma

NODE_COUNT = 48


@dataclass(frozen=True)
class StudentTDistribution(Distribution):
    """Its ``mean`` is its centre, also where df <= 1 leaves it without one."""

    loc: ndarray
    scale: ndarray
    df: ndarray

    def mean(self) -> ndarray:
        return self.loc

    def variance(self) -> ndarray:
        inflation = np.where(self.df > 2, self.df / np.maximum(self.df - 2, 1e-300), np.inf)
        return np.broadcast_to(self.scale**2 * inflation, self.loc.shape)

    def winsorize(self) -> Self:
        """Bound 1 / (df - 2), so that the variance is finite if the median df is above 2."""
        min_df = 2 + (np.median(self.df, axis=0) - 2) / MAX_MEDIAN_RATIO
        return replace(self, df=np.maximum(self.df, min_df))

    def squared_scale(self) -> ndarray:
        return np.broadcast_to(self.scale**2 * (1 + 2.5 / self.df), self.loc.shape)

    def cdf(self, y: ndarray) -> ndarray:
        return compute_student_t_cdf((y - self.loc) / self.scale, self.df)

    def sample(self, rng: Generator) -> ndarray:
        return self.loc + self.scale * rng.standard_t(self.df, self.loc.shape)


@dataclass(frozen=True)
class StudentTFamily(LocationScaleFamily):
    df: float | None  # None if it is estimated

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return ("sigma", "df") if self.df is None else ("sigma",)

    def build_kernel(self) -> Kernel:
        return student_t.StudentTKernel(self.df)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        df = np.full((1, 1), self.df) if self.df else np.exp(np.clip(log_parameters[1], -300, 300))
        return StudentTDistribution(eta[0], np.exp(log_parameters[0]), df)

    def compute_marginal_log_density(
        self,
        y: ndarray,
        row_values: ndarray | None,
        eta: ndarray,
        log_parameters: ndarray,
        effect_sd: ndarray,
    ) -> ndarray:
        """The t is a normal with a gamma precision, whose log the trapezoid rule integrates."""
        sigma, df = np.exp(log_parameters[:, :1]), self.df or np.exp(log_parameters[:, 1:])
        df = np.minimum(df, 1e8)
        squares, variance = ((y - eta[:, 0]) / sigma) ** 2, (effect_sd / sigma) ** 2
        # The modes lie between the precision that an outlier implies and the prior's.
        width = np.sqrt(2 / (df + 1))
        lower = np.minimum(np.log((df + 1) / (df + squares)), 0) - 4 * width - 8 * width**2
        step = (np.log1p((6 * width + 12 * width**2) * (1 + 1 / df)) - lower) / (NODE_COUNT - 1)
        total, shape = np.full(squares.shape, -np.inf), df / 2
        for index in range(NODE_COUNT):
            precision = np.exp(log_precision := lower + index * step)
            node_variance = variance + 1 / precision
            normal = -0.5 * (squares / node_variance + np.log(node_variance))
            total = np.logaddexp(total, normal + shape * (log_precision - precision + 1))
        constant = shape * (np.log(shape) - 1) - special.gammaln(shape) - LOG_SQRT_2PI
        return total + np.log(step / sigma) + constant

    def estimate_location_scale(
        self, data: Data, mean: float, sd: float, arguments: Mapping[str, Any]
    ) -> tuple[float, float, float]:
        """Tied values alone can be fitted exactly, so keep sigma over a twentieth of y's step."""
        location, scale, floor = super().estimate_location_scale(data, mean, sd, arguments)
        steps, row_count = np.diff(data.find_distinct_y()), data.shape[0]
        if arguments["sigma_prior"] is None and 0 < len(steps) < row_count - 1:
            floor = max(floor, steps.min() / 20 * math.sqrt(row_count / 2))
        return location, scale, floor

    def resolve_auxiliary(self, arguments: Mapping[str, Any]) -> list[AuxiliaryParameter]:
        return (
            [] if self.df else [AuxiliaryParameter.resolve("df", arguments, Gamma(2.0, 0.1), 4.0)]
        )

    def compute_mode_search_power(self, coef_count: int, observation_count: float) -> float:
        """The joint density has a spike of negligible mass near sigma = 0, where some residuals
        are 0. This power of sigma approximates marginalising the coefficients, which removes it.
        """
        return min(coef_count, 2 / 3 * observation_count)


@define_estimator
class StudentTRegressor(ContinuousRegression):
    """Robust regression: (y - eta) / sigma has Student's t distribution on ``df`` degrees.

    Here eta = intercept + X @ coef. Gross outliers in y are discounted.

    $sampler

    Parameters
    ----------
    df : float, optional
        The degrees of freedom; estimated by default.
    df_prior : prior on a positive parameter, optional
        For an estimated ``df``. The default is ``Gamma(2, 0.1)``, with mean 20.
    $predictor
    $terms
    $sigma_prior
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``coef`` (n_features), ``sigma`` and, unless it is fixed, ``df``.
    $means
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import StudentTRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(500, 1))
    >>> y = 3 * X[:, 0] + 0.1 * rng.normal(size=500)
    >>> y[:10] = 1000
    >>> StudentTRegressor(random_state=0).fit(X, y).coef_.round(1)
    array([3.])
    """

    df: float | None = None
    df_prior: Any = None
    sigma_prior: Any = None

    def _build_family(self) -> Family:
        if self.df is None:
            return StudentTFamily(None)
        if not isinstance(self.df, Real) or not 0 < self.df < 1e100:
            raise ValueError(f"`df` must be None or a finite positive number; got {self.df!r}.")
        if self.df_prior is not None:
            raise ValueError("`df` is fixed, so `df_prior` has no use. Set one of them to None.")
        return StudentTFamily(float(self.df))
