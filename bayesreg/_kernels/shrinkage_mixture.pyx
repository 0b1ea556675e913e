"""Every shrinkage prior as a normal scale mixture, and the updates of its scales.

Coefficient i, minus its loc, is `delta` ~ Normal(0, 1 / precision), where

    precision = 1 / variance + slab_precision / slab^2,    variance = (scale * global * local)^2.

A scale drawn given its coefficient alone mixes slowly where the likelihood is weak, so each is also
updated jointly with its coefficients.
"""

from libc.math cimport INFINITY, M_PI, NAN, exp, fabs, log, log1p, sqrt

import numpy as np
from scipy.special import gammaln

from bayesreg._kernels.cached_likelihood cimport CachedLikelihood
from bayesreg._kernels.random cimport (
    bitgen_t, chisquare, exponential, inverse_gaussian, normal, uniform
)
from bayesreg._kernels.scale_prior cimport ScalePrior, log_prior
from bayesreg._kernels.slice cimport slice_step

cdef double MAX_VARIANCE = 1e100  # of a squared scale or its inverse, so that no product overflows
cdef double MAX_LOG_SCALE = 115


cdef struct LogSum:
    # A sum of logs of numbers >= 1, computed as a few logs of long products.
    double total
    double product


cdef inline void add_log(LogSum* logs, double factor) noexcept nogil:
    logs.product *= factor
    if logs.product > MAX_VARIANCE:
        logs.total += log(logs.product)
        logs.product = 1


cdef inline double get_total(const LogSum* logs) noexcept nogil:
    return logs.total + log(logs.product)


cdef inline bint in_range(double squared) noexcept nogil:
    return squared < MAX_VARIANCE and squared * MAX_VARIANCE > 1


cdef inline double draw_cauchy_squared(bitgen_t* rng) noexcept nogil:
    cdef double ratio = normal(rng) / normal(rng)
    return ratio * ratio


cdef ScalePrior read_prior(const double[:, ::1] coefficients):
    return (<const ScalePrior*> &coefficients[0, 0])[0]


cdef double global_callback(void* mixture, double t) noexcept nogil:
    return (<ScaleMixture> mixture).global_log_density(t)


cdef double slab_callback(void* mixture, double log_slab) noexcept nogil:
    return (<ScaleMixture> mixture).slab_log_density(log_slab)


