"""Rows grouped by missingness pattern, and reduced to their sufficient statistics."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from bayesreg._kernels.lapack import factorize_qr


def group_by_pattern(missing: ndarray) -> list[tuple[ndarray, ndarray]]:
    """Return the missing columns and the row indices of each incomplete pattern in the mask."""
    rows = np.flatnonzero(missing.any(axis=1))
    if not len(rows):
        return []
    keys = np.packbits(missing[rows], axis=1)
    order = np.lexsort(keys.T)
    keys, rows = keys[order], rows[order]
    groups = np.split(rows, 1 + np.flatnonzero((keys[1:] != keys[:-1]).any(axis=1)))
    return [(np.flatnonzero(missing[group[0]]), group) for group in groups]


@dataclass(frozen=True)
class MissingPatterns:
    """Rows whose last ``n_variables`` entries may be NaN, for ``missing_patterns.pyx``.

    A pattern with more rows than columns is replaced by its QR factor, so that the cost of a sweep
    is bounded in the row count. Missing entries are stored as zero.
    """

    n_variables: int
    n_rows: float  # the total weight
    gram: ndarray  # of all rows
    complete_gram: ndarray  # of the complete rows
    rows: ndarray  # the reduced incomplete rows, ordered by pattern
    row_bounds: ndarray
    missing: ndarray  # the indices of the missing variables, ordered by pattern
    missing_bounds: ndarray
    residual_df: ndarray  # each pattern's total weight minus its number of reduced rows

    @classmethod
    def from_rows(
        cls, values: ndarray, n_variables: int, weights: ndarray | None = None
    ) -> MissingPatterns:
        """Overwrites ``values``. The ``weights`` of incomplete rows must be positive integers."""
        column_count = values.shape[1]
        variables = values[:, column_count - n_variables :]
        is_missing = np.isnan(variables)
        variables[is_missing] = 0
        weights = np.ones(len(values)) if weights is None else weights
        if (weights != 1).any():
            values *= np.sqrt(weights)[:, None]
        blocks, missing, residual_df = [np.empty((0, column_count))], [np.empty(0, np.intp)], []
        for columns, rows in group_by_pattern(is_missing):
            blocks.append(factorize_qr(values[rows]) if len(rows) > column_count else values[rows])
            missing.append(columns)
            residual_df.append(weights[rows].sum() - len(blocks[-1]))
        complete = values[~is_missing.any(axis=1)] if residual_df else values
        gram, reduced = complete.T @ complete, np.ascontiguousarray(np.concatenate(blocks))
        grams = gram + reduced.T @ reduced, gram
        row_bounds = np.cumsum([len(block) for block in blocks], dtype=np.intp)
        missing_bounds = np.cumsum([len(columns) for columns in missing], dtype=np.intp)
        layout = row_bounds, np.concatenate(missing), missing_bounds, np.array(residual_df, float)
        return cls(n_variables, weights.sum(), *grams, reduced, *layout)

    def compute_pattern_grams(self) -> ndarray:
        """Return the Gram matrix of the complete rows, followed by that of each pattern."""
        blocks = np.split(self.rows, self.row_bounds[1:-1])
        return np.array([self.complete_gram, *(block.T @ block for block in blocks)])
