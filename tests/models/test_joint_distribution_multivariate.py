"""Joint-distribution tests (Geweke, 2004) of the samplers for normal rows with NaN.

Drawing data given the parameters and then sweeping leaves the prior invariant. Each replicate
starts afresh from the prior, so the replicates are independent and their errors exact.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bayesreg._kernels.missing_data import MissingDataChain
from bayesreg._kernels.sur import SurChain
from bayesreg._models.multivariate.covariance import unpack_cov
from bayesreg._models.multivariate.missing_patterns import MissingPatterns, group_by_pattern
from bayesreg.priors import HalfNormal

REPLICATES = 2500
SWEEPS = 12


def run_sweeps(chain):
    out = np.empty((1, chain.size))
    chain.advance(out, SWEEPS, 0, 60.0)
    return out[0]


def assert_same_distribution(before, after):
    """Paired means of bounded functions of each quantity, and of products of neighbours."""
    center, scale = np.median(before, axis=0), stats.iqr(before, axis=0)
    features = []
    for values in (before, after):
        bounded = np.tanh((np.array(values) - center) / scale)
        features.append(np.hstack([bounded, bounded**2, bounded * np.roll(bounded, 1, axis=1)]))
    differences = features[1] - features[0]
    assert differences.std(axis=0).min() > 0.02  # the chain moved
    assert np.abs(differences.mean(axis=0) / stats.sem(differences)).max() < 4.5


def compute_statistics(coef, cov, residuals):
    """The parameters, and how they fit the data: a sweep that ignored the data would fail."""
    fit = np.nansum(residuals**2 / cov.diagonal(), axis=0)
    return np.concatenate([coef, cov[np.tril_indices(len(cov))], fit])


@pytest.mark.parametrize(
    ("missingness", "collapsed"),
    [("none", False), ("few patterns", False), ("few patterns", True), ("many patterns", True)],
)
def test_sur_chain_sweep_preserves_joint_distribution(missingness, collapsed):
    rng = np.random.default_rng(0)
    size = 3 if missingness != "many patterns" else 5
    bounds = np.array([0, 2, 3, 4, 5, 6][: size + 1], np.intp)
    p = bounds[-1]
    design = rng.normal(size=(30, p)) + 0.5
    membership = np.eye(size)[np.arange(size).repeat(np.diff(bounds))]
    missing = np.zeros((30, size), bool)
    if missingness == "few patterns":  # more rows than columns, one more, and fewer
        missing[:12, 0] = missing[12:20, 1:] = missing[20:22, 1] = True
    elif missingness == "many patterns":
        missing = (np.arange(30)[:, None] >> np.arange(size)) % 2 == 1
    factor = np.eye(p) + 0.3 * np.tril(rng.normal(size=(p, p)))
    mean, precision = rng.normal(size=p), np.linalg.inv(factor @ factor.T)
    df, scatter = size + 4.0, 2 * np.eye(size) + 4
    before, after = [], []
    for cov in stats.invwishart(df, scatter).rvs(REPLICATES, rng):
        coef = mean + factor @ rng.normal(size=p)
        Y = design * coef @ membership + rng.normal(size=(30, size)) @ np.linalg.cholesky(cov).T
        Y[missing] = np.nan
        patterns = MissingPatterns.from_rows(np.hstack([design, Y]), size)
        data = (patterns, patterns.compute_pattern_grams() if collapsed else None, bounds)
        priors = (precision, precision @ mean, df, scatter)
        state = run_sweeps(SurChain(rng, *data, *priors, coef, np.linalg.inv(cov)))
        before.append(compute_statistics(coef, cov, Y - design * coef @ membership))
        coef, cov = state[:p], unpack_cov(state[p:], np.ones(size))
        after.append(compute_statistics(coef, cov, Y - design * coef @ membership))
    assert_same_distribution(np.array(before), np.array(after))


@pytest.mark.parametrize("constrained", [False, True])
def test_missing_data_chain_sweep_preserves_joint_distribution(constrained):
    rng = np.random.default_rng(1)
    z = np.linalg.qr(rng.normal(size=(32, 2)))[0] * np.sqrt([0.9, 0.7])
    covariate_sd = 1 / np.sqrt([0.1, 0.3])
    missing, observed = np.zeros((32, 2), bool), np.arange(32) < 22
    missing[:8, 0] = missing[8:14] = missing[14:16, 1] = missing[22:29, 1] = missing[29] = True
    factor = np.eye(4) + 0.3 * np.tril(rng.normal(size=(4, 4)))
    mean, prior_cov = rng.normal(size=4), factor @ factor.T
    precision, df, scatter = np.linalg.inv(prior_cov), 6.0, np.array([[4.0, 2], [2, 3]])
    constraint = np.array([0.3, 1, -1, 0.5, 0.2]) if constrained else None
    priors = (
        precision,
        precision @ mean,
        constraint,
        HalfNormal(1.5)._build_coefficients(1, "")[0],
    )
    before, after = [], []

    def compute_all_statistics(coef, sigma, covariate_coef, cov):
        fit = np.nansum((y - np.hstack([z, x]) @ coef) ** 2) / sigma**2
        parameters = np.concatenate([coef, [sigma, fit], covariate_coef.ravel()])
        return compute_statistics(parameters, cov, x - z @ covariate_coef.T)

    for cov in stats.invwishart(df, scatter).rvs(REPLICATES, rng):
        coef, sigma = mean + factor @ rng.normal(size=4), 1.5 * abs(rng.normal())
        if constrained:
            direction = prior_cov @ constraint[1:]
            coef -= (
                direction * (constraint[0] + constraint[1:] @ coef) / (constraint[1:] @ direction)
            )
        cov_factor = np.linalg.cholesky(cov)
        covariate_coef = cov_factor @ rng.normal(size=(2, 2)) * covariate_sd
        x = z @ covariate_coef.T + rng.normal(size=(32, 2)) @ cov_factor.T
        y = np.where(observed, np.hstack([z, x]) @ coef + sigma * rng.normal(size=32), np.nan)
        x[missing] = np.nan
        values = np.column_stack([np.nan_to_num(y), z, x])
        data = (
            MissingPatterns.from_rows(values[observed], 2),
            MissingPatterns.from_rows(values[~observed], 2),
        )
        start = (coef, sigma, covariate_coef, np.linalg.inv(cov))
        state = run_sweeps(MissingDataChain(rng, *data, *priors, df, scatter, *start))
        before.append(compute_all_statistics(coef, sigma, covariate_coef, cov))
        cov = unpack_cov(state[9:], np.ones(2))
        after.append(compute_all_statistics(state[:4], state[4], state[5:9].reshape(2, 2), cov))
    assert_same_distribution(np.array(before), np.array(after))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(1, 12), st.floats(0, 1))
def test_missing_patterns_reduced_rows_preserve_gram_matrix(seed, n_rows, size, fraction):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=(n_rows, size + 1)), rng.integers(1, 4, n_rows) * 1.0
    missing = rng.random((n_rows, size)) < fraction
    values[:, 1:][missing] = np.nan
    patterns = MissingPatterns.from_rows(values.copy(), size, weights)
    for k, (columns, rows) in enumerate(group_by_pattern(missing)):
        assert (missing[rows] == np.isin(np.arange(size), columns)).all()
        reduced = patterns.rows[patterns.row_bounds[k] : patterns.row_bounds[k + 1]]
        filled = np.nan_to_num(values[rows])
        np.testing.assert_allclose(
            reduced.T @ reduced, filled.T * weights[rows] @ filled, atol=1e-10
        )
    assert len(patterns.rows) + patterns.residual_df.sum() == weights[missing.any(axis=1)].sum()
