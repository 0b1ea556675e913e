"""Gives the auxiliary parameters of any family's kernel their own linear predictors."""

from libc.string cimport memcpy, memset

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.vectormath cimport exp


cdef enum:
    MAX_PARAMETERS = 8  # the base kernel's predictors and auxiliary coordinates


cdef class VaryingKernel(Kernel):
    """A further predictor adds to each auxiliary coordinate in `indices`.

    The sum is clipped to `limits` (index, 2). If `is_scale`, the only index is 0, and that is the
    log scale of y - eta: the base kernel then gets standardised tiles instead of single rows.
    """

    cdef Kernel base
    cdef const Py_ssize_t[::1] indices
    cdef const double[:, ::1] limits
    cdef bint is_scale

    def __init__(self, Kernel base, indices, limits, bint is_scale):
        if base.n_predictors + base.n_auxiliary > MAX_PARAMETERS:
            raise ValueError(f"A kernel with terms has at most {MAX_PARAMETERS} parameters.")
        super().__init__(base.n_predictors + len(indices), base.n_auxiliary, base.n_statistics)
        self.base, self.indices, self.limits, self.is_scale = base, indices, limits, is_scale

    cdef double evaluate_prior(self, const double* log_parameters, double* gradient) noexcept nogil:
        return self.base.evaluate_prior(log_parameters, gradient)

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef Py_ssize_t k, i, n = tile.n, first = self.base.n_predictors
        cdef double[MAX_PARAMETERS * TILE_ROWS] logs, inner
        cdef const double* eta
        cdef double* row
        cdef double* source
        cdef double intercept, lower, upper
        for k in range(self.indices.shape[0]):
            eta, row = tile.eta + (first + k) * TILE_ROWS, logs + k * TILE_ROWS
            intercept = tile.log_parameters[self.indices[k]]
            lower, upper = self.limits[k, 0], self.limits[k, 1]
            for i in range(n):
                row[i] = min(max(intercept + eta[i], lower), upper)
        source = &inner[0] if derivatives else NULL
        if self.is_scale:
            self.evaluate_standardized(tile, logs, out, source)
        else:
            self.evaluate_rows(tile, logs, out, source)
        if not derivatives:
            return
        for k in range(self.indices.shape[0]):
            source, row = inner + (first + self.indices[k]) * TILE_ROWS, logs + k * TILE_ROWS
            lower, upper = self.limits[k, 0], self.limits[k, 1]
            for i in range(n):
                source[i] = source[i] if (lower < row[i]) & (row[i] < upper) else 0
            memcpy(derivatives + (first + k) * TILE_ROWS, source, n * sizeof(double))
        for k in range(first + self.n_auxiliary):
            row = derivatives + (k if k < first else k + self.indices.shape[0]) * TILE_ROWS
            memcpy(row, inner + k * TILE_ROWS, n * sizeof(double))

    cdef void evaluate_standardized(
        self, const Tile* tile, const double* log_scales, double* out, double* derivatives
    ) noexcept nogil:
        cdef double[TILE_ROWS] zeros, inverses, eta
        cdef double[MAX_PARAMETERS] parameters
        cdef Py_ssize_t i, n = tile.n
        cdef Tile standardized = Tile(n, &zeros[0], &zeros[0], &eta[0], &parameters[0])
        memset(zeros, 0, n * sizeof(double))
        memcpy(parameters, tile.log_parameters, self.n_auxiliary * sizeof(double))
        parameters[0] = 0
        for i in range(n):
            inverses[i] = exp(-log_scales[i])
            eta[i] = (tile.eta[i] - tile.y[i]) * inverses[i]
        self.base.evaluate(&standardized, out, derivatives)
        for i in range(n):
            out[i] -= log_scales[i]
        for i in range(n if derivatives else 0):
            derivatives[i] *= inverses[i]

    cdef void evaluate_rows(
        self, const Tile* tile, const double* logs, double* out, double* derivatives
    ) noexcept nogil:
        cdef double[MAX_PARAMETERS] parameters
        cdef Py_ssize_t k, i
        cdef Tile row
        memcpy(parameters, tile.log_parameters, self.n_auxiliary * sizeof(double))
        for i in range(tile.n):
            for k in range(self.indices.shape[0]):
                parameters[self.indices[k]] = logs[k * TILE_ROWS + i]
            row = Tile(
                1, tile.y + i, tile.response_statistics + i * self.n_statistics, tile.eta + i,
                &parameters[0],
            )
            self.base.evaluate(&row, out + i, derivatives + i if derivatives else NULL)
