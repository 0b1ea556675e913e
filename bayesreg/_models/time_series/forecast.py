"""The predictive distribution of the periods after a time series."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.distribution import Normal
from bayesreg._analysis.predictive import Predictive
from bayesreg._runtime.limits import check_size


class Forecast(Predictive):
    """The periods right after the training data. Each depends on the ones before it."""

    def __init__(self, n_rows: int, n_draws: int) -> None:
        super().__init__(n_rows, n_draws)
        description = f"{n_draws:,} draws for each of {n_rows:,} periods"
        check_size(2 * n_rows * n_draws, description, "Forecast fewer periods, or lower `n_draws`.")
        self._conditionals: tuple[ndarray, Normal] | None = None

    @abstractmethod
    def predict_one_step(self, y: ndarray) -> Normal:
        """Each period's distribution (draw, row), given the observed ``y`` before it."""

    @cached_property
    def _marginals(self) -> Normal:
        return self.predict_one_step(np.full(self.n_rows, np.nan))

    def get_distribution(self, rows: slice) -> Normal:
        return self._marginals.take(rows)

    def log_density(self, y: ndarray, rows: slice) -> ndarray:
        if self._conditionals is None or self._conditionals[0] is not y:
            self._conditionals = y, self.predict_one_step(y)
        return self._conditionals[1].take(rows).log_density(y[rows])


def expand_rows(values: ndarray, row_periods: ndarray, fill_value: float) -> ndarray:
    """Return ``values`` at the indices ``row_periods``, with ``fill_value`` in between."""
    shape = int(row_periods[-1]) + 1, *values.shape[1:]
    check_size(int(np.prod(shape)), "The series with its absent periods", "Correct its index.")
    expanded = np.full(shape, fill_value)
    expanded[row_periods] = values
    return expanded


class ForecastSubset(Forecast):
    """The periods ``row_periods`` of ``forecast``. The others are unobserved."""

    def __init__(self, forecast: Forecast, row_periods: ndarray) -> None:
        super().__init__(len(row_periods), forecast.n_draws)
        self.forecast, self.row_periods = forecast, row_periods

    def predict_one_step(self, y: ndarray) -> Normal:
        normal = self.forecast.predict_one_step(expand_rows(y, self.row_periods, np.nan))
        return normal.take(self.row_periods)

    @cached_property
    def _mean_draws(self) -> ndarray:
        return self.forecast.compute_means(slice(None))[:, self.row_periods]

    def compute_means(self, rows: slice) -> ndarray:
        return self._mean_draws[:, rows]

    def mean(self) -> ndarray:
        return self.forecast.mean()[self.row_periods]

    def sd(self) -> ndarray:
        return self.forecast.sd()[self.row_periods]

    def sample(self, rng: Generator) -> ndarray:
        return self.forecast.sample(rng).take(self.row_periods, axis=1)
