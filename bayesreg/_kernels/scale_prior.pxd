# Every prior on a positive x, as an unnormalised density of u = log x (Jacobian included):
#
#     power * u - quadratic * log(1 + cauchy * x^2) / cauchy - linear * x - inverse_quadratic / x^2
#
# The second term is that of a t distribution. If `cauchy` is zero it is the limit, quadratic * x^2.
# A row of five doubles, as a `PositivePrior` gives it, can be cast to this struct.

from libc.math cimport exp, fmax, fmin, log1p


cdef struct ScalePrior:
    double power
    double quadratic
    double linear
    double inverse_quadratic
    double cauchy


cdef inline double log_prior(const ScalePrior* prior, double u) noexcept nogil:
    # Past |u| = 300 squares overflow. There x is clipped, and a quadratic penalty gives a gradient
    # that points back into the range.
    cdef double clipped = fmin(fmax(u, -300), 300), x = exp(clipped)
    cdef double quadratic = 0 if prior.cauchy else prior.quadratic
    cdef double value = (
        prior.power * u - (quadratic * x + prior.linear) * x
        - prior.inverse_quadratic / (x * x) - (u - clipped) * (u - clipped)
    )
    if prior.cauchy:
        value -= prior.quadratic / prior.cauchy * log1p(prior.cauchy * x * x)
    return value


cdef inline double log_prior_gradient(const ScalePrior* prior, double u) noexcept nogil:
    cdef double clipped = fmin(fmax(u, -300), 300), x = exp(clipped)
    return (
        prior.power - (2 * prior.quadratic * x / (1 + prior.cauchy * x * x) + prior.linear) * x
        + 2 * prior.inverse_quadratic / (x * x) - 2 * (u - clipped)
    )
