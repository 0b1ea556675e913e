# The Cholesky factor of one block's Gaussian surrogate, and the transport map that it defines.
#
# The surrogate's precision is U'U = multiplier * gram + the prior precision, with U upper
# triangular. Its linear term borders that matrix as a last column, so a block's vectors have one
# more entry: the map from standard normal z to the block's unknowns x solves U (x, -1) = z.
#
# Nested groups are eliminated first, finest first, one stage each. A stage's panel (column, width,
# level) holds its rows of U: its own columns, its ancestors', the dense ones and the border. Levels
# are the last axis, so that loops vectorise, and diagonal entries are stored as reciprocals. The
# remaining unknowns are dense, with the coefficients last, and their part of U' is row-major.
# The last stage may be a field, whose own columns are a sparse matrix (transport_field.pxd).

from libc.math cimport INFINITY, sqrt
from libc.string cimport memcpy
from scipy.linalg.cython_blas cimport dsyrk
from scipy.linalg.cython_lapack cimport dpotrf

from bayesreg._kernels.linalg cimport cholesky, dot, solve_lower, solve_lower_transposed
from bayesreg._kernels.simd.transport_design cimport Design, Group, compute_sum
from bayesreg._kernels.simd.transport_field cimport (
    Field, add_projection, factorize_field, remove_projection
)
from bayesreg._kernels.simd.transport_sparse cimport (
    multiply_transposed, solve_backward, solve_forward
)
from bayesreg._kernels.simd.vectormath cimport log
from bayesreg._kernels.simd.vectors cimport add_product, add_scaled


cdef enum:
    MAX_INLINE_UPDATE_ORDER = 12  # up to these orders, BLAS and LAPACK are slower than loops
    MAX_INLINE_CHOLESKY_ORDER = 40


cdef struct Stage:
    Py_ssize_t start, panel_start  # offsets in a block's vectors and in `Factor.values`
    Py_ssize_t width, level_count
    Py_ssize_t sparse_count  # the panel's own and ancestors' columns
    const int* ancestors  # (later stage, level)
    Field* field  # or NULL


cdef struct Block:
    Py_ssize_t size, stage_count, group_count, dense_start, dense_panel_start
    Py_ssize_t free_size  # the later unknowns are constrained, and their z is their value
    const Py_ssize_t* group_indices  # the stages' groups, then the dense ones
    const Py_ssize_t* indices  # (size,): the index in u of each unknown
    const double* gram  # laid out as `Factor.values`
    const double* auxiliary_gram  # (auxiliary, size): the surrogate's mixed second derivatives
    Stage* stages


cdef struct Factor:
    double* theta
    double* log_auxiliary
    double* precisions  # for each group, the prior precision (q, q) of one level's effects
    double* values  # the stages' panels, then the dense factor
    double multiplier  # 1 / sigma^2 in a location-scale family, else 1
    double log_prior  # of theta, plus half the log determinant of the effects' prior precision
    double log_determinant  # of U, without the constrained unknowns and the border
    double* schur  # of the constrained unknowns and the border; last, the least sum of squares


cdef inline bint has_field(const Block* block) noexcept nogil:
    return block.stage_count > 0 and block.stages[block.stage_count - 1].field != NULL


cdef inline void multiply(Py_ssize_t n, const double* x, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] *= x[i]


cdef inline void assemble_precision(
    const Design* design, const Block* block, Factor* factor, const double* linear
) noexcept nogil:
    # Sets `values` to the bordered precision, without the coefficients' prior.
    cdef Py_ssize_t s, i, a, b, level, n, first, order = block.size - block.dense_start + 1
    cdef Py_ssize_t position = 0
    cdef double* dense = factor.values + block.dense_panel_start
    cdef double* out
    cdef const Stage* stage
    cdef const Group* group
    cdef double precision, multiplier = factor.multiplier
    for i in range(block.dense_panel_start + order * order):
        factor.values[i] = multiplier * block.gram[i]
    add_scaled(order, multiplier, linear + block.dense_start, dense + (order - 1) * order)
    for s in range(block.group_count):
        group = &design.groups[block.group_indices[s]]
        n = group.level_count
        for a in range(0 if group.field else group.copy_count * group.q):
            first = a - a % group.q
            for b in range(first, a + 1):
                precision = factor.precisions[
                    group.precision_start + (a - first) * group.q + b - first
                ]
                if s < block.stage_count:
                    stage = &block.stages[s]
                    out = factor.values + stage.panel_start + (a * stage.width + b) * n
                    for level in range(n):
                        out[level] += precision
                else:
                    out = dense + (position + a * n) * order + position + b * n
                    for level in range(n):
                        if group.band_count:
                            precision = factor.precisions[group.precision_start + level]
                        out[level * (order + 1)] += precision
        n *= group.copy_count * group.q
        if s < block.stage_count:
            stage = &block.stages[s]
            out = factor.values + stage.panel_start + (stage.sparse_count + order - 1) * n
            add_scaled(n, multiplier, linear + stage.start, out)
        else:
            position += n


