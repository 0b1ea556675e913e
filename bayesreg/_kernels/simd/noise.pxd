# Standardised noise distributions for a tile of rows: the log probability of an exact value, of a
# tail and of an interval. Censored outcomes and ordered classes both observe noise in that way.

from libc.math cimport fabs

from bayesreg._kernels.family cimport TILE_ROWS
from bayesreg._kernels.simd.special cimport scaled_normal_tail
from bayesreg._kernels.simd.vectormath cimport (
    exp, exp_negative, log, log1p, log1p_unit, positive_part
)


cdef enum:
    NORMAL = 0
    LOGISTIC = 1
    GUMBEL = 2  # of a minimum: the survival function is exp(-e^z)


cdef inline double complement_exp(double x) noexcept nogil:
    # 1 - e^-x for x >= 0, by its Taylor series near zero.
    cdef double direct = 1 - exp_negative(-x)
    cdef double series = 1 - x * (1 / 2. - x * (1 / 6. - x * (1 / 24. - x * (1 / 120. - x / 720))))
    return x * series if x < 0.01 else direct


cdef inline void evaluate_points(
    int noise, Py_ssize_t n, const double* z, const double* is_exact, double* out,
    double* derivatives,
) noexcept nogil:
    # The log density where `is_exact` is 1, and the log survival function where it is 0. Unless it
    # is NULL, `derivatives` gets their derivatives.
    cdef double[TILE_ROWS] scaled, small
    cdef double tail, hazard
    cdef Py_ssize_t i
    if noise == GUMBEL:
        for i in range(n):
            small[i] = exp(z[i])
            out[i] = is_exact[i] * z[i] - small[i]
        for i in range(n if derivatives else 0):
            derivatives[i] = is_exact[i] - small[i]
    elif noise == LOGISTIC:
        for i in range(n):
            small[i] = exp_negative(-fabs(z[i]))
        for i in range(n):
            tail = positive_part(z[i]) + log1p_unit(small[i])
            out[i] = is_exact[i] * (z[i] - tail) - tail
        for i in range(n if derivatives else 0):
            hazard = (small[i] if z[i] < 0 else 1) / (1 + small[i])
            derivatives[i] = is_exact[i] * (1 - hazard) - hazard
    else:  # Phi(-|z|) = scaled * small
        for i in range(n):
            scaled[i] = scaled_normal_tail(fabs(z[i]))
        for i in range(n):
            small[i] = exp_negative(-0.5 * z[i] * z[i])
        for i in range(n):
            tail = log1p(scaled[i] - 1 if z[i] > 0 else -scaled[i] * small[i])
            tail -= 0.5 * positive_part(z[i]) * z[i]
            out[i] = -0.5 * z[i] * z[i] - 0.9189385332046727 if is_exact[i] else tail
        for i in range(n if derivatives else 0):
            hazard = 0.3989422804014327 * (1 if z[i] > 0 else small[i]) / (
                scaled[i] if z[i] > 0 else 1 - scaled[i] * small[i]
            )
            derivatives[i] = -z[i] if is_exact[i] else -hazard


cdef inline void evaluate_tails(
    int noise, Py_ssize_t n, const double* z, double* out, double* derivatives
) noexcept nogil:
    cdef double[TILE_ROWS] zeros
    cdef Py_ssize_t i
    for i in range(n):
        zeros[i] = 0
    evaluate_points(noise, n, z, zeros, out, derivatives)


cdef struct Intervals:
    # An open end is at +-1e100. The width is given apart, since upper - lower may cancel.
    double[TILE_ROWS] lower
    double[TILE_ROWS] upper
    double[TILE_ROWS] width
    # Derivatives of the log probability: by a shift of both ends, and by the log of the width as
    # only the lower or only the upper end moves.
    double[TILE_ROWS] by_shift
    double[TILE_ROWS] by_lower
    double[TILE_ROWS] by_upper


cdef inline void evaluate_intervals(
    int noise, Py_ssize_t n, Intervals* rows, double* out, bint with_derivatives
) noexcept nogil:
    # log(S(start) - S(stop)), after changes that keep that difference accurate. An interval is
    # widened to `min_width`, and reflected out of the left tail. The Gumbel's left tail is
    # exponential, so there it is shifted instead.
    cdef double min_width = 1e-5
    cdef double[TILE_ROWS] start, stop, stop_tail, start_derivative, stop_derivative, fraction
    cdef double[TILE_ROWS] is_reflected, shift
    cdef double lower, upper, margin, near, far, width
    cdef Py_ssize_t i
    for i in range(n):
        margin = 0.5 * positive_part(min_width - rows.width[i])
        lower, upper = rows.lower[i] - margin, rows.upper[i] + margin
        is_reflected[i] = 1 if (noise != GUMBEL) & (lower + upper < 0) else 0
        shift[i] = positive_part(-40 - upper) if noise == GUMBEL else 0
        start[i] = -upper if is_reflected[i] else lower + shift[i]
        stop[i] = -lower if is_reflected[i] else upper + shift[i]
    for i in range(n if noise == GUMBEL else 0):
        stop[i] = min(stop[i], 700)
    evaluate_tails(noise, n, start, out, &start_derivative[0] if with_derivatives else NULL)
    evaluate_tails(noise, n, stop, stop_tail, &stop_derivative[0] if with_derivatives else NULL)
    for i in range(n):
        fraction[i] = max(complement_exp(positive_part(out[i] - stop_tail[i])), 1e-100)
    for i in range(n):
        out[i] += log(fraction[i] * min(rows.width[i] / min_width, 1) + 1e-300) - shift[i]
    for i in range(n if with_derivatives else 0):
        near = start_derivative[i] / fraction[i]
        far = stop_derivative[i] * (fraction[i] - 1) / fraction[i]
        width = max(rows.width[i], min_width)
        rows.by_shift[i] = -(near + far) if is_reflected[i] else near + far
        rows.by_lower[i] = width * (far if is_reflected[i] else -near)
        rows.by_upper[i] = width * (-near if is_reflected[i] else far)
