# Moments of each row's log density for the information criteria, accumulated over tiles of draws.

from libc.math cimport INFINITY

from bayesreg._kernels.simd.vectormath cimport exp_negative, fast_exp_negative, log


cdef enum:
    MAX_MOMENT_ROWS = 256
    STRIP_ROWS = 32


cdef struct RowMoments:
    Py_ssize_t n_rows, n_draws
    double[MAX_MOMENT_ROWS] origin  # the first draw's value: sums around it don't cancel
    double[MAX_MOMENT_ROWS] total
    double[MAX_MOMENT_ROWS] squares
    double[MAX_MOMENT_ROWS] maximum
    double[MAX_MOMENT_ROWS] density  # the sum of exp(value - maximum)


cdef inline void start_moments(RowMoments* moments, Py_ssize_t n_rows) noexcept nogil:
    cdef Py_ssize_t i
    moments.n_rows, moments.n_draws = n_rows, 0
    for i in range(n_rows):
        moments.total[i] = moments.squares[i] = moments.density[i] = 0
        moments.maximum[i] = -INFINITY


cdef inline void add_strip(
    RowMoments* moments, Py_ssize_t start, Py_ssize_t width, Py_ssize_t n_draws,
    const double* values, Py_ssize_t ld,
) noexcept nogil:
    cdef Py_ssize_t draw, i
    cdef double[STRIP_ROWS] origin, maximum, total, squares, density
    cdef double value
    values += start
    for i in range(width):
        origin[i] = moments.origin[start + i] if moments.n_draws else values[i]
        maximum[i] = moments.maximum[start + i]
        total[i] = squares[i] = density[i] = 0
    for draw in range(n_draws):
        for i in range(width):
            value = values[draw * ld + i]
            maximum[i] = value if value > maximum[i] else maximum[i]
            total[i] += value - origin[i]
            squares[i] += (value - origin[i]) * (value - origin[i])
    for draw in range(n_draws):
        for i in range(width):
            density[i] += fast_exp_negative(values[draw * ld + i] - maximum[i])
    for i in range(width):
        value = exp_negative(moments.maximum[start + i] - maximum[i])
        moments.density[start + i] = moments.density[start + i] * value + density[i]
        moments.origin[start + i], moments.maximum[start + i] = origin[i], maximum[i]
        moments.total[start + i] += total[i]
        moments.squares[start + i] += squares[i]


cdef inline void add_moments(
    RowMoments* moments, Py_ssize_t n_draws, const double* values, Py_ssize_t ld
) noexcept nogil:
    # `values` is (n_draws, n_rows), with its draws `ld` apart.
    cdef Py_ssize_t strip, n_rows = moments.n_rows
    for strip in range(n_rows // STRIP_ROWS):  # a constant width keeps the sums in registers
        add_strip(moments, strip * STRIP_ROWS, STRIP_ROWS, n_draws, values, ld)
    if n_rows % STRIP_ROWS:
        add_strip(moments, n_rows - n_rows % STRIP_ROWS, n_rows % STRIP_ROWS, n_draws, values, ld)
    moments.n_draws += n_draws


cdef inline void finish_moments(
    const RowMoments* moments, double* out, Py_ssize_t ld
) noexcept nogil:
    # `out` is (3, n_rows): the log of the mean density, and the log density's mean and variance.
    cdef Py_ssize_t i
    cdef double n = moments.n_draws, shift
    for i in range(moments.n_rows):
        shift = moments.total[i] / n
        out[i] = moments.maximum[i] + log(moments.density[i] / n)
        out[ld + i] = moments.origin[i] + shift
        out[2 * ld + i] = (moments.squares[i] - n * shift * shift) / max(n - 1, 1)
