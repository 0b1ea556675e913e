# The normal model with group effects, from each group's sufficient statistics.
#
#     y = A b + Z L v + sigma e,    v ~ Normal(0, I) in each group,    cov(L v) = L L'
#
# With Z = Q R in a group and T = Q' [A, y], integrating v out leaves
#
#     T (-b, 1) ~ Normal(0, sigma^2 U U'),    U U' = I + K K',    K = R L / sigma.
#
# The variances are held as `theta`: the q log sds, the inverse tanh of the partial correlations,
# and log sigma if it is unknown. Groups are the last axis of every array, so that loops vectorise.

from libc cimport math

from bayesreg._kernels.linalg cimport cholesky, dot, gemm, solve_lower_transposed
from bayesreg._kernels.scale_prior cimport ScalePrior, log_prior
from bayesreg._kernels.simd.vectormath cimport log
from bayesreg._kernels.simd.vectors cimport add_product, add_scaled


cdef struct GroupStatistics:
    Py_ssize_t count, q, d, n_theta
    double n_rows  # zero if sigma is fixed at one
    double concentration
    const double* R  # (q, q, count), upper triangular
    const double* T  # (d + 1, q, count)
    const double* within  # (d + 1, d + 1): the cross-products of [A, y]'s residuals on Z
    const double* prior  # (d + 1, d + 1): those of b's prior, as rows of data
    const ScalePrior* scale_priors  # for the q sds, then sigma
    const double* log_scales  # added to theta, for the priors' original scale
    # `set_variances` fills in the rest.
    double sigma
    double log_prior  # of theta
    double log_det  # of all the U
    double* L  # (q, q), lower triangular
    double* K  # (q, q, count)
    double* U  # (q, q, count), lower triangular, with the reciprocals of its diagonal
    double* S  # (d + 1, q, count): U^-1 T
    double* M  # (d + 1, d + 1): the Cholesky factor of b's precision, bordered by the data
    double* basis  # (q, 2 q, count): U^-1 [K, I]
    double* work  # (2, q, count)
    double* ones  # (count,)


cdef inline double* get_pointer(array) except NULL:
    if not array.flags.c_contiguous:
        raise ValueError("The kernels need C-ordered arrays.")
    cdef const double[::1] flat = array.reshape(-1)
    return <double*> &flat[0]


cdef inline object bind_model(GroupStatistics* groups, model):
    # Points `groups` at a `NormalGroupModel`. The caller keeps the result, which owns the memory.
    groups.d, groups.q, groups.count = model.T.shape
    groups.d -= 1
    groups.n_theta, groups.n_rows = model.dim, model.observation_count
    groups.concentration = model.concentration
    inputs = R, T, within, prior, priors, log_scales = (
        model.R, model.T, model.within, model.prior, model.scale_priors, model.log_scales
    )
    groups.R, groups.T, groups.log_scales = get_pointer(R), get_pointer(T), get_pointer(log_scales)
    groups.within, groups.prior = get_pointer(within), get_pointer(prior)
    groups.scale_priors = <const ScalePrior*> get_pointer(priors)
    scratch = L, K, U, S, M, basis, work, ones = model.allocate_workspace()
    groups.L, groups.K = get_pointer(L), get_pointer(K)
    groups.U, groups.S = get_pointer(U), get_pointer(S)
    groups.M, groups.work, groups.ones = get_pointer(M), get_pointer(work), get_pointer(ones)
    groups.basis = get_pointer(basis)
    return inputs, scratch


cdef inline void set_scaled(Py_ssize_t n, double a, const double* x, double* out) noexcept nogil:
    cdef Py_ssize_t g
    for g in range(n):
        out[g] = a * x[g]


cdef inline void multiply(
    Py_ssize_t n, const double* x, const double* y, double* out
) noexcept nogil:
    cdef Py_ssize_t g
    for g in range(n):
        out[g] = x[g] * y[g]


