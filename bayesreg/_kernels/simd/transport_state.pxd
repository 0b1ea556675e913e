# One chain's state, and its log density in a block's coordinates (theta, z).

from libc.math cimport INFINITY, log
from libc.string cimport memcpy, memset

from bayesreg._kernels.family cimport Kernel
from bayesreg._kernels.linalg cimport dot
from bayesreg._kernels.scale_prior cimport ScalePrior, log_prior
from bayesreg._kernels.simd.transport_design cimport (
    Design, Group, add_coef_gradient, add_group_gradient, apply_bases, compute_sum,
    contract_smooth_gradient, evaluate_tile, set_parameters,
)
from bayesreg._kernels.simd.transport_factor cimport (
    Block, Factor, add_auxiliary_z, assemble_precision, factorize_precision, unwhiten,
    whiten_gradient,
)
from bayesreg._kernels.simd.transport_prior cimport (
    compute_cube_root_log_prior, fill_precision, fill_prior_gradient
)
from bayesreg._kernels.simd.vectors cimport add_scaled


cdef struct Constraint:
    # A row of `priors/independent.py`, for a coefficient minus its origin.
    ScalePrior distance_prior
    double loc, lower, upper


cdef struct Model:
    Design design
    Py_ssize_t theta_count, auxiliary_count  # the auxiliary parameters are last in theta
    bint is_gaussian
    bint has_sigma  # whether the first auxiliary parameter is a scale, held as its cube root
    double weight_sum
    const ScalePrior* auxiliary_priors
    const double* auxiliary_center  # at which the surrogate was fitted
    void* kernel
    const Py_ssize_t* coef_order  # the coefficients' order in a block: the constrained are last
    const double* prior_precision  # (coefficient, coefficient), in that order
    const double* prior_linear  # likewise
    double* shrinkage_precision  # added to the diagonal of `prior_precision`; in the order of u
    Py_ssize_t constraint_count
    const Constraint* constraints
    const double* constraint_precisions  # estimates of their inverse posterior variances
    const double* joint_linear  # the surrogate's linear term for all of u, then its sum of squares
    double* linear  # the same for the current block, given the others
    double* scratch


cdef struct Point:
    double* u
    double* z
    double* x  # the block's entries of u
    double* row_values  # the weighted log densities
    double log_likelihood
    double log_density  # of (theta, z)


cdef struct Coupling:
    # The Gram matrix's columns outside a block, without the groups' bases, in CSR format.
    const int* row_starts
    const int* column_indices
    const double* values


cdef inline void copy_vector(Py_ssize_t n, const double* x, double* out) noexcept nogil:
    memcpy(out, x, n * sizeof(double))


cdef inline void condition_surrogate(
    Model* model, const Block* block, const Coupling* coupling, const double* u
) noexcept nogil:
    # Sets `linear` for the block, given the entries of u outside it.
    cdef Py_ssize_t i, entry, size = model.design.size
    cdef double* outside = model.design.parameters
    cdef double* linear = model.scratch
    cdef double total
    copy_vector(size, u, model.scratch)
    for i in range(block.size):
        model.scratch[block.indices[i]] = 0
    apply_bases(&model.design, False, model.scratch, outside)
    for i in range(size):
        total = model.joint_linear[i]
        for entry in range(coupling.row_starts[i], coupling.row_starts[i + 1]):
            total -= coupling.values[entry] * outside[coupling.column_indices[entry]]
        linear[i] = total
    model.linear[block.size] = (
        model.joint_linear[size] - dot(size, outside, model.joint_linear)
        - dot(size, outside, linear)
    )
    apply_bases(&model.design, True, linear, model.design.parameters)
    for i in range(block.size):
        model.linear[i] = model.design.parameters[block.indices[i]]


cdef inline double set_auxiliary(const Model* model, Factor* factor) noexcept nogil:
    # Sets `log_auxiliary` and `multiplier` from theta, and returns the log prior.
    cdef const double* theta = factor.theta + model.theta_count - model.auxiliary_count
    cdef double value = 0, sigma
    cdef Py_ssize_t k
    factor.multiplier = 1
    if model.has_sigma:
        value = compute_cube_root_log_prior(model.auxiliary_priors, theta[0])
        sigma = theta[0] * theta[0] * theta[0]
        factor.log_auxiliary[0], factor.multiplier = log(sigma), 1 / (sigma * sigma)
    for k in range(model.has_sigma, model.auxiliary_count):
        value += log_prior(&model.auxiliary_priors[k], theta[k])
        factor.log_auxiliary[k] = theta[k]
    return value + (<Kernel> model.kernel).evaluate_prior(factor.log_auxiliary, NULL)


cdef inline bint factorize(const Model* model, const Block* block, Factor* factor) noexcept nogil:
    # Computes the rest of `factor` from its theta. Returns whether the density there is positive.
    cdef Py_ssize_t g, j, d = model.design.coef_count, order = block.size - block.dense_start + 1
    cdef const Group* group
    cdef double* corner = factor.values + block.dense_panel_start + (order - 1 - d) * (order + 1)
    cdef double* linear = model.linear
    factor.log_prior = set_auxiliary(model, factor)
    for g in range(block.group_count):
        group = &model.design.groups[block.group_indices[g]]
        factor.log_prior += fill_precision(
            group, factor.theta, factor.precisions + group.precision_start, model.scratch
        )
    if not factor.log_prior > -INFINITY:
        return False
    if model.auxiliary_count and not model.has_sigma:  # the unknowns follow the auxiliary ones
        linear = model.scratch
        copy_vector(block.size + 1, model.linear, linear)
        for j in range(model.auxiliary_count):
            add_scaled(
                block.size, model.auxiliary_center[j] - factor.log_auxiliary[j],
                block.auxiliary_gram + j * block.size, linear,
            )
    assemble_precision(&model.design, block, factor, linear)
    for j in range(d):
        add_scaled(j + 1, 1, model.prior_precision + j * d, corner + j * order)
        corner[j * order + j] += model.shrinkage_precision[model.coef_order[j]]
    add_scaled(d, 1, model.prior_linear, corner + d * order)
    return factorize_precision(block, factor, model.scratch)


