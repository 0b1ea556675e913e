"""Any regression family under shrinkage priors: NUTS given the scales, within Gibbs.

Given the scales the prior is normal. The metric is rescaled with them, which removes the funnel.
"""

from libc.math cimport exp, sqrt
from libc.string cimport memcpy, memset
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

import numpy as np

from bayesreg._kernels.cached_likelihood cimport CachedLeastSquares, CachedLikelihood, CachedSum
from bayesreg._kernels.chain cimport Target
from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.linalg cimport dot, gemv
from bayesreg._kernels.nuts cimport Nuts
from bayesreg._kernels.scale_prior cimport ScalePrior, log_prior
from bayesreg._kernels.shrinkage_mixture cimport ScaleMixture
from bayesreg._kernels.slice cimport slice_step


cdef struct PredictorState:
    double* eta  # (tile, predictor, TILE_ROWS)
    double* derivatives  # (tile, distribution parameter, TILE_ROWS), weighted
    double value


cdef class CachedFamily(CachedLikelihood):
    """A family's log-likelihood.

    `columns` stacks the designs. Predictor k has the coefficients from `coef_starts[k]` on,
    and the columns from `column_starts[k]` on. If `is_location_scale`, the first auxiliary
    parameter is the noise scale, and curvatures are given at a scale of one.
    """

    cdef Kernel kernel
    cdef const double[:, ::1] columns
    cdef const double[::1] y, response_statistics, weights, offset, curvatures
    cdef const Py_ssize_t[::1] coef_starts, column_starts, predictor_index
    cdef double[::1] log_parameters
    cdef double[:, ::1] memory, eta_direction
    cdef PredictorState current, proposal
    cdef Py_ssize_t n, n_tiles, n_predictors, n_parameters
    cdef bint is_location_scale
    cdef double noise_precision

    def __init__(
        self, Kernel kernel, columns, coef_starts, column_starts, y, response_statistics, weights,
        offset, is_location_scale,
    ):
        self.kernel, self.columns, self.is_location_scale = kernel, columns, is_location_scale
        self.coef_starts, self.column_starts = coef_starts, column_starts
        self.y, self.response_statistics = y, response_statistics.ravel()
        self.weights, self.offset = weights, offset
        self.n, self.n_tiles = len(y), (len(y) + TILE_ROWS - 1) // TILE_ROWS
        self.n_predictors = kernel.n_predictors
        self.n_parameters = kernel.n_predictors + kernel.n_auxiliary
        self.predictor_index = np.arange(self.n_predictors).repeat(np.diff(coef_starts))
        self.log_parameters = np.zeros(kernel.n_auxiliary + 1)
        self.memory = np.zeros((4, self.n_tiles * self.n_parameters * TILE_ROWS))
        self.eta_direction = np.zeros((self.n_predictors, self.n))
        self.current = PredictorState(&self.memory[0, 0], &self.memory[1, 0], 0)
        self.proposal = PredictorState(&self.memory[2, 0], &self.memory[3, 0], 0)

    cdef void evaluate_state(self, PredictorState* state, bint with_gradient) noexcept nogil:
        cdef Py_ssize_t t, k, i, start
        cdef double[TILE_ROWS] values
        cdef double* derivatives
        cdef Tile tile
        state.value = 0
        for t in range(self.n_tiles):
            start = t * TILE_ROWS
            derivatives = state.derivatives + start * self.n_parameters
            tile = Tile(
                min(TILE_ROWS, self.n - start), &self.y[start],
                &self.response_statistics[start * self.kernel.n_statistics],
                state.eta + start * self.n_predictors, &self.log_parameters[0],
            )
            self.kernel.evaluate(&tile, values, derivatives if with_gradient else NULL)
            state.value += dot(tile.n, &self.weights[start], values)
            for k in range(self.n_predictors if with_gradient else 0):
                for i in range(tile.n):
                    derivatives[k * TILE_ROWS + i] *= self.weights[start + i]

    cdef void shift_eta(self, Py_ssize_t k, double step, const double* x) noexcept nogil:
        # The proposal's predictor k is the current one plus step * x.
        cdef Py_ssize_t t, i, j
        for t in range(self.n_tiles):
            j = (t * self.n_predictors + k) * TILE_ROWS
            for i in range(min(TILE_ROWS, self.n - t * TILE_ROWS)):
                self.proposal.eta[j + i] = self.current.eta[j + i] + step * x[t * TILE_ROWS + i]

    cdef const double* get_column(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t k = self.predictor_index[j]
        return &self.columns[self.column_starts[k] + j - self.coef_starts[k], 0]

    cdef double compute_gradient(self, const PredictorState* state, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t t
        cdef double total = 0
        cdef const double* column = self.get_column(j)
        for t in range(self.n_tiles):
            total += dot(
                min(TILE_ROWS, self.n - t * TILE_ROWS), column + t * TILE_ROWS,
                state.derivatives + (t * self.n_parameters + self.predictor_index[j]) * TILE_ROWS,
            )
        return total

    cdef void set_point(self, const double* theta) noexcept nogil:
        memset(self.current.eta, 0, self.n_tiles * self.n_predictors * TILE_ROWS * sizeof(double))
        self.set_direction(theta)
        cdef Py_ssize_t i
        for i in range(self.n):
            self.eta_direction[0, i] += self.offset[i]
        self.apply_step(1)
        self.noise_precision = exp(-2 * self.log_parameters[0]) if self.is_location_scale else 1

    cdef double get_gradient(self, Py_ssize_t j) noexcept nogil:
        return self.compute_gradient(&self.current, j)

    cdef double get_curvature(self, Py_ssize_t j) noexcept nogil:
        return self.noise_precision * self.curvatures[j]

    cdef double propose_coordinate(
        self, Py_ssize_t j, double step, double* gradient
    ) noexcept nogil:
        if self.n_predictors > 1:
            memcpy(
                self.proposal.eta, self.current.eta,
                self.n_tiles * self.n_predictors * TILE_ROWS * sizeof(double),
            )
        self.shift_eta(self.predictor_index[j], step, self.get_column(j))
        self.evaluate_state(&self.proposal, True)
        gradient[0] += self.compute_gradient(&self.proposal, j)
        return self.proposal.value - self.current.value

    cdef void accept_coordinate(self, Py_ssize_t j, double step) noexcept nogil:
        self.current, self.proposal = self.proposal, self.current

    cdef void set_direction(self, const double* direction) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.n_predictors):
            if self.coef_starts[k + 1] > self.coef_starts[k]:
                gemv(
                    True, self.coef_starts[k + 1] - self.coef_starts[k], self.n,
                    &self.columns[self.column_starts[k], 0], self.n,
                    direction + self.coef_starts[k], 0, &self.eta_direction[k, 0],
                )
            else:
                self.eta_direction[k, :] = 0

    cdef void propose_step(self, double t, bint with_gradient) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.n_predictors):
            self.shift_eta(k, t, &self.eta_direction[k, 0])
        self.evaluate_state(&self.proposal, with_gradient)

    cdef double evaluate_step(self, double t) noexcept nogil:
        self.propose_step(t, False)
        return self.proposal.value - self.current.value

    cdef void apply_step(self, double t) noexcept nogil:
        self.propose_step(t, True)
        self.accept_coordinate(0, 0)


