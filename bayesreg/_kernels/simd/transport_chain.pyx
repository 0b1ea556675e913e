"""Blocked Gaussian transport: a chain for regression with groups and smooths, in any family.

A Gaussian surrogate of the likelihood maps standard normal z to a block's coefficients and effects,
given the variance and auxiliary parameters theta (transport_factor.pxd). If the surrogate were
exact, z would be independent of theta. It only defines the coordinates, so the chain is exact.
"""

from libc.math cimport INFINITY, M_PI, ceil, cos, exp, fmax, fmin, log1p, sin, sqrt

import numpy as np

from bayesreg._kernels.chain cimport Chain
from bayesreg._kernels.family cimport TILE_ROWS, Kernel
from bayesreg._kernels.linalg cimport dot, solve_lower
from bayesreg._kernels.random cimport chisquare, exponential, normal, uniform
from bayesreg._kernels.simd.lanes cimport N_LANES, LaneRngs, seed_rngs
from bayesreg._kernels.simd.transport_binding cimport (
    Schedule, allocate, bind_model, bind_schedule, borrow
)
from bayesreg._kernels.simd.transport_constrained cimport (
    ConstrainedMove, sample_exactly, sample_surrogate, update_metric
)
from bayesreg._kernels.simd.transport_design cimport (
    Group, add_row_moments, fill_predictors, set_parameters
)
from bayesreg._kernels.simd.transport_factor cimport (
    Block, Factor, add_auxiliary_z, has_field, whiten, whiten_gradient
)
from bayesreg._kernels.simd.transport_levels cimport draw_normals, update_levels
from bayesreg._kernels.simd.transport_lines cimport (
    SCALE_LINE, Line, Shear, update_along_line, update_along_shear
)
from bayesreg._kernels.simd.transport_prior cimport fill_covariance_factor
from bayesreg._kernels.simd.transport_ridge cimport restore_ridge, straighten_ridge
from bayesreg._kernels.simd.transport_state cimport (
    Model, Point, compute_gaussian_marginal, condition_surrogate, copy_vector, evaluate_density,
    evaluate_likelihood, factorize, set_auxiliary, transport,
)
from bayesreg._kernels.simd.vectors cimport add_scaled
from bayesreg._kernels.slice cimport slice_step
from bayesreg._kernels.transport_shrinkage cimport ShrinkageUpdate


cdef enum:
    MAX_LEAPFROG_STEPS = 64
    THETA_MOVE = 0  # indices of the two independence proposals
    REMAINDER_MOVE = 1
    STEPS_PER_CONSTRAINT = 4  # in a sweep

cdef double TARGET_ACCEPTANCE = 0.85
cdef double SLICE_WIDTH = 8  # in the surrogate's sds


cdef double evaluate_regression_line(void* chain, double t) noexcept nogil:
    return (<TransportChain> chain).evaluate_regression_line(t)
cdef double EXACT_STEP_PROBABILITY = 0.25  # for the constrained coefficients


