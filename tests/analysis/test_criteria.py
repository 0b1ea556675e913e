"""The two ways to assemble criteria, against the definitions on the full array."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from bayesreg._analysis.criteria import compute_criteria, compute_partial_moments, merge_criteria
from bayesreg._inference.context import SamplerContext

DRAW_COUNT, ROW_COUNT = 4000, 70  # several blocks of rows


def assemble_by_rows(log_density, at_mean, weights):
    return compute_criteria(
        lambda rows: log_density[:, rows], at_mean, SamplerContext(), checksum=0, weights=weights
    )


def assemble_by_draws(log_density, at_mean, weights):
    blocks = np.split(log_density + 5, [1, 9, 1500, DRAW_COUNT - 1])
    partials = (compute_partial_moments(block, weights) for block in blocks)
    return merge_criteria(partials, at_mean, checksum=0, weights=weights, offset=-5)


@pytest.mark.parametrize("assemble", [assemble_by_rows, assemble_by_draws])
@pytest.mark.parametrize("excess_at_mean", [0.1, -0.1])
def test_criteria_any_blocks_match_definitions(assemble, excess_at_mean):
    rng = np.random.default_rng(0)
    log_density = rng.normal(-np.logspace(0, 3, ROW_COUNT), 0.5, (DRAW_COUNT, ROW_COUNT))
    weights, mean = rng.integers(3, size=ROW_COUNT).astype(float), log_density.mean(axis=0)
    criteria = assemble(log_density, mean + excess_at_mean, weights)
    assert_allclose(criteria.lppd, logsumexp(log_density, axis=0, b=1 / DRAW_COUNT))
    assert_allclose(criteria.mean, mean)
    assert_allclose(criteria.variance, log_density.var(axis=0, ddof=1))
    by_mean, by_variance = excess_at_mean * weights.sum(), (log_density @ weights).var(ddof=1)
    assert criteria.p_dic == pytest.approx(2 * (by_mean if by_mean > 0 else by_variance))
