"""The orthogonal Procrustes problem, for many small matrices."""

from libc.math cimport copysign, fabs, sqrt

import numpy as np

from bayesreg._kernels.factor_algebra cimport set_identity, small_dot


def align_draws(const double[:, :, ::1] draws, const double[:, ::1] target):
    """Each of `draws` (draw, p, k), rotated or reflected to lie closest to `target` (p, k).

    `target` must have full rank.
    """
    cdef Py_ssize_t draw, j, a, b, p = target.shape[0], k = target.shape[1]
    cdef double[:, :, ::1] out = np.empty((draws.shape[0], p, k))
    cdef double[:, ::1] right = np.empty((k, k)), left = np.empty((k, k))
    cdef double[:, ::1] rotation = np.empty((k, k))
    cdef double total
    with nogil:
        for draw in range(draws.shape[0]):
            for a in range(k):
                for b in range(k):
                    total = 0
                    for j in range(p):
                        total += draws[draw, j, a] * target[j, b]
                    right[a, b] = total
            compute_singular_vectors(k, &left[0, 0], &right[0, 0])
            for a in range(k):
                for b in range(k):
                    total = 0
                    for j in range(k):
                        total += right[j, a] * left[j, b]
                    rotation[a, b] = total
            for j in range(p):
                for a in range(k):
                    out[draw, j, a] = small_dot(k, &rotation[a, 0], &draws[draw, j, 0])
    return out.base


cdef void compute_singular_vectors(Py_ssize_t k, double* left, double* right) noexcept nogil:
    # One-sided Jacobi (Hestenes, 1958). `right` comes in as the matrix, left' diag(s) right.
    cdef Py_ssize_t a, b
    cdef double norm_a, norm_b, cross, half_diff, tangent, cosine
    cdef bint rotated = True
    set_identity(k, left)
    for _ in range(60):
        if not rotated:
            break
        rotated = False
        for a in range(k):
            for b in range(a):
                norm_a = small_dot(k, right + a * k, right + a * k)
                norm_b = small_dot(k, right + b * k, right + b * k)
                cross = small_dot(k, right + a * k, right + b * k)
                if cross * cross > 1e-28 * norm_a * norm_b:
                    rotated, half_diff = True, 0.5 * (norm_b - norm_a)
                    tangent = cross / copysign(
                        fabs(half_diff) + sqrt(half_diff * half_diff + cross * cross), half_diff
                    )
                    cosine = 1 / sqrt(1 + tangent * tangent)
                    rotate(k, right + a * k, right + b * k, cosine, cosine * tangent)
                    rotate(k, left + a * k, left + b * k, cosine, cosine * tangent)
    for a in range(k):
        norm_a = 1 / sqrt(small_dot(k, right + a * k, right + a * k))
        for b in range(k):
            right[a * k + b] *= norm_a


cdef inline void rotate(Py_ssize_t k, double* x, double* y, double c, double s) noexcept nogil:
    cdef Py_ssize_t a
    for a in range(k):
        x[a], y[a] = c * x[a] - s * y[a], s * x[a] + c * y[a]
