"""An autoregression with missing values: their conditional distribution, and a Gibbs sampler.

`lags` is increasing, and the order is its last entry.
"""

from libc.math cimport NAN, exp, isnan, log, sqrt
from libc.string cimport memcpy

import numpy as np

from bayesreg._kernels.chain cimport Chain
from bayesreg._kernels.linalg cimport dot
from bayesreg._kernels.random cimport normal
from bayesreg._kernels.scale_conditional cimport draw_log_scale
from bayesreg._kernels.scale_prior cimport ScalePrior


cdef class MissingValues:
    """The normal distribution of the `missing` values given the parameters. It is not thread-safe.

    `y` is a copy of the series, with a current value in each of those periods. `periods` lists the
    rows that involve one. A missing value before the first row is Normal(`initial_mean`,
    `initial_sd`). The precision is banded (Rue, 2001).
    """

    cdef readonly object periods
    cdef readonly double[::1] y
    cdef const Py_ssize_t[::1] missing, offsets, band_starts, offset_starts, offset_stops
    cdef const Py_ssize_t[:, ::1] row_indices  # into `periods`, of each missing period + offset
    cdef double[::1] polynomial, gradient
    cdef double[:, ::1] band
    cdef Py_ssize_t order
    cdef double initial_mean, initial_sd

    def __init__(self, y, missing, lags, double initial_mean, double initial_sd):
        offsets, self.order = np.append(0, lags), lags[len(lags) - 1]
        periods = missing[:, None] + offsets
        is_involved = np.zeros(len(y) + self.order, bool)
        is_involved[periods] = True
        self.periods = self.order + np.flatnonzero(is_involved[self.order:len(y)])
        self.y, self.missing, self.offsets = np.array(y), missing, offsets
        self.row_indices = self.periods.searchsorted(periods)
        self.offset_starts = offsets.searchsorted(self.order - missing)
        self.offset_stops = offsets.searchsorted(len(y) - missing)
        self.band_starts = starts = find_band_starts(missing, offsets)
        self.band = np.zeros((len(missing), 1 + np.max(np.arange(len(missing)) - starts)))
        self.polynomial, self.gradient = np.zeros(2 * self.order + 1), np.empty(len(missing))
        self.initial_mean, self.initial_sd = initial_mean, initial_sd

    cdef double factorize(
        self, const double* ar, double sigma, const double* residuals
    ) noexcept nogil:
        # Sets band[i, i - j] to the Cholesky factor of sigma^2 times the precision, and whitens
        # `gradient`. Returns the log of the integral over the missing values, relative to the
        # rows' density at `y`; NaN if the precision is singular.
        cdef Py_ssize_t i, j, k, start, distance
        cdef double total, gradient, weight, deviation
        cdef double squares = 0, log_determinant = 0, product = 1
        cdef double* polynomial = &self.polynomial[0]
        polynomial[0] = 1
        for k in range(1, self.offsets.shape[0]):
            polynomial[self.offsets[k]] = -ar[k - 1]
        for i in range(self.missing.shape[0]):
            start, gradient, weight = self.band_starts[i], 0, 0
            if self.missing[i] < self.order:
                weight = (sigma / self.initial_sd) * (sigma / self.initial_sd)
                deviation = self.initial_mean - self.y[self.missing[i]]
                gradient = weight * deviation
                squares -= gradient * deviation
            for k in range(self.offset_starts[i], self.offset_stops[i]):
                gradient -= polynomial[self.offsets[k]] * residuals[self.row_indices[i, k]]
                weight += polynomial[self.offsets[k]] * polynomial[self.offsets[k]]
            for j in range(start, i):
                total, distance = 0, self.missing[i] - self.missing[j]
                for k in range(self.offset_starts[i], self.offset_stops[i]):
                    total += polynomial[self.offsets[k]] * polynomial[self.offsets[k] + distance]
                total -= dot(j - start, &self.band[i, i - j] + 1, &self.band[j, 0] + 1)
                self.band[i, i - j] = total = total / self.band[j, 0]
                gradient -= total * self.gradient[j]
                weight -= total * total
            if not weight > 0:
                return NAN
            self.band[i, 0] = sqrt(weight)
            self.gradient[i] = gradient = gradient / self.band[i, 0]
            squares += gradient * gradient
            product *= weight
            if not 1e-50 < product < 1e50:
                log_determinant, product = log_determinant + log(product), 1
        log_determinant += log(product)
        return self.missing.shape[0] * log(sigma) + (squares / sigma / sigma - log_determinant) / 2

    cdef void solve(self) noexcept nogil:
        # Converts `gradient` from whitened steps of the missing values to the steps themselves.
        cdef Py_ssize_t i, j
        for i in range(self.missing.shape[0] - 1, -1, -1):
            self.gradient[i] /= self.band[i, 0]
            for j in range(self.band_starts[i], i):
                self.gradient[j] -= self.band[i, i - j] * self.gradient[i]

    def integrate(
        self, const double[:, ::1] coefs, const double[::1] sigma, const double[:, ::1] residuals,
        double[:, ::1] values=None,
    ):
        """Return each draw's log integral over the missing values, relative to the density at `y`.

        `coefs` starts with the lags' coefficients, and `residuals` (draw, row) are those of
        `periods`. Standard normal `values` (draw, missing) become draws of the missing values.
        """
        cdef Py_ssize_t draw, i
        cdef double[::1] out = np.empty(coefs.shape[0])
        cdef bint has_values = values is not None
        with nogil:
            for draw in range(coefs.shape[0]):
                out[draw] = self.factorize(&coefs[draw, 0], sigma[draw], &residuals[draw, 0])
                if has_values:
                    for i in range(self.missing.shape[0]):
                        self.gradient[i] += sigma[draw] * values[draw, i]
                    self.solve()
                    for i in range(self.missing.shape[0]):
                        values[draw, i] = self.y[self.missing[i]] + self.gradient[i]
        return out.base


