"""Ordered classes: P(y <= k) = F(cutpoints[k] - eta). `y` is the class's index.

Auxiliary coordinate 0 is minus cutpoints[anchor], and coordinate k > 0 is the log of class k's
width, cutpoints[k] - cutpoints[k - 1].
"""

from libc.math cimport fabs

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.noise cimport LOGISTIC, Intervals, complement_exp, evaluate_intervals
from bayesreg._kernels.simd.vectormath cimport exp, exp_negative, log, positive_part


cdef enum:
    MAX_CLASSES = 100

MAX_CLASS_COUNT = MAX_CLASSES


cdef class OrdinalKernel(Kernel):
    """The log prior is that of independent normals, less spread_power * log(spread_offset + S).

    S is the sum of the cutpoints' squared deviations from their mean.
    """

    cdef int noise
    cdef Py_ssize_t anchor
    cdef const double[::1] prior_loc, prior_scale
    cdef double spread_power, spread_offset

    def __init__(self, noise, anchor, prior_loc, prior_scale, spread_power, spread_offset):
        if not 0 <= anchor < len(prior_loc) < MAX_CLASSES:
            raise ValueError(f"`anchor`={anchor} is invalid for {len(prior_loc)} cutpoints.")
        Kernel.__init__(self, 1, len(prior_loc))
        self.noise, self.anchor = noise, anchor
        self.prior_loc, self.prior_scale = prior_loc, prior_scale
        self.spread_power, self.spread_offset = spread_power, spread_offset

    cdef void compute_edges(
        self, const double* coordinates, double* edges, double* widths
    ) noexcept nogil:
        # Class k lies between edges[k] and edges[k + 1].
        cdef Py_ssize_t k, last = self.n_auxiliary
        for k in range(1, last):
            widths[k] = exp(min(max(coordinates[k], -300), 200))
        edges[0], edges[self.anchor + 1], edges[last + 1] = -1e100, -coordinates[0], 1e100
        widths[0] = widths[last] = 1e100
        for k in range(self.anchor + 1, last):
            edges[k + 1] = edges[k] + widths[k]
        for k in range(self.anchor, 0, -1):
            edges[k] = edges[k + 1] - widths[k]

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef double[MAX_CLASSES + 1] edges, widths
        cdef Intervals rows
        cdef double* row
        cdef double* by_width
        cdef double sign, step, index
        cdef Py_ssize_t i, k, n = tile.n
        self.compute_edges(tile.log_parameters, edges, widths)
        for i in range(n):
            k = <int> y[i]
            rows.lower[i], rows.upper[i] = edges[k] - tile.eta[i], edges[k + 1] - tile.eta[i]
        if self.noise == LOGISTIC:
            self.evaluate_logistic(tile, widths, &rows, out, derivatives != NULL)
        else:
            for i in range(n):
                rows.width[i] = widths[<int> y[i]]
            evaluate_intervals(self.noise, n, &rows, out, derivatives != NULL)
        if not derivatives:
            return
        for i in range(n):
            derivatives[i] = derivatives[TILE_ROWS + i] = -rows.by_shift[i]
        for k in range(1, self.n_auxiliary):  # a width moves the classes further from the anchor
            sign = 1 if k > self.anchor else -1
            by_width = &rows.by_upper[0] if k > self.anchor else &rows.by_lower[0]
            row, step, index = derivatives + (1 + k) * TILE_ROWS, sign * widths[k], k
            for i in range(n):
                row[i] = step * rows.by_shift[i] if sign * (y[i] - index) > 0 else 0
                row[i] += by_width[i] if y[i] == index else 0

    cdef void evaluate_logistic(
        self, const Tile* tile, const double* widths, Intervals* rows, double* out,
        bint with_derivatives,
    ) noexcept nogil:
        # As `evaluate_intervals`, from F(upper) - F(lower) = F(upper) F(-lower) (1 - e^-width).
        cdef double[MAX_CLASSES] factors, factor_derivatives
        cdef double[TILE_ROWS] lower_odds, upper_odds
        cdef double below, above
        cdef Py_ssize_t i, k, n = tile.n
        for k in range(self.n_auxiliary + 1):
            factors[k] = complement_exp(widths[k])
            factor_derivatives[k] = widths[k] * (1 - factors[k]) / factors[k]
            factors[k] = log(factors[k])
        for i in range(n):
            out[i] = factors[<int> tile.y[i]]
        for i in range(n):
            lower_odds[i] = exp_negative(-fabs(rows.lower[i]))
            upper_odds[i] = exp_negative(-fabs(rows.upper[i]))
        for i in range(n):
            out[i] -= positive_part(rows.lower[i]) + positive_part(-rows.upper[i]) + log(
                (1 + lower_odds[i]) * (1 + upper_odds[i])
            )
        if not with_derivatives:
            return
        for i in range(n):
            k = <int> tile.y[i]
            rows.width[i], rows.by_upper[i] = widths[k], factor_derivatives[k]
        for i in range(n):
            below = (lower_odds[i] if rows.lower[i] < 0 else 1) / (1 + lower_odds[i])
            above = (upper_odds[i] if rows.upper[i] > 0 else 1) / (1 + upper_odds[i])
            rows.by_shift[i] = above - below
            rows.by_lower[i] = rows.by_upper[i] + rows.width[i] * below
            rows.by_upper[i] += rows.width[i] * above

    cdef double evaluate_prior(
        self, const double* log_parameters, double* gradient
    ) noexcept nogil:
        cdef double[MAX_CLASSES + 1] edges, widths, by_cutpoint
        cdef double* cutpoints = &edges[1]
        cdef double value = 0, mean = 0, spread = self.spread_offset, z, below = 0, above = 0
        cdef Py_ssize_t k, count = self.n_auxiliary
        self.compute_edges(log_parameters, edges, widths)
        for k in range(count):
            mean += cutpoints[k] / count
        for k in range(count):
            spread += (cutpoints[k] - mean) * (cutpoints[k] - mean)
            value += log_parameters[k] if k else 0  # the Jacobian
        for k in range(count):
            z = (cutpoints[k] - self.prior_loc[k]) / self.prior_scale[k]
            value -= 0.5 * z * z
            by_cutpoint[k] = (
                -z / self.prior_scale[k] - 2 * self.spread_power * (cutpoints[k] - mean) / spread
            )
        if gradient:
            for k in range(1, self.anchor + 1):
                below += by_cutpoint[k - 1]
                gradient[k] += 1 - widths[k] * below
            for k in range(count - 1, self.anchor, -1):
                above += by_cutpoint[k]
                gradient[k] += 1 + widths[k] * above
            gradient[0] -= below + by_cutpoint[self.anchor] + above
        return value - self.spread_power * log(spread)
