"""Seasons in trigonometric form: their arguments, and their sines and cosines."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inputs.arguments import check_count

DRIFTING_HARMONICS = 4  # of the shortest season; each adds two states to the filter
MAX_DEFAULT_HARMONICS = 50
MIN_OBSERVATIONS_PER_HARMONIC = 6  # under the default


def read_periods(seasonal: Any) -> tuple[float, ...]:
    values = [] if seasonal is None else list(seasonal) if np.iterable(seasonal) else [seasonal]
    is_valid = all(isinstance(x, Real) and 2 <= float(x) < 1e15 for x in values)
    if not is_valid or len(set(values)) < len(values):
        raise ValueError(
            "`seasonal` must be the length of a cycle in periods, at least 2, or a list of "
            f"different lengths, such as [7, 365.25]; got {seasonal!r}."
        )
    return tuple(map(float, values))


def read_harmonic_counts(
    harmonics: Any, periods: tuple[float, ...], observed_count: int
) -> tuple[int, ...]:
    """For None, return the largest counts that the data may select."""
    limits = [int(period // 2) for period in periods]
    if harmonics is None:
        limit = min(max(observed_count // MIN_OBSERVATIONS_PER_HARMONIC, 1), MAX_DEFAULT_HARMONICS)
        return tuple(min(x, limit) for x in limits)
    if not periods:
        raise ValueError(f"`harmonics`={harmonics!r} needs a season. Set `seasonal` to its period.")
    values = list(harmonics) if np.iterable(harmonics) else [harmonics] * len(periods)
    counts = tuple(check_count(x, "harmonics") for x in values)
    if len(counts) != len(periods) or np.greater(counts, limits).any():
        raise ValueError(
            "`harmonics` needs a count for each period of `seasonal`, of at most half that period: "
            f"the limits are {limits}; got {harmonics!r}."
        )
    return counts


@dataclass(frozen=True)
class Harmonics:
    """One entry for each column: by season, then by harmonic, with the cosine before the sine."""

    seasons: ndarray  # the index into `seasonal`
    periods: ndarray
    numbers: ndarray  # the cycles in one period of the season
    is_sine: ndarray
    is_drifting: ndarray

    @classmethod
    def from_counts(cls, periods: tuple[float, ...], counts: tuple[int, ...]) -> Harmonics:
        """A frequency that two seasons share belongs to the shorter one."""
        entries = []
        for season, (period, count) in enumerate(zip(periods, counts, strict=True)):
            for k in range(1, count + 1):
                cycles = [k * shorter / period for shorter in periods if shorter < period]
                if not any(math.isclose(x, round(x)) for x in cycles):
                    sines = [0] if 2 * k == period else [0, 1]  # that sine is 0 in every period
                    entries += [(season, k, is_sine) for is_sine in sines]
        seasons, numbers, is_sine = np.array(entries, int).reshape(-1, 3).T
        lengths = np.array(periods)[seasons]
        is_drifting = (lengths == min(periods, default=0)) & (numbers <= DRIFTING_HARMONICS)
        return cls(seasons, lengths, numbers, is_sine > 0, is_drifting)

    def build_columns(self, start: int, count: int) -> ndarray:
        """Return the columns in ``count`` periods, from the period with the index ``start``."""
        cycles = np.outer(np.arange(start, start + count), self.numbers) % self.periods
        return np.cos(2 * np.pi * (cycles / self.periods - self.is_sine / 4))