cdef class CoefConditional(Target):
    """The coefficients' density given the auxiliary parameters and the prior's scales."""

    cdef Target likelihood
    cdef CachedLeastSquares gaussian_prior
    cdef double[::1] point, likelihood_gradient, center, precision

    def __init__(self, Target likelihood, CachedLeastSquares gaussian_prior):
        super().__init__(gaussian_prior.dim)
        self.likelihood, self.gaussian_prior = likelihood, gaussian_prior
        self.point, self.likelihood_gradient = np.zeros((2, likelihood.dim))
        self.center, self.precision = np.zeros((2, likelihood.dim))

    cdef double gradient(self, const double* x, double* out) noexcept nogil:
        cdef Py_ssize_t j, n = self.gaussian_prior.n
        cdef double value, deviation
        memcpy(&self.point[0], x, self.dim * sizeof(double))
        value = self.likelihood.gradient(&self.point[0], &self.likelihood_gradient[0])
        for j in range(self.dim):
            deviation = x[j] - self.center[j]
            value -= 0.5 * self.precision[j] * deviation * deviation
            out[j] = self.likelihood_gradient[j] - self.precision[j] * deviation
        self.gaussian_prior.set_point(x)
        cdef const double* columns = &self.gaussian_prior.columns[0, 0]
        gemv(False, self.dim, n, columns, n, &self.gaussian_prior.residual[0], 1, out)
        return value - 0.5 * self.gaussian_prior.compute_rss()


cdef double parameter_callback(void* chain, double log_parameter) noexcept nogil:
    return (<ShrinkageFamilyChain> chain).parameter_log_density(log_parameter)


cdef double direction_callback(void* cached, double t) noexcept nogil:
    return (<CachedLikelihood> cached).evaluate_step(t)


