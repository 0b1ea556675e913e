"""Merging equal rows changes neither the posterior nor the criteria."""

import numpy as np
import pandas as pd
import pytest
from montecarlo import assert_mean
from numpy.testing import assert_allclose
from scipy import special

import bayesreg as br
from bayesreg._regression import fitting, merging
from bayesreg.terms import GroupEffect, Spline

ROW_COUNT = 5000


@pytest.mark.filterwarnings("error::bayesreg.MisspecificationWarning")
@pytest.mark.parametrize("terms", [None, [GroupEffect("g"), Spline("x", 5)]])
def test_merged_rows_give_the_same_posterior_and_pointwise_criteria(terms, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(6, size=ROW_COUNT), "g": rng.integers(5, size=ROW_COUNT)})
    exposure, weights = rng.choice([1.0, 2.0], ROW_COUNT), rng.integers(3, size=ROW_COUNT)
    y, inputs = rng.poisson(exposure * np.exp(0.2 * X.x - 1)), {"exposure": exposure}
    expected = br.BayesianPoisson(terms=terms, random_state=0).fit(X, y, weights, **inputs)
    sizes, build = [], fitting._build_working_model
    monkeypatch.setattr(merging, "MIN_MERGED_ROWS", 1000)
    monkeypatch.setattr(merging, "SAMPLE_SIZE", 500)
    monkeypatch.setattr(
        fitting, "_build_working_model", lambda x, c: sizes.append(len(x.data.y)) or build(x, c)
    )
    model = br.BayesianPoisson(terms=terms, random_state=1).fit(X, y, weights, **inputs)
    assert sizes[0] < 500
    assert_mean(model.posterior_["coef"][..., 0] - expected.posterior_["coef"][..., 0], 0)
    rows = np.flatnonzero(weights)[:200]
    values = model.log_likelihood(X.iloc[rows], y[rows], exposure=exposure[rows])
    lppd = special.logsumexp(values, axis=(0, 1), b=1 / 4000)
    assert_allclose(model._criteria_.lppd[:200], lppd, atol=1e-3)
    assert br.compare({"merged": model, "whole": expected})["diff"].max() < 1


def test_fit_fewer_distinct_rows_than_columns_keeps_the_weak_default_prior():
    rng, row_count = np.random.default_rng(0), merging.MIN_MERGED_ROWS
    X = rng.normal(size=(3, 10))[rng.integers(3, size=row_count)]
    model = br.BayesianLogit(n_draws=50, n_chains=1, criteria=False, random_state=0)
    assert model.fit(X, rng.random(row_count) < 0.3).priors_["ridge_weight"] == 0


def test_fit_few_distinct_rows_still_warns_of_unequal_noise():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=merging.MIN_MERGED_ROWS)
    y = rng.normal(0, 0.6 + 3 * x).round().clip(-5, 5)
    with pytest.warns(br.MisspecificationWarning, match="noise is unequal"):
        br.BayesianLinearRegression(n_draws=50, random_state=0).fit(x[:, None], y)
