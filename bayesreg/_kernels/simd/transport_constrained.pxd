# Updates of the constrained coefficients: those with bounds or other non-normal priors.
#
# They are last in every block, where their entries of z are the coefficients themselves. So they
# stay fixed in all other updates. Here they move at fixed z, and the other unknowns follow them:
# under the surrogate, that is a move on their marginal, whose precision is `Factor.schur`.

from libc.math cimport INFINITY, exp, fabs, fmax, log, sqrt

from bayesreg._kernels.family cimport Kernel
from bayesreg._kernels.linalg cimport cholesky, dot, solve_lower_transposed
from bayesreg._kernels.random cimport bitgen_t, uniform
from bayesreg._kernels.scale_prior cimport ScalePrior, log_prior
from bayesreg._kernels.simd.transport_factor cimport Block, Factor
from bayesreg._kernels.simd.transport_state cimport (
    Constraint, Model, Point, copy_vector, evaluate_density, evaluate_likelihood, transport
)
from bayesreg._kernels.slice cimport slice_step


cdef enum:
    SLICE_WIDTH = 4


cdef struct ConstrainedMove:
    # The line x + t * direction, or with `is_logarithmic`, one coefficient of x times exp(t).
    Model* model
    void* kernel
    const Block* block
    const Factor* factor
    Point* proposal
    double* x
    double* direction  # zero outside [start, stop)
    double* metric  # the Cholesky factor of an estimate of the posterior precision
    Py_ssize_t start, stop
    bint has_metric, is_logarithmic
    double slope, curvature  # of the surrogate along `direction`


cdef inline double compute_constrained_log_prior(const Constraint* prior, double x) noexcept nogil:
    if not prior.lower < x < prior.upper:
        return -INFINITY
    cdef const ScalePrior* form = &prior.distance_prior
    cdef double distance = fabs(x - prior.loc)
    if form.power == 1 and not form.cauchy:  # the common priors need no logarithm
        return -(form.quadratic * distance + form.linear) * distance
    distance = log(fmax(distance, 1e-300))
    return log_prior(form, distance) - distance


cdef inline void update_metric(ConstrainedMove* move) noexcept nogil:
    # The surrogate knows nothing of an active bound or a narrow prior. Adding the inverse marginal
    # variances accounts for both, and keeps the directions in which the coefficients correlate.
    cdef Py_ssize_t i, m = move.model.constraint_count
    for i in range(m):
        copy_vector(i + 1, move.factor.schur + i * (m + 1), move.metric + i * m)
        move.metric[i * (m + 1)] = (
            fmax(move.metric[i * (m + 1)], 0) + move.model.constraint_precisions[i]
        )
    move.has_metric = cholesky(m, move.metric) == 0


cdef inline void choose_direction(bitgen_t* rng, ConstrainedMove* move) noexcept nogil:
    # A random axis, before or after whitening, with a length of about one sd.
    cdef Py_ssize_t i, m = move.model.constraint_count, j = <Py_ssize_t> (m * uniform(rng))
    cdef const Constraint* prior = &move.model.constraints[j]
    cdef const double* row
    cdef bint is_whitened = move.has_metric and uniform(rng) < 0.75
    for i in range(m):
        move.direction[i] = i == j
    move.start, move.stop, move.is_logarithmic = 0 if is_whitened else j, j + 1, False
    if is_whitened:
        solve_lower_transposed(m, move.metric, move.direction)
    elif prior.loc == prior.lower:  # a density can be unbounded at zero
        move.direction[j], move.is_logarithmic = move.x[j], True
    else:
        move.direction[j] = 1 / sqrt(
            fabs(move.factor.schur[j * (m + 2)]) + move.model.constraint_precisions[j]
        )
    move.slope = move.curvature = 0
    for i in range(move.start, move.stop):
        row = move.factor.schur + i * (m + 1)
        move.slope += move.direction[i] * (row[m] - dot(m, row, move.x))
        move.curvature += move.direction[i] * dot(m, row, move.direction)


cdef inline double get_position(const ConstrainedMove* move, Py_ssize_t i, double t) noexcept nogil:
    return move.x[i] * exp(t) if move.is_logarithmic else move.x[i] + t * move.direction[i]


cdef inline double compute_line_log_prior(const ConstrainedMove* move, double t) noexcept nogil:
    cdef double value = t if move.is_logarithmic else 0
    cdef Py_ssize_t i
    for i in range(move.start, move.stop):
        value += compute_constrained_log_prior(&move.model.constraints[i], get_position(move, i, t))
    return value


cdef inline double evaluate_surrogate_line(void* context, double t) noexcept nogil:
    cdef const ConstrainedMove* move = <ConstrainedMove*> context
    cdef double step = exp(t) - 1 if move.is_logarithmic else t
    return compute_line_log_prior(move, t) + step * (move.slope - 0.5 * step * move.curvature)


cdef inline double evaluate_exact_line(void* context, double t) noexcept nogil:
    # It leaves the point at t in `proposal`, which must already have the current z.
    cdef ConstrainedMove* move = <ConstrainedMove*> context
    cdef double value = compute_line_log_prior(move, t)
    cdef Py_ssize_t i
    if not value > -INFINITY:
        return -INFINITY
    for i in range(move.start, move.stop):
        move.proposal.z[move.block.free_size + i] = get_position(move, i, t)
    transport(move.block, move.factor, move.proposal)
    evaluate_likelihood(
        move.model, <Kernel> move.kernel, move.block, move.factor, move.proposal, NULL
    )
    evaluate_density(move.model, move.block, move.factor, move.proposal, NULL)
    return value + move.proposal.log_density


cdef inline double sample_surrogate(
    bitgen_t* rng, ConstrainedMove* move, Py_ssize_t step_count
) noexcept nogil:
    # Moves `x` under the surrogate times the priors, and returns the change in the log surrogate.
    # The steps are independent and identically distributed, so their product is reversible.
    cdef double t, step, value, change = 0
    cdef Py_ssize_t i
    for _ in range(step_count):
        choose_direction(rng, move)
        value = evaluate_surrogate_line(move, 0)
        t = slice_step(rng, evaluate_surrogate_line, move, 0, &value, SLICE_WIDTH)
        step = exp(t) - 1 if move.is_logarithmic else t
        change += step * (move.slope - 0.5 * step * move.curvature)
        for i in range(move.start, move.stop):
            move.x[i] = get_position(move, i, t)
    return change


cdef inline void sample_exactly(
    bitgen_t* rng, ConstrainedMove* move, const Point* point
) noexcept nogil:
    # Sets `proposal` to one slice step from `point`, for where the surrogate is poor.
    copy_vector(move.block.size, point.z, move.proposal.z)
    copy_vector(move.model.constraint_count, point.z + move.block.free_size, move.x)
    choose_direction(rng, move)
    cdef double value = point.log_density + compute_line_log_prior(move, 0)
    evaluate_exact_line(move, slice_step(rng, evaluate_exact_line, move, 0, &value, SLICE_WIDTH))
