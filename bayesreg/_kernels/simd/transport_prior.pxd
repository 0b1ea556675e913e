# The prior of a group's effects. Its entries of theta are the cube roots of the q sds, whose
# posterior is closer to normal than that of the logs, then the inverse tanh of the partial
# correlations. Under LKJ those are independent (Lewandowski, Kurowicka and Joe, 2009).

from libc.math cimport INFINITY, cosh, fabs, hypot, log, tanh

from bayesreg._kernels.linalg cimport dot, solve_lower
from bayesreg._kernels.scale_prior cimport ScalePrior, log_prior
from bayesreg._kernels.simd.transport_design cimport FieldPrior, Group
from bayesreg._kernels.simd.vectors cimport add_scaled


cdef inline double compute_cube_root_log_prior(const ScalePrior* prior, double x) noexcept nogil:
    if not 1e-16 < x < 1e16:
        return -INFINITY
    cdef double log_x = log(x)
    return log_prior(prior, 3 * log_x) - log_x


cdef inline double compute_log_total_sd(const Group* group, const double* theta) noexcept nogil:
    # Of a field and the independent effects before it.
    theta += group.theta_start - 1
    return log(hypot(theta[0] * theta[0] * theta[0], theta[1] * theta[1] * theta[1]))


cdef inline double fill_covariance_factor(
    const Group* group, const double* theta, double* out
) noexcept nogil:
    # Writes the lower Cholesky factor (q, q) to `out`, and returns the log prior of theta.
    cdef Py_ssize_t i, j, q = group.q, index = q
    cdef double remainder, sech, value = 0
    theta += group.theta_start
    for i in range(q * q):
        out[i] = 0
    for i in range(q):
        value += compute_cube_root_log_prior(&group.sd_priors[i], theta[i])
        remainder = theta[i] * theta[i] * theta[i]
        for j in range(i if group.concentration else 0):
            if fabs(theta[index]) > 15:  # a correlation within 2e-13 of 1 or -1
                return -INFINITY
            out[i * q + j], sech = remainder * tanh(theta[index]), 1 / cosh(theta[index])
            value += (2 * group.concentration + q - 2 - j) * log(sech)
            remainder *= sech
            index += 1
        out[i * q + i] = remainder
    return value


cdef inline double fill_smooth_precision(
    const Group* group, const double* theta, double* out
) noexcept nogil:
    # As `fill_precision`, with one precision for each component.
    cdef Py_ssize_t k, j, n = group.level_count
    cdef double value = 0, sd
    for j in range(n):
        out[j] = group.penalties[group.sd_count * n + j]
    for k in range(group.sd_count):
        sd = theta[group.theta_start + k]
        value += compute_cube_root_log_prior(&group.sd_priors[k], sd)
        sd *= sd * sd
        add_scaled(n, 1 / (sd * sd), group.penalties + k * n, out)
    for j in range(n if value > -INFINITY else 0):
        value += 0.5 * group.copy_count * log(out[j])
    return value


cdef inline double fill_precision(
    const Group* group, const double* theta, double* out, double* scratch
) noexcept nogil:
    # Writes one level's precision (q, q) to `out`. Returns the log prior of theta, plus the log
    # normalising constant of all the effects.
    cdef Py_ssize_t i, j, q = group.q, rank = group.level_count
    cdef double* inverse = scratch + q * q  # the transposed inverse of the factor
    if group.band_count:
        return fill_smooth_precision(group, theta, out)
    cdef double value = fill_covariance_factor(group, theta, scratch)
    if not value > -INFINITY:
        return -INFINITY
    if group.field:
        rank = group.field.rank
        value += log_prior(group.field.total_sd_prior, compute_log_total_sd(group, theta))
    for i in range(q):
        value -= group.copy_count * rank * log(scratch[i * q + i])
        for j in range(q):
            inverse[i * q + j] = i == j
        solve_lower(q, scratch, inverse + i * q)
        for j in range(i + 1):
            out[i * q + j] = out[j * q + i] = dot(q, inverse + i * q, inverse + j * q)
    return value


cdef inline void multiply_field_precision(
    const FieldPrior* field, Py_ssize_t n, double scale, const double* x, double* out
) noexcept nogil:
    cdef Py_ssize_t i, entry
    cdef double total
    for i in range(n):
        total = 0
        for entry in range(field.row_starts[i], field.row_starts[i + 1]):
            total += field.values[entry] * x[field.column_indices[entry]]
        out[i] = scale * total


cdef inline void fill_prior_gradient(
    const Group* group, const double* precisions, const double* effects, double* out
) noexcept nogil:
    # out = -precision @ effects, for each copy and level.
    cdef Py_ssize_t a, j, i, q = group.q, n = group.level_count
    cdef const double* row
    for a in range(group.copy_count * q):
        row = precisions + group.precision_start + a % q * q
        if group.field:
            multiply_field_precision(group.field, n, -row[0], effects + a * n, out + a * n)
            continue
        if group.band_count:
            for i in range(n):
                out[a * n + i] = -row[i] * effects[a * n + i]
            continue
        for i in range(n):
            out[a * n + i] = -row[0] * effects[(a - a % q) * n + i]
        for j in range(1, q):
            add_scaled(n, -row[j], effects + (a - a % q + j) * n, out + a * n)
