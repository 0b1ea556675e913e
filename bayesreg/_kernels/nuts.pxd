from bayesreg._kernels.chain cimport Chain, Target


cdef struct Point:
    # One block of 3 * dim numbers, so that a copy is one memcpy.
    double* position
    double* gradient  # whitened
    double* momentum
    double log_density


cdef struct Tree:
    Point sample
    double* first  # the momenta at its two ends, in the order of building
    double* last
    double* momentum_sum
    double log_weight


cdef class Nuts(Chain):
    cdef Target target
    cdef Py_ssize_t dim, n_dense
    cdef double[:, ::1] dense
    cdef double[::1] diagonal
    cdef double[:, ::1] memory
    cdef double* scratch
    cdef Point[2] ends
    cdef Tree trajectory
    cdef Tree[12] subtrees
    cdef double start_energy, acceptance_sum, signed_step
    cdef Py_ssize_t n_steps
    cdef bint adapting
    cdef double target_acceptance, log_step_center, log_step_mean, mean_error, n_adapted
    cdef public double step_size
    cdef readonly double total_acceptance
    cdef readonly Py_ssize_t transitions, divergences, gradient_calls

    # Evaluates the target again at `trajectory.sample.position`, after a subclass has moved that
    # point or changed the target between two transitions.
    cdef void refresh(self) noexcept nogil
    cdef void evaluate(self, Point* point) noexcept nogil
    cdef void leapfrog(self, Point* point) noexcept nogil
    cdef bint build_tree(self, Point* end, int depth, Tree* tree) noexcept nogil
    cdef bint merge_trees(self, Tree* tree, Tree* other) noexcept nogil
    cdef void adapt_step_size(self, double acceptance) noexcept nogil