cdef inline double factorize_stage(
    const Stage* stage, Py_ssize_t column_count, double* panel, double* scratch
) noexcept nogil:
    # Returns the log determinant, or infinity if a level's matrix is not positive definite.
    cdef Py_ssize_t r, t, c, i, n = stage.level_count, stride = stage.width * n
    cdef double* pivots
    cdef double* out
    for r in range(stage.width):
        pivots = panel + r * stride + r * n
        for c in range(r, column_count):
            out = panel + c * stride + r * n
            for t in range(r):
                add_product(n, -1, panel + r * stride + t * n, panel + c * stride + t * n, out)
            if c > r:
                multiply(n, pivots, out)
                continue
            for i in range(n):
                scratch[r * n + i] = log(out[i]) if out[i] > 0 else INFINITY
                out[i] = 1 / sqrt(out[i])
    return 0.5 * compute_sum(stride, scratch)


cdef inline void update_ancestors(
    const Block* block, Py_ssize_t s, Py_ssize_t column_count, double* values
) noexcept nogil:
    # Subtracts the Schur complement terms of stage s from the later stages.
    cdef const Stage* stage = &block.stages[s]
    cdef const Stage* parent
    cdef Py_ssize_t later, r, t, c, i, n = stage.level_count, stride = stage.width * n
    cdef Py_ssize_t parent_stride, first, count
    cdef const int* ancestors
    cdef const double* source
    cdef double* target
    cdef double* out
    cdef double value
    for later in range(s + 1, block.stage_count):
        parent, ancestors = &block.stages[later], stage.ancestors + (later - s - 1) * n
        parent_stride = parent.width * parent.level_count
        for r in range(parent.width):
            first = stage.sparse_count - parent.sparse_count + r
            target = values + parent.panel_start + r * parent_stride + r * parent.level_count
            count = column_count - first
            for t in range(stage.width):
                source = values + stage.panel_start + first * stride + t * n
                for i in range(n):
                    value, out = source[i], target + ancestors[i]
                    for c in range(count):
                        out[c * parent_stride] -= value * source[c * stride + i]


cdef inline void update_dense(int order, int n, const double* rows, double* dense) noexcept nogil:
    # dense -= rows @ rows.T, in the lower triangle, for rows (order, n).
    cdef Py_ssize_t a, b
    cdef double minus_one = -1, one = 1
    if order > MAX_INLINE_UPDATE_ORDER:
        dsyrk(b"U", b"T", &order, &n, &minus_one, <double*> rows, &n, &one, dense, &order)
        return
    for a in range(order):
        for b in range(a + 1):
            dense[a * order + b] -= dot(n, rows + a * n, rows + b * n)


cdef inline bint factorize_precision(
    const Block* block, Factor* factor, double* scratch
) noexcept nogil:
    # Overwrites the assembled `values` with U. Returns whether they are positive definite.
    cdef int order = block.size - block.dense_start + 1, status = 0
    cdef double* dense = factor.values + block.dense_panel_start
    cdef double* panel
    cdef const Stage* stage
    cdef Py_ssize_t s, i, j, n, n_free = block.free_size - block.dense_start
    cdef Py_ssize_t n_last = order - n_free
    cdef double* last = dense + n_free * order
    factor.log_determinant = 0
    for s in range(block.stage_count):
        stage = &block.stages[s]
        panel, n = factor.values + stage.panel_start, stage.width * stage.level_count
        factor.log_determinant += (
            factorize_field(stage.field, factor.precisions, order, panel, factor.values)
            if stage.field else factorize_stage(stage, stage.sparse_count + order, panel, scratch)
        )
        update_ancestors(block, s, stage.sparse_count + order, factor.values)
        update_dense(order, n, panel + stage.sparse_count * n, dense)
    # The last pivots are not needed, and may be zero or negative. Replace them by positive ones.
    for i in range(n_last):
        memcpy(factor.schur + i * n_last, last + i * order + n_free, (i + 1) * sizeof(double))
        last[i * (order + 1) + n_free] = 1e300
    if order > MAX_INLINE_CHOLESKY_ORDER:
        dpotrf(b"U", &order, dense, &order, &status)
    else:
        status = cholesky(order, dense)
    for i in range(n_last):
        for j in range(i + 1):
            factor.schur[i * n_last + j] -= dot(n_free, last + i * order, last + j * order)
            factor.schur[j * n_last + i] = factor.schur[i * n_last + j]
            last[i * order + n_free + j] = i == j
    for i in range(n_free):
        factor.log_determinant += log(dense[i * (order + 1)])
    return status == 0 and factor.log_determinant < INFINITY


