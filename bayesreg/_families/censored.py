"""Outcomes that are known only to lie within bounds, and the censored normal family (Tobit)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Self, cast

import numpy as np
from numpy import ndarray
from sklearn.base import RegressorMixin

from bayesreg._analysis.criteria import compute_checksum
from bayesreg._analysis.distribution import Normal
from bayesreg._analysis.predictive import Predictive
from bayesreg._analysis.survival import compute_concordance
from bayesreg._base.estimator import define_estimator
from bayesreg._families.continuous import ContinuousRegression, LocationScaleFamily
from bayesreg._inputs.bounds import read_bounds, split_bounds
from bayesreg._inputs.table import Table
from bayesreg._inputs.vectors import MAX_MAGNITUDE, check_values
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd.families import censored
from bayesreg._regression.data import RegressionData, RowInputs
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.estimator import RegressionEstimator
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.model import RegressionModel

MAX_MIDPOINT_RATIO = 1e6  # of the bounds' sizes, beyond which their midpoint loses the smaller
MAX_SCALE_INFLATION = 20.0
OPEN_BALANCE = 0.8  # of an open row; simulations show the least bias near this value


class Noise(IntEnum):
    """As in ``_kernels/simd/noise.pxd``."""

    NORMAL = 0
    LOGISTIC = 1
    GUMBEL = 2


@dataclass(frozen=True, kw_only=True)
class CensoredFamily(Family):
    """Its y is a vector of observed values, or bounds (row, 2)."""

    open_fraction: float = 0.0  # of the training rows, in which a bound is open

    def summarize_outcome(self, y: ndarray) -> ndarray:
        """The midpoint of the bounds, or else the finite one."""
        lower, upper = split_bounds(y)
        smaller = np.where(np.abs(lower) < np.abs(upper), lower, upper)
        limit = np.where(smaller == 0, MAX_MAGNITUDE, MAX_MIDPOINT_RATIO * np.abs(smaller))
        return np.where(upper - lower > limit, smaller, (lower + upper) / 2)

    def describe_censoring(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        entry = np.zeros(len(y)) if row_values is None else row_values[:, 0]
        return np.column_stack([*split_bounds(y), entry])

    def count_outcomes(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        """Whether each row has a lower bound, and whether it has an upper one."""
        return np.isfinite(response_statistics[:, :2].T)

    def compute_scale_inflation(self) -> float:
        """About the factor by which censoring at a limit has reduced a normal outcome's sd."""
        return min(max(1 - self.open_fraction, 1e-9) ** (-2 / 3), MAX_SCALE_INFLATION)

    def compute_balance(self, intercepts: ndarray) -> float:
        """Open rows are like classes, whose estimates sampling noise inflates."""
        return OPEN_BALANCE * self.open_fraction

    def compute_mode_search_power(self, coef_count: int, observation_count: float) -> float:
        """Each coefficient's posterior sd is proportional to sigma."""
        return self.noise_power * min(coef_count, 2 / 3 * observation_count)

    def measure_censoring(self, data: Data) -> Self:
        """Set ``open_fraction``. Raise if the bounds do not identify the distribution."""
        lower_count, upper_count, total = data.sum(_sum_bounds, self)
        if not (lower_count and upper_count):
            side = "right" if lower_count else "left"
            raise ValueError(
                f"Every row of `y` is {side}-censored, so the data do not locate the outcome. "
                "Include rows in which it is observed: those have equal bounds."
            )
        open_fraction = max(2 - (lower_count + upper_count) / total, 0.0)
        limits = data.sum(_find_extreme_limits, self)[0] if open_fraction > 1 - 1e-12 else []
        if len(set(limits)) == 1:
            raise ValueError(
                f"`y` says only on which side of {limits[0]:.10g} each row lies, so the data do "
                "not identify its spread. Fit that as two classes, with BayesianLogit."
            )
        return replace(self, open_fraction=float(open_fraction))


def _find_extreme_limits(data: RegressionData, family: CensoredFamily) -> tuple[list[float]]:
    is_closed = family.count_outcomes(data.y, data.response_statistics).T
    limits = cast(ndarray, data.censoring)[:, :2][is_closed]
    return ([limits.min(), limits.max()] if len(limits) else [],)


def _sum_bounds(data: RegressionData, family: CensoredFamily) -> tuple[float, float, float]:
    """The weight of the rows that have a lower bound, an upper bound, and either."""
    lower, upper = family.count_outcomes(data.y, data.response_statistics) @ data.weights
    return lower, upper, data.weights.sum()


