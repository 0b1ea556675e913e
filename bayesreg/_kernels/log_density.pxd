from bayesreg._kernels.chain cimport Target


cdef enum:
    BATCH_POINTS = 64  # the maximum number of points in one call of `accumulate`


cdef class LogDensity(Target):
    # One summand of a log density, evaluated for several points at once.

    # Adds to `values` (m) and, unless it is NULL, to `gradients` (m, dim).
    cdef void accumulate(
        self, Py_ssize_t m, const double* points, double* values, double* gradients
    ) noexcept nogil
