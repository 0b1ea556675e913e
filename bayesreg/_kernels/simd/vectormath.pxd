# Elementary functions with no branches or calls, so that a loop over them vectorises.
# Each is good to a few units in the last place. The polynomials are Chebyshev interpolants.

from libc.math cimport INFINITY, M_LN2, M_LOG2E, fabs
from libc.stdint cimport uint64_t


cdef union Word:
    double value
    uint64_t bits


cdef inline uint64_t to_bits(double value) noexcept nogil:
    cdef Word word
    word.value = value
    return word.bits


cdef inline double from_bits(uint64_t bits) noexcept nogil:
    cdef Word word
    word.bits = bits
    return word.value


cdef inline double exp_in_range(double x) noexcept nogil:
    # For -708 <= x <= 709. x = k log 2 + r; adding 1.5 * 2^52 rounds k into the low bits.
    cdef double shifted = x * M_LOG2E + 6755399441055744.0
    cdef double k = shifted - 6755399441055744.0
    cdef double r = (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10
    cdef double s = r * r
    cdef double even = 2.7620088445409746e-07
    even = even * s + 2.4801521295954376e-05
    even = even * s + 0.0013888888917213717
    even = even * s + 0.04166666666662413
    even = even * s + 0.5000000000000001
    cdef double odd = 2.510038549551032e-08
    odd = odd * s + 2.7557268459997064e-06
    odd = odd * s + 0.00019841269863053618
    odd = odd * s + 0.008333333333330062
    odd = odd * s + 0.16666666666666669
    return from_bits(to_bits(1 + (r + s * (even + r * odd))) + (to_bits(shifted) << 52))


cdef inline double exp_negative(double x) noexcept nogil:
    # For x <= 0. Zero, not a subnormal number, below -708.
    cdef double value = exp_in_range(x)
    return value if x > -708 else 0


cdef inline double fast_exp_negative(double x) noexcept nogil:
    # For x <= 0, to ten digits, which suffices for an average over draws. Clipped at e^-700.
    x = x if x > -700 else -700
    cdef double shifted = x * M_LOG2E + 6755399441055744.0
    cdef double r = x - (shifted - 6755399441055744.0) * M_LN2
    cdef double polynomial = 0.00019890990824673654
    polynomial = polynomial * r + 0.0013933649996309251
    polynomial = polynomial * r + 0.0083333109254809
    polynomial = polynomial * r + 0.041666464925285904
    polynomial = polynomial * r + 0.16666666681623232
    polynomial = polynomial * r + 0.500000001346581
    return from_bits(to_bits(1 + r * (1 + r * polynomial)) + (to_bits(shifted) << 52))


cdef inline double exp(double x) noexcept nogil:
    cdef double value = exp_negative(x)
    return value if x < 709 else INFINITY


cdef inline double log_from_parts(double exponent, double f) noexcept nogil:
    # log(2^exponent (1 + f)) for 1 + f between 1 / sqrt(2) and sqrt(2), as 2 atanh(t).
    cdef double t = f / (2 + f), s = t * t, q = s * s
    cdef double even = 0.14616585424888623
    even = even * q + 0.18182889455674947
    even = even * q + 0.2857142862600327
    even = even * q + 0.666666666666667
    cdef double odd = 0.15331710618210773
    odd = odd * q + 0.22222211130259878
    odd = odd * q + 0.39999999999899444
    return exponent * M_LN2 + t * (2 + s * (even + s * odd))


cdef inline uint64_t center_bits(double x) noexcept nogil:
    # Carries into the exponent exactly when the mantissa is at least sqrt(2).
    return to_bits(x) + 0x00095f619980c433ULL


cdef inline double get_exponent(uint64_t centered) noexcept nogil:
    return from_bits((centered >> 52) | 0x4330000000000000ULL) - (4503599627370496.0 + 1023)


cdef inline double get_mantissa(uint64_t centered) noexcept nogil:
    return from_bits((centered & 0x000fffffffffffffULL) + 0x3fe6a09e667f3bcdULL)


cdef inline double log(double x) noexcept nogil:
    # For positive, finite, normal x.
    cdef uint64_t centered = center_bits(x)
    return log_from_parts(get_exponent(centered), get_mantissa(centered) - 1)


cdef inline double log1p(double x) noexcept nogil:
    # For finite x > -1.
    cdef uint64_t centered = center_bits(1 + x)
    cdef double exponent = get_exponent(centered), f = get_mantissa(centered) - 1
    return log_from_parts(exponent, x if exponent == 0 else f)


cdef inline double log1p_unit(double x) noexcept nogil:
    # For 0 <= x <= 1.
    cdef double halved = 0.5 * x - 0.5
    cdef bint high = x > 0.4142135623730951
    return log_from_parts(1. if high else 0., halved if high else x)


cdef inline double positive_part(double x) noexcept nogil:
    return 0 if x < 0 else x


cdef inline double softplus(double x) noexcept nogil:
    # log(1 + e^x)
    return positive_part(x) + log1p_unit(exp_negative(-fabs(x)))


cdef inline double logistic(double x) noexcept nogil:
    cdef double small = exp_negative(-fabs(x))
    return (small if x < 0 else 1) / (1 + small)
