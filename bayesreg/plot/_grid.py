"""The rows along a curve: one or two columns vary, and the others have typical values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
lazy import pandas as pd

from bayesreg._inputs.table import get_column
from bayesreg._inputs.vectors import is_missing, is_pandas, to_floats
from bayesreg.inspection._input import ModelInput

MAX_CURVES = 10  # the colours of matplotlib's default cycle
BY_QUANTILES = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class CurveGrid:
    rows: Any  # like X's: all points of the first curve, then of the next
    label: Any
    x: ndarray
    categories: list[Any] | None
    data_x: ndarray  # the position of each row of X
    by_label: Any
    by_levels: list[Any]
    data_curves: ndarray | None  # each row's index in `by_levels`, or -1
    fixed: dict[Any, Any]
    fixed_groups: dict[Any, Any]
    sets_group: bool  # whether the caller chose a grouping column's values

    @classmethod
    def build(cls, source: ModelInput, column: Any, by: Any, values: Any, size: int) -> CurveGrid:
        """``size`` is the number of points along a numeric column."""
        if not isinstance(values, Mapping | None):
            raise TypeError(f"`values` must be a dict from columns to values; got {values!r}.")
        given = {source.find_index(key, "values"): x for key, x in (values or {}).items()}
        given = {j: source.resolve_column_levels(j, x) for j, x in given.items()}
        labels, k = source.columns.labels, None if by is None else source.find_index(by, "by")
        j = _choose_column(source, k) if column is None else source.find_index(column, "column")
        if j == k:
            raise ValueError(f"`column` and `by` name the same column, {labels[j]!r}. Change one.")
        for index in given.keys() - {j, k}:
            if len(given[index]) > 1:
                raise ValueError(
                    f"`values` must give {labels[index]!r} one value, unless it is `by`."
                )
        observed, categories = get_column(source.X, j), None
        if source.is_categorical(j) or (j not in given and set(pd.unique(observed)) == {0, 1}):
            points = given[j] if j in given else source.resolve_column_levels(j, None)
            x, categories, codes = (
                np.arange(len(points)),
                points.tolist(),
                _encode(observed, points),
            )
            data_x = np.where(codes < 0, np.nan, codes)
        else:
            data_x = to_floats(observed, f"`column` ({labels[j]!r})")
            x = points = given.get(j, np.linspace(np.nanmin(data_x), np.nanmax(data_x), size))
        settings, levels, data_curves = given | {j: points}, np.zeros(1), None
        if k is not None:
            levels = given[k] if k in given else _choose_levels(source, k)
            settings[k] = levels.repeat(len(points))
            if source.list_levels(k) is not None:
                data_curves = _encode(get_column(source.X, k), levels)
                data_x = np.where(data_curves < 0, np.nan, data_x)
        typical = replace(source, X=_build_typical_rows(source, len(levels) * len(points)))
        rows = typical.set_columns(settings).X
        fixed: list[dict[Any, Any]] = [{}, {}]
        for index, label in enumerate(labels):
            if index not in (j, k) and source.is_used(index):
                fixed[source.is_group(index)][label] = get_column(rows, index).tolist()[0]
        by_label, sets_group = None if k is None else labels[k], any(map(source.is_group, settings))
        return cls(
            rows, labels[j], x, categories, data_x, by_label, levels.tolist(), data_curves,
            fixed[0], fixed[1], sets_group,
        )  # fmt: skip


def _encode(column: Any, levels: ndarray) -> ndarray:
    return pd.Index(levels).get_indexer(np.asarray(column))


def _choose_column(source: ModelInput, excluded: int | None) -> int:
    """The first numeric predictor, or else the first categorical one."""
    if indices := [j for j in dict.fromkeys(source.columns.sources) if j != excluded]:
        return min(indices, key=source.is_categorical)
    raise ValueError("`X` has no predictor to draw along. Use IntervalDisplay instead.")


def _choose_levels(source: ModelInput, j: int) -> ndarray:
    if (levels := source.list_levels(j)) is None:
        observed = to_floats(get_column(source.X, j), "`by`")
        return np.unique(np.nanquantile(observed, BY_QUANTILES, method="nearest"))
    if len(levels) > MAX_CURVES:
        label = source.columns.labels[j]
        raise ValueError(
            f"`by` has {len(levels):,} categories; the limit is {MAX_CURVES}. Choose some, as in "
            f"values={{{label!r}: {levels[:2].tolist()}}}."
        )
    return levels


def _build_typical_rows(source: ModelInput, row_count: int) -> Any:
    """Rows like X's, in which each column repeats its median or its most frequent value."""
    X, columns = source.X, []
    for j in range(X.shape[1]):
        column = pd.Series(get_column(X, j)).reset_index(drop=True).infer_objects()
        observed = column[~is_missing(np.asarray(column))]
        if observed.empty:
            row = 0
        elif column.dtype.kind in "iuf" and not source.is_categorical(j):
            row = observed.sort_values().index[len(observed) // 2]
        else:
            row = (observed == observed.value_counts().idxmax()).idxmax()
        columns.append(column.iloc[[row] * row_count].reset_index(drop=True))
    rows = pd.concat(columns, axis=1)
    if is_pandas(X):
        return rows.set_axis(X.columns, axis=1)
    values = rows.to_numpy(X.dtype)
    return sparse.csr_array(values) if sparse.issparse(X) else values
