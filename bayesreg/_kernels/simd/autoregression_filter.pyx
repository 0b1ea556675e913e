"""One-step-ahead forecasts of an autoregression whose series has missing values."""

from libc.math cimport M_PI, isnan, sqrt

import numpy as np

from bayesreg._kernels.simd.vectormath cimport log

# Clips an explosive draw's forecast, so that its square is finite.
cdef const double MAX_FORECAST = 1e140

cdef enum:
    LANES = 32  # the draws that the filter advances together, in vector registers


cdef inline double clip(double value, double limit) noexcept nogil:
    # NaN, which follows an overflow, becomes `limit`.
    value = value if value < limit else limit
    return value if value > -limit else -limit


cdef inline void add_products(double* out, const double* x, const double* y) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(LANES):
        out[lane] += x[lane] * y[lane]


cdef inline void set_products(double* out, const double* x, const double* y) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(LANES):
        out[lane] = x[lane] * y[lane]


cdef inline void fill_lanes(double* out, double value) noexcept nogil:
    cdef Py_ssize_t lane
    for lane in range(LANES):
        out[lane] = value


cdef class OneStepFilter:
    """The Kalman filter whose state is the missing values among the last `order` periods.

    The state is missing[start:stop], in a ring buffer, with covariances in units of sigma^2. The
    last axis of each array is the lane.
    """

    cdef const double[::1] y
    cdef const Py_ssize_t[::1] lags, periods, missing, slots
    cdef const unsigned char[::1] is_lag
    cdef Py_ssize_t order, end, start, stop
    cdef double initial_mean, initial_sd
    cdef double[:, ::1] ar, state, cross, responses, forecasts, means, sds
    cdef double[:, :, ::1] cov
    cdef double[LANES] sigma, mean, variance, innovation_variance
    cdef Py_ssize_t[LANES] draws
    cdef (double*)[LANES] lane_means

    def __init__(self, y, lags, periods, double initial_mean, double initial_sd):
        """`lags` and `periods` increase. `periods` has every row whose y or lagged y is NaN."""
        self.y, self.lags, self.periods, self.order = y, lags, periods, lags[len(lags) - 1]
        self.initial_mean, self.initial_sd = initial_mean, initial_sd
        self.end = max(np.flatnonzero(y == y).max(initial=0) + 1, self.order)
        self.missing = missing = np.flatnonzero(np.isnan(y[:self.end]))
        indices = np.arange(len(missing))
        size = 1 + np.max(indices - missing.searchsorted(missing - self.order), initial=0)
        self.slots, self.cov = indices % size, np.empty((size, size, LANES))
        self.state, self.cross = np.empty((2, size, LANES))
        self.responses, self.forecasts = np.empty((2, len(y) - self.end + 1, LANES))
        self.ar = np.zeros((self.order + 1, LANES))
        self.is_lag = np.bincount(lags).astype(np.uint8)

    def run(self, const double[:, ::1] ar, const double[::1] sigma, double[:, ::1] means):
        """Return the sds (draw, row) of `periods`, each given the observed y before it.

        `means` holds their means with 0 for every NaN in y, and is corrected in place.
        """
        self.means, self.sds = means, np.empty_like(means)
        self.filter_draws(ar, sigma, False)
        return self.sds.base

    def score(self, const double[:, ::1] ar, const double[::1] sigma, double[:, ::1] means):
        """As `run`, but overwrite `means` with the log densities of y, where it is observed."""
        self.means = means
        self.filter_draws(ar, sigma, True)

    cdef void filter_draws(self, const double[:, ::1] ar, const double[::1] sigma, bint is_scoring):
        cdef Py_ssize_t block, lane, k, row
        with nogil:
            for block in range((ar.shape[0] + LANES - 1) // LANES):
                for lane in range(LANES):  # spare lanes repeat the last draw
                    self.draws[lane] = min(block * LANES + lane, ar.shape[0] - 1)
                    self.lane_means[lane] = &self.means[self.draws[lane], 0]
                    self.sigma[lane] = sigma[self.draws[lane]]
                    for k in range(ar.shape[1]):
                        self.ar[self.lags[k], lane] = ar[self.draws[lane], k]
                self.reset_state()
                for row in range(self.periods.shape[0]):
                    self.begin_row(row)
                    if self.periods[row] < self.end:
                        self.filter_period(self.periods[row])
                    else:
                        self.forecast_period(self.periods[row] - self.end)
                    if not is_scoring:
                        self.write_moments(row)
                    elif not isnan(self.y[self.periods[row]]):
                        self.write_log_densities(row)

    cdef void reset_state(self) noexcept nogil:
        cdef Py_ssize_t i, lane
        self.start = self.stop = 0
        for i in range(self.cross.shape[0]):
            fill_lanes(&self.cross[i, 0], 0)
        while self.stop < self.missing.shape[0] and self.missing[self.stop] < self.order:
            for lane in range(LANES):
                self.mean[lane] = self.initial_mean
                self.variance[lane] = (self.initial_sd / self.sigma[lane]) ** 2
            self.append_state()

    cdef inline void begin_row(self, Py_ssize_t row) noexcept nogil:
        # Adds the state's part of the mean.
        cdef Py_ssize_t i, lane, t = self.periods[row]
        while self.start < self.stop and self.missing[self.start] < min(t, self.end) - self.order:
            self.start += 1
        for lane in range(LANES):
            self.mean[lane] = self.lane_means[lane][row]
        fill_lanes(self.variance, 1)
        for i in range(self.start, self.stop):
            if t - self.missing[i] <= self.order and self.is_lag[t - self.missing[i]]:
                add_products(
                    self.mean, &self.ar[t - self.missing[i], 0], &self.state[self.slots[i], 0]
                )

    cdef inline void write_log_densities(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t lane
        cdef double variance, error, value = self.y[self.periods[row]]
        cdef double[LANES] values, variances
        for lane in range(LANES):
            variance = 1 if self.variance[lane] < 1 else self.variance[lane]
            variance = clip(self.sigma[lane] ** 2 * variance, MAX_FORECAST * MAX_FORECAST)
            error = value - clip(self.mean[lane], MAX_FORECAST)
            values[lane], variances[lane] = error * error / variance, 2 * M_PI * variance
        for lane in range(LANES):  # shorter dependency chains than in one loop
            values[lane] = -0.5 * (log(variances[lane]) + values[lane])
        for lane in range(LANES):
            self.lane_means[lane][row] = values[lane]

    cdef inline void write_moments(self, Py_ssize_t row) noexcept nogil:
        cdef Py_ssize_t lane
        cdef double[LANES] means, sds
        for lane in range(LANES):
            means[lane] = clip(self.mean[lane], MAX_FORECAST)
            sds[lane] = sqrt(1 if self.variance[lane] < 1 else self.variance[lane])
            sds[lane] = clip(self.sigma[lane] * sds[lane], MAX_FORECAST)
        for lane in range(LANES):
            self.lane_means[lane][row] = means[lane]
            self.sds[self.draws[lane], row] = sds[lane]

    cdef inline void filter_period(self, Py_ssize_t t) noexcept nogil:
        cdef Py_ssize_t i, j, a, b, lane
        cdef double[LANES] gain, error, precision
        cdef double value = self.y[t]
        cdef const double* ar
        cdef bint is_informative = False
        for j in range(self.start, self.stop):
            if self.is_lag[t - self.missing[j]]:
                b, ar = self.slots[j], &self.ar[t - self.missing[j], 0]
                for i in range(self.start, self.stop):
                    a = self.slots[i]
                    if is_informative:
                        add_products(&self.cross[a, 0], &self.cov[b, a, 0], ar)
                    else:  # zeroing first compiles to a slow string instruction
                        set_products(&self.cross[a, 0], &self.cov[b, a, 0], ar)
                is_informative = True
        for i in range(self.start, self.stop):
            if not is_informative:
                fill_lanes(&self.cross[self.slots[i], 0], 0)
            elif self.is_lag[t - self.missing[i]]:
                add_products(
                    self.variance, &self.cross[self.slots[i], 0], &self.ar[t - self.missing[i], 0]
                )
        if isnan(value):
            self.append_state()
        elif is_informative:
            for lane in range(LANES):
                precision[lane], error[lane] = 1 / self.variance[lane], self.mean[lane] - value
            for i in range(self.start, self.stop):
                a = self.slots[i]
                for lane in range(LANES):
                    gain[lane] = -self.cross[a, lane] * precision[lane]
                add_products(&self.state[a, 0], gain, error)
                for j in range(self.start, self.stop):
                    b = self.slots[j]
                    add_products(&self.cov[a, b, 0], gain, &self.cross[b, 0])

    cdef void append_state(self) noexcept nogil:
        # The next missing value has `mean`, `variance`, and the covariances `cross` with the state.
        cdef Py_ssize_t i, a, lane, b = self.slots[self.stop]
        cdef double limit = MAX_FORECAST * MAX_FORECAST
        for i in range(self.start, self.stop):
            a = self.slots[i]
            for lane in range(LANES):
                self.cov[a, b, lane] = self.cov[b, a, lane] = clip(self.cross[a, lane], limit)
        for lane in range(LANES):
            self.state[b, lane] = clip(self.mean[lane], MAX_FORECAST)
            self.cov[b, b, lane] = clip(self.variance[lane], limit)
        self.stop += 1

    cdef inline void forecast_period(self, Py_ssize_t step) noexcept nogil:
        # After the last observation, the impulse responses give the variance in O(lags) a step.
        cdef Py_ssize_t i, j, lane, age
        cdef double[LANES] total
        fill_lanes(total, step == 0)
        self.add_lagged(total, &self.responses[0, 0], step, 1)
        self.add_lagged(self.mean, &self.forecasts[0, 0], step, 1)
        for lane in range(LANES):
            self.responses[step, lane] = total[lane] = clip(total[lane], MAX_FORECAST)
            self.forecasts[step, lane] = clip(self.mean[lane], MAX_FORECAST)
            self.variance[lane] = total[lane] ** 2 + (self.innovation_variance[lane] if step else 0)
            self.innovation_variance[lane] = self.variance[lane]
        for i in range(self.start, self.stop):  # `cross` holds the responses to the state
            age = self.end - self.missing[i]
            fill_lanes(&self.cross[self.slots[i], 0], 0)
            self.add_lagged(&self.cross[self.slots[i], 0], &self.responses[0, 0], step + age, age)
        for i in range(self.start, self.stop):
            fill_lanes(total, 0)
            for j in range(self.start, self.stop):
                add_products(
                    total, &self.cov[self.slots[i], self.slots[j], 0], &self.cross[self.slots[j], 0]
                )
            add_products(self.variance, total, &self.cross[self.slots[i], 0])

    cdef inline void add_lagged(
        self, double* out, const double* series, Py_ssize_t t, Py_ssize_t min_lag
    ) noexcept nogil:
        # Adds ar[lag] * series[t - lag] for the lags from `min_lag` to t.
        cdef Py_ssize_t k, lag, lane
        cdef const double* ar = &self.ar[0, 0]
        cdef double[LANES] sums
        fill_lanes(sums, 0)
        for k in range(self.lags.shape[0]):
            lag = self.lags[k]
            if lag > t:
                break
            if lag >= min_lag:
                for lane in range(LANES):
                    sums[lane] += ar[lag * LANES + lane] * series[(t - lag) * LANES + lane]
        for lane in range(LANES):
            out[lane] += sums[lane]