cdef find_band_starts(missing, offsets):
    # For each missing value, the first one that shares a row with it. The Cholesky factor of the
    # precision has no entry before that.
    cdef const Py_ssize_t[::1] periods = missing, lags = offsets
    cdef Py_ssize_t i, j, order = lags[lags.shape[0] - 1]
    cdef Py_ssize_t[::1] starts = missing.searchsorted(missing - order)
    cdef unsigned char[::1] is_coupled = np.zeros(order + 1, np.uint8)  # by distance
    for i in range(lags.shape[0]):
        for j in range(i + 1):
            is_coupled[lags[i] - lags[j]] = True
    for i in range(periods.shape[0]):
        while not is_coupled[periods[i] - periods[starts[i]]]:
            starts[i] += 1
    return starts.base


cdef class AutoregressionChain(Chain):
    """Draws in turn the coefficients, log sigma, and all missing values jointly.

    A row is (y[t - lag] for each lag, X[t], y[t]). `complete_factor` is the triangular factor of
    the rows with no missing value. `prior` has a row for each coefficient, with a residual that is
    standard normal. The chain updates `imputation.y`, and records the coefficients and log sigma.
    """

    cdef MissingValues imputation
    cdef Py_ssize_t dim
    cdef double[::1] coefs, row, residuals
    cdef const double[:, ::1] X, complete_factor, prior
    cdef const Py_ssize_t[::1] incomplete_periods
    cdef double[:, ::1] data_factor, posterior_factor
    cdef double log_sigma
    cdef ScalePrior sigma_prior

    def __init__(
        self, generator, MissingValues imputation, X, complete_factor, prior,
        const double[::1] sigma_prior, double log_sigma,
    ):
        self.dim = len(prior)
        super().__init__(generator, self.dim + 1)
        self.imputation, self.X, self.incomplete_periods = imputation, X, imputation.periods
        self.complete_factor, self.prior, self.log_sigma = complete_factor, prior, log_sigma
        self.coefs, self.row = np.full((2, self.dim + 1), -1.0)  # y's coefficient stays -1
        self.data_factor, self.posterior_factor = np.empty((2, self.dim + 1, self.dim + 1))
        self.residuals = np.empty(len(imputation.periods) + 1)
        self.sigma_prior = (<const ScalePrior*> &sigma_prior[0])[0]

    cdef int step(self) noexcept nogil:
        self.factorize_data()
        self.draw_coefs()
        self.draw_sigma()
        return self.draw_missing()

    cdef void record(self, double* out) noexcept nogil:
        memcpy(out, &self.coefs[0], self.dim * sizeof(double))
        out[self.dim] = self.log_sigma

    cdef void read_row(self, Py_ssize_t t) noexcept nogil:
        cdef Py_ssize_t j, lag_count = self.dim - self.X.shape[1]
        for j in range(lag_count):
            self.row[j] = self.imputation.y[t - self.imputation.offsets[j + 1]]
        for j in range(self.X.shape[1]):
            self.row[lag_count + j] = self.X[t, j]
        self.row[self.dim] = self.imputation.y[t]

    cdef void factorize_data(self) noexcept nogil:
        cdef Py_ssize_t i, size = self.dim + 1
        memcpy(&self.data_factor[0, 0], &self.complete_factor[0, 0], size * size * sizeof(double))
        for i in range(self.incomplete_periods.shape[0]):
            self.read_row(self.incomplete_periods[i])
            givens_update(size, &self.data_factor[0, 0], &self.row[0])

    cdef void draw_coefs(self) noexcept nogil:
        cdef Py_ssize_t i, j, size = self.dim + 1
        cdef double sigma = exp(self.log_sigma)
        memcpy(&self.posterior_factor[0, 0], &self.data_factor[0, 0], size * size * sizeof(double))
        for i in range(self.dim):
            for j in range(size):
                self.row[j] = sigma * self.prior[i, j]
            givens_update(size, &self.posterior_factor[0, 0], &self.row[0])
        for i in range(self.dim - 1, -1, -1):
            self.coefs[i] = (
                sigma * normal(self.rng)
                - dot(self.dim - i, &self.posterior_factor[i, i + 1], &self.coefs[i + 1])
            ) / self.posterior_factor[i, i]

    cdef void draw_sigma(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double value, rss = 0, n_rows = self.X.shape[0] - self.imputation.order
        for i in range(self.dim + 1):
            value = dot(self.dim + 1 - i, &self.data_factor[i, i], &self.coefs[i])
            rss += value * value
        self.log_sigma = draw_log_scale(
            self.rng, self.sigma_prior, n_rows, rss, self.log_sigma, 2 / sqrt(n_rows)
        )

    cdef int draw_missing(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double sigma = exp(self.log_sigma)
        for i in range(self.incomplete_periods.shape[0]):
            self.read_row(self.incomplete_periods[i])
            self.residuals[i] = -dot(self.dim + 1, &self.row[0], &self.coefs[0])
        if isnan(self.imputation.factorize(&self.coefs[0], sigma, &self.residuals[0])):
            return -1
        for i in range(self.imputation.missing.shape[0]):
            self.imputation.gradient[i] += sigma * normal(self.rng)
        self.imputation.solve()
        for i in range(self.imputation.missing.shape[0]):
            self.imputation.y[self.imputation.missing[i]] += self.imputation.gradient[i]
        return 0

    cdef int raise_failure(self) except -1:
        raise ValueError(
            "A run of missing values in `y` is too long: their precision matrix is numerically "
            "singular. Use fewer `lags`, or fit the periods after the longest run."
        )


cdef inline void givens_update(Py_ssize_t n, double* upper, double* row) noexcept nogil:
    # Adds `row`, which it overwrites, to the triangular factor `upper` (n, n) by Givens rotations.
    cdef Py_ssize_t i, j
    cdef double length, cosine, sine, old
    for i in range(n):
        length = sqrt(upper[i * n + i] * upper[i * n + i] + row[i] * row[i])
        if length:
            cosine, sine = upper[i * n + i] / length, row[i] / length
            for j in range(i, n):
                old = upper[i * n + j]
                upper[i * n + j] = cosine * old + sine * row[j]
                row[j] = cosine * row[j] - sine * old
