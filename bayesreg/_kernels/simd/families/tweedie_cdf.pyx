"""The Tweedie distribution function, for a small Poisson rate and a moderate y."""

import numpy as np

from bayesreg._kernels.simd.log_gamma cimport compute_stirling_remainder
from bayesreg._kernels.simd.vectormath cimport exp_negative, log

cdef enum:
    LANE_COUNT = 16  # entries that iterate together, until all have converged


def sum_gamma_cdfs(
    const double[::1] rate, const double[::1] shape, const double[::1] x, double tolerance
):
    """The sum over j >= 1 of Poisson(j; rate) P(Gamma(j shape) <= x), for 0 < x < 700."""
    cdef double[::1] out = np.zeros(rate.shape[0])
    cdef Py_ssize_t n, start = 0
    with nogil:
        while start < rate.shape[0]:
            n = min(LANE_COUNT, rate.shape[0] - start)
            sum_lanes(n, &rate[start], &shape[start], &x[start], tolerance, &out[start])
            start += n
    return out.base


cdef void sum_lanes(
    int n, const double* rate, const double* shape, const double* x, double tolerance, double* out
) noexcept nogil:
    cdef double[LANE_COUNT] weight, log_x, a, term, cdf
    cdef double j = 0, k, log_a
    cdef long remaining = 1
    cdef int i
    for i in range(n):
        weight[i], log_x[i] = exp_negative(-rate[i]), log(x[i])
    while remaining:
        j, k, remaining = j + 1, 1, 1
        for i in range(n):  # the first term of the series is x^a e^-x / Gamma(a + 1)
            weight[i], a[i] = weight[i] * rate[i] / j, j * shape[i]
            log_a = log(a[i])
            cdf[i] = term[i] = 0.3989422804014327 * exp_negative(
                a[i] * (log_x[i] + 1 - log_a) - x[i] - 0.5 * log_a
                - compute_stirling_remainder(a[i], log_a)
            )
        while remaining:
            remaining = 0
            for i in range(n):
                term[i] *= x[i] / (a[i] + k)
                cdf[i] += term[i]
                remaining += (weight[i] * term[i] > 0.1 * tolerance) | (a[i] + k < x[i])
            k += 1
        for i in range(n):  # each later term has a smaller cdf and, past the mean, a smaller weight
            out[i] += weight[i] * cdf[i]
            remaining += (j < rate[i]) | (cdf[i] * weight[i] * rate[i] > tolerance * (j + 1))
