"""The distribution of an event time, from its cumulative hazard."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.distribution import Distribution

MAX_LOG_TIME = 690.0


@np.errstate(divide="ignore")
def compute_log_time(time: ndarray) -> ndarray:
    """Minus infinity for a time of zero or less."""
    return np.log(np.maximum(time, 0))


@dataclass(frozen=True)
class LogTime(Distribution):
    """The log of an event time, given survival to ``log_entry``.

    Its moments only start the search for a quantile: ``mean`` gives the median.
    """

    log_entry: ndarray | None

    @abstractmethod
    def compute_hazard(self, log_time: ndarray) -> ndarray:
        """The cumulative hazard from time zero, for one ``log_time`` a row or one for all."""

    @abstractmethod
    def invert_hazard(self, hazard: ndarray) -> ndarray:
        """The log time at which the cumulative hazard reaches ``hazard``."""

    @abstractmethod
    def compute_time_moment(self, order: int) -> ndarray:
        """E[T ** order], for a row that is followed from time zero."""

    def _find_log_time(self, hazard: ndarray) -> ndarray:
        """When the cumulative hazard since the entry reaches ``hazard``."""
        if self.log_entry is None:
            return self.invert_hazard(hazard)
        log_time = self.invert_hazard(hazard + self.compute_hazard(self.log_entry[0]))
        return np.maximum(log_time, self.log_entry)

    def mean(self) -> ndarray:
        return self._find_log_time(np.full((1, 1), math.log(2)))

    def cdf(self, y: ndarray) -> ndarray:
        hazard = self.compute_hazard(y)
        if self.log_entry is not None:
            hazard = np.maximum(hazard - self.compute_hazard(self.log_entry[0]), 0)
        return -np.expm1(-hazard)

    def sample(self, rng: Generator) -> ndarray:
        return self._find_log_time(rng.standard_exponential(self.shape))

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...


def exponentiate(log_time: ndarray) -> ndarray:
    """A positive, finite time."""
    return np.exp(np.clip(log_time, -MAX_LOG_TIME, MAX_LOG_TIME))


@dataclass(frozen=True)
class EventTime(Distribution):
    """Its mean and variance ignore the entry."""

    log_time: LogTime
    is_positive = True

    def mean(self) -> ndarray:
        return self.log_time.compute_time_moment(1)

    def variance(self) -> ndarray:
        mean = np.minimum(self.mean(), 1e150)
        return np.maximum(self.log_time.compute_time_moment(2) - mean * mean, 0)

    def cdf(self, y: ndarray) -> ndarray:
        return self.log_time.cdf(compute_log_time(y))

    def sample(self, rng: Generator) -> ndarray:
        return exponentiate(self.log_time.sample(rng))
