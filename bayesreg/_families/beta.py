"""The beta family for proportions, and the ordered beta model for exact zeros and ones."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import special

from bayesreg._analysis.distribution import LOG_SQRT_2PI, Distribution
from bayesreg._analysis.predictive import Predictive
from bayesreg._base.estimator import define_estimator
from bayesreg._families.cdfs import compute_beta_cdf
from bayesreg._families.continuous import ContinuousRegression
from bayesreg._families.gamma import MIN_POSITIVE, SHAPE_CEILING
from bayesreg._families.saturation import MIN_SATURATED_NOISE_SD, limit_saturated_noise
from bayesreg._inputs.table import Table
from bayesreg._inputs.vectors import check_values, read_numbers
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd import arrays
from bayesreg._kernels.simd.families import beta
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.data import RegressionData, RowInputs
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.links import LOGIT
from bayesreg._regression.model import RegressionModel
from bayesreg.priors import GammaPrecision, Normal

MAX_BELOW_ONE = np.nextafter(1.0, 0.0)
CUTPOINT_SD = 5.0
ROUNDING_ERROR = 1e-9  # by which y may lie outside [0, 1]
MAX_SUMMED_PRECISION = 300  # up to which a series is faster than SciPy's distribution function
BOUNDARY_LABELS = ("zero", "one")


@dataclass(frozen=True)
class BetaDistribution(Distribution):
    eta: ndarray  # the logit of the mean
    precision: ndarray
    is_positive = True

    def mean(self) -> ndarray:
        return arrays.expit(self.eta)

    def variance(self) -> ndarray:
        return self.mean() * arrays.expit(-self.eta) / (1 + self.precision)

    def _compute_shapes(self) -> tuple[ndarray, ndarray]:
        return self.precision * self.mean(), self.precision * arrays.expit(-self.eta)

    def cdf(self, y: ndarray) -> ndarray:
        y = np.clip(y, 0, 1)
        a, b = self._compute_shapes()
        if self.precision.max() > MAX_SUMMED_PRECISION:
            return np.where(y * (1 - y), compute_beta_cdf(a, b, y, 1 - y), y)
        is_upper, x = y > 0.5, np.maximum(np.minimum(y, 1 - y), MIN_POSITIVE)
        arguments = np.where(is_upper, b, a), np.where(is_upper, a, b), np.broadcast_to(x, a.shape)
        tail = beta.sum_cdf_series(*map(np.ravel, arguments)).reshape(a.shape).clip(max=1)
        return np.where(y * (1 - y), np.where(is_upper, 1 - tail, tail), y)

    def sample(self, rng: Generator) -> ndarray:
        return np.clip(rng.beta(*self._compute_shapes()), MIN_POSITIVE, MAX_BELOW_ONE)


@dataclass(frozen=True)
class OrderedBetaDistribution(Distribution):
    interior: BetaDistribution
    lower: ndarray  # the cutpoints, which are infinite if absent
    upper: ndarray
    is_positive = True

    def _compute_probabilities(self) -> tuple[ndarray, ndarray, ndarray]:
        """Of a zero, of a value between zero and one, and of a one."""
        eta = self.interior.eta
        zero, one = arrays.expit(self.lower - eta), arrays.expit(eta - self.upper)
        return zero, np.maximum(1 - zero - one, MIN_POSITIVE), one

    def mean(self) -> ndarray:
        _, between, one = self._compute_probabilities()
        return np.maximum(one + between * self.interior.mean(), MIN_POSITIVE)

    def variance(self) -> ndarray:
        (zero, between, one), center = self._compute_probabilities(), self.interior.mean()
        spread = zero * one + between * (zero * center**2 + one * (1 - center) ** 2)
        return spread + between * self.interior.variance()

    def cdf(self, y: ndarray) -> ndarray:
        zero, between, _ = self._compute_probabilities()
        return np.where(y >= 1, 1, zero * (y >= 0) + between * self.interior.cdf(y))

    def cdf_below(self, y: ndarray) -> ndarray:
        zero, between, _ = self._compute_probabilities()
        return np.where(y > 1, 1, zero * (y > 0) + between * self.interior.cdf(y))

    def sample(self, rng: Generator) -> ndarray:
        zero, _, one = self._compute_probabilities()
        values, uniform = self.interior.sample(rng), rng.random(zero.shape)
        return np.where(uniform < zero, 0, np.where(1 - uniform <= one, 1, values))


@dataclass(frozen=True)
class BetaFamily(Family):
    """The response statistics are log y and log(1 - y), or 0 in place of an infinity.

    After the log precision, the auxiliary coordinates are the first cutpoint and, if there are two,
    the log of their distance.
    """

    boundaries: tuple[int, ...] = ()  # those of the outcomes 0 and 1 that have a cutpoint
    cutpoint_means: tuple[float, ...] = ()  # of their normal priors
    cutpoint_sds: tuple[float, ...] = ()

    link = LOGIT

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return ("precision", "cutpoint", "cutpoint_distance")[: 1 + len(self.boundaries)]

    @property
    def term_parameters(self) -> tuple[str, ...]:
        return ("precision",)

    def build_kernel(self) -> Kernel:
        if not self.boundaries:
            return beta.BetaKernel(1, 1, 2)
        prior = np.array([self.cutpoint_means, self.cutpoint_sds])
        return beta.OrderedBetaKernel(0 in self.boundaries, 1 in self.boundaries, *prior)

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        precision = np.exp(np.clip(log_parameters[0], -300, 300))
        interior = BetaDistribution(np.clip(eta[0], -350, 350), precision)
        if not self.boundaries:
            return interior
        cutpoints, infinity = self._compute_cutpoints(log_parameters), np.full((1, 1), np.inf)
        lower = cutpoints[0] if 0 in self.boundaries else -infinity
        upper = cutpoints[-1] if 1 in self.boundaries else infinity
        return OrderedBetaDistribution(interior, lower, upper)

    @staticmethod
    def _compute_cutpoints(coordinates: ndarray) -> ndarray:
        return np.concatenate([coordinates[1:2], coordinates[1:2] + np.exp(coordinates[2:])])

    def report_auxiliary(self, coordinates: ndarray) -> dict[str, ndarray]:
        values = {"precision": np.exp(coordinates[..., 0])}
        if self.boundaries:
            values["cutpoints"] = self._compute_cutpoints(coordinates.T).T
        return values

    def recover_auxiliary(self, values: Mapping[str, ndarray]) -> ndarray:
        log_precision = np.log(values["precision"])[..., None]
        if not self.boundaries:
            return log_precision
        log_distance = np.log(np.maximum(np.diff(values["cutpoints"]), MIN_POSITIVE))
        return np.concatenate([log_precision, values["cutpoints"][..., :1], log_distance], axis=-1)

    def describe_auxiliary_axes(self) -> dict[str, dict[str, Any]]:
        return {"cutpoints": {"boundary": [BOUNDARY_LABELS[k] for k in self.boundaries]}}

    def describe_priors(self) -> dict[str, Any]:
        prior = Normal(np.array(self.cutpoint_means), np.array(self.cutpoint_sds))
        return {"cutpoints_prior": prior} if self.boundaries else {}

    def compute_defaults(self, data: Data, arguments: Mapping[str, Any]) -> FamilyDefaults:
        default = GammaPrecision(0.25, 1e-4)
        precision = AuxiliaryParameter.resolve(
            "precision", arguments, default, 2.0, ceiling=SHAPE_CEILING
        )
        intercept = self.estimate_eta(*data.sum(RegressionData.sum_events_and_exposure))
        # The cutpoints start where that eta gives the observed fractions of zeros and ones.
        counts = np.cumsum(np.add(data.sum(_sum_weights_by_boundary), 0.5))
        starts = (intercept + special.logit(counts[:2] / counts[2]))[list(self.boundaries)]
        coordinates = zip(
            self.auxiliary_names[1:], [*np.exp(starts[:1]), *np.diff(starts)], strict=True
        )
        cutpoints = [AuxiliaryParameter(name, None, start) for name, start in coordinates]
        return FamilyDefaults(
            np.atleast_1d(intercept), cast(float, LOGIT.prior_scale), [precision, *cutpoints]
        )

    def check_outcome(self, y: ndarray) -> None:
        hint = (
            "If it holds percentages, divide it by 100; if it counts successes, use "
            "BetaBinomialRegressor."
        )
        check_values(y <= 1, y, "`y`", "a proportion between 0 and 1", hint)
        hint = "Correct that row, or use StudentTRegressor for outcomes of either sign."
        check_values(y >= 0, y, "`y`", "a proportion between 0 and 1", hint)

    def compute_response_statistics(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        return np.column_stack([np.log(y + (y == 0)), np.log1p((y == 1) - y)])

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        return -response_statistics.sum(axis=1) - LOG_SQRT_2PI * ((y > 0) & (y < 1))

    def estimate_eta(self, total: Any, exposure: Any) -> Any:
        mean = total / exposure
        return self.link.function(np.where(mean * (1 - mean), mean, np.clip(mean, 0.05, 0.95)))

    def count_outcomes(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        return np.array([y > 0, y < 1])

    def compute_mode_search_power(self, coef_count: int, observation_count: float) -> float:
        """Each coefficient's posterior sd is proportional to 1 / sqrt(precision)."""
        return -0.5 * min(coef_count, 2 / 3 * observation_count)


