"""The Tweedie family: amounts that are sums of a Poisson number of gamma variables."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self, cast

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import special

from bayesreg._analysis.distribution import MAX_MEDIAN_RATIO, Distribution, winsorize_draws
from bayesreg._base.estimator import define_estimator
from bayesreg._families.counts import (
    CountRegression,
    compute_offset,
    compute_rate,
    count_positive_rows,
    draw_poisson,
)
from bayesreg._families.gamma import MIN_POSITIVE
from bayesreg._families.saturation import MIN_SATURATED_NOISE_SD, limit_saturated_noise
from bayesreg._inputs.table import Table
from bayesreg._kernels.family import Kernel
from bayesreg._kernels.simd import arrays
from bayesreg._kernels.simd.families import tweedie, tweedie_cdf
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.data import RegressionData, RowInputs
from bayesreg._regression.distributed.chunks import Data
from bayesreg._regression.family import Family, FamilyDefaults
from bayesreg._regression.links import LOG
from bayesreg._regression.model import RegressionModel
from bayesreg.priors import Beta, Gamma

DISPERSION_FLOOR = 1e-14  # relative to the squared mean
MAX_NORMAL_SQUARED_CV = 1e-4  # below it, a power of y is normal to within 1e-6
MIN_TERM_WEIGHT = 1e-7
MAX_COMPILED_RATE, MAX_COMPILED_X = 30, 150  # beyond them a stride, or SciPy's method, is faster
# As the power tends to 1, the density turns into spikes at the multiples of the dispersion. So if y
# lies on a lattice, the likelihood is unbounded there. From MIN_LATTICE_POWER on, they overlap.
MIN_POWER, MIN_LATTICE_POWER = 1.0001, 1.15


@dataclass(frozen=True)
class TweedieDistribution(Distribution):
    """``dispersion`` applies to y / ``unit``, and to ``exposure`` as it is given."""

    expectation: ndarray
    dispersion: ndarray
    power: ndarray
    exposure: ndarray
    unit: float
    is_positive = True

    def mean(self) -> ndarray:
        return self.expectation

    def variance(self) -> ndarray:
        return self.expectation * np.minimum(self._compute_variance_ratio(), 1e150)

    def _compute_variance_ratio(self) -> ndarray:
        relative = np.maximum(self.expectation / (self.unit * self.exposure), 1e-150)
        return self.unit * self.dispersion * relative ** (self.power - 1)

    def _compute_components(self) -> tuple[ndarray, ndarray, ndarray]:
        """The Poisson rate, and the shape and scale of one gamma variable."""
        ratio, above, below = self._compute_variance_ratio(), self.power - 1, 2 - self.power
        return self.expectation / (ratio * below), below / above, ratio * above

    def winsorize(self) -> Self:
        dispersion = winsorize_draws(self.dispersion, MAX_MEDIAN_RATIO**2)
        return replace(self, expectation=winsorize_draws(self.expectation), dispersion=dispersion)

    @np.errstate(all="ignore")
    def cdf(self, y: ndarray) -> ndarray:
        rate, shape, scale = self._compute_components()
        out = np.exp(-rate) * (y >= 0)
        is_normal = rate * (2 - self.power) > 1 / MAX_NORMAL_SQUARED_CV
        if (is_summed := (y > 0) & ~is_normal).any():
            shape, x = np.broadcast_to(shape, rate.shape)[is_summed], (y / scale)[is_summed]
            out[is_summed] += _sum_gamma_cdfs(rate[is_summed], shape, x)
        if is_normal.any():  # this Box-Cox transformation removes the skewness
            exponent, cv = 1 - self.power / 3, (rate * (2 - self.power)) ** -0.5
            z = ((np.maximum(y, 0) / self.expectation) ** exponent - 1) / (exponent * cv)
            out = np.where(is_normal, arrays.ndtr(z + self.power * cv / 6), out)
        return np.minimum(out, 1)

    def cdf_below(self, y: ndarray) -> ndarray:
        return self.cdf(y) * (y > 0)

    def sample(self, rng: Generator) -> ndarray:
        rate, shape, scale = self._compute_components()
        counts = draw_poisson(rng, rate)
        return np.maximum(rng.gamma(counts * shape, scale), MIN_POSITIVE) * (counts > 0)


def _sum_gamma_cdfs(rate: ndarray, shape: ndarray, x: ndarray) -> ndarray:
    """The sum over j >= 1 of Poisson(j; rate) P(Gamma(j shape) <= x), for vectors.

    Where the terms vary smoothly over many j, a stride of less than their sd loses nothing.
    """
    stride = np.where(rate > MAX_COMPILED_RATE, np.maximum(np.sqrt(rate / (1 + shape)) // 1, 1), 1)
    j = np.maximum(np.floor(rate - 5.5 * np.sqrt(rate)), 1)
    total, log_rate = np.zeros(len(rate)), np.log(np.maximum(rate, MIN_POSITIVE))
    is_small = (rate <= MAX_COMPILED_RATE) & (x <= MAX_COMPILED_X) & (x > MIN_POSITIVE)
    small = rate[is_small], shape[is_small], x[is_small]
    total[is_small] = tweedie_cdf.sum_gamma_cdfs(*small, MIN_TERM_WEIGHT)
    active = np.flatnonzero(~is_small)
    while len(active):
        count, mean = j[active], rate[active]
        weights = np.exp(count * log_rate[active] - mean - special.gammaln(count + 1))
        weights *= stride[active]
        cdf = special.gammainc(count * shape[active], x[active])
        total[active] += weights * cdf
        # Each later term has a smaller cdf and, past the mean, a smaller weight.
        bound = cdf * np.where(count < mean, 1, weights * mean / (count + 1))
        j[active] += stride[active]
        active = active[bound > MIN_TERM_WEIGHT]
    return total


@dataclass(frozen=True)
class TweedieFamily(Family):
    """The response statistics are log y, or 0 for a zero, and the log of the exposure.

    The relative dispersion measures y and the exposure in units of their means. It has no unit, and
    hardly correlates with the power. Under the default prior, its log is the sampler's coordinate.
    """

    power: float | None = None  # None if it is estimated
    power_prior: tuple[float, float] = (1.0, 1.0)  # the shapes of a beta distribution
    y_unit: float = 1.0
    exposure_unit: float = 1.0
    is_relative: bool = True  # whether the coordinate is the log of the relative dispersion
    min_power: float = MIN_POWER  # below it, the prior falls faster than the likelihood can rise
    positive_count: float = 1.0  # of the training rows

    link = LOG

    @property
    def has_quadratic_variance(self) -> bool:
        return False

    @property
    def auxiliary_names(self) -> tuple[str, ...]:
        return ("dispersion", "power") if self.power is None else ("dispersion",)

    @property
    def term_parameters(self) -> tuple[str, ...]:
        return ("dispersion",)

    def build_kernel(self) -> Kernel:
        logit_power = None if self.power is None else special.logit(self.power - 1)
        units = np.log([self.y_unit, self.exposure_unit]) * self.is_relative
        penalty = special.logit(self.min_power - 1), 2 * self.positive_count
        return tweedie.TweedieKernel(logit_power, units, (*self.power_prior, *penalty))

    def _compute_units(self, power: Any) -> tuple[Any, Any]:
        """The dispersion, and the relative dispersion, at a coordinate of zero."""
        unit = self.y_unit ** (2 - power) * self.exposure_unit ** (power - 1)
        return (unit, 1.0) if self.is_relative else (1.0, 1 / unit)

    def report_auxiliary(self, coordinates: ndarray) -> dict[str, ndarray]:
        power: Any = self.power or 1 + special.expit(np.clip(coordinates[..., 1], -30, 30))
        values = {"dispersion": np.exp(coordinates[..., 0]) * self._compute_units(power)[0]}
        return values if self.power else values | {"power": power}

    def recover_auxiliary(self, values: Mapping[str, ndarray]) -> ndarray:
        power = self.power or values["power"]
        coordinates = [np.log(values["dispersion"] / self._compute_units(power)[0])]
        return np.stack(coordinates if self.power else [*coordinates, special.logit(power - 1)], -1)

    def describe_priors(self) -> dict[str, Any]:
        priors: dict[str, Any] = {}
        if self.is_relative:
            priors["dispersion_units"] = self.y_unit, self.exposure_unit
        if self.power is None:
            priors |= {"power_prior": Beta(*self.power_prior), "min_power": self.min_power}
        return priors

    def build_distribution(
        self, eta: ndarray, log_parameters: ndarray, row_values: ndarray
    ) -> Distribution:
        power = np.full((1, 1), self.power)
        if self.power is None:
            power = 1 + special.expit(np.clip(log_parameters[1], -30, 30))
        dispersion = np.exp(np.clip(log_parameters[0], -100, 100)) * self._compute_units(power)[1]
        exposure = np.where(row_values > 0, row_values / self.exposure_unit, 1)
        return TweedieDistribution(compute_rate(eta[0]), dispersion, power, exposure, self.y_unit)

    def compute_response_statistics(self, y: ndarray, row_values: ndarray | None) -> ndarray:
        log_exposure = np.zeros(len(y)) if row_values is None else compute_offset(row_values)
        return np.column_stack([np.log(y + (y == 0)), log_exposure])

    def compute_log_constant(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        return -response_statistics[:, 0]

    def count_outcomes(self, y: ndarray, response_statistics: ndarray) -> ndarray:
        return (y > 0)[None]

    def estimate_eta(self, total: Any, exposure: Any) -> Any:
        return np.log(np.where(total > 0, total, 0.1 * self.y_unit))

    def compute_defaults(self, data: Data, arguments: Mapping[str, Any]) -> FamilyDefaults:
        positive_count, zero_count = count_positive_rows(data)
        unit = 1 / self._compute_units(self.power or 1.5)[1]
        start, floor = unit * (1 + 2 * zero_count / positive_count), unit * DISPERSION_FLOOR
        dispersion = AuxiliaryParameter.resolve(
            "dispersion", arguments, Gamma(0.5, 1e-4), start, floor
        )
        auxiliary = [dispersion, AuxiliaryParameter("power", None, 1.0)][
            : len(self.auxiliary_names)
        ]
        return FamilyDefaults(np.log([self.y_unit / self.exposure_unit]), 1.0, auxiliary)

    def compute_mode_search_power(self, coef_count: int, observation_count: float) -> float:
        """Each coefficient's posterior sd is proportional to sqrt(dispersion)."""
        return 0.5 * min(coef_count, 2 / 3 * observation_count)


