"""Sums over the draws of a block of pointwise log densities."""

import numpy as np


def compute_row_moments(const double[:, ::1] values):
    """From (draw, row): each row's log mean density, and its log density's mean and variance."""
    cdef Py_ssize_t tile, start, draw, n_draws = values.shape[0], n_rows = values.shape[1]
    cdef double[:, ::1] out = np.empty((3, n_rows))
    cdef RowMoments moments
    with nogil:
        for tile in range((n_rows + MAX_MOMENT_ROWS - 1) // MAX_MOMENT_ROWS):
            start = tile * MAX_MOMENT_ROWS
            start_moments(&moments, min(MAX_MOMENT_ROWS, n_rows - start))
            for draw in range(0, n_draws, 64):
                add_moments(&moments, min(64, n_draws - draw), &values[draw, start], n_rows)
            finish_moments(&moments, &out[0, start], n_rows)
    return out.base