cdef inline void multiply_K(
    const GroupStatistics* groups, const double* x, double* out
) noexcept nogil:
    cdef Py_ssize_t i, j, q = groups.q, n = groups.count
    for i in range(q):
        multiply(n, groups.K + i * q * n, x, out + i * n)
        for j in range(1, q):
            add_product(n, 1, groups.K + (i * q + j) * n, x + j * n, out + i * n)


cdef inline void solve_U(
    const GroupStatistics* groups, const double* x, double* out
) noexcept nogil:
    cdef Py_ssize_t i, j, q = groups.q, n = groups.count
    multiply(n, groups.U, x, out)
    for i in range(1, q):
        set_scaled(n, 1, x + i * n, out + i * n)
        for j in range(i):
            add_product(n, -1, groups.U + (i * q + j) * n, out + j * n, out + i * n)
        multiply(n, groups.U + (i * q + i) * n, out + i * n, out + i * n)


cdef inline void set_cov_factor(GroupStatistics* groups, const double* theta) noexcept nogil:
    # L, sigma and the prior. Under LKJ the partial correlations are independent, with symmetric
    # beta distributions (Lewandowski, Kurowicka and Joe, 2009).
    cdef Py_ssize_t i, j, q = groups.q, index = q
    cdef double remainder, sech
    groups.log_prior, groups.sigma = 0, 1
    for i in range(q):
        groups.log_prior += log_prior(&groups.scale_priors[i], theta[i] + groups.log_scales[i])
        remainder = math.exp(theta[i])
        for j in range(i):
            groups.L[i * q + j] = remainder * math.tanh(theta[index])
            sech = 1 / math.cosh(theta[index])
            groups.log_prior += (2 * groups.concentration + q - 2 - j) * math.log(sech)
            remainder *= sech
            index += 1
        groups.L[i * q + i] = remainder
    if groups.n_rows:
        groups.log_prior += log_prior(&groups.scale_priors[q], theta[index] + groups.log_scales[q])
        groups.sigma = math.exp(theta[index])


cdef inline void set_K(GroupStatistics* groups) noexcept nogil:
    cdef Py_ssize_t i, j, k, q = groups.q, n = groups.count
    cdef double* entry
    for i in range(q):
        for j in range(q):
            entry, k = groups.K + (i * q + j) * n, q - 1
            set_scaled(n, groups.L[k * q + j] / groups.sigma, groups.R + (i * q + k) * n, entry)
            for k in range(max(i, j), q - 1):
                add_scaled(n, groups.L[k * q + j] / groups.sigma, groups.R + (i * q + k) * n, entry)


cdef inline void factorize_groups(GroupStatistics* groups) noexcept nogil:
    # Gram-Schmidt on the rows of [K, I]. Forming I + K K' would round the I away if K is large.
    cdef Py_ssize_t g, i, j, k, q = groups.q, n = groups.count
    cdef double* logs = groups.work
    cdef double* row
    cdef double* previous
    cdef double* entry
    groups.log_det = 0
    for i in range(q):
        row = groups.basis + 2 * i * q * n
        set_scaled(q * n, 1, groups.K + i * q * n, row)
        for k in range(i + 1):
            set_scaled(n, k == i, groups.ones, row + (q + k) * n)
        for j in range(i + 1):
            previous, entry = groups.basis + 2 * j * q * n, groups.U + (i * q + j) * n
            multiply(n, row, previous, entry)
            for k in range(1, q + j + 1):
                add_product(n, 1, row + k * n, previous + k * n, entry)
            for k in range(q + j + 1 if j < i else 0):
                add_product(n, -1, entry, previous + k * n, row + k * n)
        for g in range(n):
            logs[g] = log(entry[g]) if entry[g] < 1e300 else math.INFINITY
            entry[g] = 1 / math.sqrt(entry[g])
        groups.log_det += 0.5 * dot(n, logs, groups.ones)
        for k in range(q + i + 1 if i < q - 1 else 0):
            multiply(n, entry, row + k * n, row + k * n)


