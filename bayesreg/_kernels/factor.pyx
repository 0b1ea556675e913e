"""Factor analysis from cross-products: a sweep's cost is independent of the number of rows.

Each feature's loadings and noise are drawn with the scores integrated out, so a noise sd near zero
does not slow mixing. Parameter expansion (Liu and Sabatti, 2000) then moves all loadings together.
"""

cimport cython
from libc.math cimport M_PI, cos, exp, log, sin, sqrt
from libc.string cimport memcpy, memset

import numpy as np

from bayesreg._kernels.chain cimport Chain
from bayesreg._kernels.factor_algebra cimport (
    bilinear_form, clamped_cholesky, observe_feature, set_identity, small_dot
)
from bayesreg._kernels.linalg cimport solve_lower, solve_lower_transposed
from bayesreg._kernels.random cimport chisquare, exponential, normal, uniform
from bayesreg._kernels.scale_conditional cimport draw_log_scale
from bayesreg._kernels.scale_prior cimport ScalePrior, log_prior
from bayesreg._kernels.slice cimport slice_step


cdef struct Scores:
    # The scores given some of the features: their means M (n, k), and each row's covariance.
    double* cov  # (k, k)
    double* gram  # M'M (k, k)
    double* cross  # X'M (p, k), kept only for the features not yet conditioned on


cdef struct FeatureSlice:
    # A feature's log density along a line of loadings. Each array holds a quadratic in the step.
    double n, noise
    double[3] rss  # of the residuals from the scores' means
    double[3] score_variance  # the variance that the scores' uncertainty adds to the noise
    double[3] penalty  # minus twice the loadings' log prior
    const ScalePrior* noise_prior


