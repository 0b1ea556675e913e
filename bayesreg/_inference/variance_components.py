"""Sampling of the log sds of variance components that can explain the same variation.

Their posterior has a boundary mode for each sd that can be near zero while the others compensate.
Such a mode can hold much of the mass and not affect the curvature at the main mode. So each
marginal is approximated along its profile and mapped to a standard normal. In these normal scores
the boundary modes are near the centre, where independence Metropolis covers them.
"""

from dataclasses import replace

import numpy as np
from numpy import ndarray
from scipy.special import ndtri

from bayesreg._inference.adaptation import fit_mixture
from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import SamplerResult, sample_until_converged
from bayesreg._inference.density import Approximation, Density
from bayesreg._inference.independence import IndependenceMetropolis, compute_log_weights
from bayesreg._inference.mode import find_mode
from bayesreg._inference.profile_metropolis import ProfileMetropolis
from bayesreg._inference.proposals import MixtureProposal, StudentProposal
from bayesreg._inference.selection import MAX_MIXTURE_DIM, PILOT_SIZE
from bayesreg._inference.slice import SliceChains
from bayesreg._inference.univariate import sample_univariate
from bayesreg._runtime.threads import split_range

GOOD_EFFICIENCY = 0.75
MIN_EFFICIENCY = 0.03  # about the cost of a batched evaluation relative to a single one
DEFENSIVE_WEIGHT = 0.15
MAX_BOUNDARY_MODE_DIM = 10  # the finite-difference search costs dim^3
MAX_ATTEMPTS = 5
MAX_NEWTON_STEPS = 12
MAX_HESSIAN_ENTRIES = 2**21  # held at once by the profile search
DIFFERENCE_STEP = 1e-5
MIN_CURVATURE = 0.2  # the curvature is zero in a flat region
_NODES = np.array([-1, -0.85, -0.7, -0.55, -0.35, 0, 0.35, 0.6, 0.8, 1])
_GRID = np.linspace(-1, 1, 128)
_KNOTS, _KNOT_SPACING = np.linspace(-4, 4, 33, retstep=True)


def sample_variance_components(density: Density, context: SamplerContext) -> SamplerResult:
    """Sample a ``density`` of log sds that has a gradient. The sds must have similar units."""
    if density.dim == 1:
        return sample_univariate(density, context)
    mode = find_mode(density)
    profiles = _compute_profile_quantiles(density, mode)
    can_adapt = density.dim <= MAX_MIXTURE_DIM
    if can_adapt and (result := _sample_independence(density, profiles, mode, context)):
        return result
    scores = NormalScores(density, profiles)
    paths = np.moveaxis(_map_to_scores(profiles), 0, -1).copy()
    result = sample_until_converged(ProfileMetropolis(scores, _KNOTS, paths, context), context)
    return replace(result, draws=scores.to_original(result.draws)[0])


