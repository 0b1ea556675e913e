"""The user's own columns of X, before a Pipeline or a formula transforms them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray
lazy import pandas as pd

from bayesreg._analysis.predictive import Predictive
from bayesreg._base.estimator import BayesianEstimator
from bayesreg._base.model_selection import unwrap
from bayesreg._inputs.categories import is_text
from bayesreg._inputs.contrasts import replace_column
from bayesreg._inputs.table import Columns, Table, as_two_dimensional, get_column
from bayesreg._inputs.vectors import is_missing, is_pandas

MAX_IMPLICIT_LEVELS = 10  # distinct values up to which a numeric column counts as categorical
PROBE_ROW_COUNT = 2000


@dataclass(frozen=True)
class ModelInput:
    estimator: Any  # as given
    model: BayesianEstimator  # its last step
    X: Any
    columns: Columns
    is_transformed: bool  # whether steps before `model` change X

    @classmethod
    def read(cls, estimator: Any, X: Any, row_inputs: dict[str, Any]) -> ModelInput:
        model, inner = unwrap(estimator, X)
        model._prepare_regression_predictive(inner, row_inputs)  # validates X
        if inner is X:
            X, columns = model._describe_input(X)
            return cls(estimator, model, as_two_dimensional(X), columns, False)
        X = as_two_dimensional(X)
        labels = list(X.columns) if is_pandas(X) else [f"x{j}" for j in range(X.shape[1])]
        self = cls(estimator, model, X, Columns(labels, is_pandas(X)), True)
        self._find_predictors()
        return self

    def _find_predictors(self) -> None:
        """Change each column's values, to see which of the model's inputs depend on it."""
        columns = self.columns
        for j, label in enumerate(columns.labels):
            column = get_column(self.X, j)
            if (name := self._find_role(j)) != "predictor":
                columns.special_columns |= {name: j} if name else {}
            elif column.dtype.name == "category" or is_text(column):
                columns.categories[j] = levels = _list_distinct_values(column)
                columns.names += [f"{label}[{x}]" for x in levels[1:]]
            elif column.dtype.kind not in "mM":
                columns.names.append(str(label))
            columns.sources += [j] * (len(columns.names) - len(columns.sources))

    def _find_role(self, j: int) -> str | None:
        """Return "predictor", the name of a special column such as "group", or None if unused."""
        codes = pd.factorize(get_column(self.X, j), use_na_sentinel=False)[0]
        indices = np.unique(codes, return_index=True)[1]
        if len(indices) == 1:
            return "predictor"
        indices = np.resize(
            indices, min(len(codes), PROBE_ROW_COUNT)
        )  # its distinct values, cycled
        rows = self.X.iloc[: len(indices)] if is_pandas(self.X) else self.X[: len(indices)]
        values = get_column(self.X, j)
        values = values.array if is_pandas(values) else values
        before, after = (
            self.read_table(replace_column(rows, j, values[x]))
            for x in (indices, np.roll(indices, 1))
        )
        for name, special in before.special_columns.items():
            if not pd.Series(special).equals(pd.Series(after.special_columns[name])):
                return name
        return None if np.array_equal(before.to_dense(), after.to_dense(), True) else "predictor"

    def read_table(self, X: Any) -> Table:
        return self.model._read_table(unwrap(self.estimator, X)[1])

    def build_predictive(self, X: Any, row_inputs: dict[str, Any]) -> Predictive:
        return self.model._prepare_predictive(unwrap(self.estimator, X)[1], row_inputs)

    def find_index(self, column: Any, argument: str) -> int:
        """The index of a column that the model uses."""
        j, columns = self.columns.get_index(column, argument), self.columns
        if not self.is_used(j):
            raise ValueError(
                f"`{argument}` names the column {columns.labels[j]!r}, on which the predictions "
                "don't depend. Choose one of the model's columns."
            )
        return j

    def is_group(self, j: int) -> bool:
        special = self.columns.special_columns.items()
        return any(k == j and name.lower().startswith(("group", "spatial")) for name, k in special)

    def is_categorical(self, j: int) -> bool:
        column = get_column(self.X, j)
        is_labelled = column.dtype.name in ("category", "bool", "boolean") or is_text(column)
        return is_labelled or j in self.columns.categories or self.is_group(j)

    def is_used(self, j: int) -> bool:
        columns = self.columns
        return j in {*columns.sources, *columns.categories, *columns.special_columns.values()}

    def list_levels(self, j: int) -> ndarray | None:
        """A column's categories, or its few distinct values; None if it is continuous."""
        if j in self.columns.categories:
            return self.columns.categories[j]
        levels = _list_distinct_values(get_column(self.X, j))
        return levels if self.is_categorical(j) or len(levels) <= MAX_IMPLICIT_LEVELS else None

    def resolve_levels(self, indices: list[int], values: Any) -> dict[int, ndarray]:
        """Each column's ``values``, which are a mapping by column, or a list for the first."""
        if not isinstance(values, Mapping):
            values = {} if values is None else {None: values}
        given = {
            indices[0] if key is None and indices else self.columns.get_index(key, "values"): each
            for key, each in values.items()
        }
        for j in given.keys() - set(indices):
            raise ValueError(
                f"`values` names the column {self.columns.labels[j]!r}. Add it to `by`."
            )
        return {j: self.resolve_column_levels(j, given.get(j)) for j in indices}

    def resolve_column_levels(self, j: int, values: Any) -> ndarray:
        label, known = self.columns.labels[j], self.list_levels(j)
        if values is None:
            if known is None:
                raise ValueError(
                    f"The column {label!r} is continuous. Give the values to set it to, as in "
                    f"values={{{label!r}: [10, 20]}}."
                )
            return known
        levels = pd.Index(list(values) if pd.api.types.is_list_like(values) else [values])
        if levels.empty or not levels.is_unique or levels.nlevels > 1:
            raise ValueError(f"`values` must list distinct values of {label!r}; got {values!r}.")
        if j in self.columns.categories and len(unknown := levels.difference(known, sort=False)):
            raise ValueError(
                f"`values` has {unknown[0]!r}, which is not among the categories of {label!r}: "
                f"{self.columns.categories[j][:20].tolist()}."
            )
        return np.asarray(levels)

    def set_columns(self, values: Mapping[int, ndarray]) -> ModelInput:
        """A copy in which each column, by index, has the one value or the row values given."""
        X = self.X
        for j, each in values.items():
            X = replace_column(X, j, np.resize(each, X.shape[0]))
        return replace(self, X=X)


def _list_distinct_values(column: Any) -> ndarray:
    """Sorted, or in the order of a categorical dtype; without missing values."""
    if column.dtype.name == "category":
        return np.asarray(column.cat.remove_unused_categories().cat.categories)
    values = np.asarray(column)
    return np.asarray(pd.Categorical(values[~is_missing(values)]).categories)
