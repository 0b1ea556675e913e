"""Rank-normalised split R-hat and effective sample sizes (Vehtari et al., 2021)."""

from libc.math cimport NAN, fabs, fmax, fmin, isfinite, log10, sqrt
from libc.stdint cimport uint64_t

import numpy as np
from scipy.special import ndtri

from bayesreg._kernels.linalg cimport dot
from bayesreg._kernels.simd.vectormath cimport from_bits, to_bits


cdef enum:
    BLOCK_PARAMETERS = 16  # parameters gathered at a time, to read whole cache lines
    MAX_LAG = 4096


cdef class SplitChains:
    """One parameter's draws, with each chain split in half."""

    cdef Py_ssize_t count, length, size
    cdef uint64_t index_mask
    cdef double[::1] series, ones, normal_scores, distances
    cdef Py_ssize_t[::1] order
    cdef double within, total  # the within-chain variance W, and the pooled estimate var+

    def __init__(self, Py_ssize_t count, Py_ssize_t length):
        self.count, self.length, self.size = count, length, count * length
        self.index_mask = (1 << int(self.size).bit_length()) - 1
        self.series, self.distances = np.empty(self.size), np.empty(self.size)
        self.order = np.empty(self.size, np.intp)
        self.ones = np.ones(length)
        # Normal scores by twice the rank, as ties have half ranks.
        lower = ndtri((0.5 * np.arange(self.size) + 0.625) / (self.size + 0.25))
        self.normal_scores = np.concatenate([lower, -lower[:self.size - 1][::-1]])

    cdef void center(self) noexcept nogil:
        # Subtracts each split chain's mean from `series`, and sets the two variances.
        cdef Py_ssize_t half, i, n = self.length
        cdef double mean, grand_mean = 0, between = 0, deviation
        cdef double* x
        for half in range(self.count):
            x = &self.series[half * n]
            mean = dot(n, x, &self.ones[0]) / n
            for i in range(n):
                x[i] -= mean
            deviation = mean - grand_mean
            grand_mean += deviation / (half + 1)
            between += deviation * (mean - grand_mean)
        self.within = self.compute_autocovariance(0) * n / (n - 1)
        self.total = self.within * (n - 1) / n + between / (self.count - 1)

    cdef double compute_autocovariance(self, Py_ssize_t lag) noexcept nogil:
        cdef Py_ssize_t half, n = self.length
        cdef double total = 0
        for half in range(self.count):
            total += dot(n - lag, &self.series[half * n], &self.series[half * n + lag])
        return total / self.size

    cdef double compute_correlation(self, Py_ssize_t lag) noexcept nogil:
        return 1 - (self.within - self.compute_autocovariance(lag)) / self.total

    cdef double compute_rhat(self) noexcept nogil:
        self.center()
        return sqrt(self.total / self.within)

    cdef double compute_ess(self) noexcept nogil:
        # Geyer's initial monotone sequence, on the centred series.
        cdef double even = 1, pair = 1 + self.compute_correlation(1), min_pair = pair, tau = -1
        cdef Py_ssize_t lag = 2
        if not self.total > 0:
            return self.size
        while lag < min(self.length - 2, MAX_LAG) and pair > 0:
            min_pair = fmin(min_pair, pair)
            tau += 2 * min_pair
            even = self.compute_correlation(lag)
            pair = even + self.compute_correlation(lag + 1)
            lag += 2
        if even > 0 or pair >= 0:
            tau += even
        return self.size / fmax(tau, 1 / log10(<double> self.size))

    cdef void rank_normalize(self, const double* values, const Py_ssize_t* order) noexcept nogil:
        # Puts the normal score of the sorted values[i] at series[order[i]].
        cdef Py_ssize_t start = 0, last, i
        while start < self.size:
            last = start
            while last + 1 < self.size and values[last + 1] == values[start]:
                last += 1
            for i in range(start, last + 1):
                self.series[order[i]] = self.normal_scores[start + last]
            start = last + 1

    cdef double compute_tail_ess(self, const double* values, double prob) noexcept nogil:
        cdef Py_ssize_t i, last = <Py_ssize_t> (prob * (self.size - 1))
        while last + 1 < self.size and values[last + 1] == values[last]:
            last += 1
        # An indicator and its complement have one ESS, so set the rarer one.
        self.series[:] = 0
        for i in range(0 if prob < 0.5 else last + 1, last + 1 if prob < 0.5 else self.size):
            self.series[self.order[i]] = 1
        self.center()
        return self.compute_ess()

    cdef double compute_folded_rhat(self, const double* values, Py_ssize_t* order) noexcept nogil:
        # Distances from the median come out sorted by merging its two sides.
        cdef Py_ssize_t i, above = self.size // 2, below = above - 1, index
        cdef double median = 0.5 * (values[below] + values[above])
        cdef bint take_below
        for i in range(self.size):
            if below < 0 or above == self.size:
                take_below = below >= 0
            else:
                take_below = median - values[below] < values[above] - median
            index = above + take_below * (below - above)
            below -= take_below
            above += 1 - take_below
            self.distances[i] = fabs(values[index] - median)
            order[i] = self.order[index]
        self.rank_normalize(&self.distances[0], order)
        return self.compute_rhat()

    cdef void diagnose(self, double* keys, Py_ssize_t* scratch, double* out) noexcept nogil:
        cdef Py_ssize_t i
        cdef uint64_t mask = self.index_mask
        cdef Py_ssize_t* order = &self.order[0]
        for i in range(self.size):
            order[i] = to_bits(keys[i]) & mask
            keys[i] = from_bits(to_bits(keys[i]) & ~mask)
        if keys[0] == keys[self.size - 1]:
            return
        self.rank_normalize(keys, order)
        out[0] = self.compute_rhat()
        out[1] = self.compute_ess()
        out[0] = fmax(out[0], self.compute_folded_rhat(keys, scratch))
        out[2] = fmin(self.compute_tail_ess(keys, 0.05), self.compute_tail_ess(keys, 0.95))


