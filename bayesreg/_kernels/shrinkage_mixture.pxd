from bayesreg._kernels.cached_likelihood cimport CachedLikelihood
from bayesreg._kernels.random cimport bitgen_t
from bayesreg._kernels.scale_prior cimport ScalePrior


cdef enum MixingKind:  # in the order of `priors.MIXING`
    RIDGE, LAPLACE, STUDENT, HORSESHOE


cdef class ScaleMixture:
    cdef MixingKind kind
    cdef bint has_global, has_slab, samples_slab
    cdef Py_ssize_t size, dim, n_recorded
    cdef const Py_ssize_t[::1] index  # each coefficient's index in theta
    cdef const double[::1] loc, scale_squared, df, slab_precision
    cdef const double[::1] log_constant  # the constant that `log_mixing` omits, for a t
    cdef ScalePrior global_prior, slab_prior
    cdef double[::1] local  # squared
    cdef double log_global, global_squared, log_slab, slab_factor

    # Borrowed from the chain.
    cdef bitgen_t* rng
    cdef CachedLikelihood likelihood
    cdef double* theta

    # Workspace for the update of the global scale.
    cdef double[::1] direction, signal
    cdef unsigned char[::1] centered

    cdef void attach(self, bitgen_t* rng, CachedLikelihood likelihood, double* theta) noexcept
    cdef void set_global(self, double log_global) noexcept nogil
    cdef double get_variance(self, Py_ssize_t i) noexcept nogil
    cdef double get_precision(self, Py_ssize_t i) noexcept nogil
    cdef void sweep(self) noexcept nogil
    cdef void rescale(self) noexcept nogil
    cdef void record(self, double* out) noexcept nogil

    cdef double log_mixing(self, Py_ssize_t i, double local) noexcept nogil
    cdef double log_slab_factor(self, Py_ssize_t i, double delta, double variance) noexcept nogil
    cdef double propose_local(self, Py_ssize_t i, double curvature, double* odds) noexcept nogil
    cdef double compute_proposal_ratio(
        self, Py_ssize_t i, double local, double data_scale
    ) noexcept nogil
    cdef void update_pair(
        self, Py_ssize_t i, double curvature, double local, double odds
    ) noexcept nogil
    cdef void rescale_pair(self, Py_ssize_t i) noexcept nogil
    cdef void draw_local(self, Py_ssize_t i) noexcept nogil
    cdef void update_global(self, bint by_signal) noexcept nogil
    cdef double global_log_density(self, double t) noexcept nogil
    cdef double slab_log_density(self, double log_slab) noexcept nogil
