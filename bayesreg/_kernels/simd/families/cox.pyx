"""Proportional hazards, with a log baseline hazard that is piecewise linear in log time.

Let g = log(t * baseline(t)) at the knots. A stratum has a coordinate for each knot: its level, and
then the weights of contrasts, which sum to g. The first stratum's first coordinate is the mean
level instead, and the other levels are deviations from it.

Segment m lies between knots m - 1 and m. Before the first knot g has the slope `initial_slope`,
and after the last it has slope 1: a constant hazard.

A row's statistics are three times, its lower bound, upper bound and entry, and then whether the
lower bound is an observed event. Each time is a pair: its segment's index over all strata, and its
log less that of the segment's knot. The index is -1 for no entry, and for the upper bound of an
event or of a right-censored row. The last statistic is the row's log constant, which the kernel
does not read.
"""

from libc.math cimport fabs
from libc.string cimport memset

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.noise cimport complement_exp
from bayesreg._kernels.simd.vectormath cimport exp, log


cdef enum:
    MAX_KNOTS = 24
    MAX_COORDINATES = 600
    MAX_SEGMENTS = 2 * MAX_COORDINATES
    STRIDE = 8  # statistics of a row
    LOWER = 0
    UPPER = 2
    ENTRY = 4
    IS_EVENT = 6

MAX_KNOT_COUNT, MAX_COORDINATE_COUNT = MAX_KNOTS, MAX_COORDINATES


cdef struct Segment:
    Py_ssize_t first  # the index of its stratum's first coordinate
    Py_ssize_t knot  # where it starts; for segment 0, where it ends
    double scale  # exp(g) at that knot
    double log_hazard  # at that knot
    double slope
    double inverse_width  # zero before the first knot and after the last
    double is_initial
    double cumulative  # the baseline's cumulative hazard before the segment


cdef struct Times:
    # For one time in each row.
    int[TILE_ROWS] segment
    double[TILE_ROWS] position
    double[TILE_ROWS] rise  # of g, from the segment's knot to that time
    double[TILE_ROWS] exponential  # of `rise`
    double[TILE_ROWS] partial  # the cumulative hazard within the segment
    double[TILE_ROWS] cumulative


cdef inline double integrate_exp(double u, double exponential) noexcept nogil:
    # The integral of e^(u v) over 0 < v < 1, given e^u.
    cdef double series = 1 + u * (1 / 2. + u * (1 / 6. + u * (1 / 24. + u * (1 / 120. + u / 720))))
    return series if fabs(u) < 0.01 else (exponential - 1) / u


cdef inline double integrate_ramp(double u, double exponential) noexcept nogil:
    # The integral of v e^(u v) over 0 < v < 1, given e^u.
    cdef double series = 1 / 2. + u * (1 / 3. + u * (1 / 8. + u * (1 / 30. + u / 144)))
    return series if fabs(u) < 0.01 else (exponential * (u - 1) + 1) / (u * u)


