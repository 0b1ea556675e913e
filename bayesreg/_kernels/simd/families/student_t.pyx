"""The Student t family. The auxiliary parameters are sigma and, unless it is fixed, `df`."""

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.special cimport log_rising, log_rising_derivative
from bayesreg._kernels.simd.vectormath cimport exp, log, log1p


cdef class StudentTKernel(Kernel):
    cdef double df

    def __init__(self, df):
        super().__init__(1, 2 if df is None else 1)
        self.df = df or 0

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef const double* eta = tile.eta
        cdef double df = self.df or exp(min(max(tile.log_parameters[1], -300), 300))
        cdef double log_sigma = tile.log_parameters[0], inverse = exp(-2 * log_sigma) / df
        cdef double log_constant = log_rising(0.5 * df, 0.5) - 0.5 * log(0.5 * df) - log_sigma
        cdef double ratio, weight, df_term
        cdef Py_ssize_t i, n = tile.n
        for i in range(n):
            ratio = (y[i] - eta[i]) * (y[i] - eta[i]) * inverse
            out[i] = log_constant - 0.5 * (df + 1) * (log1p(ratio) if ratio < 1e300 else ratio)
        if derivatives:
            for i in range(n):
                ratio = (y[i] - eta[i]) * (y[i] - eta[i]) * inverse
                weight = (df + 1) / (1 + ratio)
                derivatives[i] = weight * (y[i] - eta[i]) * inverse
                derivatives[TILE_ROWS + i] = weight * ratio - 1
        if derivatives and not self.df:
            df_term = 0.5 * df * log_rising_derivative(0.5 * df, 0.5)
            for i in range(n):
                derivatives[2 * TILE_ROWS + i] = (
                    df_term + 0.5 * derivatives[TILE_ROWS + i]
                    + (out[i] - log_constant) * df / (df + 1)
                )
