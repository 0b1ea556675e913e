"""The binomial family with the logit link. `response_statistics` holds the trials."""

from libc.math cimport fabs

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.vectormath cimport exp_negative, log1p_unit


cdef class LogitKernel(Kernel):
    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef const double* trials = tile.response_statistics
        cdef const double* eta = tile.eta
        cdef double[TILE_ROWS] odds  # of the less likely outcome
        cdef double count
        cdef Py_ssize_t i, n = tile.n
        for i in range(n):
            odds[i] = exp_negative(-fabs(eta[i]))
        for i in range(n):
            count = y[i] - (trials[i] if eta[i] > 0 else 0)
            out[i] = count * eta[i] - trials[i] * log1p_unit(odds[i])
        if derivatives:
            for i in range(n):
                count = trials[i] * odds[i] / (1 + odds[i])
                derivatives[i] = y[i] - trials[i] + count if eta[i] > 0 else y[i] - count
