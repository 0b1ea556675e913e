"""The Poisson family with the log link. `response_statistics` holds log y (0 where y is 0).

Subtracting log y from eta avoids cancellation for very large counts.
"""

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.vectormath cimport exp


cdef class PoissonKernel(Kernel):
    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef const double* log_y = tile.response_statistics
        cdef const double* eta = tile.eta
        cdef double[TILE_ROWS] scratch
        cdef double* residual = derivatives if derivatives else &scratch[0]
        cdef Py_ssize_t i
        for i in range(tile.n):
            residual[i] = y[i] - exp(eta[i])
            out[i] = y[i] * (eta[i] - log_y[i]) + residual[i]
