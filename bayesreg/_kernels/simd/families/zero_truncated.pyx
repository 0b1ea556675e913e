"""A family for counts, given that the count is positive."""

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.log_gamma cimport compute_half_deviance
from bayesreg._kernels.simd.vectormath cimport exp_negative, log

cdef double[TILE_ROWS] ZEROS  # static, and so initialised to zero


cdef class ZeroTruncatedKernel(Kernel):
    """`inner` has one predictor, at most one auxiliary parameter, and no constant at y = 0."""

    cdef Kernel inner

    def __init__(self, Kernel inner):
        super().__init__(1, inner.n_auxiliary)
        self.inner = inner

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef double[TILE_ROWS] eta, log_zero, odds
        cdef double[2 * TILE_ROWS] zero_derivatives
        cdef double zero, positive, r
        cdef Py_ssize_t i, k, n = tile.n
        cdef Tile clipped = tile[0]
        for i in range(n):  # so that log P(0) is neither zero nor infinite
            eta[i] = min(max(tile.eta[i], -300), 700)
        clipped.eta = eta
        self.inner.evaluate(&clipped, out, derivatives)
        clipped.y, clipped.response_statistics = ZEROS, ZEROS
        self.inner.evaluate(&clipped, log_zero, &zero_derivatives[0] if derivatives else NULL)
        for i in range(n):
            r = max(log_zero[i], -800)
            zero = exp_negative(r)
            positive = -r - compute_half_deviance(r, zero)
            out[i] -= log(positive)
            odds[i] = zero / positive
        if derivatives:
            for k in range(1 + self.n_auxiliary):
                for i in range(n):
                    derivatives[k * TILE_ROWS + i] += odds[i] * zero_derivatives[k * TILE_ROWS + i]
