"""The pattern of a sparse Cholesky factor, laid out as in ``transport_sparse.pxd``."""

from functools import cache

import numpy as np
from numpy import ndarray
from scipy import sparse
lazy from scipy.sparse.linalg import splu

from bayesreg._runtime.limits import check_size


class CholeskyPattern:
    """For the pattern of the positive definite ``matrix``, in minimum degree order."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        self._lu = splu(
            matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
        self.size, self._ranks = matrix.shape[0], self._lu.perm_c.astype(np.int64)
        order = self._ranks.argsort()
        widths, row_lists = _find_supernodes(sparse.triu(matrix[order][:, order], format="csr"))
        heights = np.array(list(map(len, row_lists)))
        check_size(  # the indices of the updates, with their temporary arrays
            4 * int(np.square(heights - widths).sum()),
            f"The sparse Cholesky factorisation of {self.size:,} unknowns",
            "Give each region fewer neighbours, and only nearby ones.",
        )
        row_starts, value_starts = (np.cumsum(x) - x for x in (heights, heights * widths))
        self.supernodes = np.column_stack([widths, heights, row_starts, value_starts])
        self.supernodes, rows = self.supernodes.astype(np.int32), np.concatenate(row_lists)
        self.rows, self.value_count = order[rows].astype(np.int32), int(heights @ widths)
        self.update_size = int((heights - widths).max()) ** 2

        self._owners = owners = np.repeat(np.arange(len(widths)), widths)  # each column's supernode
        self._keys = np.repeat(np.arange(len(widths)), heights) * self.size + rows
        columns = np.arange(self.size) - (np.cumsum(widths) - widths)[owners]
        self._offsets = value_starts[owners] + columns * heights[owners] - row_starts[owners]
        get_triangle = cache(np.triu_indices)
        pairs = [
            own[width:][np.array(get_triangle(len(own) - width))]
            for width, own in zip(widths, row_lists, strict=True)
        ]
        self.targets = self._locate_ranks(*np.hstack(pairs))

    def _locate_ranks(self, first: ndarray, second: ndarray) -> ndarray:
        columns, rows = np.minimum(first, second), np.maximum(first, second)
        indices = self._keys.searchsorted(self._owners[columns] * self.size + rows)
        return (self._offsets[columns] + indices).astype(np.int32)

    def locate_entries(self, rows: ndarray, columns: ndarray) -> ndarray:
        """Return the indices in the factor's values of these entries, or of their transposes."""
        return self._locate_ranks(self._ranks[rows], self._ranks[columns])

    def solve(self, vector: ndarray) -> ndarray:
        """Return the inverse of ``matrix`` times ``vector``."""
        return self._lu.solve(vector)

    def compute_inverse_diagonal(self) -> ndarray:
        """Return that of ``matrix``, by the recursion of Takahashi, Fagan and Chen (1973)."""
        lower, values = self._lu.L.tocoo(), np.zeros(self.value_count)
        scales = np.sqrt(self._lu.U.diagonal())
        values[self._locate_ranks(lower.row, lower.col)] = lower.data * scales[lower.col]
        end, get_triangle = len(self.targets), cache(np.triu_indices)
        for width, height, _, start in self.supernodes[::-1].tolist():
            panel = values[start : start + width * height].reshape(width, height)
            rows, columns = get_triangle(height - width)
            later, targets = np.empty((height - width,) * 2), self.targets[end - len(rows) : end]
            later[rows, columns] = later[columns, rows] = values[targets]
            inverse, end = np.linalg.inv(panel[:, :width]), end - len(rows)
            regression = inverse @ panel[:, width:]
            panel[:, width:] = -regression @ later
            panel[:, :width] = inverse @ inverse.T - panel[:, width:] @ regression.T
        return values[self._locate_ranks(self._ranks, self._ranks)]


def _find_supernodes(upper: sparse.csr_array) -> tuple[ndarray, list[ndarray]]:
    """Return the width and the sorted rows of each run of columns that share their pattern."""
    widths: list[int] = []
    row_lists: list[ndarray] = []
    inherited: dict[int, set[int]] = {}  # from the children in the elimination tree
    previous: set[int] = set()
    for column, own in enumerate(np.split(upper.indices, upper.indptr[1:-1])):
        rows = inherited.pop(column, set()).union(own.tolist())
        if rows == previous:
            widths[-1] += 1
        else:
            widths.append(1)
            row_lists.append(np.array(sorted(rows)))
        if previous := rows - {column}:
            inherited.setdefault(min(previous), set()).update(previous)
    return np.array(widths), row_lists
