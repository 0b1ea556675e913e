"""Detection of probability mass far from the mode, and adaptation of a mixture proposal."""

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.density import Approximation, Density
from bayesreg._inference.independence import WeightedProposals, compute_log_weights
from bayesreg._inference.proposals import MixtureProposal, StudentProposal
from bayesreg._kernels.lapack import factorize_qr

NEGLIGIBLE_LOG_MASS = 20  # probes whose log mass is this far below the mode's are ignored
COMPONENT_DF = 10
DEFENSIVE_WEIGHT = 0.05
MAX_COMPONENTS = 8
MAX_ITERATIONS = 10

# Probe offsets in sds: along a coordinate's regression line (its ridge), then along its axis.
_STEPS = [(r, 0) for r in (4, 8, 16, 48)] + [(r, a) for r in (0, 1.5, 3, 5) for a in (5, 16, 64)]
_RIDGE_STEPS, _AXIS_STEPS = np.array(_STEPS).T


def find_tail_components(
    density: Density, mode: Approximation, proposal: StudentProposal
) -> list[StudentProposal]:
    """Return a component for each direction in which ``proposal`` has too light a tail.

    The likelihood becomes flat in a parameter such as the log odds of a structural zero as it tends
    to minus infinity. The other parameters are correlated with it up to the flat region, and
    constant within it. So each probe follows the ridge, then the parameter's axis.
    """
    covariance = mode.covariance_factor @ mode.covariance_factor.T
    sd = np.sqrt(covariance.diagonal())
    offsets = (covariance / sd[:, None])[:, None] * _RIDGE_STEPS[:, None]
    offsets += np.diag(sd)[:, None] * _AXIS_STEPS[:, None]
    offsets = np.concatenate([offsets, -offsets])
    points = mode.center + np.vstack([0 * sd, offsets.reshape(-1, density.dim)])
    values = np.fmax(density.compute_log_densities(points), -np.inf)
    # In high dimensions a t decays faster than a normal along one line but still covers it.
    radii = proposal.compute_squared_radii(points)
    log_normal = proposal.compute_radial_log_density(0 * radii) - radii / 2
    weights = values - np.maximum(proposal.compute_radial_log_density(radii), log_normal)
    log_mass = (values[1:] - values[0]).reshape(len(offsets), -1)
    log_mass += np.log(_RIDGE_STEPS + _AXIS_STEPS)
    is_uncovered = (weights[1:] > weights[0] + 4).reshape(log_mass.shape)
    log_mass[~(is_uncovered & (log_mass > -NEGLIGIBLE_LOG_MASS))] = -np.inf
    components = []
    for direction in np.flatnonzero(log_mass.max(axis=1) > -np.inf):
        offset = offsets[direction, log_mass[direction].argmax()]
        factor = factorize_qr(np.vstack([mode.covariance_factor.T, 0.7 * offset])).T
        components.append(StudentProposal(mode.center + offset, factor, 4))
    return components


def fit_mixture(
    density: Density,
    main: StudentProposal,
    tail_components: list[StudentProposal],
    context: SamplerContext,
    target_efficiency: float,
) -> tuple[MixtureProposal, WeightedProposals]:
    """Population Monte Carlo (Cappé et al., 2008): draw, weight, update by EM, and repeat.

    Return the best proposal and its weighted sample. One defensive component covers the tails.
    """
    defensive = StudentProposal(main.center, 2.5 * main.factor, 4)
    proportions = [0.5, *[0.3 / max(len(tail_components), 1)] * len(tail_components), 0.2]
    central = StudentProposal(main.center, main.factor, COMPONENT_DF)
    proposal = MixtureProposal([central, *tail_components, defensive], proportions)
    n, best_efficiency = min(600 + 30 * density.dim**2, 4000), 0.0
    for iteration in range(MAX_ITERATIONS):
        pilot = compute_log_weights(density, *proposal.draw([context.rng], n))
        efficiency = pilot.compute_efficiency()
        # The first sample may miss the mass in the tails, so the second always replaces it.
        if iteration < 2 or efficiency > best_efficiency:
            best, best_efficiency = (proposal, pilot), efficiency
        converged = iteration > 0 and efficiency > target_efficiency - 0.04 * iteration
        if converged or not efficiency or (iteration >= 4 and best_efficiency < 0.05):
            break
        proposal = _update_mixture(proposal, pilot)
    return best


def _update_mixture(proposal: MixtureProposal, pilot: WeightedProposals) -> MixtureProposal:
    """Apply one EM step. The last component of the result is the defensive one."""
    points, weights, dim = pilot.points, pilot.compute_weights(), pilot.points.shape[1]
    cap = np.partition(weights, -2 * dim - 4)[-2 * dim - 4]
    weights = np.minimum(weights, cap) if cap else weights  # truncate the largest weights
    weights = weights / weights.sum()
    masses = proposal.compute_responsibilities(points)[0] * weights
    components, proportions = [], []
    for k in np.argsort(-masses.sum(axis=1))[:MAX_COMPONENTS]:
        if (mass := masses[k].sum()) > 1e-4:
            components.append(_fit_student(proposal.components[k], points, masses[k] / mass))
            proportions.append(max(mass, 0.02))
    pooled = _fit_student(components[0], points, weights)
    defensive = StudentProposal(pooled.center, (1 + 2 / np.sqrt(dim)) * pooled.factor, 3)
    return MixtureProposal([*components, defensive], [*proportions, DEFENSIVE_WEIGHT])


def _fit_student(previous: StudentProposal, points: ndarray, weights: ndarray) -> StudentProposal:
    """Match the weighted moments, with shrinkage to ``previous`` if the ESS is small."""
    shrinkage_weight = 1 / (1 + (previous.dim + 2) * (weights @ weights))
    center = weights @ points
    whitened = np.linalg.inv(previous.factor) @ (points - center).T
    covariance = shrinkage_weight * (1 - 1 / COMPONENT_DF) * ((whitened * weights) @ whitened.T)
    covariance += (1 - shrinkage_weight + 1e-10 * covariance.trace()) * np.eye(previous.dim)
    return StudentProposal(center, previous.factor @ np.linalg.cholesky(covariance), COMPONENT_DF)
