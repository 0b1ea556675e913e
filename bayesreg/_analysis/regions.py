"""Highest-density regions of several intervals, and those of a known distribution."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._analysis.intervals import find_shortest_interval
from bayesreg._runtime.limits import check_size

MIN_TAIL_PROBABILITY = 1e-14  # a quantile function need not be defined at 0 and 1
MIN_GAIN_Z_SCORE = 2.2  # standard errors of probability that an extra interval must gain
N_QUANTILES = 2**16  # they replace the draws of a known distribution


def compute_hpd_region(draws: ndarray, level: float, penalty: float | None = None) -> ndarray:
    """The intervals (interval, 2) of the shortest set that covers ``level`` of sorted ``draws``.

    The set where a density is above a threshold maximises its probability minus the threshold
    times its length (the excess mass of Müller and Sawitzki, 1991), which needs no bandwidth. Each
    extra interval must gain ``penalty``: by default, more than the Monte Carlo error.
    """
    n, steps = len(draws), int(level * len(draws))
    interval = find_shortest_interval(draws, steps)
    if interval[0] == interval[1]:
        return interval[None]
    penalty = MIN_GAIN_Z_SCORE * np.sqrt(level * (1 - level) / n) if penalty is None else penalty
    spacings = np.diff(draws) / (interval[1] - interval[0])
    low, high = -30.0, 30.0  # the log of the threshold
    inside = np.ones(n - 1, bool)
    for _ in range(30):
        middle = (low + high) / 2
        candidate = _find_maximal_runs(np.maximum(1 / n - np.exp(middle) * spacings, -2), penalty)
        if candidate.sum() >= steps:
            low, inside = middle, candidate
        else:
            high = middle
    ends = np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2)
    fraction = steps / inside.sum()  # the coverage is a step function: trim the excess
    regions = [find_shortest_interval(draws[a : b + 1], round(fraction * (b - a))) for a, b in ends]
    return np.array(regions if len(regions) > 1 else [interval])


def _find_maximal_runs(gains: ndarray, penalty: float) -> ndarray:
    """The runs with the largest sum, less a penalty for each: greedily toggle the best run."""
    inside = np.zeros(len(gains), bool)
    while True:
        totals = np.append(0, np.cumsum(np.where(inside, -gains, gains)))
        run_sums = totals - np.minimum.accumulate(totals)
        stop = int(run_sums.argmax())
        if run_sums[stop] <= penalty * inside.any():
            return inside
        inside[totals[:stop].argmin() : stop] ^= True


def is_distribution(source: Any) -> bool:
    return callable(source) or hasattr(source, "ppf") or hasattr(source, "icdf")


def _build_quantile_function(distribution: Any) -> Callable[[ndarray], ndarray]:
    function = getattr(distribution, "ppf", getattr(distribution, "icdf", distribution))
    if np.ndim(function(0.5)):
        raise ValueError("The distribution has array parameters. Pass one distribution at a time.")

    def quantile(levels: ndarray) -> ndarray:
        levels = np.clip(levels, MIN_TAIL_PROBABILITY, 1 - MIN_TAIL_PROBABILITY)
        try:
            values = np.asarray(function(levels), float)
        except TypeError, ValueError:  # it takes one number at a time
            values = np.array([function(level) for level in levels], float)
        if not np.isfinite(values).all() or (np.diff(values) < -1e-6 * np.ptp(values)).any():
            raise ValueError(
                "A quantile function must be finite and increasing between 0 and 1. Check the "
                "distribution's parameters, and pass `ppf`, not `pdf`."
            )
        return values

    return quantile


def _is_discrete(distribution: Any, quantile: Callable[[ndarray], ndarray]) -> bool:
    return hasattr(distribution, "pmf") and distribution.pmf(quantile(np.array([0.5]))[0]) > 0


def compute_distribution_hpd(distribution: Any, level: float) -> ndarray:
    """The shortest interval of a SciPy distribution or a quantile function."""
    quantile = _build_quantile_function(distribution)
    if _is_discrete(distribution, quantile):
        first, last = quantile(np.array([0, 1 - level]))
        check_size(64 * (last - first), "The search over its values", "Pass its `ppf` instead.")
        lower = np.arange(first, last + 1)
        before = distribution.cdf(lower - 1)
        upper = quantile(before + level)
        best = np.lexsort((before - distribution.cdf(upper), upper - lower))[0]
        return np.array([lower[best], upper[best]])
    low, high = 0.0, 1 - level
    for _ in range(4):  # a grid over the lower tail's probability, refined around the best
        tails = np.linspace(low, high, 201)
        lower, upper = quantile(tails), quantile(tails + level)
        best = (upper - lower).argmin()
        low, high = tails[max(best - 1, 0)], tails[min(best + 1, 200)]
    return np.array([lower[best], upper[best]])


def compute_distribution_region(distribution: Any, level: float) -> ndarray:
    """As ``compute_hpd_region``, to within one part in ``N_QUANTILES`` of the probability."""
    quantile = _build_quantile_function(distribution)
    if _is_discrete(distribution, quantile):
        raise ValueError("`hpd_region` requires a density. Use `hpd` for a discrete distribution.")
    segments = compute_hpd_region(quantile(np.linspace(0, 1, N_QUANTILES)), level, 4 / N_QUANTILES)
    return segments if len(segments) > 1 else compute_distribution_hpd(distribution, level)[None]
