"""The components of a dynamic linear model, and the units in which the kernels work."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy import ndarray

from bayesreg._inputs.saved import serializable
from bayesreg._models.dlm.seasons import Harmonics

_list_harmonics = cache(Harmonics.from_counts)


@serializable
@dataclass(frozen=True)
class StateLayout:
    """The states are the intercept or level, the slope, the drifting columns of X, and the season.

    That is the drifting harmonics, or the latest effects. The constant columns of X and the other
    harmonics are not states: the filter takes their static coefficients as given.
    """

    has_intercept: bool
    has_level: bool
    has_slope: bool
    coef_count: int  # of the drifting columns
    season_count: int  # the period of a season in dummy form minus one, or 0
    is_damped: bool = False
    static_columns: tuple[int, ...] = ()
    periods: tuple[float, ...] = ()  # of the seasons in trigonometric form
    harmonic_counts: tuple[int, ...] = ()
    has_student_noise: bool = False
    fixed_df: float | None = None

    @property
    def harmonics(self) -> Harmonics:
        return _list_harmonics(self.periods, self.harmonic_counts)

    @property
    def drifting_columns(self) -> list[int]:
        column_count = self.coef_count + len(self.static_columns)
        return sorted(set(range(column_count)).difference(self.static_columns))

    @property
    def coefs(self) -> slice:
        start = self.has_intercept + self.has_level + self.has_slope
        return slice(start, start + self.coef_count)

    @property
    def state_count(self) -> int:
        return self.coefs.stop + self.season_count + int(self.harmonics.is_drifting.sum())

    @property
    def static_count(self) -> int:
        return len(self.static_columns) + int((~self.harmonics.is_drifting).sum())

    @property
    def sd_counts(self) -> dict[str, int]:
        """The number of drift sds of each component that has any."""
        counts = {"level": self.has_level, "slope": self.has_slope, "coef": self.coef_count}
        counts["season"] = bool(self.season_count or self.periods)
        return {name: int(count) for name, count in counts.items() if count}

    @property
    def sd_indices(self) -> ndarray:
        """For the noise and each drifting state, the index of its sd. The harmonics share one."""
        count = 1 + self.state_count - self.has_intercept - max(self.season_count - 1, 0)
        return np.minimum(np.arange(count), sum(self.sd_counts.values()))

    def build_designs(self, X: ndarray, phase: int) -> tuple[ndarray, ndarray]:
        """Return the states' design (period, state), and the static one (coefficient, period).

        ``phase`` is the index of the first period within the whole series.
        """
        design, periods = np.zeros((len(X), self.state_count)), np.arange(len(X))
        design[:, 0] = self.has_intercept or self.has_level
        design[:, self.coefs] = X[:, self.drifting_columns]
        waves, is_drifting = self.harmonics.build_columns(phase, len(X)), self.harmonics.is_drifting
        if self.season_count:
            design[periods, self.coefs.stop + (phase + periods) % self.season_count] = 1
        else:
            design[:, self.coefs.stop :] = waves[:, is_drifting]
        static = np.hstack([X[:, list(self.static_columns)], waves[:, ~is_drifting]])
        return design, np.ascontiguousarray(static.T)


@serializable
@dataclass(frozen=True)
class Standardization:
    """The kernels work on (y - center) / y_scale and X / x_scales."""

    center: float
    y_scale: float
    x_scales: ndarray

    def transform(self, X: ndarray, y: ndarray) -> tuple[ndarray, ndarray]:
        return X / self.x_scales, (y - self.center) / self.y_scale

    def compute_state_scales(self, layout: StateLayout) -> ndarray:
        scales = np.full(layout.state_count, self.y_scale)
        scales[layout.coefs] /= self.x_scales[layout.drifting_columns]
        return scales

    def compute_static_scales(self, layout: StateLayout) -> ndarray:
        scales = np.full(layout.static_count, self.y_scale)
        scales[: len(layout.static_columns)] /= self.x_scales[list(layout.static_columns)]
        return scales

    def compute_sd_scales(self, layout: StateLayout) -> ndarray:
        scales = self.compute_state_scales(layout)[layout.has_intercept :]
        return np.append(self.y_scale, scales[: sum(layout.sd_counts.values())])
