"""Terms on other parameters than the main predictor."""

import pickle

import numpy as np
import pandas as pd
import pytest
from montecarlo import assert_matches_grid, assert_mean
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import bayesreg as br
from bayesreg._families.gamma import GammaFamily
from bayesreg._families.gaussian import GaussianFamily
from bayesreg._families.student_t import StudentTFamily
from bayesreg._regression.samplers import table
from bayesreg._regression.varying import VaryingFamily, VaryingParameter
from bayesreg.priors import Gamma, Normal
from bayesreg.terms import GroupEffect, Linear, Spline

Linreg = br.BayesianLinearRegression


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def compute_t_density(y, eta, sigma, df):
    return stats.t.logpdf(y, df, eta, sigma)


@pytest.mark.parametrize(
    ("base", "names", "compute_density"),
    [
        (GaussianFamily(), ["sigma"], stats.norm.logpdf),
        (StudentTFamily(None), ["sigma"], compute_t_density),
        (StudentTFamily(None), ["df"], compute_t_density),
        (StudentTFamily(None), ["sigma", "df"], compute_t_density),
        (GammaFamily(), ["shape"], lambda y, eta, k: stats.gamma.logpdf(y, k, 0, np.exp(eta) / k)),
    ],
)
def test_varying_kernel_matches_scipy_and_its_derivatives(rng, base, names, compute_density):
    family = VaryingFamily(base, [VaryingParameter(name, "", [], -1.0, 1.2) for name in names])
    y, count = rng.gamma(2, size=300), 1 + len(names)
    point = rng.normal(size=(count + len(base.auxiliary_names), 300))
    point[count:] = 0.3
    statistics = family.compute_response_statistics(y, None)

    def compute_expected(point):
        logs = point[count:].copy()
        logs[family.indices] = np.clip(logs[family.indices] + point[1:count], -1.0, 1.2)
        return compute_density(y, point[0], *np.exp(logs))

    arguments = y, statistics, point[None, :count], point[None, count:, 0].copy()
    assert_allclose(family.compute_log_density(*arguments)[0], compute_expected(point), atol=1e-10)
    steps = 1e-6 * np.eye(len(point))[..., None]
    expected = [(compute_expected(point + h) - compute_expected(point - h)) / 2e-6 for h in steps]
    actual = family.build_kernel().evaluate_pointwise(*arguments, True)[1][0]
    assert_allclose(actual, expected, atol=1e-5)
    actual = family.compute_derivatives(y, statistics, point[:count], point[count:, 0].copy())[1]
    assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("sampler", ["density", "transport"])
def test_sigma_prior_holds_where_the_columns_are_zero(rng, monkeypatch, sampler):
    monkeypatch.setattr(table, "SAMPLERS", {sampler: table.SAMPLERS[sampler]})
    x = rng.uniform(2, 4, 25)
    y, terms = (
        rng.normal(1, np.exp(0.5 * x - 1)),
        [Linear([]), Linear([0], Normal(0, 0.4), "sigma")],
    )
    model = Linreg(terms=terms, intercept_prior=Normal(0, 2), sigma_prior=Gamma(3, 3), n_draws=4000)
    posterior = model.set_params(random_state=0).fit(x[:, None], y).posterior_

    def compute_log_density(mean, log_sigma, coef):
        sd = np.exp(log_sigma[..., None] + coef[..., None] * x)
        value = np.sum(-0.5 * ((y - mean[..., None]) / sd) ** 2 - np.log(sd), axis=-1)
        return value - mean**2 / 8 + 3 * (log_sigma - np.exp(log_sigma)) - coef**2 / 0.32

    draws = posterior["intercept"], np.log(posterior["sigma"]), posterior["sigma_coef"][..., 0]
    axes = np.linspace(-1.2, 3.2, 50), np.linspace(-3.2, 1.8, 70), np.linspace(-0.6, 1.3, 70)
    assert_matches_grid(draws, axes, compute_log_density)


def test_sigma_default_prior_does_not_depend_on_the_origin(rng):
    x = rng.random((200, 1))
    y = rng.normal(0, np.exp(3 * x[:, 0]))
    near, far = (
        Linreg(terms=[Linear([0], parameter="sigma")], random_state=0).fit(x + shift, y)
        for shift in (0, 2020)
    )
    assert_allclose(far.predict_interval(x + 2020), near.predict_interval(x), atol=1e-3)
    assert far.dic_ == pytest.approx(near.dic_, abs=1e-3)
    assert far.posterior_.mean("sigma_intercept") < -1000


