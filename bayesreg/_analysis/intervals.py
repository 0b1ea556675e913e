"""Credible intervals from draws. The draws are on the first axis, and the two ends on the last."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy import ndarray

from bayesreg._analysis.marginals import compute_quantiles, iterate_entry_blocks, map_sorted_entries
from bayesreg._inputs.arguments import check_choice

MIN_DEPTH = 10  # draws at or beyond a band's end; with fewer, the end is mostly noise


def compute_equal_tailed(draws: ndarray, level: float) -> ndarray:
    return compute_quantiles(draws, [0.5 - level / 2, 0.5 + level / 2])


def find_shortest_interval(sorted_draws: ndarray, steps: int) -> ndarray:
    """The closest pair of sorted draws that lie ``steps`` apart on the last axis."""
    widths = sorted_draws[..., steps:] - sorted_draws[..., : sorted_draws.shape[-1] - steps]
    start = widths.argmin(axis=-1)[..., None]
    return np.take_along_axis(sorted_draws, start + np.array([0, steps]), axis=-1)


def compute_hpd(draws: ndarray, level: float) -> ndarray:
    """The shortest interval of each marginal."""
    return map_sorted_entries(lambda x: find_shortest_interval(x, int(level * len(draws))), draws)


def compute_simultaneous(draws: ndarray, level: float) -> ndarray:
    """Intervals that cover all the entries at once."""
    return compute_band(lambda: [draws], level).reshape(*draws.shape[1:], 2)


def compute_band(iterate_draws: Callable[[], Iterable[ndarray]], level: float) -> ndarray:
    """A simultaneous band (entry, 2), in two passes over arrays of shape (draw, ...).

    Every entry excludes the same number of draws in each tail (Besag et al., 1995). That number
    is the largest at which a fraction ``level`` of the draws lies wholly inside the band of the
    other draws, so that the band covers new draws too. If that leaves too few draws in the tails,
    a narrower band is scaled up about the medians instead.
    """
    blocks = (block for draws in iterate_draws() for block in iterate_entry_blocks(draws))
    depths = np.sort(np.minimum.reduce([_compute_depths(block) for block in blocks]))
    n_draws = len(depths)
    n_covered = math.ceil(level * n_draws)
    depth = depths[n_draws - n_covered] - 1
    min_depth = max(min(MIN_DEPTH, int(n_draws * (1 - level) / 4)), 1)
    middle = (n_draws - 1) // 2
    tail = min(max(depth, min_depth) - 1, middle)
    quantiles, is_integer, scale_factors = [], [], np.ones(n_draws)
    for block in (block for draws in iterate_draws() for block in iterate_entry_blocks(draws)):
        quantiles.append(np.sort(block)[:, [0, tail, middle, -1 - tail, -1]])
        is_integer.append((block == np.round(block)).all(axis=1))
        if depth < min_depth:
            below, above = np.maximum(_compute_half_widths(quantiles[-1]), 1e-300).T[..., None]
            deviations = block - quantiles[-1][:, 2:3]
            ratios = np.abs(deviations) / np.where(deviations < 0, below, above)
            scale_factors = np.maximum(scale_factors, ratios.max(axis=0))
    if depth >= min_depth:
        return np.vstack(quantiles)[:, [1, 3]]
    scale_factor = np.sort(scale_factors)[n_covered - 1]
    return _scale_band(np.vstack(quantiles), scale_factor, np.hstack(is_integer))


def _compute_depths(block: ndarray) -> ndarray:
    """Each draw's minimum rank from either end, over all entries; ties get the larger rank."""
    n_draws = block.shape[1]
    order = block.argsort()
    sorted_draws = np.take_along_axis(block, order, axis=1)
    is_increase = sorted_draws[:, 1:] > sorted_draws[:, :-1]
    ranks = np.arange(1, n_draws)
    at_or_above, at_or_below = np.full((2, *block.shape), n_draws)
    at_or_above[:, 1:] -= np.maximum.accumulate(is_increase * ranks, axis=1)
    at_or_below[:, -2::-1] -= np.maximum.accumulate(is_increase[:, ::-1] * ranks, axis=1)
    depths = np.empty_like(order)
    np.put_along_axis(depths, order, np.minimum(at_or_above, at_or_below), axis=1)
    return depths.min(axis=0)


def _compute_half_widths(quantiles: ndarray) -> ndarray:
    """The distance from the median to each end, or to the extreme draw if ties make that 0."""
    deviations = np.abs(quantiles - quantiles[:, 2:3])
    return np.where(deviations[:, [1, 3]] > 0, deviations[:, [1, 3]], deviations[:, [0, 4]])


def _scale_band(quantiles: ndarray, factor: float, is_integer: ndarray) -> ndarray:
    lower, upper = quantiles[:, 2] + (_compute_half_widths(quantiles) * [-factor, factor]).T
    for limit in (0, 1):  # scales, counts and probabilities stay in their range
        lower = np.where(quantiles[:, 0] >= limit, np.maximum(lower, limit), lower)
        upper = np.where(quantiles[:, 4] <= limit, np.minimum(upper, limit), upper)
    rounded = np.column_stack([np.ceil(lower - 1e-6), np.floor(upper + 1e-6)]) + 0.0
    return np.where(is_integer[:, None], rounded, np.column_stack([lower, upper]))


def get_interval_method(method: str) -> Callable[[ndarray, float], ndarray]:
    methods = {"equal_tailed": compute_equal_tailed, "hpd": compute_hpd}
    methods["simultaneous"] = compute_simultaneous
    return methods[check_choice(method, "method", methods)]
