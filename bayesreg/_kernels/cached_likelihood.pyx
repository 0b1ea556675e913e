"""Log-likelihoods that cache their linear predictor, so that a coordinate update is O(n)."""

from scipy.linalg.cython_blas cimport daxpy, ddot

import numpy as np

from bayesreg._kernels.linalg cimport dot, gemv


cdef enum:
    MAX_INLINE_LENGTH = 32  # up to this length, a call to BLAS costs more than it saves


cdef inline double blas_dot(int n, const double* x, const double* y) noexcept nogil:
    cdef int one = 1
    if n <= MAX_INLINE_LENGTH:
        return dot(n, x, y)
    return ddot(&n, <double*> x, &one, <double*> y, &one)


cdef inline void blas_axpy(int n, double factor, const double* x, double* y) noexcept nogil:
    cdef int i, one = 1
    if n > MAX_INLINE_LENGTH:
        daxpy(&n, &factor, <double*> x, &one, y, &one)
    else:
        for i in range(n):
            y[i] += factor * x[i]


cdef class CachedLikelihood:
    cdef void set_point(self, const double* theta) noexcept nogil:
        pass

    cdef double get_gradient(self, Py_ssize_t j) noexcept nogil:
        return 0

    cdef double get_curvature(self, Py_ssize_t j) noexcept nogil:
        return 0

    cdef double propose_coordinate(
        self, Py_ssize_t j, double step, double* gradient
    ) noexcept nogil:
        return 0

    cdef void accept_coordinate(self, Py_ssize_t j, double step) noexcept nogil:
        pass

    cdef void set_direction(self, const double* direction) noexcept nogil:
        pass

    cdef double evaluate_step(self, double t) noexcept nogil:
        return 0

    cdef void apply_step(self, double t) noexcept nogil:
        pass


cdef class CachedLeastSquares(CachedLikelihood):
    """-precision * |target - theta @ columns|^2 / 2, with at least one entry in `target`."""

    def __init__(self, columns, target):
        self.columns, self.target, self.precision = columns, target, 1
        self.dim, self.n = columns.shape
        self.squared_norms = np.einsum("jn,jn->j", columns, columns)
        self.residual, self.eta_direction = np.empty((2, self.n))

    cdef double compute_rss(self) noexcept nogil:
        return dot(self.n, &self.residual[0], &self.residual[0])

    cdef void set_point(self, const double* theta) noexcept nogil:
        cdef Py_ssize_t i
        gemv(True, self.dim, self.n, &self.columns[0, 0], self.n, theta, 0, &self.residual[0])
        for i in range(self.n):
            self.residual[i] = self.target[i] - self.residual[i]

    cdef double get_gradient(self, Py_ssize_t j) noexcept nogil:
        cdef double product = blas_dot(self.n, &self.columns[j, 0], &self.residual[0])
        self.last_gradient = self.precision * product
        return self.last_gradient

    cdef double get_curvature(self, Py_ssize_t j) noexcept nogil:
        return self.precision * self.squared_norms[j]

    cdef double propose_coordinate(
        self, Py_ssize_t j, double step, double* gradient
    ) noexcept nogil:
        cdef double decrease = self.precision * self.squared_norms[j] * step
        gradient[0] += self.last_gradient - decrease
        return step * (self.last_gradient - 0.5 * decrease)

    cdef void accept_coordinate(self, Py_ssize_t j, double step) noexcept nogil:
        blas_axpy(self.n, -step, &self.columns[j, 0], &self.residual[0])

    cdef void set_direction(self, const double* direction) noexcept nogil:
        cdef double* eta_direction = &self.eta_direction[0]
        gemv(True, self.dim, self.n, &self.columns[0, 0], self.n, direction, 0, eta_direction)
        self.step_gradient = self.precision * dot(self.n, eta_direction, &self.residual[0])
        self.step_curvature = self.precision * dot(self.n, eta_direction, eta_direction)

    cdef double evaluate_step(self, double t) noexcept nogil:
        return t * (self.step_gradient - 0.5 * t * self.step_curvature)

    cdef void apply_step(self, double t) noexcept nogil:
        blas_axpy(self.n, -t, &self.eta_direction[0], &self.residual[0])


cdef class CachedSum(CachedLikelihood):
    """The sum of two: the likelihood, and the Gaussian priors with fixed scales."""

    def __init__(self, CachedLikelihood first, CachedLikelihood second):
        self.first, self.second = first, second

    cdef void set_point(self, const double* theta) noexcept nogil:
        self.first.set_point(theta)
        self.second.set_point(theta)

    cdef double get_gradient(self, Py_ssize_t j) noexcept nogil:
        return self.first.get_gradient(j) + self.second.get_gradient(j)

    cdef double get_curvature(self, Py_ssize_t j) noexcept nogil:
        return self.first.get_curvature(j) + self.second.get_curvature(j)

    cdef double propose_coordinate(
        self, Py_ssize_t j, double step, double* gradient
    ) noexcept nogil:
        cdef double change = self.first.propose_coordinate(j, step, gradient)
        return change + self.second.propose_coordinate(j, step, gradient)

    cdef void accept_coordinate(self, Py_ssize_t j, double step) noexcept nogil:
        self.first.accept_coordinate(j, step)
        self.second.accept_coordinate(j, step)

    cdef void set_direction(self, const double* direction) noexcept nogil:
        self.first.set_direction(direction)
        self.second.set_direction(direction)

    cdef double evaluate_step(self, double t) noexcept nogil:
        return self.first.evaluate_step(t) + self.second.evaluate_step(t)

    cdef void apply_step(self, double t) noexcept nogil:
        self.first.apply_step(t)
        self.second.apply_step(t)
