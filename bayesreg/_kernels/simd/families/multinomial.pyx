"""The multinomial logit. `y` is the class's index; the last class has eta = 0 and no predictor."""

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.vectormath cimport exp, exp_negative, log, softplus


cdef class MultinomialKernel(Kernel):
    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef const double* eta = tile.eta
        cdef double[TILE_ROWS] total, log_total
        cdef double value
        cdef Py_ssize_t i, k, n = tile.n, n_overflows = 0
        for i in range(n):
            total[i], out[i] = 1, 0
        for k in range(self.n_predictors):
            for i in range(n):
                value = eta[k * TILE_ROWS + i]
                total[i] += exp(value)
                out[i] += value if y[i] == <double> k else 0
        for i in range(n):
            log_total[i] = log(total[i])
            n_overflows += not total[i] < 1e300
        for i in range(n if n_overflows else 0):
            log_total[i] = 0
            for k in range(self.n_predictors):
                log_total[i] += softplus(eta[k * TILE_ROWS + i] - log_total[i])
        for i in range(n):
            out[i] -= log_total[i]
        if derivatives:
            for k in range(self.n_predictors):
                for i in range(n):
                    value = exp_negative(eta[k * TILE_ROWS + i] - log_total[i])
                    derivatives[k * TILE_ROWS + i] = (1. if y[i] == <double> k else 0.) - value
