"""The beta family with the logit link. `response_statistics` holds log y and log(1 - y).

As the ratio of two gamma variables, with the shapes a = m precision and b = (1 - m) precision, its
density takes the form of `gamma.pyx`, which does not cancel when the precision is huge.
"""

from libc.math cimport INFINITY, expm1, fabs

import numpy as np

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.log_gamma cimport (
    compute_half_deviance, compute_stirling_remainder, differentiate_stirling_remainder
)
from bayesreg._kernels.simd.vectormath cimport (
    exp, exp_negative, log, log1p_unit, logistic, positive_part, softplus
)

cdef enum:
    LANE_COUNT = 16  # entries of a series that iterate together, until all have converged


cdef class BetaKernel(Kernel):
    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef const double* logs = tile.response_statistics
        cdef double log_precision = min(max(tile.log_parameters[0], -300), 300)
        cdef double precision = exp(log_precision), eta, odds, remainder, constant, da, db
        cdef double[TILE_ROWS] a, b, log_a, log_b, deviance, residual
        cdef double ra, rb
        cdef Py_ssize_t i, n = tile.n
        for i in range(n):
            eta = min(max(tile.eta[i], -350), 350)
            odds = exp_negative(-fabs(eta))
            remainder = log1p_unit(odds)
            a[i] = precision / (1 + odds) * (1 if eta > 0 else odds)
            b[i] = precision / (1 + odds) * (odds if eta > 0 else 1)
            log_a[i], log_b[i] = -positive_part(-eta) - remainder, -positive_part(eta) - remainder
        for i in range(n):
            ra, rb = logs[2 * i] - log_a[i], logs[2 * i + 1] - log_b[i]
            deviance[i] = (
                a[i] * compute_half_deviance(ra, y[i] * precision / a[i])
                + b[i] * compute_half_deviance(rb, (1 - y[i]) * precision / b[i])
            )
            residual[i] = ra - rb
            log_a[i] += log_precision
            log_b[i] += log_precision
        constant = compute_stirling_remainder(precision, log_precision) - 0.5 * log_precision
        for i in range(n):
            out[i] = constant + 0.5 * log_a[i] - compute_stirling_remainder(a[i], log_a[i])
        for i in range(n):
            out[i] += 0.5 * log_b[i] - compute_stirling_remainder(b[i], log_b[i]) - deviance[i]
        if derivatives:
            constant = differentiate_stirling_remainder(precision, log_precision) - 0.5
            for i in range(n):
                log_a[i] = 0.5 - differentiate_stirling_remainder(a[i], log_a[i])
            for i in range(n):
                da, db = log_a[i], 0.5 - differentiate_stirling_remainder(b[i], log_b[i])
                derivatives[i] = (b[i] * (a[i] * residual[i] + da) - a[i] * db) / precision
                derivatives[TILE_ROWS + i] = constant + da + db - deviance[i]


