# The coordinates of `ridge.py`, in which a block's reference distribution for theta is defined.
# Each function changes theta in place, and returns the log Jacobian determinant of theta in them.

from libc.math cimport exp, log, pow

from bayesreg._kernels.simd.transport_state cimport Model


cdef inline double straighten_ridge(
    const Model* model, Py_ssize_t index, double* theta
) noexcept nogil:
    if index < 0:
        return 0
    cdef double* noise = theta + model.theta_count - model.auxiliary_count
    cdef double x = theta[index], y = noise[0] if model.has_sigma else exp(-noise[0] / 6)
    theta[index], noise[0] = pow(pow(x, 6) + pow(y, 6), 1.0 / 6), log(x / y)
    return log((x * y if model.has_sigma else x) / theta[index])


cdef inline double restore_ridge(
    const Model* model, Py_ssize_t index, double* theta
) noexcept nogil:
    if index < 0:
        return 0
    cdef double* noise = theta + model.theta_count - model.auxiliary_count
    cdef double total = theta[index], y = total * pow(1 + exp(6 * noise[0]), -1.0 / 6)
    cdef double x = y * exp(noise[0])
    theta[index], noise[0] = x, y if model.has_sigma else -6 * log(y)
    return log((x * y if model.has_sigma else x) / total)
