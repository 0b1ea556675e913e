"""The Tweedie family with the log link. `response_statistics` holds log y and the log exposure.

y is the sum of Poisson(rate) gamma variables of the shape alpha = (2 - power) / (power - 1). The
auxiliary coordinates are the log dispersion, for y and the exposure in their units, and the logit
of power - 1 unless that is fixed.

For y > 0 the density is exp(-deviance / 2) c / y. With m, the rate that a mean of y would have,

    c = sqrt(alpha) / (2 pi) sum over j >= 1 of exp(-(1 + alpha) d(j) - s(j) - s(alpha j)),

where d(j) = j log(j / m) - j + m, and s is the error of Stirling's formula. The terms peak at j = m
(Dunn and Smyth, 2005). Each row takes the first of three methods that is accurate to 1e-9.
"""

from libc.math cimport M_PI, cos, sqrt

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.log_gamma cimport (
    compute_half_deviance, compute_stirling_remainder, differentiate_stirling_remainder
)
from bayesreg._kernels.simd.vectormath cimport exp, exp_negative, log, logistic, softplus

cdef enum:
    MAX_TERM_COUNT = 160  # of the power series
    NODE_COUNT = 40  # of the strided sum
    EXPANSION_ORDER = 6

cdef double LOG_2PI = 1.8378770664093453

# log c + log(2 pi xi) / 2 is asymptotically the sum of EXPANSION[k][j] xi^(k + 1) q^j, for
# xi = 1 / ((2 - power) m) and q = (power - 1) (2 - power): the Edgeworth series at the mean.
cdef double[EXPANSION_ORDER][EXPANSION_ORDER + 1] EXPANSION = [
    [-1 / 12., -1 / 24., 0, 0, 0, 0, 0],
    [0, -1 / 24., -1 / 48., 0, 0, 0, 0],
    [1 / 360., -7 / 1440., -17 / 288., -161 / 5760., 0, 0, 0],
    [0, 1 / 80., -17 / 720., -41 / 288., -367 / 5760., 0, 0],
    [
        -1 / 1260., 11 / 3360., 20687 / 362880., -4081 / 34560., -33667 / 69120.,
        -120257 / 580608., 0,
    ],
    [0, -5 / 504., 47 / 1120., 167 / 567., -11627 / 17280., -37303 / 17280., -39793 / 45360.],
]


cdef struct Power:
    double above, below  # power - 1 and 2 - power
    double log_below, alpha, log_alpha


cdef struct Normalizers:
    # The rows that share a method.
    Py_ssize_t n
    int[TILE_ROWS] rows
    double[TILE_ROWS] log_m
    double[TILE_ROWS] value, by_log_m, by_log_alpha  # log c, and its derivatives


