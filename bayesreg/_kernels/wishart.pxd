# Wishart draws, and the triangular algebra around them. Matrices are (n, n) and C-ordered; of a
# triangular one, only the lower triangle is read or written.

from libc.math cimport sqrt
from scipy.linalg.cython_lapack cimport dpotrf

from bayesreg._kernels.linalg cimport cholesky, dot
from bayesreg._kernels.random cimport bitgen_t, chisquare, normal


cdef inline int factorize(Py_ssize_t n, double* a) noexcept nogil:
    # `cholesky` for a matrix of any size.
    cdef int size = <int> n, status = 0
    cdef char triangle = b"U"  # LAPACK sees the transpose
    if n <= 32:
        return cholesky(n, a)
    dpotrf(&triangle, &size, a, &size, &status)
    return -1 if status else 0


cdef inline void invert_lower(Py_ssize_t n, const double* lower, double* out) noexcept nogil:
    cdef Py_ssize_t i, j, k
    cdef double total, pivot
    for i in range(n):
        pivot = out[i * n + i] = 1 / lower[i * n + i]
        for j in range(i):
            total = 0
            for k in range(j, i):
                total += lower[i * n + k] * out[k * n + j]
            out[i * n + j] = -total * pivot


cdef inline void compute_gram(Py_ssize_t n, const double* lower, double* out) noexcept nogil:
    # out = L' L, in full
    cdef Py_ssize_t i, j, k
    cdef double total
    for i in range(n):
        for j in range(i + 1):
            total = 0
            for k in range(i, n):
                total += lower[k * n + i] * lower[k * n + j]
            out[i * n + j] = out[j * n + i] = total


cdef inline void pack_outer_product(Py_ssize_t n, const double* lower, double* out) noexcept nogil:
    # The lower triangle of L L', row by row, in packed storage.
    cdef Py_ssize_t i, j
    for i in range(n):
        for j in range(i + 1):
            out[i * (i + 1) // 2 + j] = dot(j + 1, lower + i * n, lower + j * n)


cdef inline void draw_bartlett_row(
    bitgen_t* rng, Py_ssize_t n, Py_ssize_t i, double df, double* out
) noexcept nogil:
    # Row i of a lower triangular T with T' T ~ Wishart(df, I). Needs df > n - 1 - i.
    cdef Py_ssize_t j
    for j in range(i):
        out[j] = normal(rng)
    out[i] = sqrt(chisquare(rng, df - (n - 1 - i)))


cdef inline int draw_whitener(
    bitgen_t* rng, Py_ssize_t n, double df, double* scatter, double* out
) noexcept nogil:
    # A lower triangular W with W' W ~ Wishart(df, scatter^-1). Overwrites `scatter`, and returns
    # -1 if it is not positive definite.
    cdef Py_ssize_t i, j, k
    cdef double total
    if cholesky(n, scatter):
        return -1
    invert_lower(n, scatter, out)
    for i in range(n - 1, -1, -1):
        draw_bartlett_row(rng, n, i, df, scatter)
        for j in range(i + 1):
            total = 0
            for k in range(j, i + 1):
                total += scatter[k] * out[k * n + j]
            out[i * n + j] = total
    return 0
