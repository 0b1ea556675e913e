"""The No-U-Turn sampler (Hoffman and Gelman, 2014), in its multinomial form (Betancourt, 2017)."""

from libc.math cimport exp, fabs, fmax, fmin, log, log1p, pow, sqrt
from libc.string cimport memcpy

import numpy as np

from bayesreg._kernels.chain cimport Chain, Target
from bayesreg._kernels.linalg cimport dot, gemv
from bayesreg._kernels.random cimport exponential, fill_normal, uniform


cdef enum:
    MAX_TREE_DEPTH = 10
    MAX_ENERGY_ERROR = 1000  # a larger error is a divergence


cdef inline double logaddexp(double a, double b) noexcept nogil:
    return fmax(a, b) + log1p(exp(-fabs(a - b)))


cdef inline void copy(Py_ssize_t n, const double* source, double* out) noexcept nogil:
    memcpy(out, source, n * sizeof(double))


cdef inline void copy_point(Py_ssize_t dim, const Point* source, Point* out) noexcept nogil:
    copy(3 * dim, source.position, out.position)
    out.log_density = source.log_density


cdef inline bint has_no_u_turn(
    Py_ssize_t dim, const double* one_end, const double* other_end, const double* a,
    const double* b, double* total,
) noexcept nogil:
    # No U-turn: both ends still move along the summed momentum a + b, which goes into `total`.
    cdef Py_ssize_t i
    for i in range(dim):
        total[i] = a[i] + b[i]
    return dot(dim, one_end, total) > 0 and dot(dim, other_end, total) > 0


cdef Point make_point(double* memory, Py_ssize_t dim):
    return Point(memory, memory + dim, memory + 2 * dim, 0)


cdef Tree make_tree(double* memory, Py_ssize_t dim):
    return Tree(make_point(memory, dim), memory + 3 * dim, memory + 4 * dim, memory + 5 * dim, 0)


