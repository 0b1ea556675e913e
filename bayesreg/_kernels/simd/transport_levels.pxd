# An independence Metropolis step for each level of a block's finest group, in one pass over the
# rows. Given the other z, those levels are independent. The proposal is a t distribution.

from libc.math cimport sqrt

from bayesreg._kernels.family cimport Kernel
from bayesreg._kernels.simd.lanes cimport N_LANES, Batch, LaneRngs, fill_normal_pairs, next_uniform
from bayesreg._kernels.simd.transport_design cimport Group, compute_sum
from bayesreg._kernels.simd.transport_factor cimport Block, Factor, multiply
from bayesreg._kernels.simd.transport_prior cimport fill_prior_gradient
from bayesreg._kernels.simd.transport_state cimport (
    Model, Point, copy_vector, evaluate_density, evaluate_likelihood, transport
)
from bayesreg._kernels.simd.vectormath cimport log
from bayesreg._kernels.simd.vectors cimport add_product


cdef enum:
    LEVEL_DF = 6  # its chi-squared variate is -2 log of a product of three uniforms


cdef inline void draw_normals(LaneRngs* rngs, Py_ssize_t n, double* out) noexcept nogil:
    # Overwrites up to 2 * N_LANES further entries.
    fill_normal_pairs(rngs, (n + 2 * N_LANES - 1) // (2 * N_LANES), <Batch*> out)


cdef inline void draw_level_variates(
    LaneRngs* rngs, Py_ssize_t n, Batch* exponentials, Batch* scales
) noexcept nogil:
    cdef LaneRngs local = rngs[0]
    cdef Py_ssize_t i, k
    for i in range((n + N_LANES - 1) // N_LANES):
        for k in range(N_LANES):
            exponentials[i].x[k] = -log(next_uniform(&local, k))
        for k in range(N_LANES):
            scales[i].x[k] = next_uniform(&local, k) * next_uniform(&local, k)
            scales[i].x[k] *= next_uniform(&local, k)
        for k in range(N_LANES):
            scales[i].x[k] = sqrt(-0.5 * LEVEL_DF / log(scales[i].x[k]))
    rngs[0] = local


cdef inline void add_log_weights(
    const Group* group, const Factor* factor, const Point* point, double sign, double* scratch,
    double* out,
) noexcept nogil:
    # Adds sign * (the log prior minus the log proposal density) for each level.
    cdef Py_ssize_t r, i, n = group.level_count, width = group.copy_count * group.q
    cdef double exponent = 0.5 * sign * (LEVEL_DF + width)
    fill_prior_gradient(group, factor.precisions, point.x, scratch)
    for r in range(width):
        add_product(n, 0.5 * sign, point.x + r * n, scratch + r * n, out)
    for i in range(n):
        scratch[i] = LEVEL_DF
    for r in range(width):
        add_product(n, 1, point.z + r * n, point.z + r * n, scratch)
    for i in range(n):
        out[i] += exponent * log(scratch[i])


cdef inline void select_accepted(
    Py_ssize_t n, const double* log_ratios, const double* proposed, double* current
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double old, new
    for i in range(n):
        old, new = current[i], proposed[i]
        current[i] = new if log_ratios[i] > 0 else old


cdef inline void update_levels(
    Model* model, Kernel kernel, const Block* block, const Factor* factor, LaneRngs* rngs,
    Point* point, Point* proposal, double* log_ratios, double* scales,
) noexcept nogil:
    # `log_ratios` and `scales` are workspace.
    cdef const Group* group = &model.design.groups[block.group_indices[0]]
    cdef Py_ssize_t r, i, n = group.level_count, width = block.stages[0].width
    cdef Py_ssize_t row_count = model.design.row_count
    cdef const int* codes = group.codes
    cdef double* old_values = point.row_values
    cdef const double* new_values = proposal.row_values
    cdef const double* sources[2]
    draw_level_variates(rngs, n, <Batch*> log_ratios, <Batch*> scales)
    draw_normals(rngs, width * n, proposal.z)
    for r in range(width):
        multiply(n, scales, proposal.z + r * n)
    copy_vector(block.size - width * n, point.z + width * n, proposal.z + width * n)
    transport(block, factor, proposal)
    evaluate_likelihood(model, kernel, block, factor, proposal, NULL)
    add_log_weights(group, factor, proposal, 1, model.scratch, log_ratios)
    add_log_weights(group, factor, point, -1, model.scratch, log_ratios)
    for i in range(row_count):
        log_ratios[codes[i]] += new_values[i] - old_values[i]
    sources[0], sources[1] = old_values, new_values
    for i in range(row_count):  # indexing avoids an unpredictable branch
        old_values[i] = sources[log_ratios[codes[i]] > 0][i]
    for r in range(width):
        select_accepted(n, log_ratios, proposal.z + r * n, point.z + r * n)
        select_accepted(n, log_ratios, proposal.x + r * n, point.x + r * n)
    copy_vector(width * n, point.x, point.u + group.start)
    point.log_likelihood = compute_sum(row_count, old_values)
    evaluate_density(model, block, factor, point, NULL)
