"""One ESS estimator for every tool, and the checks that make a run valid."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from launch import Run

MAX_RHAT = 1.05
MAX_SHIFT = 0.25  # between two tools' means, in posterior sds
MIN_SHIFT_MCSE = 4.0  # a shift must also exceed this many Monte Carlo standard errors


@dataclass(frozen=True)
class Score:
    """Times, and one entry per scalar quantity: NaN where the tool holds it fixed."""

    seconds: float
    compile_seconds: float
    labels: list[str]
    mean: np.ndarray
    sd: np.ndarray
    bulk: np.ndarray
    tail: np.ndarray
    rhat: np.ndarray

    @property
    def speed(self) -> float:
        """The smaller of bulk and tail ESS per second, since intervals depend on the tails."""
        return float(np.nanmin([self.bulk, self.tail])) / self.seconds


def compute_diagnostics(x: np.ndarray) -> tuple[float, ...]:
    """Mean, sd, bulk ESS, tail ESS and R-hat of one (chain, draw) array."""
    if np.isnan(x).all():
        return (np.nan,) * 5
    if not np.isfinite(x).all() or x.min() == x.max():
        return np.nan, np.nan, 0.0, 0.0, np.inf
    halves = x if len(x) > 1 else x[0, : x.size // 2 * 2].reshape(2, -1)
    bulk = array_stats.ess(x, method="bulk")
    tail = array_stats.ess(x, method="tail", prob=(0.05, 0.95))
    return x.mean(), x.std(), float(bulk), float(tail), float(array_stats.rhat(halves))


def compute_score(run: Run) -> Score:
    labels, rows = [], []
    for name, draws in run.quantities.items():
        flat = draws.reshape(*draws.shape[:2], -1)
        for i in range(flat.shape[2]):
            labels.append(f"{name}[{i}]" if flat.shape[2] > 1 else name)
            rows.append(compute_diagnostics(np.ascontiguousarray(flat[:, :, i])))
    return Score(run.seconds, run.compile_seconds, labels, *np.array(rows).T)


def find_disagreement(a: Score, b: Score) -> str | None:
    if a.labels != b.labels:
        return "different shapes"
    shift = np.abs(a.mean - b.mean) / np.sqrt((a.sd**2 + b.sd**2) / 2)
    limit = np.maximum(MAX_SHIFT, MIN_SHIFT_MCSE * np.sqrt(1 / a.bulk + 1 / b.bulk))
    worst = np.nanargmax(shift / limit)
    return f"{a.labels[worst]} by {shift[worst]:.2f} sd" if shift[worst] > limit[worst] else None


def find_invalid_runs(scores: dict[str, Score], peers: list[str]) -> dict[str, str]:
    """Return the reason for each run that did not converge or disagrees with most other peers."""
    reasons = {}
    for tool, s in scores.items():
        if np.nanmax(s.rhat) > MAX_RHAT or (tool not in peers and np.isnan(s.rhat).any()):
            reasons[tool] = f"R-hat over {MAX_RHAT}"
    references = [tool for tool in peers if tool not in reasons]
    for tool in scores.keys() - reasons.keys():
        differences = {
            j: find_disagreement(scores[tool], scores[j]) for j in references if j != tool
        }
        disagreeing = [
            f"{reference} ({difference})"
            for reference, difference in differences.items()
            if difference
        ]
        if 2 * len(disagreeing) > len(differences):
            reasons[tool] = "disagrees with " + ", ".join(disagreeing)
    return reasons
