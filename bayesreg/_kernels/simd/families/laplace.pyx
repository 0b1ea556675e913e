"""The Laplace family, whose loss is (|r| + skew r) / sigma for a residual r. sigma is auxiliary."""

from libc.math cimport fabs

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.vectormath cimport exp


cdef class LaplaceKernel(Kernel):
    cdef double skew

    def __init__(self, double skew):
        super().__init__(1, 1)
        self.skew = skew

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef const double* eta = tile.eta
        cdef double log_sigma = tile.log_parameters[0], inverse = exp(-log_sigma), r
        cdef double skew = self.skew, above = (skew + 1) * inverse, below = (skew - 1) * inverse
        cdef Py_ssize_t i, n = tile.n
        for i in range(n):
            r = y[i] - eta[i]
            out[i] = -log_sigma - (fabs(r) + skew * r) * inverse
        if derivatives:
            for i in range(n):
                r = y[i] - eta[i]
                derivatives[i] = above if r > 0 else below if r < 0 else 0
                derivatives[TILE_ROWS + i] = derivatives[i] * r - 1