cdef inline void transport(const Block* block, const Factor* factor, Point* point) noexcept nogil:
    # Sets x and the block's entries of u from z.
    cdef Py_ssize_t i
    unwhiten(block, factor.values, point.z, point.x)
    for i in range(block.size):
        point.u[block.indices[i]] = point.x[i]


cdef inline void evaluate_likelihood(
    Model* model, Kernel kernel, const Block* block, const Factor* factor, Point* point,
    double* gradient,
) noexcept nogil:
    # Sets `row_values` and `log_likelihood` from u. Writes the gradient in x unless that is NULL.
    cdef Design* design = &model.design
    cdef Py_ssize_t g, n, i, row = 0
    set_parameters(design, point.u)
    if gradient:
        memset(model.scratch, 0, design.size * sizeof(double))
    point.log_likelihood = 0
    while row < design.row_count:
        n = evaluate_tile(
            design, kernel, factor.log_auxiliary, row, point.row_values + row, gradient != NULL
        )
        point.log_likelihood += compute_sum(n, point.row_values + row)
        if gradient:
            add_coef_gradient(design, row, n, model.scratch)
            for g in range(block.group_count):
                add_group_gradient(
                    design, &design.groups[block.group_indices[g]], row, n, model.scratch
                )
        row += n
    if gradient:
        for g in range(design.group_count):
            contract_smooth_gradient(&design.groups[g], model.scratch)
        apply_bases(design, True, model.scratch, design.parameters)
        for i in range(block.size):
            gradient[i] = design.parameters[block.indices[i]]


cdef inline double fill_coef_prior_gradient(
    const Model* model, const double* coefs, double* out
) noexcept nogil:
    # Returns the coefficients' log prior, given the shrinkage scales and without the constraints.
    cdef Py_ssize_t j, d = model.design.coef_count
    for j in range(d):
        out[j] = (
            model.prior_linear[j] - dot(d, model.prior_precision + j * d, coefs)
            - model.shrinkage_precision[model.coef_order[j]] * coefs[j]
        )
    return 0.5 * (dot(d, coefs, out) + dot(d, coefs, model.prior_linear))


cdef inline void evaluate_density(
    const Model* model, const Block* block, const Factor* factor, Point* point, double* gradient
) noexcept nogil:
    # Sets `log_density` from x and `log_likelihood`. Unless `gradient` is NULL, converts it from
    # the log-likelihood's gradient in x to the gradient of log_density + z'z / 2 in z.
    cdef Py_ssize_t g, start = 0
    cdef const Group* group
    cdef double* prior_gradient = model.scratch
    for g in range(block.group_count):
        group = &model.design.groups[block.group_indices[g]]
        fill_prior_gradient(group, factor.precisions, point.x + start, prior_gradient + start)
        start += group.copy_count * group.q * group.level_count
    point.log_density = (
        point.log_likelihood + factor.log_prior - factor.log_determinant
        + 0.5 * dot(start, point.x, prior_gradient)
        + fill_coef_prior_gradient(model, point.x + start, prior_gradient + start)
    )
    if gradient:
        add_scaled(block.size, 1, prior_gradient, gradient)
        whiten_gradient(block, factor.values, gradient)
        add_scaled(block.size, 1, point.z, gradient)
    point.log_density -= 0.5 * add_auxiliary_z(block, factor.values, -1, point.z, gradient)
    if not point.log_density < INFINITY:  # NaN after an overflow
        point.log_density = -INFINITY


cdef inline double compute_gaussian_marginal(
    Model* model, Kernel kernel, const Block* block, const Factor* factor,
    const double* constrained, Point* workspace,
) noexcept nogil:
    # The log density of theta in the Gaussian family, with the free unknowns integrated out.
    cdef Py_ssize_t i, m = model.constraint_count
    cdef double residual = factor.schur[m * (m + 2)], linear
    if factor.multiplier * model.joint_linear[model.design.size] < 1e12:
        for i in range(m):
            linear = dot(m, factor.schur + i * (m + 1), constrained)
            residual += constrained[i] * (linear - 2 * factor.schur[i * (m + 1) + m])
        return (
            factor.log_prior - factor.log_determinant - 0.5 * residual
            - model.weight_sum * factor.log_auxiliary[0]
        )
    # For a tiny sigma, `residual` is lost to cancellation. The density at z = 0 is the same.
    memset(workspace.z, 0, block.free_size * sizeof(double))
    copy_vector(m, constrained, workspace.z + block.free_size)
    transport(block, factor, workspace)
    evaluate_likelihood(model, kernel, block, factor, workspace, NULL)
    evaluate_density(model, block, factor, workspace, NULL)
    return workspace.log_density
