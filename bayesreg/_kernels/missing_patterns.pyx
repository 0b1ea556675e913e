"""The missing entries of normal rows, one pattern of missingness at a time.

A row has `width` entries, of which only the last `n_variables` can be missing. Their distribution
is given by `precision` (n_variables, width): the last rows of the matrix Q in a row's log density
-w' Q w / 2. So the missing entries m are Normal(-Q[m, m]^-1 Q[m, o] w[o], Q[m, m]^-1).
"""

cimport cython
from libc.math cimport sqrt
from libc.string cimport memcpy

import numpy as np

from bayesreg._kernels.linalg cimport dot, solve_lower, solve_lower_transposed
from bayesreg._kernels.random cimport bitgen_t, chisquare, normal
from bayesreg._kernels.wishart cimport compute_gram, draw_bartlett_row, invert_lower

COLLINEAR_MESSAGE = (
    "The columns with missing values are collinear, so they cannot be imputed. Drop one of them."
)


@cython.final
cdef class PatternImputer:
    """One chain's workspace for the `MissingPatterns` of `missing_patterns.py`."""

    def __init__(self, patterns):
        self.n_variables, self.width = patterns.n_variables, len(patterns.gram)
        self.observed = patterns.gram[self.width - self.n_variables:]
        self.rows, self.row_bounds = patterns.rows, patterns.row_bounds
        self.missing, self.missing_bounds = patterns.missing, patterns.missing_bounds
        self.residual_df, self.n_patterns = patterns.residual_df, len(patterns.residual_df)
        self.block_factor, self.values = np.empty(self.n_variables ** 2), np.empty(self.n_variables)

    cdef int impute(self, bitgen_t* rng, const double* precision, double* cross) noexcept nogil:
        cdef Py_ssize_t width = self.width, n_complete = width - self.n_variables
        cdef Py_ssize_t pattern, count, i, a
        cdef const Py_ssize_t* missing
        cdef const double* row
        cdef double* lower = &self.block_factor[0]
        cdef double* values = &self.values[0]
        memcpy(cross, &self.observed[0, 0], self.n_variables * width * sizeof(double))
        for pattern in range(self.n_patterns):
            missing = &self.missing[self.missing_bounds[pattern]]
            count = self.missing_bounds[pattern + 1] - self.missing_bounds[pattern]
            if count == 1:
                self.impute_single(rng, pattern, precision, cross)
                continue
            if factorize_block(precision + n_complete, width, count, missing, lower):
                return -1
            for i in range(self.row_bounds[pattern], self.row_bounds[pattern + 1]):
                row = &self.rows[i, 0]
                for a in range(count):
                    values[a] = -dot(width, precision + missing[a] * width, row)
                solve_lower(count, lower, values)
                for a in range(count):
                    values[a] += normal(rng)
                solve_lower_transposed(count, lower, values)
                for a in range(count):
                    self.add_cross_products(missing[a], values[a], row, cross)
                self.add_outer_product(count, missing, cross)
            # The rows that were rotated to zero hold pure noise, whose squares are Wishart.
            for i in range(count):
                if self.residual_df[pattern] > count - 1 - i:
                    draw_bartlett_row(rng, count, i, self.residual_df[pattern], values)
                    for a in range(i + 1, count):
                        values[a] = 0
                    solve_lower_transposed(count, lower, values)
                    self.add_outer_product(count, missing, cross)
        return 0

    cdef void impute_single(
        self, bitgen_t* rng, Py_ssize_t pattern, const double* precision, double* cross
    ) noexcept nogil:
        # The commonest case, a pattern with one missing entry, without the matrix algebra.
        cdef Py_ssize_t i, width = self.width, n_complete = width - self.n_variables
        cdef Py_ssize_t k = self.missing[self.missing_bounds[pattern]]
        cdef double variance = 1 / precision[k * width + n_complete + k], sd = sqrt(variance)
        cdef double value, squares = 0
        cdef const double* row
        for i in range(self.row_bounds[pattern], self.row_bounds[pattern + 1]):
            row = &self.rows[i, 0]
            value = sd * normal(rng) - variance * dot(width, precision + k * width, row)
            self.add_cross_products(k, value, row, cross)
            squares += value * value
        if self.residual_df[pattern] > 0:
            squares += variance * chisquare(rng, self.residual_df[pattern])
        cross[k * width + n_complete + k] += squares

    cdef void add_cross_products(
        self, Py_ssize_t k, double value, const double* row, double* cross
    ) noexcept nogil:
        # The products of variable k's drawn value with the observed entries of its row.
        cdef Py_ssize_t j, width = self.width, n_complete = width - self.n_variables
        for j in range(width):
            cross[k * width + j] += value * row[j]
        for j in range(self.n_variables):
            cross[j * width + n_complete + k] += value * row[n_complete + j]

    cdef int marginalize(
        self, Py_ssize_t pattern, const double* precision, double* out
    ) noexcept nogil:
        cdef Py_ssize_t a, k, i, j, n = self.n_variables
        cdef double* column = &self.values[0]
        cdef double scale
        memcpy(out, precision, n * n * sizeof(double))
        for a in range(self.missing_bounds[pattern], self.missing_bounds[pattern + 1]):
            k = self.missing[a]
            if not out[k * n + k] > 0:
                return -1
            scale = 1 / sqrt(out[k * n + k])
            for j in range(n):
                column[j] = out[k * n + j] * scale
            for i in range(n):
                for j in range(n):
                    out[i * n + j] -= column[i] * column[j]
            for j in range(n):  # exactly, not up to rounding
                out[k * n + j] = out[j * n + k] = 0
        return 0

    cdef void add_outer_product(
        self, Py_ssize_t count, const Py_ssize_t* missing, double* cross
    ) noexcept nogil:
        cdef Py_ssize_t a, b
        cdef double* block = cross + self.width - self.n_variables
        for a in range(count):
            for b in range(count):
                block[missing[a] * self.width + missing[b]] += self.values[a] * self.values[b]


