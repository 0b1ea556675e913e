"""Nearly independent draws from any univariate density, even a multimodal or locally flat one."""

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import SamplerResult, sample_until_converged
from bayesreg._inference.density import Density
from bayesreg._inference.independence import IndependenceMetropolis, compute_log_weights
from bayesreg._inference.proposals import HistogramProposal

# Offsets from `density.start` in units of `density.scale`: fine near 0, and out to 10^6.
_INITIAL_GRID = 2 * np.sinh(np.linspace(-1, 1, 401) * 3.5 + np.linspace(-1, 1, 401) ** 3 * 10.3)
_SUBDIVISIONS = np.arange(1, 8) / 8


def sample_univariate(density: Density, context: SamplerContext) -> SamplerResult:
    """Tabulate a one-dimensional density, propose from the table, and correct by Metropolis."""
    proposal = HistogramProposal(*tabulate_density(density))
    pilot = compute_log_weights(density, *proposal.draw([context.rng], 32))
    sampler = IndependenceMetropolis(density, proposal, pilot, context)
    return sample_until_converged(sampler, context)


def tabulate_density(density: Density) -> tuple[ndarray, ndarray]:
    """Return a grid and its log densities, refined until each cell's error in mass is small."""
    edges = density.start[0] + density.scale * _INITIAL_GRID
    values = np.fmax(density.compute_log_densities(edges[:, None]), -np.inf)
    if not np.isfinite(values.max()):
        raise ValueError(
            "The posterior density is not finite anywhere. Check that the priors are in the "
            "units of the data, and that the data hold no extreme values."
        )
    for _ in range(20):
        densities, widths = np.exp(values - values.max()), edges[1:] - edges[:-1]
        total = (densities[1:] + densities[:-1]) @ widths
        coarse = np.flatnonzero(np.abs(densities[1:] - densities[:-1]) * widths > 0.002 * total)
        if not len(coarse):
            break
        new_edges = (edges[coarse, None] + widths[coarse, None] * _SUBDIVISIONS).ravel()
        edges, order = np.unique(np.concatenate([edges, new_edges]), return_index=True)
        values = np.concatenate([values, density.compute_log_densities(new_edges[:, None])])[order]
        values = np.fmax(values, -np.inf)
    return edges, values
