"""Gibbs sampling for the linear model under a shrinkage prior.

Coordinate sweeps update one coefficient at a time. Periodically, the global scale and sigma move
with all coefficients integrated out, and these are then drawn at once, as in the exact algorithm of
Johndrow, Orenstein and Bhattacharya (2020).
"""

from libc.math cimport INFINITY, exp, fabs, log, sqrt
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dsyrk

import numpy as np

from bayesreg._kernels.cached_likelihood cimport CachedLeastSquares, CachedLikelihood, CachedSum
from bayesreg._kernels.chain cimport Chain
from bayesreg._kernels.linalg cimport dot, gemv, solve_lower, solve_lower_transposed
from bayesreg._kernels.random cimport exponential, normal
from bayesreg._kernels.scale_conditional cimport draw_log_scale
from bayesreg._kernels.scale_prior cimport ScalePrior, log_prior
from bayesreg._kernels.shrinkage_mixture cimport RIDGE, ScaleMixture
from bayesreg._kernels.wishart cimport factorize


cdef enum:
    PANEL_COLUMNS = 128  # columns that are scaled at a time

cdef double MIN_RELATIVE_PIVOT = 1e-12  # squared, over its diagonal entry; less is rounding error


cdef class BlockSampler:
    """The normal distribution of all coefficients, given the scales."""

    cdef CachedLeastSquares data, gaussian_prior
    cdef ScaleMixture mixture
    cdef Py_ssize_t order
    cdef double[:, ::1] lower
    cdef double[::1] diagonal
    cdef bint updates_global

    def __init__(
        self, CachedLeastSquares data, CachedLeastSquares gaussian_prior, ScaleMixture mixture,
        Py_ssize_t order,
    ):
        self.data, self.gaussian_prior = data, gaussian_prior
        self.mixture, self.order = mixture, order
        self.lower, self.diagonal = np.zeros((order, order)), np.empty(order)
        self.updates_global = mixture.has_global

    cdef void update_scales(self) noexcept nogil:
        # Called after the local scales change.
        pass

    cdef double log_marginal(self, double log_sigma) noexcept nogil:
        # The log marginal likelihood, without its term -n log(sigma); -inf if ill-conditioned.
        return -INFINITY

    cdef void draw(self, double log_sigma, double* theta) noexcept nogil:
        # At the scales of the last `log_marginal`.
        pass

    cdef double factorize_lower(self) noexcept nogil:
        # Factors `lower` in place, and returns minus the log determinant of the factor.
        cdef Py_ssize_t i
        cdef double value = 0, pivot
        for i in range(self.order):
            self.diagonal[i] = self.lower[i, i]
        cdef int failed = factorize(self.order, &self.lower[0, 0])
        for i in range(self.order):
            pivot = self.lower[i, i]
            if failed or not pivot * pivot > MIN_RELATIVE_PIVOT * self.diagonal[i]:
                return -INFINITY
            value -= log(pivot)
        return value


cdef class PrecisionSampler(BlockSampler):
    """By the coefficients' precision matrix."""

    cdef const double[:, ::1] gram, prior_gram
    cdef const double[::1] natural_mean, prior_natural_mean
    cdef double[::1] mean

    def __init__(
        self, CachedLeastSquares data, CachedLeastSquares gaussian_prior, ScaleMixture mixture
    ):
        super().__init__(data, gaussian_prior, mixture, data.dim)
        columns, rows = np.asarray(data.columns), np.asarray(gaussian_prior.columns)
        self.gram, self.natural_mean = columns @ columns.T, columns @ data.target
        self.prior_gram, self.prior_natural_mean = rows @ rows.T, rows @ gaussian_prior.target
        self.mean = np.empty(data.dim)

    cdef double log_marginal(self, double log_sigma) noexcept nogil:
        cdef Py_ssize_t i, j
        cdef double weight = exp(-2 * log_sigma), value, precision, deviation
        for j in range(self.order):
            self.mean[j] = weight * self.natural_mean[j] + self.prior_natural_mean[j]
            for i in range(j + 1):
                self.lower[j, i] = weight * self.gram[j, i] + self.prior_gram[j, i]
        for i in range(self.mixture.size):
            j, precision = self.mixture.index[i], self.mixture.get_precision(i)
            self.lower[j, j] += precision
            self.mean[j] += precision * self.mixture.loc[i]
        value = self.factorize_lower()
        if value == -INFINITY:
            return value
        solve_lower(self.order, &self.lower[0, 0], &self.mean[0])
        solve_lower_transposed(self.order, &self.lower[0, 0], &self.mean[0])
        # From the residuals themselves: sums of squares would cancel near an exact fit.
        self.data.set_point(&self.mean[0])
        self.gaussian_prior.set_point(&self.mean[0])
        for i in range(self.mixture.size):
            precision = self.mixture.get_precision(i)
            deviation = self.mean[self.mixture.index[i]] - self.mixture.loc[i]
            value += 0.5 * (log(precision) - precision * deviation * deviation)
        return value - 0.5 * (weight * self.data.compute_rss() + self.gaussian_prior.compute_rss())

    cdef void draw(self, double log_sigma, double* theta) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.order):
            theta[j] = normal(self.mixture.rng)
        solve_lower_transposed(self.order, &self.lower[0, 0], theta)
        for j in range(self.order):
            theta[j] += self.mean[j]


