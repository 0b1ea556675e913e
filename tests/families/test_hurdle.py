"""Hurdle and zero-inflated models: their zero part, their units, and outcomes without zeros."""

import numpy as np
import pandas as pd
import pytest
from montecarlo import assert_mean
from numpy.testing import assert_allclose
from scipy import special, stats

from bayesreg import BayesianGamma, BayesianLogit, HurdleRegressor, ZINBRegressor, log_score
from bayesreg.priors import HalfNormal
from bayesreg.terms import GroupEffect


def simulate_spend(row_count=150, zero_fraction=0.4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 2))
    is_positive = rng.logistic(special.logit(zero_fraction) + X[:, 1]) < 0
    return X, rng.lognormal(3 + 0.5 * X[:, 0], 0.6) * is_positive


def assert_same_moments(first, second):
    """For two independent samples, each of at least 1,000 effective draws."""
    assert (np.abs(first.mean((0, 1)) - second.mean((0, 1))) < 0.2 * first.std((0, 1))).all()
    assert_allclose(first.std((0, 1)), second.std((0, 1)), rtol=0.15)


def test_hurdle_default_priors_match_separate_fits():
    X, y = simulate_spend()
    model = HurdleRegressor(distribution="gamma", random_state=0).fit(X, y)
    zero = BayesianLogit(random_state=1).fit(X, y == 0)
    positive = BayesianGamma(random_state=2).fit(X[y > 0], y[y > 0])
    for name in "intercept", "coef":
        assert_same_moments(model.posterior_[f"zero_{name}"], zero.posterior_[name])
    for name in positive.posterior_:
        assert_same_moments(model.posterior_[name], positive.posterior_[name])
    assert_allclose(model.predict_zero_probability(X), zero.predict_proba(X)[:, 1], atol=0.015)


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_lognormal_without_zeros_predicts_in_outcome_units(unit):
    X, y = simulate_spend(30, zero_fraction=0)
    model = HurdleRegressor(distribution="lognormal", random_state=0).fit(X, unit * y)
    posterior = model.posterior_
    median = np.exp(posterior.stacked("intercept")[:, None] + posterior.stacked("coef") @ X.T)
    exact = stats.lognorm(posterior.stacked("sigma")[:, None], 0, median)
    assert_allclose(model.predict(X), exact.mean().mean(axis=0), rtol=0.005)
    assert_allclose(exact.cdf(model.predict_quantiles(X, [0.02])[:, 0]).mean(axis=0), 0.02, 0.2)
    expected = np.log(exact.pdf(unit * y).mean(axis=0)).mean()
    assert log_score(model, X, unit * y) == pytest.approx(expected, abs=0.005)
    assert abs(model.coef_[0] - 0.5) < 4 * posterior.sd("coef")[0]
    assert np.isfinite(model.log_likelihood(X[:1], [0])).all()


@pytest.mark.parametrize("distribution", ["gamma", "lognormal"])
def test_hurdle_fewer_positive_rows_than_coefficients_converges(distribution):
    X, y = simulate_spend(100, zero_fraction=0)
    y[2:] = 0
    model = HurdleRegressor(distribution=distribution, random_state=0).fit(X, y)
    assert model.sampler_info_["converged"]


@pytest.mark.parametrize("estimator", [HurdleRegressor, ZINBRegressor])
def test_predict_unseen_group_matches_predictive_draws(estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=120), "site": np.arange(120) % 12})
    y = rng.poisson(np.exp(rng.normal(0, 0.8, 12)[X.site])) * (rng.random(120) < 0.7)
    model = estimator(terms=[GroupEffect("site")], zero_features=[], random_state=0).fit(X, y)
    new = pd.DataFrame({"x": 0.0, "site": np.arange(20, 30)})
    assert_mean(model.sample_predictive(new).mean(axis=2), model.predict(new[:1]).item())


@pytest.mark.parametrize(
    ("arguments", "y", "exposure", "message"),
    [
        ({"distribution": "normal"}, [0, 1, 2], None, "`distribution` must be one of"),
        ({"sigma_prior": HalfNormal(1)}, [0, 1, 2], None, "has no `sigma`"),
        ({}, [0, 0.4, 2], None, 'row 1 is 0.4. For amounts, set distribution="gamma"'),
        ({"distribution": "gamma"}, [0, 1, -2], None, "row 2 is -2.*StudentTRegressor"),
        ({"distribution": "lognormal"}, [0, 0, 0], None, "zero in every row"),
        ({}, [0, 1, 2], [0, 1, 1], "`exposure` must be positive; row 0"),
    ],
)
def test_hurdle_invalid_input_raises_with_cause(arguments, y, exposure, message):
    with pytest.raises(ValueError, match=message):
        HurdleRegressor(**arguments).fit([[0], [1], [2]], y, exposure=exposure)
