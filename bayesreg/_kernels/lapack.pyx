"""LAPACK's routines that NumPy lacks, without the GIL. SciPy's hold it, which blocks Ctrl-C."""

from libc.math cimport fabs, log
from scipy.linalg.cython_lapack cimport dgejsv, dgeqrf, dgetrf, dpotrf, dsyevr, dtrtri, dtrtrs

import numpy as np

cdef enum:
    WORKSPACE_PER_COLUMN = 64  # enough for LAPACK's blocked algorithms


cdef inline object copy_fortran(matrix):
    return np.array(matrix, np.float64, order="F")


def factorize_cholesky(matrix):
    """R with R' R = matrix, or None if that is not positive definite."""
    cdef double[::1, :] a = copy_fortran(matrix)
    cdef int n = <int> a.shape[0], status = 0
    cdef Py_ssize_t i, j
    if n:
        with nogil:
            dpotrf(b"U", &n, &a[0, 0], &n, &status)
            for j in range(n):
                for i in range(j + 1, n):
                    a[i, j] = 0
    return None if status else a.base


def factorize_qr(matrix):
    """R of a QR factorisation, so that R' R = matrix' matrix. It has no more rows than columns."""
    cdef double[::1, :] a = copy_fortran(matrix)
    cdef int m = <int> a.shape[0], n = <int> a.shape[1], work_size = WORKSPACE_PER_COLUMN * n
    cdef int status
    cdef double[:, ::1] upper = np.zeros((min(m, n), n))
    cdef double[::1] work = np.empty(n + work_size)
    cdef Py_ssize_t i, j
    if m and n:
        with nogil:
            dgeqrf(&m, &n, &a[0, 0], &m, &work[0], &work[n], &work_size, &status)
            for i in range(upper.shape[0]):
                for j in range(i, n):
                    upper[i, j] = a[i, j]
    return upper.base


def invert_upper(upper):
    """The inverse of an upper triangular matrix with no zero on its diagonal."""
    cdef double[::1, :] a = copy_fortran(upper)
    cdef int n = <int> a.shape[0], status
    if n:
        with nogil:
            dtrtri(b"U", b"N", &n, &a[0, 0], &n, &status)
    return a.base


def solve_upper(upper, columns, bint transposed=False):
    """X with upper @ X = columns, or upper.T @ X = columns. No zero may be on the diagonal."""
    cdef double[::1, :] a = copy_fortran(upper), b = copy_fortran(columns)
    cdef int n = <int> b.shape[0], count = <int> b.shape[1], status
    cdef char operation = b"T" if transposed else b"N"
    if n and count:
        with nogil:
            dtrtrs(b"U", &operation, b"N", &n, &count, &a[0, 0], &n, &b[0, 0], &n, &status)
    return b.base


def compute_log_determinant(matrix):
    """The log of the determinant's absolute value."""
    cdef double[::1, :] a = copy_fortran(matrix)
    cdef int n = <int> a.shape[0], status
    cdef int[::1] pivots = np.empty(n, np.intc)
    cdef double total = 0
    cdef Py_ssize_t i
    if n:
        with nogil:
            dgetrf(&n, &n, &a[0, 0], &n, &pivots[0], &status)
            for i in range(n):
                total += log(fabs(a[i, i]))
    return total


def compute_leading_eigenpairs(matrix, int count):
    """The `count` largest eigenvalues of a symmetric matrix, ascending, and their vectors."""
    cdef double[::1, :] a = copy_fortran(matrix)
    cdef int n = <int> a.shape[0], first_index = n - count + 1
    cdef int work_size = WORKSPACE_PER_COLUMN * n, n_found, status = 0
    cdef double[::1, :] vectors = np.empty((n, count), order="F")
    cdef double[::1] values = np.empty(n), work = np.empty(work_size)
    cdef int[::1] support = np.empty(2 * n, np.intc), indices = np.empty(work_size, np.intc)
    cdef double zero = 0
    if count:
        with nogil:
            dsyevr(
                b"V", b"I", b"U", &n, &a[0, 0], &n, &zero, &zero, &first_index, &n, &zero, &n_found,
                &values[0], &vectors[0, 0], &n, &support[0], &work[0], &work_size, &indices[0],
                &work_size, &status,
            )
        if status or n_found < count:  # bisection can fail on a cluster of equal eigenvalues
            return tuple(array[..., n - count:] for array in np.linalg.eigh(matrix))
    return values.base[:count], vectors.base


def compute_jacobi_svd(matrix):
    """U, s and V of a square matrix, accurate also when its rows or columns differ in scale."""
    cdef double[::1, :] a = copy_fortran(matrix), left = copy_fortran(matrix)
    cdef double[::1, :] right = copy_fortran(matrix)
    cdef int n = <int> a.shape[0], work_size = 2 * n * n + WORKSPACE_PER_COLUMN * n, status
    cdef double[::1] singular = np.empty(n), work = np.empty(work_size)
    cdef int[::1] indices = np.empty(4 * n, np.intc)
    with nogil:
        dgejsv(
            b"F", b"U", b"V", b"N", b"N", b"N", &n, &n, &a[0, 0], &n, &singular[0],
            &left[0, 0], &n, &right[0, 0], &n, &work[0], &work_size, &indices[0], &status,
        )
    if status:
        raise np.linalg.LinAlgError("The SVD of X did not converge. Rescale X's columns.")
    return left.base, singular.base * (work[0] / work[1]), right.base
