"""The Gaussian family: y ~ Normal(eta, sigma). The auxiliary parameter is sigma."""

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.vectormath cimport exp


cdef class GaussianKernel(Kernel):
    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef const double* eta = tile.eta
        cdef double log_sigma = tile.log_parameters[0], inverse = exp(-log_sigma), z
        cdef Py_ssize_t i, n = tile.n
        for i in range(n):
            z = (y[i] - eta[i]) * inverse
            out[i] = -log_sigma - 0.5 * z * z
        if derivatives:
            for i in range(n):
                z = (y[i] - eta[i]) * inverse
                derivatives[i], derivatives[TILE_ROWS + i] = z * inverse, z * z - 1