@cython.final
cdef class FactorChain(Chain):
    """The data are centred, with `scatter` = X'X from `n` rows. Loadings are held as (p, k).

    A normal prior comes as a mean and a precision. The first `n_warmup` sweeps are warm-up.
    It records the mean (p), the noise sd (p) and the loadings (p, k).
    """

    cdef Py_ssize_t p, k, n_sweeps, n_warmup
    cdef double n
    cdef bint is_isotropic  # whether rotating the loadings leaves their prior as it is
    cdef const double[:, ::1] scatter, mean_prior, prior_loc, prior_precision, noise_prior
    cdef double[::1] mean, noise, log_prior_noise, proposal_variance, rejections
    cdef double[:, ::1] loadings, products, stack, vectors, matrices

    def __init__(
        self, generator, double n, scatter, mean_prior, loadings_prior, noise_prior, loadings,
        noise_sd, Py_ssize_t n_warmup,
    ):
        p, k = loadings.shape
        super().__init__(generator, p * (k + 2))
        self.p, self.k, self.n, self.n_warmup = p, k, n, n_warmup
        self.scatter, self.mean_prior, self.noise_prior = scatter, mean_prior, noise_prior
        loc, precision = self.prior_loc, self.prior_precision = loadings_prior
        self.is_isotropic = not loc.any() and (precision == precision[:, :1]).all()
        self.loadings, self.noise = np.array(loadings, order="C"), noise_sd**2
        self.mean, self.rejections, self.log_prior_noise = np.zeros((3, p))
        self.proposal_variance = np.ones(p)
        self.products = np.empty((p, p))
        self.stack = np.empty((p.bit_length() + 1, k * (2 * k + p)))
        self.vectors, self.matrices = np.empty((3, k)), np.empty((4, k * k))
        for j in range(p):
            self.log_prior_noise[j] = self.noise_log_prior(j, self.noise[j])

    cdef int step(self) noexcept nogil:
        # The compiler unrolls the many short loops over the factors, if it knows their length.
        if self.k == 2:
            self.sweep(2)
        elif self.k == 3:
            self.sweep(3)
        elif self.k == 4:
            self.sweep(4)
        else:
            self.sweep(self.k)
        self.n_sweeps += 1
        return 0

    cdef inline void sweep(self, Py_ssize_t k) noexcept nogil:
        self.draw_mean(k)
        self.draw_features(k)
        if self.n >= 2 * k:  # otherwise the scores' Wishart distribution is singular
            self.condition_scores(k, self.get_scores(0), self.p - 1, 0, 0)
            self.expand_parameters(k, self.draw_score_products(k, self.get_scores(0)))
        if not self.is_isotropic:
            self.draw_rotation()

    cdef void record(self, double* out) noexcept nogil:
        cdef Py_ssize_t j, p = self.p
        for j in range(p):
            out[j], out[p + j] = self.mean[j], sqrt(self.noise[j])
        memcpy(out + 2 * p, &self.loadings[0, 0], p * self.k * sizeof(double))

    cdef inline void draw_mean(self, Py_ssize_t k) noexcept nogil:
        # First the scores' average, with the mean integrated out; then the mean given that.
        cdef Py_ssize_t i, j, a, b
        cdef double* precision = &self.matrices[0, 0]
        cdef double* average = &self.vectors[0, 0]
        cdef const double* row
        cdef double weight, variance, prior_weight
        set_identity(k, precision)
        for a in range(k):
            precision[a * k + a], average[a] = self.n, 0
        for j in range(self.p):
            row, weight = &self.loadings[j, 0], self.mean_prior[1, j]
            weight *= self.n / (self.n + weight * self.noise[j])
            for a in range(k):
                average[a] -= weight * row[a] * self.mean_prior[0, j]
                for b in range(a + 1):
                    precision[a * k + b] += weight * row[a] * row[b]
        clamped_cholesky(k, precision, precision)
        solve_lower(k, precision, average)
        for a in range(k):
            average[a] += normal(self.rng)
        solve_lower_transposed(k, precision, average)
        for j in range(self.p):
            variance = self.noise[j] / (self.n + self.noise[j] * self.mean_prior[1, j])
            prior_weight = variance * self.mean_prior[1, j]
            self.mean[j] = (
                prior_weight * self.mean_prior[0, j] + sqrt(variance) * normal(self.rng)
                - (1 - prior_weight) * small_dot(k, &self.loadings[j, 0], average)
            )
        for j in range(self.p):
            weight = self.n * self.mean[j]
            for i in range(self.p):
                self.products[j, i] = self.scatter[j, i] + weight * self.mean[i]

    cdef inline Scores get_scores(self, Py_ssize_t depth) noexcept nogil:
        cdef double* start = &self.stack[depth, 0]
        return Scores(start, start + self.k * self.k, start + 2 * self.k * self.k)

    cdef inline void draw_features(self, Py_ssize_t k) noexcept nogil:
        # The scores at each depth are given all features outside its low:high. Halving that range
        # gives each feature the scores given all others, with no unstable downdate.
        cdef Py_ssize_t[64] low, high
        cdef Py_ssize_t i, j, depth = 0
        low[0], high[0] = 0, self.p
        memset(&self.stack[0, 0], 0, self.stack.shape[1] * sizeof(double))
        set_identity(k, self.get_scores(0).cov)
        for j in range(self.p):
            while high[depth] > j + 1:
                i = k * (2 * k + high[depth])
                memcpy(&self.stack[depth + 1, 0], &self.stack[depth, 0], i * sizeof(double))
                depth += 1
                low[depth], high[depth] = j, (j + high[depth - 1]) // 2
                for i in range(high[depth - 1] - 1, high[depth] - 1, -1):
                    self.condition_scores(k, self.get_scores(depth), i, j, i)
            self.draw_feature(k, self.get_scores(depth), j)
            if depth:
                depth -= 1
                for i in range(low[depth], j + 1):
                    self.condition_scores(k, self.get_scores(depth), i, i + 1, high[depth])
                low[depth] = j + 1

    cdef inline void condition_scores(
        self, Py_ssize_t k, Scores scores, Py_ssize_t j, Py_ssize_t low, Py_ssize_t high
    ) noexcept nogil:
        # Conditions the scores on feature j as well. The features low:high remain excluded.
        cdef Py_ssize_t i, a, b
        cdef const double* row = &self.loadings[j, 0]
        cdef const double* products = &self.products[j, 0]
        cdef const double* cross_row = scores.cross + j * k
        cdef double* gain = &self.vectors[0, 0]
        cdef double* residual_cross = &self.vectors[1, 0]  # M' residual
        cdef double rss = products[j], product
        observe_feature(k, scores.cov, row, self.noise[j], gain)
        for a in range(k):
            residual_cross[a] = cross_row[a] - small_dot(k, scores.gram + a * k, row)
            rss -= row[a] * (cross_row[a] + residual_cross[a])
        for a in range(k):
            residual_cross[a] += 0.5 * rss * gain[a]
        for a in range(k):
            for b in range(k):
                scores.gram[a * k + b] += gain[a] * residual_cross[b] + residual_cross[a] * gain[b]
        for i in range(low, high):
            product = products[i] - small_dot(k, scores.cross + i * k, row)
            for a in range(k):
                scores.cross[i * k + a] += gain[a] * product

    cdef inline void draw_feature(self, Py_ssize_t k, Scores scores, Py_ssize_t j) noexcept nogil:
        # Given the others, a feature is a regression on the scores' means, whose variance is its
        # noise plus their variance. Propose from that regression's conjugate posterior.
        cdef Py_ssize_t a
        cdef double* row = &self.loadings[j, 0]
        cdef double* proposal = &self.vectors[0, 0]
        cdef double* cholesky = &self.matrices[0, 0]
        cdef double reference, ridge, variance, sd, noise, new_log_prior = 0
        cdef double rss = self.products[j, j], df = max(self.n - k, 2)
        cdef double old_variance = self.noise[j] + max(bilinear_form(k, scores.cov, row, row), 0)
        cdef bint in_warmup = self.n_sweeps < self.n_warmup, accepted = False
        if in_warmup:
            self.proposal_variance[j] = old_variance
        reference = self.proposal_variance[j]
        memcpy(cholesky, scores.gram, k * k * sizeof(double))
        for a in range(k):
            ridge = reference * self.prior_precision[j, a]
            cholesky[a * k + a] += ridge
            proposal[a] = scores.cross[j * k + a] + ridge * self.prior_loc[j, a]
            rss += ridge * self.prior_loc[j, a] * self.prior_loc[j, a]
        if clamped_cholesky(k, cholesky, cholesky):
            solve_lower(k, cholesky, proposal)
            rss -= small_dot(k, proposal, proposal)
            variance = rss / chisquare(self.rng, df)
            sd = sqrt(variance)
            for a in range(k):
                proposal[a] += sd * normal(self.rng)
            solve_lower_transposed(k, cholesky, proposal)
            noise = variance - max(bilinear_form(k, scores.cov, proposal, proposal), 0)
            if noise > 0:
                new_log_prior = self.noise_log_prior(j, noise)
                accepted = -exponential(self.rng) < (
                    new_log_prior - self.log_prior_noise[j]
                    + (1 + 0.5 * (df + k - self.n)) * log(variance / old_variance)
                    + 0.5 * self.get_penalty(k, j, proposal) * (reference / variance - 1)
                    - 0.5 * self.get_penalty(k, j, row) * (reference / old_variance - 1)
                )
            if accepted:
                self.noise[j], self.log_prior_noise[j] = noise, new_log_prior
                memcpy(row, proposal, k * sizeof(double))
        self.rejections[j] += in_warmup and not accepted
        if 4 * self.rejections[j] > self.n_warmup or self.n_sweeps % 32 < 1 + 3 * in_warmup:
            self.slice_feature(scores, j, cholesky)

    cdef void slice_feature(
        self, Scores scores, Py_ssize_t j, const double* cholesky
    ) noexcept nogil:
        # For poor proposals: a noise near zero, a weak factor, or a concentrated prior.
        cdef Py_ssize_t a, b, k = self.k
        cdef double* row = &self.loadings[j, 0]
        cdef double* axis = &self.vectors[0, 0]
        cdef const double* cross = scores.cross + j * k
        cdef double value, step
        cdef FeatureSlice line
        line.n, line.noise = self.n, self.noise[j]
        line.noise_prior = <const ScalePrior*> &self.noise_prior[j, 0]
        line.rss[0] = (
            self.products[j, j] - 2 * small_dot(k, cross, row)
            + bilinear_form(k, scores.gram, row, row)
        )
        line.score_variance[0], line.penalty[0] = bilinear_form(k, scores.cov, row, row), 0
        for a in range(k):
            memset(axis, 0, k * sizeof(double))
            axis[a] = sqrt(self.proposal_variance[j])
            solve_lower_transposed(k, cholesky, axis)
            line.rss[1] = 2 * (bilinear_form(k, scores.gram, row, axis) - small_dot(k, cross, axis))
            line.rss[2] = bilinear_form(k, scores.gram, axis, axis)
            line.score_variance[1] = 2 * bilinear_form(k, scores.cov, row, axis)
            line.score_variance[2] = bilinear_form(k, scores.cov, axis, axis)
            line.penalty[1] = line.penalty[2] = 0
            for b in range(k):
                value = self.prior_precision[j, b] * axis[b]
                line.penalty[1] += 2 * value * (row[b] - self.prior_loc[j, b])
                line.penalty[2] += value * axis[b]
            value = loadings_log_density(&line, 0)
            step = slice_step(self.rng, loadings_log_density, &line, 0, &value, 3)
            for b in range(k):
                row[b] += step * axis[b]
            line.rss[0] = eval_quadratic(line.rss, step)
            line.score_variance[0] = eval_quadratic(line.score_variance, step)
        step = 0.5 * log(line.noise)
        value = noise_log_density(&line, step)
        self.noise[j] = exp(2 * slice_step(self.rng, noise_log_density, &line, step, &value, 2))
        self.log_prior_noise[j] = self.noise_log_prior(j, self.noise[j])

    cdef inline double noise_log_prior(self, Py_ssize_t j, double noise) noexcept nogil:
        # As a density of the variance.
        cdef double log_sd = 0.5 * log(noise)
        return log_prior(<const ScalePrior*> &self.noise_prior[j, 0], log_sd) - 2 * log_sd

    cdef inline double get_penalty(
        self, Py_ssize_t k, Py_ssize_t j, const double* row
    ) noexcept nogil:
        cdef double deviation, total = 0
        cdef Py_ssize_t a
        for a in range(k):
            deviation = row[a] - self.prior_loc[j, a]
            total += self.prior_precision[j, a] * deviation * deviation
        return total

    cdef inline double* draw_score_products(self, Py_ssize_t k, Scores scores) noexcept nogil:
        # F'F is noncentral Wishart: k rows carry M'M, and Bartlett's decomposition gives the rest.
        cdef Py_ssize_t a, b, i
        cdef double* products = &self.matrices[0, 0]
        cdef double* cov_factor = &self.matrices[1, 0]
        cdef double* gram_factor = &self.matrices[2, 0]
        cdef double* standard = &self.vectors[0, 0]
        cdef double* score = &self.vectors[1, 0]
        clamped_cholesky(k, scores.cov, cov_factor)
        clamped_cholesky(k, scores.gram, gram_factor)
        memset(products, 0, k * k * sizeof(double))
        for i in range(-k, k):
            for a in range(k):
                if a == i:
                    standard[a] = sqrt(chisquare(self.rng, self.n - k - i))
                else:
                    standard[a] = normal(self.rng) if a > i else 0
                score[a] = small_dot(a + 1, cov_factor + a * k, standard)
                if i < 0 and a >= i + k:
                    score[a] += gram_factor[a * k + i + k]
            for a in range(k):
                for b in range(k):
                    products[a * k + b] += score[a] * score[b]
        return products

    cdef inline void expand_parameters(self, Py_ssize_t k, double* products) noexcept nogil:
        # Rescales and shears the loadings, and the scores inversely. The likelihood is invariant,
        # so only their two priors enter the conditional.
        cdef Py_ssize_t a, b, i, j
        cdef double weight, precision, natural_mean, step, width = 3 / sqrt(self.n)
        cdef ScalePrior prior
        for a in range(k):
            prior = ScalePrior(self.p, 0, 0, 0, 0)
            for j in range(self.p):
                weight = self.prior_precision[j, a] * self.loadings[j, a]
                prior.quadratic += 0.5 * weight * self.loadings[j, a]
                prior.linear -= weight * self.prior_loc[j, a]
            step = exp(draw_log_scale(self.rng, prior, self.n, products[a * k + a], 0, width))
            for j in range(self.p):
                self.loadings[j, a] *= step
            for i in range(k):
                products[a * k + i] /= step
                products[i * k + a] /= step
            for b in range(k):
                if b == a:
                    continue
                precision, natural_mean = products[a * k + a], products[a * k + b]
                for j in range(self.p):
                    weight = self.prior_precision[j, a] * self.loadings[j, b]
                    precision += weight * self.loadings[j, b]
                    natural_mean += weight * (self.prior_loc[j, a] - self.loadings[j, a])
                step = (natural_mean + normal(self.rng) * sqrt(precision)) / precision
                for j in range(self.p):
                    self.loadings[j, a] += step * self.loadings[j, b]
                for i in range(k):
                    products[b * k + i] -= step * products[a * k + i]
                for i in range(k):
                    products[i * k + b] -= step * products[i * k + a]

    cdef void draw_rotation(self) noexcept nogil:
        # Metropolis moves that leave the likelihood invariant: reflect a factor, or rotate a pair.
        cdef Py_ssize_t a, b
        cdef double angle
        for a in range(self.k):
            if uniform(self.rng) < 0.5:
                self.propose_rotation(a, a, -1, 0)
            for b in range(a):
                angle = M_PI * (2 * uniform(self.rng) - 1) * exp(-2 * exponential(self.rng))
                self.propose_rotation(a, b, cos(angle), sin(angle))

    cdef void propose_rotation(self, Py_ssize_t a, Py_ssize_t b, double c, double s) noexcept nogil:
        cdef double* row = &self.vectors[0, 0]
        cdef const double* old
        cdef double change = 0
        cdef Py_ssize_t j
        for j in range(self.p):
            old = &self.loadings[j, 0]
            memcpy(row, old, self.k * sizeof(double))
            rotate(row, a, b, c, s)
            change += self.get_penalty(self.k, j, row) - self.get_penalty(self.k, j, old)
        if 0.5 * change < exponential(self.rng):
            for j in range(self.p):
                rotate(&self.loadings[j, 0], a, b, c, s)


cdef inline void rotate(double* x, Py_ssize_t a, Py_ssize_t b, double c, double s) noexcept nogil:
    x[a], x[b] = c * x[a] + s * x[b], c * x[b] - s * x[a]


cdef inline double eval_quadratic(const double* coefs, double x) noexcept nogil:
    return coefs[0] + x * (coefs[1] + x * coefs[2])


cdef double loadings_log_density(void* context, double step) noexcept nogil:
    cdef FeatureSlice* line = <FeatureSlice*> context
    cdef double variance = line.noise + max(eval_quadratic(line.score_variance, step), 0)
    return -0.5 * (
        line.n * log(variance) + abs(eval_quadratic(line.rss, step)) / variance
        + eval_quadratic(line.penalty, step)
    )


cdef double noise_log_density(void* context, double log_sd) noexcept nogil:
    cdef FeatureSlice* line = <FeatureSlice*> context
    cdef double variance = exp(2 * log_sd) + max(line.score_variance[0], 0)
    return log_prior(line.noise_prior, log_sd) - 0.5 * (
        line.n * log(variance) + abs(line.rss[0]) / variance
    )
