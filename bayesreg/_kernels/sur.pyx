"""The Gibbs sampler for seemingly unrelated regressions, on cross-products."""

cimport cython
from libc.string cimport memcpy

import numpy as np

from bayesreg._kernels.chain cimport Chain
from bayesreg._kernels.linalg cimport dot, solve_lower, solve_lower_transposed
from bayesreg._kernels.missing_patterns cimport PatternImputer
from bayesreg._kernels.random cimport normal
from bayesreg._kernels.wishart cimport (
    compute_gram, draw_whitener, factorize, invert_lower, pack_outer_product
)


@cython.final
cdef class SurChain(Chain):
    """A row is every equation's design, side by side, and then the outcomes.

    Equation k has the columns `bounds[k]:bounds[k + 1]`. The log prior of the coefficients b is
    b' prior_shift - b' prior_precision b / 2, and the errors' precision is Wishart(prior_df,
    prior_scatter^-1). A record is b and the packed lower triangle of the errors' covariance.
    Given `grams`, the cross-products of the complete rows and then of each pattern, b is drawn
    with the missing outcomes integrated out.
    """

    cdef PatternImputer imputer
    cdef Py_ssize_t n_coef, n_equations
    cdef double df
    cdef const double[:, :, ::1] grams
    cdef const Py_ssize_t[::1] bounds, equation
    cdef const double[::1] prior_natural_mean
    cdef const double[:, ::1] gram, prior_precision, prior_scatter
    cdef double[::1] coef, scratch
    cdef double[:, ::1] cross, row_precision, precision, whitener, scatter, coef_factor

    def __init__(
        self, generator, patterns, grams, bounds, prior_precision, prior_natural_mean,
        double prior_df, prior_scatter, coef, precision,
    ):
        p, k = len(coef), len(precision)
        super().__init__(generator, p + k * (k + 1) // 2)
        self.n_coef, self.n_equations, self.df = p, k, prior_df + patterns.n_rows
        self.imputer, self.gram, self.grams = PatternImputer(patterns), patterns.gram, grams
        self.bounds, self.equation = bounds, np.arange(k).repeat(bounds[1:] - bounds[:k])
        self.prior_precision, self.prior_natural_mean = prior_precision, prior_natural_mean
        self.prior_scatter = prior_scatter
        self.coef, self.precision = coef.copy(), precision.copy()
        self.cross, self.row_precision = np.empty((k, p + k)), np.empty((k, p + k))
        self.whitener, self.scatter = np.empty((k, k)), np.empty((k, k))
        self.coef_factor, self.scratch = np.empty((p, p)), np.empty(p)

    cdef int step(self) noexcept nogil:
        if self.draw_missing() or self.draw_precision() or self.draw_coef():
            return -1
        return 0

    cdef int draw_missing(self) noexcept nogil:
        cdef Py_ssize_t k, j
        if self.imputer.n_patterns:
            for k in range(self.n_equations):
                for j in range(self.n_coef):
                    self.row_precision[k, j] = -self.precision[k, self.equation[j]] * self.coef[j]
                for j in range(self.n_equations):
                    self.row_precision[k, self.n_coef + j] = self.precision[k, j]
        return self.imputer.impute(self.rng, &self.row_precision[0, 0], &self.cross[0, 0])

    cdef int draw_coef(self) noexcept nogil:
        cdef Py_ssize_t pattern, i, p = self.n_coef
        cdef double* lower = &self.coef_factor[0, 0]
        cdef double* coef = &self.coef[0]
        cdef const double* precision = &self.precision[0, 0]
        memcpy(lower, &self.prior_precision[0, 0], p * p * sizeof(double))
        memcpy(coef, &self.prior_natural_mean[0], p * sizeof(double))
        if self.grams is not None:
            self.add_rows(precision, &self.grams[0, 0, 0], &self.grams[0, p, 0])
            for pattern in range(1, self.grams.shape[0]):
                if self.imputer.marginalize(pattern - 1, precision, &self.scatter[0, 0]):
                    return -1
                self.add_rows(
                    &self.scatter[0, 0], &self.grams[pattern, 0, 0], &self.grams[pattern, p, 0]
                )
        else:
            self.add_rows(precision, &self.gram[0, 0], &self.cross[0, 0])
        if factorize(p, lower):
            return -1
        solve_lower(p, lower, coef)
        for i in range(p):
            coef[i] += normal(self.rng)
        solve_lower_transposed(p, lower, coef)
        return 0

    cdef void add_rows(
        self, const double* precision, const double* gram, const double* cross
    ) noexcept nogil:
        # Adds rows whose errors have that precision to the coefficients' normal equations.
        cdef Py_ssize_t k, i, j, p = self.n_coef, n = self.n_equations
        cdef double* lower = &self.coef_factor[0, 0]
        cdef double* factors = &self.scratch[0]
        cdef double total
        for k in range(n):
            for j in range(self.bounds[k + 1]):
                factors[j] = precision[k * n + self.equation[j]]
            for i in range(self.bounds[k], self.bounds[k + 1]):
                for j in range(i + 1):
                    lower[i * p + j] += gram[i * (p + n) + j] * factors[j]
                total = 0
                for j in range(n):
                    total += precision[k * n + j] * cross[j * (p + n) + i]
                self.coef[i] += total

    cdef int draw_precision(self) noexcept nogil:
        cdef Py_ssize_t k, other, i, j, n = self.n_equations
        cdef double* products = &self.scratch[0]  # of equation k's residuals with the designs
        cdef double total, value
        for k in range(n):
            memcpy(products, &self.cross[k, 0], self.bounds[k + 1] * sizeof(double))
            for i in range(self.bounds[k], self.bounds[k + 1]):
                value = self.coef[i]
                for j in range(self.bounds[k + 1]):
                    products[j] -= value * self.gram[i, j]
            for other in range(k + 1):
                total = self.cross[k, self.n_coef + other]
                total -= self.dot_coef(k, &self.cross[other, 0]) + self.dot_coef(other, products)
                self.scatter[k, other] = self.prior_scatter[k, other] + total
        if draw_whitener(self.rng, n, self.df, &self.scatter[0, 0], &self.whitener[0, 0]):
            return -1
        compute_gram(n, &self.whitener[0, 0], &self.precision[0, 0])
        return 0

    cdef inline double dot_coef(self, Py_ssize_t k, const double* row) noexcept nogil:
        # Equation k's coefficients times its columns of the row.
        cdef Py_ssize_t first = self.bounds[k]
        return dot(self.bounds[k + 1] - first, &self.coef[0] + first, row + first)

    cdef void record(self, double* out) noexcept nogil:
        memcpy(out, &self.coef[0], self.n_coef * sizeof(double))
        invert_lower(self.n_equations, &self.whitener[0, 0], &self.scatter[0, 0])
        pack_outer_product(self.n_equations, &self.scatter[0, 0], out + self.n_coef)
