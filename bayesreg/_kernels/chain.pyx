"""The base classes of the compiled samplers: a target log density and a Markov chain."""

from cpython.time cimport monotonic
from libc.math cimport NAN
from libc.string cimport memcpy

import numpy as np

from bayesreg._kernels.random cimport get_bitgen


cdef class Target:
    """A log density that compiled samplers can call."""

    def __init__(self, Py_ssize_t dim):
        self.dim = dim

    cdef double log_density(self, const double* x) noexcept nogil:
        return NAN

    cdef double gradient(self, const double* x, double* out) noexcept nogil:
        return NAN

    def compute_log_densities(self, const double[:, ::1] points):
        """The log density at each row of `points`."""
        cdef double[::1] values = np.empty(points.shape[0])
        cdef Py_ssize_t i
        with nogil:
            for i in range(points.shape[0]):
                values[i] = self.log_density(&points[i, 0])
        self.raise_error()
        return values.base

    def compute_gradients(self, const double[:, ::1] points):
        """The log density and its gradient at each row of `points`."""
        cdef double[::1] values = np.empty(points.shape[0])
        cdef double[:, ::1] gradients = np.empty((points.shape[0], self.dim))
        cdef Py_ssize_t i
        with nogil:
            for i in range(points.shape[0]):
                values[i] = self.gradient(&points[i, 0], &gradients[i, 0])
        self.raise_error()
        return values.base, gradients.base

    def raise_error(self):
        """Raises the exception that an evaluation stored, if there is one."""
        if self.failed:
            raise self.error


cdef class PythonTarget(Target):
    """A Python density, with the methods `compute_log_densities` and `compute_gradients`."""

    cdef object density

    def __init__(self, Py_ssize_t dim, density):
        super().__init__(dim)
        self.density = density

    cdef double log_density(self, const double* x) noexcept nogil:
        return self.call_python(x, NULL)

    cdef double gradient(self, const double* x, double* out) noexcept nogil:
        return self.call_python(x, out)

    cdef double call_python(self, const double* x, double* out) noexcept with gil:
        cdef double[:, ::1] buffer
        if self.failed:
            return NAN
        try:
            buffer = point = np.empty((1, self.dim))
            memcpy(&buffer[0, 0], x, self.dim * sizeof(double))
            if out == NULL:
                return self.density.compute_log_densities(point)[0]
            values, gradients = self.density.compute_gradients(point)
            point[:] = gradients
            memcpy(out, &buffer[0, 0], self.dim * sizeof(double))
            return values[0]
        except BaseException as error:  # Ctrl-C too: it is raised again outside the loop
            self.error, self.failed = error, True
            return NAN


cdef class Chain:
    """One Markov chain, with its own random number generator."""

    def __init__(self, generator, Py_ssize_t size):
        self.generator = generator
        self.rng = get_bitgen(generator)
        self.size = size

    cdef int step(self) noexcept nogil:
        return -1

    cdef void record(self, double* out) noexcept nogil:
        pass

    cdef int raise_failure(self) except -1:
        raise np.linalg.LinAlgError(
            f"{type(self).__name__} met a matrix that is not positive definite. If two columns are "
            "nearly collinear, replace one by their difference. Otherwise use narrower priors."
        )

    def advance(self, double[:, ::1] out, Py_ssize_t thinning, Py_ssize_t n_steps, double timeout):
        """Records every `thinning`-th state in `out`, from step `n_steps` until it is full.

        Returns the step count after about `timeout` seconds, so that Ctrl-C works.
        """
        cdef double deadline = monotonic() + timeout
        cdef int status = 0
        with nogil:
            while n_steps < out.shape[0] * thinning:
                status = self.step()
                if status:
                    break
                n_steps += 1
                if n_steps % thinning == 0:
                    self.record(&out[n_steps // thinning - 1, 0])
                if monotonic() > deadline:
                    break
        if status:
            self.raise_failure()
        return n_steps
