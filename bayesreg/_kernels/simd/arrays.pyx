"""Whole-array steps for which NumPy would need several passes, or has no vectorised loop."""

from libc.math cimport INFINITY, M_SQRT2, fabs
from libc.string cimport memcpy

import numpy as np

from bayesreg._kernels.linalg cimport gemm
from bayesreg._kernels.simd.special cimport scaled_normal_tail
from bayesreg._kernels.simd.vectormath cimport exp_negative, logistic


cdef enum:
    CUBIC_TILE_ROWS = 128
    CDF_TILE_SIZE = 256


def compute_column_extremes(const double[:, :] X):
    """Each column's minimum and maximum, as (2, column)."""
    cdef double[:, ::1] out = np.empty((2, X.shape[1]))
    cdef double[8] low, high
    cdef double value
    cdef Py_ssize_t start, stop, i, j, lane, n = X.shape[0]
    with nogil:
        out[0, :] = INFINITY
        out[1, :] = -INFINITY
        for start in range(0, n, 256):  # a tile stays in cache, whatever the memory order
            stop = min(start + 256, n)
            for j in range(X.shape[1]):
                for lane in range(8):
                    low[lane], high[lane] = out[0, j], out[1, j]
                for i in range(start, stop, 8):
                    for lane in range(8):
                        value = X[min(i + lane, stop - 1), j]
                        low[lane], high[lane] = min(low[lane], value), max(high[lane], value)
                for lane in range(8):
                    out[0, j], out[1, j] = min(out[0, j], low[lane]), max(out[1, j], high[lane])
    return out.base


def standardize(
    const double[:, :] X, const double[::1] center, const double[::1] scale, double[:, ::1] out
):
    """Writes the transpose of (X - center) / scale."""
    cdef Py_ssize_t start, i, j, n = X.shape[0]
    cdef double column_center, inverse
    with nogil:
        for start in range(0, n, 256):
            for j in range(X.shape[1]):
                column_center, inverse = center[j], 1 / scale[j]
                for i in range(start, min(start + 256, n)):
                    out[j, i] = (X[i, j] - column_center) * inverse


def compute_cubic_sums(const double[:, ::1] columns, const double[::1] weights):
    """Entry (j, k, l) is the weighted sum of the product of three columns, for j <= k <= l."""
    cdef Py_ssize_t start = 0, i, j, k, n, d = columns.shape[0], n_rows = columns.shape[1]
    cdef double[:, :, ::1] out = np.zeros((d, d, d))
    cdef double[:, ::1] tile = np.empty((d, CUBIC_TILE_ROWS))
    cdef double[:, ::1] pairs = np.empty((d, CUBIC_TILE_ROWS))
    cdef double[CUBIC_TILE_ROWS] weighted
    with nogil:
        while start < n_rows:
            n = min(CUBIC_TILE_ROWS, n_rows - start)
            for j in range(d):
                for i in range(n):
                    tile[j, i] = columns[j, start + i]
            for k in range(d):
                for i in range(n):
                    weighted[i] = weights[start + i] * tile[k, i]
                for j in range(k + 1):
                    for i in range(n):
                        pairs[j, i] = weighted[i] * tile[j, i]
                gemm(
                    False, True, k + 1, d - k, n, &pairs[0, 0], CUBIC_TILE_ROWS, &tile[k, 0],
                    CUBIC_TILE_ROWS, 1, &out[0, k, k], d * d,
                )
            start += n
    return out.base


def compute_pair_products(const double[:, ::1] vectors):
    """For each column, the products of its pairs of entries, scaled so that (a . b)^2 is the dot
    product of those of a and of b.
    """
    cdef Py_ssize_t i, j, k, pair = 0, d = vectors.shape[0], n = vectors.shape[1]
    cdef double[:, ::1] out = np.empty((d * (d + 1) // 2, n))
    cdef double factor
    with nogil:
        for j in range(d):
            for k in range(j, d):
                factor = 1 if j == k else M_SQRT2
                for i in range(n):
                    out[pair, i] = factor * vectors[j, i] * vectors[k, i]
                pair += 1
    return out.base


def compute_weighted_gram(
    const double[:, ::1] left, const double[::1] weights, const double[:, ::1] right
):
    """(left * weights) @ right.T, a tile of rows at a time so that the product stays in cache."""
    cdef Py_ssize_t start = 0, i, j, n, a = left.shape[0], b = right.shape[0]
    cdef Py_ssize_t n_rows = weights.shape[0], tile_rows = 256 if a < 64 else 1024
    cdef double[:, ::1] out = np.zeros((a, b)), tile = np.empty((a, min(tile_rows, n_rows)))
    with nogil:
        while start < n_rows and a and b:
            n = min(tile_rows, n_rows - start)
            for j in range(a):
                for i in range(n):
                    tile[j, i] = weights[start + i] * left[j, start + i]
            gemm(
                False, True, a, b, n, &tile[0, 0], tile.shape[1], &right[0, start], n_rows, 1,
                &out[0, 0], b,
            )
            start += n
    return out.base


def expit(x):
    """The logistic function."""
    out = np.array(x, float, order="C")
    cdef double[::1] flat = out.reshape(-1)
    cdef Py_ssize_t i
    with nogil:
        for i in range(flat.shape[0]):
            flat[i] = logistic(flat[i])
    return out


def ndtr(x):
    """The standard normal distribution function."""
    out = np.array(x, float, order="C")
    cdef double[::1] flat = out.reshape(-1)
    cdef Py_ssize_t i
    cdef double tail
    with nogil:
        for i in range(flat.shape[0]):
            tail = scaled_normal_tail(fabs(flat[i])) * exp_negative(-0.5 * flat[i] * flat[i])
            flat[i] = 1 - tail if flat[i] > 0 else tail
    return out


def compute_count_cdf(
    const double[::1] y, const double[:, ::1] zero_mass, const double[:, ::1] start,
    const double[:, ::1] increment,
):
    """P(count <= y) as (draw, row), where P(k + 1) = P(k) (start + increment k) / (k + 1)."""
    cdef double[:, ::1] out = np.empty((zero_mass.shape[0], y.shape[0]))
    cdef double[CDF_TILE_SIZE] term, total, limit
    cdef const double* flat_start = &start[0, 0]
    cdef const double* flat_increment = &increment[0, 0]
    cdef Py_ssize_t i, n, row = 0, offset = 0, size = zero_mass.shape[0] * y.shape[0]
    cdef double k, inverse, max_count
    with nogil:
        while offset < size:
            n, max_count = min(CDF_TILE_SIZE, size - offset), 0
            for i in range(n):
                limit[i], term[i], total[i] = y[row], (&zero_mass[0, 0])[offset + i], 0
                max_count = max(max_count, y[row])
                row = row + 1 if row + 1 < y.shape[0] else 0
            k = 0
            while k <= max_count:
                inverse = 1 / (k + 1)
                for i in range(n):
                    total[i] += term[i] if k <= limit[i] else 0
                    term[i] *= (flat_start[offset + i] + flat_increment[offset + i] * k) * inverse
                k += 1
            memcpy(&out[0, 0] + offset, total, n * sizeof(double))
            offset += n
    return out.base
