"""The interface between a likelihood family and the loops that use it."""

from libc.string cimport memcpy

import numpy as np


cdef class Kernel:
    def __init__(self, Py_ssize_t n_predictors=1, Py_ssize_t n_auxiliary=0, n_statistics=1):
        self.n_predictors, self.n_auxiliary = n_predictors, n_auxiliary
        self.n_statistics = n_statistics

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        pass

    cdef double evaluate_prior(self, const double* log_parameters, double* gradient) noexcept nogil:
        return 0

    def evaluate_pointwise(
        self, const double[::1] y, response_statistics, const double[:, :, ::1] eta,
        const double[:, ::1] log_parameters, bint with_gradient=False,
    ):
        """Log densities (m, row) at eta (m, predictor, row) and `log_parameters` (m, auxiliary).

        The second result holds the derivatives (m, predictor + auxiliary, row), or is empty.
        """
        cdef const double[::1] statistics = response_statistics.ravel()
        cdef Py_ssize_t point, k, start, n = y.shape[0], n_predictors = self.n_predictors
        cdef Py_ssize_t n_derivatives = (n_predictors + self.n_auxiliary) * with_gradient
        cdef double[:, ::1] out = np.empty((eta.shape[0], n))
        cdef double[:, :, ::1] derivatives = np.empty((eta.shape[0], n_derivatives, n))
        cdef double[:, ::1] scratch = np.empty((n_predictors + n_derivatives, TILE_ROWS))
        cdef double* buffer = &scratch[n_predictors, 0] if with_gradient else NULL
        cdef Tile tile = Tile(0, NULL, NULL, &scratch[0, 0], NULL)
        with nogil:
            for point in range(eta.shape[0]):
                start = 0
                while start < n:
                    tile.n, tile.y = min(TILE_ROWS, n - start), &y[start]
                    tile.response_statistics = &statistics[start * self.n_statistics]
                    if self.n_auxiliary:
                        tile.log_parameters = &log_parameters[point, 0]
                    for k in range(n_predictors):
                        memcpy(&scratch[k, 0], &eta[point, k, start], 8 * tile.n)
                    self.evaluate(&tile, &out[point, start], buffer)
                    for k in range(n_derivatives):
                        memcpy(&derivatives[point, k, start], buffer + k * TILE_ROWS, 8 * tile.n)
                    start += TILE_ROWS
        return out.base, derivatives.base