def sample_boundary_modes(
    density: Density, mode: Approximation, is_log: ndarray, context: SamplerContext
) -> SamplerResult | None:
    """Sample ``density`` if a coordinate in ``is_log`` has a boundary mode; else return None."""
    rescaled = _RescaledDensity(density, mode, is_log)
    rescaled_mode = Approximation(rescaled.start, mode.covariance_factor / rescaled.sd[:, None])
    profiles = _compute_profile_quantiles(rescaled, rescaled_mode)
    if not _find_boundary_modes(profiles, _compute_correlation(mode), np.flatnonzero(is_log)):
        return None
    if result := _sample_independence(rescaled, profiles, rescaled_mode, context):
        return replace(result, draws=rescaled.to_original(result.draws))
    # Start the chains in different boundary modes, so that R-hat detects a failure to mix.
    starts = rescaled.to_original(profiles[is_log, :, len(_KNOTS) // 4])
    starts[~np.isfinite(density.compute_log_densities(starts))] = mode.center
    starts = np.resize(starts, (context.n_chains, density.dim))
    chains = SliceChains(density, starts, mode.covariance_factor, context)
    return sample_until_converged(chains, context)


class _RescaledDensity(Density):
    """Standardises the coordinates that are not log sds, and centres them at the largest log sd."""

    def __init__(self, density: Density, mode: Approximation, is_log: ndarray) -> None:
        super().__init__(np.where(is_log, mode.center, mode.center[is_log].max()))
        self.density, self.center = density, mode.center
        self.sd = np.where(is_log, 1, np.linalg.norm(mode.covariance_factor, axis=1))

    def to_original(self, points: ndarray) -> ndarray:
        return self.center + self.sd * (points - self.start)

    def compute_log_densities(self, points: ndarray) -> ndarray:
        return self.density.compute_log_densities(self.to_original(points))

    @np.errstate(invalid="ignore")
    def compute_gradients(self, points: ndarray) -> tuple[ndarray, ndarray]:
        moved = points[:, None] + DIFFERENCE_STEP * np.eye(self.dim + 1, self.dim, -1)
        values = self.compute_log_densities(moved.reshape(-1, self.dim)).reshape(len(points), -1)
        return values[:, 0], (values[:, 1:] - values[:, :1]) / DIFFERENCE_STEP


class NormalScores(Density):
    """A density under the piecewise linear map from ``_KNOTS`` to its marginal quantiles.

    The map is monotone, so it preserves the ranks, and therefore R-hat and ESS.
    """

    def __init__(self, density: Density, profiles: ndarray) -> None:
        super().__init__(np.zeros(density.dim))
        quantiles = profiles.diagonal(axis1=0, axis2=1).T
        slopes = np.maximum(np.diff(quantiles), 1e-9) / _KNOT_SPACING
        starts = quantiles[:, :1] + (slopes.cumsum(axis=1) - slopes) * _KNOT_SPACING
        self.density, self._slopes, self._log_slopes = density, slopes, np.log(slopes)
        self._intercepts = starts - slopes * _KNOTS[:-1]

    def to_original(self, points: ndarray) -> tuple[ndarray, ndarray]:
        """Return the original coordinates, and the log Jacobian determinant."""
        segment_count = len(_KNOTS) - 1
        segments = ((points - _KNOTS[0]) / _KNOT_SPACING).clip(0, segment_count - 1).astype(int)
        segments += segment_count * np.arange(self.dim)
        logs = self._intercepts.take(segments) + self._slopes.take(segments) * points
        return logs, self._log_slopes.take(segments) @ np.ones(self.dim)

    def compute_log_densities(self, points: ndarray) -> ndarray:
        logs, log_jacobians = self.to_original(points)
        return self.density.compute_log_densities(logs) + log_jacobians


def _sample_independence(
    density: Density, profiles: ndarray, mode: Approximation, context: SamplerContext
) -> SamplerResult | None:
    """Run independence Metropolis with growing mixtures. Return None if no run converges."""
    scores = NormalScores(density, profiles)
    dim, correlation = scores.dim, _compute_correlation(mode)
    student = StudentProposal(scores.start, np.linalg.cholesky(correlation), max(10, 2 * dim))
    if not (boundary_modes := _find_boundary_modes(profiles, correlation, np.arange(dim))):
        pilot = compute_log_weights(scores, *student.draw([context.rng], PILOT_SIZE))
        if pilot.compute_efficiency() > GOOD_EFFICIENCY:
            sampler = IndependenceMetropolis(scores, student, pilot, context)
            sampler.max_thinning = 2
            if (result := sample_until_converged(sampler, context)).converged:
                return replace(result, draws=scores.to_original(result.draws)[0])
    # Adaptation drops components that its pilot samples miss, so add these to every proposal.
    defensive = [StudentProposal(scores.start, np.eye(dim), 5), *boundary_modes]
    for attempt in range(MAX_ATTEMPTS):
        target_efficiency = 1.0 if attempt else 0.7
        mixture, pilot = fit_mixture(scores, student, defensive[1:], context, target_efficiency)
        if (efficiency := pilot.compute_efficiency()) < MIN_EFFICIENCY:
            continue
        weights = [*mixture.weights, *[DEFENSIVE_WEIGHT / len(defensive)] * len(defensive)]
        proposal = MixtureProposal([*mixture.components, *defensive], weights)
        pilot = compute_log_weights(scores, *proposal.draw([context.rng], PILOT_SIZE))
        sampler = IndependenceMetropolis(scores, proposal, pilot, context)
        sampler.initial_thinning = min(max(round(0.9 / efficiency), 1 + attempt), 16)
        sampler.max_thinning = 8 * sampler.initial_thinning
        if (result := sample_until_converged(sampler, context)).converged:
            return replace(result, draws=scores.to_original(result.draws)[0])
        points = result.draws.reshape(-1, dim)
        log_weights = scores.compute_log_densities(points) - proposal.compute_log_densities(points)
        defensive.append(StudentProposal(points[log_weights.argmax()], 0.5 * np.eye(dim), 4))
    return None


def _compute_correlation(mode: Approximation) -> ndarray:
    rows = mode.covariance_factor / np.linalg.norm(mode.covariance_factor, axis=1, keepdims=True)
    return 0.9 * rows @ rows.T + 0.1 * np.eye(len(rows))


def _map_to_scores(profiles: ndarray) -> ndarray:
    """Entry [k, j, knot] is the normal score of coordinate k along the profile of j."""
    return np.array([np.interp(x, x[k], _KNOTS) for k, x in enumerate(profiles.swapaxes(0, 1))])


def _find_boundary_modes(
    profiles: ndarray, correlation: ndarray, log_indices: ndarray
) -> list[StudentProposal]:
    """Return a component for each coordinate in ``log_indices`` that has a boundary mode.

    That is where its profile, below the median, deviates by over 1.25 normal scores from the linear
    path that ``correlation`` implies.
    """
    lower_half, components = slice(len(_KNOTS) // 2 + 1), []
    paths = _map_to_scores(profiles)[..., lower_half]
    deviates = np.abs(paths - paths[..., -1:] - correlation[..., None] * _KNOTS[lower_half]) > 1.25
    for j in log_indices:
        if len(knots := np.flatnonzero(deviates[:, j].any(axis=0))):
            knot = knots[max(len(knots) - 2, 0)]  # one knot past the first deviation
            moved = deviates[:, j, knot] | (np.arange(len(paths)) == j)
            factor = np.diag(np.where(moved, 0.5, 1))
            components.append(StudentProposal(paths[:, j, knot] * moved, factor, 4))
    return components


def _build_offsets(sd: ndarray, radius: float, steps: ndarray) -> ndarray:
    """Return offsets (coordinate, step) that are dense within a few sds and end at ``radius``."""
    return sd[:, None] * np.sinh(np.arcsinh(radius / sd)[:, None] * steps)


def _compute_profile_quantiles(density: Density, mode: Approximation) -> ndarray:
    """Entry [j, k] is coordinate k along the profile of j, at j's quantiles for ``_KNOTS``.

    The marginals are by Laplace's method (Tierney and Kadane, 1986).
    """
    dim, indices = density.dim, np.arange(density.dim)
    sd = np.linalg.norm(mode.covariance_factor, axis=1).clip(1e-4, 1.5)
    # A node costs dim^2 gradients, and ProfileMetropolis needs only approximate profiles.
    steps = _NODES if dim <= MAX_MIXTURE_DIM else _NODES[[0, 2, 4, 5, 7]]
    nodes, grid = _build_offsets(sd, 8, steps), _build_offsets(sd, 45, _GRID)
    profile = _compute_profiles(density, mode.center, nodes)
    curves = [[np.interp(grid[j], nodes[j], each) for each in profile[j].T] for j in indices]
    fine = np.array(curves).transpose(0, 2, 1)
    grid += mode.center[:, None]
    fine[indices, :, indices] = grid
    logs = density.compute_log_densities(fine[..., :dim].reshape(-1, dim)).reshape(dim, -1)
    logs = np.fmax(logs + fine[..., dim], -1e300)
    densities = np.exp(logs - logs.max(axis=1, keepdims=True))
    # The interpolated profile underestimates the density between modes, so make it unimodal.
    from_right = np.maximum.accumulate(densities[:, ::-1], axis=1)[:, ::-1]
    densities = np.minimum(np.maximum.accumulate(densities, axis=1), from_right)
    cumulative = np.cumsum((densities[:, 1:] + densities[:, :-1]) * np.diff(grid), axis=1)
    normal_scores = ndtri((cumulative / cumulative[:, -1:]).clip(1e-12, 1 - 1e-12))
    rows = [[np.interp(_KNOTS, normal_scores[j], fine[j, 1:, k]) for k in indices] for j in indices]
    return np.array(rows)


def _compute_profiles(density: Density, center: ndarray, nodes: ndarray) -> ndarray:
    """For each coordinate and node, return the conditional mode followed by its log volume."""
    dim, indices = density.dim, np.arange(density.dim)
    # Also start from the largest log sd: the gradient of a log sd vanishes in its flat region.
    points = np.empty((2, *nodes.shape, dim))
    points[0], points[1] = center, center.max()
    points[:, indices, :, indices] = (center[:, None] + nodes)[:, None]
    starts = points.reshape(-1, dim)
    free = np.broadcast_to(1 - np.eye(dim)[:, None], points.shape).reshape(-1, dim)
    chunks = split_range(len(starts), max(MAX_HESSIAN_ENTRIES // dim**2, 1))
    results = [_maximize(density, starts[chunk], free[chunk]) for chunk in chunks]
    best, values, log_volumes = map(np.concatenate, zip(*results, strict=True))
    maxima = np.column_stack([best, log_volumes]).reshape(2, *nodes.shape, dim + 1)
    log_masses = (values + log_volumes).reshape(2, *nodes.shape, 1)
    return np.where(log_masses[0] >= log_masses[1], *maxima)


def _maximize(density: Density, points: ndarray, free: ndarray) -> tuple[ndarray, ...]:
    """Newton's method on the ``free`` coordinates: each maximiser, log density and log volume."""
    dim, step = density.dim, 1e-3
    offsets = np.vstack([np.zeros(dim), step * np.eye(dim)])
    best, best_values, log_volumes = points.copy(), np.full(len(points), -np.inf), 0 * points[:, 0]
    active = np.arange(len(points))
    for _ in range(MAX_NEWTON_STEPS):
        values, gradients = density.compute_gradients((points[:, None] + offsets).reshape(-1, dim))
        values, gradients = values[:: dim + 1], gradients.reshape(len(points), dim + 1, dim)
        gradients = np.where(np.abs(gradients) < 1e100, gradients, 0) * free[:, None]
        curvature = (gradients[:, :1] - gradients[:, 1:]) * (free[..., None] / step)
        eigenvalues, eigenvectors = np.linalg.eigh(curvature)
        eigenvalues = np.maximum(np.abs(eigenvalues), MIN_CURVATURE)
        rotated_step = (gradients[:, :1] @ eigenvectors)[:, 0] / eigenvalues
        newton = (eigenvectors @ rotated_step[..., None])[..., 0] * free
        better = values > best_values[active]
        improved = active[better]
        best[improved], best_values[improved] = points[better], values[better]
        log_volumes[improved] = -0.5 * np.log(eigenvalues[better]).sum(axis=1)
        # Continue where the predicted gain is large, unless the mass would remain negligible.
        gain = np.sum(newton * gradients[:, 0], axis=1)
        is_active = (gain > 0.1) & (values + 4 * gain > best_values.max() - 30)
        if not is_active.any():
            break
        # This transformation makes the step exact for the log sd of a normal sample.
        points = points - 0.5 * np.log((1 - 2 * newton).clip(0.03, 30))
        points, free, active = points[is_active], free[is_active], active[is_active]
    return best, best_values, log_volumes
