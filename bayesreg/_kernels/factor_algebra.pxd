# Algebra on the few factors of a factor model. Matrices are (k, k), in C order.

from libc.math cimport sqrt


cdef inline double small_dot(Py_ssize_t k, const double* x, const double* y) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t a
    for a in range(k):
        total += x[a] * y[a]
    return total


cdef inline double observe_feature(
    Py_ssize_t k, double* cov, const double* loadings, double noise, double* gain
) noexcept nogil:
    # Returns the feature's variance given the earlier ones, and updates the factors' `cov` (k, k).
    # Their mean moves by `gain` (k) times the feature's residual. Taking the features one at a
    # time never divides by a noise variance, and so stays accurate when one is near zero.
    cdef Py_ssize_t a, b
    cdef double variance, precision
    for a in range(k):
        gain[a] = small_dot(k, cov + a * k, loadings)
    variance = noise + max(small_dot(k, gain, loadings), 0)
    precision = 1 / variance
    for a in range(k):
        for b in range(k):
            cov[a * k + b] -= gain[a] * gain[b] * precision
    for a in range(k):
        gain[a] *= precision
    return variance


cdef inline void set_identity(Py_ssize_t k, double* matrix) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(k * k):
        matrix[a] = 0
    for a in range(k):
        matrix[a * k + a] = 1


cdef inline double bilinear_form(
    Py_ssize_t k, const double* matrix, const double* x, const double* y
) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t a
    for a in range(k):
        total += x[a] * small_dot(k, matrix + a * k, y)
    return total


cdef inline bint clamped_cholesky(Py_ssize_t k, const double* matrix, double* lower) noexcept nogil:
    # For a matrix that rounding may have made singular: such a pivot is raised to the size of the
    # rounding, and False is returned. `lower` may be `matrix`; only the lower triangles are used.
    cdef Py_ssize_t a, b
    cdef double pivot, min_pivot, inverse
    cdef bint is_definite = True
    for a in range(k):
        min_pivot = max(1e-15 * matrix[a * k + a], 1e-100)
        pivot = matrix[a * k + a] - small_dot(a, lower + a * k, lower + a * k)
        lower[a * k + a] = sqrt(max(pivot, min_pivot))
        is_definite &= pivot > min_pivot
        inverse = 1 / lower[a * k + a] if pivot > min_pivot else 0
        for b in range(a + 1, k):
            lower[b * k + a] = inverse * (
                matrix[b * k + a] - small_dot(a, lower + b * k, lower + a * k)
            )
    return is_definite