@dataclass(frozen=True)
class TobitFamily(CensoredFamily, LocationScaleFamily):
    """The response statistics are the bounds less y, so that they hold after a shift of y."""

    def build_kernel(self) -> Kernel:
        return censored.CensoredKernel(Noise.NORMAL, 1.0)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Normal:
        return Normal(eta[0], np.exp(log_parameters[0]))

    def check_outcome(self, y: ndarray) -> None:
        lower, upper = split_bounds(y)
        is_valid = np.isfinite(lower) | np.isfinite(upper)
        hint = "Drop that row: it says nothing about the outcome."
        check_values(is_valid, upper, "`y`'s upper bound", "finite if the lower is open", hint)

    def compute_response_statistics(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        bounds = np.column_stack([*split_bounds(y), np.full(len(y), -np.inf)])
        return bounds - self.summarize_outcome(y)[:, None]

    def rescale_statistics(self, response_statistics: ndarray, unit: float) -> ndarray:
        return response_statistics / unit

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> float:
        return 0.0

    def estimate_location_scale(
        self, data: Data, mean: float, sd: float, arguments: Mapping[str, Any]
    ) -> tuple[float, float, float]:
        return mean, sd, super().estimate_location_scale(data, mean, sd, arguments)[2]

    def compute_defaults(
        self, data: Data, arguments: Mapping[str, Any], moments: tuple[float, float] | None = None
    ) -> FamilyDefaults:
        mean, sd = data.compute_mean_and_sd()
        sd *= self.compute_scale_inflation()
        return super().compute_defaults(data, arguments, (mean, sd))

    def compute_marginal_log_density(
        self,
        y: ndarray,
        row_values: ndarray | None,
        eta: ndarray,
        log_parameters: ndarray,
        effect_sd: ndarray,
    ) -> ndarray:
        """The effect adds to the noise's variance. Each draw of each row is standardised."""
        sd = np.hypot(np.exp(log_parameters), effect_sd)
        statistics = self.compute_response_statistics(y, None) / sd[..., None]
        z = ((self.summarize_outcome(y) - eta[:, 0]) / sd).ravel()
        values = self.build_kernel().evaluate_pointwise(
            z, statistics.reshape(-1, 3), np.zeros((1, 1, len(z))), np.zeros((1, 1))
        )[0]
        return values.reshape(sd.shape) - np.equal(*split_bounds(y)) * np.log(sd)


class CensoredRegression(RegressorMixin, RegressionEstimator):
    """Reads y as bounds, and scores by concordance."""

    _family_: Any
    _has_censored_outcome = True

    def _encode_y(self, y: Any, rows: Table | Predictive, inputs: RowInputs) -> ndarray:
        bounds = read_bounds(y, rows.n_rows, rows.index)
        self._family_.check_outcome(bounds)
        return bounds

    def _compute_outcome_checksum(self, outcome: ndarray) -> int:
        """Without censoring, that of any other regressor."""
        lower, upper = split_bounds(outcome)
        return compute_checksum(lower if (lower == upper).all() else outcome)

    def _specify_model(self, table: Table, data: Data) -> RegressionModel:
        return super()._specify_model(table, self._fit_family(data))

    def _fit_family(self, data: Data) -> Data:
        """Complete the family from all rows, and return them as its kernel reads them."""
        self._family_ = self._family_.measure_censoring(data)
        return data

    def _score(self, X: Any, y: Any, sample_weight: Any, **row_inputs: Any) -> float:
        predictive, outcome = self._read_observations(X, y, row_inputs)
        bounds, weights = (
            np.column_stack(split_bounds(outcome)),
            self._read_weights(predictive, sample_weight),
        )
        entry = cast(Any, predictive).get_entry() if row_inputs else None
        return compute_concordance(bounds, self.predict(X), weights, entry)


@define_estimator
class CensoredRegressor(CensoredRegression):
    """Tobit regression: y ~ Normal(eta, sigma) is known only to lie within bounds.

    Here eta = intercept + X @ coef. Predictions are of the uncensored outcome; see
    :doc:`/survival`.

    $sampler

    Parameters
    ----------
    $predictor
    $terms
    sigma_prior : prior on a positive parameter, optional
        The default is exponential. Its mean is an estimate of the uncensored outcome's sd.
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``coef`` (n_features) and ``sigma``.
    $means
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import CensoredRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 1))
    >>> y = rng.normal(3 * X[:, 0])
    >>> bounds = np.column_stack([np.where(y < 0, -np.inf, y), np.maximum(y, 0)])
    >>> CensoredRegressor(random_state=0).fit(X, bounds).coef_.round()
    array([3.])
    """

    sigma_prior: Any = None

    predict = ContinuousRegression.predict

    def _build_family(self) -> Family:
        return TobitFamily()

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        $parameters_fit_X
        y : array-like of shape (n_samples, 2) or (n_samples,)
            The lower and upper bounds. Equal bounds are an observed value, and an infinite bound
            is open. A vector holds observed values.
        $sample_weight

        $returns_self
        """
        return self._fit(X, y, sample_weight=sample_weight)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return Harrell's concordance index of ``predict``.

        $parameters_X
        y : array-like of shape (n_samples, 2) or (n_samples,)
            Their outcomes, as in :meth:`fit`.
        $sample_weight

        Returns
        -------
        float
            Of the pairs of rows whose order is known, the fraction that is predicted in order.
        """
        return self._score(X, y, sample_weight)
