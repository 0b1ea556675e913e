# A supernodal Cholesky factorisation L L' with a fixed pattern (Ng and Peyton, 1993), and its
# triangular solves. `_inference/sparse_cholesky.py` computes the pattern.
#
# A supernode's values are a column-major panel (height, width), with reciprocals on the diagonal.
# Row indices refer to the original order, so vectors are never permuted.

from libc.math cimport INFINITY, log, sqrt
from scipy.linalg.cython_blas cimport dsyrk, dtrsm
from scipy.linalg.cython_lapack cimport dpotrf

from bayesreg._kernels.linalg cimport dot
from bayesreg._kernels.simd.vectors cimport add_scaled


cdef enum:
    MAX_INLINE_PANEL_WIDTH = 16  # up to these sizes, BLAS and LAPACK are slower than loops
    MAX_INLINE_UPDATE_SIZE = 48
    BATCH_SIZE = 8  # right-hand sides that are solved together


cdef struct Supernode:
    int width, height, row_start, value_start


cdef struct Pattern:
    Py_ssize_t size, supernode_count, value_count
    const Supernode* supernodes
    const int* rows
    const int* targets  # the index in the values of each entry of each Schur complement update
    double* work  # for the largest update, and for BATCH_SIZE vectors


cdef inline double factorize_panel(int width, int height, double* panel) noexcept nogil:
    # Returns the log determinant, or infinity if the matrix is not positive definite.
    cdef int c, t, i, status = 0, count = height - width
    cdef double one = 1, pivot, total = 0
    cdef double* column
    if width > MAX_INLINE_PANEL_WIDTH:
        dpotrf(b"L", &width, panel, &height, &status)
        dtrsm(b"R", b"L", b"T", b"N", &count, &width, &one, panel, &height, panel + width, &height)
    for c in range(width):
        column = panel + c * height
        if width <= MAX_INLINE_PANEL_WIDTH:
            for t in range(c):
                add_scaled(height - c, -panel[t * height + c], panel + t * height + c, column + c)
            column[c] = sqrt(column[c])
            pivot = 1 / column[c]
            for i in range(c + 1, height):
                column[i] *= pivot
        if status or not column[c] > 0:
            return INFINITY
        total += log(column[c])
        column[c] = 1 / column[c]
    return total


cdef inline double factorize_sparse(const Pattern* pattern, double* values) noexcept nogil:
    # Overwrites the lower triangle in `values` with L. Returns as `factorize_panel` does.
    cdef const int* targets = pattern.targets
    cdef double* work = pattern.work
    cdef double* below
    cdef double total = 0, one = 1, zero = 0, value
    cdef int s, a, b, t, width, height, count
    for s in range(pattern.supernode_count):
        width, height = pattern.supernodes[s].width, pattern.supernodes[s].height
        below, count = values + pattern.supernodes[s].value_start + width, height - width
        total += factorize_panel(width, height, below - width)
        if width > 1 and width * count > MAX_INLINE_UPDATE_SIZE:
            dsyrk(b"L", b"N", &count, &width, &one, below, &height, &zero, work, &count)
            for a in range(count):
                for b in range(a, count):
                    values[targets[b - a]] -= work[a * count + b]
                targets += count - a
            continue
        for a in range(count):
            for t in range(width):
                value = below[t * height + a]
                for b in range(a, count):
                    values[targets[b - a]] -= value * below[t * height + b]
            targets += count - a
    return total


cdef inline void solve_forward(
    const Pattern* pattern, const double* values, double* x
) noexcept nogil:
    # x = L^-1 x
    cdef const int* rows
    cdef const double* column
    cdef Py_ssize_t s, c, i, height
    cdef double value
    for s in range(pattern.supernode_count):
        rows, height = pattern.rows + pattern.supernodes[s].row_start, pattern.supernodes[s].height
        for c in range(pattern.supernodes[s].width):
            column = values + pattern.supernodes[s].value_start + c * height
            x[rows[c]] = value = x[rows[c]] * column[c]
            for i in range(c + 1, height):
                x[rows[i]] -= value * column[i]


cdef inline void solve_forward_columns(
    const Pattern* pattern, const double* values, Py_ssize_t count, double* x
) noexcept nogil:
    # `solve_forward` for each vector of x (count, size).
    cdef const int* rows
    cdef const double* column
    cdef Py_ssize_t s, c, i, k, height, n = pattern.size
    cdef double[BATCH_SIZE] solved
    cdef double* work = pattern.work
    cdef double* out
    cdef double value
    while count > 0:
        for i in range(n):
            for k in range(BATCH_SIZE):
                work[i * BATCH_SIZE + k] = x[k * n + i] if k < count else 0
        for s in range(pattern.supernode_count):
            rows = pattern.rows + pattern.supernodes[s].row_start
            height = pattern.supernodes[s].height
            for c in range(pattern.supernodes[s].width):
                column = values + pattern.supernodes[s].value_start + c * height
                out, value = work + rows[c] * BATCH_SIZE, column[c]
                for k in range(BATCH_SIZE):
                    out[k] = solved[k] = value * out[k]
                for i in range(c + 1, height):
                    out, value = work + rows[i] * BATCH_SIZE, column[i]
                    for k in range(BATCH_SIZE):
                        out[k] -= value * solved[k]
        for k in range(min(count, <Py_ssize_t> BATCH_SIZE)):
            for i in range(n):
                x[k * n + i] = work[i * BATCH_SIZE + k]
        x, count = x + BATCH_SIZE * n, count - BATCH_SIZE


cdef inline void solve_backward(
    const Pattern* pattern, const double* values, double* x
) noexcept nogil:
    # x = L'^-1 x
    cdef const int* rows
    cdef const double* column
    cdef Py_ssize_t s, c, i, height
    cdef double* work = pattern.work
    for s in range(pattern.supernode_count - 1, -1, -1):
        rows, height = pattern.rows + pattern.supernodes[s].row_start, pattern.supernodes[s].height
        for i in range(height):
            work[i] = x[rows[i]]
        for c in range(pattern.supernodes[s].width - 1, -1, -1):
            column = values + pattern.supernodes[s].value_start + c * height
            x[rows[c]] = work[c] = column[c] * (
                work[c] - dot(height - c - 1, column + c + 1, work + c + 1)
            )


cdef inline void multiply_transposed(
    const Pattern* pattern, const double* values, const double* x, double* out
) noexcept nogil:
    # out = L' x
    cdef const int* rows
    cdef const double* column
    cdef Py_ssize_t s, c, i, height
    cdef double total
    for s in range(pattern.supernode_count):
        rows, height = pattern.rows + pattern.supernodes[s].row_start, pattern.supernodes[s].height
        for c in range(pattern.supernodes[s].width):
            column = values + pattern.supernodes[s].value_start + c * height
            total = x[rows[c]] / column[c]
            for i in range(c + 1, height):
                total += column[i] * x[rows[i]]
            out[rows[c]] = total
