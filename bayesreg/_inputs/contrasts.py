"""Copies of X that differ in one column, for that column's marginal effect."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from bayesreg._inputs.table import Columns, as_two_dimensional, get_column
from bayesreg._inputs.vectors import is_missing, is_pandas, to_floats

RELATIVE_STEP = 1e-3  # times the column's sd; the truncation error is about its square
MIN_STEP_RATIO = 1e-5  # of the step at a value near zero to that one


def replace_column(X: Any, j: int, values: ndarray) -> Any:
    """Return a copy of ``X``, a result of ``as_two_dimensional``, with ``values`` in column j."""
    if sparse.issparse(X):
        return sparse.hstack([X[:, :j], sparse.csr_array(values[:, None]), X[:, j + 1 :]], "csr")
    if is_pandas(X):
        result = X.copy(deep=False)
        result.isetitem(j, values)
        return result
    result = X.astype(float if {X.dtype.kind, values.dtype.kind} <= set("biuf") else object)
    result[:, j] = values
    return result


def build_contrasts(
    X: Any, columns: Columns, selected: list[int], weights: ndarray, formula: Any = None
) -> Iterator[tuple[Any, Any, ndarray]]:
    """For each selected model column, yield X before and after the change, and the row weights.

    Rows in which the column is missing have zero weight, unless that is a category.
    ``formula`` is the model's ``FittedFormula``, if it has one.
    """
    X = as_two_dimensional(X)
    for k in selected:
        j = columns.sources[k]
        column = get_column(X, j)
        is_level = is_missing(columns.categories.get(j, np.empty(0))).any()
        row_weights = weights * (is_level | ~is_missing(np.asarray(column)))
        if not row_weights.any():
            raise ValueError(
                f"`X`'s column {columns.labels[j]!r} is missing in every row. Leave it out "
                "of `columns`."
            )
        if j in columns.categories:
            levels = columns.categories[j][[0, k - bisect_right(columns.sources, j)]]
            (before, after), steps = np.repeat(levels[:, None], len(weights), axis=1), 1.0
        else:
            before, after = _compute_endpoints(to_floats(column, "`X`"), column.dtype.kind == "b")
            steps = after - before
        row_weights = row_weights / row_weights.sum() / steps
        before, after = replace_column(X, j, before), replace_column(X, j, after)
        if formula and j not in columns.categories:
            formula.check_continuity(before, after, columns.labels[j])
        yield before, after, row_weights


def _compute_endpoints(values: ndarray, is_boolean: bool) -> tuple[ndarray, ndarray]:
    observed = values[~np.isnan(values)]
    if is_boolean or np.array_equal(np.unique(observed), [0, 1]):
        return np.zeros(len(values)), np.ones(len(values))
    magnitude, sd = np.abs(observed).max(), (observed - observed[0]).std()
    step = max(RELATIVE_STEP * sd, 1e-13 * magnitude) if sd else 1e-8 * magnitude or 1e-6
    values = np.nan_to_num(values, nan=observed[0])
    if sd and observed.min() >= 0:  # a logarithm changes on the scale of the value itself
        local = RELATIVE_STEP * np.maximum(values, observed[observed > 0].min())
        step = np.clip(local, max(MIN_STEP_RATIO * step, 1e-13 * magnitude), step)
    return values - step, values + step
