"""Working coordinates: centred, scaled and, if necessary, rotated columns."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse

from bayesreg._kernels.lapack import compute_jacobi_svd, factorize_cholesky, factorize_qr
from bayesreg._kernels.simd import arrays
from bayesreg._regression.data import Chunks, RegressionData, to_dense
from bayesreg._runtime.threads import split_range

EPS = 2.0**-52
MIN_PIVOT_RATIO = 1e-6  # of a squared Cholesky pivot to its column's sum of squares


def select(X: Any, columns: list[int] | None) -> Any:
    return X if columns is None else X[:, columns]


@dataclass(frozen=True)
class ColumnStatistics:
    """The range and weighted mean of each column."""

    row_count: int
    observation_count: float  # the sum of weights times trials
    mean: ndarray
    minimum: ndarray
    maximum: ndarray
    is_dense: ndarray | None  # for sparse X, the columns that are mostly not zero

    @classmethod
    def from_chunks(cls, chunks: Chunks, columns: list[int] | None) -> ColumnStatistics:
        results = chunks.map(_summarize_chunk, columns)
        lengths, counts, sums, extremes, nonzero = zip(*results, strict=True)
        size, n, stacked = sum(counts), sum(lengths), np.concatenate(extremes)
        low, high = stacked.min(axis=0), stacked.max(axis=0)
        mean = np.minimum(np.maximum(sum(sums) / size, low), high)
        is_dense = None if nonzero[0] is None else 2 * np.sum(nonzero, axis=0) > n
        return cls(n, size, mean, low, high, is_dense)

    @property
    def magnitude(self) -> ndarray:
        return np.maximum(-self.minimum, self.maximum)

    @property
    def is_constant(self) -> ndarray:
        """The columns that vary by rounding at most."""
        return self.maximum - self.minimum <= 4 * EPS * self.magnitude


def _summarize_chunk(data: RegressionData, columns: list[int] | None) -> tuple[Any, ...]:
    X, counts = select(data.X, columns), data.observation_counts
    if not sparse.issparse(X):
        return len(counts), counts.sum(), counts @ X, arrays.compute_column_extremes(X), None
    extremes = np.vstack([X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()])
    nonzero = np.bincount(X.indices, minlength=X.shape[1])
    return len(counts), counts.sum(), counts @ X, extremes, nonzero


@dataclass(frozen=True)
class Basis:
    """The working columns are 1, if there is an intercept, and (X - center) / scale @ rotation."""

    columns: list[int] | None
    has_intercept: bool
    center: ndarray
    scale: ndarray
    rotation: ndarray | None = None

    @classmethod
    def from_statistics(
        cls,
        statistics: ColumnStatistics,
        columns: list[int] | None,
        has_intercept: bool,
        is_centered: bool,
    ) -> Basis:
        center = statistics.mean * is_centered
        if statistics.is_dense is not None:  # centring the others would make them dense
            center = center * statistics.is_dense
        radius = np.maximum(statistics.maximum - center, center - statistics.minimum)
        scale = np.where(statistics.is_constant, statistics.magnitude, radius)
        return cls(columns, has_intercept, center, scale + (scale == 0))

    @property
    def dim(self) -> int:
        count = len(self.scale) if self.rotation is None else self.rotation.shape[1]
        return self.has_intercept + count

    def build_design(self, X: Any) -> Any:
        """The working columns of those rows, as (dim, n)."""
        X, k = select(X, self.columns), int(self.has_intercept)
        if sparse.issparse(X):
            ones = sparse.csr_array(np.ones((X.shape[0], 1)))
            X = X - ones @ sparse.csr_array(self.center[None])
            X = X @ sparse.diags_array(1 / self.scale)
            X = X if self.rotation is None else sparse.csr_array(X @ self.rotation)
            return sparse.hstack([ones, X] if k else [X], format="csr").T
        design = np.empty((k + X.shape[1], X.shape[0]))
        design[:k] = 1
        arrays.standardize(X, self.center, self.scale, design[k:])
        if self.rotation is None:
            return design
        return np.ascontiguousarray(np.vstack([design[:k], self.rotation.T @ design[k:]]))

    def append_design(self, data: RegressionData) -> RegressionData:
        return replace(data, designs=(*data.designs, self.build_design(data.X)))

    def center_rows(self, data: RegressionData) -> ndarray:
        return to_dense(select(data.X, self.columns)) - self.center

    def to_original_scale(self, coef: ndarray) -> ndarray:
        """From the working coefficients (..., dim - intercept) to the user's (..., p)."""
        return (coef if self.rotation is None else coef @ self.rotation.T) / self.scale


def dot_columns(a: ndarray, b: ndarray) -> ndarray:
    return np.einsum("kn,kn->n", a, b)


def compute_weighted_gram(left: Any, weights: ndarray, right: Any) -> ndarray:
    """(left * weights) @ right.T as a dense array, for dense or sparse designs."""
    if sparse.issparse(left) or sparse.issparse(right):
        return to_dense((left * weights) @ right.T)
    return arrays.compute_weighted_gram(left, np.ascontiguousarray(weights), right)


def compute_triangular_factor(chunks: Chunks, with_y: bool) -> tuple[ndarray, bool]:
    """R of the QR factorisation of the weighted last design, and whether that is well conditioned.

    With ``with_y``, y is a last column. Cross-products lose half the digits, so they are used only
    if their Cholesky pivots are large.
    """
    (gram,) = chunks.sum(_compute_gram, with_y)
    upper = factorize_cholesky(gram)
    if upper is not None and (upper.diagonal() ** 2 > MIN_PIVOT_RATIO * gram.diagonal()).all():
        return upper, True
    upper = np.zeros_like(gram)
    for block in chunks.map(_factorize_chunk, with_y):
        upper = factorize_qr(np.vstack([upper, block]))
    return upper, False


def _compute_gram(data: RegressionData, with_y: bool) -> tuple[ndarray]:
    design, counts = data.designs[-1], data.observation_counts
    d = design.shape[0]
    gram = np.empty((d + with_y, d + with_y))
    gram[:d, :d] = compute_weighted_gram(design, counts, design)
    if with_y:
        weighted = counts * data.y
        gram[d, :d] = gram[:d, d] = design @ weighted
        gram[d, d] = weighted @ data.y
    return (gram,)


def _factorize_chunk(data: RegressionData, with_y: bool) -> ndarray:
    upper = np.empty((0, data.designs[-1].shape[0] + with_y))
    for block in split_range(len(data.y), max(4 * upper.shape[1], 2048)):  # sparse rows expand here
        design = to_dense(data.designs[-1][:, block])
        stacked = np.vstack([design, data.y[block]]) if with_y else design
        weighted = stacked * np.sqrt(data.observation_counts[block])
        upper = factorize_qr(np.vstack([upper, weighted.T]))
    return upper


def compute_graded_svd(matrix: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """``compute_jacobi_svd``, by a faster eigendecomposition if the matrix is well conditioned."""
    squares, right = np.linalg.eigh(matrix.T @ matrix)
    if squares[0] > 1e-7 * squares[-1]:
        return matrix @ right / np.sqrt(squares), np.sqrt(squares), right
    return compute_jacobi_svd(matrix)


def invert_scaled(factor: ndarray) -> ndarray:
    """Invert a matrix whose rows differ widely in scale."""
    scales = np.abs(factor).max(axis=1)
    return np.linalg.inv(factor / scales[:, None]) / scales
