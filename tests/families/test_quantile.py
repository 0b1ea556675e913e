"""Quantile regression against its asymptotic covariance, and on data that defeat its pilot fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import QuantileRegressor

from bayesreg import BayesianQuantileRegressor
from bayesreg.priors import Horseshoe, Normal
from bayesreg.terms import GroupEffect, Spline


def simulate_unequal_noise(row_count, quantile):
    """Also returns the asymptotic sds of the intercept and the coefficient."""
    rng = np.random.default_rng(0)
    x = np.arange(row_count) % 2
    scales = np.array([1, 6])
    y = 2 * x + scales[x] * rng.exponential(size=row_count)
    variances = scales**2 * quantile / (1 - quantile) / (row_count / 2)
    return x[:, None], y, np.sqrt([variances[0], variances.sum()])


def stack_draws(model):
    return np.column_stack([model.posterior_.stacked(name) for name in ("intercept", "coef")])


@pytest.mark.parametrize(("quantile", "prior"), [(0.2, None), (0.5, Normal(0, 50)), (0.8, None)])
def test_fit_skewed_unequal_noise_has_asymptotic_sds(quantile, prior):
    X, y, sds = simulate_unequal_noise(40_000, quantile)
    model = BayesianQuantileRegressor(quantile=quantile, coef_prior=prior, criteria=False)
    draws = stack_draws(model.set_params(n_chains=2, random_state=0).fit(X, y))
    low, high = (np.quantile(y[k::2], quantile) for k in (0, 1))
    assert (np.abs(draws.mean(axis=0) - [low, high - low]) < 0.5 * sds).all()
    # The density at the quantile comes from about 100 rows, and so has an error of about 10%.
    assert_allclose(np.log(draws.std(axis=0) / sds), 0, atol=0.35)


def test_fit_informative_prior_combines_with_sampling_variance():
    y = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    sd = np.sqrt(np.pi / 2 / len(y))  # of the median
    model = BayesianQuantileRegressor(intercept_prior=Normal(2 * sd, sd), coef_prior=Normal())
    draws = model.set_params(random_state=0).fit(np.zeros((2000, 1)), y).posterior_["intercept"]
    assert_allclose([draws.mean(), draws.std()], [sd, sd / np.sqrt(2)], rtol=0.12)


def test_fit_weak_priors_match_pinball_minimum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = X @ [1, -2, 0] + rng.lognormal(size=400)
    exact = QuantileRegressor(quantile=0.3, alpha=0).fit(X, y)
    draws = stack_draws(BayesianQuantileRegressor(quantile=0.3, random_state=0).fit(X, y))
    assert (np.abs(draws.mean(axis=0) - [exact.intercept_, *exact.coef_]) < draws.std(axis=0)).all()


@pytest.mark.parametrize("prior", [None, Horseshoe()])
@pytest.mark.parametrize(("slope", "outlier"), [(1, 1e6), (1e4, 0)])
def test_fit_gross_outlier_or_tiny_noise_keeps_interval(slope, outlier, prior):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    y = rng.normal(slope * X[:, 0]) + outlier * (np.arange(200) == 0)
    model = BayesianQuantileRegressor(coef_prior=prior, random_state=0).fit(X, y)
    sd = np.sqrt(np.pi / 2 / 200)
    assert abs(model.coef_[0] - slope) < 4 * sd
    assert 0.4 * sd < model.posterior_.sd("coef")[0] < 2.5 * sd


def test_fit_group_and_spline_terms_cover_quantile():
    rng = np.random.default_rng(0)
    x, groups = rng.uniform(0, 3, 600), np.arange(600) % 20
    center, scale = np.sin(3 * x) + rng.normal(size=20)[groups], 0.2 + 0.3 * x
    X, y = np.column_stack([x, groups]), center + scale * rng.exponential(size=600)
    terms = [Spline(0), GroupEffect(1)]
    model = BayesianQuantileRegressor(quantile=0.75, terms=terms, random_state=0).fit(X, y)
    ends = model.predict_interval(X, level=0.9, kind="mean") - (center + scale * np.log(4))[:, None]
    assert np.mean(ends.prod(axis=1) < 0) > 0.75
    assert np.mean(y < model.predict(X)) == pytest.approx(0.75, abs=0.05)


def test_predict_interval_skewed_noise_covers_new_observations():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 1))
    model = BayesianQuantileRegressor(quantile=0.9, random_state=0)
    model.fit(X, X[:, 0] + rng.exponential(size=1500))
    levels = [0.05, 0.5, 0.9]
    assert_allclose(stats.expon.cdf(model.predict_quantiles([[0]], levels)[0]), levels, atol=0.055)
    assert model.predict([[0]], return_std=True)[1] == pytest.approx(1, abs=0.17)
    assert list(model.posterior_) == ["intercept", "coef"]


@pytest.mark.parametrize("quantile", [0, 1, 90, "median", np.nan, [0.1, 0.9]])
def test_fit_invalid_quantile_raises(quantile):
    with pytest.raises(ValueError, match="`quantile` must lie strictly between 0 and 1"):
        BayesianQuantileRegressor(quantile=quantile).fit([[0], [1], [2]], [0, 1, 3])