cdef class ShrinkageFamilyChain(Nuts):
    """Records the coefficients, the log auxiliary parameters, and one or two mixtures' scales.

    `gaussian_prior` holds the priors with fixed scales. Each row of `flat_directions` is a step
    along which the posterior may be flat.
    """

    cdef CachedFamily data
    cdef CachedLikelihood cached
    cdef CoefConditional conditional
    cdef ScaleMixture first, second
    cdef const double[:, ::1] scale_priors, flat_directions, curvature, prior_gram
    cdef Py_ssize_t parameter_index  # the one that is being drawn
    cdef bint has_second, has_matrix

    def __init__(
        self, generator, Target likelihood, CachedFamily data, CachedLeastSquares gaussian_prior,
        mixtures, scale_priors, flat_directions, start,
    ):
        cdef ScaleMixture mixture
        cdef Py_ssize_t i
        self.conditional = CoefConditional(likelihood, gaussian_prior)
        super().__init__(generator, self.conditional, start)
        self.data, self.cached = data, CachedSum(data, gaussian_prior)
        self.scale_priors, self.flat_directions = scale_priors, flat_directions
        self.has_second = len(mixtures) > 1
        self.first, self.second = mixtures[0], mixtures[1 if self.has_second else 0]
        for i in range(len(scale_priors)):
            data.log_parameters[i] = start[self.dim + i]
        self.size += len(scale_priors)
        for mixture in mixtures:
            mixture.attach(self.rng, self.cached, self.trajectory.sample.position)
            self.size += mixture.n_recorded
            for i in range(mixture.size):
                self.conditional.center[mixture.index[i]] = mixture.loc[i]
        self.diagonal = np.empty(self.dim)

    def set_metric(self, dense, diagonal):
        """Does nothing: each step recomputes the metric."""

    def set_curvature(self, curvature):
        """Minus the log-likelihood's typical Hessian, or only its diagonal."""
        self.has_matrix = curvature.ndim == 2
        if not self.has_matrix:
            self.data.curvatures = curvature
            return
        rows = np.asarray(self.conditional.gaussian_prior.columns)
        self.data.curvatures, self.curvature = curvature.diagonal().copy(), curvature
        self.prior_gram, self.dense = rows @ rows.T, np.zeros_like(curvature)

    cdef int step(self) noexcept nogil:
        self.cached.set_point(self.trajectory.sample.position)
        self.update_mixture(self.first)
        if self.has_second:
            self.update_mixture(self.second)
        self.slice_flat_directions()
        self.draw_parameters()
        self.update_metric()
        self.refresh()
        return Nuts.step(self)

    cdef void update_mixture(self, ScaleMixture mixture) noexcept nogil:
        cdef Py_ssize_t i
        mixture.sweep()
        if not self.data.is_location_scale:
            mixture.rescale()
        for i in range(mixture.size):
            self.conditional.precision[mixture.index[i]] = mixture.get_precision(i)

    cdef void slice_flat_directions(self) noexcept nogil:
        cdef Py_ssize_t k, j
        cdef double log_density, t
        for k in range(self.flat_directions.shape[0]):
            self.cached.set_direction(&self.flat_directions[k, 0])
            log_density = 0
            t = slice_step(self.rng, direction_callback, <void*> self.cached, 0, &log_density, 1)
            self.cached.apply_step(t)
            for j in range(self.dim):
                self.trajectory.sample.position[j] += t * self.flat_directions[k, j]

    cdef double parameter_log_density(self, double log_parameter) noexcept nogil:
        self.data.log_parameters[self.parameter_index] = log_parameter
        self.data.evaluate_state(&self.data.current, False)
        return self.data.current.value + log_prior(
            <const ScalePrior*> &self.scale_priors[self.parameter_index, 0], log_parameter
        ) + self.data.kernel.evaluate_prior(&self.data.log_parameters[0], NULL)

    cdef void draw_parameters(self) noexcept nogil:
        cdef Py_ssize_t k
        cdef double log_density, value
        for k in range(self.scale_priors.shape[0]):
            self.parameter_index, value = k, self.data.log_parameters[k]
            log_density = self.parameter_log_density(value)
            value = slice_step(self.rng, parameter_callback, <void*> self, value, &log_density, 2)
            self.data.log_parameters[k] = self.conditional.point[self.dim + k] = value
        if self.data.is_location_scale:
            self.data.noise_precision = exp(-2 * self.data.log_parameters[0])

    cdef void update_metric(self) noexcept nogil:
        # Sets the metric to the inverse of the likelihood's curvature plus the prior's precision.
        cdef int i, j, failed = 1, dim = self.dim
        cdef double precision
        cdef char triangle = b"L", full = b"N"  # the upper triangle, in C's order
        if self.has_matrix:
            for j in range(dim):
                for i in range(j, dim):
                    self.dense[j, i] = (
                        self.data.noise_precision * self.curvature[j, i] + self.prior_gram[j, i]
                    )
                self.dense[j, j] = (self.dense[j, j] + self.conditional.precision[j]) * (1 + 1e-13)
            dpotrf(&triangle, &dim, &self.dense[0, 0], &dim, &failed)
        if not failed:
            dtrtri(&triangle, &full, &dim, &self.dense[0, 0], &dim, &failed)
        self.n_dense = 0 if failed else dim
        for j in range(dim):
            precision = self.cached.get_curvature(j) + self.conditional.precision[j]
            self.diagonal[j] = 1 / sqrt(precision)

    cdef void record(self, double* out) noexcept nogil:
        cdef Py_ssize_t k = self.scale_priors.shape[0]
        Nuts.record(self, out)
        memcpy(out + self.dim, &self.data.log_parameters[0], k * sizeof(double))
        self.first.record(out + self.dim + k)
        if self.has_second:
            self.second.record(out + self.dim + k + self.first.n_recorded)
