"""The factor sampler on standardised columns, with overdispersed starts."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import CompiledChains, SamplerResult, sample_until_converged
from bayesreg._kernels.factor import FactorChain
from bayesreg._models.factor.component_count import FactorEstimate
from bayesreg._models.factor.rotation import align_loadings, rotate_promax
from bayesreg._regression.auxiliary import rescale_prior_coefficients

PHASE_SWEEPS = 32  # the warm-up has two phases, and the chains are compared between them
COMPARED_STATES = 4
NEGLIGIBLE_LOG_MASS = 3
MEASUREMENT_ERROR = 1e-6  # over a column's sd; keeps the posterior of an exact fit proper


@dataclass(frozen=True)
class FactorModel:
    X: ndarray
    weights: ndarray | None
    n: float  # the total weight
    center: ndarray
    scale: ndarray
    correlation: ndarray
    start: FactorEstimate  # by maximum likelihood
    priors: dict[str, Any]  # by argument name


def compute_moments(X: ndarray, weights: ndarray | None) -> tuple[float, ndarray, ndarray, ndarray]:
    """Return the total weight, and the columns' means, scales and correlations."""
    weights = np.ones(len(X)) if weights is None else weights
    if not weights.all():
        X, weights = X[weights > 0], weights[weights > 0]
    n, centered = float(weights.sum()), X - X[0]  # exactly zero in a constant column
    shift = weights @ centered / n
    centered -= shift
    centered *= np.sqrt(weights / n)[:, None]
    cov, center = centered.T @ centered, X[0] + shift
    scale = np.sqrt(cov.diagonal())
    scale = np.where(scale > 0, scale, np.where(center != 0, np.abs(center), 1))
    return n, center, scale, cov / scale / scale[:, None] + MEASUREMENT_ERROR**2 * np.eye(len(cov))


def sample_factors(
    model: FactorModel, rotation: str | None, context: SamplerContext
) -> tuple[dict[str, ndarray], SamplerResult]:
    """Return the aligned draws by name, in the data's units, and the sampler's result."""
    (p, k), center, scale = model.start.loadings.shape, model.center, model.scale
    loc, sd = model.priors["mean_prior"]._get_mean_and_factor(p, "mean_prior")
    mean_prior = np.array([(loc - center) / scale, (scale / sd) ** 2])
    loc = model.priors["loadings_prior"]._read_array("loc", (k, p), "loadings_prior") / scale
    sd = model.priors["loadings_prior"]._read_array("scale", (k, p), "loadings_prior", True) / scale
    loadings_prior = np.array([loc.T, sd.T**-2], order="C")
    noise_prior = model.priors["noise_sd_prior"]._build_coefficients(p, "noise_sd_prior")
    priors = mean_prior, loadings_prior, rescale_prior_coefficients(noise_prior, scale)
    left, _, right = np.linalg.svd(model.start.loadings.T @ loc.T)
    start = model.start.loadings @ left @ right  # the rotation nearest to the prior mean
    sampler = start_chains(model.n, model.correlation, priors, start, model.start.noise_sd, context)

    def align_states(states: ndarray) -> ndarray:
        draws = np.ascontiguousarray(states[..., 2 * p :]).reshape(-1, p, k)
        draws = align_loadings(draws, use_varimax=rotation is not None)
        states[..., 2 * p :] = draws.reshape(*states.shape[:2], -1)
        return states

    result = sample_until_converged(sampler, context, align_states, lambda x: x[..., p:])
    mean, noise_sd, loadings = np.split(result.draws, [p, 2 * p], axis=2)
    loadings, oblique = loadings.reshape(*mean.shape, k), {}
    if rotation == "promax":
        loadings, oblique["factor_corr"] = rotate_promax(loadings)
    loadings = np.multiply(loadings.mT, scale, order="C")
    draws = {"mean": center + scale * mean, "loadings": loadings, "noise_sd": scale * noise_sd}
    return draws | oblique, result


def start_chains(
    n: float,
    correlation: ndarray,
    priors: tuple[ndarray, ndarray, ndarray],
    loadings: ndarray,
    noise_sd: ndarray,
    context: SamplerContext,
) -> CompiledChains:
    """Start one chain at ``loadings`` (p, k) and ``noise_sd``, and the others at random.

    That lets R-hat detect a second mode. ``priors`` are those of ``FactorChain``.
    """
    (p, k), scatter = loadings.shape, n * correlation

    def create_chain(index: int, loadings: ndarray, noise_sd: ndarray, sweeps: int) -> FactorChain:
        rng = context.chain_rngs[index]
        return FactorChain(rng, n, scatter, *priors, loadings, noise_sd, sweeps)

    chains = [create_chain(0, loadings, noise_sd, 2 * PHASE_SWEEPS)]
    for index in range(1, context.n_chains):
        communality = context.rng.uniform(0.05, 0.95, int(p))
        loadings = context.rng.standard_normal((p, k)) * np.sqrt(communality / k)[:, None]
        chains.append(create_chain(index, loadings, np.sqrt(1 - communality), 2 * PHASE_SWEEPS))
    states = context.advance(chains, PHASE_SWEEPS // 4, 4, "warm-up")[:, -COMPARED_STATES:]
    noise_sd = states[..., p : 2 * p]
    loadings = states[..., 2 * p :].reshape(*noise_sd.shape, k)
    prior_mean, prior_precision = priors[1]
    log_density = n * compute_log_likelihood(correlation, loadings, noise_sd)
    log_density -= 0.5 * (prior_precision * (loadings - prior_mean) ** 2).sum(axis=(2, 3))
    log_density = log_density.mean(axis=1)
    # A chain in a mode of negligible mass would never leave it, so it restarts from the best chain.
    # The margin includes the sd of a draw's log density.
    best, margin = log_density.argmax(), NEGLIGIBLE_LOG_MASS + math.sqrt(p * (k + 1) / 2)
    for index in np.flatnonzero(log_density < log_density[best] - margin).tolist():
        chains[index] = create_chain(index, loadings[best, -1], noise_sd[best, -1], PHASE_SWEEPS)
    return CompiledChains(chains, context, warm_up=PHASE_SWEEPS)


def compute_log_likelihood(correlation: ndarray, loadings: ndarray, noise_sd: ndarray) -> ndarray:
    """Per row and up to a constant, for ``loadings`` (..., p, k), by the Woodbury identity."""
    basis, singular_values, _ = np.linalg.svd(loadings / noise_sd[..., None], full_matrices=False)
    basis, variances = basis / noise_sd[..., None], singular_values**2
    explained = (basis * (correlation @ basis)).sum(axis=-2) * variances / (1 + variances)
    deviance = (correlation.diagonal() / noise_sd**2 + 2 * np.log(noise_sd)).sum(axis=-1)
    return -0.5 * (deviance + (np.log1p(variances) - explained).sum(axis=-1))
