"""The predictive distribution of a dynamic linear model."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.special import gammaincinv

from bayesreg._analysis.distribution import LOG_SQRT_2PI, Normal
from bayesreg._families.student_t import StudentTDistribution
from bayesreg._models.dlm.filtering import InitialPrior, KalmanFilter, KernelInputs, ParameterDraws
from bayesreg._models.dlm.layout import Standardization, StateLayout
from bayesreg._models.dlm.terminal import TerminalState
from bayesreg._models.time_series.forecast import Forecast

MIN_WEIGHT = 1e-100  # the low quantiles of a gamma with a tiny shape underflow


@dataclass(frozen=True)
class NormalPlusStudent(Normal):
    """A normal signal plus t noise, in one-step forecasts of a given series.

    For ``scale``, and so for ``cdf``, the t's gamma weight is integrated by stratified sampling:
    each draw has one of its quantiles. That is valid for the mixture over the draws only.
    """

    signal_variance: ndarray
    sigma: ndarray
    df: ndarray
    log_densities: ndarray  # of the given series

    @property
    def noise(self) -> StudentTDistribution:
        return StudentTDistribution(self.loc, self.sigma, self.df)

    def variance(self) -> ndarray:
        return self.signal_variance + self.noise.variance()

    def squared_scale(self) -> ndarray:
        return self.signal_variance + self.noise.squared_scale()

    def winsorize(self) -> Self:
        return replace(self, df=self.noise.winsorize().df)

    def sample(self, rng: Generator) -> ndarray:
        return Normal(self.noise.sample(rng), np.sqrt(self.signal_variance)).sample(rng)

    def log_density(self, y: ndarray) -> ndarray:
        return np.where(np.isnan(y), np.nan, self.log_densities)


def predict_periods(
    kalman_filter: KalmanFilter, inputs: KernelInputs, scaling: Standardization, seed: int
) -> Normal:
    """Return each period's distribution (draw, period) in y's units, given the y before it."""
    shape, df = (len(inputs.log_sds), len(kalman_filter.y)), inputs.dfs
    moments, logs = np.empty((2, *shape)), None if df is None else np.empty(shape)
    kalman_filter.space.forecast(inputs, logs, moments)
    (loc, variance), sigma = moments, np.exp(inputs.log_sds[:, :1])
    loc *= scaling.y_scale
    loc += scaling.center
    if df is None or logs is None:
        variance += sigma**2
        return Normal(loc, np.multiply(np.sqrt(variance, out=variance), scaling.y_scale, variance))
    levels = (np.random.default_rng(seed).permutation(len(df))[:, None] + 0.5) / len(df)
    weights = np.maximum(gammaincinv(df / 2, levels) / (df / 2), MIN_WEIGHT)
    scale = scaling.y_scale * np.sqrt(variance + sigma**2 / weights)
    variance *= scaling.y_scale**2
    logs -= LOG_SQRT_2PI + math.log(scaling.y_scale)
    return NormalPlusStudent(loc, scale, variance, scaling.y_scale * sigma, df, logs)


@dataclass(eq=False)
class DLMForecast(Forecast):
    """Densities continue the filter, and draws continue each posterior draw's paths."""

    X: ndarray
    draws: ParameterDraws
    layout: StateLayout
    scaling: Standardization
    terminal: TerminalState
    get_states: Callable[[], ndarray]
    phase: int
    seed: int

    def __post_init__(self) -> None:
        super().__init__(len(self.X), len(self.terminal.means))

    def _build_filter(self, y: ndarray) -> tuple[KalmanFilter, KernelInputs]:
        terminal, m = self.terminal, self.layout.state_count
        couplings = np.zeros((self.layout.static_count, m))
        prior = InitialPrior(np.zeros(m), terminal.unobserved_directions, couplings)
        X, y = self.scaling.transform(self.X, y)
        kalman_filter = KalmanFilter(self.layout, X, y, prior, self.phase)
        inputs = kalman_filter.build_inputs(self.draws)
        return kalman_filter, replace(inputs, means=terminal.means, covs=terminal.unpack_covs())

    def predict_one_step(self, y: ndarray) -> Normal:
        return predict_periods(*self._build_filter(y), self.scaling, self.seed)

    def _simulate_signal(self, rng: Generator) -> ndarray:
        kalman_filter, inputs = self._build_filter(np.full(self.n_rows, np.nan))
        sds, states = np.exp(inputs.log_sds), self.get_states()
        signal = kalman_filter.space.simulate(sds, inputs.dampings, states, rng)
        signal += 0 if inputs.offsets is None else inputs.offsets
        return self.scaling.center + self.scaling.y_scale * signal

    @cached_property
    def _signal(self) -> ndarray:
        return self._simulate_signal(np.random.default_rng(self.seed))

    def compute_means(self, rows: slice) -> ndarray:
        return self._signal[:, rows]

    def sample(self, rng: Generator) -> ndarray:
        sigma = self.scaling.y_scale * np.exp(self.draws.log_sds[:, :1])
        if self.draws.dfs is None:
            return Normal(self._simulate_signal(rng), sigma).sample(rng)
        return StudentTDistribution(self._simulate_signal(rng), sigma, self.draws.dfs).sample(rng)