cdef class TransportChain(Chain):
    """Records theta, the mixtures' scales, the coefficients and effects, the log auxiliary
    parameters and the covariance factors."""

    cdef list owners
    cdef Kernel kernel
    cdef ShrinkageUpdate shrinkage
    cdef Model model
    cdef Schedule* schedules
    cdef Py_ssize_t block_count, index  # `index` is the current block's
    cdef const Block* block
    cdef Factor factor, proposed_factor
    cdef Point point, proposal
    cdef double* gradient
    cdef double* momentum
    cdef double* work  # (4, theta)
    cdef ConstrainedMove move  # in the Gaussian family, its x holds the current values
    cdef LaneRngs lanes
    cdef public bint is_stale  # whether `factor` and z must be recomputed from theta and u
    cdef const Py_ssize_t[::1] intercept_indices
    cdef const Py_ssize_t[:, ::1] shear_indices
    cdef const double[::1] shear_means
    cdef public bint is_coordinatewise, has_line_updates
    cdef public double learning_rate  # of `step_counts`
    cdef public double[:, :, ::1] moments  # empty, or the sums of `add_row_moments`
    cdef readonly double[::1] step_counts  # the mean number of leapfrog steps in each block
    cdef readonly double[:, :, ::1] acceptance  # (block, move, 2): sum of probabilities, and count

    def __init__(self, generator, model, blocks, linear, ShrinkageUpdate shrinkage):
        cdef list owners = []
        cdef Factor* factor
        cdef Point* point
        cdef Py_ssize_t k, size = model.size + 2 * N_LANES  # random numbers come in batches
        cdef Py_ssize_t m = len(model.constraints)
        self.owners, self.kernel, self.shrinkage = owners, model.build_kernel(), shrinkage
        precision_count = bind_model(owners, &self.model, self.kernel, model)
        super().__init__(
            generator,
            model.theta_count + (0 if shrinkage is None else shrinkage.n_recorded) + model.size
            + self.model.auxiliary_count + sum([len(x.columns) ** 2 for x in model.groups]),
        )
        seed_rngs(&self.lanes, generator)
        self.model.joint_linear = <double*> borrow(owners, linear)
        self.block_count, self.intercept_indices = len(blocks), model.intercept_indices
        self.shear_indices, self.shear_means = model.shears
        self.schedules = <Schedule*> allocate(owners, len(blocks), sizeof(Schedule))
        for k in range(self.block_count):
            bind_schedule(owners, &self.model.design, &self.schedules[k], blocks[k])
        for k in range(2):
            factor = &self.proposed_factor if k else &self.factor
            factor.theta = allocate(owners, model.theta_count)
            factor.log_auxiliary = allocate(owners, self.model.auxiliary_count + 1)
            factor.precisions = allocate(owners, precision_count)
            factor.values = allocate(owners, max([len(block.gram) for block in blocks]))
            factor.schur = allocate(owners, (m + 1) * (m + 1))
            point = &self.proposal if k else &self.point
            point.u, point.z = allocate(owners, size), allocate(owners, size)
            point.x = allocate(owners, size)
            point.row_values = allocate(owners, len(model.y))
        self.gradient, self.momentum = allocate(owners, size), allocate(owners, size)
        self.move.model, self.move.kernel = &self.model, <void*> self.kernel
        self.move.factor, self.move.proposal = &self.factor, &self.proposal
        self.move.x, self.move.direction = allocate(owners, m), allocate(owners, m)
        self.move.metric = allocate(owners, m * m)
        self.work = allocate(owners, 4 * model.theta_count)
        self.moments, self.acceptance = np.empty((0, 1, 1)), np.zeros((len(blocks), 2, 2))
        self.step_counts = np.full(len(blocks), 2.0)
        if shrinkage is not None:
            shrinkage.fill_precisions(self.model.shrinkage_precision)

    def set_state(self, const double[::1] theta, const double[::1] u):
        """Also required after a change to the surrogate."""
        if self.model.theta_count:  # a model with only bounds has none
            copy_vector(self.model.theta_count, &theta[0], self.factor.theta)
        copy_vector(self.model.design.size, &u[0], self.point.u)
        set_auxiliary(&self.model, &self.factor)
        self.is_stale = True

    def maximize_surrogate(self):
        """Moves each block in turn to the surrogate's conditional mean.

        The constrained coefficients, whose mode may be on a bound, are sampled instead.
        Returns the coefficients and effects.
        """
        cdef Py_ssize_t k, i
        cdef double[::1] parameters = np.empty(self.model.design.size)
        for k in range(self.block_count):
            if not self.select_block(k):
                self.raise_failure()
            for i in range(self.block.size):
                self.point.z[i] = 0
            self.sample_constrained(10 * STEPS_PER_CONSTRAINT, self.point.z)
            transport(self.block, &self.factor, &self.point)
        set_parameters(&self.model.design, self.point.u)
        copy_vector(parameters.shape[0], self.model.design.parameters, &parameters[0])
        return parameters.base

    def compute_dense_factor(self):
        """The Cholesky factor of the surrogate's precision, for the first block's dense unknowns.

        Only its lower triangle is set, and its last row is the border.
        """
        if not self.select_block(0):
            self.raise_failure()
        cdef Py_ssize_t order = self.block.size - self.block.dense_start + 1
        cdef double[:, ::1] out = np.empty((order, order))
        copy_vector(order * order, self.factor.values + self.block.dense_panel_start, &out[0, 0])
        return out.base

    def compute_predictors(self):
        """Eta (predictor, row) at the current state."""
        cdef double[:, ::1] eta = np.empty((self.kernel.n_predictors, self.model.design.row_count))
        set_parameters(&self.model.design, self.point.u)
        self.store_predictors(eta)
        return eta.base

    cdef void store_predictors(self, double[:, ::1] out) noexcept nogil:
        cdef Py_ssize_t k, n, row = 0
        while row < out.shape[1]:
            n = fill_predictors(&self.model.design, row)
            for k in range(out.shape[0]):
                copy_vector(n, self.model.design.eta + k * TILE_ROWS, &out[k, row])
            row += n

    cdef bint select_block(self, Py_ssize_t index) noexcept nogil:
        # Conditions the surrogate on the effects outside the block, and factorises it.
        cdef const Block* block = &self.schedules[index].block
        cdef Py_ssize_t i
        self.index, self.block = index, block
        condition_surrogate(&self.model, block, &self.schedules[index].coupling, self.point.u)
        copy_vector(self.model.design.size, self.point.u, self.proposal.u)
        for i in range(block.size):
            self.point.x[i] = self.point.u[block.indices[i]]
        self.move.block = block
        copy_vector(self.model.constraint_count, self.point.x + block.free_size, self.move.x)
        return factorize(&self.model, block, &self.factor)

    cdef double evaluate(self, const Factor* factor, Point* point, double* gradient) noexcept nogil:
        transport(self.block, factor, point)
        evaluate_likelihood(&self.model, self.kernel, self.block, factor, point, gradient)
        evaluate_density(&self.model, self.block, factor, point, gradient)
        return point.log_density

    cdef bint accept(self, double log_ratio, Py_ssize_t move) noexcept nogil:
        # The Metropolis test of an independence proposal.
        cdef double probability = exp(fmin(log_ratio, 0)) if log_ratio > -INFINITY else 0
        self.acceptance[self.index, move, 0] += probability
        self.acceptance[self.index, move, 1] += 1
        return uniform(self.rng) < probability

    cdef double redraw_z(self, Py_ssize_t n) noexcept nogil:
        # Sets the proposal's z to the current one, with standard normal draws as its last n
        # free entries. Returns the log of the Hastings ratio.
        cdef Py_ssize_t start = self.block.free_size - n
        cdef double* old = self.point.z + start
        cdef double* new = self.proposal.z + start
        copy_vector(start, self.point.z, self.proposal.z)
        draw_normals(&self.lanes, n, new)
        copy_vector(self.model.constraint_count, old + n, new + n)
        return 0.5 * (dot(n, new, new) - dot(n, old, old))

    cdef double propose_theta(self, const double* whitened, Py_ssize_t axis) noexcept nogil:
        # The log density at the proposal's z and the theta with these coordinates under the
        # reference distribution. Unless `axis` is -1, `whitened` holds only that coordinate.
        cdef const Schedule* schedule = &self.schedules[self.index]
        cdef Py_ssize_t i, n = schedule.theta_count
        cdef Factor* factor = &self.proposed_factor
        copy_vector(self.model.theta_count, self.factor.theta, factor.theta)
        straighten_ridge(&self.model, schedule.ridge_index, factor.theta)
        for i in range(n):
            if axis < 0 or axis == i:
                factor.theta[schedule.theta_indices[i]] = schedule.center[i] + (
                    dot(i + 1, schedule.scale + i * n, whitened) if axis < 0
                    else schedule.scale[i * n + i] * whitened[0]
                )
        cdef double log_jacobian = restore_ridge(&self.model, schedule.ridge_index, factor.theta)
        if not factorize(&self.model, self.block, factor):
            return -INFINITY
        if self.model.is_gaussian:
            self.proposal.log_density = compute_gaussian_marginal(
                &self.model, self.kernel, self.block, factor, self.move.x, &self.proposal
            )
            return self.proposal.log_density + log_jacobian
        return self.evaluate(factor, &self.proposal, NULL) + log_jacobian

    cdef void update_theta(self, Py_ssize_t axis, Py_ssize_t redrawn_count) noexcept nogil:
        # An independence Metropolis step or a generalised elliptical slice step (Nishihara, Murray
        # and Adams, 2014), given z, in one coordinate or, if `axis` is -1, in all. A positive
        # `redrawn_count` selects Metropolis, and also proposes that many last entries of z.
        cdef const Schedule* schedule = &self.schedules[self.index]
        cdef Py_ssize_t i, count = schedule.theta_count, n = count if axis < 0 else 1
        cdef double* start = self.work
        cdef double* direction = start + count
        cdef double* whitened = direction + count
        cdef double df = schedule.tuning.reference_df, exponent = 0.5 * (df + n)
        cdef double squared_norm, scale, threshold, value, angle, lower, upper
        cdef bint is_independent = redrawn_count or (
            uniform(self.rng) < schedule.tuning.theta_independence_probability
        )
        copy_vector(self.model.theta_count, self.factor.theta, self.proposed_factor.theta)
        threshold = straighten_ridge(&self.model, schedule.ridge_index, self.proposed_factor.theta)
        for i in range(count):
            start[i] = self.proposed_factor.theta[schedule.theta_indices[i]] - schedule.center[i]
        if axis < 0:
            solve_lower(n, schedule.scale, start)
        else:
            start[0] = start[axis] / schedule.scale[axis * (count + 1)]
        squared_norm = dot(n, start, start)
        threshold += self.point.log_density + exponent * log1p(squared_norm / df)
        if not self.model.is_gaussian:
            threshold -= self.redraw_z(redrawn_count)
        if is_independent:
            angle, scale = M_PI / 2, df / chisquare(self.rng, df)
        else:
            angle = 2 * M_PI * uniform(self.rng)
            scale = (df + squared_norm) / chisquare(self.rng, df + n)
            threshold -= exponential(self.rng)
        for i in range(n):
            direction[i] = sqrt(scale) * normal(self.rng)
        lower, upper = angle - 2 * M_PI, angle
        while upper - lower > 1e-12:
            for i in range(n):
                whitened[i] = start[i] * cos(angle) + direction[i] * sin(angle)
            value = self.propose_theta(whitened, axis)
            value += exponent * log1p(dot(n, whitened, whitened) / df)
            if self.accept(value - threshold, THETA_MOVE) if is_independent else value > threshold:
                self.factor, self.proposed_factor = self.proposed_factor, self.factor
                self.point, self.proposal = self.proposal, self.point
                return
            if is_independent:
                return
            lower, upper = (angle, upper) if angle < 0 else (lower, angle)
            angle = lower + (upper - lower) * uniform(self.rng)

    cdef void update_remainder(self, Py_ssize_t start) noexcept nogil:
        # Updates z[start:] by an independence proposal or by split HMC (Shahbaba et al., 2014),
        # which integrates the standard normal part of the density exactly.
        cdef Py_ssize_t i, n = self.block.free_size - start, step_count
        cdef double* z = self.proposal.z + start
        cdef double* gradient = self.gradient + start
        cdef double* momentum = self.momentum
        cdef double log_ratio, angle, cosine, sine, probability
        if uniform(self.rng) < self.schedules[self.index].tuning.remainder_independence_probability:
            log_ratio = self.redraw_z(n) - self.point.log_density
            log_ratio += self.evaluate(&self.factor, &self.proposal, NULL)
            if self.accept(log_ratio, REMAINDER_MOVE):
                self.point, self.proposal = self.proposal, self.point
            return
        copy_vector(self.block.size, self.point.z, self.proposal.z)
        draw_normals(&self.lanes, n, momentum)
        log_ratio = 0.5 * dot(n, momentum, momentum) - self.point.log_density
        step_count = <Py_ssize_t> (self.step_counts[self.index] + uniform(self.rng))
        angle = M_PI / 2 / step_count * (0.8 + 0.4 * uniform(self.rng))
        if uniform(self.rng) < 0.1:  # for regions of higher curvature
            angle *= 0.3
        cosine, sine = cos(angle), sin(angle)
        self.evaluate(&self.factor, &self.proposal, self.gradient)
        for _ in range(step_count):
            add_scaled(n, 0.5 * angle, gradient, momentum)
            for i in range(n):
                z[i], momentum[i] = (
                    cosine * z[i] + sine * momentum[i], cosine * momentum[i] - sine * z[i]
                )
            if self.evaluate(&self.factor, &self.proposal, self.gradient) == -INFINITY:
                break
            add_scaled(n, 0.5 * angle, gradient, momentum)
        log_ratio += self.proposal.log_density - 0.5 * dot(n, momentum, momentum)
        probability = exp(fmin(log_ratio, 0)) if log_ratio > -INFINITY else 0
        if uniform(self.rng) < probability:
            self.point, self.proposal = self.proposal, self.point
        self.step_counts[self.index] = fmin(MAX_LEAPFROG_STEPS, fmax(1, (
            self.step_counts[self.index]
            * exp(self.learning_rate * (TARGET_ACCEPTANCE - probability))
        )))

    cdef double sample_constrained(self, double steps_per_constraint, double* z) noexcept nogil:
        # Writes their new values to z, and returns the change in the log surrogate.
        cdef Py_ssize_t m = self.model.constraint_count
        update_metric(&self.move)
        cdef double change = sample_surrogate(
            self.rng, &self.move, <Py_ssize_t> ceil(steps_per_constraint * m)
        )
        copy_vector(m, self.move.x, z + self.block.free_size)
        return change

    cdef void update_constrained(self) noexcept nogil:
        # A surrogate transition (Liu, 2001). Where the surrogate is poor, short ones are accepted.
        cdef double log_ratio, steps = 2 * STEPS_PER_CONSTRAINT * uniform(self.rng)
        copy_vector(self.block.size, self.point.z, self.proposal.z)
        copy_vector(self.model.constraint_count, self.point.z + self.block.free_size, self.move.x)
        log_ratio = -self.point.log_density - self.sample_constrained(steps, self.proposal.z)
        if log_ratio + self.evaluate(&self.factor, &self.proposal, NULL) > -exponential(self.rng):
            self.point, self.proposal = self.proposal, self.point
        if self.has_line_updates or uniform(self.rng) < EXACT_STEP_PROBABILITY:
            sample_exactly(self.rng, &self.move, &self.point)
            self.point, self.proposal = self.proposal, self.point

    cdef void update_gaussian_marginal(self) noexcept nogil:
        self.point.log_density = compute_gaussian_marginal(
            &self.model, self.kernel, self.block, &self.factor, self.move.x, &self.proposal
        )

    cdef double evaluate_regression_line(self, double t) noexcept nogil:
        copy_vector(self.block.size, self.point.z, self.proposal.z)
        add_scaled(self.block.size, t, self.gradient, self.proposal.z)
        return self.evaluate(&self.factor, &self.proposal, NULL)

    cdef void update_regression_line(self) noexcept nogil:
        # A slice step in one coefficient of a later predictor, with all other unknowns following
        # their regression on it. It crosses a mixture weight's flat tail, in which HMC diffuses.
        cdef Py_ssize_t i, n = self.block.size
        cdef Py_ssize_t count = self.model.design.coef_count - self.model.design.coef_starts[1]
        cdef double value = self.point.log_density, width
        if not count or self.model.constraint_count or has_field(self.block):
            return
        for i in range(n + 1):
            self.gradient[i] = 0
        self.gradient[n - 1 - <Py_ssize_t> (count * uniform(self.rng))] = 1
        whiten_gradient(self.block, self.factor.values, self.gradient)
        width = SLICE_WIDTH / sqrt(dot(n, self.gradient, self.gradient))
        slice_step(self.rng, evaluate_regression_line, <void*> self, 0, &value, width)
        if self.proposal.log_density == value:  # the last point that it evaluated
            self.point, self.proposal = self.proposal, self.point

    cdef void update_shrinkage(self) noexcept nogil:
        cdef Py_ssize_t j, d = self.model.design.coef_count
        cdef double* parameters = self.model.design.parameters
        if self.model.is_gaussian:
            evaluate_likelihood(
                &self.model, self.kernel, self.block, &self.factor, &self.point, self.gradient
            )
            for j in range(d):
                self.shrinkage.conditional.surrogate.gradient[self.model.coef_order[j]] = (
                    self.gradient[self.block.size - d + j]
                )
        set_parameters(&self.model.design, self.point.u)
        for j in range(d):
            self.shrinkage.coefs[j], parameters[j] = parameters[j], 0
        if not self.model.is_gaussian:
            self.store_predictors(self.shrinkage.kernel.offsets)
            self.shrinkage.kernel.log_auxiliary = self.factor.log_auxiliary
        self.shrinkage.conditional.surrogate.multiplier = self.factor.multiplier
        self.shrinkage.update()
        self.shrinkage.fill_precisions(self.model.shrinkage_precision)
        for j in range(d):
            self.point.u[j] = self.shrinkage.coefs[j] - self.model.design.origin[j]
        self.is_stale = True

    cdef void update_lines(self) noexcept nogil:
        cdef Py_ssize_t count = self.intercept_indices.shape[0]
        cdef Line line = Line(
            &self.model, <void*> self.kernel, &self.factor, &self.point, &self.proposal, SCALE_LINE
        )
        update_along_line(self.rng, &line)
        if count:
            line.index = self.intercept_indices[<Py_ssize_t> (count * uniform(self.rng))]
            update_along_line(self.rng, &line)
        self.is_stale = True

    cdef void update_shear(self, Py_ssize_t k) noexcept nogil:
        cdef Line line = Line(
            &self.model, <void*> self.kernel, &self.proposed_factor, &self.point, &self.proposal,
            self.shear_indices[k, 1],
        )
        cdef Shear shear = Shear(line, &self.factor, self.shear_indices[k, 2], self.shear_means[k])
        update_along_shear(
            self.rng, &shear, self.model.constraint_precisions[self.shear_indices[k, 0]]
        )
        self.is_stale = True

    cdef int update_block(self, Py_ssize_t index) noexcept nogil:
        cdef const Schedule* schedule = &self.schedules[index]
        cdef const Block* block = &schedule.block
        cdef Py_ssize_t k, start = 0, redrawn_count = 0, count = schedule.theta_count
        if self.is_stale or self.block_count > 1:
            if not self.select_block(index):
                return -1
            if self.model.is_gaussian:
                self.update_gaussian_marginal()
            else:
                if self.is_stale:
                    evaluate_likelihood(
                        &self.model, self.kernel, block, &self.factor, &self.point, NULL
                    )
                whiten(block, self.factor.values, self.point.x, self.point.z)
                if has_field(block):
                    draw_normals(&self.lanes, block.size, self.momentum)
                    add_auxiliary_z(block, self.factor.values, 1, self.momentum, self.point.z)
                evaluate_density(&self.model, block, &self.factor, &self.point, NULL)
            self.is_stale = False
        if not self.model.is_gaussian:
            if schedule.has_level_update:
                update_levels(
                    &self.model, self.kernel, block, &self.factor, &self.lanes, &self.point,
                    &self.proposal, self.gradient, self.momentum,
                )
                start = block.stages[0].width * block.stages[0].level_count
            if self.model.constraint_count:
                self.update_constrained()
            if uniform(self.rng) < schedule.tuning.combined_probability:
                redrawn_count = block.free_size - start
            elif start < block.free_size:
                self.update_remainder(start)
            if self.has_line_updates:
                self.update_regression_line()
        if not self.is_coordinatewise:
            count = <Py_ssize_t> (schedule.tuning.theta_step_count + uniform(self.rng))
        for k in range(count):
            self.update_theta(k if self.is_coordinatewise else -1, 0 if k else redrawn_count)
        if self.model.is_gaussian:
            draw_normals(&self.lanes, block.size, self.point.z)
            if self.model.constraint_count:
                self.sample_constrained(STEPS_PER_CONSTRAINT, self.point.z)
                self.update_gaussian_marginal()
            transport(self.block, &self.factor, &self.point)
        return 0

    cdef int step(self) noexcept nogil:
        cdef Py_ssize_t index
        for index in range(self.block_count):
            if self.update_block(index):
                return -1
        for index in range(self.shear_means.shape[0]):
            self.update_shear(index)
        if self.has_line_updates:
            self.update_lines()
        if self.shrinkage is not None:
            self.update_shrinkage()
        if self.moments.shape[0]:
            set_parameters(&self.model.design, self.point.u)
            add_row_moments(
                &self.model.design, self.kernel, self.factor.log_auxiliary,
                1 / self.factor.multiplier, &self.moments[0, 0, 0],
            )
        return 0

    cdef void record(self, double* out) noexcept nogil:
        cdef const Group* group
        cdef Py_ssize_t g
        copy_vector(self.model.theta_count, self.factor.theta, out)
        out += self.model.theta_count
        if self.shrinkage is not None:
            self.shrinkage.record(out)
            out += self.shrinkage.n_recorded
        set_parameters(&self.model.design, self.point.u)
        copy_vector(self.model.design.size, self.model.design.parameters, out)
        out += self.model.design.size
        copy_vector(self.model.auxiliary_count, self.factor.log_auxiliary, out)
        out += self.model.auxiliary_count
        for g in range(self.model.design.group_count):
            group = &self.model.design.groups[g]
            if not group.band_count:  # the smooths are last
                fill_covariance_factor(group, self.factor.theta, out + group.precision_start)
