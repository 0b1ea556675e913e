"""The moments of each row's log density, from its values at a cubature's nodes."""

from libc.math cimport INFINITY, fabs, sqrt

import numpy as np

from bayesreg._kernels.simd.vectormath cimport exp, log


cdef enum:
    NODE_TILE_ROWS = 256


def compute_node_moments(
    const double[:, ::1] values, const double[::1] weights, double step, double probe,
    double skewness,
):
    """(4, row): the log mean density, the log density's mean and variance, and an error estimate.

    `values` is (node, row), in the order of `Cubature.nodes`. The error estimate is the size of the
    terms that assume normal draws and a smooth density.
    """
    cdef Py_ssize_t m = weights.shape[0], c = (values.shape[0] - m) // 2, n_rows = values.shape[1]
    cdef double[:, ::1] out = np.empty((4, n_rows))
    cdef double[NODE_TILE_ROWS] shift, squares, density, linear, error
    cdef Py_ssize_t start = 0, i, k, n
    cdef double difference, odd, even, variance, nonlinear, skew_error, far = probe / step
    cdef const double* center
    cdef const double* up
    cdef const double* down
    cdef const double* far_up
    cdef const double* far_down
    with nogil:
        while start < n_rows:
            n, center = min(NODE_TILE_ROWS, n_rows - start), &values[0, start]
            for i in range(n):
                shift[i] = squares[i] = linear[i] = error[i] = 0
                density[i] = weights[0]
            for k in range(1, m):
                up = &values[k, start]
                for i in range(n):
                    difference = up[i] - center[i]
                    shift[i] += weights[k] * difference
                    squares[i] += weights[k] * difference * difference
                    density[i] += weights[k] * exp(difference)
            # Along each axis: the gradient, and the probes' deviation from the nodes' parabola.
            for k in range(c):
                up, down = &values[1 + k, start], &values[1 + c + k, start]
                far_up, far_down = &values[m + k, start], &values[m + c + k, start]
                for i in range(n):
                    odd, even = 0.5 * (up[i] - down[i]), 0.5 * (up[i] + down[i]) - center[i]
                    linear[i] += odd * odd * (1 / (step * step))
                    error[i] += 8 * skewness * fabs(far_up[i] - far_down[i] - 2 * far * odd) + fabs(
                        far_up[i] + far_down[i] - 2 * (center[i] + far * far * even))
            for i in range(n):
                variance = fabs(squares[i] - shift[i] * shift[i])
                nonlinear = sqrt(fabs(variance - linear[i])) + fabs(shift[i])
                skew_error = skewness * sqrt(linear[i]) * (2 * nonlinear + linear[i] * (1 / 3.))
                error[i] = skew_error + error[i] * (1 / (probe * probe * probe))
                squares[i], density[i] = variance, log(fabs(density[i]))
            for i in range(n):
                out[0, start + i] = center[i] + density[i]
                out[1, start + i] = center[i] + shift[i]
                out[2, start + i] = squares[i]
                out[3, start + i] = error[i] if error[i] == error[i] else INFINITY
            start += n
    return out.base
