# Special functions for the likelihood families, in the same branch-free style as vectormath.

from bayesreg._kernels.simd.vectormath cimport log, log1p


cdef inline double scaled_normal_tail(double x) noexcept nogil:
    # Phi(-x) exp(x^2 / 2) for x >= 0. Divided by t = 5 / (5 + x) it is smooth on all of [0, 1],
    # and this is its Chebyshev interpolant of degree 21, in powers of 2t - 1.
    cdef double t = 5 / (5 + x), u = 2 * t - 1, s = u * u
    cdef double even = 9.894673339443195e-10
    even = even * s - 1.1423592869969709e-08
    even = even * s + 8.392473244630429e-08
    even = even * s - 5.51461175290049e-07
    even = even * s + 3.3349280810107897e-06
    even = even * s - 1.1874689206000356e-05
    even = even * s - 0.00015957397769884589
    even = even * s + 0.004159013372214366
    even = even * s + 0.03300407323329384
    even = even * s + 0.09906112319401485
    even = even * s + 0.1538386099500125
    cdef double odd = -1.0784200347438742e-10
    odd = odd * s + 1.0405006450053617e-09
    odd = odd * s - 7.248058057834879e-09
    odd = odd * s + 6.632063180589436e-08
    odd = odd * s - 7.956652487096422e-07
    odd = odd * s + 9.952394767640808e-06
    odd = odd * s - 0.00010897977863603805
    odd = odd * s + 0.0005986753499478565
    odd = odd * s + 0.013823727741528489
    odd = odd * s + 0.0627066313342537
    odd = odd * s + 0.13307650057801138
    return t * (even + u * odd)


cdef inline double stirling_error(double inverse) noexcept nogil:
    # log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2, from 1 / x, for x >= 10.
    cdef double s = inverse * inverse
    return inverse * (1 / 12. - s * (1 / 360. - s * (1 / 1260. - s * (
        1 / 1680. - s * (1 / 1188. - s * (691 / 360360.))))))


cdef inline double digamma_error(double inverse) noexcept nogil:
    # log x - digamma(x), from 1 / x, for x >= 10.
    cdef double s = inverse * inverse
    return 0.5 * inverse + s * (1 / 12. - s * (1 / 120. - s * (1 / 252. - s * (
        1 / 240. - s * (1 / 132. - s * (691 / 32760.))))))


cdef inline double rising_five(double x) noexcept nogil:
    return x * (x + 1) * ((x + 2) * (x + 3)) * (x + 4)


cdef inline double reciprocal_sum(double x) noexcept nogil:
    return (2 * x + 4) * (1 / (x * (x + 4)) + 1 / ((x + 1) * (x + 3))) + 1 / (x + 2)


cdef inline double log_rising(double r, double y) noexcept nogil:
    # log Gamma(r + y) - log Gamma(r), with no cancellation when r is huge. A small r is first
    # moved up by ten, into the range of Stirling's series.
    cdef bint small = r < 10
    cdef double a = r + 10 if small else r, b = a + y
    cdef double correction = log(
        rising_five(r + y) * rising_five(r + y + 5) / (rising_five(r) * rising_five(r + 5))
    )
    return (
        (a - 0.5) * log1p(y / a) + y * (log(b) - 1) + stirling_error(1 / b) - stirling_error(1 / a)
        - (correction if small else 0)
    )


cdef inline double log_rising_derivative(double r, double y) noexcept nogil:
    # digamma(r + y) - digamma(r)
    cdef bint small = r < 10
    cdef double a = r + 10 if small else r
    cdef double correction = (
        reciprocal_sum(r) + reciprocal_sum(r + 5)
        - reciprocal_sum(r + y) - reciprocal_sum(r + y + 5)
    )
    return (
        log1p(y / a) + (digamma_error(1 / a) - digamma_error(1 / (a + y)))
        + (correction if small else 0)
    )
