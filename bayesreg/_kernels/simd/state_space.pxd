# The Kalman filter and smoother of a dynamic linear model (Durbin and Koopman, 2012, chapter 4).
#
# The states are: a fixed intercept or a level, a slope, the coefficients, and a circular buffer of
# the latest seasonal effects. Each is optional. A symmetric matrix is stored as its lower triangle.
#
# A wide prior would swamp the filter's covariance with rounding error. So the prior's covariance
# stays apart, as a sum of directions b b', and each direction enters in the first period that
# observes it. This is the exact initial filter (chapter 5), but with the prior's finite variance.
# All draws share the directions, so the prior of a damped slope is in the covariance instead.

from libc.math cimport INFINITY, M_LN2, isnan, sqrt

from bayesreg._kernels.simd.lanes cimport (
    N_LANES, Batch, Lanes, add_product, add_scaled, combine_lanes, count_lanes, fill
)
from bayesreg._kernels.simd.vectormath cimport (
    center_bits, exp_in_range, exp_negative, get_exponent, get_mantissa, log
)


cdef struct StateSpaceModel:
    Py_ssize_t n_periods, n_states, n_drifting
    Py_ssize_t n_fixed  # 1 with a fixed intercept, else 0
    Py_ssize_t n_seasonal  # the seasonal period minus one, or 0
    Py_ssize_t phase  # the circular buffer's index in the first period
    bint has_slope
    double initial_slope_sd  # of a damped slope, else 0
    const double* y  # (n_periods,), with NaN
    const double* design  # (n_periods, n_states)
    const Py_ssize_t* nonzero  # (n_periods, 1 + n_states): the design's count and indices
    const Py_ssize_t* entering  # (n_periods,): the direction that enters, or -1
    const double* directions  # (n_states, n_states): each as it is when it enters
    const double* first_directions  # and as it is in the first period
    const double* loadings  # (n_states,): design @ direction, when it enters


# The parameters of a batch of draws. Those after `variances` may be NULL.
cdef struct Parameters:
    Batch* initial_mean  # (n_states,)
    Batch* variances  # (1 + n_drifting,): the noise's, then the drifts'
    Batch* damping
    Batch* offsets  # (n_periods,): subtracted from y
    Batch* weights  # (n_periods,): divide the noise's variance
    Batch* df  # of Student-t noise


# What the smoother needs of each period, followed by the covariance of the states with y.
cdef enum:
    ERROR
    VARIANCE  # of y, without a direction that enters
    PRECISION  # of y
    COVARIANCE


# The one-step forecast of each period.
cdef enum:
    FORECAST_MEAN
    SIGNAL_VARIANCE  # without the noise, and without a direction that enters
    LOG_DENSITY  # without its constant
    N_FORECAST_VALUES


cdef enum:
    N_NODES = 32  # of the quadrature for Student-t noise


# The loops over periods neither assign nor zero a whole batch. Compilers do that with narrow
# stores, which stall the wide loads that follow.

cdef inline void set_scaled(Lanes* out, double factor, const Lanes* a) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count_lanes(out)):
        out.x[k] = factor * a.x[k] + 0.0


cdef inline void multiply(Lanes* out, const Lanes* factor) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count_lanes(out)):
        out.x[k] *= factor.x[k]


cdef inline void set_product(Lanes* out, const Lanes* a, const Lanes* b) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count_lanes(out)):
        out.x[k] = a.x[k] * b.x[k]


cdef inline Py_ssize_t get_state_index(
    const StateSpaceModel* model, Py_ssize_t j, Py_ssize_t t
) noexcept nogil:
    # The index of drifting state j in period t.
    if model.n_seasonal and j == model.n_drifting - 1:
        return model.n_fixed + j + (model.phase + t) % model.n_seasonal
    return model.n_fixed + j


