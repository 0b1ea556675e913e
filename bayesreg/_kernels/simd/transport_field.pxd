# The stage of a Markov random field x, whose copies each sum to zero in each connected component.
#
# With the stage's precision L L', the constraints C'x = 0 make L'x orthogonal to the normals
# L^-1 C (conditioning by kriging; Rue and Held, 2005, section 2.3.3). So the stage's z and its
# dense columns are projected off the normals. The part of z along them is an auxiliary standard
# normal variable, on which x does not depend.

from libc.math cimport log, sqrt
from libc.string cimport memcpy, memset

from bayesreg._kernels.linalg cimport dot
from bayesreg._kernels.simd.transport_sparse cimport (
    Pattern, factorize_sparse, solve_forward_columns
)


cdef struct Field:
    Pattern pattern
    Py_ssize_t copy_count, component_count
    Py_ssize_t precision_start  # the index of 1 / sd^2 in `Factor.precisions`
    Py_ssize_t normal_start, value_start  # offsets in `Factor.values`: (copy, size), then L
    const double* prior_values  # the prior precision at sd = 1, laid out as L
    const int* positions  # (copy, copy, level): the index in L of each entry of the stage's panel
    const int* components  # (size,)
    const double* constraints  # (copy, size): C, summed over the components
    double* sums  # (component,), workspace


cdef inline void sum_by_component(
    const Field* field, const double* x, const double* y
) noexcept nogil:
    cdef Py_ssize_t i, component = 0
    cdef double total = 0
    memset(field.sums, 0, field.component_count * sizeof(double))
    for i in range(field.pattern.size):
        if field.components[i] != component:
            field.sums[component] += total
            component, total = field.components[i], 0
        total += x[i] * y[i]
    field.sums[component] += total


cdef inline double add_projection(
    const Field* field, const double* values, Py_ssize_t copy_count, double scale, const double* x,
    double* out,
) noexcept nogil:
    # Adds `scale` times the projection of x on the normals of the first `copy_count` copies to
    # `out`, which may be x or NULL. Returns the projection's squared norm.
    cdef Py_ssize_t copy, i, n = field.pattern.size
    cdef const double* normal
    cdef double total = 0
    for copy in range(copy_count):
        normal = values + field.normal_start + copy * n
        sum_by_component(field, normal, x)
        total += dot(field.component_count, field.sums, field.sums)
        for i in range(n if out else 0):
            out[i] += scale * field.sums[field.components[i]] * normal[i]
    return total


cdef inline void remove_projection(
    const Field* field, const double* values, double* x
) noexcept nogil:
    add_projection(field, values, field.copy_count, -1, x, x)


cdef inline double factorize_field(
    const Field* field, const double* precisions, Py_ssize_t order, double* panel, double* values
) noexcept nogil:
    # As `factorize_stage`, for a panel with `order` dense columns. Its own columns are only read.
    cdef Py_ssize_t c, i, width = field.copy_count, n = field.pattern.size
    cdef double* factor = values + field.value_start
    cdef double* normal = values + field.normal_start
    cdef double total, precision = precisions[field.precision_start]
    for i in range(field.pattern.value_count):
        factor[i] = precision * field.prior_values[i]
    for c in range(width):
        for i in range(c * n, c * n + (c + 1) * (n // width)):
            factor[field.positions[i]] += panel[i]
    total = factorize_sparse(&field.pattern, factor)
    memcpy(panel, field.constraints, width * n * sizeof(double))
    solve_forward_columns(&field.pattern, factor, width + order, panel)
    for c in range(width):  # Gram-Schmidt, in each component
        add_projection(field, values, c, -1, panel + c * n, panel + c * n)
        sum_by_component(field, panel + c * n, panel + c * n)
        for i in range(field.component_count):
            total += 0.5 * log(field.sums[i])
            field.sums[i] = 1 / sqrt(field.sums[i])
        for i in range(n):
            normal[c * n + i] = panel[c * n + i] * field.sums[field.components[i]]
    for c in range(width, width + order):
        remove_projection(field, values, panel + c * n)
    return total
