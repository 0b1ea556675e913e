# Slice updates along lines in the original coordinates, where the surrogate is poor:
#
# - All sds, effects and coefficients times one factor. Where groups are nearly separated, the data
#   fix the signs of eta but hardly its scale.
# - One intercept. That of a mixture weight, such as the probability of a structural zero, has a
#   tail in which the likelihood is flat.
# - A constrained coefficient of an uncentred column, against the auxiliary coordinate that is its
#   intercept. The other updates hold one of the two fixed.

from libc.math cimport exp, log, sqrt

from bayesreg._kernels.family cimport Kernel
from bayesreg._kernels.random cimport bitgen_t
from bayesreg._kernels.scale_prior cimport log_prior
from bayesreg._kernels.simd.transport_constrained cimport compute_constrained_log_prior
from bayesreg._kernels.simd.transport_design cimport Group
from bayesreg._kernels.simd.transport_factor cimport Factor
from bayesreg._kernels.simd.transport_prior cimport compute_log_total_sd
from bayesreg._kernels.simd.transport_state cimport (
    Model, Point, copy_vector, evaluate_likelihood, fill_coef_prior_gradient, set_auxiliary
)
from bayesreg._kernels.slice cimport slice_step


cdef enum:
    SCALE_LINE = -1


cdef struct Line:
    Model* model
    void* kernel
    Factor* factor
    Point* point
    Point* proposal
    Py_ssize_t index  # of a coefficient, or SCALE_LINE


cdef struct Shear:
    Line line  # its factor holds the proposed theta
    Factor* current
    Py_ssize_t theta_index
    double column_mean


cdef inline double move_along_line(const Line* line, double t) noexcept nogil:
    # Sets the proposal's u. Returns the terms of the log density of t for the sds and the Jacobian.
    cdef const Model* model = line.model
    cdef const Group* group
    cdef Py_ssize_t g, j, d = model.design.coef_count
    cdef double* u = line.proposal.u
    cdef double scale = exp(t), value = d * t, precision
    copy_vector(model.design.size, line.point.u, u)
    if line.index != SCALE_LINE:
        u[line.index] += t
        return 0
    for j in range(model.design.size):
        u[j] *= scale
    for j in range(d):
        u[j] += (scale - 1) * model.design.origin[j]
    for g in range(model.design.group_count):
        group = &model.design.groups[g]
        for j in range(group.sd_count):
            value += log_prior(
                &group.sd_priors[j], 3 * log(line.factor.theta[group.theta_start + j]) + t
            )
        if group.field:
            value += log_prior(
                group.field.total_sd_prior, compute_log_total_sd(group, line.factor.theta) + t
            )
        for j in range(group.copy_count * group.level_count if group.band_count else 0):
            precision = group.penalties[group.sd_count * group.level_count + j % group.level_count]
            if precision:  # a component whose prior has no sd
                value += t - 0.5 * precision * u[group.start + j] * u[group.start + j]
    return value


cdef inline double evaluate_line(void* context, double t) noexcept nogil:
    cdef Line* line = <Line*> context
    cdef Model* model = line.model
    cdef double value = move_along_line(line, t)
    cdef double* coefs = line.proposal.x
    cdef Py_ssize_t j, d = model.design.coef_count, m = model.constraint_count
    for j in range(d):
        coefs[j] = line.proposal.u[model.coef_order[j]]
    for j in range(m):
        value += compute_constrained_log_prior(&model.constraints[j], coefs[d - m + j])
    value += fill_coef_prior_gradient(model, coefs, model.scratch)
    evaluate_likelihood(model, <Kernel> line.kernel, NULL, line.factor, line.proposal, NULL)
    return value + line.proposal.log_likelihood


cdef inline void update_along_line(bitgen_t* rng, Line* line) noexcept nogil:
    # Changes u and theta only: the factor, z and the densities must be recomputed.
    cdef const Group* group
    cdef Py_ssize_t g, j
    cdef double value = evaluate_line(line, 0), width = 1 if line.index == SCALE_LINE else 2
    cdef double t = slice_step(rng, evaluate_line, line, 0, &value, width)
    move_along_line(line, t)
    copy_vector(line.model.design.size, line.proposal.u, line.point.u)
    for g in range(line.model.design.group_count if line.index == SCALE_LINE else 0):
        group = &line.model.design.groups[g]
        for j in range(group.sd_count):
            line.factor.theta[group.theta_start + j] *= exp(t / 3)


cdef inline double evaluate_shear(void* context, double t) noexcept nogil:
    cdef Shear* shear = <Shear*> context
    cdef Factor* factor = shear.line.factor
    copy_vector(shear.line.model.theta_count, shear.current.theta, factor.theta)
    factor.theta[shear.theta_index] -= t * shear.column_mean
    cdef double value = set_auxiliary(shear.line.model, factor)
    return value + evaluate_line(&shear.line, t)


cdef inline void update_along_shear(bitgen_t* rng, Shear* shear, double precision) noexcept nogil:
    # As `update_along_line`. `precision` is an estimate of the coefficient's inverse variance.
    cdef double value = evaluate_shear(shear, 0)
    cdef double t = slice_step(rng, evaluate_shear, shear, 0, &value, 4 / sqrt(precision))
    shear.line.point.u[shear.line.index] += t
    shear.current.theta[shear.theta_index] -= t * shear.column_mean
    set_auxiliary(shear.line.model, shear.current)
