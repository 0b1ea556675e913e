"""Parse a pandas index as times, validate them, and infer their frequency."""

from contextlib import suppress
from typing import Any

import numpy as np
lazy import pandas as pd

MIN_YEAR, MAX_YEAR = 1600, 2100
MIN_UNIT_INTERVAL_FRACTION = 1 / 3  # of consecutive rows one step apart, to infer a frequency
MAX_PERIODS_PER_ROW = 100  # more indicates a mistyped label
STEP_TOLERANCE = 0.15  # in steps, for decimal years, which are rounded


def parse_index(index: Any) -> Any:
    """Return a DatetimeIndex, PeriodIndex, TimedeltaIndex or numeric index; None for others."""
    if isinstance(index, pd.MultiIndex):
        return _parse_levels(index)
    if isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
        return index
    if index.dtype.kind not in "iuf":
        index = pd.Index(index.to_numpy(object, na_value=None).tolist(), name=index.name)
        if not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex):
            index = _parse_objects(index)
    if index is None or index.dtype.kind not in "iuf":
        return index
    values = index.to_numpy(float, na_value=np.nan)
    is_integer = (values == values.round()) & (abs(values) < 2**53)
    if index.hasnans or (index.dtype.kind == "f" and not is_integer.all()):
        return pd.Index(values, name=index.name)
    return _parse_integers(index.astype("int64"))


def _parse_integers(index: Any) -> Any:
    """Return YYYYMMDD as dates, YYYYMM as monthly periods, and other integers unchanged."""
    low, high = index.min(), index.max()
    with suppress(ValueError):  # an invalid month or day
        if MIN_YEAR <= low // 10_000 <= high // 10_000 <= MAX_YEAR:
            return pd.to_datetime(index.astype(str), format="%Y%m%d")
        # Over several years, 01 to 04 may as well be quarters.
        is_monthly = MIN_YEAR <= low // 100 <= high // 100 <= MAX_YEAR
        if is_monthly and (high - low < 12 or (index % 100).max() > 4):
            return pd.to_datetime((100 * index + 1).astype(str), format="%Y%m%d").to_period("M")
    return index


def _parse_levels(index: Any) -> Any:
    """Parse a MultiIndex. If it has a level of times but no single time, only check its order."""
    levels = [index.get_level_values(j) for j in range(index.nlevels)]
    fields = {str(level.name).lower(): parse_index(level) for level in levels}
    varying = [level for level in levels if level.nunique() > 1]
    varying_names = {str(level.name).lower() for level in varying}
    for name, count in [("quarter", 4), ("month", 12)]:
        year, part = fields.get("year"), fields.get(name)
        if year is None or part is None or not varying_names <= {"year", name}:
            continue
        if year.dtype.kind == "i" and is_years(year) and part.isin(range(1, count + 1)).all():
            ordinals = (year - 1970) * count + part - 1
            return pd.PeriodIndex.from_ordinals(ordinals, freq=name[0].upper())
    if len(varying) == 1:
        return parse_index(varying[0])
    keys = [key for key in map(parse_index, varying) if key is not None]
    times = [key for key in keys if is_times(key)]
    if times:
        keys = times + [key for key in keys if not is_times(key)]
        check_time_order(index.to_flat_index(), pd.MultiIndex.from_arrays(keys).to_flat_index())
    return None


def _parse_objects(index: Any) -> Any:
    labels = index.dropna()
    if index.dtype.kind in "iuf":
        return index
    if labels.inferred_type == "string":
        if labels.str.fullmatch(r"\d{4}(\d\d){0,2}").all():
            return index.astype(float)
        if labels.str.fullmatch(r"\d{4}-?Q[1-4]").all():
            return pd.PeriodIndex(index, freq="Q")
        if not labels.str.fullmatch(r"\d{4}-\d\d(-\d\d([T ]\d.*)?)?").all():
            return None
    elif labels.inferred_type not in ("date", "datetime"):
        return None
    for utc in (False, True):  # mixed UTC offsets, as across a DST change, require utc=True
        with suppress(ValueError):
            return pd.to_datetime(index, format="ISO8601", utc=utc)
    return None


def is_numeric(index: Any) -> bool:
    return index.dtype.kind in "iuf"


def is_years(index: Any) -> bool:
    return is_numeric(index) and bool(index.min() >= MIN_YEAR and index.max() <= MAX_YEAR)


def is_times(index: Any) -> bool:
    return not is_numeric(index) or is_years(index)


def check_time_order(times: Any, sort_keys: Any = None) -> None:
    """Raise unless ``times`` is complete, unique, and sorted by itself or by ``sort_keys``."""
    keys = times if sort_keys is None else sort_keys
    if times.hasnans:
        row, problem, hint = times.isna().argmax(), "is missing", "Drop that row, or set its time."
    elif not times.is_unique:
        row, problem = times.duplicated().argmax(), "repeats an earlier one"
        hint = "Aggregate the rows of each period, or fit each series separately."
    elif not keys.is_monotonic_increasing:
        row, problem = (keys[1:] < keys[:-1]).argmax() + 1, "precedes the previous row's"
        hint = "Call .sort_index()."
        if sort_keys is not None:
            hint = "Sort by the level of times first, fit each series separately, or pass arrays."
    else:
        return
    if is_numeric(times):
        hint += " If the index holds row numbers and not years, call .reset_index(drop=True)."
    raise ValueError(
        f"The rows must be in time order, one per period, but the index label {times[row]} of row "
        f"{row} {problem}. {hint}"
    )


