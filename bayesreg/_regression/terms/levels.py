"""The levels of a grouping factor, which may combine several columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray
lazy import pandas as pd

from bayesreg._inputs.errors import RowError
from bayesreg._inputs.saved import serializable
from bayesreg._inputs.table import Columns, Table
from bayesreg._inputs.vectors import encode_labels, find_label_indices, is_pandas, read_labels
from bayesreg._kernels.lapack import factorize_cholesky

MAX_COVARIANCE_LEVEL_COUNT = 5000


def _read_column(table: Table, schema: Columns, key: str) -> tuple[ndarray, str]:
    """The labels, and how to name them in an error."""
    name = f"`group` (column {schema.labels[schema.special_columns[key]]!r})"
    if table.special_columns[key].dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is complex. Use other labels.")
    return read_labels(table.special_columns[key], name, table.n_rows), name


@serializable
@dataclass(frozen=True)
class Levels:
    keys: list[str]  # of the grouping columns, among the special columns
    column_labels: list[ndarray]  # each column's distinct labels
    combinations: ndarray  # (level, column): indices into those

    @classmethod
    def from_table(
        cls, table: Table, schema: Columns, keys: list[str], rows: ndarray | slice, is_sorted: bool
    ) -> tuple[Levels, ndarray]:
        """The levels in those ``rows``, and each row's. Categories keep their order by default."""
        column_labels, column_codes = [], []
        for key in keys:
            labels, name = _read_column(table, schema, key)
            distinct, codes = encode_labels(labels[rows], name)
            if not is_sorted and key in table.special_categories:
                order = find_label_indices(distinct, table.special_categories[key], name).argsort()
                distinct, codes = distinct[order], order.argsort()[codes]
            column_labels.append(distinct)
            column_codes.append(codes)
        codes, combinations = column_codes[0], np.arange(len(column_labels[0]))[:, None]
        for distinct, inner in zip(column_labels[1:], column_codes[1:], strict=True):
            pairs, codes = np.unique(codes * len(distinct) + inner, return_inverse=True)
            outer, inner = np.divmod(pairs, len(distinct))
            combinations = np.column_stack([combinations[outer], inner])
        return cls(keys, column_labels, combinations), codes

    def __len__(self) -> int:
        return len(self.combinations)

    def list_columns(self) -> list[ndarray]:
        """Each column's label at each level."""
        return [x[codes] for x, codes in zip(self.column_labels, self.combinations.T, strict=True)]

    def list_labels(self) -> list[Any]:
        """One label for each level; those of nested columns are joined by a colon."""
        columns = [column.tolist() for column in self.list_columns()]
        return columns[0] if len(columns) == 1 else _join_labels(columns)

    def find_codes(self, table: Table, schema: Columns) -> tuple[ndarray, ndarray]:
        """Each row's level, or -1; and a text label that identifies each unseen level."""
        columns = [_read_column(table, schema, key) for key in self.keys]
        indices = [
            find_label_indices(labels, known, name)
            for (labels, name), known in zip(columns, self.column_labels, strict=True)
        ]
        codes = indices[0]
        if len(indices) > 1:
            known = pd.MultiIndex.from_arrays(self.combinations.T)
            codes = known.get_indexer(pd.MultiIndex.from_arrays(indices))
        unseen_labels = np.full(len(codes), "", object)
        unseen_labels[codes < 0] = _join_labels([labels[codes < 0] for labels, _ in columns])
        return codes, unseen_labels

    def read_covariance(self, cov: Any, term: str) -> tuple[Levels, ndarray]:
        """These levels followed by the others of ``cov``, and the matrix in their order."""
        name = f"`cov` of {term}"
        if not is_pandas(cov) or cov.ndim != 2 or len(self.keys) > 1:
            raise TypeError(
                f"{name} must be a pandas DataFrame whose index and columns are the labels of one "
                f"grouping column; got a {type(cov).__name__}, for {len(self.keys)} column(s)."
            )
        if len(cov) > MAX_COVARIANCE_LEVEL_COUNT:
            raise ValueError(
                f"{name} has {len(cov):,} levels; the limit is {MAX_COVARIANCE_LEVEL_COUNT:,}. "
                "Select those that you fit or predict."
            )
        columns = align_frame_columns(cov, name)
        labels, present = np.asarray(cov.index), self.column_labels[0]
        indices = find_level_indices(present, labels, name, term)
        others = np.setdiff1d(np.arange(len(labels)), indices)
        order = np.concatenate([indices, others])
        matrix = cov.iloc[order, columns[order]].to_numpy(float)
        if not _is_positive_definite(matrix):
            raise ValueError(
                f"{name} must be finite, symmetric and positive definite. If two levels are "
                "identical, merge them or add a small constant to the diagonal."
            )
        extended = labels[order] if len(others) else present
        return Levels(self.keys, [extended], np.arange(len(order))[:, None]), matrix


def align_frame_columns(frame: pd.DataFrame, name: str) -> ndarray:
    """The index of the column for each row of a matrix that is labelled by level."""
    # Reading a CSV file turns numeric column labels into text.
    rows, columns = frame.index.map(str), frame.columns.map(str)
    if not rows.is_unique or sorted(rows) != sorted(columns):
        raise ValueError(f"{name} must list each level once in its index and in its columns.")
    return columns.get_indexer(rows)


def find_level_indices(present: ndarray, labels: ndarray, name: str, term: str) -> ndarray:
    """The index of each of the ``present`` levels in the ``labels`` of the argument ``name``."""
    indices = find_label_indices(present, labels, f"The grouping column of {term}", name)
    if (indices < 0).any():
        raise ValueError(
            f"{name} lacks the level {present.tolist()[indices.argmin()]!r}. Add it, or drop its "
            "rows."
        )
    return indices


def _join_labels(columns: list[Any]) -> list[str]:
    return [":".join(map(str, labels)) for labels in zip(*columns, strict=True)]


def _is_positive_definite(matrix: ndarray) -> bool:
    if not (np.isfinite(matrix).all() and (matrix.diagonal() > 0).all()):
        return False
    correlation = matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    is_symmetric = np.allclose(correlation, correlation.T, atol=1e-6)
    return (
        is_symmetric and factorize_cholesky(correlation - 1e-10 * np.eye(len(matrix))) is not None
    )


def reject_unknown_levels(codes: ndarray, labels: ndarray, name: str, argument: str) -> None:
    """A level outside a known covariance has no defined correlation with the others."""
    if (codes < 0).any():
        row = int(codes.argmin())
        raise RowError(
            f"The term {name!r} has the level {labels[row]} in row ",
            row,
            f", which its `{argument}` lacks. Add that level to `{argument}`, and refit.",
        )
