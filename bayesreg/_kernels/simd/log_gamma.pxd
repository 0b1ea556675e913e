# The pieces of gamma densities, in forms that do not cancel when the shape is huge.

from libc.math cimport fabs
from libc.stdint cimport uint64_t

from bayesreg._kernels.family cimport TILE_ROWS
from bayesreg._kernels.simd.special cimport (
    digamma_error, log_rising, reciprocal_sum, rising_five, stirling_error
)
from bayesreg._kernels.simd.vectormath cimport log, to_bits


cdef inline double compute_half_deviance(double r, double exp_r) noexcept nogil:
    # e^r - 1 - r, by its Taylor series near zero.
    cdef double series = 1 / 2. + r * (1 / 6. + r * (1 / 24. + r * (1 / 120. + r * (1 / 720.))))
    return r * r * series if fabs(r) < 0.01 else exp_r - 1 - r


cdef inline double compute_stirling_remainder(double x, double log_x) noexcept nogil:
    # `stirling_error` for any x > 0. A small x is moved up by ten, into the range of the series.
    cdef bint small = x < 10
    cdef double shifted = x + 10 if small else x
    cdef double rising = (x + 1) * (x + 2) * ((x + 3) * (x + 4)) * rising_five(x + 5)
    cdef double correction = (x + 9.5) * log(shifted) - (x + 0.5) * log_x - 10 - log(rising)
    return stirling_error(1 / shifted) + (correction if small else 0)


cdef inline double differentiate_stirling_remainder(double x, double log_x) noexcept nogil:
    # By log x, for x > 1e-300.
    cdef bint small = x < 10
    cdef double shifted = x + 10 if small else x
    cdef double correction = log(shifted) - log_x - reciprocal_sum(x) - reciprocal_sum(x + 5)
    return 0.5 - x * (digamma_error(1 / shifted) - (correction if small else 0))


cdef inline void fill_log_rising(
    Py_ssize_t n, const double* y, double shape, double* out
) noexcept nogil:
    # Small integer counts repeat, so use a lookup table when it is shorter than `y`.
    cdef double[TILE_ROWS] table
    cdef Py_ssize_t i
    cdef uint64_t count_bits = 0, fraction_bits = 0
    cdef double rounded
    cdef int count
    for i in range(n):
        rounded = y[i] + 4503599627370496.0  # 2^52: the count is now the low bits
        count_bits |= to_bits(rounded)
        fraction_bits |= to_bits(rounded - 4503599627370496.0 - y[i])
    count_bits = (count_bits ^ to_bits(4503599627370496.0)) | 7  # no count exceeds this
    if fraction_bits or count_bits >= <uint64_t> n // 2:
        for i in range(n):
            out[i] = log_rising(shape, y[i])
        return
    for count in range(<int> count_bits + 1):
        table[count] = log_rising(shape, count)
    for i in range(n):
        out[i] = table[<int> y[i]]
