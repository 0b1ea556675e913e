# SIMD lanes: one number for each of several draws, and normal variates for them.

from libc.math cimport M_PI_2, sqrt
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from bayesreg._kernels.simd.vectormath cimport from_bits, log


cdef enum:
    N_LANES = 32


cdef struct Single:
    double[1] x


cdef struct Batch:
    double[N_LANES] x


ctypedef fused Lanes:
    Single
    Batch


cdef inline Py_ssize_t count_lanes(const Lanes* lanes) noexcept nogil:
    return sizeof(lanes[0]) // sizeof(double)


cdef inline void fill(Lanes* out, double value) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count_lanes(out)):
        out.x[k] = value


cdef inline void add_scaled(Lanes* out, double factor, const Lanes* a) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count_lanes(out)):
        out.x[k] += factor * a.x[k]


cdef inline void add_product(
    Lanes* out, double factor, const Lanes* a, const Lanes* b
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count_lanes(out)):
        out.x[k] += factor * a.x[k] * b.x[k]


cdef inline void combine_lanes(
    Lanes* out, Py_ssize_t n, const double* factors, const Lanes* terms
) noexcept nogil:
    # out = the sum of factors[i] * terms[i]
    cdef Py_ssize_t i
    cdef Lanes total
    fill(&total, 0)
    for i in range(n):
        add_scaled(&total, factors[i], &terms[i])
    out[0] = total


cdef inline void dot_lanes(Lanes* out, Py_ssize_t n, const Lanes* a, const Lanes* b) noexcept nogil:
    cdef Py_ssize_t i
    cdef Lanes total
    fill(&total, 0)
    for i in range(n):
        add_product(&total, 1, &a[i], &b[i])
    out[0] = total


cdef struct LaneRngs:
    # NumPy's SFC64 generator, once for each lane. Any random words make a seed.
    uint64_t[N_LANES] a
    uint64_t[N_LANES] b
    uint64_t[N_LANES] c
    uint64_t[N_LANES] counter


cdef inline int seed_rngs(LaneRngs* rngs, generator) except -1:
    seed = generator.bit_generator.random_raw(sizeof(LaneRngs) // 8).tobytes()
    memcpy(rngs, <const char*> seed, sizeof(LaneRngs))
    return 0


cdef inline double next_uniform(LaneRngs* rngs, Py_ssize_t k) noexcept nogil:
    # In (0, 1].
    cdef uint64_t b = rngs.b[k], c = rngs.c[k]
    cdef uint64_t word = rngs.a[k] + b + rngs.counter[k]
    rngs.counter[k] += 1
    rngs.a[k] = b ^ (b >> 11)
    rngs.b[k] = c + (c << 3)
    rngs.c[k] = ((c << 24) | (c >> 40)) + word
    return 2 - from_bits((word >> 12) | 0x3ff0000000000000ULL)


cdef inline void fill_normal_pairs(LaneRngs* rngs, Py_ssize_t n, Batch* out) noexcept nogil:
    # Fills 2 n batches by Box and Muller's method, which has no branch and so vectorises.
    cdef Py_ssize_t i, k
    cdef LaneRngs local = rngs[0]
    cdef Batch radius, angle
    cdef double a, s, sine, cosine
    for i in range(n):
        for k in range(N_LANES):
            radius.x[k] = sqrt(-2 * log(next_uniform(&local, k)))
            angle.x[k] = M_PI_2 * (next_uniform(&local, k) - 0.5)
        for k in range(N_LANES):
            a = angle.x[k]  # a quarter of the angle, where the series are short
            s = a * a
            sine = a - a * s * (1 / 6. - s * (1 / 120. - s * (1 / 5040. - s * (
                1 / 362880. - s * (1 / 39916800. - s * (1 / 6227020800.))))))
            cosine = 1 - s * (1 / 2. - s * (1 / 24. - s * (1 / 720. - s * (1 / 40320. - s * (
                1 / 3628800. - s * (1 / 479001600. - s * (1 / 87178291200.)))))))
            sine, cosine = 2 * sine * cosine, 1 - 2 * sine * sine
            out[2 * i].x[k] = radius.x[k] * 2 * sine * cosine
            out[2 * i + 1].x[k] = radius.x[k] * (1 - 2 * sine * sine)
    rngs[0] = local