def _sum_weights_by_boundary(data: RegressionData) -> tuple[float, float, float]:
    """Of the rows in which y is 0, between 0 and 1, and 1."""
    y, weights = data.y, data.weights
    return weights @ (y == 0), weights @ ((y > 0) & (y < 1)), weights @ (y == 1)


def _find_interior_range(data: RegressionData) -> tuple[list[float]]:
    interior = data.y[(data.y > 0) & (data.y < 1)]
    return ([interior.min(), interior.max()] if len(interior) else [],)


@define_estimator
class BetaRegressor(ContinuousRegression):
    """Beta regression for proportions: y ~ Beta(m * precision, (1 - m) * precision).

    Here m = logistic(intercept + X @ coef). If y has exact zeros or ones, this is the ordered beta
    model (Kubinec, 2023): P(y = 0) = logistic(cutpoints[zero] - eta), P(y = 1) =
    logistic(eta - cutpoints[one]), and any other y has that beta distribution. ``predict`` gives
    the mean of y, zeros and ones included. See :doc:`/amounts`.

    $sampler

    Parameters
    ----------
    precision_prior : prior on a positive parameter, optional
        The default is ``GammaPrecision(0.25, 1e-4)``, which is flat in 1 / sqrt(precision). Every
        prior is multiplied by exp(-precision / 1e16), which keeps an exact fit proper.
    cutpoints_prior : Normal, optional
        On the two cutpoints, restricted to increasing order. If it is set, the model has both,
        whether or not y has zeros and ones. The default has the logit of the mean of y as its
        mean, and an sd of 5.
    $predictor
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``coef`` (n_features) and ``precision``. With zeros or ones in y,
        also ``cutpoints``, which has the entry "zero", "one" or both.
    $means
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import BetaRegressor
    >>> rng = np.random.default_rng(0)
    >>> treated = np.arange(1000) % 2
    >>> y = rng.beta(2 + 4 * treated, 8 - 4 * treated)
    >>> BetaRegressor(random_state=0).fit(treated[:, None], y).predict([[0], [1]]).round(1)
    array([0.2, 0.6])
    """

    precision_prior: Any = None
    cutpoints_prior: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags

    def _build_family(self) -> Family:
        return BetaFamily()

    def _encode_y(self, y: Any, rows: Table | Predictive, inputs: RowInputs) -> ndarray:
        y = read_numbers(y, "`y`", rows.n_rows, rows.index)
        clipped = np.clip(y, 0, 1)
        y = np.where(np.abs(y - clipped) < ROUNDING_ERROR, clipped, y)
        self._family_.check_outcome(y)
        return y

    def _specify_model(self, table: Table, data: Data) -> RegressionModel:
        zero_count, interior_count, one_count = data.sum(_sum_weights_by_boundary)
        if not interior_count:
            raise ValueError(
                "`y` must be strictly between 0 and 1 in some row, but is 0 or 1 in all. Use "
                "BayesianLogit for two classes."
            )
        if (zero_count or one_count) and interior_count > 1 and self.precision_prior is None:
            values = set(data.sum(_find_interior_range)[0])
            if len(values) == 1:  # an exact fit of those rows would force every coefficient to 0
                raise ValueError(
                    f"`y` has only the value {values.pop():.10g} between 0 and 1, so `precision` "
                    "is not identified. Use OrdinalLogit on its values as ordered classes."
                )
        center = self._family_.estimate_eta(*data.sum(RegressionData.sum_events_and_exposure))
        prior = self._resolve_prior("cutpoints_prior", Normal, Normal(float(center), CUTPOINT_SD))
        means, sds = prior._get_mean_and_factor(2, "cutpoints_prior")
        boundaries = [0, 1]
        if self.cutpoints_prior is None:
            boundaries = np.flatnonzero([zero_count, one_count]).tolist()
        self._family_ = BetaFamily(
            tuple(boundaries), tuple(means[boundaries].tolist()), tuple(sds[boundaries].tolist())
        )
        ceiling = (2 + 2 * np.cosh(center)) / MIN_SATURATED_NOISE_SD**2  # over m (1 - m)
        model = super()._specify_model(table, data)
        return limit_saturated_noise(model, vars(self), interior_count, ceiling=ceiling)

    def _read_y(self, y: Any, predictive: Any) -> ndarray:
        y = super()._read_y(y, predictive)
        for boundary in {0, 1}.difference(cast(BetaFamily, self._family_).boundaries):
            hint = (
                f"The training data had no {boundary}, so it has a probability of zero. Fit with "
                "`cutpoints_prior=Normal(0, 5)` to model zeros and ones in any data."
            )
            check_values(y != boundary, y, "`y`", f"other than {boundary}", hint)
        return y
