"""Rank statistics of censored outcomes, given as ``bounds`` (row, 2), with frequency weights."""

import numpy as np
from numpy import ndarray


def compute_concordance(
    bounds: ndarray, predictions: ndarray, weights: ndarray, entry: ndarray | None = None
) -> float:
    """Harrell's C: of the pairs whose order is known, the fraction that is predicted in order.

    Row j is known to follow row i if its lower bound is at least i's upper bound, unless both are
    the same observed value, or j entered no earlier than that bound. Tied predictions count half.
    """
    ranks = np.unique(predictions, return_inverse=True)[1]
    # A censored row lies just above its lower bound.
    lower = np.where(bounds[:, 0] < bounds[:, 1], np.nextafter(bounds[:, 0], np.inf), bounds[:, 0])
    totals = _count_pairs(lower, bounds[:, 1], ranks, weights)
    if entry is not None:
        totals -= _count_pairs(
            np.minimum(np.nextafter(entry, np.inf), lower), bounds[:, 1], ranks, weights
        )
    if not totals[1] > 1e-9 * weights.max() ** 2:
        raise ValueError(
            "No pair of rows in `y` has a known order, so there is no concordance index. Score "
            "more rows, or use `bayesreg.log_score`."
        )
    return float(totals[0] / totals[1])


def _count_pairs(keys: ndarray, thresholds: ndarray, ranks: ndarray, weights: ndarray) -> ndarray:
    """The weight of the concordant pairs, and of all pairs, with keys[j] > thresholds[i].

    In descending order of the keys, each i has a prefix of the rows. A wavelet matrix (Claude and
    Navarro, 2012) counts the higher ranks in all prefixes at once, in O(n) for each bit of a rank.
    """
    order, rows = np.argsort(-keys), np.flatnonzero(thresholds < keys.max())
    rows = rows[np.lexsort((-thresholds[rows], ranks[rows]))]  # for sequential memory access
    stop = np.searchsorted(-keys[order], -thresholds[rows])
    start, query_ranks, query_weights = np.zeros_like(stop), ranks[rows], weights[rows]
    ranks, weights = ranks[order], weights[order]
    total, concordant = query_weights @ _accumulate(weights)[stop], 0.0
    for bit in reversed(range(int(ranks.max()).bit_length())):
        is_set, is_query_set = ranks & (1 << bit) > 0, query_ranks & (1 << bit) > 0
        counts, sums = _accumulate(is_set), _accumulate(weights * is_set)
        concordant += (query_weights * ~is_query_set) @ (sums[stop] - sums[start])
        clear_count = len(ranks) - counts[-1]
        start, stop = (
            np.where(is_query_set, clear_count + counts[end], end - counts[end])
            for end in (start, stop)
        )
        order = np.argsort(is_set, kind="stable")  # radix
        ranks, weights = ranks[order], weights[order]
    sums = _accumulate(weights)
    return np.array([concordant + 0.5 * query_weights @ (sums[stop] - sums[start]), total])


def _accumulate(values: ndarray) -> ndarray:
    return np.cumulative_sum(values, include_initial=True)


def compute_kaplan_meier(bounds: ndarray, weights: ndarray, entry: ndarray) -> ndarray:
    """The times (from 0 to the last) and the estimate of S from each on, as (time, 2).

    Every row is observed or right-censored, and is at risk after its ``entry``.
    """
    time, is_event = bounds[:, 0], bounds[:, 0] == bounds[:, 1]
    times, indices = np.unique(time, return_inverse=True)
    first_indices = np.minimum(times.searchsorted(entry, "right"), indices)
    entered, exits = (np.bincount(x, weights, len(times)) for x in (first_indices, indices))
    at_risk = np.cumsum(entered - exits) + exits
    hazards = np.bincount(indices, weights * is_event) / np.maximum(at_risk, 1e-300)
    survival = np.cumprod(np.maximum(1 - hazards, 0))
    return np.column_stack([np.append(0, times), np.append(1, survival)])
