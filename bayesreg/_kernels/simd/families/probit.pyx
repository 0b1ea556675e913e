"""The binomial family with the probit link. `response_statistics` holds the trials."""

from libc.math cimport fabs

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.special cimport scaled_normal_tail
from bayesreg._kernels.simd.vectormath cimport exp_negative, log, log1p


cdef class ProbitKernel(Kernel):
    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        # Each row splits into the outcomes that eta makes rare, with the probability
        # Phi(-|eta|) = scaled * gaussian, and the common ones.
        cdef const double* y = tile.y
        cdef const double* trials = tile.response_statistics
        cdef const double* eta = tile.eta
        cdef double[TILE_ROWS] scaled, gaussian, rare
        cdef double tail, derivative
        cdef Py_ssize_t i, n = tile.n, n_mixed = 0
        for i in range(n):
            rare[i] = trials[i] - y[i] if eta[i] > 0 else y[i]
            n_mixed += (rare[i] != 0) & (rare[i] != trials[i])
            scaled[i] = scaled_normal_tail(fabs(eta[i]))
        for i in range(n):
            gaussian[i] = exp_negative(-0.5 * eta[i] * eta[i])
        if n_mixed:
            for i in range(n):
                out[i] = rare[i] * (log(scaled[i]) - 0.5 * eta[i] * eta[i]) + (
                    trials[i] - rare[i]) * log1p(-scaled[i] * gaussian[i])
        else:  # one logarithm serves either outcome
            for i in range(n):
                tail = scaled[i] - 1 if rare[i] else -scaled[i] * gaussian[i]
                out[i] = trials[i] * log1p(tail) - 0.5 * rare[i] * eta[i] * eta[i]
        if derivatives:
            for i in range(n):
                derivative = 0.3989422804014327 * (
                    (trials[i] - rare[i]) * gaussian[i] / (1 - scaled[i] * gaussian[i])
                    - rare[i] / scaled[i]
                )
                derivatives[i] = derivative if eta[i] > 0 else -derivative
