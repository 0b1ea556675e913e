# Random variates from a NumPy Generator. The caller keeps the Generator alive, and no
# two threads share one.

from cpython.pycapsule cimport PyCapsule_GetPointer


cdef extern from "numpy/random/distributions.h" nogil:
    ctypedef struct bitgen_t:
        pass

    double uniform "random_standard_uniform"(bitgen_t* rng)  # in [0, 1)
    double normal "random_standard_normal"(bitgen_t* rng)
    double exponential "random_standard_exponential"(bitgen_t* rng)
    double gamma "random_standard_gamma"(bitgen_t* rng, double shape)  # rate 1
    double chisquare "random_chisquare"(bitgen_t* rng, double df)
    double inverse_gaussian "random_wald"(bitgen_t* rng, double mean, double shape)
    void fill_normal "random_standard_normal_fill"(bitgen_t* rng, Py_ssize_t n, double* out)


cdef inline bitgen_t* get_bitgen(generator) except NULL:
    return <bitgen_t*> PyCapsule_GetPointer(generator.bit_generator.capsule, "BitGenerator")