cdef inline Py_ssize_t get_packed_index(Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return (i * (i + 1) >> 1) + j if i >= j else (j * (j + 1) >> 1) + i


cdef inline void add_to_row_and_column(
    Py_ssize_t m, Batch* matrix, Py_ssize_t j, double factor, const Batch* w
) noexcept nogil:
    # matrix += factor * (e_j w' + w e_j')
    cdef Py_ssize_t i
    for i in range(m):
        add_scaled(&matrix[get_packed_index(i, j)], 2 * factor if i == j else factor, &w[i])


cdef inline void damp_slope(Py_ssize_t m, Batch* matrix, const Batch* damping) noexcept nogil:
    # Multiplies the slope's row and column.
    cdef Py_ssize_t i
    for i in range(m):
        multiply(&matrix[get_packed_index(i, 1)], damping)
    multiply(&matrix[2], damping)


cdef inline void dot_design(
    const StateSpaceModel* model, Py_ssize_t t, const Batch* state, Batch* out
) noexcept nogil:
    cdef Py_ssize_t j, m = model.n_states
    cdef const Py_ssize_t* nonzero = model.nonzero + t * (m + 1)
    cdef Batch total
    set_scaled(&total, model.design[t * m + nonzero[1]], &state[nonzero[1]])
    for j in range(2, 1 + nonzero[0]):
        add_scaled(&total, model.design[t * m + nonzero[j]], &state[nonzero[j]])
    set_scaled(out, 1, &total)


cdef inline void apply_transition(
    const StateSpaceModel* model, Py_ssize_t t, const Lanes* damping, Lanes* state
) noexcept nogil:
    # Applies the transition into period t.
    cdef Py_ssize_t i
    cdef Lanes season
    if model.has_slope:
        add_scaled(state, 1, &state[1])
    if damping != NULL:
        multiply(&state[1], damping)
    if model.n_seasonal:
        set_scaled(&season, 1, &state[model.n_states - 1])
        for i in range(model.n_states - model.n_seasonal, model.n_states - 1):
            add_scaled(&season, 1, &state[i])
        set_scaled(&state[get_state_index(model, model.n_drifting - 1, t)], -1, &season)


cdef inline void apply_transpose(
    const StateSpaceModel* model, Py_ssize_t t, const Batch* damping, Batch* state
) noexcept nogil:
    # The transpose of `apply_transition`.
    cdef Py_ssize_t i
    cdef Batch season
    if damping != NULL:
        multiply(&state[1], damping)
    if model.has_slope:
        add_scaled(&state[1], 1, state)
    if model.n_seasonal:
        i = get_state_index(model, model.n_drifting - 1, t)
        set_scaled(&season, 1, &state[i])
        add_scaled(&state[i], -1, &season)
        for i in range(model.n_states - model.n_seasonal, model.n_states):
            add_scaled(&state[i], -1, &season)


cdef inline void add_trend_row(
    Py_ssize_t m, Batch* matrix, Py_ssize_t target, Py_ssize_t source
) noexcept nogil:
    # Adds one of the first two rows to the other, and likewise the columns.
    cdef Py_ssize_t i
    add_scaled(&matrix[2 * target], 2, &matrix[1])
    add_scaled(&matrix[2 * target], 1, &matrix[2 * source])
    add_scaled(&matrix[1], 1, &matrix[2 * source])
    for i in range(2, m):
        add_scaled(&matrix[get_packed_index(i, target)], 1, &matrix[get_packed_index(i, source)])


cdef inline void transform_covariance(
    const StateSpaceModel* model, Py_ssize_t t, const Batch* damping, Batch* cov, Batch* work
) noexcept nogil:
    # T cov T', for the transition T into period t.
    cdef Py_ssize_t i, j, k, m = model.n_states, start = m - model.n_seasonal
    cdef Batch total
    if model.has_slope:
        add_trend_row(m, cov, 0, 1)
    if damping != NULL:
        damp_slope(m, cov, damping)
    if model.n_seasonal:
        for i in range(m):
            set_scaled(&total, 1, &cov[get_packed_index(i, start)])
            j = start + 1
            while j + 5 <= m:  # several at a time, because `total` stays in memory
                for k in range(N_LANES):
                    total.x[k] += (
                        cov[get_packed_index(i, j)].x[k] + cov[get_packed_index(i, j + 1)].x[k]
                        + cov[get_packed_index(i, j + 2)].x[k]
                        + cov[get_packed_index(i, j + 3)].x[k]
                        + cov[get_packed_index(i, j + 4)].x[k]
                    )
                j += 5
            for j in range(j, m):
                add_scaled(&total, 1, &cov[get_packed_index(i, j)])
            set_scaled(&work[i], -1, &total)
        set_scaled(&total, 1, &work[start])
        for j in range(start + 1, m):
            add_scaled(&total, 1, &work[j])
        j = get_state_index(model, model.n_drifting - 1, t)
        set_scaled(&work[j], -1, &total)
        for i in range(m):
            set_scaled(&cov[get_packed_index(i, j)], 1, &work[i])


cdef inline void transform_information(
    const StateSpaceModel* model, Py_ssize_t t, const Batch* damping, Batch* N, Batch* work
) noexcept nogil:
    # T' N T, for the transition T into period t.
    cdef Py_ssize_t i, j, m = model.n_states, start = m - model.n_seasonal
    cdef Batch corner
    if damping != NULL:
        damp_slope(m, N, damping)
    if model.has_slope:
        add_trend_row(m, N, 1, 0)
    if model.n_seasonal:
        j = get_state_index(model, model.n_drifting - 1, t)
        for i in range(m):
            set_scaled(&work[i], 1, &N[get_packed_index(i, j)])
            set_scaled(&N[get_packed_index(i, j)], 0, &work[i])
        set_scaled(&corner, 1, &work[j])
        add_scaled(&work[j], -1, &corner)
        for i in range(start, m):
            add_scaled(&work[i], -0.5, &corner)
        for i in range(start, m):
            add_to_row_and_column(m, N, i, -1, work)


cdef inline void add_direction(
    const StateSpaceModel* model, Py_ssize_t direction, const Batch* period, Batch* cov, Batch* work
) noexcept nogil:
    # Adds b b' to `cov`, minus the update by g + loading * b, except for its term g g' / F.
    cdef Py_ssize_t i, m = model.n_states
    cdef const double* b = model.directions + direction * m
    for i in range(m):
        set_scaled(&work[i], 0.5 * b[i], &period[VARIANCE])
        add_scaled(&work[i], -model.loadings[direction], &period[COVARIANCE + i])
        multiply(&work[i], &period[PRECISION])
    for i in range(m):
        add_to_row_and_column(m, cov, i, b[i], work)


cdef inline void update_mean(
    const StateSpaceModel* model, Py_ssize_t t, const Batch* period, const Batch* error,
    Batch* state,
) noexcept nogil:
    # Moves `state` by the gain times a forecast `error`.
    cdef Py_ssize_t i, m = model.n_states, direction = model.entering[t]
    cdef Batch weight
    set_product(&weight, error, &period[PRECISION])
    for i in range(m):
        add_product(&state[i], 1, &period[COVARIANCE + i], &weight)
    if direction >= 0:
        for i in range(m):
            add_scaled(
                &state[i], model.loadings[direction] * model.directions[direction * m + i], &weight
            )


cdef inline void integrate_student_noise(
    const Parameters* parameters, const Batch* signal_variance, const Batch* error,
    Batch* log_density, Batch* noise_variance, Batch* score_variance,
) noexcept nogil:
    # The t is a normal with a gamma weight, whose log the trapezoid rule integrates. Given `error`,
    # `noise_variance` yields the states' exact mean, and `score_variance` corrects their variance.
    cdef Py_ssize_t i, k
    cdef Batch[N_NODES] exponents, precisions, noises
    cdef Batch lower, step, maximum, total, first, second, noise, square
    cdef Batch df = parameters.df[0], variance = parameters.variances[0]
    cdef Batch signal = signal_variance[0]
    cdef double width, node, weight, term
    set_product(&square, error, error)
    for k in range(N_LANES):
        # The modes lie between the weight that an outlier implies and the prior's.
        width = sqrt(2 / (df.x[k] + 1))
        node = log((df.x[k] + 1) / (df.x[k] + 1 + square.x[k] / variance.x[k]))
        lower.x[k] = (node if node > -600 else -600) - 4 * width * (1 + 2 * width)
        node = log(1 + 6 * width * (1 + 2 * width) * (1 + 1 / df.x[k]))
        step.x[k] = (node - lower.x[k]) / (N_NODES - 1)
        maximum.x[k] = -INFINITY
        total.x[k] = first.x[k] = second.x[k] = noise.x[k] = 0
    for i in range(N_NODES):
        for k in range(N_LANES):
            node = lower.x[k] + <double> i * step.x[k]
            weight = exp_in_range(node)
            noises[i].x[k] = variance.x[k] / weight
            precisions[i].x[k] = 1 / (signal.x[k] + noises[i].x[k])
            term = 0.5 * (df.x[k] * (node - weight + 1) - square.x[k] * precisions[i].x[k])
            exponents[i].x[k] = term
            maximum.x[k] = term if term > maximum.x[k] else maximum.x[k]
    for i in range(N_NODES):
        for k in range(N_LANES):
            term = exp_negative(exponents[i].x[k] - maximum.x[k]) * sqrt(precisions[i].x[k])
            total.x[k] += term
            term *= precisions[i].x[k]
            first.x[k] += term
            second.x[k] += term * precisions[i].x[k]
            noise.x[k] += term * noises[i].x[k]
    for k in range(N_LANES):
        # `df[1]` is the log of the gamma density at 1.
        log_density.x[k] = maximum.x[k] + log(total.x[k] * step.x[k]) + parameters.df[1].x[k]
        noise_variance.x[k] = noise.x[k] / first.x[k]
        term = first.x[k] / total.x[k]
        score_variance.x[k] = square.x[k] * (second.x[k] / total.x[k] - term * term)


cdef inline void run_filter(
    const StateSpaceModel* model, const Parameters* parameters, Batch* mean, Batch* cov,
    Batch* work, Batch* periods, bint store_all, Batch* forecasts, Batch* log_likelihood,
) noexcept nogil:
    # Takes `mean` and `cov` from the first period to the one after the last. `periods` holds
    # one period, or all if `store_all`. The log-likelihood lacks its constant. `forecasts` may be
    # NULL, and `df` is then ignored. With `df` and no `weights`, each update has the exact mean and
    # covariance given a normal forecast (Masreliez, 1975).
    cdef Py_ssize_t t, i, j, k, m = model.n_states
    cdef const Py_ssize_t* nonzero
    cdef const double* z
    cdef double loading_squared, y
    cdef bint is_student = forecasts != NULL and parameters.df != NULL
    cdef Batch* period
    cdef Batch* g
    cdef Batch* row
    cdef Batch* forecast
    cdef Batch error, gain, precision, total, noise, correction, squares, mantissa, exponent
    fill(&squares, 0)
    fill(&exponent, 0)
    fill(&mantissa, 1)
    for t in range(model.n_periods):
        period, y = periods + store_all * t * (COVARIANCE + m), model.y[t]
        g, z, nonzero = period + COVARIANCE, model.design + t * m, model.nonzero + t * (m + 1)
        for i in range(m):
            set_scaled(&total, z[nonzero[1]], &cov[get_packed_index(i, nonzero[1])])
            for j in range(2, 1 + nonzero[0]):
                add_scaled(&total, z[nonzero[j]], &cov[get_packed_index(i, nonzero[j])])
            set_scaled(&g[i], 1, &total)
        dot_design(model, t, g, &total)
        dot_design(model, t, mean, &error)
        if parameters.offsets != NULL:
            add_scaled(&error, 1, &parameters.offsets[t])
        for k in range(N_LANES):
            total.x[k] = total.x[k] if total.x[k] > 0 else 0
        if forecasts != NULL:
            forecast = forecasts + t * N_FORECAST_VALUES
            set_scaled(&forecast[FORECAST_MEAN], 1, &error)
            set_scaled(&forecast[SIGNAL_VARIANCE], 1, &total)
        if not isnan(y):
            loading_squared = model.loadings[model.entering[t]] if model.entering[t] >= 0 else 0
            loading_squared *= loading_squared
            set_scaled(&noise, 1, parameters.variances)
            for k in range(N_LANES):
                error.x[k] = y - error.x[k]
            if is_student:
                fill(&gain, loading_squared)
                add_scaled(&gain, 1, &total)
                integrate_student_noise(
                    parameters, &gain, &error, &forecast[LOG_DENSITY], &noise, &correction
                )
            if parameters.weights != NULL:
                for k in range(N_LANES):
                    noise.x[k] = parameters.variances.x[k] / parameters.weights[t].x[k]
            add_scaled(&total, 1, &noise)
            set_scaled(&period[VARIANCE], 1, &total)
            for k in range(N_LANES):
                total.x[k] += loading_squared
                precision.x[k] = 1 / total.x[k]
                squares.x[k] += error.x[k] * error.x[k] * precision.x[k]
                # The product of the variances, with a separate exponent, avoids a logarithm.
                total.x[k] *= mantissa.x[k]
                exponent.x[k] += get_exponent(center_bits(total.x[k]))
                mantissa.x[k] = get_mantissa(center_bits(total.x[k]))
            set_scaled(&period[ERROR], 1, &error)
            set_scaled(&period[PRECISION], 1, &precision)
            if forecasts != NULL and not is_student:
                for k in range(N_LANES):
                    forecast[LOG_DENSITY].x[k] = 0.5 * (
                        log(precision.x[k]) - error.x[k] * error.x[k] * precision.x[k]
                    )
            update_mean(model, t, period, &error, mean)
            if is_student and parameters.weights == NULL and not loading_squared:
                add_scaled(&precision, -1, &correction)
            row = cov
            for i in range(m):
                set_product(&gain, &g[i], &precision)
                for j in range(i + 1):
                    add_product(&row[j], -1, &gain, &g[j])
                row += i + 1
            if model.entering[t] >= 0:
                add_direction(model, model.entering[t], period, cov, work)
        apply_transition(model, t + 1, parameters.damping, mean)
        transform_covariance(model, t + 1, parameters.damping, cov, work)
        for j in range(model.n_drifting):
            i = get_state_index(model, j, t + 1)
            add_scaled(&cov[get_packed_index(i, i)], 1, &parameters.variances[1 + j])
    for k in range(N_LANES):
        log_likelihood.x[k] = -0.5 * (squares.x[k] + M_LN2 * exponent.x[k] + log(mantissa.x[k]))


cdef inline void smooth_period(
    const StateSpaceModel* model, Py_ssize_t t, const Batch* period, Batch* error, Batch* r,
    Batch* projection,
) noexcept nogil:
    # Takes the smoother's r back through period t, and turns its forecast `error` into the
    # smoothing error u. If a direction b enters, `projection` becomes b' r, free of cancellation.
    cdef Py_ssize_t j, k, m = model.n_states, direction = model.entering[t]
    cdef const Py_ssize_t* nonzero = model.nonzero + t * (m + 1)
    cdef Batch u, b_r
    set_product(&u, &period[COVARIANCE], r)
    for j in range(1, m):
        add_product(&u, 1, &period[COVARIANCE + j], &r[j])
    for k in range(N_LANES):
        u.x[k] = (error.x[k] - u.x[k]) * period[PRECISION].x[k]
    if direction >= 0:
        combine_lanes(&b_r, m, model.directions + direction * m, r)
        for k in range(N_LANES):
            b_r.x[k] *= period[PRECISION].x[k]
            projection.x[k] = b_r.x[k] * period[VARIANCE].x[k] + model.loadings[direction] * u.x[k]
        add_scaled(&u, -model.loadings[direction], &b_r)
    for j in range(1, 1 + nonzero[0]):
        add_scaled(&r[nonzero[j]], model.design[t * m + nonzero[j]], &u)
    set_scaled(error, 1, &u)


cdef inline void compute_gradient(
    const StateSpaceModel* model, const Parameters* parameters, const Batch* periods, Batch* r,
    Batch* N, Batch* work, Batch* out,
) noexcept nogil:
    # The log-likelihood's gradient in the log sds (section 7.3.3), after the filter.
    # `work` has 2 m entries.
    cdef Py_ssize_t t, i, j, k, m = model.n_states
    cdef Batch* gain = work
    cdef Batch* w = work + m
    cdef const Batch* period
    cdef const Py_ssize_t* nonzero
    cdef Batch u, D, total
    for i in range(m):
        fill(&r[i], 0)
    for i in range(get_packed_index(m, 0)):
        fill(&N[i], 0)
    for j in range(1 + model.n_drifting):
        fill(&out[j], 0)
    for t in range(model.n_periods - 1, -1, -1):
        period, nonzero = periods + t * (COVARIANCE + m), model.nonzero + t * (m + 1)
        for j in range(model.n_drifting):
            i = get_state_index(model, j, t + 1)
            add_product(&out[1 + j], 1, &r[i], &r[i])
            add_scaled(&out[1 + j], -1, &N[get_packed_index(i, i)])
        apply_transpose(model, t + 1, parameters.damping, r)
        transform_information(model, t + 1, parameters.damping, N, work)
        if isnan(model.y[t]):
            continue
        for i in range(m):
            set_product(&gain[i], &period[COVARIANCE + i], &period[PRECISION])
        j = model.entering[t]
        if j >= 0:
            for i in range(m):
                add_scaled(
                    &gain[i], model.loadings[j] * model.directions[j * m + i], &period[PRECISION]
                )
        set_scaled(&D, 1, &period[PRECISION])
        for i in range(m):
            set_product(&total, &N[get_packed_index(i, 0)], gain)
            for j in range(1, m):
                add_product(&total, 1, &N[get_packed_index(i, j)], &gain[j])
            add_product(&D, 1, &total, &gain[i])
            set_scaled(&w[i], 1, &total)
        for j in range(1, 1 + nonzero[0]):
            add_scaled(&w[nonzero[j]], -0.5 * model.design[t * m + nonzero[j]], &D)
        for j in range(1, 1 + nonzero[0]):
            add_to_row_and_column(m, N, nonzero[j], -model.design[t * m + nonzero[j]], w)
        set_scaled(&u, 1, &period[ERROR])
        smooth_period(model, t, period, &u, r, &total)
        for k in range(N_LANES):
            total.x[k] = u.x[k] * u.x[k] - D.x[k]
        if parameters.weights != NULL:
            for k in range(N_LANES):
                total.x[k] /= parameters.weights[t].x[k]
        add_scaled(out, 1, &total)
    for j in range(1 + model.n_drifting):
        multiply(&out[j], &parameters.variances[j])


cdef inline void run_simulation(
    const StateSpaceModel* model, const Parameters* parameters, const Batch* sds,
    const Batch* periods, Batch* noise, Batch* r, Batch* state,
) noexcept nogil:
    # The simulation smoother of Durbin and Koopman (2002), after the filter. `noise` holds standard
    # normal numbers: 1 + n_states, then 1 + n_drifting for each period. The signal without its
    # offset and each drifting state overwrite those, and `state` gets the period after the last.
    cdef Py_ssize_t t, i, j, k, m = model.n_states, n_sds = 1 + model.n_drifting
    cdef Batch* shocks
    cdef Batch error, projection
    # The simulated states plus the filter's mean given y minus the simulated y: one recursion.
    set_initial_state(model, parameters, noise, state)
    for t in range(model.n_periods):
        shocks = noise + 1 + m + t * n_sds
        if not isnan(model.y[t]):
            dot_design(model, t, state, &error)
            if parameters.offsets != NULL:
                add_scaled(&error, 1, &parameters.offsets[t])
            if parameters.weights != NULL:
                for k in range(N_LANES):
                    shocks.x[k] /= sqrt(parameters.weights[t].x[k])
            for k in range(N_LANES):
                error.x[k] = model.y[t] - error.x[k] - sds.x[k] * shocks.x[k]
            update_mean(model, t, periods + t * (COVARIANCE + m), &error, state)
            set_scaled(shocks, 1, &error)
        apply_transition(model, t + 1, parameters.damping, state)
        for j in range(1, n_sds):
            add_product(&state[get_state_index(model, j - 1, t + 1)], 1, &sds[j], &shocks[j])
    # Move each standard normal number by its smoothed mean.
    for i in range(m):
        fill(&r[i], 0)
    for t in range(model.n_periods - 1, -1, -1):
        shocks = noise + 1 + m + t * n_sds
        for j in range(1, n_sds):
            add_product(&shocks[j], 1, &sds[j], &r[get_state_index(model, j - 1, t + 1)])
        apply_transpose(model, t + 1, parameters.damping, r)
        if not isnan(model.y[t]):
            smooth_period(model, t, periods + t * (COVARIANCE + m), shocks, r, &projection)
            if model.entering[t] >= 0:
                add_scaled(&noise[model.entering[t]], 1, &projection)
    if model.initial_slope_sd:
        add_scaled(&noise[m], model.initial_slope_sd, &r[1])
    set_initial_state(model, parameters, noise, state)
    for t in range(model.n_periods):
        shocks = noise + 1 + m + t * n_sds
        dot_design(model, t, state, shocks)
        for j in range(1, n_sds):
            set_scaled(&r[j - 1], 1, &state[get_state_index(model, j - 1, t)])
        apply_transition(model, t + 1, parameters.damping, state)
        for j in range(1, n_sds):
            add_product(&state[get_state_index(model, j - 1, t + 1)], 1, &sds[j], &shocks[j])
            set_scaled(&shocks[j], 1, &r[j - 1])


cdef inline void set_initial_state(
    const StateSpaceModel* model, const Parameters* parameters, const Batch* standard, Batch* state
) noexcept nogil:
    cdef Py_ssize_t i, j, m = model.n_states
    for i in range(m):
        state[i] = parameters.initial_mean[i]
        for j in range(m):
            add_scaled(&state[i], model.first_directions[j * m + i], &standard[j])
    if model.initial_slope_sd:
        add_scaled(&state[1], model.initial_slope_sd, &standard[m])
