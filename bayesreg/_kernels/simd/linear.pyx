"""The linear model in the basis where effects = singular * u + noise, with u standard normal."""

from libc.math cimport sqrt

import numpy as np

from bayesreg._kernels.simd.vectormath cimport log


def compute_deviance(
    const double[::1] singular, const double[::1] effects, const double[::1] variance
):
    """Minus twice the log density of the effects, up to a constant, at each noise variance."""
    cdef double[::1] out = np.zeros(variance.shape[0])
    cdef Py_ssize_t i, j
    cdef double eigenvalue, square
    with nogil:
        for j in range(singular.shape[0]):
            eigenvalue, square = singular[j] * singular[j], effects[j] * effects[j]
            for i in range(variance.shape[0]):
                out[i] += square / (eigenvalue + variance[i]) + log(eigenvalue + variance[i])
    return out.base


def draw_given_sigma(
    double[:, ::1] noise, const double[::1] singular, const double[::1] effects,
    const double[::1] sigma,
):
    """Turns standard normal `noise` (draw, direction) into one draw of u for each sigma."""
    cdef Py_ssize_t i, j
    cdef double scale, sd
    with nogil:
        for i in range(sigma.shape[0]):
            sd = sigma[i]
            for j in range(singular.shape[0]):
                scale = 1 / sqrt(singular[j] * singular[j] + sd * sd)
                noise[i, j] = (singular[j] * effects[j] * scale + sd * noise[i, j]) * scale