cdef class CovarianceSampler(BlockSampler):
    """By the rows' covariance, in O(n^2 p) (Bhattacharya, Chakraborty and Mallick, 2016).

    Prior: intercept ~ Normal(center[0] - `reference` @ (coef - center), `intercept_sd`).
    """

    cdef bint has_intercept
    cdef double intercept_sd, gram_global
    cdef double[::1] reference, center, ones, residual, solved, gradient
    cdef double[:, ::1] gram, panel

    def __init__(
        self, CachedLeastSquares data, CachedLeastSquares gaussian_prior, ScaleMixture mixture
    ):
        super().__init__(data, gaussian_prior, mixture, data.n)
        self.updates_global &= not mixture.has_slab  # it would change the whole of `gram`
        self.has_intercept, self.intercept_sd, self.gram_global = data.dim > mixture.size, 0, 0
        columns, row = np.asarray(data.columns), np.asarray(gaussian_prior.columns)[:, 0]
        center, self.reference = np.zeros(data.dim), np.zeros(data.dim)
        center[data.dim - mixture.size:] = mixture.loc
        if self.has_intercept:
            self.intercept_sd, self.reference = 1 / row[0], row / row[0]
            center[0] = (gaussian_prior.target[0] - row @ center) / row[0]
        self.center, self.ones = center, columns[0] * self.has_intercept
        self.residual = np.asarray(data.target) - center @ columns
        self.gram, self.panel = np.zeros((data.n, data.n)), np.empty((PANEL_COLUMNS, data.n))
        self.solved, self.gradient = np.empty(data.n), np.empty(data.dim)

    cdef void update_scales(self) noexcept nogil:
        cdef int i, j, r, filled = 0, n = self.order
        cdef double sd, reference, one = 1, beta = 0
        cdef char triangle = b"U", no_transpose = b"N"
        if self.mixture.kind == RIDGE and self.gram_global:
            return
        self.gram_global = self.mixture.global_squared
        for i in range(self.mixture.size):
            j, sd = self.mixture.index[i], 1 / sqrt(self.mixture.get_precision(i))
            reference = self.reference[j]
            for r in range(n):
                self.panel[filled, r] = sd * (self.data.columns[j, r] - reference * self.ones[r])
            filled += 1
            if filled == PANEL_COLUMNS or i + 1 == self.mixture.size:
                dsyrk(
                    &triangle, &no_transpose, &n, &filled, &one, &self.panel[0, 0], &n, &beta,
                    &self.gram[0, 0], &n,
                )
                filled, beta = 0, 1

    cdef double log_marginal(self, double log_sigma) noexcept nogil:
        cdef Py_ssize_t i, j, n = self.order
        cdef double weight = exp(-2 * log_sigma), value, intercept_term
        cdef double factor = weight * self.mixture.global_squared / self.gram_global
        for j in range(n):
            intercept_term = weight * self.intercept_sd * self.intercept_sd * self.ones[j]
            for i in range(j + 1):
                self.lower[j, i] = factor * self.gram[j, i] + intercept_term * self.ones[i]
            self.lower[j, j] += 1
            self.solved[j] = self.residual[j]
        value = self.factorize_lower()
        if value == -INFINITY:
            return value
        solve_lower(n, &self.lower[0, 0], &self.solved[0])
        return value - 0.5 * weight * dot(n, &self.solved[0], &self.solved[0])

    cdef void draw(self, double log_sigma, double* theta) noexcept nogil:
        # A draw from the prior, corrected by the residual of the data that it simulates.
        cdef Py_ssize_t i, j, n = self.order, dim = self.data.dim
        cdef double sigma = exp(log_sigma), total, step
        cdef double* solved = &self.solved[0]
        if self.has_intercept:
            theta[0] = self.center[0] + self.intercept_sd * normal(self.mixture.rng)
        for i in range(self.mixture.size):
            j, step = self.mixture.index[i], normal(self.mixture.rng)
            step /= sqrt(self.mixture.get_precision(i))
            theta[j] = self.center[j] + step
            theta[0] -= self.reference[j] * step
        self.data.set_point(theta)
        for i in range(n):
            solved[i] = (self.data.residual[i] / sigma - normal(self.mixture.rng)) / sigma
        solve_lower(n, &self.lower[0, 0], solved)
        solve_lower_transposed(n, &self.lower[0, 0], solved)
        gemv(False, dim, n, &self.data.columns[0, 0], n, solved, 0, &self.gradient[0])
        total = dot(n, &self.ones[0], solved)
        theta[0] += self.intercept_sd * self.intercept_sd * total
        for i in range(self.mixture.size):
            j = self.mixture.index[i]
            step = (self.gradient[j] - self.reference[j] * total) / self.mixture.get_precision(i)
            theta[j] += step
            theta[0] -= self.reference[j] * step


