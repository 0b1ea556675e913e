"""Independence Metropolis: drawing proposals from a table, and the scan that accepts them."""

import numpy as np

from bayesreg._kernels.random cimport bitgen_t, get_bitgen, uniform


def draw_from_histogram(
    generator, const double[::1] edges, const double[::1] cumulative,
    const double[::1] cell_log_density, double[::1] points, double[::1] log_density,
):
    """Fills `points` from a histogram. `cumulative` holds the mass up to each cell's end."""
    cdef bitgen_t* rng = get_bitgen(generator)
    cdef Py_ssize_t i, cell, half, count = cumulative.shape[0], n = points.shape[0]
    cdef Py_ssize_t[::1] cells = np.zeros(n, np.intp)
    with nogil:
        for i in range(n):
            points[i] = uniform(rng) * cumulative[count - 1]
        while count > 1:  # interleaved binary searches hide the latency of the lookups
            half = count >> 1
            for i in range(n):
                cells[i] += half * (cumulative[cells[i] + half - 1] <= points[i])
            count -= half
        for i in range(n):
            cell = cells[i]
            points[i] = edges[cell] + uniform(rng) * (edges[cell + 1] - edges[cell])
            log_density[i] = cell_log_density[cell]


def run_independence_chains(
    const double[:, ::1] log_weight, const double[:, ::1] error, const double[:, ::1] log_u
):
    """Runs each chain (a row) from its entry 0 over its proposals.

    A log weight is known to within its `error`. Returns the flat index of each step's state, the
    flat indices of the weights that must be computed exactly to decide those states, and
    the number of accepted proposals.
    """
    cdef Py_ssize_t n_chains = log_weight.shape[0], n = log_weight.shape[1]
    cdef Py_ssize_t[:, ::1] states = np.empty((n_chains, n - 1), np.intp)
    cdef unsigned char[:, ::1] undecided = np.zeros((n_chains, n), np.uint8)
    cdef Py_ssize_t chain, new, old, accepted = 0
    cdef double margin, error_bound
    with nogil:
        for chain in range(n_chains):
            old = 0
            for new in range(1, n):
                margin = log_weight[chain, new] - log_weight[chain, old] - log_u[chain, new]
                error_bound = error[chain, new] + error[chain, old]
                if error_bound > 0 and not (margin > error_bound or margin < -error_bound):
                    undecided[chain, new if error[chain, new] > error[chain, old] else old] = True
                if margin > 0:
                    old = new
                    accepted += 1
                states[chain, new - 1] = chain * n + old
    return states.base, np.flatnonzero(undecided.base), accepted