cdef class TweedieKernel(Kernel):
    cdef double logit_power, log_y_unit, log_exposure_unit
    cdef double prior_a, prior_b, min_logit_power, penalty_weight

    def __init__(self, logit_power, log_units, power_prior):
        """`logit_power` is None if it is estimated. See `evaluate_prior` for `power_prior`."""
        super().__init__(1, 1 + (logit_power is None), 2)
        self.logit_power = logit_power or 0
        self.log_y_unit, self.log_exposure_unit = log_units
        self.prior_a, self.prior_b, self.min_logit_power, self.penalty_weight = power_prior

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef const double* logs = tile.response_statistics
        cdef bint has_power = self.n_auxiliary == 2
        cdef Power power = build_power(tile.log_parameters[1] if has_power else self.logit_power)
        cdef double above = power.above, below = power.below
        cdef double y_unit = self.log_y_unit, exposure_unit = self.log_exposure_unit
        cdef double shift = (
            tile.log_parameters[0] + power.log_below + below * y_unit + above * exposure_unit
        )
        cdef double min_log_m = compute_min_expansion_log_m(power), log_m
        cdef double max_log_m = log(min(80, 500 * above))  # the power series stays under e^500
        cdef Normalizers[3] methods
        cdef Normalizers* method
        cdef Py_ssize_t i, k, n = tile.n

        # For a zero the log density is minus the rate. The positive rows then overwrite theirs.
        for i in range(n):
            out[i] = -exp(below * tile.eta[i] + above * logs[2 * i + 1] - shift)
        if derivatives:
            for i in range(n):
                derivatives[i], derivatives[TILE_ROWS + i] = below * out[i], -out[i]
            for i in range(n * has_power):
                derivatives[2 * TILE_ROWS + i] = out[i] * above * (
                    1 - below * (tile.eta[i] - y_unit - logs[2 * i + 1] + exposure_unit)
                )
        methods[0].n = methods[1].n = methods[2].n = 0
        for i in range(n):
            if y[i] > 0:
                log_m = min(max(below * logs[2 * i] + above * logs[2 * i + 1] - shift, -300), 300)
                method = &methods[0 if log_m > min_log_m else 1 if log_m < max_log_m else 2]
                method.rows[method.n], method.log_m[method.n] = i, log_m
                method.n += 1
        if methods[0].n:
            sum_expansion(&methods[0], power)
        if methods[1].n:
            sum_power_series(&methods[1], power, derivatives != NULL)
        for i in range(methods[2].n):
            sum_strided(&methods[2], i, power, derivatives != NULL)
        for k in range(3):
            self.write_positive_rows(tile, &methods[k], power, out, derivatives)

    cdef void write_positive_rows(
        self, const Tile* tile, const Normalizers* c, Power power, double* out, double* derivatives
    ) noexcept nogil:
        cdef const double* logs = tile.response_statistics
        cdef double above = power.above, below = power.below
        cdef double[TILE_ROWS] residual, rate_part, size_part  # half the deviance is their sum
        cdef double r, m, by_log_m, log_m_derivative
        cdef Py_ssize_t i, row
        for i in range(c.n):
            residual[i] = logs[2 * c.rows[i]] - tile.eta[c.rows[i]]
        for i in range(c.n):
            r, m = residual[i], exp(c.log_m[i])
            rate_part[i] = m * compute_half_deviance(-below * r, exp(-below * r))
            size_part[i] = m * power.alpha * compute_half_deviance(above * r, exp(above * r))
        for i in range(c.n):
            out[c.rows[i]] = c.value[i] - rate_part[i] - size_part[i]
        for i in range(c.n if derivatives else 0):
            row, r, m = c.rows[i], residual[i], exp(c.log_m[i])
            by_log_m = c.by_log_m[i] - rate_part[i] - size_part[i]
            derivatives[row] = above * size_part[i] - below * (rate_part[i] - m * r)
            derivatives[TILE_ROWS + row] = -by_log_m
            if self.n_auxiliary == 2:
                log_m_derivative = above * (1 - below * (
                    logs[2 * row] - self.log_y_unit - logs[2 * row + 1] + self.log_exposure_unit
                ))
                derivatives[2 * TILE_ROWS + row] = (
                    by_log_m * log_m_derivative - c.by_log_alpha[i] + size_part[i]
                    - above * below * r * (rate_part[i] + size_part[i])
                )

    cdef double evaluate_prior(self, const double* log_parameters, double* gradient) noexcept nogil:
        if self.n_auxiliary == 1:
            return 0
        # A beta density, with a quadratic penalty below `min_logit_power`.
        cdef double u = log_parameters[1], total = self.prior_a + self.prior_b
        cdef double excess = max(self.min_logit_power - u, 0)
        if gradient:
            gradient[1] += self.prior_a - total * logistic(u) + 2 * self.penalty_weight * excess
        return self.prior_a * u - total * softplus(u) - self.penalty_weight * excess * excess


cdef inline Power build_power(double logit_power) noexcept nogil:
    cdef double u = min(max(logit_power, -40), 40)
    return Power(logistic(u), logistic(-u), -softplus(u), exp(-u), -u)


cdef inline double compute_min_expansion_log_m(Power power) noexcept nogil:
    # It needs xi < 0.1. Under a power of 1.5, the density also oscillates, with a relative
    # amplitude of exp(-m (1 - cos(2 pi above)) / above).
    cdef double decay = (1 - cos(2 * M_PI * min(power.above, 0.5))) / power.above
    return log(max(10 / power.below, 22 / max(decay, 1e-100)))


cdef void sum_expansion(Normalizers* c, Power power) noexcept nogil:
    cdef double q = power.above * power.below, q_derivative = q * (power.above - power.below)
    cdef double[EXPANSION_ORDER] coefficients, by_q
    cdef double log_xi, xi, total, total_by_log_xi, total_by_q
    cdef Py_ssize_t i, j, k
    for k in range(EXPANSION_ORDER):
        coefficients[k] = by_q[k] = 0
        for j in range(EXPANSION_ORDER, -1, -1):
            by_q[k] = by_q[k] * q + coefficients[k]
            coefficients[k] = coefficients[k] * q + EXPANSION[k][j]
    for i in range(c.n):
        log_xi = -c.log_m[i] - power.log_below
        xi, total, total_by_log_xi, total_by_q = exp_negative(log_xi), 0, 0, 0
        for k in range(EXPANSION_ORDER):
            j = EXPANSION_ORDER - 1 - k
            total = (total + coefficients[j]) * xi
            total_by_log_xi = (total_by_log_xi + (j + 1) * coefficients[j]) * xi
            total_by_q = (total_by_q + by_q[j]) * xi
        c.value[i], c.by_log_m[i] = total - 0.5 * (log_xi + LOG_2PI), 0.5 - total_by_log_xi
        c.by_log_alpha[i] = power.above * c.by_log_m[i] + q_derivative * total_by_q


