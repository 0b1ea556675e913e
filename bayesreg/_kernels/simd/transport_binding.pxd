# Pointers from the transport sampler's structs to its Python objects. Each function appends the
# arrays that it uses to `owners`, which the caller keeps alive.

from bayesreg._kernels.family cimport TILE_ROWS, Kernel
from bayesreg._kernels.scale_prior cimport ScalePrior
from bayesreg._kernels.simd.transport_design cimport Design, FieldPrior, Group
from bayesreg._kernels.simd.transport_factor cimport Block, Stage
from bayesreg._kernels.simd.transport_field cimport Field
from bayesreg._kernels.simd.transport_sparse cimport BATCH_SIZE, Supernode
from bayesreg._kernels.simd.transport_state cimport Constraint, Coupling, Model


cdef struct Tuning:
    # The fields of `blocks.TUNING_DTYPE`.
    double theta_step_count  # the mean number in a sweep
    double theta_independence_probability  # of a Metropolis step instead of a slice step
    double remainder_independence_probability  # of a Metropolis step instead of HMC
    double combined_probability  # of one independence proposal for theta and the remaining z
    double reference_df


cdef struct Schedule:
    # A block and how to update it. The driver changes the arrays in place.
    Block block
    Coupling coupling
    bint has_level_update
    Py_ssize_t theta_count, ridge_index
    const Py_ssize_t* theta_indices
    const double* center  # of the t distribution that approximates the posterior of theta
    const double* scale  # its lower triangular scale matrix
    const Tuning* tuning


cdef inline void* borrow(list owners, array, dtype="float64") except? NULL:
    if array is None:
        return NULL
    if not array.flags.c_contiguous or array.dtype != dtype:
        raise ValueError(f"The kernel needs a C-contiguous {dtype} array; got {array.dtype}.")
    owners.append(array)
    cdef const unsigned char[::1] data = array.reshape(-1).view("uint8")
    return <void*> &data[0] if data.shape[0] else NULL


cdef inline double* allocate(list owners, Py_ssize_t count, size_t item_size=8) except NULL:
    # Zeros, aligned to a cache line.
    owners.append(bytearray(count * item_size + 64))
    return <double*> ((<size_t> <char*> owners[len(owners) - 1] + 63) & ~(<size_t> 63))


cdef inline Py_ssize_t bind_group(list owners, Group* group, term) except -1:
    # Returns the length of its part of `Factor.precisions`.
    group.start, group.theta_start = term.start, term.theta_start
    group.copy_count, group.sd_count = term.loadings.shape[1], len(term.sd_prior)
    group.loadings = <double*> borrow(owners, term.loadings)
    group.sd_priors = <ScalePrior*> borrow(owners, term.sd_prior)
    if term.is_smooth:
        group.level_count, group.spline_count = term.expansion.shape
        group.q, group.band_count = 1, len(term.band_codes)
        group.codes = <int*> borrow(owners, term.band_codes, "int32")
        group.columns = <double*> borrow(owners, term.band_values)
        group.expansion = <double*> borrow(owners, term.expansion)
        group.penalties = <double*> borrow(owners, term.penalties)
        group.spline_coefs = allocate(owners, group.copy_count * group.spline_count)
        group.spline_gradient = allocate(owners, group.copy_count * group.spline_count)
        return group.level_count
    group.level_count, group.q = term.level_count, len(term.columns)
    group.has_intercept, group.concentration = term.has_intercept, term.concentration
    group.codes = <int*> borrow(owners, term.codes, "int32")
    group.columns = <double*> borrow(owners, term.columns)
    group.basis = <double*> borrow(owners, term.basis)
    if term.field is not None:
        group.field = <FieldPrior*> allocate(owners, 1, sizeof(FieldPrior))
        group.field.rank = term.level_count - term.field.component_count
        group.field.row_starts = <int*> borrow(owners, term.field.row_starts, "int32")
        group.field.column_indices = <int*> borrow(owners, term.field.column_indices, "int32")
        group.field.values = <double*> borrow(owners, term.field.precision.data)
        group.field.total_sd_prior = <ScalePrior*> borrow(owners, term.total_sd_prior)
    return group.q * group.q