cdef class Nuts(Chain):
    """NUTS on `target` from `start`. Call `set_metric` before the first step."""

    def __init__(self, generator, Target target, const double[::1] start):
        cdef Py_ssize_t depth, dim = target.dim
        super().__init__(generator, dim)
        self.target, self.dim = target, dim
        self.memory = np.zeros((MAX_TREE_DEPTH + 5, 6 * dim))
        for depth in range(MAX_TREE_DEPTH + 1):
            self.subtrees[depth] = make_tree(&self.memory[depth, 0], dim)
        self.trajectory = make_tree(&self.memory[MAX_TREE_DEPTH + 1, 0], dim)
        self.ends[0] = make_point(&self.memory[MAX_TREE_DEPTH + 2, 0], dim)
        self.ends[1] = make_point(&self.memory[MAX_TREE_DEPTH + 3, 0], dim)
        self.scratch = &self.memory[MAX_TREE_DEPTH + 4, 0]
        copy(dim, &start[0], self.trajectory.sample.position)
        self.step_size = pow(dim, -0.25)

    def set_metric(self, double[:, ::1] dense, double[::1] diagonal):
        """Whitens by a block-diagonal covariance factor: `dense` first, then `diagonal`."""
        self.dense, self.diagonal, self.n_dense = dense, diagonal, dense.shape[0]
        self.refresh()
        self.target.raise_error()

    def start_adapting(self, double target_acceptance):
        """Starts adapting the step size towards a mean acceptance rate of `target_acceptance`."""
        self.adapting, self.target_acceptance = True, target_acceptance
        self.log_step_center = self.log_step_mean = log(self.step_size)
        self.mean_error = self.n_adapted = 0

    def stop_adapting(self):
        """Fixes the step size, and resets the counters."""
        self.adapting = False
        self.step_size = exp(self.log_step_mean)
        self.total_acceptance = self.transitions = self.divergences = self.gradient_calls = 0

    cdef void adapt_step_size(self, double acceptance) noexcept nogil:
        # Dual averaging; damped more than in the paper, since whitening makes the start good.
        self.n_adapted += 1
        cdef double error = self.target_acceptance - acceptance
        self.mean_error += (error - self.mean_error) / (self.n_adapted + 10)
        cdef double log_step = self.log_step_center - sqrt(self.n_adapted) * self.mean_error / 0.1
        self.log_step_mean += pow(self.n_adapted, -0.75) * (log_step - self.log_step_mean)
        self.step_size = exp(log_step)

    cdef void refresh(self) noexcept nogil:
        self.evaluate(&self.trajectory.sample)

    cdef void evaluate(self, Point* point) noexcept nogil:
        cdef Py_ssize_t i, k = self.n_dense
        point.log_density = self.target.gradient(point.position, self.scratch)
        if k:
            gemv(True, k, k, &self.dense[0, 0], k, self.scratch, 0, point.gradient)
        for i in range(k, self.dim):
            point.gradient[i] = self.diagonal[i - k] * self.scratch[i]

    cdef void leapfrog(self, Point* point) noexcept nogil:
        cdef Py_ssize_t i, k = self.n_dense
        cdef double step = self.signed_step
        for i in range(self.dim):
            point.momentum[i] += 0.5 * step * point.gradient[i]
            self.scratch[i] = step * point.momentum[i]
        if k:
            gemv(False, k, k, &self.dense[0, 0], k, self.scratch, 1, point.position)
        for i in range(k, self.dim):
            point.position[i] += self.diagonal[i - k] * self.scratch[i]
        self.evaluate(point)
        for i in range(self.dim):
            point.momentum[i] += 0.5 * step * point.gradient[i]

    cdef bint build_tree(self, Point* end, int depth, Tree* tree) noexcept nogil:
        # Extends `end` by 2^depth steps, summarised in `tree`. False on divergence or a U-turn.
        cdef Py_ssize_t dim = self.dim
        cdef Tree* second
        if depth == 0:
            self.leapfrog(end)
            self.n_steps += 1
            tree.log_weight = (
                self.start_energy + end.log_density - 0.5 * dot(dim, end.momentum, end.momentum)
            )
            if not fabs(tree.log_weight) < MAX_ENERGY_ERROR:
                self.divergences += 1
                return False
            self.acceptance_sum += exp(fmin(tree.log_weight, 0))
            copy_point(dim, end, &tree.sample)
            copy(dim, end.momentum, tree.first)
            copy(dim, end.momentum, tree.last)
            copy(dim, end.momentum, tree.momentum_sum)
            return True
        second = &self.subtrees[depth - 1]
        if not (self.build_tree(end, depth - 1, tree) and self.build_tree(end, depth - 1, second)):
            return False
        tree.log_weight = logaddexp(tree.log_weight, second.log_weight)
        if second.log_weight - tree.log_weight > -exponential(self.rng):
            copy_point(dim, &second.sample, &tree.sample)
        return self.merge_trees(tree, second)

    cdef bint merge_trees(self, Tree* tree, Tree* other) noexcept nogil:
        # Appends `other` to `tree`. The first two checks detect a U-turn across the two.
        cdef Py_ssize_t dim = self.dim
        cdef double* total = tree.momentum_sum
        cdef double* scratch = self.scratch
        if not (
            has_no_u_turn(dim, tree.first, other.first, total, other.first, scratch)
            and has_no_u_turn(dim, tree.last, other.last, tree.last, other.momentum_sum, scratch)
        ):
            return False
        copy(dim, other.last, tree.last)
        return has_no_u_turn(dim, tree.first, tree.last, total, other.momentum_sum, total)

    cdef int step(self) noexcept nogil:
        cdef Py_ssize_t dim = self.dim
        cdef Tree* tree = &self.trajectory
        cdef Tree* subtree = &self.subtrees[MAX_TREE_DEPTH]
        cdef double* momentum = tree.sample.momentum
        cdef int depth, side
        fill_normal(self.rng, dim, momentum)
        self.start_energy = 0.5 * dot(dim, momentum, momentum) - tree.sample.log_density
        self.acceptance_sum = self.n_steps = 0
        tree.log_weight = 0
        copy(dim, momentum, tree.momentum_sum)
        copy_point(dim, &tree.sample, &self.ends[0])
        copy_point(dim, &tree.sample, &self.ends[1])
        for depth in range(MAX_TREE_DEPTH):
            side = uniform(self.rng) < 0.5
            self.signed_step = self.step_size if side else -self.step_size
            copy(dim, self.ends[1 - side].momentum, tree.first)
            copy(dim, self.ends[side].momentum, tree.last)
            if not self.build_tree(&self.ends[side], depth, subtree):
                break
            if subtree.log_weight - tree.log_weight > -exponential(self.rng):
                copy_point(dim, &subtree.sample, &tree.sample)
            tree.log_weight = logaddexp(tree.log_weight, subtree.log_weight)
            if not self.merge_trees(tree, subtree):
                break
        self.transitions += 1
        self.gradient_calls += self.n_steps
        self.total_acceptance += self.acceptance_sum / self.n_steps
        if self.adapting:
            self.adapt_step_size(self.acceptance_sum / self.n_steps)
        return -1 if self.target.failed else 0

    cdef void record(self, double* out) noexcept nogil:
        copy(self.dim, self.trajectory.sample.position, out)

    cdef int raise_failure(self) except -1:
        self.target.raise_error()
        return Chain.raise_failure(self)
