"""A regression's posterior in coordinates without the funnel between sigma and the coefficients."""

from libc.math cimport exp, fmax, fmin, log, sqrt

import numpy as np

from bayesreg._kernels.chain cimport Target
from bayesreg._kernels.linalg cimport gemv


cdef class NonCenteredTarget(Target):
    """`inner` at coef = origin + axes @ (mean + sd * z), as a density of z and the log parameters.

    Mean and sd are those of a standard normal variable after observing `effects` = `singular`
    times it, plus noise of scale sigma. Sigma is the first auxiliary parameter ** `noise_power`.
    """

    cdef Target inner
    cdef double noise_power
    cdef const double[::1] origin, singular, effects
    cdef const double[:, ::1] axes
    cdef double[::1] point, inner_gradient, whitened, sd

    def __init__(self, Target inner, origin, axes, singular, effects, double noise_power):
        super().__init__(inner.dim)
        self.inner, self.origin, self.axes = inner, origin, axes
        self.singular, self.effects, self.noise_power = singular, effects, noise_power
        self.point, self.inner_gradient, self.whitened, self.sd = np.empty((4, inner.dim))

    cdef double transform_point(self, const double* x) noexcept nogil:
        # Fills `point` and `sd`, and returns the log Jacobian.
        cdef Py_ssize_t j, k = self.origin.shape[0]
        cdef double sigma = exp(fmin(fmax(self.noise_power * x[k], -300), 300))
        cdef double total, log_jacobian = 0
        for j in range(k):
            total = self.singular[j] * self.singular[j] + sigma * sigma
            self.sd[j] = sigma / sqrt(total)
            self.whitened[j] = self.singular[j] * self.effects[j] / total + self.sd[j] * x[j]
            self.point[j] = self.origin[j]
            log_jacobian += log(self.sd[j])
        gemv(False, k, k, &self.axes[0, 0], k, &self.whitened[0], 1, &self.point[0])
        for j in range(k, self.dim):
            self.point[j] = x[j]
        return log_jacobian

    cdef double propagate_failure(self, double value) noexcept nogil:
        self.failed = self.inner.failed
        return value

    cdef double log_density(self, const double* x) noexcept nogil:
        cdef double log_jacobian = self.transform_point(x)
        return self.propagate_failure(self.inner.log_density(&self.point[0]) + log_jacobian)

    cdef double gradient(self, const double* x, double* out) noexcept nogil:
        cdef Py_ssize_t j, k = self.origin.shape[0]
        cdef double log_jacobian = self.transform_point(x), variance, noise
        cdef double value = self.inner.gradient(&self.point[0], &self.inner_gradient[0])
        gemv(True, k, k, &self.axes[0, 0], k, &self.inner_gradient[0], 0, out)
        for j in range(k, self.dim):
            out[j] = self.inner_gradient[j]
        for j in range(k):
            variance, noise = self.sd[j] * self.sd[j], self.sd[j] * x[j]
            out[k] += self.noise_power * (1 - variance + out[j] * (
                noise * (1 - variance) - 2 * variance * (self.whitened[j] - noise)
            ))
            out[j] *= self.sd[j]
        return self.propagate_failure(value + log_jacobian)

    def raise_error(self):
        self.inner.raise_error()

    def to_centered(self, const double[:, ::1] points):
        """Each point in `inner`'s coordinates."""
        cdef double[:, ::1] out = np.empty((points.shape[0], self.dim))
        cdef Py_ssize_t i
        with nogil:
            for i in range(points.shape[0]):
                self.transform_point(&points[i, 0])
                out[i, :] = self.point
        return out.base