cdef void gather_draws(
    const double[:, :, :] draws, Py_ssize_t start, double[:, ::1] out
) noexcept nogil:
    # Row j of `out` gets parameter start + j, without the middle draw of an odd chain.
    cdef Py_ssize_t chain, i, j, n = draws.shape[1], half = n // 2, index = 0
    for chain in range(draws.shape[0]):
        for i in range(n):
            if i != half or n % 2 == 0:
                for j in range(out.shape[0]):
                    out[j, index] = draws[chain, i, start + j]
                index += 1


cdef void make_keys(double* x, Py_ssize_t size, uint64_t mask) noexcept nogil:
    # With its index in the lowest bits of each value, a plain sort does the work of an argsort
    # several times faster. Subtracting a median of three first preserves precision.
    cdef Py_ssize_t i
    cdef double a = x[0], b = x[size // 2], c = x[size - 1]
    cdef double pivot = fmax(fmin(a, b), fmin(fmax(a, b), c))
    cdef uint64_t is_finite = True
    for i in range(size):
        is_finite &= isfinite(x[i]) != 0
    for i in range(size):
        x[i] = from_bits((to_bits(x[i] - pivot if is_finite else 0) & ~mask) | <uint64_t> i)


def compute_rank_diagnostics(const double[:, :, :] draws):
    """R-hat, bulk ESS and tail ESS, each of shape (parameter,), for (chain, draw, parameter).

    All are NaN for a parameter that is constant or not finite, and under four draws a chain.
    """
    cdef Py_ssize_t j, start, n_parameters = draws.shape[2]
    cdef double[:, ::1] out = np.full((n_parameters, 3), NAN), keys
    if draws.shape[1] < 4:
        return out.base.T
    cdef SplitChains chains = SplitChains(2 * draws.shape[0], draws.shape[1] // 2)
    cdef Py_ssize_t[::1] scratch = np.empty(chains.size, np.intp)
    block = np.empty((min(n_parameters, BLOCK_PARAMETERS), chains.size))
    for start in range(0, n_parameters, BLOCK_PARAMETERS):
        keys = active = block[:n_parameters - start]
        with nogil:
            gather_draws(draws, start, keys)
            for j in range(keys.shape[0]):
                make_keys(&keys[j, 0], chains.size, chains.index_mask)
        active.sort()
        with nogil:
            for j in range(keys.shape[0]):
                chains.diagnose(&keys[j, 0], &scratch[0], &out[start + j, 0])
    return out.base.T


def compute_mean_ess(const double[:, :, :] draws):
    """The effective sample size of each parameter's mean, for (chain, draw, parameter)."""
    cdef double[::1] out = np.full(draws.shape[2], NAN)
    cdef Py_ssize_t j
    if draws.shape[1] < 4:
        return out.base
    cdef SplitChains chains = SplitChains(2 * draws.shape[0], draws.shape[1] // 2)
    cdef double[:, ::1] series = chains.series.base[None]
    with nogil:
        for j in range(draws.shape[2]):
            gather_draws(draws, j, series)
            chains.center()
            out[j] = chains.compute_ess()
    return out.base
