"""Selection of the fastest sampler that converges on a density."""

import math
from collections.abc import Iterator

import numpy as np

from bayesreg._inference import convergence
from bayesreg._inference.adaptation import find_tail_components, fit_mixture
from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import Sampler, SamplerResult, Transform
from bayesreg._inference.density import Approximation, Density, LikelihoodBound
from bayesreg._inference.independence import IndependenceMetropolis, compute_log_weights
from bayesreg._inference.mode import find_mode, match_moments
from bayesreg._inference.nuts import NutsChains
from bayesreg._inference.proposals import StudentProposal
from bayesreg._inference.slice import SliceChains
from bayesreg._kernels.nuts import Nuts

PILOT_SIZE = 256
GOOD_EFFICIENCY = 0.6  # relative ESS of the importance weights, above which no mixture is fitted
MIN_EFFICIENCY = 0.25
MAX_MIXTURE_DIM = 25

# For tests: only these samplers run, out of "student", "mixture", "nuts" and "slice".
_sampler_override: tuple[str, ...] = ()


def sample_density(
    density: Density,
    context: SamplerContext,
    transform_draws: Transform | None = None,
    mode: Approximation | None = None,
) -> SamplerResult:
    """Return the result of the first sampler that converges, or else that of the last."""
    for sampler in _generate_samplers(density, mode or find_mode(density), context):
        result = convergence.sample_until_converged(sampler, context, transform_draws)
        if result.converged:
            break
    return result


def _is_selected(name: str, is_suitable: bool) -> bool:
    return name in _sampler_override if _sampler_override else is_suitable


def _generate_samplers(
    density: Density, mode: Approximation, context: SamplerContext
) -> Iterator[Sampler]:
    """Yield the suitable samplers, fastest first."""
    bound = density.build_likelihood_bound(mode)
    student = _build_proposal(density, mode, bound)
    is_light = density.log_concave or (bound is not None and bound.has_light_tails)
    tails = [] if is_light else find_tail_components(density, mode, student)
    pilot = compute_log_weights(density, *student.draw([context.rng], PILOT_SIZE), bound)
    can_adapt = density.dim <= MAX_MIXTURE_DIM
    threshold = GOOD_EFFICIENCY if can_adapt else MIN_EFFICIENCY
    if _is_selected("student", not tails and pilot.compute_efficiency() > threshold):
        sampler = IndependenceMetropolis(density, student, pilot, context, bound)
        sampler.max_thinning = 2 if can_adapt else 4
        yield sampler
    if can_adapt:
        mixture, pilot = fit_mixture(density, student, tails, context, target_efficiency=0.7)
        if _is_selected("mixture", pilot.compute_efficiency() > MIN_EFFICIENCY):
            yield IndependenceMetropolis(density, mixture, pilot, context)
    # Resample the pilot without replacement, so that R-hat can detect separated modes.
    order = np.argsort(-(pilot.log_weight + context.rng.gumbel(size=len(pilot.points))))
    resampled = pilot.select(np.resize(order, context.n_chains))
    starts = np.where(np.isfinite(resampled.log_weight[:, None]), resampled.points, mode.center)
    if density.has_gradient and _is_selected("nuts", True):
        pairs = zip(context.chain_rngs, starts, strict=True)
        chains = [Nuts(rng, density.build_target(), start) for rng, start in pairs]
        yield NutsChains(chains, context, mode.covariance_factor)
    if _is_selected("slice", can_adapt or not density.has_gradient):
        yield SliceChains(density, starts, mode.covariance_factor, context)


def _build_proposal(
    density: Density, mode: Approximation, bound: LikelihoodBound | None
) -> StudentProposal:
    """Return a t proposal whose df decreases as the posterior departs from normality."""
    df = max(8, 4 * density.dim)
    if bound and bound.center is not None:  # a bound exists only for a nearly normal posterior
        return StudentProposal(bound.center, mode.covariance_factor, 3 * df)
    normal, remainder = match_moments(density, mode) if density.has_gradient else (mode, np.inf)
    # The constants maximise the minimum tail ESS over the regression families.
    inflation = 1 + 0.75 * math.sqrt(remainder) / density.dim**0.75 if remainder < 2 else 1
    factor = inflation * normal.covariance_factor
    return StudentProposal(normal.center, factor, df * (1 + 2 * math.exp(-20 * remainder)))
