cdef class Design:
    # A design matrix, used a tile of rows at a time.
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef bint is_dense
    cdef const double[:, ::1] columns  # if dense
    cdef const double[::1] values  # otherwise, with the next two, the CSR form of X
    cdef const int[::1] indptr, indices

    # eta (m, n) = coef (m, n_columns) @ X[start : start + n].T
    cdef void multiply(
        self, Py_ssize_t start, Py_ssize_t n, Py_ssize_t m, const double* coef,
        Py_ssize_t ld_coef, double* eta, Py_ssize_t ld_eta,
    ) noexcept nogil
    # gradient (m, n_columns) += derivatives (m, n) @ X[start : start + n]
    cdef void add_gradient(
        self, Py_ssize_t start, Py_ssize_t n, Py_ssize_t m, const double* derivatives,
        Py_ssize_t ld_derivatives, double* gradient, Py_ssize_t ld_gradient,
    ) noexcept nogil
