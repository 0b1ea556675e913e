# Elementwise updates of vectors, inlined so that each instruction set vectorises them.

cdef inline void add_scaled(Py_ssize_t n, double a, const double* x, double* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] += a * x[i]


cdef inline void add_product(
    Py_ssize_t n, double sign, const double* x, const double* y, double* out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] += sign * x[i] * y[i]
