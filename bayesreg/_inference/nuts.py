"""The No-U-Turn sampler (NUTS), with windowed adaptation of its metric and step size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import MAX_THINNING, Sampler
from bayesreg._kernels.nuts import Nuts

TARGET_ACCEPTANCES = (0.8, 0.95, 0.99)
MAX_DIVERGENCE_RATE = 0.001
MAX_GRADIENTS_PER_DRAW = 2048
WARM_UP_WINDOWS = (30, 50, 100)  # warm-up steps before each update of the metric


def estimate_covariance_factor(factor: ndarray, states: ndarray) -> ndarray:
    """Estimate a covariance factor of ``states``, with shrinkage towards ``factor``."""
    dim = len(factor)
    points = np.linalg.solve(factor, (states - states.mean(axis=(0, 1))).reshape(-1, dim).T)
    points -= points.mean(axis=1, keepdims=True)  # a small factor magnifies rounding in the mean
    sd = _estimate_sd(np.ones(dim), points.T)
    correlation = points @ points.T / (points.shape[1] * sd * sd[:, None])
    np.fill_diagonal(correlation, 0)
    noise = 2 * dim * (dim - 1) / points.shape[1]  # each state counts as half a draw
    weight = min(max(1 - noise / (np.sum(correlation**2) + 1e-300), 0), 0.99)
    return (factor * sd) @ np.linalg.cholesky(weight * correlation + 1.1 * np.eye(dim)) / 1.05


def _estimate_sd(sd: ndarray, points: ndarray) -> ndarray:
    return np.sqrt(points.var(axis=0) + sd**2 * 5 / len(points))


class NutsChains(Sampler):
    """NUTS, with one metric for all chains.

    The initial metric is ``dense``, a covariance factor for the leading coordinates, and
    ``diagonal``, the sds of the others. A chain's recorded state must begin with its position.
    """

    def __init__(
        self,
        chains: Sequence[Nuts],
        context: SamplerContext,
        dense: ndarray,
        diagonal: ndarray | None = None,
    ) -> None:
        self.chains, self.context = chains, context
        self.dense, self.diagonal = dense, np.empty(0) if diagonal is None else diagonal
        self._target_acceptances = list(TARGET_ACCEPTANCES)
        for length in WARM_UP_WINDOWS:
            self._adapt_metric(self._warm_up(length)[:, length // 3 :])
        self._warm_up(50)

    def _warm_up(self, length: int) -> ndarray:
        for chain in self.chains:
            chain.set_metric(np.ascontiguousarray(self.dense), self.diagonal)
            chain.start_adapting(self._target_acceptances[0])
        states = self.context.advance(self.chains, length, stage="warm-up")
        for chain in self.chains:
            chain.stop_adapting()
        # A step size adapted in an atypical region would stall or diverge elsewhere.
        step_size = float(np.median([chain.step_size for chain in self.chains]))
        for chain in self.chains:
            chain.step_size = step_size
        return states

    def _adapt_metric(self, states: ndarray) -> None:
        if k := len(self.dense):
            self.dense = estimate_covariance_factor(self.dense, states[..., :k])
        rest = states[..., k : k + len(self.diagonal)]
        self.diagonal = _estimate_sd(self.diagonal, rest.reshape(rest[..., :1].size or 1, -1))

    def _compute_rate(self, counter: str) -> float:
        transitions = sum(chain.transitions for chain in self.chains)
        return sum(getattr(chain, counter) for chain in self.chains) / transitions

    def run(self, length: int, thinning: int) -> ndarray:
        states = self.context.advance(self.chains, length, thinning)
        max_thinning = int(MAX_GRADIENTS_PER_DRAW / self._compute_rate("gradient_calls"))
        self.max_thinning = min(max(max_thinning, 1), MAX_THINNING)
        if self.get_failure_reason() and len(self._target_acceptances) == 1:
            self.max_thinning = 0  # it diverges at the highest target acceptance too
        return states

    def adapt(self, states: ndarray) -> None:
        if self.get_failure_reason():
            del self._target_acceptances[0]
        self._adapt_metric(states)
        self._warm_up(150)

    def get_failure_reason(self) -> str | None:
        rate = self._compute_rate("divergences")
        return f"{rate:.1%} of the NUTS steps diverged" if rate > MAX_DIVERGENCE_RATE else None

    def get_info(self) -> dict[str, Any]:
        return {
            "route": "nuts",
            "acceptance": self._compute_rate("total_acceptance"),
            "divergences": sum(chain.divergences for chain in self.chains),
            "gradients_per_step": self._compute_rate("gradient_calls"),
        }
