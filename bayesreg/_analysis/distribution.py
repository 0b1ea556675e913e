"""The distribution of an outcome, given each draw of the parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._kernels.simd import arrays

LOG_SQRT_2PI = 0.9189385332046727
MAX_MEDIAN_RATIO = 10.0  # lowers a log-normal mean by 0.1% at a log sd of 0.7, and by 3% at 1


def winsorize_draws(draws: ndarray, max_ratio: float = MAX_MEDIAN_RATIO) -> ndarray:
    """Clip each column of non-negative ``draws`` (draw, row) at ``max_ratio`` times its median."""
    # Counting is much faster than a median, and finds the columns in which the limit can apply.
    is_large = draws >= draws.max(axis=0) / max_ratio
    is_clipped = is_large.sum(axis=0, dtype=np.int32) <= len(draws) // 2
    if not is_clipped.any():
        return draws
    limits = np.full(draws.shape[1], np.inf)
    limits[is_clipped] = max_ratio * np.sort(draws.T[is_clipped])[:, len(draws) // 2]
    return np.minimum(draws, limits)


@dataclass(frozen=True)
class Distribution(ABC):
    """Every field broadcasts to (draw, row), or to (draw, row, outcome) for several outcomes.

    A field may also be another distribution, or a constant that is not an array. One that is not
    discrete may have point masses at 0 and at 1; it then overrides ``cdf_below``.
    """

    is_discrete: ClassVar[bool] = False  # if so, its support is 0, 1, 2, ...
    is_positive: ClassVar[bool] = False  # if so, it is continuous on y > 0, and never negative

    @abstractmethod
    def mean(self) -> ndarray: ...

    @abstractmethod
    def variance(self) -> ndarray: ...

    @abstractmethod
    def cdf(self, y: ndarray) -> ndarray:
        """P(outcome <= y), for one y a row, which may lie outside the support."""

    def cdf_below(self, y: ndarray) -> ndarray:
        """P(outcome < y), for one y a row."""
        return self.cdf(np.ceil(y) - 1 if self.is_discrete else y)

    @abstractmethod
    def sample(self, rng: Generator) -> ndarray: ...

    def squared_scale(self) -> ndarray:
        """A squared width that is finite even where the variance is not."""
        return self.variance()

    def winsorize(self) -> Self:
        """Clip the parameter draws that could dominate the mixture's mean or variance."""
        return self

    def is_binary(self) -> bool:
        """Whether its support is 0 and 1, so that its mean determines it."""
        return False

    def is_mixed(self) -> bool:
        """Whether it has point masses beside a continuous part."""
        return not self.is_discrete and type(self).cdf_below is not Distribution.cdf_below

    def map_fields(self, function: Callable[[ndarray], ndarray]) -> Self:
        """A copy with ``function`` applied to each array, in nested distributions too."""

        def convert(value: Any) -> Any:
            if isinstance(value, Distribution):
                return value.map_fields(function)
            return function(value) if isinstance(value, ndarray) else value

        return replace(self, **{name: convert(value) for name, value in vars(self).items()})

    def list_fields(self) -> list[ndarray]:
        """The arrays, in the order of ``map_fields``."""
        arrays: list[ndarray] = []
        for value in vars(self).values():
            if isinstance(value, Distribution):
                arrays += value.list_fields()
            elif isinstance(value, ndarray):
                arrays.append(value)
        return arrays

    def take(self, rows: slice | ndarray) -> Self:
        """The distribution of a subset of the rows."""
        return self.map_fields(lambda values: values if values.shape[1] == 1 else values[:, rows])


@dataclass(frozen=True)
class Normal(Distribution):
    loc: ndarray
    scale: ndarray

    def mean(self) -> ndarray:
        return self.loc

    def variance(self) -> ndarray:
        return np.broadcast_to(self.scale**2, self.loc.shape)

    def cdf(self, y: ndarray) -> ndarray:
        return arrays.ndtr((y - self.loc) / self.scale)

    def sample(self, rng: Generator) -> ndarray:
        return self.loc + self.scale * rng.standard_normal(self.loc.shape)

    def log_density(self, y: ndarray) -> ndarray:
        out = (y - self.loc) * (np.sqrt(0.5) / self.scale)
        return np.subtract(-np.log(self.scale) - LOG_SQRT_2PI, np.square(out, out=out), out=out)
