cimport cython

from bayesreg._kernels.linalg cimport cholesky
from bayesreg._kernels.random cimport bitgen_t


@cython.final
cdef class PatternImputer:
    cdef const double[:, ::1] observed, rows
    cdef const Py_ssize_t[::1] row_bounds, missing_bounds, missing
    cdef const double[::1] residual_df
    cdef double[::1] block_factor, values
    cdef Py_ssize_t n_patterns, n_variables, width

    # Draws the missing values, and writes the completed cross-products to `cross`. Like
    # `precision`, that is (n_variables, width). Returns -1 if a factorisation fails.
    cdef int impute(self, bitgen_t* rng, const double* precision, double* cross) noexcept nogil
    cdef void impute_single(
        self, bitgen_t* rng, Py_ssize_t pattern, const double* precision, double* cross
    ) noexcept nogil
    cdef void add_cross_products(
        self, Py_ssize_t k, double value, const double* row, double* cross
    ) noexcept nogil
    # From the variables' precision matrix, that of those that a pattern observes, padded with 0.
    cdef int marginalize(
        self, Py_ssize_t pattern, const double* precision, double* out
    ) noexcept nogil
    cdef void add_outer_product(
        self, Py_ssize_t count, const Py_ssize_t* missing, double* cross
    ) noexcept nogil


cdef inline int factorize_block(
    const double* matrix, Py_ssize_t ld, Py_ssize_t count, const Py_ssize_t* indices, double* lower
) noexcept nogil:
    # The Cholesky factor (count, count) of the rows and columns `indices` of a matrix.
    cdef Py_ssize_t a, b
    for a in range(count):
        for b in range(a + 1):
            lower[a * count + b] = matrix[indices[a] * ld + indices[b]]
    return cholesky(count, lower)
