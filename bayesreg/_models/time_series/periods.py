"""Map the rows of a time series, and of its continuation, to consecutive periods."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
lazy import pandas as pd

from bayesreg._inputs.saved import serializable
from bayesreg._models.time_series import time_index
from bayesreg._models.time_series.time_index import build_range, is_numeric, match_labels


@dataclass(frozen=True)
class TimeSeries:
    """The training data, with one row for each period, including the absent periods."""

    X: ndarray
    y: ndarray
    observed: ndarray  # the indices at which y is not NaN
    labels: Any
    row_periods: ndarray  # the period index of each input row
    eps: ndarray | float  # as in `Table`


@serializable
@dataclass(frozen=True)
class Periods:
    """The end of a series: its length and, from a pandas index, its last label and step."""

    length: int  # including absent periods
    from_pandas: bool = False
    last: Any = None  # an index with one label
    step: Any = None  # None if the frequency is ambiguous
    is_years: bool = False  # other numeric labels are row numbers

    @classmethod
    def from_index(cls, row_count: int, index: Any) -> tuple[Periods, Any, ndarray]:
        """Also return every period's label, and each row's period index."""
        consecutive = np.arange(row_count)
        if index is None:
            return cls(row_count), range(row_count), consecutive
        times = time_index.parse_index(index)
        is_years = times is not None and time_index.is_years(times)
        if times is None or not time_index.is_times(times):
            if times is None or times.dtype.kind == "f" or not times.is_monotonic_increasing:
                return cls(row_count, True), index, consecutive
            step = time_index.infer_regular_step(times)
            return cls(row_count, True, times[[-1]], step), index, consecutive
        time_index.check_time_order(times)
        step = time_index.infer_step(times)
        grid = times if step is None else build_range(times[:1], step, last=times[-1:])
        periods = cls(len(grid), True, times[[-1]], step, is_years)
        if len(grid) == row_count:
            return periods, index, consecutive
        return periods, grid, match_labels(grid, times, step)

    @property
    def has_times(self) -> bool:
        return self.last is not None and (self.is_years or not is_numeric(self.last))

    def build_next_labels(self, steps: int) -> Any:
        """Return the next periods' labels, or their positions if there is no step."""
        if self.step is None:
            return pd.RangeIndex(self.length, self.length + steps)
        return build_range(self.last, self.step, count=steps + 1)[1:]

    def locate_rows(self, row_count: int, index: Any) -> ndarray:
        """Return each later row's period index, where 0 is the period after the training data."""
        consecutive = np.arange(row_count)
        times = None if index is None else time_index.parse_index(index)
        if times is not None and (self.is_years or not is_numeric(times)):
            time_index.check_time_order(times)
        if times is None or self.last is None or not self._is_comparable(times):
            return consecutive
        row, expected = 0, f"after {self.last[0]}"
        with suppress(TypeError):  # such as dates with and without a time zone
            if getattr(self.last, "tz", None) is not None:
                times = times.tz_convert(self.last.tz)
            if times[0] > self.last[0] and self.step is None and times.is_monotonic_increasing:
                return consecutive
            if times[0] > self.last[0] and self.step is not None:
                labels = self.build_next_labels(row_count)
                if (is_equal := labels == times).all():
                    return consecutive
                # Row numbers may start late, as after TimeSeriesSplit's gap, but may not skip.
                is_regular = self.has_times or (np.diff(times) == self.step).all()
                if is_regular and (times.dtype.kind != "f" or isinstance(self.step, float)):
                    indices = match_labels(self._build_labels_until(times), times, self.step)
                    if (is_equal := indices >= 0).all():
                        return indices
                row = is_equal.argmin()
                expected = f"in steps of {getattr(self.step, 'freqstr', self.step)} from there"
        raise ValueError(
            f"The rows must be periods after the training data, which end at {self.last[0]}: "
            f"expected an index label {expected}, got {times[row]} in row {row}. For the in-sample "
            "fit see `fitted_values_`; to cross-validate use TimeSeriesSplit. If these rows come "
            "right after the training data, give them the index `forecast_index(len(X))`."
        )

    def _is_comparable(self, times: Any) -> bool:
        return is_numeric(times) if is_numeric(self.last) else type(times) is type(self.last)

    def _build_labels_until(self, times: Any) -> Any:
        ends = self.last.append(self.build_next_labels(1)).append(times[-1:])
        interval = np.diff(time_index.get_ordinals(ends))[0]
        time_index.check_span(ends, interval, self.length + len(times))
        return build_range(self.last, self.step, last=times[-1:])[1:]


def find_label_before_skip(labels: Any) -> Any:
    """Return the first label of an uneven, increasing index that precedes a long interval."""
    times = time_index.parse_index(labels)
    intervals = np.diff(time_index.get_ordinals(times))
    is_skip = intervals > 1.5 * np.median(intervals)  # months differ in length, but by less
    return times[is_skip.argmax()] if is_skip.any() else None