cdef class ShrinkageLinearChain(Chain):
    """`data` holds weighted rows for `n` observations; `gaussian_prior` is the intercept's prior.

    It records the coefficients, log sigma and the mixture's scales. One step is one sweep, and
    every `period`-th has a joint draw.
    """

    cdef CachedLeastSquares data
    cdef CachedLikelihood cached
    cdef ScaleMixture mixture
    cdef BlockSampler block
    cdef ScalePrior sigma_prior
    cdef double[::1] theta
    cdef double n, log_sigma
    cdef double[2] step_sizes  # of the random walks of log sigma and of the log global scale
    cdef Py_ssize_t n_sweeps, n_joint, period
    cdef public bint adapting  # whether the random walks adapt their step sizes (warm-up only)

    def __init__(
        self, generator, CachedLeastSquares data, CachedLeastSquares gaussian_prior,
        ScaleMixture mixture, double n, const double[:, ::1] sigma_prior, start, Py_ssize_t period,
    ):
        super().__init__(generator, data.dim + 1 + mixture.n_recorded)
        self.data, self.cached, self.mixture = data, CachedSum(data, gaussian_prior), mixture
        self.n, self.sigma_prior = n, (<const ScalePrior*> &sigma_prior[0, 0])[0]
        self.theta, self.log_sigma, self.period = start[:data.dim].copy(), start[data.dim], period
        sampler_class = CovarianceSampler if data.dim > data.n else PrecisionSampler
        self.block = sampler_class(data, gaussian_prior, mixture)
        self.step_sizes[0], self.step_sizes[1] = 2 / sqrt(n), 0.5
        mixture.attach(self.rng, self.cached, &self.theta[0])

    cdef int step(self) noexcept nogil:
        if self.n_sweeps % self.period == 0:
            self.draw_jointly()
            self.cached.set_point(&self.theta[0])
        self.n_sweeps += 1
        self.data.precision = exp(-2 * self.log_sigma)
        self.mixture.sweep()
        self.draw_intercept()
        self.log_sigma = draw_log_scale(
            self.rng, self.sigma_prior, self.n, self.data.compute_rss(), self.log_sigma,
            3 / sqrt(self.n + 1),
        )
        return 0

    cdef void draw_intercept(self) noexcept nogil:
        cdef double curvature = self.cached.get_curvature(0), step
        if self.data.dim > self.mixture.size:
            step = (self.cached.get_gradient(0) + normal(self.rng) * sqrt(curvature)) / curvature
            self.cached.accept_coordinate(0, step)
            self.theta[0] += step

    cdef double log_posterior(self, const double* log_scales) noexcept nogil:
        # Of log sigma and the log global scale, which it sets.
        cdef double log_sigma = log_scales[0], log_global = log_scales[1], value
        self.mixture.set_global(log_global)
        if fabs(log_sigma) > 300 or fabs(log_global) > 100:
            return -INFINITY
        value = self.block.log_marginal(log_sigma) - self.n * log_sigma
        return value + log_prior(&self.sigma_prior, log_sigma) + (
            log_prior(&self.mixture.global_prior, log_global) if self.block.updates_global else 0
        )

    cdef void draw_jointly(self) noexcept nogil:
        # Scales at which the matrix can't be factored are neither left nor entered by this move,
        # which keeps it exact. The coordinate sweeps cover those scales.
        cdef double[2] log_scales = [self.log_sigma, self.mixture.log_global]
        cdef double log_density, proposed, old
        cdef bint accepted = True
        cdef int k, iteration, n_scales = 1 + self.block.updates_global
        self.block.update_scales()
        log_density = self.log_posterior(log_scales)
        if not log_density > -INFINITY:
            return
        self.n_joint += 1
        # The wider X is, the less a factorisation costs beside `update_scales`.
        for iteration in range(n_scales * min(1 + self.data.dim // self.data.n, 5)):
            k = iteration % n_scales
            old = log_scales[k]
            # Some steps are longer, since either scale can have a flat density towards zero.
            log_scales[k] += self.step_sizes[k] * normal(self.rng) * exp(0.7 * normal(self.rng))
            proposed = self.log_posterior(log_scales)
            accepted = proposed - log_density > -exponential(self.rng)
            if accepted:
                log_density = proposed
            else:
                log_scales[k] = old
            if self.adapting:
                self.step_sizes[k] *= exp((accepted - 0.45) / sqrt(self.n_joint))
        if not accepted:
            self.log_posterior(log_scales)
        self.log_sigma = log_scales[0]
        self.block.draw(self.log_sigma, &self.theta[0])

    cdef void record(self, double* out) noexcept nogil:
        memcpy(out, &self.theta[0], self.data.dim * sizeof(double))
        out[self.data.dim] = self.log_sigma
        self.mixture.record(out + self.data.dim + 1)
