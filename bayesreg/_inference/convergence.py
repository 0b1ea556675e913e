"""The sampler interface, and the stopping rule based on R-hat and the effective sample size."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._kernels.chain import Chain
from bayesreg._kernels.simd import diagnostics

MAX_RHAT = 1.01
MIN_ESS_FRACTION = 0.1
MAX_THINNING = 128

# Maps states (chain, draw, state) to the stored or monitored quantities (chain, draw, ...).
type Transform = Callable[[ndarray], ndarray]


class Sampler(ABC):
    """A set of Markov chains that use one algorithm."""

    initial_thinning = 1  # steps per recorded state, in the first run
    max_thinning = MAX_THINNING
    is_sticking = False  # whether the last run stayed at one state for too many recorded steps

    @abstractmethod
    def run(self, length: int, thinning: int) -> ndarray:
        """Continue from the last state, and return thinned states as (chain, length, state)."""

    @abstractmethod
    def get_info(self) -> dict[str, Any]:
        """Return the sampler's name as "route", and any statistics of the last run."""

    def adapt(self, states: ndarray) -> None:  # noqa: B027
        """Update the tuning parameters from the ``states`` of a run that did not converge."""

    def get_failure_reason(self) -> str | None:
        """Return why the last run is invalid regardless of R-hat and ESS, or None."""
        return None


class CompiledChains(Sampler):
    """Chains that need no tuning, such as Gibbs samplers, after ``warm_up`` steps."""

    def __init__(
        self,
        chains: Sequence[Chain],
        context: SamplerContext,
        *,
        sampler_name: str = "gibbs",
        warm_up: int = 100,
        initial_thinning: int = 1,
    ) -> None:
        self.chains, self.context, self.sampler_name = chains, context, sampler_name
        self.initial_thinning = initial_thinning
        context.advance(chains, 1, warm_up, "warm-up")

    def run(self, length: int, thinning: int) -> ndarray:
        return self.context.advance(self.chains, length, thinning)

    def get_info(self) -> dict[str, Any]:
        return {"route": self.sampler_name}


@dataclass(frozen=True)
class SamplerResult:
    """Draws (chain, n_draws, quantity), and the contents of ``sampler_info_``."""

    draws: ndarray
    info: dict[str, Any]
    failure_reason: str | None = None  # a failure that R-hat and ESS do not detect

    @property
    def converged(self) -> bool:
        return bool(self.info["converged"])


def _compute_worst_diagnostics(draws: ndarray) -> tuple[float, float]:
    """Return the maximum R-hat and the minimum ESS, ignoring constant quantities (NaN)."""
    rhat, bulk, tail = diagnostics.compute_rank_diagnostics(draws.reshape(*draws.shape[:2], -1))
    ess = np.fmin.reduce(np.fmin(bulk, tail))
    if math.isnan(ess) or (np.isnan(bulk).any() and not np.isfinite(draws).all()):
        return math.inf, 0.0  # all quantities are constant, or a draw is not finite
    return float(np.fmax.reduce(rhat)), float(ess)


def sample_until_converged(
    sampler: Sampler,
    context: SamplerContext,
    transform_draws: Transform | None = None,
    select_monitored: Transform = lambda draws: draws,
) -> SamplerResult:
    """Increase the thinning until R-hat and ESS pass, or up to ``sampler.max_thinning``.

    A failed run is the warm-up of the next, so the memory use is that of one run.
    ``transform_draws`` maps states to the stored draws. ``select_monitored`` selects those that
    must converge, if the others are unidentified or drawn exactly given them.
    """
    length, thinning = context.diagnostic_length, sampler.initial_thinning
    required_ess = MIN_ESS_FRACTION * length * context.n_chains
    while True:
        states = sampler.run(length, thinning)
        draws = transform_draws(states) if transform_draws else states
        rhat, ess = _compute_worst_diagnostics(select_monitored(draws))
        mixed = rhat <= MAX_RHAT and ess >= required_ess and not sampler.is_sticking
        failure_reason = sampler.get_failure_reason()
        if (mixed and not failure_reason) or thinning >= sampler.max_thinning:
            break
        sampler.adapt(states)
        del states, draws
        # R-hat passes reliably at about three times the required ESS.
        growth = min(max(math.ceil(3 * required_ess / max(ess, 1)), 2), 8)
        thinning = min(thinning * (1 if mixed else growth), sampler.max_thinning)
    step = length // context.n_draws
    info = {
        "route": None,
        "acceptance": 1.0,
        "divergences": 0,
        **sampler.get_info(),
        "thinning": thinning * step,
        "max_rhat": rhat,
        "min_ess": ess,
        "converged": mixed and not failure_reason,
    }
    return SamplerResult(np.ascontiguousarray(draws[:, step - 1 :: step]), info, failure_reason)
