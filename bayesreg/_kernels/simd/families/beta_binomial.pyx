"""The beta-binomial family, with the inputs of `logit.pyx` and the precision as auxiliary."""

from libc.math cimport fabs

import numpy as np

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.simd.log_gamma cimport fill_log_rising
from bayesreg._kernels.simd.special cimport log_rising, log_rising_derivative
from bayesreg._kernels.simd.vectormath cimport exp, exp_negative


cdef class BetaBinomialKernel(Kernel):
    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef const double* y = tile.y
        cdef const double* trials = tile.response_statistics
        # The limits on the precision and on eta keep the quotient in `log_rising` finite.
        cdef double precision = exp(min(max(tile.log_parameters[0], -50), 300)), odds, da, db
        cdef double[TILE_ROWS] a, b, a_derivative, b_derivative
        cdef Py_ssize_t i, n = tile.n
        fill_log_rising(n, trials, precision, out)
        for i in range(n):
            odds = exp_negative(-min(fabs(tile.eta[i]), 250))
            a[i] = precision / (1 + odds) * (1 if tile.eta[i] > 0 else odds)
            b[i] = precision / (1 + odds) * (odds if tile.eta[i] > 0 else 1)
        for i in range(n):
            out[i] = log_rising(a[i], y[i]) - out[i]
        for i in range(n):
            out[i] += log_rising(b[i], trials[i] - y[i])
        if derivatives:
            for i in range(n):
                a_derivative[i] = a[i] * log_rising_derivative(a[i], y[i])
            for i in range(n):
                b_derivative[i] = b[i] * log_rising_derivative(b[i], trials[i] - y[i])
            for i in range(n):
                da, db = a_derivative[i], b_derivative[i]
                derivatives[i] = (b[i] * da - a[i] * db) / precision
                derivatives[TILE_ROWS + i] = (
                    da + db - precision * log_rising_derivative(precision, trials[i])
                )


def sum_probabilities(
    const double[::1] y, const double[::1] trials, const double[:, ::1] a, const double[:, ::1] b
):
    """P(count <= y) as (row, draw), for the beta distribution's shapes (row, draw)."""
    cdef double[:, ::1] out = np.zeros((a.shape[0], a.shape[1]))
    cdef double[::1] term = np.empty(a.shape[1])
    cdef Py_ssize_t row, i, count = a.shape[1]
    cdef double k, n, factor
    with nogil:
        for row in range(a.shape[0]):
            k, n = 0, trials[row]
            for i in range(count):
                term[i] = log_rising(b[row, i], n)
            for i in range(count):
                term[i] = exp_negative(term[i] - log_rising(a[row, i] + b[row, i], n))
            while k <= y[row]:
                factor = (n - k) / (k + 1)
                for i in range(count):
                    out[row, i] += term[i]
                    term[i] *= factor * (a[row, i] + k) / (b[row, i] + (n - k - 1))
                k += 1
    return out.base
