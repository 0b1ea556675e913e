"""Censored outcomes, as users hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from bayesreg._inputs.bounds import read_bounds

TIME, EVENT = np.array([3.0, 5, 8, 13, 21]), np.array([1, 0, 1, 1, 0])
BOUNDS = np.column_stack([TIME, np.where(EVENT, TIME, np.inf)])


@pytest.mark.parametrize(
    "y",
    [
        BOUNDS.tolist(),
        BOUNDS.astype(">f4"),
        BOUNDS.astype(object),
        BOUNDS * [1 + 2e-16, 1],
        pd.DataFrame(BOUNDS).astype({0: "Int64", 1: "Float64"}),
        pl.DataFrame(BOUNDS),
        np.rec.fromarrays([EVENT > 0, TIME], names="event,time"),
        np.array(list(zip(TIME, EVENT, strict=True)), [("days", int), ("dead", bool)]),
    ],
)
def test_read_bounds_any_container_gives_same_bounds(y):
    bounds = read_bounds(y, 5)
    assert_array_equal(bounds.round(9), BOUNDS)
    assert_array_equal(bounds[:, 0] == bounds[:, 1], EVENT)


@pytest.mark.parametrize(
    "columns",
    [
        (TIME, EVENT),
        (EVENT, TIME),
        (TIME, EVENT + 1),
        (EVENT + 1, TIME),
        (TIME / 100, EVENT),
        (TIME / 100, EVENT + 1),
        (TIME / 100, 1 + 0 * EVENT),
        (1 + 0 * EVENT, TIME),
        (EVENT > 0, TIME),
    ],
)
def test_read_bounds_time_and_event_columns_raise(columns):
    with pytest.raises(ValueError, match=r"np.where\(event, time, np.inf\)"):
        read_bounds(pd.DataFrame(dict(enumerate(columns))), 5)


@pytest.mark.parametrize(("code_count", "time_count"), [(2, 3), (3, 20)])
def test_read_bounds_few_periods_or_competing_risks_raise(code_count, time_count):
    rows = np.arange(60)
    with pytest.raises(ValueError, match="event codes"):
        read_bounds(np.column_stack([rows % code_count, 2 + rows % time_count]), None)


@pytest.mark.parametrize("y", [[[0, 1], [1, 2], [0, 2]], [[0, 1], [1, 2], [2, 3], [1, 4], [2, 5]]])
def test_read_bounds_intervals_between_few_visits_are_kept(y):
    assert_array_equal(read_bounds(y, None), y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([[1, 2], [3, np.nan]], "upper bound must be complete; row 1 is NaN. An open bound is inf"),
        ([[1, 2], [np.inf, np.inf]], "lower bound must be finite; row 1"),
        ([[1, 2], [4, 3]], "row 1 has 4 and 3"),
        ([[0, 1, 1], [0, 2, 0]], "two columns.* `entry`"),
        ([[1, 2]], "1 rows, but `X` has 2"),
        (np.zeros(2, "i8,f8"), "Convert the indicator to bool"),
    ],
)
def test_read_bounds_invalid_outcome_raises(y, message):
    with pytest.raises(ValueError, match=message):
        read_bounds(y, 2)
