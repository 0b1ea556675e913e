"""A mixture of zeros and another family. The second predictor is the log odds of the zeros."""

from libc.math cimport INFINITY, fabs

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.vectormath cimport exp_negative, log, positive_part


cdef class ZeroPartKernel(Kernel):
    """`inner` has one predictor. It omits no constant at y = 0, unless it `excludes_zero`."""

    cdef Kernel inner
    cdef bint excludes_zero

    def __init__(self, Kernel inner, bint excludes_zero):
        super().__init__(2, inner.n_auxiliary)
        self.inner, self.excludes_zero = inner, excludes_zero

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef const double* zero = tile.eta + TILE_ROWS
        cdef double[TILE_ROWS] ratio, odds, inner_weight
        cdef double larger, weight
        cdef double* row
        cdef Py_ssize_t i, k, n = tile.n
        # Shifted by one row, the auxiliary parameters' derivatives arrive at their final indices.
        self.inner.evaluate(tile, out, derivatives + TILE_ROWS if derivatives else NULL)
        if self.excludes_zero:
            for i in range(n):
                out[i], ratio[i] = out[i] if y[i] > 0 else -INFINITY, 0
        else:
            for i in range(n):  # the smaller over the larger of a zero's two mixture components
                ratio[i] = 0 if y[i] > 0 else exp_negative(-fabs(out[i] - zero[i]))
        for i in range(n):
            odds[i] = exp_negative(-fabs(zero[i]))
        if derivatives:
            for i in range(n):
                weight = ratio[i] if (y[i] == 0) & (zero[i] > out[i]) else 1
                inner_weight[i] = weight / (1 + ratio[i])
            for k in range(1, 2 + self.n_auxiliary):
                row = derivatives + k * TILE_ROWS
                for i in range(n):
                    row[i] = row[i] * inner_weight[i] if inner_weight[i] > 0 else 0
            for i in range(n):
                derivatives[i], weight = derivatives[TILE_ROWS + i], odds[i] if zero[i] > 0 else 1
                derivatives[TILE_ROWS + i] = weight / (1 + odds[i]) - inner_weight[i]
        for i in range(n):
            larger = zero[i] if (y[i] == 0) & (zero[i] > out[i]) else out[i]
            out[i] = larger - positive_part(zero[i]) + log((1 + ratio[i]) / (1 + odds[i]))
