# The linear predictors and the log-likelihood of a regression with group effects and smooths.
#
# A vector `u` of unknowns holds the coefficients minus `origin`, then each group's effects as
# (copy, q, level). For a group with a `basis`, it holds the effects' coordinates in that basis.
#
# A smooth is a group with q = 1 whose levels are its components. They expand to the coefficients of
# B-splines, of which each row has four consecutive ones in each band (Eilers and Marx, 1996).
#
# A spatial term is two groups with q = 1: independent effects, then a Markov random field.

from libc.string cimport memcpy, memset

from bayesreg._kernels.family cimport TILE_ROWS, Kernel, Tile
from bayesreg._kernels.linalg cimport dot, gemm
from bayesreg._kernels.scale_prior cimport ScalePrior
from bayesreg._kernels.simd.vectors cimport add_scaled


cdef struct FieldPrior:
    Py_ssize_t rank
    const int* row_starts  # the precision at sd = 1, in CSR format
    const int* column_indices
    const double* values
    const ScalePrior* total_sd_prior  # on the hypotenuse of the field's and the previous group's sd


cdef struct Group:
    Py_ssize_t start, theta_start, precision_start  # offsets in u, theta and `Factor.precisions`
    Py_ssize_t level_count, q, copy_count, sd_count
    bint has_intercept  # whether the first of `columns` is all ones
    double concentration  # of the LKJ prior; 0 for independent effects
    const int* codes  # (row,); for a smooth (band, row), the first B-spline
    const double* columns  # (q, row); for a smooth (band, row, 4)
    const double* loadings  # (predictor, copy)
    const double* basis  # (level, level), or NULL
    const ScalePrior* sd_priors  # (sd,)
    FieldPrior* field  # or NULL
    Py_ssize_t band_count, spline_count  # 0 unless it is a smooth, which also has the rest
    const double* expansion  # (level, spline)
    const double* penalties  # (sd + 1, level): the precision is (1 / sd^2, 1) @ penalties
    double* spline_coefs  # (copy, spline), from `set_parameters`
    double* spline_gradient  # likewise, within one pass


cdef struct Design:
    Py_ssize_t row_count, predictor_count, coef_count, group_count, size
    const Py_ssize_t* coef_starts  # (predictor + 1,)
    const double** columns  # for each coefficient, (row,)
    const Py_ssize_t* intercept_indices  # each predictor's auxiliary coordinate for that, or -1
    const double* origin
    const double* y
    const double* response_statistics
    const double* weights  # NULL if all are 1
    const double* offset  # or NULL
    Group* groups
    double* parameters  # (size,): the coefficients and effects, from `set_parameters`
    double* eta  # (predictor, TILE_ROWS)
    double* derivatives  # (predictor + auxiliary, TILE_ROWS)


cdef inline double compute_sum(Py_ssize_t n, const double* x) noexcept nogil:
    cdef double[16] lanes
    cdef double total = 0
    cdef Py_ssize_t i, lane, blocked_count = n - n % 16
    for lane in range(16):
        lanes[lane] = 0
    for i in range(0, blocked_count, 16):
        for lane in range(16):
            lanes[lane] += x[i + lane]
    for lane in range(4):
        total += (lanes[lane] + lanes[lane + 4]) + (lanes[lane + 8] + lanes[lane + 12])
    for i in range(blocked_count, n):
        total += x[i]
    return total


cdef inline void apply_bases(
    const Design* design, bint transpose, const double* x, double* out
) noexcept nogil:
    # Copies x to out, and multiplies each group's entries by its basis, or by its transpose.
    cdef const Group* group
    cdef Py_ssize_t g, n
    memcpy(out, x, design.size * sizeof(double))
    for g in range(design.group_count):
        group, n = &design.groups[g], design.groups[g].level_count
        if group.basis:
            gemm(
                False, not transpose, group.copy_count * group.q, n, n, x + group.start, n,
                group.basis, n, 0, out + group.start, n,
            )


