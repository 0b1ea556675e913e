"""Summaries of each entry's draws, taken from sorted blocks of bounded size."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy import ndarray
lazy from scipy.ndimage import gaussian_filter1d

from bayesreg._runtime.threads import split_range

ENTRY_BLOCK_SIZE = 2**19  # values in memory at once
DENSITY_GRID_SIZE = 512  # points at which a density is estimated


def iterate_entry_blocks(draws: ndarray) -> Iterator[ndarray]:
    """From (draw, ...): float copies of a few entries at a time, as (entry, draw)."""
    columns = draws.reshape(len(draws), -1)
    for entries in split_range(columns.shape[1], max(ENTRY_BLOCK_SIZE // len(draws), 1)):
        yield np.array(columns[:, entries].T, dtype=float, order="C")


def map_sorted_entries(function: Callable[[ndarray], ndarray], draws: ndarray) -> Any:
    """``function`` of sorted (entry, draw) blocks, with the entries back in their own shape."""
    results = [function(np.sort(block)) for block in iterate_entry_blocks(draws)]
    joined = np.concatenate(results) if results else function(np.empty((0, len(draws))))
    return joined.reshape(draws.shape[1:] + joined.shape[1:])[()]


def interpolate_quantiles(sorted_draws: ndarray, levels: Any) -> ndarray:
    """As ``np.quantile`` along the last axis, which is already sorted; the levels come last."""
    last = sorted_draws.shape[-1] - 1
    below, fraction = np.divmod(np.multiply(levels, last), 1)
    lower = sorted_draws[..., below.astype(int)]
    return lower + fraction * (sorted_draws[..., np.minimum(below.astype(int) + 1, last)] - lower)


def compute_quantiles(draws: ndarray, levels: Any) -> Any:
    return map_sorted_entries(lambda block: interpolate_quantiles(block, levels), draws)


def compute_variance(draws: ndarray) -> Any:
    return map_sorted_entries(lambda block: (block - block[:, :1]).var(axis=1, ddof=1), draws)


def estimate_density(sorted_draws: ndarray) -> tuple[ndarray, ndarray]:
    """A grid and a Gaussian kernel estimate on it, from one entry's sorted draws.

    The kernels are reflected at the ends, so that a density with its mode at a bound keeps its
    shape. Silverman's bandwidth follows the narrowest quarter of the draws if that is smaller,
    which keeps separate modes apart. Draws that are constant, or mostly so, give a single point.
    """
    n = len(sorted_draws)
    first_quartile, median, third_quartile = interpolate_quantiles(sorted_draws, [0.25, 0.5, 0.75])
    if first_quartile == third_quartile:
        return np.array([median]), np.ones(1)
    quarter = -(-n // 4)
    min_width = (sorted_draws[quarter:] - sorted_draws[:-quarter]).min() or np.inf
    bandwidth = 1.06 * min((third_quartile - first_quartile) / 1.349, min_width / 0.637) * n**-0.2
    low, high = interpolate_quantiles(sorted_draws, [0.01, 0.99])  # robust to heavy tails
    margin = (high - low) / 2
    low, high = max(sorted_draws[0], low - margin), min(sorted_draws[-1], high + margin)
    return compute_binned_kde(sorted_draws, low, high, bandwidth)


def compute_binned_kde(
    draws: ndarray, low: float, high: float, bandwidth: float
) -> tuple[ndarray, ndarray]:
    """A grid from ``low`` to ``high``, and the kernel estimate of sorted ``draws`` on it."""
    n, step = len(draws), (high - low) / DENSITY_GRID_SIZE
    refinement = int(np.clip(np.ceil(2 * step / bandwidth), 1, 64))
    edges, step = np.linspace(low, high, DENSITY_GRID_SIZE * refinement + 1, retstep=True)
    counts = np.diff(draws.searchsorted(edges[:-1]), append=draws.searchsorted(high, "right"))
    return edges[:-1] + step / 2, gaussian_filter1d(counts / (n * step), bandwidth / step)


def estimate_mode(draws: ndarray) -> Any:
    """The peak of each entry's marginal density; for integers, the most frequent value."""

    def find_peak(sorted_draws: ndarray) -> float:
        if (sorted_draws == np.round(sorted_draws)).all():
            values, counts = np.unique(sorted_draws, return_counts=True)
            if len(values) <= np.sqrt(len(sorted_draws)):
                return values[counts.argmax()]
        grid, density = estimate_density(sorted_draws)
        return grid[density.argmax()]

    return map_sorted_entries(lambda block: np.array([find_peak(x) for x in block]), draws)