cdef class CoxKernel(Kernel):
    """`contrasts` is (knot, knot - 1), and a stratum's roughness is sum(penalties * weights^2).

    The prior is normal on each stratum's level, and on its rise over the knots. Its changes of
    slope are a random walk whose variance is integrated out, which leaves a multivariate t.
    """

    cdef const double[::1] log_knots, penalties
    cdef const double[:, ::1] contrasts
    cdef Py_ssize_t knot_count, stratum_count
    cdef double initial_slope, level_sd, rise_loc, rise_sd, roughness_df, roughness_scale

    def __init__(self, log_knots, contrasts, penalties, stratum_count, initial_slope, prior):
        count = len(log_knots)
        if not (0 < count * stratum_count <= MAX_COORDINATES and count <= MAX_KNOTS):
            raise ValueError(f"{stratum_count} strata of {count} knots are not supported.")
        Kernel.__init__(self, 1, count * stratum_count, STRIDE)
        self.log_knots, self.contrasts, self.penalties = log_knots, contrasts, penalties
        self.knot_count, self.stratum_count = count, stratum_count
        self.initial_slope = initial_slope
        self.level_sd, self.rise_loc, self.rise_sd, self.roughness_df, self.roughness_scale = prior

    cdef double get_deviation(self, const double* coordinates, Py_ssize_t first) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t stratum
        if first:
            return coordinates[first]
        for stratum in range(1, self.stratum_count):
            total += coordinates[stratum * self.knot_count]
        return -total

    cdef void tabulate_stratum(
        self, const double* coordinates, Py_ssize_t first, Segment* segments, double* by_weights
    ) noexcept nogil:
        # Unless it is NULL, `by_weights` (knot, knot) gets the derivatives of the cumulative hazard
        # at each knot by the contrasts' weights.
        cdef double[MAX_KNOTS] g
        cdef Py_ssize_t k, c, count = self.knot_count
        cdef double scale, log_hazard, cumulative, width, rise, total, by_end
        cdef double deviation = self.get_deviation(coordinates, first)
        for k in range(count):
            g[k] = deviation
            for c in range(count - 1):
                g[k] += self.contrasts[k, c] * coordinates[first + 1 + c]
        scale = exp(g[0])
        cumulative = scale / self.initial_slope
        log_hazard = g[0] - self.log_knots[0]
        segments[0] = Segment(first, 0, scale, log_hazard, self.initial_slope, 0, 1, 0)
        for c in range(count - 1 if by_weights else 0):
            by_weights[c] = cumulative * self.contrasts[0, c]
        for k in range(count):
            scale, log_hazard = exp(g[k]), g[k] - self.log_knots[k]
            segments[k + 1] = Segment(first, k, scale, log_hazard, 1, 0, 0, cumulative)
            if k + 1 == count:
                break
            width, rise = self.log_knots[k + 1] - self.log_knots[k], g[k + 1] - g[k]
            segments[k + 1].slope, segments[k + 1].inverse_width = rise / width, 1 / width
            total = scale * width * integrate_exp(rise, exp(rise))
            cumulative += total
            if by_weights:
                by_end = scale * width * integrate_ramp(rise, exp(rise))
                for c in range(count - 1):
                    by_weights[(k + 1) * count + c] = by_weights[k * count + c] + (
                        (total - by_end) * self.contrasts[k, c] + by_end * self.contrasts[k + 1, c]
                    )

    cdef void integrate_hazard(
        self, Py_ssize_t n, const double* statistics, const Segment* table, Times* times
    ) noexcept nogil:
        cdef double[TILE_ROWS] is_initial, scale
        cdef const Segment* segment
        cdef double initial_width = 1 / self.initial_slope, area
        cdef Py_ssize_t i
        for i in range(n):
            times.segment[i] = <int> statistics[STRIDE * i]
            times.position[i] = statistics[STRIDE * i + 1]
            segment = table + times.segment[i]
            times.rise[i], scale[i] = segment.slope * times.position[i], segment.scale
            times.cumulative[i], is_initial[i] = segment.cumulative, segment.is_initial
        for i in range(n):
            times.exponential[i] = exp(times.rise[i])
        for i in range(n):
            area = times.position[i] * integrate_exp(times.rise[i], times.exponential[i])
            area = times.exponential[i] * initial_width if is_initial[i] else area
            times.partial[i] = scale[i] * area
            times.cumulative[i] += times.partial[i]

    cdef void add_derivatives(
        self, Py_ssize_t n, const Segment* table, const double* by_weights, const Times* times,
        const double* factors, const double* is_event, double* out,
    ) noexcept nogil:
        # Of factors * cumulative hazard + is_event * log hazard, by the contrasts' weights.
        # `is_event` may be NULL.
        cdef double[TILE_ROWS] ramp
        cdef const Segment* segment
        cdef const double* earlier
        cdef const double* start
        cdef const double* end
        cdef double* column
        cdef double event, by_start, by_end, by_earlier
        cdef Py_ssize_t i, c, count = self.knot_count
        for i in range(n):
            ramp[i] = integrate_ramp(times.rise[i], times.exponential[i]) * times.position[i]
        for i in range(n if count > 1 else 0):
            if times.segment[i] < 0:
                continue
            segment, event = table + times.segment[i], is_event[i] if is_event else 0
            by_end = factors[i] * segment.scale * ramp[i] + event
            by_end *= times.position[i] * segment.inverse_width
            by_start = factors[i] * times.partial[i] + event - by_end
            by_earlier = factors[i] * (1 - segment.is_initial)
            earlier = by_weights + (segment.first + segment.knot) * count
            start = &self.contrasts[segment.knot, 0]
            end = &self.contrasts[min(segment.knot + 1, count - 1), 0]
            column = out + (segment.first + 1) * TILE_ROWS + i
            for c in range(count - 1):
                column[c * TILE_ROWS] += (
                    by_earlier * earlier[c] + by_start * start[c] + by_end * end[c]
                )

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* statistics = tile.response_statistics
        cdef Segment[MAX_SEGMENTS + 1] memory
        cdef Segment* table = &memory[1]
        cdef double[MAX_COORDINATES * MAX_KNOTS] by_weights
        cdef Times lower, upper, entry
        cdef double[TILE_ROWS] risk, is_event, is_interval, hazard, by_upper, factors
        cdef double level = tile.log_parameters[0], excess, probability
        cdef Py_ssize_t i, k, first, n = tile.n, count = self.knot_count
        cdef Py_ssize_t interval_count = 0, entry_count = 0
        memory[0] = Segment(0, 0, 0, 0, 0, 0, 0, 0)  # an absent time has no cumulative hazard
        for k in range(self.stratum_count):
            self.tabulate_stratum(
                tile.log_parameters, k * count, table + k * (count + 1),
                &by_weights[k * count * count] if derivatives else NULL,
            )
        self.integrate_hazard(n, statistics + LOWER, table, &lower)
        for i in range(n):
            is_event[i] = statistics[STRIDE * i + IS_EVENT]
            interval_count += statistics[STRIDE * i + UPPER] >= 0
            entry_count += statistics[STRIDE * i + ENTRY] >= 0
            out[i] = table[lower.segment[i]].log_hazard
        for i in range(n):
            risk[i] = exp(min(tile.eta[i] + level, 600))
            hazard[i] = risk[i] * lower.cumulative[i]
        if entry_count:
            self.integrate_hazard(n, statistics + ENTRY, table, &entry)
            for i in range(n):
                hazard[i] = risk[i] * (lower.cumulative[i] - entry.cumulative[i])
        for i in range(n):
            out[i] += lower.rise[i] - lower.position[i] + (tile.eta[i] + level)
            out[i] = is_event[i] * out[i] - hazard[i]
        for i in range(n if derivatives else 0):
            derivatives[i], factors[i] = is_event[i] - hazard[i], -risk[i]
        if interval_count:
            self.integrate_hazard(n, statistics + UPPER, table, &upper)
            for i in range(n):
                is_interval[i] = 1 if upper.segment[i] >= 0 else 0
                excess = max(risk[i] * (upper.cumulative[i] - lower.cumulative[i]), 1e-300)
                probability = complement_exp(excess)
                out[i] += is_interval[i] * log(probability)
                by_upper[i] = is_interval[i] * risk[i] * (1 - probability) / probability
            for i in range(n if derivatives else 0):
                derivatives[i] += by_upper[i] * (upper.cumulative[i] - lower.cumulative[i])
                factors[i] -= by_upper[i]
        if not derivatives:
            return
        cdef double* by_coordinate = derivatives + TILE_ROWS
        memset(by_coordinate, 0, self.n_auxiliary * TILE_ROWS * sizeof(double))
        self.add_derivatives(n, table, by_weights, &lower, factors, is_event, by_coordinate)
        if interval_count:
            self.add_derivatives(n, table, by_weights, &upper, by_upper, NULL, by_coordinate)
        if entry_count:
            self.add_derivatives(n, table, by_weights, &entry, risk, NULL, by_coordinate)
        for i in range(n):
            first = table[lower.segment[i]].first
            by_coordinate[i] = by_coordinate[first * TILE_ROWS + i] = derivatives[i]
            for k in range(1, 1 if first else self.stratum_count):
                by_coordinate[k * count * TILE_ROWS + i] = -derivatives[i]

    cdef double evaluate_prior(
        self, const double* log_parameters, double* gradient
    ) noexcept nogil:
        cdef double[MAX_KNOTS] rises
        cdef const double* weights
        cdef Py_ssize_t stratum, first, c, count = self.knot_count
        cdef double value = 0, by_first_level = 0, level, rise, roughness
        cdef double df = self.roughness_df + max(count - 2, 0)
        for c in range(count - 1):
            rises[c] = (self.contrasts[count - 1, c] - self.contrasts[0, c]) / self.rise_sd
        for stratum in range(self.stratum_count):
            first, weights = stratum * count, log_parameters + stratum * count + 1
            level = (log_parameters[0] + self.get_deviation(log_parameters, first)) / self.level_sd
            rise = -self.rise_loc / self.rise_sd
            roughness = self.roughness_df * self.roughness_scale * self.roughness_scale
            for c in range(count - 1):
                rise += rises[c] * weights[c]
                roughness += self.penalties[c] * weights[c] * weights[c]
            value -= 0.5 * (level * level + rise * rise + df * log(roughness))
            if not gradient:
                continue
            gradient[0] -= level / self.level_sd
            if first:
                gradient[first] -= level / self.level_sd + by_first_level
            else:
                by_first_level = -level / self.level_sd
            for c in range(count - 1):
                gradient[first + 1 + c] -= (
                    rise * rises[c] + df * self.penalties[c] * weights[c] / roughness
                )
        return value
