"""The negative binomial family, with the inputs of `poisson.pyx` and the shape as auxiliary."""

from libc.math cimport fabs

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.log_gamma cimport fill_log_rising
from bayesreg._kernels.simd.special cimport log_rising_derivative
from bayesreg._kernels.simd.vectormath cimport (
    exp, exp_negative, log1p_unit, logistic, positive_part
)


cdef class NegativeBinomialKernel(Kernel):
    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef const double* log_y = tile.response_statistics
        cdef const double* eta = tile.eta
        cdef double log_shape = min(max(tile.log_parameters[0], -300), 300), shape = exp(log_shape)
        cdef double[TILE_ROWS] log1p_ratio  # log(1 + mean / shape)
        cdef double log_ratio, remainder
        cdef Py_ssize_t i, n = tile.n
        fill_log_rising(n, y, shape, out)
        for i in range(n):
            log1p_ratio[i] = exp_negative(-fabs(eta[i] - log_shape))
        for i in range(n):
            log_ratio, remainder = eta[i] - log_shape, log1p_unit(log1p_ratio[i])
            log1p_ratio[i] = positive_part(log_ratio) + remainder
            out[i] += (
                y[i] * (1 - log_y[i] - positive_part(-log_ratio) - remainder)
                - shape * log1p_ratio[i]
            )
        if derivatives:
            for i in range(n):
                log_ratio = eta[i] - log_shape
                derivatives[i] = y[i] * logistic(-log_ratio) - shape * logistic(log_ratio)
            for i in range(n):
                derivatives[TILE_ROWS + i] = (
                    shape * (log_rising_derivative(shape, y[i]) - log1p_ratio[i]) - derivatives[i]
                )
