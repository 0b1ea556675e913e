"""Slice sampling, for densities without a usable gradient."""

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import CompiledChains
from bayesreg._inference.density import Density, compute_conditional_sd
from bayesreg._inference.nuts import estimate_covariance_factor
from bayesreg._kernels.lapack import factorize_qr
from bayesreg._kernels.slice import SliceChain

MAX_WARM_UP_WINDOWS = 20
MAX_WHITENED_SD = 3  # warm-up ends when the draws' sd is below this in every whitened direction


class SliceChains(CompiledChains):
    """Slice sampling along the whitened axes and, for flat regions, along each coordinate."""

    max_thinning = 32

    def __init__(
        self, density: Density, starts: ndarray, factor: ndarray, context: SamplerContext
    ) -> None:
        self.factor = factor
        self.slice_chains = [
            SliceChain(rng, density.build_target(), start, self._compute_directions())
            for rng, start in zip(context.chain_rngs, starts, strict=True)
        ]
        super().__init__(self.slice_chains, context, sampler_name="slice", warm_up=25)
        # A mode in the neck of a funnel gives tiny steps, so adapt until the chains have left it.
        for _ in range(MAX_WARM_UP_WINDOWS):
            states = self.run(100, 1)
            points = (states - states.mean(axis=(0, 1))).reshape(-1, len(factor))
            if np.linalg.solve(self.factor, points.T).std(axis=1).max() < MAX_WHITENED_SD:
                break
            rows = np.vstack([points / len(points) ** 0.5, self.factor.T])
            self._set_factor(factorize_qr(rows).T)
        self.adapt(states)

    def _compute_directions(self) -> ndarray:
        conditional_sd = compute_conditional_sd(self.factor)
        return np.ascontiguousarray(np.vstack([self.factor.T, np.diag(conditional_sd)]))

    def adapt(self, states: ndarray) -> None:
        self._set_factor(estimate_covariance_factor(self.factor, states))

    def _set_factor(self, factor: ndarray) -> None:
        self.factor = factor
        for chain in self.slice_chains:
            chain.directions = self._compute_directions()
