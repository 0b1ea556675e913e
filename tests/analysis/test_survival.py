"""The concordance index and the Kaplan-Meier estimate."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from bayesreg._analysis.survival import compute_concordance, compute_kaplan_meier


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**31), st.booleans(), st.sampled_from([1, 3, 1000]))
def test_concordance_ties_intervals_and_entry_match_all_pairs(seed, has_entry, prediction_count):
    rng, n = np.random.default_rng(seed), 40
    lower, predictions = rng.integers(1, 9, n).astype(float), rng.integers(prediction_count, size=n)
    upper, weights = lower + rng.choice([0, 0, 1, 2, np.inf], n), rng.integers(3, size=n) / 2
    entry = rng.integers(lower) * has_entry
    concordant = total = 0
    for i, j in itertools.product(range(n), repeat=2):
        is_later = lower[j] > upper[i] or (lower[j] == upper[i] and upper[j] > lower[j])
        if is_later and entry[j] < upper[i]:
            total += weights[i] * weights[j]
            concordant += (
                weights[i] * weights[j] * (1 + np.sign(predictions[j] - predictions[i])) / 2
            )
    actual = compute_concordance(
        np.column_stack([lower, upper]), predictions, weights, entry if has_entry else None
    )
    assert actual == pytest.approx(concordant / total)


def test_concordance_no_comparable_pair_raises():
    with pytest.raises(ValueError, match="No pair of rows"):
        compute_concordance(np.array([[1, np.inf], [2, 2]]), np.arange(2), np.ones(2))


def test_kaplan_meier_weights_and_split_rows_match_scipy():
    rng = np.random.default_rng(0)
    time, is_event, weights = rng.integers(2, 12, 50), rng.random(50) < 0.7, rng.integers(1, 4, 50)
    sample = stats.CensoredData.right_censored(time.repeat(weights), ~is_event.repeat(weights))
    bounds = np.column_stack([time, np.where(is_event, time, np.inf)])
    starts = np.column_stack([time // 2, np.full(50, np.inf)])
    times, survival = compute_kaplan_meier(
        np.vstack([starts, bounds]), np.tile(weights, 2), np.append(0 * time, time // 2)
    ).T
    assert_allclose(survival, stats.ecdf(sample).sf.evaluate(times))
