"""A dynamic linear model's likelihood, paths and forecasts, for many draws side by side."""

from libc.math cimport INFINITY, NAN, fabs, fmax, fmin, hypot, isnan, lgamma, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport dsyrk

import numpy as np

from bayesreg._kernels.linalg cimport dot
from bayesreg._kernels.random cimport bitgen_t, get_bitgen, normal
from bayesreg._kernels.simd.lanes cimport (
    N_LANES, Batch, LaneRngs, Single, fill, fill_normal_pairs
)
from bayesreg._kernels.simd.state_space cimport (
    COVARIANCE, ERROR, FORECAST_MEAN, LOG_DENSITY, N_FORECAST_VALUES, PRECISION, SIGNAL_VARIANCE,
    Parameters, StateSpaceModel, apply_transition, compute_gradient, dot_design, get_packed_index,
    get_state_index, run_filter, run_simulation, set_product, update_mean,
)
from bayesreg._kernels.simd.vectormath cimport exp_in_range, log

cdef double MAX_LOG_SD = 100  # products of variances must stay finite
cdef double MAX_DF = 1e6  # beyond this, the log of the gamma density loses precision


cdef enum:
    PANEL_PERIODS = 72  # whitened between two BLAS calls; a power of 2 would alias in the cache

BATCH_DRAWS = N_LANES