cdef inline void set_parameters(Design* design, const double* u) noexcept nogil:
    cdef const Group* group
    cdef Py_ssize_t g, copy, j, n
    apply_bases(design, False, u, design.parameters)
    add_scaled(design.coef_count, 1, design.origin, design.parameters)
    for g in range(design.group_count):
        group, n = &design.groups[g], design.groups[g].spline_count
        for copy in range(group.copy_count if n else 0):
            memset(group.spline_coefs + copy * n, 0, n * sizeof(double))
            memset(group.spline_gradient + copy * n, 0, n * sizeof(double))
            for j in range(group.level_count):
                add_scaled(
                    n, u[group.start + copy * group.level_count + j], group.expansion + j * n,
                    group.spline_coefs + copy * n,
                )


cdef inline void add_smooth(
    const Group* group, Py_ssize_t row_count, Py_ssize_t row, Py_ssize_t n, double loading,
    const double* coefs, double* eta,
) noexcept nogil:
    cdef Py_ssize_t band, i
    cdef const int* codes
    cdef const double* w
    cdef const double* c
    for band in range(group.band_count):
        codes = group.codes + band * row_count + row
        w = group.columns + 4 * (band * row_count + row)
        for i in range(n):
            c = coefs + codes[i]
            eta[i] += loading * (w[0] * c[0] + w[1] * c[1] + (w[2] * c[2] + w[3] * c[3]))
            w += 4


cdef inline void add_smooth_gradient(
    const Group* group, Py_ssize_t row_count, Py_ssize_t row, Py_ssize_t n, double loading,
    const double* derivatives, double* gradient,
) noexcept nogil:
    cdef Py_ssize_t band, i, j
    cdef const int* codes
    cdef const double* w
    cdef double derivative
    cdef double* out
    for band in range(group.band_count):
        codes = group.codes + band * row_count + row
        w = group.columns + 4 * (band * row_count + row)
        for i in range(n):
            derivative, out = loading * derivatives[i], gradient + codes[i]
            for j in range(4):
                out[j] += derivative * w[4 * i + j]


cdef inline void contract_smooth_gradient(const Group* group, double* gradient) noexcept nogil:
    # From the gradient in the B-splines' coefficients to that in the components.
    cdef Py_ssize_t copy, j, n = group.spline_count
    for copy in range(group.copy_count if n else 0):
        for j in range(group.level_count):
            gradient[group.start + copy * group.level_count + j] = dot(
                n, group.expansion + j * n, group.spline_gradient + copy * n
            )


cdef inline void add_group_effects(
    const Design* design, const Group* group, Py_ssize_t row, Py_ssize_t n, Py_ssize_t k
) noexcept nogil:
    cdef Py_ssize_t copy, j, i
    cdef double* eta = design.eta + k * TILE_ROWS
    cdef const int* codes = group.codes + row
    cdef const double* effects
    cdef const double* column
    cdef double loading
    for copy in range(group.copy_count):
        loading = group.loadings[k * group.copy_count + copy]
        if loading and group.band_count:
            effects = group.spline_coefs + copy * group.spline_count
            add_smooth(group, design.row_count, row, n, loading, effects, eta)
            continue
        for j in range(group.q if loading else 0):
            effects = design.parameters + group.start + (copy * group.q + j) * group.level_count
            column = group.columns + j * design.row_count + row
            if j == 0 and group.has_intercept:
                for i in range(n):
                    eta[i] += loading * effects[codes[i]]
            else:
                for i in range(n):
                    eta[i] += loading * column[i] * effects[codes[i]]