cdef inline void add_later_columns(
    const Block* block, Py_ssize_t s, const double* values, double sign, const double* x,
    double* out,
) noexcept nogil:
    # out (width, level) += sign * the rows of stage s, without its own columns, times x.
    cdef const Stage* stage = &block.stages[s]
    cdef const Stage* parent
    cdef Py_ssize_t later, r, t, c, i, n = stage.level_count, stride = stage.width * n
    cdef const double* column = values + stage.panel_start + stage.width * stride
    cdef const double* source
    cdef const int* ancestors
    for later in range(s + 1, block.stage_count):
        parent, ancestors = &block.stages[later], stage.ancestors + (later - s - 1) * n
        for r in range(parent.width):
            source = x + parent.start + r * parent.level_count
            for t in range(stage.width):
                for i in range(n):
                    out[t * n + i] += sign * column[t * n + i] * source[ancestors[i]]
            column += stride
    for c in range(block.dense_start, block.size + 1):
        add_scaled(stride, sign * x[c], column, out)
        column += stride


cdef inline double add_auxiliary_z(
    const Block* block, const double* values, double scale, const double* z, double* out
) noexcept nogil:
    # Adds `scale` times the part of z on which x does not depend to `out`, unless that is NULL.
    # Returns that part's squared norm.
    if not has_field(block):
        return 0
    cdef const Stage* stage = &block.stages[block.stage_count - 1]
    return add_projection(
        stage.field, values, stage.width, scale, z + stage.start, out + stage.start if out else NULL
    )


cdef inline void unwhiten(
    const Block* block, const double* values, const double* z, double* x
) noexcept nogil:
    cdef Py_ssize_t s, r, c, n, width, order = block.size - block.dense_start + 1
    cdef const double* panel
    cdef const Field* field
    cdef double* out
    memcpy(x, z, block.size * sizeof(double))
    x[block.size] = -1
    solve_lower_transposed(order, values + block.dense_panel_start, x + block.dense_start)
    for s in range(block.stage_count - 1, -1, -1):
        n, width = block.stages[s].level_count, block.stages[s].width
        panel, out = values + block.stages[s].panel_start, x + block.stages[s].start
        add_later_columns(block, s, values, -1, x, out)
        field = block.stages[s].field
        if field:
            remove_projection(field, values, out)
            solve_backward(&field.pattern, values + field.value_start, out)
            continue
        for r in range(width - 1, -1, -1):
            for c in range(r + 1, width):
                add_product(n, -1, panel + (c * width + r) * n, out + c * n, out + r * n)
            multiply(n, panel + (r * width + r) * n, out + r * n)


cdef inline void whiten(
    const Block* block, const double* values, double* x, double* z
) noexcept nogil:
    cdef Py_ssize_t s, r, c, i, n, width, start, order = block.size - block.dense_start + 1
    cdef const double* panel = values + block.dense_panel_start
    cdef const Field* field
    x[block.size], start = -1, block.dense_start
    for r in range(order):
        z[start + r] = 0
        add_scaled(r + 1, x[start + r], panel + r * order, z + start)
    for s in range(block.stage_count):
        n, width, start = block.stages[s].level_count, block.stages[s].width, block.stages[s].start
        panel, field = values + block.stages[s].panel_start, block.stages[s].field
        if field:
            multiply_transposed(&field.pattern, values + field.value_start, x + start, z + start)
        for r in range(0 if field else width):
            for i in range(n):
                z[start + r * n + i] = x[start + r * n + i] / panel[(r * width + r) * n + i]
            for c in range(r + 1, width):
                add_product(n, 1, panel + (c * width + r) * n, x + start + c * n, z + start + r * n)
        add_later_columns(block, s, values, 1, x, z + start)


cdef inline void whiten_gradient(
    const Block* block, const double* values, double* gradient
) noexcept nogil:
    # Converts a gradient in x to the gradient in z, in place.
    cdef const Stage* stage
    cdef const Stage* parent
    cdef Py_ssize_t s, later, r, t, c, i, n, stride, order = block.size - block.dense_start + 1
    cdef const double* column
    cdef const int* ancestors
    cdef double* solved
    cdef double* out
    for s in range(block.stage_count):
        stage, n = &block.stages[s], block.stages[s].level_count
        column, solved, stride = values + stage.panel_start, gradient + stage.start, stage.width * n
        if stage.field:
            solve_forward(&stage.field.pattern, values + stage.field.value_start, solved)
            remove_projection(stage.field, values, solved)
            column += stage.width * stride
        for r in range(0 if stage.field else stage.width):
            for t in range(r):
                add_product(n, -1, column + t * n, solved + t * n, solved + r * n)
            multiply(n, column + r * n, solved + r * n)
            column += stride
        for later in range(s + 1, block.stage_count):
            parent, ancestors = &block.stages[later], stage.ancestors + (later - s - 1) * n
            for r in range(parent.width):
                out = gradient + parent.start + r * parent.level_count
                for t in range(stage.width):
                    for i in range(n):
                        out[ancestors[i]] -= column[t * n + i] * solved[t * n + i]
                column += stride
        for c in range(block.dense_start, block.size):
            gradient[c] -= dot(stride, column, solved)
            column += stride
    gradient[block.size] = 0
    solve_lower(order, values + block.dense_panel_start, gradient + block.dense_start)