cdef inline double set_variances(GroupStatistics* groups, const double* theta) noexcept nogil:
    # Returns the log posterior density of theta, with b and v integrated out.
    cdef Py_ssize_t i, j, d = groups.d, m = d + 1, size = groups.q * groups.count
    cdef double* M = groups.M
    cdef double value, precision, product = 1
    set_cov_factor(groups, theta)
    set_K(groups)
    factorize_groups(groups)
    for i in range(m):
        solve_U(groups, groups.T + i * size, groups.S + i * size)
    if m > 8:
        gemm(False, True, m, m, size, groups.S, size, groups.S, size, 0, M, m)
    precision = 1 / (groups.sigma * groups.sigma)
    for i in range(m):
        for j in range(i + 1):
            value = M[i * m + j] if m > 8 else dot(size, groups.S + i * size, groups.S + j * size)
            M[i * m + j] = groups.prior[i * m + j] + (groups.within[i * m + j] + value) * precision
    M[m * m - 1] += 1  # a constant in the density, which keeps an exact fit's pivot positive
    if cholesky(m, M):
        return -math.INFINITY
    value = groups.log_prior - groups.log_det - 0.5 * M[m * m - 1] * M[m * m - 1]
    for i in range(d):
        product *= M[i * m + i]
        if i == d - 1 or not 1e-100 < product < 1e100:
            value -= math.log(product)
            product = 1
    return value - groups.n_rows * theta[groups.n_theta - 1]


cdef inline void solve_coefficients(
    const GroupStatistics* groups, const double* w, double* b
) noexcept nogil:
    # Standard normal w give b its distribution given theta. b has length d + 1, and
    # ends in -1.
    cdef Py_ssize_t i, d = groups.d
    for i in range(d):
        b[i] = w[i]
    b[d] = -groups.M[d * (d + 1) + d]
    solve_lower_transposed(d + 1, groups.M, b)


cdef inline void solve_effects(
    const GroupStatistics* groups, const double* b, const double* z, double* v
) noexcept nogil:
    # Standard normal z (q, count) give v its distribution given theta and b, through the square
    # root of Andrews (1968), whose determinant is 1 / det U:
    #     v = z + K' U'^-1 (S (-b, 1) / sigma - (U + I)^-1 K z)
    cdef Py_ssize_t g, i, j, q = groups.q, n = groups.count
    cdef double* x = groups.work
    cdef const double* diagonal
    multiply_K(groups, z, x)
    for i in range(q):
        for j in range(i):
            add_product(n, 1, groups.U + (i * q + j) * n, x + j * n, x + i * n)
        diagonal = groups.U + (i * q + i) * n
        for g in range(n):
            x[i * n + g] *= -diagonal[g] / (1 + diagonal[g])
    for i in range(groups.d + 1):
        add_scaled(q * n, -b[i] / groups.sigma, groups.S + i * q * n, x)
    set_scaled(q * n, 1, z, v)
    for i in range(q - 1, -1, -1):
        multiply(n, groups.U + (i * q + i) * n, x + i * n, x + i * n)
        for j in range(i):
            add_product(n, -1, groups.U + (i * q + j) * n, x + i * n, x + j * n)
        for j in range(q):
            add_product(n, 1, groups.K + (i * q + j) * n, x + i * n, v + j * n)


cdef inline void multiply_effects(
    const GroupStatistics* groups, const double* matrix, const double* x, double* out
) noexcept nogil:
    # out = matrix (q, q) @ x (q, count)
    cdef Py_ssize_t i, j, q = groups.q, n = groups.count
    for i in range(q):
        set_scaled(n, matrix[i * q], x, out + i * n)
        for j in range(1, q):
            add_scaled(n, matrix[i * q + j], x + j * n, out + i * n)