@define_estimator
class BayesianTweedie(CountRegression):
    """Tweedie regression, for amounts that are exactly zero in some rows, such as claim costs.

    y is the sum of a Poisson number of gamma variables. y / exposure has the mean m = exp(eta), for
    eta = intercept + X @ coef, and the variance dispersion * m^power / exposure. See
    :doc:`/amounts`.

    $sampler

    Parameters
    ----------
    power : float, optional
        Strictly between 1, the Poisson, and 2, the gamma. By default it is estimated.
    power_prior : Beta, optional
        On power - 1. The default is ``Beta(3, 3)``. If y is whole numbers, or multiples of another
        step, any prior is cut off below a power of about 1.15, where the density would fit the
        rounding.
    dispersion_prior : prior on a positive parameter, optional
        Under the default, the coefficient of variation of a row with the average y and the average
        exposure is flat from 0 to about 100.
    $exposure
    $predictor
    $terms
    $common

    Attributes
    ----------
    posterior_ : Posterior
        Draws of ``intercept``, ``coef`` (n_features), ``dispersion`` and, unless it is fixed,
        ``power``.
    $means
    $attributes

    Examples
    --------
    >>> import numpy as np
    >>> from bayesreg import BayesianTweedie
    >>> rng = np.random.default_rng(0)
    >>> urban, years = np.arange(2000) % 2, rng.uniform(0.5, 3, 2000)
    >>> cost = rng.gamma(rng.poisson(years * (1 + urban)), 100 + 100 * urban)
    >>> model = BayesianTweedie(random_state=0).fit(urban[:, None], cost, exposure=years)
    >>> model.predict([[0], [1]], exposure=1).round(-2)
    array([100., 400.])
    >>> print(f"{model.posterior_.mean('power'):.1f}")
    1.5
    """

    power: float | None = None
    power_prior: Any = None
    dispersion_prior: Any = None

    _is_discrete = False

    def _build_family(self) -> Family:
        if self.power is None:
            prior = self._resolve_prior("power_prior", Beta, Beta(3.0, 3.0))
            return TweedieFamily(power_prior=prior._get_shapes("power_prior"))
        if not (isinstance(self.power, Real) and 1 < self.power < 2):
            raise ValueError(
                f"`power` must be None or lie strictly between 1 and 2; got {self.power!r}. For a "
                "power of 1 use BayesianPoisson, and for 2 BayesianGamma."
            )
        if self.power_prior is not None:
            raise ValueError("`power` and `power_prior` are both set. Keep one of them.")
        return TweedieFamily(float(self.power))

    def _read_inputs(self, table: Table, values: Any) -> RowInputs:
        inputs = super()._read_inputs(table, values)
        return (
            inputs
            if inputs.offset is None
            else replace(inputs, family_values=np.exp(inputs.offset))
        )

    def _specify_model(self, table: Table, data: Data) -> RegressionModel:
        positive_count, zero_count = count_positive_rows(data)
        count = positive_count + zero_count
        total, exposure = data.sum(RegressionData.sum_events_and_exposure)
        is_lattice = self.power is None and _is_lattice(data.find_distinct_y())
        self._family_ = replace(
            cast(TweedieFamily, self._family_),
            y_unit=float(total / count),
            exposure_unit=float(exposure / count),
            is_relative=self.dispersion_prior is None,
            min_power=MIN_LATTICE_POWER if is_lattice else MIN_POWER,
            positive_count=float(positive_count),
        )
        model = super()._specify_model(table, data)
        return limit_saturated_noise(model, vars(self), count, floor=MIN_SATURATED_NOISE_SD**2)


def _is_lattice(values: ndarray) -> bool:
    """Whether sorted, distinct ``values`` are all whole, or multiples of their least distance."""
    distances = np.diff(values[values > 0], prepend=0)
    multiples = distances / distances.min()
    is_multiple = (np.abs(multiples - np.round(multiples)) < 1e-3) & (multiples < 1e6)
    return bool(is_multiple.all() or not (values % 1).any())
