from bayesreg._kernels.random cimport bitgen_t


cdef class Target:
    # An unnormalised log density on all of R^dim. It may own scratch space, so each chain has
    # its own. Where it can't be evaluated it returns -inf or NaN, and samplers reject the point.
    cdef readonly Py_ssize_t dim
    cdef object error  # set with `failed` to abort sampling
    cdef bint failed

    cdef double log_density(self, const double* x) noexcept nogil
    # Also returns the log density. Only NUTS needs it.
    cdef double gradient(self, const double* x, double* out) noexcept nogil


cdef class Chain:
    # A Markov chain. A subclass implements `step` and `record`.
    cdef readonly Py_ssize_t size  # how many numbers `record` writes
    cdef readonly object generator
    cdef bitgen_t* rng

    # One transition. Returns 0, or -1 to have `raise_failure` raise.
    cdef int step(self) noexcept nogil
    cdef void record(self, double* out) noexcept nogil
    cdef int raise_failure(self) except -1
