"""The log-normal family: the Gaussian kernel on `response_statistics`, which holds log y."""

from bayesreg._kernels.family cimport Kernel, Tile


cdef class LogNormalKernel(Kernel):
    cdef Kernel gaussian

    def __init__(self, Kernel gaussian):
        super().__init__(1, 1)
        self.gaussian = gaussian

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef Tile logs = tile[0]
        logs.y = tile.response_statistics
        self.gaussian.evaluate(&logs, out, derivatives)
