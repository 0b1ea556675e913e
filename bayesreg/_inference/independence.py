"""Batched independence Metropolis: evaluate all proposals at once, then accept or reject."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import Sampler
from bayesreg._inference.density import Density, LikelihoodBound
from bayesreg._inference.proposals import Proposal
from bayesreg._kernels import metropolis
from bayesreg._runtime.threads import split_range

MAX_BATCH_SIZE = 2**22  # float64 values in the proposals of one batch
GOOD_ACCEPTANCE = 0.8
MAX_RELATIVE_WEIGHT = 50  # times the mean; a larger weight indicates mass that is rarely proposed
MAX_REPEAT_COUNT = 20  # of one state among the recorded ones; more would distort an sd


@dataclass(frozen=True)
class WeightedProposals:
    """Proposed points, with their log weights: log density minus log proposal density."""

    points: ndarray
    log_proposal: ndarray
    log_weight: ndarray
    error: ndarray  # bound on each log weight's error; zero without a likelihood bound

    def compute_weights(self) -> ndarray:
        """Return the normalised importance weights; all zero if every density is zero."""
        log_weights = np.where(self.error < 1, self.log_weight, -np.inf)
        weights = np.exp(log_weights - max(log_weights.max(), -1e300))
        return weights / max(weights.sum(), 1)

    def compute_efficiency(self) -> float:
        """Return Kish's effective sample size, as a fraction of the number of points."""
        weights = self.compute_weights()
        return 1 / (len(weights) * (weights @ weights)) if weights.any() else 0.0

    def select(self, rows: ndarray) -> WeightedProposals:
        return WeightedProposals(*(values[rows] for values in vars(self).values()))


def compute_log_weights(
    density: Density, points: ndarray, log_proposal: ndarray, bound: LikelihoodBound | None = None
) -> WeightedProposals:
    if bound:
        values, error = bound(points)
    else:
        values, error = density.compute_log_densities(points), np.zeros(len(points))
    return WeightedProposals(points, log_proposal, np.fmax(values - log_proposal, -np.inf), error)


def estimate_acceptance(weights: ndarray) -> float:
    """Return the mean over all pairs of the smaller weight, relative to the mean weight."""
    return np.sort(weights) @ np.arange(2 * len(weights) - 1, 0, -2) / len(weights)


class IndependenceMetropolis(Sampler):
    """Chains that start from points resampled from ``pilot``, and so need no warm-up."""

    max_thinning = 8

    def __init__(
        self,
        density: Density,
        proposal: Proposal,
        pilot: WeightedProposals,
        context: SamplerContext,
        likelihood_bound: LikelihoodBound | None = None,
    ) -> None:
        self.density, self.proposal, self.context = density, proposal, context
        self.bound = likelihood_bound
        weights = pilot.compute_weights()
        # At a low acceptance rate, thinning by 2 gains more effective draws than it costs.
        self.initial_thinning = 1 if estimate_acceptance(weights) > GOOD_ACCEPTANCE else 2
        cumulative = np.cumsum(weights)
        starts = cumulative.searchsorted(context.rng.random(context.n_chains) * cumulative[-1])
        self._states = pilot.select(starts)
        self.full_evaluations, self._acceptance, self._max_weight = 0, 0.0, 0.0

    def run(self, length: int, thinning: int) -> ndarray:
        n_chains, dim = self.context.n_chains, self.density.dim
        out = np.empty((n_chains, length, dim))
        batch = max(MAX_BATCH_SIZE // (n_chains * dim * thinning), 1)
        self._acceptance = self._max_weight = 0.0
        for draws in split_range(length, batch):
            step_count = (draws.stop - draws.start) * thinning
            out[:, draws], accepted = self._run_batch(step_count, thinning)
            self._acceptance += accepted / (n_chains * length * thinning)
        moves = np.flatnonzero(np.diff(out[..., 0].ravel(), prepend=np.nan, append=np.nan))
        limit = MAX_REPEAT_COUNT * max(out[..., 0].size / 4000, 1) ** 0.25
        self.is_sticking = bool(np.diff(moves).max() > limit)
        return out

    def _run_batch(self, n: int, thinning: int) -> tuple[ndarray, int]:
        chain_rngs = self.context.chain_rngs
        # Each chain's current state replaces its first proposal.
        points, log_proposal = self.proposal.draw(chain_rngs, n + 1)
        batch = compute_log_weights(self.density, points, log_proposal, self.bound)
        for name, values in vars(self._states).items():
            getattr(batch, name)[:: n + 1] = values
        shape = len(chain_rngs), n + 1
        log_u = -np.array([rng.standard_exponential(n + 1) for rng in chain_rngs])
        while True:
            states, undecided, accepted = metropolis.run_independence_chains(
                batch.log_weight.reshape(shape), batch.error.reshape(shape), log_u
            )
            if not len(undecided):
                break
            points, log_proposal = batch.points[undecided], batch.log_proposal[undecided]
            exact = compute_log_weights(self.density, points, log_proposal)
            batch.log_weight[undecided], batch.error[undecided] = exact.log_weight, 0
            self.full_evaluations += len(undecided)
        weights = batch.compute_weights()
        # The maximum grows with the number of weights, so rescale it to 4000, a default run.
        largest = weights.max() * len(weights) / max(len(weights) / 4000, 1) ** 0.25
        self._max_weight = max(self._max_weight, largest)
        self._states = batch.select(states[:, -1])
        return batch.points.take(states[:, thinning - 1 :: thinning], axis=0), accepted

    def get_failure_reason(self) -> str | None:
        if self._max_weight <= MAX_RELATIVE_WEIGHT:
            return None
        self.max_thinning = 0  # a longer run with this proposal would fail too
        return "the proposal has lighter tails than the posterior"

    def get_info(self) -> dict[str, Any]:
        info = {"route": "independence", "acceptance": self._acceptance}
        return info | {"full_evaluations": self.full_evaluations} if self.bound else info
