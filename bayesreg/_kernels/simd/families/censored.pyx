"""An outcome eta + sigma * noise that is known to lie within bounds, and to exceed an entry point.

A row's statistics are its lower bound, upper bound and entry point, each less y_factor * y. An
open bound is infinite, and so is the entry point of a row that has none.
"""

from libc.math cimport INFINITY, fabs

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.noise cimport (
    GUMBEL, Intervals, evaluate_intervals, evaluate_points, evaluate_tails
)
from bayesreg._kernels.simd.vectormath cimport exp


cdef class CensoredKernel(Kernel):
    cdef int noise
    cdef double y_factor

    def __init__(self, noise, y_factor):
        Kernel.__init__(self, 1, 1, 3)
        self.noise, self.y_factor = noise, y_factor

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* bounds = tile.response_statistics
        cdef double[TILE_ROWS] center, z, sign, is_exact, is_interval
        cdef double log_sigma = tile.log_parameters[0], inverse = exp(-log_sigma), lower, upper
        cdef double y_factor = self.y_factor
        cdef bint is_symmetric = self.noise != GUMBEL, is_left, is_point
        cdef Py_ssize_t i, n = tile.n, interval_count = 0, entry_count = 0
        for i in range(n):  # under symmetric noise, left censoring is right censoring reflected
            lower, upper = bounds[3 * i], bounds[3 * i + 1]
            is_left = is_symmetric & (lower == -INFINITY)
            is_point = is_left | (lower == upper) | (upper == INFINITY)
            center[i] = tile.eta[i] - y_factor * tile.y[i]
            sign[i] = -inverse if is_left else inverse
            z[i] = ((upper if lower == -INFINITY else lower) - center[i]) * sign[i]
            is_exact[i] = 1 if lower == upper else 0
            is_interval[i] = 0 if is_point else 1
            interval_count += not is_point
            entry_count += bounds[3 * i + 2] > -INFINITY
        evaluate_points(self.noise, n, z, is_exact, out, derivatives)
        for i in range(n):
            out[i] -= is_exact[i] * log_sigma
        for i in range(n if derivatives else 0):
            derivatives[TILE_ROWS + i] = -z[i] * derivatives[i] - is_exact[i]
            derivatives[i] *= -sign[i]
        if interval_count:
            self.replace_intervals(tile, center, inverse, is_interval, out, derivatives)
        if entry_count:
            self.condition_on_entry(tile, center, inverse, out, derivatives)

    cdef void replace_intervals(
        self, const Tile* tile, const double* center, double inverse, const double* is_interval,
        double* out, double* derivatives,
    ) noexcept nogil:
        cdef Intervals rows
        cdef double[TILE_ROWS] values
        cdef Py_ssize_t[TILE_ROWS] indices
        cdef const double* bounds
        cdef Py_ssize_t i, j, count = 0
        for i in range(tile.n):
            indices[count] = i
            count += is_interval[i] != 0
        for j in range(count):
            i = indices[j]
            bounds = tile.response_statistics + 3 * i
            rows.lower[j] = max((bounds[0] - center[i]) * inverse, -1e100)
            rows.upper[j] = min((bounds[1] - center[i]) * inverse, 1e100)
            rows.width[j] = min((bounds[1] - bounds[0]) * inverse, 1e100)
        evaluate_intervals(self.noise, count, &rows, values, derivatives != NULL)
        for j in range(count):
            out[indices[j]] = values[j]
        for j in range(count if derivatives else 0):
            derivatives[indices[j]] = -inverse * rows.by_shift[j]
            derivatives[TILE_ROWS + indices[j]] = -(  # about the nearer end, so that none cancels
                rows.lower[j] * rows.by_shift[j] + rows.by_upper[j]
                if fabs(rows.lower[j]) < fabs(rows.upper[j])
                else rows.upper[j] * rows.by_shift[j] + rows.by_lower[j]
            )

    cdef void condition_on_entry(
        self, const Tile* tile, const double* center, double inverse, double* out,
        double* derivatives,
    ) noexcept nogil:
        cdef double[TILE_ROWS] z, tails, by_z
        cdef double limit = 700 if self.noise == GUMBEL else 1e100  # keeps the tail finite
        cdef Py_ssize_t i, n = tile.n
        for i in range(n):
            z[i] = max((tile.response_statistics[3 * i + 2] - center[i]) * inverse, -1e100)
            z[i] = min(z[i], limit)
        evaluate_tails(self.noise, n, z, tails, &by_z[0] if derivatives else NULL)
        for i in range(n):
            out[i] -= tails[i]
        for i in range(n if derivatives else 0):
            derivatives[i] += inverse * by_z[i]
            derivatives[TILE_ROWS + i] += z[i] * by_z[i]