cdef void sum_power_series(Normalizers* c, Power power, bint with_derivatives) noexcept nogil:
    # Horner's rule in z = (m / max_m)^(1 + alpha), with coefficients that all rows share.
    cdef double[MAX_TERM_COUNT] log_terms, term_derivatives
    cdef double[TILE_ROWS] z, total, index_sum, derivative_sum
    cdef double max_log_m = -300, exponent = 1 / power.above, m, ratio, log_z, mean_index
    cdef Py_ssize_t i, j, n = c.n
    for i in range(n):
        max_log_m = max(max_log_m, c.log_m[i])
    cdef double max_m = exp(max_log_m)
    cdef int count = <int> (max_m + 7 * sqrt(max_m * power.above) + 7 * power.above + 2)
    compute_terms(count, 1, 1, max_log_m, power, log_terms, term_derivatives, with_derivatives)
    for i in range(n):
        z[i] = exp_negative(exponent * (c.log_m[i] - max_log_m))
        total[i], index_sum[i], derivative_sum[i] = 1, count, term_derivatives[count - 1]
    for j in range(count - 1, 0, -1):
        ratio = exp(log_terms[j] - log_terms[j - 1])
        for i in range(n):
            total[i] = 1 + ratio * z[i] * total[i]
        for i in range(n * with_derivatives):
            index_sum[i] = j + ratio * z[i] * index_sum[i]
            derivative_sum[i] = term_derivatives[j - 1] + ratio * z[i] * derivative_sum[i]
    for i in range(n):
        m, log_z = exp(c.log_m[i]), exponent * (c.log_m[i] - max_log_m)
        c.value[i] = log_terms[0] + log_z + exponent * (max_m - m) + log(total[i])
        mean_index = index_sum[i] / total[i]
        c.by_log_m[i] = exponent * (mean_index - m)
        c.by_log_alpha[i] = derivative_sum[i] / total[i] + (
            power.below * mean_index * log_z + power.alpha * (max_m - m)
        )


cdef void sum_strided(
    Normalizers* c, Py_ssize_t i, Power power, bint with_derivatives
) noexcept nogil:
    # The terms are nearly a normal curve in j, so a stride of less than its sd loses nothing.
    cdef double[NODE_COUNT] log_terms, term_derivatives
    cdef double m = exp(c.log_m[i]), sd = sqrt(m * power.above)
    cdef double stride = max(round_down(0.8 * sd), 1)
    cdef Py_ssize_t k, count = min(<Py_ssize_t> (16 * sd / stride) + 4, NODE_COUNT)
    cdef double first = max(round_down(m) - stride * ((count - 1) // 2), 1)
    cdef double peak = -1e300, term, total = 0, index_sum = 0, derivative_sum = 0
    compute_terms(
        count, first, stride, c.log_m[i], power, log_terms, term_derivatives, with_derivatives
    )
    for k in range(count):
        peak = max(peak, log_terms[k])
    for k in range(count):
        term = exp_negative(log_terms[k] - peak)
        total += term
        index_sum += term * (first + stride * k - m)
        derivative_sum += term * term_derivatives[k]
    c.value[i] = peak + log(total * stride)
    c.by_log_m[i], c.by_log_alpha[i] = index_sum / total / power.above, derivative_sum / total


cdef inline double round_down(double x) noexcept nogil:
    return <double> <long long> x if x < 1e18 else x


cdef void compute_terms(
    int count, double first, double stride, double log_m, Power power, double* log_terms,
    double* by_log_alpha, bint with_derivatives,
) noexcept nogil:
    # The logs of the terms of c at j = first + stride k.
    cdef double[MAX_TERM_COUNT] log_j
    cdef double m = exp(log_m), alpha = power.alpha, log_alpha = power.log_alpha, j, deviance
    cdef int k
    for k in range(count):
        j = first + stride * k
        log_j[k] = log(j)
        deviance = j * compute_half_deviance(log_m - log_j[k], m / j)
        log_terms[k] = -(1 + alpha) * deviance - compute_stirling_remainder(j, log_j[k])
        by_log_alpha[k] = 0.5 - alpha * deviance
    for k in range(count):
        j = first + stride * k
        log_terms[k] += (
            0.5 * log_alpha - LOG_2PI - compute_stirling_remainder(alpha * j, log_alpha + log_j[k])
        )
    for k in range(count if with_derivatives else 0):
        j = first + stride * k
        by_log_alpha[k] -= differentiate_stirling_remainder(alpha * j, log_alpha + log_j[k])
