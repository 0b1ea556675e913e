"""A regression's log-likelihood, for any family, by tiles of rows and batches of points."""

import numpy as np

from bayesreg._kernels.design cimport Design
from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.linalg cimport dot
from bayesreg._kernels.log_density cimport BATCH_POINTS, LogDensity
from bayesreg._kernels.simd.moments cimport RowMoments, add_moments, finish_moments, start_moments

from bayesreg._kernels.design import make_design


cdef class Likelihood(LogDensity):
    """The weighted log-likelihood of some rows.

    A point holds each predictor's coefficients in turn, then the log auxiliary parameters. The
    first predictor has the offset. Predictors beyond the last design share it.
    """

    cdef Kernel kernel
    cdef list designs
    cdef const size_t[::1] design_addresses  # of each predictor's, for use without the GIL
    cdef const Py_ssize_t[::1] coef_starts
    cdef const double[::1] y, response_statistics, weights, offset
    cdef bint has_offset
    cdef Py_ssize_t n_rows, n_predictors, n_parameters
    cdef object memory
    cdef double* eta  # (BATCH_POINTS, n_predictors, TILE_ROWS)
    cdef double* derivatives  # (BATCH_POINTS, n_parameters, TILE_ROWS)
    cdef double* values  # (BATCH_POINTS, TILE_ROWS)

    def __init__(self, Kernel kernel, designs, y, response_statistics, weights, offset):
        self.kernel, self.y, self.weights = kernel, y, weights
        self.response_statistics = response_statistics.ravel()
        self.designs = [make_design(design) for design in designs]
        self.designs += self.designs[len(designs) - 1 :] * (kernel.n_predictors - len(designs))
        addresses, starts = [], [0]
        for design in self.designs:
            addresses.append(<size_t> <void*> design)
            starts.append(starts[len(starts) - 1] + design.n_columns)
        self.design_addresses = np.array(addresses, np.uintp)
        self.coef_starts = np.array(starts, np.intp)
        self.has_offset, self.offset = offset is not None, offset
        self.n_rows, self.n_predictors = len(y), kernel.n_predictors
        self.n_parameters = kernel.n_predictors + kernel.n_auxiliary
        self.dim = self.coef_starts[self.n_predictors] + kernel.n_auxiliary
        cdef Py_ssize_t size = BATCH_POINTS * TILE_ROWS * (2 * self.n_parameters + 1)
        cdef double[::1] memory = np.empty(size + 8)
        self.memory = memory.base
        self.values = <double*> ((<size_t> &memory[0] + 63) & ~(<size_t> 63))  # a cache line
        self.eta = self.values + BATCH_POINTS * TILE_ROWS
        self.derivatives = self.eta + BATCH_POINTS * TILE_ROWS * self.n_parameters

    cdef void add_effects(
        self, Py_ssize_t start, Py_ssize_t n, Py_ssize_t point, double* eta
    ) noexcept nogil:
        pass

    cdef Py_ssize_t evaluate(
        self, Py_ssize_t start, Py_ssize_t m, const double* points, bint with_gradient
    ) noexcept nogil:
        # Fills `values`, and maybe `derivatives`, for the tile at row `start`. Returns its length.
        cdef Py_ssize_t point, k, i, n = min(TILE_ROWS, self.n_rows - start)
        cdef Py_ssize_t ld = self.n_predictors * TILE_ROWS
        cdef Py_ssize_t n_coef = self.coef_starts[self.n_predictors]
        cdef Tile tile = Tile(n, &self.y[start], NULL, NULL, NULL)
        cdef double* eta
        tile.response_statistics = &self.response_statistics[start * self.kernel.n_statistics]
        for k in range(self.n_predictors):
            (<Design> <void*> self.design_addresses[k]).multiply(
                start, n, m, points + self.coef_starts[k], self.dim, self.eta + k * TILE_ROWS, ld
            )
        for point in range(m):
            eta = self.eta + point * ld
            if self.has_offset:
                for i in range(n):
                    eta[i] += self.offset[start + i]
            self.add_effects(start, n, point, eta)
            tile.eta, tile.log_parameters = eta, points + point * self.dim + n_coef
            self.kernel.evaluate(
                &tile, self.values + point * TILE_ROWS,
                self.derivatives + point * self.n_parameters * TILE_ROWS if with_gradient else NULL,
            )
        return n

    cdef void accumulate(
        self, Py_ssize_t m, const double* points, double* values, double* gradients
    ) noexcept nogil:
        cdef Py_ssize_t point, n, start = 0
        while start < self.n_rows:
            n = self.evaluate(start, m, points, gradients != NULL)
            for point in range(m):
                values[point] += dot(n, &self.weights[start], self.values + point * TILE_ROWS)
            if gradients:
                self.add_gradients(start, n, m, gradients)
            start += n

    cdef void add_gradients(
        self, Py_ssize_t start, Py_ssize_t n, Py_ssize_t m, double* gradients
    ) noexcept nogil:
        cdef Py_ssize_t point, k, i, ld = self.n_parameters * TILE_ROWS, dim = self.dim
        cdef const double* weights = &self.weights[start]
        cdef double* row
        for point in range(m):
            for k in range(self.n_parameters):
                row = self.derivatives + point * ld + k * TILE_ROWS
                if k < self.n_predictors:
                    for i in range(n):
                        row[i] *= weights[i]
                else:
                    gradients[(point + 1) * dim - self.n_parameters + k] += dot(n, weights, row)
        for k in range(self.n_predictors):
            (<Design> <void*> self.design_addresses[k]).add_gradient(
                start, n, m, self.derivatives + k * TILE_ROWS, ld,
                gradients + self.coef_starts[k], dim,
            )

    def compute_moments(self, const double[:, ::1] draws):
        """As `compute_row_moments` of the pointwise log densities, without storing them."""
        cdef double[:, ::1] out = np.empty((3, self.n_rows))
        cdef RowMoments moments
        cdef Py_ssize_t m, start = 0
        with nogil:
            while start < self.n_rows:
                start_moments(&moments, min(TILE_ROWS, self.n_rows - start))
                while moments.n_draws < draws.shape[0]:
                    m = min(BATCH_POINTS, draws.shape[0] - moments.n_draws)
                    self.evaluate(start, m, &draws[moments.n_draws, 0], False)
                    add_moments(&moments, m, self.values, TILE_ROWS)
                finish_moments(&moments, &out[0, start], self.n_rows)
                start += TILE_ROWS
        return out.base


