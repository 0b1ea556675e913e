"""The columns that a formula derives from X, with all that ``fit`` learned about them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from scipy import sparse
lazy import pandas as pd

from bayesreg._inputs.categories import MAX_CATEGORIES
from bayesreg._inputs.saved import serializable
from bayesreg._inputs.table import Columns, as_two_dimensional
from bayesreg._inputs.vectors import check_values, is_dask, is_pandas, to_floats
from bayesreg._regression.formula.expressions import (
    Categorized,
    Expression,
    States,
    is_categorical,
    suggest_name,
)
from bayesreg._runtime.limits import check_size


class ModelFrame(NamedTuple):
    frame: Any  # X's columns as in `fit`, then the derived ones
    offset: ndarray | None
    unseen_categories: dict[str, Any]  # in the interactions; see `Table`


def read_frame(X: Any, array_labels: Sequence[str] = ()) -> Any:
    """Return X as a pandas DataFrame with text labels; an array has x0, x1, ... by default."""
    if is_dask(X) or sparse.issparse(X):
        raise TypeError(
            "`formula` needs a dense table in memory, but `X` is sparse or a Dask collection. "
            "Convert it with .toarray() or .compute(), or build its columns and omit `formula`."
        )
    if not is_pandas(X := as_two_dimensional(X)):
        labels = [f"x{j}" for j in range(X.shape[1])]
        X = np.ma.filled(X.astype(object), np.nan) if np.ma.isMA(X) else X
        return pd.DataFrame(X, columns=array_labels if len(array_labels) == len(labels) else labels)
    if not all(type(label) is str for label in X.columns):
        X = X.set_axis(list(map(str, X.columns)), axis=1)
    if not X.columns.is_unique:
        duplicate = X.columns[X.columns.duplicated()][0]
        raise ValueError(f"`X` has two columns named {duplicate!r}. Rename one.")
    return X


def label_outputs(expression: Expression, result: Any) -> dict[str, Any]:
    """The columns of an expression's result by label, as checked numbers unless categorical."""
    if isinstance(result, Categorized):
        return {expression.label: result.values.array}
    if is_categorical(result):
        return {expression.label: result.array}
    title, outputs = f"`formula`'s term {expression.label}", {}
    for k, column in enumerate(result.T if result.ndim == 2 else [result], 1):
        values = to_floats(column, title)
        hint = "Change the term, or drop the rows outside its domain."
        check_values(np.isfinite(values), values, title, "finite", hint)
        outputs[f"{expression.label}[{k}]" if result.ndim == 2 else expression.label] = values
    return outputs


