"""Metropolis-within-Gibbs that moves each coordinate along its profile.

A proposal redraws a few coordinates from their approximate marginals, and shifts the others along
the profile paths. That shear preserves volume, and reaches a boundary mode in one step.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import Sampler
from bayesreg._inference.density import Density

MIN_SUBCHAINS = 32  # one batch of the vectorised Kalman filter
WARM_UP_SWEEPS = 30
MAX_BLOCKS = 28  # density evaluations per sweep, before rounding up
MIN_COUPLED_SHIFT = 1.0  # of another coordinate, along the profile's central 3 sds on each side
UNCOUPLED_BLOCK_SIZE = 3
PROPOSAL_DF = 4
# Of a shear, and independently of a random walk, which mixes even if the marginals are inaccurate.
MOVE_PROBABILITIES = np.array([0.6, 0.1])[:, None, None]


class ProfileMetropolis(Sampler):
    """Samples a ``density`` whose marginals are approximately standard normal.

    ``paths[j, i]`` is the profile's point at which coordinate j equals ``knots[i]``, which are
    evenly spaced. Each reported chain concatenates several independent subchains.
    """

    max_thinning = 64

    def __init__(
        self, density: Density, knots: ndarray, paths: ndarray, context: SamplerContext
    ) -> None:
        self.density, self.knots, self.paths, self.context = density, knots, paths, context
        # Only a coupled coordinate can lead to a boundary mode, so only it needs its own block.
        shifts = np.abs(paths[:, abs(knots) <= 3] - paths[:, [len(knots) // 2]]).max(axis=1)
        is_coupled = (shifts * (1 - np.eye(density.dim))).max(axis=1) > MIN_COUPLED_SHIFT
        self.groups = np.flatnonzero(is_coupled), np.flatnonzero(~is_coupled)
        counts = np.array([is_coupled.sum(), (~is_coupled).sum() / UNCOUPLED_BLOCK_SIZE])
        self.block_counts = np.ceil(counts * min(MAX_BLOCKS / counts.sum(), 1)).astype(int)
        self.subchains_per_chain = max(MIN_SUBCHAINS // context.n_chains, 1)
        self.points = np.zeros((self.subchains_per_chain * context.n_chains, density.dim))
        self.log_densities = np.fmax(density.compute_log_densities(self.points), -np.inf)
        self.run(self.subchains_per_chain, WARM_UP_SWEEPS)

    def run(self, length: int, thinning: int) -> ndarray:
        draw_count = -(-length // self.subchains_per_chain)
        draws = np.empty((len(self.points), draw_count, self.density.dim))
        self.acceptance = 0.0
        for i in range(draw_count):
            rate_sum = sum(self._run_sweep() for _ in range(thinning))
            self.acceptance += rate_sum / (thinning * draw_count)
            draws[:, i] = self.points
            self.context.progress.update("sampling", (i + 1) / draw_count)
        return draws.reshape(self.context.n_chains, -1, self.density.dim)[:, :length].copy()

    def _run_sweep(self) -> float:
        """Update every coordinate once, in random blocks, and return the acceptance rate."""
        rng, subchain_count, blocks, accepted_count = self.context.rng, len(self.points), [], 0
        for group, count in zip(self.groups, self.block_counts, strict=True):
            blocks += np.array_split(rng.permutation(group), count) if count else []
        for block in blocks:
            current = self.points[:, block]
            is_shear, is_walk = rng.random((2, subchain_count, 1)) < MOVE_PROBABILITIES
            proposed = rng.standard_t(PROPOSAL_DF, current.shape) + is_walk * current
            shift = self._sum_paths(block, proposed) - self._sum_paths(block, current)
            points = self.points + is_shear * shift
            points[:, block] = proposed
            log_densities = np.fmax(self.density.compute_log_densities(points), -np.inf)
            ratios = (PROPOSAL_DF + proposed**2) / (PROPOSAL_DF + current**2)
            log_proposal_ratio = (PROPOSAL_DF + 1) / 2 * (~is_walk * np.log(ratios)).sum(axis=1)
            thresholds = self.log_densities - rng.exponential(size=subchain_count)
            accepted = log_densities + log_proposal_ratio > thresholds
            self.points[accepted] = points[accepted]
            self.log_densities[accepted] = log_densities[accepted]
            accepted_count += int(np.count_nonzero(accepted))
        return accepted_count / (len(blocks) * subchain_count)

    def _sum_paths(self, block: ndarray, values: ndarray) -> ndarray:
        """Interpolate the paths of ``block`` at ``values`` (subchain, block), and add them."""
        positions = np.interp(values, self.knots, np.arange(len(self.knots)))
        lower = np.minimum(positions.astype(int), len(self.knots) - 2)
        weights = (positions - lower)[..., None]
        below, above = self.paths[block, lower], self.paths[block, lower + 1]
        return (below + weights * (above - below)).sum(axis=1)

    def get_info(self) -> dict[str, Any]:
        return {"route": "metropolis", "acceptance": self.acceptance}
