"""Priors on positive parameters, for batches of points."""

import numpy as np


def compute_log_priors(const double[:, ::1] priors, const double[:, :] log_values):
    """For each row of `log_values`, the sum over its columns, each under its row of `priors`."""
    cdef double[::1] out = np.zeros(log_values.shape[0])
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(log_values.shape[0]):
            for j in range(priors.shape[0]):
                out[i] += log_prior(<const ScalePrior*> &priors[j, 0], log_values[i, j])
    return out.base


def compute_log_prior_gradients(const double[:, ::1] priors, const double[:, :] log_values):
    """The gradient of `compute_log_priors`."""
    cdef double[:, ::1] out = np.empty((log_values.shape[0], priors.shape[0]))
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(log_values.shape[0]):
            for j in range(priors.shape[0]):
                out[i, j] = log_prior_gradient(<const ScalePrior*> &priors[j, 0], log_values[i, j])
    return out.base
