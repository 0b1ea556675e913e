cdef class CachedLikelihood:
    # A log density of the coefficients that caches its linear predictor, so that moving one
    # coefficient costs one column. Each chain has its own.

    cdef void set_point(self, const double* theta) noexcept nogil
    cdef double get_gradient(self, Py_ssize_t j) noexcept nogil
    # Minus the second derivative, or an approximation that doesn't depend on the coefficients.
    cdef double get_curvature(self, Py_ssize_t j) noexcept nogil
    # After `get_gradient(j)`: the change in log density from adding `step` to coefficient j. Adds
    # the partial derivative there to `gradient`. The state is unchanged until `accept_coordinate`.
    cdef double propose_coordinate(self, Py_ssize_t j, double step, double* gradient) noexcept nogil
    cdef void accept_coordinate(self, Py_ssize_t j, double step) noexcept nogil
    # The same along a direction: `evaluate_step(t)` is the change at t * direction.
    cdef void set_direction(self, const double* direction) noexcept nogil
    cdef double evaluate_step(self, double t) noexcept nogil
    cdef void apply_step(self, double t) noexcept nogil


cdef class CachedLeastSquares(CachedLikelihood):
    cdef const double[:, ::1] columns
    cdef const double[::1] target, squared_norms
    cdef double[::1] residual, eta_direction
    cdef Py_ssize_t dim, n
    cdef double precision, last_gradient, step_gradient, step_curvature

    cdef double compute_rss(self) noexcept nogil  # the residuals' sum of squares


cdef class CachedSum(CachedLikelihood):
    cdef CachedLikelihood first, second
