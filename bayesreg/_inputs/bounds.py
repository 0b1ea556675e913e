"""A censored outcome: a lower and an upper bound for each row."""

from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from bayesreg._inputs.errors import RowError
from bayesreg._inputs.table import as_two_dimensional, get_column
from bayesreg._inputs.vectors import (
    check_finite,
    check_rows,
    check_values,
    is_pandas,
    read_numbers,
    reject_dask,
    to_floats,
)

ROUNDING_WIDTH = 1e-14  # relative to the bounds: a narrower interval is an observed value
EVENT_CODES = ({1}, {0, 1}, {1, 2})  # the last is R's
MAX_CAUSE_COUNT = 9  # of competing risks, whose codes follow 0 for censoring
MAX_CODE_COUNT = 3  # a column with more distinct values holds times
EVENT_HINT = (
    "If the columns are a time and an event indicator, pass "
    "np.column_stack([time, np.where(event, time, np.inf)])."
)


def read_bounds(y: Any, n_rows: int | None, index: Any = None) -> ndarray:
    """Return the bounds (row, 2) from two columns or (event, time) records. A vector stays one."""
    reject_dask(y, "`y`")
    if y is not None and not hasattr(y, "shape"):
        y = np.asarray(y)
    if getattr(getattr(y, "dtype", None), "names", None):
        return _read_event_records(y, n_rows)
    if y is None or sparse.issparse(y) or len(y.shape) != 2 or y.shape[1] == 1:
        return read_numbers(y, "`y`", n_rows, index)
    if y.shape[1] != 2:
        raise ValueError(
            f"`y` must have two columns, the lower and the upper bound; got {y.shape[1]}. Give the "
            "start of a start-stop row as `entry`."
        )
    check_rows(y, "`y`", n_rows, index if is_pandas(y) else None)
    table = as_two_dimensional(y, "y")
    lower = _read_bound(get_column(table, 0), "`y`'s lower bound", -np.inf)
    upper = _read_bound(get_column(table, 1), "`y`'s upper bound", np.inf)
    is_exact = np.abs(upper - lower) < ROUNDING_WIDTH * np.minimum(np.abs(lower), np.abs(upper))
    upper = np.where(is_exact, lower, upper)
    if (is_reversed := lower > upper).any():
        row = int(is_reversed.argmax())
        suffix = f" has {lower[row]:.10g} and {upper[row]:.10g}. {EVENT_HINT}"
        raise RowError("`y` must have a lower bound, then an upper bound; row ", row, suffix)
    if np.isfinite(upper).all() and (_is_indicator(lower, upper) or _is_indicator(upper, lower)):
        raise ValueError(
            "`y` must have a lower bound, then an upper bound, but one of its columns holds only "
            f"event codes. {EVENT_HINT}"
        )
    return np.column_stack([lower, upper])


def split_bounds(y: ndarray) -> tuple[ndarray, ndarray]:
    """The lower and upper bounds; a vector holds observed values."""
    return (y, y) if y.ndim == 1 else (y[:, 0], y[:, 1])


def _read_bound(column: Any, name: str, open_value: float) -> ndarray:
    values = to_floats(column, name)
    check_values(values == values, values, name, "complete", f"An open bound is {open_value}.")
    check_finite(np.where(values == open_value, 0, values), name)
    return values


def _is_indicator(codes: ndarray, times: ndarray) -> bool:
    if not 0 <= codes.min() <= codes.max() <= MAX_CAUSE_COUNT:
        return False
    values, time_count = np.unique(codes), len(np.unique(times))
    if set(values) not in EVENT_CODES:
        is_causes = len(values) > 2 and np.array_equal(values, np.arange(len(values)))
        return is_causes and time_count > MAX_CODE_COUNT * len(values)
    # Unlike the intervals between a few visits, both codes occur with several times.
    shared = np.intersect1d(times[codes == values[0]], times[codes != values[0]])
    return time_count > MAX_CODE_COUNT or len(shared) > 1


def _read_event_records(y: ndarray, n_rows: int | None) -> ndarray:
    """Read scikit-survival's structured array."""
    names = y.dtype.names or ()
    flags = [name for name in names if y.dtype[name].kind == "b"]
    if len(names) != 2 or len(flags) != 1:
        raise ValueError(
            "A structured `y` must have two fields, a boolean event indicator and a time; got "
            f"{y.dtype}. Convert the indicator to bool."
        )
    time = read_numbers(y[names[1 - names.index(flags[0])]], "`y`'s time", n_rows)
    return np.column_stack([time, np.where(y[flags[0]].ravel(), time, np.inf)])