cdef struct EffectColumn:
    # Adds effects[draw * draw_stride + codes[row]] * values[row] to one predictor.
    const double* effects
    const Py_ssize_t* codes
    const double* values
    Py_ssize_t draw_stride, predictor


cdef class GroupedLikelihood(Likelihood):
    """A likelihood whose predictors have group effects too. It gives only moments."""

    cdef EffectColumn* columns
    cdef Py_ssize_t n_columns, first_draw

    cdef void add_effects(
        self, Py_ssize_t start, Py_ssize_t n, Py_ssize_t point, double* eta
    ) noexcept nogil:
        cdef Py_ssize_t j, i
        cdef EffectColumn column
        for j in range(self.n_columns):
            column = self.columns[j]
            column.effects += (self.first_draw + point) * column.draw_stride
            for i in range(n):
                eta[column.predictor * TILE_ROWS + i] += (
                    column.effects[column.codes[start + i]] * column.values[start + i]
                )

    def compute_grouped_moments(self, const double[:, ::1] draws, columns):
        """`columns` has tuples of a predictor, effects (draw, level), codes and values (row,)."""
        cdef Py_ssize_t n_tiles = (self.n_rows + TILE_ROWS - 1) // TILE_ROWS, j, m, tile
        cdef double[:, ::1] out = np.empty((3, self.n_rows))
        cdef double[::1] moment_memory = np.empty(n_tiles * sizeof(RowMoments) // 8)
        cdef double[::1] column_memory = np.empty(len(columns) * sizeof(EffectColumn) // 8)
        cdef RowMoments* moments = <RowMoments*> &moment_memory[0]
        cdef const double[:, :] effects
        cdef const Py_ssize_t[::1] codes
        cdef const double[::1] values
        self.columns, self.n_columns = <EffectColumn*> &column_memory[0], len(columns)
        for j, (predictor, effects, codes, values) in enumerate(columns):
            if effects.shape[1] > 1 and effects.strides[1] != 8:
                raise ValueError("The effects of one draw must be contiguous.")
            self.columns[j] = EffectColumn(
                &effects[0, 0], &codes[0], &values[0], effects.strides[0] // 8, predictor
            )
        with nogil:
            for tile in range(n_tiles):
                start_moments(&moments[tile], min(TILE_ROWS, self.n_rows - tile * TILE_ROWS))
            # The draws are the outer loop, so that their effects stay in cache across the tiles.
            self.first_draw = 0
            while self.first_draw < draws.shape[0]:
                m = min(BATCH_POINTS, draws.shape[0] - self.first_draw)
                for tile in range(n_tiles):
                    self.evaluate(tile * TILE_ROWS, m, &draws[self.first_draw, 0], False)
                    add_moments(&moments[tile], m, self.values, TILE_ROWS)
                self.first_draw += m
            for tile in range(n_tiles):
                finish_moments(&moments[tile], &out[0, tile * TILE_ROWS], self.n_rows)
        self.n_columns = 0
        return out.base