cdef class OrderedBetaKernel(BetaKernel):
    """P(y = 0) = logistic(lower - eta) and P(y = 1) = logistic(eta - upper).

    After the log precision come the first cutpoint and, if there are two, the log of their
    distance. Each cutpoint has a normal prior.
    """

    cdef bint has_zeros, has_ones
    cdef const double[::1] prior_mean, prior_sd

    def __init__(self, bint has_zeros, bint has_ones, prior_mean, prior_sd):
        super().__init__(1, 1 + has_zeros + has_ones, 2)
        self.has_zeros, self.has_ones = has_zeros, has_ones
        self.prior_mean, self.prior_sd = prior_mean, prior_sd

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef const double* eta = tile.eta
        cdef double lower = tile.log_parameters[1] if self.has_zeros else -INFINITY
        cdef double upper = tile.log_parameters[1] if self.has_ones else INFINITY
        cdef double distance = 0, log_interior = 0, interior_derivative = 0, interior, tail
        cdef double lower_derivative, upper_derivative, value
        cdef bint has_both = self.n_auxiliary == 3, is_interior
        cdef Py_ssize_t i, n = tile.n
        if has_both:
            distance = exp(min(max(tile.log_parameters[2], -300), 300))
            upper, tail = lower + distance, exp_negative(-distance)
            interior = -expm1(-distance)
            log_interior, interior_derivative = log(interior), distance * tail / interior
        BetaKernel.evaluate(self, tile, out, derivatives)
        for i in range(n):
            value = softplus(eta[i] - lower if y[i] == 0 else lower - eta[i])
            out[i] = (out[i] + log_interior if y[i] * (1 - y[i]) > 0 else 0) - (
                value if y[i] < 1 else 0
            )
        for i in range(n):
            value = softplus(upper - eta[i] if y[i] == 1 else eta[i] - upper)
            out[i] -= value if y[i] > 0 else 0
        if not derivatives:
            return
        for i in range(n):
            is_interior = y[i] * (1 - y[i]) > 0
            lower_derivative = (1. if y[i] == 0 else 0.) - logistic(lower - eta[i])
            lower_derivative = lower_derivative if y[i] < 1 else 0
            upper_derivative = logistic(eta[i] - upper) - (1. if y[i] == 1 else 0.)
            upper_derivative = upper_derivative if y[i] > 0 else 0
            value = lower_derivative + upper_derivative
            derivatives[i] = (derivatives[i] if is_interior else 0) - value
            derivatives[TILE_ROWS + i] = derivatives[TILE_ROWS + i] if is_interior else 0
            derivatives[2 * TILE_ROWS + i] = value
            if has_both:
                derivatives[3 * TILE_ROWS + i] = (
                    distance * upper_derivative + (interior_derivative if is_interior else 0)
                )

    cdef double evaluate_prior(self, const double* log_parameters, double* gradient) noexcept nogil:
        cdef double z = (log_parameters[1] - self.prior_mean[0]) / self.prior_sd[0]
        cdef double value = -0.5 * z * z, distance
        if gradient:
            gradient[1] -= z / self.prior_sd[0]
        if self.n_auxiliary == 2:
            return value
        distance = exp(min(log_parameters[2], 300))
        z = (log_parameters[1] + distance - self.prior_mean[1]) / self.prior_sd[1]
        if gradient:
            gradient[1] -= z / self.prior_sd[1]
            gradient[2] += 1 - distance * z / self.prior_sd[1]
        return value - 0.5 * z * z + log_parameters[2]


def sum_cdf_series(const double[::1] a, const double[::1] b, const double[::1] x):
    """The Beta(a, b) distribution function at 0 < x <= 1/2, to 1e-10, in about a + b + 35 terms."""
    cdef double[::1] out = np.empty(x.shape[0])
    cdef Py_ssize_t n, start = 0
    with nogil:
        while start < x.shape[0]:
            n = min(LANE_COUNT, x.shape[0] - start)
            sum_cdf_lanes(n, &a[start], &b[start], &x[start], &out[start])
            start += n
    return out.base


cdef void sum_cdf_lanes(
    int n, const double* a, const double* b, const double* x, double* out
) noexcept nogil:
    cdef double[LANE_COUNT] term
    cdef double k = 0, ratio
    cdef long remaining = 1
    cdef int i
    for i in range(n):  # the first term is x^a (1 - x)^b / (a B(a, b))
        term[i] = a[i] * log(x[i]) + b[i] * log(1 - x[i]) - log(a[i]) - compute_log_gamma(a[i])
    for i in range(n):
        term[i] = exp(term[i] + compute_log_gamma(a[i] + b[i]) - compute_log_gamma(b[i]))
        out[i] = term[i]
    while remaining:
        remaining = 0
        for i in range(n):
            ratio = x[i] * (a[i] + b[i] + k) / (a[i] + 1 + k)
            term[i] *= ratio
            out[i] += term[i]
            remaining += (term[i] > 1e-11) | (ratio > 0.9)
        k += 1


cdef inline double compute_log_gamma(double x) noexcept nogil:
    cdef double log_x = log(x)
    return (x - 0.5) * log_x - x + 0.9189385332046727 + compute_stirling_remainder(x, log_x)
