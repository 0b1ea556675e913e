"""The normal model with group effects: its variances' marginal, and exact draws of the rest."""

import numpy as np

from bayesreg._kernels.chain cimport Target
from bayesreg._kernels.linalg cimport gemm
from bayesreg._kernels.simd.groups cimport (
    GroupStatistics, bind_model, multiply_effects, set_cov_factor, set_scaled,
    set_variances, solve_coefficients, solve_effects,
)
from bayesreg._kernels.simd.lanes cimport N_LANES, Batch, LaneRngs, fill_normal_pairs, seed_rngs
from bayesreg._kernels.simd.moments cimport RowMoments, add_moments, finish_moments, start_moments
from bayesreg._kernels.simd.vectors cimport add_scaled


cdef enum:
    BLOCK_ROWS = 128  # a tile of log densities, which fits the L1 cache
    BLOCK_DRAWS = 32


cdef class GroupMarginal(Target):
    """The density of theta in a `GroupModel`."""

    cdef GroupStatistics groups
    cdef object memory

    def __init__(self, model):
        super().__init__(model.dim)
        self.memory = bind_model(&self.groups, model)

    cdef double log_density(self, const double* x) noexcept nogil:
        return set_variances(&self.groups, x)

    def compute_cov_factors(self, thetas):
        """The Cholesky factor of the effects' covariance, for each row of `thetas`."""
        cdef const double[:, ::1] points = np.ascontiguousarray(thetas)
        cdef Py_ssize_t i, q = self.groups.q
        cdef double[:, :, ::1] out = np.empty((points.shape[0], q, q))
        for i in range(points.shape[0]):
            set_cov_factor(&self.groups, &points[i, 0])
            set_scaled(q * q, 1, self.groups.L, &out[i, 0, 0])
        return out.base

    def draw(
        self, generator, const double[:, ::1] thetas, double[:, ::1] coefficients,
        double[:, :, ::1] effects,
    ):
        """For each row of `thetas`, fills in b (d,) and the effects L v (q, group).

        Without a generator they get their means.
        """
        cdef GroupStatistics* groups = &self.groups
        cdef Py_ssize_t i, d = groups.d, size = groups.q * groups.count
        cdef Py_ssize_t n_pairs = (d + size) // (2 * N_LANES) + 16
        cdef double[::1] noise = np.zeros(2 * N_LANES * n_pairs)
        cdef double[::1] b = np.empty(d + 1), v = np.empty(size)
        cdef Py_ssize_t n_used = noise.shape[0]
        cdef bint is_random = generator is not None
        cdef LaneRngs rngs
        if is_random:
            seed_rngs(&rngs, generator)
        with nogil:
            for i in range(thetas.shape[0]):
                if n_used + d + size > noise.shape[0]:
                    n_used = 0
                    if is_random:
                        fill_normal_pairs(&rngs, n_pairs, <Batch*> &noise[0])
                set_variances(groups, &thetas[i, 0])
                solve_coefficients(groups, &noise[n_used], &b[0])
                solve_effects(groups, &b[0], &noise[n_used + d], &v[0])
                n_used += d + size
                set_scaled(d, 1, &b[0], &coefficients[i, 0])
                multiply_effects(groups, groups.L, &v[0], &effects[i, 0, 0])


def compute_row_moments(rows, draws, const double[::1] y, const double[::1] y_sd, sigma, row_slice):
    """As `moments.compute_row_moments` for the rows `row_slice`, whose noise sd is `sigma * y_sd`.

    It omits the term -log(sqrt(2 pi) y_sd).
    """
    cdef const double[:, ::1] fixed = np.ascontiguousarray(rows.fixed_columns[:, row_slice])
    cdef const double[:, ::1] varying = np.ascontiguousarray(rows.varying_columns[:, row_slice])
    cdef const double[:, ::1] coefficients = draws.coefficients
    cdef const double[:, :, ::1] effects = draws.effects
    cdef const Py_ssize_t[::1] codes = rows.codes[row_slice]
    cdef const double[::1] half_precision = 0.5 / sigma**2, log_sigma = np.log(sigma)
    cdef Py_ssize_t tile, row, n, m, k, i, j, draw, d = fixed.shape[0], n_rows = codes.shape[0]
    cdef Py_ssize_t start = row_slice.start, n_draws = coefficients.shape[0]
    cdef double[:, ::1] out = np.empty((3, n_rows))
    cdef double[BLOCK_DRAWS][BLOCK_ROWS] values
    cdef double[BLOCK_ROWS] outcomes, scales
    cdef Py_ssize_t[BLOCK_ROWS + 1] runs  # where each group's rows start
    cdef Py_ssize_t run, n_runs, length
    cdef double residual, constant, factor, effect
    cdef RowMoments moments
    with nogil:
        for tile in range((n_rows + BLOCK_ROWS - 1) // BLOCK_ROWS):
            row = tile * BLOCK_ROWS
            n, n_runs = min(BLOCK_ROWS, n_rows - row), 0
            for i in range(n):
                runs[n_runs] = i
                n_runs += i == 0 or codes[row + i] != codes[row + i - 1]
            runs[n_runs] = n
            for i in range(n):
                outcomes[i], scales[i] = y[start + row + i], 1 / y_sd[start + row + i]
            start_moments(&moments, n)
            while moments.n_draws < n_draws:
                draw, m = moments.n_draws, min(BLOCK_DRAWS, n_draws - moments.n_draws)
                gemm(
                    False, False, m, n, d, &coefficients[draw, 0], d, &fixed[0, row], n_rows, 0,
                    &values[0][0], BLOCK_ROWS,
                )
                for k in range(m):
                    for j in range(varying.shape[0]):
                        for run in range(n_runs):
                            i, length = runs[run], runs[run + 1] - runs[run]
                            effect = effects[draw + k, j, codes[row + i]]
                            add_scaled(length, effect, &varying[j, row + i], &values[k][i])
                    constant, factor = -log_sigma[draw + k], half_precision[draw + k]
                    for i in range(n):
                        residual = (outcomes[i] - values[k][i]) * scales[i]
                        values[k][i] = constant - factor * residual * residual
                add_moments(&moments, m, &values[0][0], BLOCK_ROWS)
            finish_moments(&moments, &out[0, row], n_rows)
    return out.base
