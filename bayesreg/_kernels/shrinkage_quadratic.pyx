"""Updates of shrinkage scales and their coefficients, given a quadratic log-likelihood."""

import numpy as np

from bayesreg._kernels.random cimport get_bitgen
from bayesreg._kernels.shrinkage_mixture cimport ScaleMixture
from bayesreg._kernels.transport_shrinkage cimport CachedQuadratic


def update_scales(
    list mixtures, generator, grams, gradients, double[:, ::1] coefs, Py_ssize_t sweep_count
):
    """Updates each chain's mixture and `coefs`, at which the log-likelihood has these `gradients`.

    Its Hessians are `-grams`. Returns the coefficients' prior precisions, and the recorded scales.
    """
    cdef ScaleMixture mixture = mixtures[0]
    cdef CachedQuadratic likelihood = CachedQuadratic(grams[0])
    cdef const double[:, :, ::1] hessians = grams
    cdef double[:, ::1] derivatives = gradients.copy(), precisions = np.empty_like(gradients)
    cdef double[:, ::1] scales = np.empty((len(mixtures), mixture.n_recorded + 1))
    cdef Py_ssize_t chain, i
    likelihood.multiplier = 1
    for chain, mixture in enumerate(mixtures):
        likelihood.gram, likelihood.gradient = hessians[chain], derivatives[chain]
        mixture.attach(get_bitgen(generator), likelihood, &coefs[chain, 0])
        with nogil:
            for _ in range(sweep_count):
                mixture.sweep()
            for i in range(mixture.size):
                precisions[chain, i] = mixture.get_precision(i)
            mixture.record(&scales[chain, 0])
    return precisions.base, scales.base[:, :mixture.n_recorded]