def get_ordinals(times: Any) -> np.ndarray:
    return times.to_numpy() if is_numeric(times) else times.asi8


def build_range(first: Any, step: Any, *, count: int | None = None, last: Any = None) -> Any:
    """Return ``count`` labels, or those up to ``last``. Both ends are indexes of length 1."""
    if isinstance(first, pd.DatetimeIndex | pd.TimedeltaIndex):
        build = pd.date_range if isinstance(first, pd.DatetimeIndex) else pd.timedelta_range
        end = None if last is None else last[0]
        return build(first[0], end, periods=count, freq=step, name=first.name)
    if isinstance(step, float):
        start, frequency = first[0] / step, round(1 / step, 9)
        if frequency.is_integer() and abs(start - round(start)) < STEP_TOLERANCE:
            start = round(start)
        count = round(last[0] / step - start) + 1 if count is None else count
        return pd.Index((start + np.arange(count)) / frequency, name=first.name)
    start = int(get_ordinals(first)[0])
    stop = int(get_ordinals(last)[0]) + 1 if count is None else start + count * step
    ordinals = pd.RangeIndex(start, stop, step, name=first.name)
    if is_numeric(first):
        return ordinals
    return pd.PeriodIndex.from_ordinals(ordinals, freq=first.freq, name=first.name)


def match_labels(grid: Any, times: Any, step: Any) -> np.ndarray:
    """Return the index of each of ``times`` in ``grid``, or -1 if it has no label of its own."""
    if not isinstance(step, float):
        return grid.get_indexer(times)
    indices = grid.get_indexer(times.astype(float), "nearest", tolerance=STEP_TOLERANCE * step)
    return np.where(np.diff(indices, prepend=-1) > 0, indices, -1)


def infer_regular_step(index: Any) -> Any:
    """Return the step of an increasing index without absent periods; else None."""
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return index.freq or type(index)(index, freq="infer").freq
    if index.dtype.kind == "f":
        return None
    intervals = np.diff(get_ordinals(index))
    if not len(intervals):
        return 1 if is_numeric(index) else index.freq.n
    return int(intervals[0]) if intervals[0] and (intervals == intervals[0]).all() else None


def infer_step(times: Any) -> Any:
    """Return the step of valid ``times``, which may omit periods; None if it is ambiguous."""
    if (step := infer_regular_step(times)) is not None or len(times) < 3:
        return step
    intervals = np.diff(get_ordinals(times))
    is_unit = intervals < 1.5 * intervals.min()  # months and DST days vary in length, but by less
    if is_unit.mean() < MIN_UNIT_INTERVAL_FRACTION and not isinstance(times, pd.PeriodIndex):
        return None
    check_span(times, intervals.min(), len(times))
    for step in _list_candidate_steps(times, intervals):
        grid = build_range(times[:1], step, last=times[-1:])
        if (match_labels(grid, times, step) >= 0).all():
            return None if _has_closing_times(times, grid) else step
    return None


def check_span(times: Any, interval: float, row_count: int) -> None:
    """Raise if ``times`` spans too many periods of ``interval`` ordinals for ``row_count``."""
    intervals = np.diff(get_ordinals(times))
    if (period_count := intervals.sum() / interval) > MAX_PERIODS_PER_ROW * row_count:
        row = intervals.argmax()
        raise ValueError(
            f"The index jumps from {times[row]} to {times[row + 1]}, so {row_count:,} rows span "
            f"{period_count:,.0f} periods. Correct the label, or pass arrays to treat the rows as "
            "consecutive periods."
        )


def _list_candidate_steps(times: Any, intervals: np.ndarray) -> list[Any]:
    if isinstance(times, pd.PeriodIndex):
        return [int(np.gcd.reduce(intervals))]
    if times.dtype.kind == "f":  # prefer a whole number of periods per year
        multiples = np.round(intervals / intervals[intervals < 1.5 * intervals.min()].mean())
        step = float(intervals.sum() / multiples.sum())
        return [1 / max(round(1 / step), 1), step]
    if is_numeric(times):
        return [int(intervals.min())]
    shortest, offsets = pd.Timedelta(intervals.min(), times.unit), pd.offsets
    steps = []
    if isinstance(times, pd.DatetimeIndex):
        days = round(shortest / pd.Timedelta(days=1))
        if days >= 26:
            months = round(days / 30.44)
            anchors = offsets.MonthBegin, offsets.MonthEnd, offsets.BMonthBegin, offsets.BMonthEnd
            steps += [*(anchor(months) for anchor in anchors), pd.DateOffset(months=months)]
        steps += [offsets.Day(days)] if days else []
    return [*steps, pd.tseries.frequencies.to_offset(shortest)]


def _has_closing_times(times: Any, grid: Any) -> bool:
    """Whether ``times`` always omits a weekday or an hour of ``grid``, as trading data do."""
    if isinstance(times, pd.PeriodIndex):
        times, grid = times.to_timestamp(), grid.to_timestamp()
    if not isinstance(times, pd.DatetimeIndex) or grid[1] - grid[0] > pd.Timedelta(hours=25):
        return False
    weekdays, hours = (
        grid[~getattr(grid, field).isin(getattr(times, field))] for field in ("day_of_week", "hour")
    )
    # A single outage is no schedule: require a whole weekend, or a recurrence on another date.
    return {5, 6} <= set(weekdays.day_of_week) or any(
        (absent.normalize().to_series().groupby(getattr(absent, field)).nunique() > 1).any()
        for absent, field in [(weekdays, "day_of_week"), (hours, "hour")]
    )
