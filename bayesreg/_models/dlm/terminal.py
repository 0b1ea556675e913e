"""What a dynamic linear model keeps of its training data in order to forecast."""

from dataclasses import dataclass, replace

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._inputs.saved import serializable

MAX_UNPACKED_BYTES = 2**20  # a smaller state is not worth the rounding error


@serializable
@dataclass(frozen=True)
class TerminalState:
    """The states in the period after the last, and the constant harmonics."""

    states: ndarray | None  # (draw, state): continues each draw's paths; None if not yet drawn
    means: ndarray  # (draw, state): the filter's forecast, given the draw's parameters
    # Its covariance without `unobserved_directions`: (draw, state, state), or as `pack` leaves it.
    covs: ndarray
    unobserved_directions: ndarray  # (state, state): the part of the prior that no period observed
    harmonic_coefs: ndarray  # (draw, constant harmonic)

    def draw_intercepts(self, rng: Generator) -> ndarray:
        """The filter's last estimate of a fixed intercept is its posterior."""
        unobserved = self.unobserved_directions[:, 0]
        variances = np.maximum(self.covs[:, 0, 0], 0) + unobserved @ unobserved
        return rng.normal(self.means[:, 0], np.sqrt(variances))

    def pack(self) -> TerminalState:
        """Round to float32, with a triangular factor for each covariance, which stays valid."""
        if (
            self.covs.ndim == 2
            or self.covs.nbytes + self.harmonic_coefs.nbytes < MAX_UNPACKED_BYTES
        ):
            return self
        sds = np.sqrt(np.abs(self.covs.diagonal(axis1=1, axis2=2)) + 1e-300)[:, None]
        eigenvalues, axes = np.linalg.eigh(self.covs / sds / sds.mT)
        factors = np.sqrt(np.maximum(eigenvalues, 0))[..., None] * axes.mT * sds
        triangles = np.linalg.qr(factors, mode="r")[:, *np.triu_indices(sds.shape[2])]
        covs, coefs = (np.array(x, np.float32, order="C") for x in (triangles, self.harmonic_coefs))
        return replace(self, covs=covs, harmonic_coefs=coefs)

    def unpack_covs(self) -> ndarray:
        if self.covs.ndim == 3:
            return self.covs
        draw_count, state_count = self.means.shape
        factors = np.zeros((draw_count, state_count, state_count))
        factors[:, *np.triu_indices(state_count)] = self.covs
        return factors.mT @ factors
