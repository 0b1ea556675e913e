"""The Gibbs sampler for a linear regression whose predictors have missing values."""

cimport cython
from libc.math cimport exp, fmax, log, sqrt
from libc.string cimport memcpy

import numpy as np

from bayesreg._kernels.chain cimport Chain
from bayesreg._kernels.linalg cimport dot, solve_lower, solve_lower_transposed
from bayesreg._kernels.missing_patterns cimport PatternImputer
from bayesreg._kernels.random cimport exponential, gamma, normal
from bayesreg._kernels.scale_conditional cimport draw_log_scale
from bayesreg._kernels.scale_prior cimport ScalePrior, log_prior
from bayesreg._kernels.wishart cimport (
    compute_gram, draw_whitener, factorize, invert_lower, pack_outer_product
)


@cython.final
cdef class MissingDataChain(Chain):
    """A row is (y, z, x): the outcome, the complete columns and the incomplete ones.

    y ~ Normal((z, x) @ coef, sigma) in the `labelled` rows, and x ~ Normal(slopes @ z, cov) in
    these and the `unlabelled` ones, whose y is zero. The priors are as in `SurChain`, and each
    column of `slopes` is Normal(0, cov / c), where the caller makes diag(c) + z' z the identity.
    With a `constraint`, constraint @ (1, coef) is zero. A record is coef, sigma, slopes and the
    packed lower triangle of cov.
    """

    cdef PatternImputer labelled, unlabelled
    cdef Py_ssize_t n_coef, n_complete, n_incomplete, n_sweeps
    cdef ScalePrior sigma_prior  # without its term in 1 / sigma^2, which is `prior_rate`
    cdef double df, n_rows, prior_rate, log_sigma
    cdef const double[::1] prior_natural_mean, constraint
    cdef const double[:, ::1] prior_precision, prior_scatter
    cdef double[::1] residual, scratch  # residual is (-1, coef)
    cdef double[:, ::1] cross, extra_cross, row_precision, coef_factor
    cdef double[:, ::1] slopes, precision, whitener, cov_factor

    def __init__(
        self, generator, labelled, unlabelled, prior_precision, prior_natural_mean, constraint,
        const double[::1] sigma_prior, double prior_df, prior_scatter,
        coef, double sigma, slopes, precision,
    ):
        p, (q, d) = len(coef), slopes.shape
        super().__init__(generator, p + 1 + q * d + q * (q + 1) // 2)
        self.n_coef, self.n_complete, self.n_incomplete = p, d, q
        self.labelled, self.unlabelled = PatternImputer(labelled), PatternImputer(unlabelled)
        self.prior_precision, self.prior_natural_mean = prior_precision, prior_natural_mean
        self.constraint = constraint
        self.sigma_prior, self.n_rows = (<ScalePrior*> &sigma_prior[0])[0], labelled.n_rows
        self.prior_rate, self.sigma_prior.inverse_quadratic = self.sigma_prior.inverse_quadratic, 0
        self.df, self.prior_scatter = prior_df + labelled.n_rows + unlabelled.n_rows, prior_scatter
        self.residual, self.log_sigma = np.append(-1.0, coef), log(sigma)
        self.slopes, self.precision = slopes.copy(), precision.copy()
        self.cross, self.extra_cross = labelled.gram.copy(), np.empty((q, p + 1))
        self.row_precision = np.empty((q, p + 1))
        self.coef_factor, self.scratch = np.empty((p, p)), np.empty(p)
        self.whitener, self.cov_factor = np.empty((q, q)), np.empty((q, q))

    cdef int step(self) noexcept nogil:
        if self.draw_missing() or self.draw_coef() or self.draw_covariate_model():
            return -1
        self.draw_sigma()
        return 0

    cdef int draw_missing(self) noexcept nogil:
        cdef Py_ssize_t k, other, j, d = self.n_complete, q = self.n_incomplete
        cdef double value, noise_precision = exp(-2 * self.log_sigma)
        cdef double* row
        for k in range(q):
            row = &self.row_precision[k, 0]
            for j in range(1 + d):
                row[j] = 0
            for other in range(q):
                value = row[1 + d + other] = self.precision[k, other]
                for j in range(d):
                    row[1 + j] -= value * self.slopes[other, j]
        if self.unlabelled.impute(self.rng, &self.row_precision[0, 0], &self.extra_cross[0, 0]):
            return -1
        for k in range(q):
            value = self.residual[1 + d + k] * noise_precision
            for j in range(1 + d + q):
                self.row_precision[k, j] += value * self.residual[j]
        return self.labelled.impute(self.rng, &self.row_precision[0, 0], &self.cross[1 + d, 0])

    cdef int draw_coef(self) noexcept nogil:
        # Only the lower triangle of `cross` is up to date.
        cdef Py_ssize_t i, j, p = self.n_coef
        cdef double violation, noise_precision = exp(-2 * self.log_sigma)
        cdef double* lower = &self.coef_factor[0, 0]
        cdef double* coef = &self.residual[1]
        cdef double* direction = &self.scratch[0]
        for i in range(p):
            coef[i] = self.cross[1 + i, 0] * noise_precision + self.prior_natural_mean[i]
            for j in range(i + 1):
                lower[i * p + j] = (
                    self.cross[1 + i, 1 + j] * noise_precision + self.prior_precision[i, j]
                )
        if factorize(p, lower):
            return -1
        solve_lower(p, lower, coef)
        for i in range(p):
            coef[i] += normal(self.rng)
        if self.constraint is not None:  # in whitened coordinates, conditioning is projecting
            memcpy(direction, &self.constraint[1], p * sizeof(double))
            solve_lower(p, lower, direction)
            violation = self.constraint[0] + dot(p, direction, coef)
            violation /= dot(p, direction, direction)
            for i in range(p):
                coef[i] -= violation * direction[i]
        solve_lower_transposed(p, lower, coef)
        return 0

    cdef void draw_sigma(self) noexcept nogil:
        cdef Py_ssize_t i
        cdef double* residual = &self.residual[0]
        cdef double rss = 0, value, rate, proposal
        for i in range(self.n_coef + 1):
            value = 2 * dot(i, &self.cross[i, 0], residual) + self.cross[i, i] * residual[i]
            rss += residual[i] * value
        rate = self.prior_rate + 0.5 * fmax(rss, 0)
        # Metropolis with the likelihood as proposal; slice steps cover a prior that conflicts.
        proposal = 0.5 * log(rate / gamma(self.rng, 0.5 * self.n_rows))
        value = log_prior(&self.sigma_prior, self.log_sigma) - exponential(self.rng)
        if log_prior(&self.sigma_prior, proposal) > value:
            self.log_sigma = proposal
        if self.n_sweeps % 8 == 0:
            self.log_sigma = draw_log_scale(
                self.rng, self.sigma_prior, self.n_rows, 2 * rate, self.log_sigma,
                3 / sqrt(self.n_rows),
            )
        self.n_sweeps += 1

    cdef int draw_covariate_model(self) noexcept nogil:
        # The covariance with the slopes integrated out, and then the slopes.
        cdef Py_ssize_t k, other, j, d = self.n_complete, q = self.n_incomplete
        cdef double* scatter = &self.cov_factor[0, 0]
        cdef double* noise = &self.scratch[0]
        for k in range(q):
            for j in range(d):
                self.slopes[k, j] = self.cross[1 + d + k, 1 + j] + self.extra_cross[k, 1 + j]
            for other in range(k + 1):
                scatter[k * q + other] = self.prior_scatter[k, other] + (
                    self.cross[1 + d + k, 1 + d + other] + self.extra_cross[k, 1 + d + other]
                    - dot(d, &self.slopes[k, 0], &self.slopes[other, 0])
                )
        if draw_whitener(self.rng, q, self.df, scatter, &self.whitener[0, 0]):
            return -1
        compute_gram(q, &self.whitener[0, 0], &self.precision[0, 0])
        invert_lower(q, &self.whitener[0, 0], &self.cov_factor[0, 0])
        for j in range(d):
            for k in range(q):
                noise[k] = normal(self.rng)
                self.slopes[k, j] += dot(k + 1, &self.cov_factor[k, 0], noise)
        return 0

    cdef void record(self, double* out) noexcept nogil:
        cdef Py_ssize_t p = self.n_coef, n_slopes = self.n_incomplete * self.n_complete
        memcpy(out, &self.residual[1], p * sizeof(double))
        out[p] = exp(self.log_sigma)
        memcpy(out + p + 1, &self.slopes[0, 0], n_slopes * sizeof(double))
        pack_outer_product(self.n_incomplete, &self.cov_factor[0, 0], out + p + 1 + n_slopes)