cdef class ScaleMixture:
    """One chain's scales, for the entries `index` of `dim` coefficients.

    A scale whose prior is None is fixed at one. It records the sampled ones, and then, for a
    horseshoe, the local scales.
    """

    def __init__(
        self, int kind, Py_ssize_t dim, index, loc, scale, df, slab_precision, global_prior,
        slab_prior, double log_global,
    ):
        self.kind, self.dim, self.index, self.size = <MixingKind> kind, dim, index, len(index)
        self.loc, self.scale_squared, self.df = loc, scale * scale, df
        self.log_constant = df / 2 * np.log(df / 2) - gammaln(df / 2)
        self.slab_precision, self.has_slab = slab_precision, slab_precision.any()
        self.has_global, self.samples_slab = global_prior is not None, slab_prior is not None
        if self.has_global:
            self.global_prior = read_prior(global_prior)
        if self.samples_slab:
            self.slab_prior = read_prior(slab_prior)
        self.set_global(log_global if self.has_global else 0)
        self.log_slab, self.slab_factor = 0, 1
        self.local, self.signal = np.ones((2, self.size))
        self.direction, self.centered = np.zeros(dim), np.zeros(self.size, np.uint8)
        self.n_recorded = self.has_global + self.samples_slab + self.size * (kind == HORSESHOE)

    cdef void attach(self, bitgen_t* rng, CachedLikelihood likelihood, double* theta) noexcept:
        self.rng, self.likelihood, self.theta = rng, likelihood, theta

    cdef void set_global(self, double log_global) noexcept nogil:
        self.log_global, self.global_squared = log_global, exp(2 * log_global)

    cdef double get_variance(self, Py_ssize_t i) noexcept nogil:
        return self.scale_squared[i] * self.global_squared * self.local[i]

    cdef double get_precision(self, Py_ssize_t i) noexcept nogil:
        return 1 / self.get_variance(i) + self.slab_precision[i] * self.slab_factor

    cdef void sweep(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double curvature, local, odds, value
        for i in range(self.size):
            curvature = self.likelihood.get_curvature(self.index[i])
            local = self.propose_local(i, curvature, &odds)
            if in_range(local):
                self.update_pair(i, curvature, local, odds)
            if self.kind != RIDGE:
                if curvature * self.get_variance(i) > 1:  # here most proposed scales are rejected
                    self.update_pair(i, curvature, self.local[i], 1)
                self.draw_local(i)
        if self.has_global:
            self.update_global(True)
        if self.samples_slab:
            value = self.slab_log_density(self.log_slab)
            value = slice_step(self.rng, slab_callback, <void*> self, self.log_slab, &value, 1)
            self.log_slab, self.slab_factor = value, exp(-2 * value)

    cdef void rescale(self) noexcept nogil:
        # Under separation only the prior's tail bounds the coefficients, so they need
        # multiplicative updates.
        cdef Py_ssize_t i
        if self.kind == STUDENT or self.kind == HORSESHOE:
            for i in range(self.size):
                self.rescale_pair(i)
        if self.has_global:
            self.update_global(False)

    cdef void record(self, double* out) noexcept nogil:
        cdef Py_ssize_t i, n_shared = self.has_global + self.samples_slab
        if self.has_global:
            out[0] = sqrt(self.global_squared)
        if self.samples_slab:
            out[n_shared - 1] = exp(self.log_slab)
        for i in range(self.n_recorded - n_shared):
            out[n_shared + i] = sqrt(self.local[i])

    cdef double log_mixing(self, Py_ssize_t i, double local) noexcept nogil:
        # The prior density of log(local), for the two with heavy tails.
        if self.kind == STUDENT:
            return -0.5 * self.df[i] * (log(local) + 1 / local)
        return 0.5 * log(local) - log1p(local)

    cdef double log_slab_factor(self, Py_ssize_t i, double delta, double variance) noexcept nogil:
        # The log of the factor by which the slab multiplies Normal(delta | 0, variance).
        cdef double precision = self.slab_precision[i] * self.slab_factor
        return 0.5 * (log1p(variance * precision) - precision * delta * delta) if precision else 0

    cdef double propose_local(self, Py_ssize_t i, double curvature, double* odds) noexcept nogil:
        # An independent proposal. `odds` gets its ratio of prior to proposal density, over that
        # of the current value.
        cdef double old = self.local[i], new, data_scale
        cdef bint is_defensive
        odds[0] = 1
        if self.kind == RIDGE:
            return 1
        if self.kind == LAPLACE:
            return 2 * exponential(self.rng)
        # A defensive mixture: with probability 1/2, a half-Cauchy at the likelihood's scale, where
        # the tail of a narrow prior may hold a second mode.
        data_scale = 4 / (curvature * self.scale_squared[i] * self.global_squared)
        is_defensive = 1 < data_scale < MAX_VARIANCE
        if is_defensive and uniform(self.rng) < 0.5:
            new = data_scale * draw_cauchy_squared(self.rng)
        elif self.kind == STUDENT:
            new = self.df[i] / chisquare(self.rng, self.df[i])
        else:
            new = draw_cauchy_squared(self.rng)
        if is_defensive:
            odds[0] = 1 + self.compute_proposal_ratio(i, old, data_scale)
            odds[0] /= 1 + self.compute_proposal_ratio(i, new, data_scale)
        return new

    cdef double compute_proposal_ratio(
        self, Py_ssize_t i, double local, double data_scale
    ) noexcept nogil:
        # That half-Cauchy's density over the prior's. NaN, which rejects the move in both
        # directions, where the prior's underflows.
        if self.kind == HORSESHOE:
            return sqrt(data_scale) * (1 + local) / (data_scale + local)
        cdef double log_density = self.log_mixing(i, local) + self.log_constant[i]
        if not log_density > -300:
            return NAN
        return sqrt(data_scale * local) / (M_PI * (data_scale + local) * exp(log_density))

    cdef void update_pair(
        self, Py_ssize_t i, double curvature, double local, double odds
    ) noexcept nogil:
        # Metropolis-Hastings for a local scale and its coefficient. The proposal uses the
        # likelihood's quadratic approximation, which is exact for Gaussian noise.
        cdef Py_ssize_t j = self.index[i]
        cdef double delta = self.theta[j] - self.loc[i], old = self.get_precision(i)
        cdef double new = (
            1 / (self.scale_squared[i] * self.global_squared * local)
            + self.slab_precision[i] * self.slab_factor
        )
        cdef double noise = normal(self.rng), gradient = 0
        cdef double new_delta = (
            self.likelihood.get_gradient(j) + curvature * delta + noise * sqrt(curvature + new)
        ) / (curvature + new)
        cdef double log_ratio = self.likelihood.propose_coordinate(j, new_delta - delta, &gradient)
        cdef double reverse = curvature * (delta - new_delta) + old * delta - gradient
        log_ratio += 0.5 * (
            old * delta * delta - new * new_delta * new_delta + noise * noise
            - reverse * reverse / (curvature + old)
        )
        odds *= sqrt(new / (curvature + new) * ((curvature + old) / old))
        if uniform(self.rng) < odds * exp(log_ratio):
            self.likelihood.accept_coordinate(j, new_delta - delta)
            self.theta[j], self.local[i] = self.loc[i] + new_delta, local

    cdef void rescale_pair(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t j = self.index[i]
        cdef double variance = self.get_variance(i), curvature = self.likelihood.get_curvature(j)
        cdef double gradient = 0
        if not curvature * variance > 1:
            return
        cdef double delta = self.theta[j] - self.loc[i], factor = exp(normal(self.rng))
        cdef double local = self.local[i] * factor * factor
        if not (curvature * variance * factor * factor > 1 and in_range(local)):
            return
        self.likelihood.get_gradient(j)
        cdef double log_ratio = (
            self.likelihood.propose_coordinate(j, (factor - 1) * delta, &gradient)
            + self.log_mixing(i, local) - self.log_mixing(i, self.local[i])
            + self.log_slab_factor(i, factor * delta, factor * factor * variance)
            - self.log_slab_factor(i, delta, variance)
        )
        if log_ratio > -exponential(self.rng):
            self.likelihood.accept_coordinate(j, (factor - 1) * delta)
            self.theta[j], self.local[i] = self.loc[i] + factor * delta, local

    cdef void draw_local(self, Py_ssize_t i) noexcept nogil:
        # Given the coefficient: Park and Casella (2008), and Makalic and Schmidt (2016).
        cdef double delta = self.theta[self.index[i]] - self.loc[i], old = self.local[i], new, slab
        cdef double base_variance = self.scale_squared[i] * self.global_squared
        cdef double square = delta * delta / base_variance
        if self.kind == LAPLACE:
            if square < 1e-12:  # the variate would lose precision; `update_pair` covers this case
                return
            new = 1 / inverse_gaussian(self.rng, 1 / sqrt(square), 1)
        elif self.kind == STUDENT:
            new = (self.df[i] + square) / chisquare(self.rng, self.df[i] + 1)
        else:
            new = (0.5 * square + exponential(self.rng) * old / (1 + old)) / exponential(self.rng)
            if self.has_slab:
                slab = base_variance * self.slab_precision[i] * self.slab_factor
                if uniform(self.rng) ** 2 * (1 + slab * old) > 1 + slab * new:
                    return
        if in_range(new):
            self.local[i] = new

    cdef void update_global(self, bint by_signal) noexcept nogil:
        # Multiplies the global scale by exp(t). Centered coefficients stay fixed (a horseshoe's
        # local scale compensates), and non-centered ones are multiplied too. Which are centered is
        # an auxiliary draw, with the odds `signal`.
        cdef Py_ssize_t i, j
        cdef double log_density, t, factor, curvature
        for i in range(self.size):
            j = self.index[i]
            curvature = self.likelihood.get_curvature(j)
            self.signal[i] = curvature * self.get_variance(i) if by_signal else 0
            self.centered[i] = uniform(self.rng) * (1 + self.signal[i]) > 1
            self.direction[j] = 0 if self.centered[i] else self.theta[j] - self.loc[i]
        self.likelihood.set_direction(&self.direction[0])
        log_density = self.global_log_density(0)
        t = slice_step(self.rng, global_callback, <void*> self, 0, &log_density, 1)
        factor = exp(t)
        self.likelihood.apply_step(factor - 1)
        self.set_global(self.log_global + t)
        for i in range(self.size):
            j = self.index[i]
            if not self.centered[i]:
                self.theta[j] = self.loc[i] + factor * self.direction[j]
            elif self.kind == HORSESHOE:
                self.local[i] /= factor * factor

    cdef double global_log_density(self, double t) noexcept nogil:
        cdef Py_ssize_t i
        cdef double factor = exp(t), squared = factor * factor, value = 0, delta, slab, change
        cdef LogSum denominator = LogSum(0, 1), numerator = LogSum(0, 1)
        if fabs(self.log_global + t) > MAX_LOG_SCALE:
            return -INFINITY
        for i in range(self.size):
            if self.centered[i] and self.kind == HORSESHOE:
                value -= t
                add_log(&denominator, 1 + self.local[i] / squared)
                continue
            add_log(&denominator, 1 + squared * self.signal[i])
            if self.centered[i]:
                delta = self.theta[self.index[i]] - self.loc[i]
                value += t - 0.5 * delta * delta / (squared * self.get_variance(i))
            elif self.has_slab:
                delta = self.direction[self.index[i]]
                slab = squared * self.slab_precision[i] * self.slab_factor
                value -= 0.5 * slab * delta * delta
                add_log(&numerator, 1 + slab * self.get_variance(i))
        change = self.likelihood.evaluate_step(factor - 1)
        value += 0.5 * get_total(&numerator) - get_total(&denominator) + change
        return value + log_prior(&self.global_prior, self.log_global + t)

    cdef double slab_log_density(self, double log_slab) noexcept nogil:
        cdef Py_ssize_t i
        cdef double factor = exp(-2 * log_slab), squares = 0, delta
        cdef LogSum numerator = LogSum(0, 1)
        if fabs(log_slab) > MAX_LOG_SCALE:
            return -INFINITY
        for i in range(self.size):
            delta = self.theta[self.index[i]] - self.loc[i]
            squares += self.slab_precision[i] * delta * delta
            add_log(&numerator, 1 + factor * self.slab_precision[i] * self.get_variance(i))
        cdef double value = 0.5 * (get_total(&numerator) - factor * squares)
        return value + log_prior(&self.slab_prior, log_slab)
