"""A gradient-free sampler: slice sampling along each of a set of directions in turn."""

from libc.math cimport exp
from libc.string cimport memcpy

import numpy as np

from bayesreg._kernels.chain cimport Chain, Target
from bayesreg._kernels.random cimport exponential


cdef class SliceChain(Chain):
    """Moves along each row of `directions`, which should be about one sd long."""

    cdef Target target
    cdef public double[:, ::1] directions
    cdef double[::1] position, proposal
    cdef const double* direction
    cdef double value

    def __init__(self, generator, Target target, start, directions):
        super().__init__(generator, target.dim)
        self.target, self.directions = target, directions
        self.position, self.proposal = np.array(start), np.array(start)
        self.value = target.compute_log_densities(start[None])[0]

    cdef int step(self) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double distance, width
        for k in range(self.directions.shape[0]):
            self.direction = &self.directions[k, 0]
            # A heavy-tailed width crosses flat regions and regions of low density.
            width = 2 * exp(0.7 * exponential(self.rng))
            distance = slice_step(self.rng, direction_callback, <void*> self, 0, &self.value, width)
            for i in range(self.size):
                self.position[i] += distance * self.direction[i]
        return -1 if self.target.failed else 0

    cdef double evaluate_at(self, double distance) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.size):
            self.proposal[i] = self.position[i] + distance * self.direction[i]
        return self.target.log_density(&self.proposal[0])

    cdef void record(self, double* out) noexcept nogil:
        memcpy(out, &self.position[0], self.size * sizeof(double))

    cdef int raise_failure(self) except -1:
        self.target.raise_error()
        return Chain.raise_failure(self)


cdef double direction_callback(void* chain, double distance) noexcept nogil:
    return (<SliceChain> chain).evaluate_at(distance)
