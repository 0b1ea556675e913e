from bayesreg._kernels.cached_likelihood cimport CachedLikelihood, CachedSum
from bayesreg._kernels.family cimport Kernel
from bayesreg._kernels.shrinkage_mixture cimport ScaleMixture


cdef class ConditionalKernel(Kernel):
    cdef Kernel kernel
    cdef const double[::1] y
    cdef double[:, ::1] offsets, eta
    cdef const double* log_auxiliary


cdef class CachedQuadratic(CachedLikelihood):
    cdef const double[:, ::1] gram
    cdef double[::1] gradient, gradient_direction
    cdef double multiplier, step_gradient, step_curvature


cdef class CoefficientConditional(CachedSum):
    cdef CachedQuadratic surrogate


cdef class ShrinkageUpdate:
    cdef readonly Py_ssize_t n_recorded
    cdef ConditionalKernel kernel  # None in the Gaussian family
    cdef CoefficientConditional conditional
    cdef ScaleMixture mixture
    cdef ShrinkageUpdate next_update
    cdef double[::1] coefs
    cdef bint is_location_scale

    cdef void update(self) noexcept nogil
    cdef void fill_precisions(self, double* out) noexcept nogil
    cdef void record(self, double* out) noexcept nogil
