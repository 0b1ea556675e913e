"""Rows' densities and scores under each draw of a factor model, a feature at a time."""

from libc.math cimport M_PI, log

import numpy as np

from bayesreg._kernels.factor_algebra cimport observe_feature, set_identity, small_dot


cdef enum:
    FILTER_ROWS = 32  # rows whose residuals stay in vector registers


cdef class FactorFilter:
    """From draws of the mean (draw, p), loadings (draw, p, k) and noise sd (draw, p)."""

    cdef const double[:, ::1] mean
    cdef const double[:, :, ::1] loadings
    cdef double[:, :, ::1] gains
    cdef double[:, ::1] half_precisions
    cdef double[::1] constants
    cdef readonly object score_cov  # (draw, k, k), given a whole row

    def __init__(self, mean, loadings, const double[:, ::1] noise_sd):
        self.mean, self.loadings = mean, loadings
        cdef Py_ssize_t draw, j, p = loadings.shape[1], k = loadings.shape[2]
        cdef double[:, :, ::1] cov = np.empty((len(mean), k, k))
        self.gains, self.half_precisions = np.empty(loadings.shape), np.empty(mean.shape)
        with nogil:
            for draw in range(cov.shape[0]):
                set_identity(k, &cov[draw, 0, 0])
                for j in range(p):
                    self.half_precisions[draw, j] = 0.5 / observe_feature(
                        k, &cov[draw, 0, 0], &self.loadings[draw, j, 0],
                        noise_sd[draw, j] * noise_sd[draw, j], &self.gains[draw, j, 0],
                    )
        self.constants = 0.5 * (np.log(self.half_precisions) @ np.ones(p) - p * log(M_PI))
        self.score_cov = cov.base

    def compute_score_weights(self):
        """(draw, p, k): a row's scores have the mean `(row - mean) @ weights`."""
        cdef Py_ssize_t draw, j, a, b, p = self.gains.shape[1], k = self.gains.shape[2]
        cdef double[:, :, ::1] out = np.empty((self.gains.shape[0], p, k))
        cdef double[:, ::1] transfer = np.empty((k, k))  # of a mean through the later features
        with nogil:
            for draw in range(out.shape[0]):
                set_identity(k, &transfer[0, 0])
                for j in range(p - 1, -1, -1):
                    for a in range(k):
                        out[draw, j, a] = small_dot(k, &transfer[a, 0], &self.gains[draw, j, 0])
                        for b in range(k):
                            transfer[a, b] -= out[draw, j, a] * self.loadings[draw, j, b]
        return out.base

    def log_densities(self, const double[:, :] rows):
        """(draw, row): each row's log density, with its scores integrated out."""
        cdef Py_ssize_t tile, start, size, draw, i, j, n = rows.shape[0], p = rows.shape[1]
        cdef double[:, ::1] out = np.empty((self.gains.shape[0], n))
        cdef double[:, ::1] columns = allocate_aligned(p)
        cdef double[:, ::1] scores = allocate_aligned(self.gains.shape[2])
        with nogil:
            for tile in range((n + FILTER_ROWS - 1) // FILTER_ROWS):
                start = tile * FILTER_ROWS
                size = min(FILTER_ROWS, n - start)
                for i in range(size):
                    for j in range(p):
                        columns[j, i] = rows[start + i, j]
                for draw in range(out.shape[0]):
                    self.evaluate_tile(draw, &columns[0, 0], &scores[0, 0], size, &out[draw, start])
        return out.base

    cdef void evaluate_tile(
        self, Py_ssize_t draw, const double* columns, double* scores, Py_ssize_t size, double* out
    ) noexcept nogil:
        cdef Py_ssize_t i, j, a, p = self.gains.shape[1], k = self.gains.shape[2]
        cdef const double* loadings = &self.loadings[draw, 0, 0]
        cdef const double* gains = &self.gains[draw, 0, 0]
        cdef double[FILTER_ROWS] residual, total
        cdef double value = self.constants[draw]
        for i in range(FILTER_ROWS):
            total[i] = value
        for i in range(k * FILTER_ROWS):
            scores[i] = 0
        for j in range(p):
            value = self.mean[draw, j]
            for i in range(FILTER_ROWS):
                residual[i] = columns[j * FILTER_ROWS + i] - value
            for a in range(k):
                value = loadings[j * k + a]
                for i in range(FILTER_ROWS):
                    residual[i] -= value * scores[a * FILTER_ROWS + i]
            for a in range(k):
                value = gains[j * k + a]
                for i in range(FILTER_ROWS):
                    scores[a * FILTER_ROWS + i] += value * residual[i]
            value = self.half_precisions[draw, j]
            for i in range(FILTER_ROWS):
                total[i] -= value * residual[i] * residual[i]
        for i in range(size):
            out[i] = total[i]


cdef allocate_aligned(Py_ssize_t count):
    # Zeros (count, FILTER_ROWS) that start on a cache line, so that no vector load straddles two.
    cdef double[::1] memory = np.zeros(count * FILTER_ROWS + 8)
    cdef Py_ssize_t offset = (-<size_t> &memory[0]) % 64 // 8
    return memory.base[offset : offset + count * FILTER_ROWS].reshape(count, FILTER_ROWS)