def test_location_scale_intervals_cover_in_every_quintile(rng):
    x = np.append(rng.random(600), np.linspace(0, 1, 500))[:, None]
    mean, sd = np.sin(6 * x[:, 0]), np.exp(1.5 * np.cos(5 * x[:, 0]))
    terms = [Spline(0), Spline(0, parameter="sigma")]
    model = Linreg(terms=terms, random_state=0).fit(x[:600], rng.normal(mean, sd)[:600])
    bounds = model.predict_quantiles(x[600:], [0.05, 0.95])
    coverage = np.diff(stats.norm.cdf(bounds, mean[600:, None], sd[600:, None]))
    assert_allclose(coverage.reshape(5, -1).mean(axis=1), 0.9, atol=0.08)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(x, True), model.predict(x, True))


@pytest.mark.parametrize("estimator", [Linreg, br.LaplaceRegressor, br.StudentTRegressor])
def test_return_std_beyond_the_range_is_not_dominated_by_extreme_sigma_draws(rng, estimator):
    terms = [Linear([]), Linear([0], parameter="sigma")]
    model = estimator(terms=terms, random_state=0).fit(rng.random((60, 1)), rng.normal(size=60))
    posterior = model.posterior_
    median = np.median(posterior["sigma"] * np.exp(30 * posterior["sigma_coef"][..., 0]))
    (sd,) = model.predict([[30]], return_std=True)[1]
    assert median < sd < 15 * median + 1  # draws are clipped at 10 times their median


def test_group_on_sigma_seen_and_unseen_levels_match_their_draws(rng):
    X = pd.DataFrame({"g": np.arange(240) % 12})
    y = rng.normal(0, np.exp(rng.normal(size=12))[X.g])
    model = Linreg(terms=[GroupEffect("g", parameter="sigma")], random_state=0).fit(X, y)
    posterior = model.posterior_
    sd = posterior["sigma"][..., None] * np.exp(posterior["sigma_g_effect"][..., X.g])
    values = stats.norm.logpdf(y, posterior["intercept"][..., None], sd)
    assert_allclose(model.log_likelihood(X, y), values)
    lppd = special.logsumexp(values, axis=(0, 1), b=1 / 4000)
    assert model.waic_ == pytest.approx(-2 * np.sum(lppd - values.var(axis=(0, 1))), abs=0.05)
    new = pd.DataFrame({"g": [99]})
    new_sd = posterior["sigma"] * np.exp(rng.normal(0, posterior["sigma_g_sd"]))
    ((upper,),) = model.predict_quantiles(new, [0.9])
    assert_mean(stats.norm.cdf(upper, posterior["intercept"], new_sd), 0.9)
    assert_mean(1.0 * (model.sample_predictive(new, random_state=0)[..., 0] < upper), 0.9)


def test_group_on_sigma_tied_level_stays_above_the_rounding_limit(rng):
    X = pd.DataFrame({"g": np.arange(200) % 10})
    y = np.where(X.g == 0, 2, np.round(rng.normal(size=200) * 2))
    terms = [GroupEffect("g"), GroupEffect("g", parameter="sigma")]
    sd = Linreg(terms=terms, random_state=0).fit(X, y).predict(X[:2], return_std=True)[1]
    assert 0.05 <= sd[0] < 0.1 < 1 < sd[1]


def test_zero_part_terms_enter_the_structural_zero_probability(rng):
    X = pd.DataFrame({"x": rng.random(600), "g": np.arange(600) % 6})
    truth = special.expit(2 * np.sin(6 * X.x) + rng.normal(size=6)[X.g])
    y = rng.poisson(8, 600) * (rng.random(600) > truth)
    terms = [Spline("x", parameter="zero"), GroupEffect("g", parameter="zero")]
    model = br.ZIPRegressor(terms=terms, random_state=0).fit(X, y)
    assert {"zero_x_spline_sd", "zero_g_sd"} < set(model.posterior_)
    assert np.abs(model.predict_structural_zero(X) - truth).mean() < 0.08


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (br.BayesianPoisson(terms=[Linear([0], parameter="sigma")]), r"one of \[None\]"),
        (br.ZIPRegressor(terms=[Linear([0], parameter="zero")], zero_features=[0]), "both set"),
        (Linreg(terms=[Linear([0], parameter="sigma")] * 2), "2 Linear terms for one predictor"),
        (Linreg(terms=[Linear([0], parameter=1)]), "must be None or a name"),
    ],
)
def test_parameter_invalid_term_raises(rng, model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(rng.random((30, 2)), rng.poisson(2, 30))
