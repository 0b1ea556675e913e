"""The size of the inputs to ``fit``, estimated before they are validated or converted."""

import math
from collections.abc import Iterable
from typing import Any

import narwhals.stable.v2 as nw
from numpy import ndarray

from bayesreg._inputs.categories import is_text
from bayesreg._inputs.vectors import is_dask, is_pandas

MAX_SMALL_LIST_LENGTH = 10_000  # converting a list is far slower than reading an array


def estimate_shape(inputs: Iterable[Any]) -> tuple[float, int]:
    """Return the largest row count, and the total column count of the tables among ``inputs``.

    The row count is infinite for inputs that are slow to read: Dask collections and long lists.
    """
    row_count, column_count = 0, 0
    for data in inputs:
        is_list = isinstance(data, list | tuple)
        if is_dask(data) or (is_list and len(data) > MAX_SMALL_LIST_LENGTH):
            return math.inf, 0
        shape = getattr(data, "shape", ())
        if is_list and data:
            is_nested = isinstance(data[0], list | tuple) or getattr(data[0], "ndim", 0) > 0
            shape = (len(data), len(data[0])) if is_nested else (len(data),)
        if isinstance(shape, tuple) and shape:
            row_count = max(row_count, shape[0] or 0)
            if len(shape) == 2:
                column_count += (shape[1] or 0) + _count_extra_dummy_columns(data)
    return row_count, column_count


def _count_extra_dummy_columns(table: Any) -> int:
    """Return the number of columns that dummy coding adds, at most."""
    if is_pandas(table):
        return sum(
            len(dtype.categories if dtype.name == "category" else table.iloc[:, j].unique()) - 1
            for j, dtype in enumerate(table.dtypes)
            if dtype.name.startswith(("category", "dictionary"))
            or (dtype.kind in "OU" and is_text(table.iloc[:, j]))
        )
    if isinstance(table, ndarray) or not nw.dependencies.is_into_dataframe(table):
        return 0
    frame = nw.from_native(table, eager_only=True)
    return sum(
        len(dtype.categories) - 1 if dtype == nw.Enum else frame[name].n_unique() - 1
        for name, dtype in frame.schema.items()
        if dtype in (nw.Enum, nw.Categorical, nw.String)
    )