cdef inline Py_ssize_t bind_model(list owners, Model* model, Kernel kernel, source) except -1:
    # Returns the length of `Factor.precisions`.
    cdef Design* design = &model.design
    cdef Py_ssize_t g, j, precision_count = 0, index = 0
    cdef const double* columns
    design.row_count, design.predictor_count = len(source.y), kernel.n_predictors
    design.coef_count, design.group_count = len(source.origin), len(source.terms)
    design.size = source.size
    design.coef_starts = <Py_ssize_t*> borrow(owners, source.coef_starts, "intp")
    design.columns = <const double**> allocate(owners, design.coef_count)
    for array in source.designs:
        columns = <double*> borrow(owners, array)
        for j in range(len(array)):
            design.columns[index] = columns + j * design.row_count
            index += 1
    design.intercept_indices = <Py_ssize_t*> borrow(owners, source.auxiliary_intercepts, "intp")
    design.origin = <double*> borrow(owners, source.origin)
    design.y = <double*> borrow(owners, source.y)
    design.response_statistics = <double*> borrow(owners, source.response_statistics)
    design.weights = <double*> borrow(owners, source.weights if source.is_weighted else None)
    design.offset = <double*> borrow(owners, source.offset)
    design.groups = <Group*> allocate(owners, design.group_count, sizeof(Group))
    for g in range(design.group_count):
        design.groups[g].precision_start = precision_count
        precision_count += bind_group(owners, &design.groups[g], source.terms[g])
    design.parameters = allocate(owners, design.size)
    design.eta = allocate(owners, kernel.n_predictors * TILE_ROWS)
    design.derivatives = allocate(owners, (kernel.n_predictors + kernel.n_auxiliary) * TILE_ROWS)
    model.theta_count, model.auxiliary_count = source.theta_count, len(source.auxiliary_prior)
    model.is_gaussian, model.has_sigma = source.is_gaussian, source.has_sigma
    model.weight_sum = source.weight_sum
    model.auxiliary_priors = <ScalePrior*> borrow(owners, source.auxiliary_prior)
    model.auxiliary_center = <double*> borrow(owners, source.auxiliary_center)
    model.kernel = <void*> kernel
    model.coef_order = <Py_ssize_t*> borrow(owners, source.coef_order, "intp")
    model.constraint_count = len(source.constraints)
    model.constraints = <Constraint*> borrow(owners, source.constraints)
    model.constraint_precisions = <double*> borrow(owners, source.constraint_precisions)
    model.prior_precision = <double*> borrow(owners, source.prior_precision)
    model.prior_linear = <double*> borrow(owners, source.prior_linear)
    model.shrinkage_precision = allocate(owners, design.coef_count)
    model.linear = allocate(owners, design.size + 1)
    model.scratch = allocate(owners, design.size + 2 * precision_count + 1)
    return precision_count


cdef inline Field* bind_field(list owners, source, Py_ssize_t start) except NULL:
    # `start` is its offset in `Factor.values`.
    cdef Field* field = <Field*> allocate(owners, 1, sizeof(Field))
    pattern = source.pattern
    field.pattern.size, field.pattern.value_count = pattern.size, pattern.value_count
    field.pattern.supernode_count = len(pattern.supernodes)
    field.pattern.supernodes = <Supernode*> borrow(owners, pattern.supernodes, "int32")
    field.pattern.rows = <int*> borrow(owners, pattern.rows, "int32")
    field.pattern.targets = <int*> borrow(owners, pattern.targets, "int32")
    field.pattern.work = allocate(owners, pattern.update_size + BATCH_SIZE * pattern.size)
    field.copy_count, field.component_count = len(source.constraints), source.component_count
    field.normal_start, field.value_start = start, start + source.constraints.size
    field.prior_values = <double*> borrow(owners, source.prior_values)
    field.positions = <int*> borrow(owners, source.positions, "int32")
    field.components = <int*> borrow(owners, source.components, "int32")
    field.constraints = <double*> borrow(owners, source.constraints)
    field.sums = allocate(owners, field.component_count)
    return field


cdef inline int bind_block(list owners, const Design* design, Block* block, source) except -1:
    cdef Stage* stage
    cdef Py_ssize_t s
    block.size, block.group_count = len(source.indices), len(source.group_indices)
    block.stage_count = len(source.stages)
    block.free_size = block.size - len(source.model.constraints)
    block.dense_start, block.dense_panel_start = source.dense_start, source.dense_panel_start
    block.group_indices = <Py_ssize_t*> borrow(owners, source.group_indices, "intp")
    block.indices = <Py_ssize_t*> borrow(owners, source.indices, "intp")
    block.gram = <double*> borrow(owners, source.gram)
    block.auxiliary_gram = <double*> borrow(owners, source.auxiliary_gram)
    block.stages = <Stage*> allocate(owners, block.stage_count, sizeof(Stage))
    for s in range(block.stage_count):
        stage, layout = &block.stages[s], source.stages[s]
        stage.start, stage.panel_start = layout.start, layout.panel_start
        stage.width, stage.level_count = layout.width, layout.level_count
        stage.sparse_count = layout.sparse_count
        stage.ancestors = <int*> borrow(owners, layout.ancestors, "int32")
        if layout.field is not None:
            stage.field = bind_field(
                owners, layout.field, source.factor_size - layout.field.factor_size
            )
            stage.field.precision_start = design.groups[block.group_indices[s]].precision_start
    return 0


cdef inline int bind_schedule(
    list owners, const Design* design, Schedule* schedule, source
) except -1:
    schedule.coupling.row_starts = <int*> borrow(owners, source.row_starts, "int32")
    schedule.coupling.column_indices = <int*> borrow(owners, source.column_indices, "int32")
    schedule.coupling.values = <double*> borrow(owners, source.coupling)
    schedule.has_level_update = source.has_level_update
    schedule.theta_count, schedule.ridge_index = len(source.theta_indices), source.ridge_index
    schedule.theta_indices = <Py_ssize_t*> borrow(owners, source.theta_indices, "intp")
    schedule.center = <double*> borrow(owners, source.center)
    schedule.scale = <double*> borrow(owners, source.scale)
    schedule.tuning = <Tuning*> borrow(owners, source.tuning, source.tuning.dtype)
    return bind_block(owners, design, &schedule.block, source)
