# Linear algebra on C-ordered (row-major) matrices. `ld` is a matrix's row stride.

from libc.math cimport sqrt
from scipy.linalg.cython_blas cimport dgemm, dgemv


cdef inline void gemm(
    bint transpose_a, bint transpose_b, int m, int n, int k, const double* a, int lda,
    const double* b, int ldb, double beta, double* c, int ldc,
) noexcept nogil:
    # c (m, n) = op(a) (m, k) @ op(b) (k, n) + beta * c
    cdef double one = 1
    cdef char op_a = b"T" if transpose_a else b"N"
    cdef char op_b = b"T" if transpose_b else b"N"
    dgemm(&op_b, &op_a, &n, &m, &k, &one, <double*> b, &ldb, <double*> a, &lda, &beta, c, &ldc)


cdef inline void gemv(
    bint transpose, int m, int n, const double* a, int lda, const double* x, double beta, double* y
) noexcept nogil:
    # y = op(a) @ x + beta * y, for a of shape (m, n)
    cdef double one = 1
    cdef int step = 1
    cdef char op = b"N" if transpose else b"T"
    dgemv(&op, &n, &m, &one, <double*> a, &lda, <double*> x, &step, &beta, y, &step)


cdef inline double dot(Py_ssize_t n, const double* x, const double* y) noexcept nogil:
    # Separate running sums let the compiler use vector registers without reordering anything.
    cdef double[16] lanes
    cdef double total = 0
    cdef Py_ssize_t i, lane, n_blocked = n - n % 16
    if n_blocked:
        for lane in range(16):
            lanes[lane] = 0
        for i in range(0, n_blocked, 16):
            for lane in range(16):
                lanes[lane] += x[i + lane] * y[i + lane]
        for lane in range(8):
            lanes[lane] += lanes[lane + 8]
        for lane in range(4):
            lanes[lane] += lanes[lane + 4]
        total = (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
    for i in range(n_blocked, n):
        total += x[i] * y[i]
    return total


# The next three are for small matrices, where a LAPACK call costs more than the arithmetic.

cdef inline int cholesky(Py_ssize_t n, double* a) noexcept nogil:
    # Overwrites the lower triangle of a (n, n) with L, where a = L L'. The upper triangle is
    # neither read nor written. Returns -1 if a is not positive definite.
    cdef Py_ssize_t i, j
    cdef double pivot
    for j in range(n):
        pivot = a[j * n + j] - dot(j, a + j * n, a + j * n)
        if not pivot > 0:
            return -1
        a[j * n + j] = sqrt(pivot)
        pivot = 1 / a[j * n + j]
        for i in range(j + 1, n):
            a[i * n + j] = (a[i * n + j] - dot(j, a + i * n, a + j * n)) * pivot
    return 0


cdef inline void solve_lower(Py_ssize_t n, const double* lower, double* x) noexcept nogil:
    # x = L^-1 x
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = (x[i] - dot(i, lower + i * n, x)) / lower[i * n + i]


cdef inline void solve_lower_transposed(
    Py_ssize_t n, const double* lower, double* x
) noexcept nogil:
    # x = L'^-1 x
    cdef Py_ssize_t i, j
    cdef double solved
    for i in range(n - 1, -1, -1):
        solved = x[i] / lower[i * n + i]
        x[i] = solved
        for j in range(i):
            x[j] -= lower[i * n + j] * solved