cdef inline Py_ssize_t fill_predictors(const Design* design, Py_ssize_t row) noexcept nogil:
    # Sets `eta` for the tile that starts at `row`, and returns the tile's row count.
    cdef Py_ssize_t k, j, g, i, n = min(TILE_ROWS, design.row_count - row)
    cdef double* eta
    cdef const double* first
    cdef const double* second
    cdef double first_coef, second_coef
    for k in range(design.predictor_count):
        eta, j = design.eta + k * TILE_ROWS, design.coef_starts[k]
        if k == 0 and design.offset:
            memcpy(eta, design.offset + row, n * sizeof(double))
        else:
            memset(eta, 0, n * sizeof(double))
        while j + 1 < design.coef_starts[k + 1]:  # two columns for each store
            first, second = design.columns[j] + row, design.columns[j + 1] + row
            first_coef, second_coef = design.parameters[j], design.parameters[j + 1]
            for i in range(n):
                eta[i] += first_coef * first[i] + second_coef * second[i]
            j += 2
        if j < design.coef_starts[k + 1]:
            add_scaled(n, design.parameters[j], design.columns[j] + row, eta)
        for g in range(design.group_count):
            add_group_effects(design, &design.groups[g], row, n, k)
    return n


cdef inline Py_ssize_t evaluate_tile(
    const Design* design, Kernel kernel, const double* log_auxiliary, Py_ssize_t row,
    double* values, bint with_derivatives,
) noexcept nogil:
    # Writes the tile's weighted log densities to `values`, and returns its row count.
    cdef Py_ssize_t k, i, n = fill_predictors(design, row)
    cdef Tile tile = Tile(
        n, design.y + row, design.response_statistics + row * kernel.n_statistics, design.eta,
        log_auxiliary,
    )
    kernel.evaluate(&tile, values, design.derivatives if with_derivatives else NULL)
    if design.weights:
        for i in range(n):
            values[i] *= design.weights[row + i]
        for k in range(design.predictor_count * with_derivatives):
            for i in range(n):
                design.derivatives[k * TILE_ROWS + i] *= design.weights[row + i]
    return n


cdef inline void add_coef_gradient(
    const Design* design, Py_ssize_t row, Py_ssize_t n, double* gradient
) noexcept nogil:
    cdef Py_ssize_t k, j
    for k in range(design.predictor_count):
        for j in range(design.coef_starts[k], design.coef_starts[k + 1]):
            gradient[j] += dot(n, design.columns[j] + row, design.derivatives + k * TILE_ROWS)


cdef inline void add_group_gradient(
    const Design* design, const Group* group, Py_ssize_t row, Py_ssize_t n, double* gradient
) noexcept nogil:
    cdef Py_ssize_t k, copy, j, i
    cdef const int* codes = group.codes + row
    cdef const double* derivatives
    cdef const double* column
    cdef double* out
    cdef double loading
    for k in range(design.predictor_count):
        derivatives = design.derivatives + k * TILE_ROWS
        for copy in range(group.copy_count):
            loading = group.loadings[k * group.copy_count + copy]
            if loading and group.band_count:
                out = group.spline_gradient + copy * group.spline_count
                add_smooth_gradient(group, design.row_count, row, n, loading, derivatives, out)
                continue
            for j in range(group.q if loading else 0):
                out = gradient + group.start + (copy * group.q + j) * group.level_count
                column = group.columns + j * design.row_count + row
                for i in range(n):
                    out[codes[i]] += loading * column[i] * derivatives[i]


cdef inline void add_row_moments(
    const Design* design, Kernel kernel, const double* log_auxiliary, double scale, double* sums
) noexcept nogil:
    # Adds eta, g, eta^2 and eta * g to `sums` (4, predictor, row), where g is `scale` times the
    # log-likelihood's derivative. Here eta includes an auxiliary coordinate that is its intercept.
    cdef double[TILE_ROWS] values
    cdef Py_ssize_t k, i, n, row = 0, stride = design.predictor_count * design.row_count
    cdef double eta, derivative, intercept
    cdef double* out
    while row < design.row_count:
        n = evaluate_tile(design, kernel, log_auxiliary, row, values, True)
        for k in range(design.predictor_count):
            out, i = sums + k * design.row_count + row, design.intercept_indices[k]
            intercept = log_auxiliary[i] if i >= 0 else 0
            for i in range(n):
                eta = design.eta[k * TILE_ROWS + i] + intercept
                derivative = scale * design.derivatives[k * TILE_ROWS + i]
                out[i] += eta
                out[stride + i] += derivative
                out[2 * stride + i] += eta * eta
                out[3 * stride + i] += eta * derivative
        row += n
