"""Validation of one or several outcomes that may contain NaN."""

from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from bayesreg._inputs.table import Columns, as_two_dimensional
from bayesreg._inputs.vectors import check_rows, check_values, is_pandas, read_numbers


def read_outcomes(y: Any, n_rows: int | None, index: Any) -> tuple[ndarray, list[Any] | None, bool]:
    """Return the outcomes (row, outcome), their labels or None, and whether ``y`` is a vector."""
    if y is not None and not hasattr(y, "shape"):
        y = np.asarray(y)
    if y is None or sparse.issparse(y) or len(y.shape) < 2:
        name = getattr(y, "name", None)
        values = read_numbers(y, "`y`", n_rows, index, allow_nan=True)
        return values[:, None], None if name is None or name == "" else [name], True
    has_index = is_pandas(y)
    y = as_two_dimensional(y, "y")
    check_rows(y, "`y`", n_rows, index if has_index else None)
    labels = list(y.columns) if is_pandas(y) else None
    if not y.shape[1]:
        raise ValueError("`y` has no columns. Give it one for each outcome.")
    if labels is not None and len(set(labels)) < len(labels):
        raise ValueError(f"`y` has duplicate column labels in {labels}. Rename them.")
    names = labels or [f"y{k}" for k in range(y.shape[1])]
    columns = Columns(names, names=list(map(str, names)), sources=list(range(len(names))))
    if labels is not None and any(dtype.name == "category" for dtype in y.dtypes):
        raise ValueError("`y` has a categorical column, but outcomes must be numbers. Convert it.")
    return columns.read(y, allow_nan=True, name="y").values, labels, False


def check_observed(missing: ndarray, labels: list[Any], name: str) -> None:
    """Raise if a column of the mask ``missing`` has no observed value."""
    if (empty := missing.all(axis=0)).any():
        raise ValueError(
            f"`{name}`'s column {labels[empty.argmax()]!r} has no observed value: it is NaN in "
            "every row of positive weight. Drop it."
        )


def check_integer_weights(weights: ndarray | None, incomplete: ndarray) -> None:
    if weights is not None:
        is_valid = ~incomplete | (weights == np.round(weights))
        requirement = "an integer in the rows that have missing values"
        hint = "Each repeat of a row has its own missing values. Round the weights."
        check_values(is_valid, weights, "`sample_weight`", requirement, hint)
