"""Dense and sparse design matrices behind one interface."""

import numpy as np

from bayesreg._kernels.linalg cimport gemm, gemv


def make_design(columns):
    """The `Design` for the transpose of X: a C-ordered array or a CSC array."""
    cdef Design design = Design()
    design.n_columns, design.n_rows = columns.shape
    design.is_dense = isinstance(columns, np.ndarray) and design.n_columns > 0
    if design.is_dense:
        design.columns = columns
    elif not design.n_columns:  # BLAS would not write the zeros
        design.indptr = np.zeros(design.n_rows + 1, np.intc)
    else:
        design.values = columns.data
        design.indptr = columns.indptr.astype(np.intc, copy=False)
        design.indices = columns.indices.astype(np.intc, copy=False)
    return design


cdef class Design:
    cdef void multiply(
        self, Py_ssize_t start, Py_ssize_t n, Py_ssize_t m, const double* coef,
        Py_ssize_t ld_coef, double* eta, Py_ssize_t ld_eta,
    ) noexcept nogil:
        cdef Py_ssize_t point, i, k
        cdef double total
        cdef const double* x = &self.columns[0, start] if self.is_dense else NULL
        if self.is_dense and m == 1:
            gemv(True, self.n_columns, n, x, self.n_rows, coef, 0, eta)
        elif self.is_dense:
            gemm(False, False, m, n, self.n_columns, coef, ld_coef, x, self.n_rows, 0, eta, ld_eta)
        else:
            for point in range(m):
                for i in range(n):
                    total = 0
                    for k in range(self.indptr[start + i], self.indptr[start + i + 1]):
                        total += self.values[k] * coef[point * ld_coef + self.indices[k]]
                    eta[point * ld_eta + i] = total

    cdef void add_gradient(
        self, Py_ssize_t start, Py_ssize_t n, Py_ssize_t m, const double* derivatives,
        Py_ssize_t ld_derivatives, double* gradient, Py_ssize_t ld_gradient,
    ) noexcept nogil:
        cdef Py_ssize_t point, i, k
        cdef double factor
        cdef const double* x = &self.columns[0, start] if self.is_dense else NULL
        if self.is_dense and m == 1:
            gemv(False, self.n_columns, n, x, self.n_rows, derivatives, 1, gradient)
        elif self.is_dense:
            gemm(
                False, True, m, self.n_columns, n, derivatives, ld_derivatives, x, self.n_rows, 1,
                gradient, ld_gradient,
            )
        else:
            for point in range(m):
                for i in range(n):
                    factor = derivatives[point * ld_derivatives + i]
                    for k in range(self.indptr[start + i], self.indptr[start + i + 1]):
                        gradient[point * ld_gradient + self.indices[k]] += factor * self.values[k]