cdef class StateSpace:
    """A series and its design (period, state), as `state_space.pxd` lays the states out.

    The first period's states have the covariance `directions.T @ directions`. Methods take the
    `inputs` of `FilterBatch`, and are thread-safe.
    """

    cdef StateSpaceModel model
    cdef const double[::1] y
    cdef const double[:, ::1] design
    cdef Py_ssize_t[:, ::1] nonzero
    cdef Py_ssize_t[::1] entering
    cdef double[::1] loadings
    cdef double[::1] unresolved  # the variance in each period of directions yet to enter
    cdef double[:, ::1] directions, first_directions
    cdef Py_ssize_t n_entered, n_sds

    def __init__(
        self, y, design, directions, bint has_intercept, bint has_slope, Py_ssize_t n_seasonal,
        phase, double initial_slope_sd,
    ):
        cdef Py_ssize_t t, j, n = design.shape[0], m = design.shape[1]
        self.y, self.design, self.entering = y, design, np.full(n, -1, np.intp)
        self.loadings, self.unresolved = np.zeros(m), np.zeros(n)
        self.directions, self.first_directions = directions.copy(), directions.copy()
        self.n_sds = 1 + m - has_intercept - max(n_seasonal - 1, 0)
        self.nonzero = np.zeros((n, 1 + m), np.intp)
        for t in range(n):
            for j in range(m):
                if self.design[t, j]:
                    self.nonzero[t, 0] += 1
                    self.nonzero[t, self.nonzero[t, 0]] = j
        self.model = StateSpaceModel(
            n, m, self.n_sds - 1, has_intercept, n_seasonal, phase, has_slope, initial_slope_sd,
            &self.y[0], &self.design[0, 0], &self.nonzero[0, 0], &self.entering[0],
            &self.directions[0, 0], &self.first_directions[0, 0], &self.loadings[0],
        )
        self.schedule_directions()

    cdef void schedule_directions(self) noexcept:
        # Rotates the unobserved directions so that each period observes only one of them.
        cdef Py_ssize_t t, i, j, start, m = self.model.n_states
        cdef double loading, size, length, cosine, sine
        for t in range(self.model.n_periods):
            start, length = self.n_entered, 0
            for j in range(start, m):
                loading, size = dot(m, &self.design[t, 0], &self.directions[j, 0]), 0
                for i in range(m):
                    size += fabs(self.design[t, i] * self.directions[j, i])
                if fabs(loading) <= 1e-14 * size:  # only rounding error
                    continue
                cosine, length = length, hypot(length, loading)
                cosine, sine = cosine / length, loading / length
                if j > start:
                    rotate(self.directions, start, j, cosine, sine)
                    rotate(self.first_directions, start, j, cosine, sine)
                else:
                    length = loading
            self.unresolved[t] = length * length
            if length and not isnan(self.y[t]):
                self.entering[t], self.loadings[start] = start, length
                self.n_entered += 1
            for j in range(self.n_entered, m):
                apply_transition(
                    &self.model, t + 1, <Single*> NULL, <Single*> &self.directions[j, 0]
                )

    def get_unobserved_directions(self):
        """The `directions` that no period observes, propagated to the period after the last."""
        unobserved = np.array(self.directions)
        unobserved[:self.n_entered] = 0
        return unobserved

    def compute_log_likelihoods(self, inputs, bint with_gradient):
        """Each draw's log-likelihood, without its constant, and its gradient in the log sds."""
        cdef FilterBatch batch = FilterBatch(self, inputs, with_gradient, self.n_sds)
        cdef double[::1] values = np.empty(batch.n_draws)
        cdef double[:, ::1] gradients = np.empty((batch.n_draws, self.n_sds))
        with nogil:
            while batch.filter_next(NULL):
                batch.store_log_likelihoods(&values[batch.start])
                if with_gradient:
                    compute_gradient(
                        &self.model, &batch.parameters, batch.periods, batch.mean, batch.cov,
                        batch.work, batch.extra,
                    )
                    batch.store(self.n_sds, batch.extra, 1, &gradients[batch.start, 0], self.n_sds)
        return values.base, gradients.base

    def compute_grams(self, inputs, const double[:, ::1] columns, const double[:, ::1] couplings):
        """Each draw's log-likelihood, and the Gram matrix of the whitened columns and residual.

        `columns` (column, period) are constant regressors. `couplings` (column, state) are the
        derivatives of the first period's mean by their coefficients.
        """
        cdef Py_ssize_t i, j, k, t, panel_index, start, n = self.model.n_periods
        cdef Py_ssize_t m = self.model.n_states, p = columns.shape[0]
        cdef FilterBatch batch = FilterBatch(self, inputs, True, 2 * PANEL_PERIODS + p * m)
        cdef double[::1] values = np.empty(batch.n_draws)
        cdef double[:, :, ::1] grams = np.zeros((batch.n_draws, p + 1, p + 1))
        cdef double[:, :, ::1] panel = np.empty((N_LANES, p + 1, PANEL_PERIODS))
        cdef Batch* whitened = batch.extra
        cdef Batch* scales = whitened + PANEL_PERIODS
        cdef Batch* states = scales + PANEL_PERIODS
        cdef Batch* period
        cdef Batch error
        cdef int length, order = p + 1, stride = PANEL_PERIODS
        cdef double one = 1
        cdef char triangle = b"U", transpose = b"T"
        with nogil:
            while batch.filter_next(NULL):
                batch.store_log_likelihoods(&values[batch.start])
                for i in range(p * m):
                    fill(&states[i], -couplings[i // m, i % m])
                for panel_index in range((n + PANEL_PERIODS - 1) // PANEL_PERIODS):
                    start = panel_index * PANEL_PERIODS
                    length = min(PANEL_PERIODS, n - start)
                    for j in range(p, -1, -1):  # the residual first, which sets `scales`
                        for i in range(length):
                            t = start + i
                            period = batch.periods + t * (COVARIANCE + m)
                            if isnan(self.y[t]):
                                fill(&whitened[i], 0)
                            elif j == p:
                                for k in range(N_LANES):
                                    scales[i].x[k] = sqrt(period[PRECISION].x[k])
                                set_product(&whitened[i], &period[ERROR], &scales[i])
                            else:
                                dot_design(&self.model, t, states + j * m, &error)
                                for k in range(N_LANES):
                                    error.x[k] = columns[j, t] - error.x[k]
                                update_mean(&self.model, t, period, &error, states + j * m)
                                set_product(&whitened[i], &error, &scales[i])
                            if j < p:
                                apply_transition(
                                    &self.model, t + 1, batch.parameters.damping, states + j * m
                                )
                        batch.store(length, whitened, 1, &panel[0, j, 0], order * PANEL_PERIODS)
                    for k in range(batch.count):
                        dsyrk(
                            &triangle, &transpose, &order, &length, &one, &panel[k, 0, 0], &stride,
                            &one, &grams[batch.start + k, 0, 0], &order,
                        )
            for k in range(batch.n_draws):
                for i in range(order):
                    for j in range(i):
                        grams[k, j, i] = grams[k, i, j]
        return values.base, grams.base

    def forecast(
        self, inputs, double[:, ::1] log_densities=None, double[:, :, ::1] moments=None,
        double[:, ::1] means=None, double[:, :, ::1] covs=None,
    ):
        """Runs the filter, and fills the arrays that are given.

        `log_densities` (draw, period) gets those of y given its past, without the constant, and
        `moments` (2, draw, period) the mean and variance of y's mean. `means` and `covs` get the
        moments of the states in the period after the last.
        """
        cdef Py_ssize_t t, i, j, k, n = self.model.n_periods, m = self.model.n_states
        cdef FilterBatch batch = FilterBatch(self, inputs, False, n * N_FORECAST_VALUES)
        cdef Batch* out = batch.extra
        with nogil:
            for t in range(n):
                fill(&out[t * N_FORECAST_VALUES + LOG_DENSITY], NAN)
            while batch.filter_next(out):
                i = batch.start
                if log_densities is not None:
                    batch.store(n, out + LOG_DENSITY, N_FORECAST_VALUES, &log_densities[i, 0], n)
                if moments is not None:
                    batch.store(n, out + FORECAST_MEAN, N_FORECAST_VALUES, &moments[0, i, 0], n)
                    batch.store(n, out + SIGNAL_VARIANCE, N_FORECAST_VALUES, &moments[1, i, 0], n)
                    for k in range(i, i + batch.count):
                        for t in range(n):
                            moments[1, k, t] += self.unresolved[t]
                if means is not None:
                    batch.store(m, batch.mean, 1, &means[i, 0], m)
                    for k in range(batch.count):
                        for i in range(m):
                            for j in range(m):
                                covs[batch.start + k, i, j] = batch.cov[get_packed_index(i, j)].x[k]

    def draw_paths(
        self, inputs, const uint64_t[::1] seed, list paths, const double[::1] origins,
        const double[::1] scales,
    ):
        """Draws the states given y, from a `seed` of 4 * BATCH_DRAWS random words.

        `paths` has an array (draw, period) or None for the signal without its offset, and for each
        drifting state. They get origin + scale * value. Returns the states after the last period.
        """
        cdef Py_ssize_t i, j, k, t
        cdef Py_ssize_t n = self.model.n_periods, m = self.model.n_states, n_sds = self.n_sds
        cdef Py_ssize_t n_pairs = (2 + m + n * n_sds) // 2
        cdef FilterBatch batch = FilterBatch(self, inputs, True, n_sds + 2 * n_pairs)
        cdef double[:, ::1] states = np.empty((batch.n_draws, m))
        cdef Batch* sds = batch.extra
        cdef Batch* noise = sds + n_sds
        cdef LaneRngs rngs
        cdef double[:, :] path
        memcpy(&rngs, &seed[0], sizeof(LaneRngs))
        while batch.start + batch.count < batch.n_draws:
            with nogil:
                batch.filter_next(NULL)
                for j in range(n_sds):
                    for k in range(N_LANES):
                        sds[j].x[k] = sqrt(batch.parameters.variances[j].x[k])
                fill_normal_pairs(&rngs, n_pairs, noise)
                run_simulation(
                    &self.model, &batch.parameters, sds, batch.periods, noise, batch.work,
                    batch.mean,
                )
                batch.store(m, batch.mean, 1, &states[batch.start, 0], m)
            for j in range(n_sds):
                if paths[j] is None:
                    continue
                path = paths[j][batch.start:]
                with nogil:
                    i = 1 + m + j
                    for k in range(batch.count):
                        for t in range(n):
                            path[k, t] = origins[j] + scales[j] * noise[i + t * n_sds].x[k]
        return states.base

    def simulate(
        self, const double[:, ::1] sds, const double[:, ::1] dampings, const double[:, ::1] states,
        generator,
    ):
        """The mean of y (draw, period) as each draw's `states` evolve, not conditioned on y."""
        cdef Py_ssize_t draw, t, j, m = self.model.n_states
        cdef double[:, ::1] out = np.empty((sds.shape[0], self.model.n_periods))
        cdef double[:, ::1] state = np.array(states)
        cdef Single* damping = NULL
        cdef bitgen_t* rng = get_bitgen(generator)
        with nogil:
            for t in range(out.shape[1]):  # outermost, so that a longer horizon extends a shorter
                for draw in range(out.shape[0]):
                    out[draw, t] = dot(m, &self.design[t, 0], &state[draw, 0])
                    if dampings is not None:
                        damping = <Single*> &dampings[draw, 0]
                    apply_transition(&self.model, t + 1, damping, <Single*> &state[draw, 0])
                    for j in range(self.n_sds - 1):
                        state[draw, get_state_index(&self.model, j, t + 1)] += (
                            sds[draw, 1 + j] * normal(rng)
                        )
        return out.base


cdef class FilterBatch:
    """Filters the draws of `inputs`, a batch at a time, in memory with `n_extra` spare batches.

    `inputs` has the arrays `log_sds` (draw, sd) of the noise and the drifting states, and `means`
    (draw, state) of the first period. Its `covs` (draw, state, state), `dampings` and `dfs`
    (draw, 1), and `offsets` and `weights` (draw, period) may be None. One row serves all draws.
    """

    cdef StateSpace space
    cdef const double[:, ::1] log_sds, means, dampings, dfs, offsets, weights
    cdef const double[:, :, ::1] covs
    cdef double[::1] memory
    cdef Parameters parameters
    cdef Batch log_likelihood
    cdef Batch* mean
    cdef Batch* cov
    cdef Batch* work
    cdef Batch* periods
    cdef Batch* extra
    cdef Py_ssize_t n_draws, start, count
    cdef bint store_all

    def __init__(self, StateSpace space, inputs, bint store_all, Py_ssize_t n_extra):
        cdef Py_ssize_t n = space.model.n_periods, m = space.model.n_states
        cdef Py_ssize_t n_stored = (n if store_all else 1) * (COVARIANCE + m)
        self.space, self.store_all = space, store_all
        self.log_sds, self.means, self.covs = inputs.log_sds, inputs.means, inputs.covs
        self.dampings, self.dfs = inputs.dampings, inputs.dfs
        self.offsets, self.weights = inputs.offsets, inputs.weights
        self.n_draws = self.log_sds.shape[0]
        self.memory = np.empty(8 + N_LANES * (
            4 * m + get_packed_index(m, 0) + n_stored + space.n_sds + 3 + n_extra
            + n * ((self.offsets is not None) + (self.weights is not None))
        ))
        self.extra = <Batch*> ((<size_t> &self.memory[0] + 63) // 64 * 64)  # aligned for SIMD
        self.mean, self.cov = self.allocate(m), self.allocate(get_packed_index(m, 0))
        self.work = self.allocate(2 * m)
        self.parameters.initial_mean = self.allocate(m)
        self.parameters.variances = self.allocate(space.n_sds)
        self.parameters.damping = self.allocate(self.dampings is not None)
        self.parameters.df = self.allocate(2 * (self.dfs is not None))
        self.periods = self.allocate(n_stored)
        self.parameters.offsets = self.allocate(n * (self.offsets is not None))
        self.parameters.weights = self.allocate(n * (self.weights is not None))

    cdef Batch* allocate(self, Py_ssize_t n_batches) noexcept:
        self.extra += n_batches
        return self.extra - n_batches if n_batches else NULL

    cdef void load(self, const double[:, ::1] rows, Batch* out) noexcept nogil:
        # A row to a lane. Unused lanes repeat the last row.
        cdef Py_ssize_t i, k
        cdef const double* sources[N_LANES]
        if out == NULL:
            return
        for k in range(N_LANES):
            sources[k] = &rows[min(self.start + k, rows.shape[0] - 1), 0]
        for i in range(rows.shape[1]):
            for k in range(N_LANES):
                out[i].x[k] = sources[k][i]

    cdef void store(
        self, Py_ssize_t n, const Batch* lanes, Py_ssize_t stride, double* rows,
        Py_ssize_t row_stride,
    ) noexcept nogil:
        # In tiles, which stay in the cache for all lanes.
        cdef Py_ssize_t i, k, tile
        for tile in range((n + 15) // 16):
            for k in range(self.count):
                for i in range(16 * tile, min(16 * tile + 16, n)):
                    rows[k * row_stride + i] = lanes[i * stride].x[k]

    cdef void store_log_likelihoods(self, double* out) noexcept nogil:
        cdef Py_ssize_t j, k
        for k in range(self.count):
            out[k] = self.log_likelihood.x[k]
            for j in range(self.log_sds.shape[1]):
                if self.log_sds[self.start + k, j] > MAX_LOG_SD:
                    out[k] = -INFINITY

    cdef void load_parameters(self) noexcept nogil:
        cdef Py_ssize_t j, k
        cdef Batch* variances = self.parameters.variances
        cdef Batch* df = self.parameters.df
        cdef double log_sd, shape
        self.load(self.means, self.parameters.initial_mean)
        self.load(self.log_sds, variances)
        self.load(self.dampings, self.parameters.damping)
        self.load(self.dfs, df)
        self.load(self.offsets, self.parameters.offsets)
        self.load(self.weights, self.parameters.weights)
        for j in range(self.space.n_sds):
            for k in range(N_LANES):
                log_sd = fmax(fmin(variances[j].x[k], MAX_LOG_SD), -MAX_LOG_SD)
                variances[j].x[k] = exp_in_range(2 * log_sd)
        if df != NULL:
            for k in range(N_LANES):
                df.x[k] = fmin(df.x[k], MAX_DF)
                shape = df.x[k] / 2
                df[1].x[k] = shape * (log(shape) - 1) - lgamma(shape)

    cdef bint filter_next(self, Batch* forecasts) noexcept nogil:
        # Moves to the next batch of draws and filters it. Returns whether there was one.
        cdef const StateSpaceModel* model = &self.space.model
        cdef Py_ssize_t i, j, k, m = model.n_states
        self.start += self.count
        self.count = min(N_LANES, self.n_draws - self.start)
        if not self.count:
            return False
        self.load_parameters()
        memcpy(self.mean, self.parameters.initial_mean, m * sizeof(Batch))
        memset(self.cov, 0, get_packed_index(m, 0) * sizeof(Batch))
        if model.initial_slope_sd:
            fill(&self.cov[2], model.initial_slope_sd * model.initial_slope_sd)
        if self.covs is not None:
            for k in range(self.count):
                for i in range(m):
                    for j in range(i + 1):
                        self.cov[get_packed_index(i, j)].x[k] = self.covs[self.start + k, i, j]
        run_filter(
            model, &self.parameters, self.mean, self.cov, self.work, self.periods, self.store_all,
            forecasts, &self.log_likelihood,
        )
        return True


cdef void rotate(
    double[:, ::1] rows, Py_ssize_t a, Py_ssize_t b, double cosine, double sine
) noexcept:
    cdef Py_ssize_t i
    cdef double left, right
    for i in range(rows.shape[1]):
        left, right = cosine * rows[b, i], sine * rows[a, i]
        rows[a, i] = cosine * rows[a, i] + sine * rows[b, i]
        # Rounding error in a zero would let the direction enter before it is observed.
        rows[b, i] = left - right if fabs(left - right) > 1e-14 * fabs(left) else 0
