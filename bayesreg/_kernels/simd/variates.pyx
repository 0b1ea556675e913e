"""Many random numbers at once, from vectorised generators that a NumPy generator seeds."""

from libc.math cimport sqrt

import numpy as np

from bayesreg._kernels.linalg cimport dot
from bayesreg._kernels.random cimport bitgen_t, chisquare, get_bitgen
from bayesreg._kernels.simd.lanes cimport N_LANES, Batch, LaneRngs, fill_normal_pairs, seed_rngs


def draw_standard_normal(generator, Py_ssize_t n, Py_ssize_t dim):
    """Standard normal numbers, as (n, dim)."""
    cdef Py_ssize_t n_pairs = n * dim // (2 * N_LANES) + 1
    cdef double[::1] out = np.empty(2 * N_LANES * n_pairs)
    cdef LaneRngs rngs
    seed_rngs(&rngs, generator)
    with nogil:
        fill_normal_pairs(&rngs, n_pairs, <Batch*> &out[0])
    return out.base[:n * dim].reshape(n, dim)


def draw_student(generator, double df, double[:, ::1] points, double[::1] squared_radius):
    """Fills `points` from the standard multivariate t."""
    cdef bitgen_t* rng = get_bitgen(generator)
    cdef Py_ssize_t i, j, dim = points.shape[1]
    cdef double[:, ::1] normal = draw_standard_normal(generator, points.shape[0], dim)
    cdef double scale
    with nogil:
        for i in range(points.shape[0]):
            squared_radius[i] = chisquare(rng, df)
        for i in range(points.shape[0]):
            scale = sqrt(df / squared_radius[i])
            for j in range(dim):
                points[i, j] = scale * normal[i, j]
            squared_radius[i] = scale * scale * dot(dim, &normal[i, 0], &normal[i, 0])
