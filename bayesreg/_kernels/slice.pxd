# Slice sampling on a line, by stepping out and shrinking (Neal, 2003, figures 3 and 5).

from bayesreg._kernels.random cimport bitgen_t, exponential, uniform

ctypedef double (*LineLogDensity)(void* context, double x) noexcept nogil


cdef inline double slice_step(
    bitgen_t* rng, LineLogDensity log_density, void* context, double x, double* value, double width
) noexcept nogil:
    # Returns the next x. `value` holds the log density at x, before and after.
    cdef double threshold = value[0] - exponential(rng)
    cdef double low = x - width * uniform(rng), high = low + width, proposal, proposed
    cdef int left = <int> (64 * uniform(rng)), right = 63 - left
    while left > 0 and log_density(context, low) > threshold:
        low -= width
        left -= 1
    while right > 0 and log_density(context, high) > threshold:
        high += width
        right -= 1
    for _ in range(200):  # by then the interval has shrunk onto x
        proposal = low + (high - low) * uniform(rng)
        proposed = log_density(context, proposal)
        if proposed > threshold:
            value[0] = proposed
            return proposal
        if proposal < x:
            low = proposal
        else:
            high = proposal
    return x
