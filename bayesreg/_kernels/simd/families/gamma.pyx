"""The gamma family with the log link. `response_statistics` holds log y; the shape is auxiliary.

With r = log y - eta, the log density is c(shape) - shape (e^r - 1 - r) - log(y sqrt(2 pi)). Neither
c nor the bracket cancels when the shape is huge.
"""

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.log_gamma cimport (
    compute_half_deviance, compute_stirling_remainder, differentiate_stirling_remainder
)
from bayesreg._kernels.simd.vectormath cimport exp


cdef class GammaKernel(Kernel):
    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* log_y = tile.response_statistics
        cdef const double* eta = tile.eta
        cdef double log_shape = min(max(tile.log_parameters[0], -300), 300), shape = exp(log_shape)
        cdef double constant = 0.5 * log_shape - compute_stirling_remainder(shape, log_shape)
        cdef double constant_derivative
        cdef Py_ssize_t i, n = tile.n
        for i in range(n):
            out[i] = shape * compute_half_deviance(log_y[i] - eta[i], exp(log_y[i] - eta[i]))
        if derivatives:
            constant_derivative = 0.5 - differentiate_stirling_remainder(shape, log_shape)
            for i in range(n):
                derivatives[i] = out[i] + shape * (log_y[i] - eta[i])
                derivatives[TILE_ROWS + i] = constant_derivative - out[i]
        for i in range(n):
            out[i] = constant - out[i]
