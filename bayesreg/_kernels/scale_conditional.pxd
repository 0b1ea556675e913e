# The update of a scale, such as a noise sd, given normal residuals.

from bayesreg._kernels.random cimport bitgen_t
from bayesreg._kernels.scale_prior cimport ScalePrior, log_prior
from bayesreg._kernels.slice cimport slice_step


cdef inline double scale_log_density(void* conditional, double log_scale) noexcept nogil:
    return log_prior(<const ScalePrior*> conditional, log_scale)


cdef inline double draw_log_scale(
    bitgen_t* rng, ScalePrior prior, double n_rows, double rss, double log_scale, double width
) noexcept nogil:
    # One slice step from `log_scale`. The likelihood only changes two of the prior's coefficients.
    prior.power -= n_rows
    prior.inverse_quadratic += 0.5 * rss
    cdef double value = log_prior(&prior, log_scale)
    return slice_step(rng, scale_log_density, &prior, log_scale, &value, width)
