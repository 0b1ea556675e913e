"""Additive log densities that are evaluated in batches, and a regression's prior."""

from libc.string cimport memset

import numpy as np

from bayesreg._kernels.chain cimport Target
from bayesreg._kernels.family cimport Kernel
from bayesreg._kernels.linalg cimport dot, gemm, gemv
from bayesreg._kernels.scale_prior cimport ScalePrior, log_prior, log_prior_gradient


cdef class LogDensity(Target):
    cdef void accumulate(
        self, Py_ssize_t m, const double* points, double* values, double* gradients
    ) noexcept nogil:
        pass

    cdef double log_density(self, const double* x) noexcept nogil:
        cdef double value = 0
        self.accumulate(1, x, &value, NULL)
        return value

    cdef double gradient(self, const double* x, double* out) noexcept nogil:
        cdef double value = 0
        memset(out, 0, self.dim * sizeof(double))
        self.accumulate(1, x, &value, out)
        return value

    def compute_log_densities(self, const double[:, ::1] points):
        cdef double[::1] values = np.zeros(points.shape[0])
        cdef Py_ssize_t i = 0, m = points.shape[0]
        with nogil:
            while i < m:
                self.accumulate(min(BATCH_POINTS, m - i), &points[i, 0], &values[i], NULL)
                i += BATCH_POINTS
        return values.base

    def compute_gradients(self, const double[:, ::1] points):
        cdef double[::1] values = np.zeros(points.shape[0])
        cdef double[:, ::1] out = np.zeros((points.shape[0], self.dim))
        cdef Py_ssize_t i = 0, m = points.shape[0]
        with nogil:
            while i < m:
                self.accumulate(min(BATCH_POINTS, m - i), &points[i, 0], &values[i], &out[i, 0])
                i += BATCH_POINTS
        return values.base, out.base


cdef class LogDensitySum(LogDensity):
    cdef LogDensity left, right

    def __init__(self, LogDensity left, LogDensity right):
        super().__init__(left.dim)
        self.left, self.right = left, right

    cdef void accumulate(
        self, Py_ssize_t m, const double* points, double* values, double* gradients
    ) noexcept nogil:
        self.left.accumulate(m, points, values, gradients)
        self.right.accumulate(m, points, values, gradients)


cdef class RegressionPrior(LogDensity):
    """-|factor @ coef - target|^2 / 2, plus the priors of the auxiliary coordinates."""

    cdef Kernel kernel
    cdef const double[:, ::1] factor, scale_priors
    cdef const double[::1] target
    cdef double[:, ::1] residuals

    def __init__(self, factor, target, scale_priors, Kernel kernel):
        super().__init__(len(target) + len(scale_priors))
        self.factor, self.target, self.scale_priors = factor, target, scale_priors
        self.kernel, self.residuals = kernel, np.empty((BATCH_POINTS, len(target)))

    cdef void accumulate(
        self, Py_ssize_t m, const double* points, double* values, double* gradients
    ) noexcept nogil:
        cdef Py_ssize_t point, j, index, k = self.target.shape[0], dim = self.dim
        cdef const double* factor = &self.factor[0, 0] if k else NULL
        cdef double* residuals = &self.residuals[0, 0] if k else NULL
        cdef const ScalePrior* prior
        if k and m == 1:
            gemv(False, k, k, factor, k, points, 0, residuals)
        elif k:
            gemm(False, True, m, k, k, points, dim, factor, k, 0, residuals, k)
        for point in range(m):
            for j in range(k):
                residuals[point * k + j] = self.target[j] - residuals[point * k + j]
            values[point] -= 0.5 * dot(k, residuals + point * k, residuals + point * k)
            for j in range(dim - k):
                prior, index = <const ScalePrior*> &self.scale_priors[j, 0], point * dim + k + j
                values[point] += log_prior(prior, points[index])
                if gradients:
                    gradients[index] += log_prior_gradient(prior, points[index])
            if dim > k:
                index = point * dim + k
                values[point] += self.kernel.evaluate_prior(
                    points + index, gradients + index if gradients else NULL
                )
        if k and gradients and m == 1:
            gemv(True, k, k, factor, k, residuals, 1, gradients)
        elif k and gradients:
            gemm(False, False, m, k, k, residuals, k, factor, k, 1, gradients, dim)