def compute_missing_covariances(const double[:, :, ::1] precision, const Py_ssize_t[::1] missing):
    """Q[m, m]^-1 for each draw of `precision`."""
    cdef Py_ssize_t draw, count = missing.shape[0], width = precision.shape[2]
    cdef Py_ssize_t n_complete = width - precision.shape[1]
    cdef double[:, :, ::1] out = np.empty((precision.shape[0], count, count))
    cdef double[::1] lower = np.empty(count * count), inverse = np.empty(count * count)
    for draw in range(precision.shape[0]):
        if factorize_block(&precision[draw, 0, n_complete], width, count, &missing[0], &lower[0]):
            raise np.linalg.LinAlgError(COLLINEAR_MESSAGE)
        invert_lower(count, &lower[0], &inverse[0])
        compute_gram(count, &inverse[0], &out[draw, 0, 0])
    return out.base


def marginalize_regression(
    const double[:, :, ::1] precision, const Py_ssize_t[::1] missing, const double[:, ::1] coef,
    const double[::1] sigma,
):
    """For each draw, the regression Normal(w @ coef, sigma) on the observed entries of w alone.

    Returns its coefficients, which are zero at the missing entries, and its sd.
    """
    cdef Py_ssize_t draw, a, j, count = missing.shape[0], width = precision.shape[2]
    cdef Py_ssize_t n_complete = width - precision.shape[1]
    cdef double[:, ::1] out = np.array(coef)
    cdef double[::1] sd = np.empty(coef.shape[0])
    cdef double[::1] lower = np.empty(count * count), weights = np.empty(count)
    cdef double value
    for draw in range(coef.shape[0]):
        if factorize_block(&precision[draw, 0, n_complete], width, count, &missing[0], &lower[0]):
            raise np.linalg.LinAlgError(COLLINEAR_MESSAGE)
        for a in range(count):
            weights[a] = coef[draw, n_complete + missing[a]]
        solve_lower(count, &lower[0], &weights[0])
        sd[draw] = sqrt(sigma[draw] * sigma[draw] + dot(count, &weights[0], &weights[0]))
        solve_lower_transposed(count, &lower[0], &weights[0])
        for a in range(count):
            value = weights[a]
            for j in range(width):
                out[draw, j] -= value * precision[draw, missing[a], j]
        for a in range(count):
            out[draw, n_complete + missing[a]] = 0
    return out.base, sd.base