@serializable
@dataclass
class FittedFormula:
    labels: list[str]  # of X in `fit`
    outcome: Expression | None = None
    factors: list[Expression] = field(default_factory=list)  # those that are not plain columns
    offsets: list[Expression] = field(default_factory=list)
    states: dict[str, States] = field(default_factory=dict)  # by an expression's label
    categories: dict[str, ndarray] = field(default_factory=dict)  # of the results of `C`, in order
    sources: dict[str, tuple[str, ...]] = field(default_factory=dict)  # X's, of a derived column
    operands: Columns | None = None  # codes the interactions' factors, with all their categories
    interactions: dict[str, list[int]] = field(default_factory=dict)  # indices of `operands.names`

    @property
    def column_count(self) -> int:
        """The number of model columns that the formula adds to X's, at most."""
        return len(self.sources) + sum(map(len, self.categories.values()))

    def evaluate(self, expression: Expression, frame: Any) -> Any:
        states = {} if expression.is_column else self.states.setdefault(expression.label, {})
        return expression.evaluate(frame, states)

    def read_outcome(self, X: Any, y: Any) -> Any:
        """Return ``y`` if it is given, or else the left-hand side, which may have two columns."""
        if y is not None or self.outcome is None:
            return y
        result = self.evaluate(self.outcome, read_frame(X, self.labels))
        return result.values if isinstance(result, Categorized) else result

    def expand(self, X: Any, fitted: Columns | None = None) -> ModelFrame:
        """After ``fit``, ``fitted`` tells which columns X needs; they may be in any order."""
        frame, outputs, unseen = read_frame(X, self.labels), dict[str, Any](), {}
        if fitted is not None:
            self._check_required_columns(frame, fitted)
        for expression in self.factors:
            outputs |= label_outputs(expression, self.evaluate(expression, frame))
        if fitted is None:
            outputs |= {x: pd.Categorical(outputs[x], each) for x, each in self.categories.items()}
        offsets = [self._read_offset(expression, frame) for expression in self.offsets]
        if list(frame.columns) != self.labels:
            frame = frame.reindex(columns=self.labels)
        frame = append_columns(frame, outputs)
        if self.operands is not None:
            table = self.operands.read(frame, allow_unseen=True)
            unseen = {self.operands.labels[j]: x for j, x in table.unseen_categories.items()}
            check_size(len(frame) * len(self.sources), "`formula`'s columns", "Use fewer columns.")
            with np.errstate(over="ignore", invalid="ignore"):  # the table reader reports infinity
                outputs = {x: table.values[:, k].prod(axis=1) for x, k in self.interactions.items()}
            frame = append_columns(frame, outputs)
        return ModelFrame(frame, np.sum(offsets, axis=0) if offsets else None, unseen)

    def _check_required_columns(self, frame: Any, fitted: Columns) -> None:
        for label in self._list_inputs(fitted, fitted.special_columns.values()):
            if label not in frame.columns:
                hint = suggest_name(label, frame.columns)
                raise ValueError(f"The model needs the column {label!r}, which `X` lacks. {hint}")

    def _list_inputs(self, fitted: Columns, indices: Any = ()) -> list[str]:
        """The columns of X behind the predictors, and behind those ``indices`` of ``fitted``."""
        labels = (fitted.labels[j] for j in sorted({*fitted.sources, *fitted.categories, *indices}))
        return list(dict.fromkeys(x for label in labels for x in self.sources.get(label, [label])))

    def _read_offset(self, expression: Expression, frame: Any) -> ndarray:
        result = self.evaluate(expression, frame)
        if isinstance(result, Categorized) or result.ndim == 2 or is_categorical(result):
            raise ValueError(f"`formula`'s offset({expression.label}) must be one numeric column.")
        return label_outputs(expression, result)[expression.label]

    def describe_input(self, X: Any, fitted: Columns) -> tuple[Any, Columns]:
        """Return X as a frame, and its own columns as if they were the model's, untransformed."""
        frame = read_frame(X, self.labels)
        self._check_required_columns(frame, fitted)
        known = {
            each.labels[j]: levels
            for each in filter(None, [self.operands, fitted])
            for j, levels in each.categories.items()
        }
        for each in self.factors:
            if each.is_categorized_column and each.label in known:
                known[each.columns[0]] = known[each.label]
        columns, inputs = Columns(list(frame.columns), True), self._list_inputs(fitted)
        special = {key: fitted.labels[j] for key, j in fitted.special_columns.items()}
        special |= {f"offset({x})": x for each in self.offsets for x in each.columns}
        columns.special_columns = {
            key: columns.labels.index(x) for key, x in special.items() if x in columns.labels
        }
        for j, label in enumerate(columns.labels):
            if label not in inputs or frame[label].dtype.kind in "mM":
                continue
            names, levels = [label], known.get(label)
            if levels is None and is_categorical(frame[label]):  # as in I(g == 'a')
                levels = np.asarray(pd.Categorical(frame[label]).categories[:MAX_CATEGORIES])
            if levels is not None:
                columns.categories[j], names = levels, [f"{label}[{x}]" for x in levels[1:]]
            columns.names += names
            columns.sources += [j] * len(names)
        return frame, columns

    def check_continuity(self, before: Any, after: Any, label: str) -> None:
        """Reject a finite difference in the column ``label`` across a step, as of I(a > 0)."""
        if before[label].dtype.kind != "f" or (after[label] - before[label] == 1).all():
            return
        for each in (each for each in self.factors if label in each.columns):
            results = [self.evaluate(each, frame) for frame in (before, after)]
            low, high = (x.values if isinstance(x, Categorized) else x for x in results)
            is_discrete = low.dtype.kind != "f" or isinstance(results[0], Categorized)
            is_integer = low.dtype.kind == "f" and not (np.append(low, high) % 1).any()
            if (is_discrete or is_integer) and not pd.DataFrame(low).equals(pd.DataFrame(high)):
                raise ValueError(
                    f"`formula`'s term {each.label} jumps at a value of the column {label!r}, "
                    "which has no slope there. Leave it out of `columns`, and compare chosen "
                    "values with bayesreg.inspection.marginal_means."
                )

    def pool_importances(self, importances: ndarray, fitted: Columns) -> ndarray:
        """Give each column of X the largest importance of the columns that derive from it."""
        pooled = dict(zip(self.labels, importances, strict=False))
        for label, importance in zip(fitted.labels, importances, strict=True):
            for source in self.sources.get(label, ()):
                pooled[source] = max(pooled[source], importance)
        required = importances.max(initial=0) + 1
        pooled |= {label: required for each in self.offsets for label in each.columns}
        return np.array(list(pooled.values()))


def append_columns(frame: Any, columns: dict[str, Any]) -> Any:
    if not columns:
        return frame
    return pd.concat([frame, pd.DataFrame(columns, frame.index, copy=False)], axis=1)
