"""Updates of shrinkage scales and their coefficients, given the group effects."""

import numpy as np

from bayesreg._kernels.cached_likelihood cimport CachedLeastSquares, CachedLikelihood, CachedSum
from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.linalg cimport dot, gemv
from bayesreg._kernels.random cimport get_bitgen
from bayesreg._kernels.shrinkage_mixture cimport ScaleMixture

from bayesreg._kernels.shrinkage_family import CachedFamily


cdef class ConditionalKernel(Kernel):
    """`kernel` with `offsets` added to eta, at fixed auxiliary parameters. Each chain has one."""

    def __init__(self, Kernel kernel, y):
        super().__init__(kernel.n_predictors, kernel.n_auxiliary, kernel.n_statistics)
        self.kernel, self.y = kernel, y
        self.offsets = np.zeros((kernel.n_predictors, len(y)))
        self.eta = np.zeros((kernel.n_predictors, TILE_ROWS))

    cdef void evaluate(self, const Tile* tile, double* out, double* derivatives) noexcept nogil:
        cdef Py_ssize_t k, i, row = tile.y - &self.y[0]
        cdef Tile shifted = tile[0]
        for k in range(self.n_predictors):
            for i in range(tile.n):
                self.eta[k, i] = tile.eta[k * TILE_ROWS + i] + self.offsets[k, row + i]
        shifted.eta, shifted.log_parameters = &self.eta[0, 0], self.log_auxiliary
        self.kernel.evaluate(&shifted, out, derivatives)


cdef class CachedQuadratic(CachedLikelihood):
    """A log density with the Hessian `-multiplier * gram`. The caller sets `gradient`."""

    def __init__(self, gram):
        self.gram = gram
        self.gradient, self.gradient_direction = np.zeros((2, len(gram)))

    cdef double get_gradient(self, Py_ssize_t j) noexcept nogil:
        return self.gradient[j]

    cdef double get_curvature(self, Py_ssize_t j) noexcept nogil:
        return self.multiplier * self.gram[j, j]

    cdef double propose_coordinate(
        self, Py_ssize_t j, double step, double* gradient
    ) noexcept nogil:
        cdef double decrease = self.get_curvature(j) * step
        gradient[0] += self.gradient[j] - decrease
        return step * (self.gradient[j] - 0.5 * decrease)

    cdef void accept_coordinate(self, Py_ssize_t j, double step) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.gram.shape[0]):
            self.gradient[i] -= step * self.multiplier * self.gram[j, i]

    cdef void set_direction(self, const double* direction) noexcept nogil:
        cdef Py_ssize_t n = self.gram.shape[0]
        gemv(False, n, n, &self.gram[0, 0], n, direction, 0, &self.gradient_direction[0])
        self.step_gradient = dot(n, direction, &self.gradient[0])
        self.step_curvature = self.multiplier * dot(n, direction, &self.gradient_direction[0])

    cdef double evaluate_step(self, double t) noexcept nogil:
        return t * (self.step_gradient - 0.5 * t * self.step_curvature)

    cdef void apply_step(self, double t) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.gram.shape[0]):
            self.gradient[i] -= t * self.multiplier * self.gradient_direction[i]


cdef class CoefficientConditional(CachedSum):
    """The likelihood plus the Gaussian prior, with the surrogate likelihood's curvatures."""

    def __init__(self, model, gram, ConditionalKernel kernel):
        cdef CachedLikelihood likelihood
        likelihood = self.surrogate = CachedQuadratic(gram)
        if kernel is not None:
            columns, column_starts = model.stacked_designs
            likelihood = CachedFamily(
                kernel, columns, model.coef_starts, column_starts, model.y,
                model.response_statistics, model.weights, np.zeros(len(model.y)), False,
            )
        factor = np.pad(model.prior_factor, ((0, 1), (0, 0)))  # at least one row is required
        prior = CachedLeastSquares(factor.T.copy(), np.append(model.prior_shift, 0.0))
        super().__init__(likelihood, prior)

    cdef double get_curvature(self, Py_ssize_t j) noexcept nogil:
        return self.surrogate.get_curvature(j) + self.second.get_curvature(j)


cdef class ShrinkageUpdate:
    """One chain's mixtures, as a linked list whose nodes share `coefs` and `conditional`."""

    def __init__(self, generator, mixtures, model, gram, ShrinkageUpdate previous=None):
        if previous is None:
            if not model.is_gaussian:
                self.kernel = ConditionalKernel(model.build_kernel(), model.y)
            self.coefs = np.zeros(len(gram))
            self.conditional = CoefficientConditional(model, gram, self.kernel)
        else:
            self.coefs, self.conditional = previous.coefs, previous.conditional
        self.mixture, self.is_location_scale = mixtures[0], model.is_location_scale
        self.mixture.attach(get_bitgen(generator), self.conditional, &self.coefs[0])
        self.n_recorded = self.mixture.n_recorded
        if len(mixtures) > 1:
            self.next_update = ShrinkageUpdate(generator, mixtures[1:], model, gram, self)
            self.n_recorded += self.next_update.n_recorded

    cdef void update(self) noexcept nogil:
        # The caller first sets `coefs`, and the attributes of `kernel` and of the surrogate.
        self.conditional.set_point(&self.coefs[0])
        self.mixture.sweep()
        if not self.is_location_scale:
            self.mixture.rescale()
        if self.next_update is not None:
            self.next_update.update()

    cdef void fill_precisions(self, double* out) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.mixture.size):
            out[self.mixture.index[i]] = self.mixture.get_precision(i)
        if self.next_update is not None:
            self.next_update.fill_precisions(out)

    cdef void record(self, double* out) noexcept nogil:
        self.mixture.record(out)
        if self.next_update is not None:
            self.next_update.record(out + self.mixture.n_recorded)


def get_prior_locations(ScaleMixture mixture):
    """The indices of the mixture's coefficients, and their prior means."""
    return np.asarray(mixture.index), np.asarray(mixture.loc)
