"""Variance components, quantile residuals and prior sensitivity."""

import numpy as np
import pandas as pd
import pytest
from cases import REGRESSIONS, get_fitted_case, parametrize_estimators, simulate_regression
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from bayesreg import (
    BayesianLinearRegression,
    BayesianLogit,
    BayesianPoisson,
    BayesianQuantileRegressor,
    CensoredRegressor,
    MultinomialLogit,
    ZIPRegressor,
    datasets,
    priors,
)
from bayesreg.inspection import prior_sensitivity, quantile_residuals, variance_components
from bayesreg.inspection._log_prior import compute_log_prior

SETTINGS = {"n_draws": 250, "n_chains": 2, "random_state": 0}
SLEEP = datasets.load_sleepstudy()


def test_variance_components_sleepstudy_match_draws_and_lme4():
    model = BayesianLinearRegression(formula="Reaction ~ Days + (1 | Subject)", **SETTINGS)
    result, p = variance_components(model.fit(SLEEP)), model.posterior_
    between, within = p["Subject_sd"] ** 2, p["sigma"] ** 2
    assert_allclose(result["variance"], np.stack([between, within], axis=-1))
    assert_allclose(result["icc[Subject]"], between / (between + within))
    assert_allclose(variance_components(model, SLEEP)["icc"], result["icc"])
    # lme4 estimates the variances 1378.2 and 960.5.
    assert abs(result.median("icc")[0] - 1378.2 / (1378.2 + 960.5)) < 0.5 * result.sd("icc")[0]


def test_variance_components_slopes_average_over_rows():
    model = BayesianLinearRegression(formula="Reaction ~ Days + (Days | Subject)", **SETTINGS)
    p, days = model.fit(SLEEP).posterior_, SLEEP.Days
    sd, slope_sd, corr = (
        p["Subject_sd"],
        p["Subject_slope_sd"][..., 0],
        p["Subject_corr"][..., 0, 1],
    )
    expected = sd**2 + 2 * corr * sd * slope_sd * days.mean() + slope_sd**2 * (days**2).mean()
    assert_allclose(variance_components(model, SLEEP)["variance[Subject]"], expected)
    with pytest.raises(ValueError, match=r"variance_components\(model, X\)"):
        variance_components(model)


def test_variance_components_logit_and_poisson_follow_nakagawa():
    X, y = SLEEP[["Subject"]], SLEEP.Reaction
    logit = BayesianLogit(formula="(1 | Subject)", **SETTINGS).fit(X, y > 300)
    between = logit.posterior_["Subject_sd"] ** 2
    assert_allclose(variance_components(logit)["icc"][..., 0], between / (between + np.pi**2 / 3))
    poisson = BayesianPoisson(formula="(1 | Subject)", **SETTINGS).fit(X, y // 30)
    mean = np.exp(poisson.posterior_["intercept"] + poisson.posterior_["Subject_sd"] ** 2 / 2)
    assert_allclose(variance_components(poisson, X)["variance[residual]"], np.log1p(1 / mean))
    with pytest.raises(ValueError, match="no group term"):
        variance_components(get_fitted_case("linear").model)


@pytest.mark.parametrize(
    ("estimator", "message"), [(ZIPRegressor, "a zero part"), (MultinomialLogit, "each class")]
)
def test_variance_components_several_predictors_raise(estimator, message):
    model = estimator(formula="(1 | Subject)", **SETTINGS).fit(SLEEP, SLEEP.Days % 3)
    with pytest.raises(ValueError, match=message):
        variance_components(model, SLEEP)


def test_quantile_residuals_linear_model_match_mixture_cdf():
    fit = get_fitted_case("linear")
    means, sigma = fit.model.sample_mean(fit.X), fit.model.posterior_["sigma"][..., None]
    expected = special.ndtri(stats.norm.cdf(fit.y, means, sigma).mean(axis=(0, 1)))
    assert_allclose(quantile_residuals(fit.model, fit.X, fit.y), expected, atol=1e-8)


def test_quantile_residuals_counts_lie_within_their_step_and_repeat():
    fit = get_fitted_case("poisson")
    residuals, rates = quantile_residuals(fit.model, fit.X, fit.y), fit.model.sample_mean(fit.X)
    lower, upper = (stats.poisson.cdf(fit.y - k, rates).mean(axis=(0, 1)) for k in (1, 0))
    fractions = (special.ndtr(residuals) - lower) / (upper - lower)
    assert stats.kstest(fractions, "uniform").pvalue > 1e-4
    assert_array_equal(quantile_residuals(fit.model, fit.X, fit.y), residuals)
    assert (quantile_residuals(fit.model, fit.X, fit.y, random_state=1) != residuals).all()


@parametrize_estimators()
def test_quantile_residuals_every_estimator_are_on_the_normal_scale(name):
    fit = get_fitted_case(name)
    residuals = quantile_residuals(fit.model, fit.X, fit.y)
    assert len(residuals) == len(fit.X)
    for column in residuals.reshape(len(residuals), -1).T:
        assert stats.kstest(column[~np.isnan(column)], "norm").pvalue > 1e-4


def test_quantile_residuals_censored_outcomes_lie_within_their_bounds():
    rng = np.random.default_rng(0)
    X, y = np.zeros((200, 1)), rng.normal(size=200)
    bounds = np.column_stack([np.where(y < 0, -np.inf, y), np.maximum(y, 0)])
    model = CensoredRegressor(**SETTINGS).fit(X, bounds)
    loc, scale = model.sample_mean(X), model.posterior_["sigma"][..., None]
    lower, upper = (stats.norm.cdf(x, loc, scale).mean(axis=(0, 1)) for x in bounds.T)
    probabilities = special.ndtr(quantile_residuals(model, X, bounds))
    assert_allclose(probabilities[y > 0], lower[y > 0])
    assert stats.kstest((probabilities / upper)[y < 0], "uniform").pvalue > 1e-4


def test_prior_sensitivity_matches_arviz_and_finds_conflict():
    arviz = pytest.importorskip("arviz")
    X, y = simulate_regression(BayesianLinearRegression, 40)
    model = BayesianLinearRegression(
        intercept_prior=priors.Normal(0, 10),
        coef_prior=priors.Normal([-1, 0], [0.2, 10]),
        sigma_prior=priors.HalfNormal(3),
        **SETTINGS,
    )
    p = model.fit(X[:, :2], y).posterior_
    table = prior_sensitivity(model, X[:, :2], y)
    log_prior = stats.norm.logpdf(p["coef"], [-1, 0], [0.2, 10]).sum(axis=-1)
    log_prior += stats.norm.logpdf(p["intercept"], 0, 10) + stats.halfnorm.logpdf(p["sigma"], 0, 3)
    groups = {
        "log_prior": {"p": log_prior},
        "log_likelihood": {"y": model.log_likelihood(X[:, :2], y)},
    }
    data = arviz.from_dict({"posterior": {key: np.array(x) for key, x in p.items()}, **groups})
    expected = arviz.psense_summary(data, round_to=6)[["prior", "likelihood"]]
    assert_allclose(table[["prior", "likelihood"]], expected, rtol=0.05, atol=2e-3)
    assert table.diagnosis["coef[x0]"] == "prior-data conflict"
    with pytest.raises(ValueError, match="fitted to"):
        prior_sensitivity(model, X[:, :2], y + 1)


def test_prior_sensitivity_quantile_regression_raises_error():
    X, y = simulate_regression(BayesianQuantileRegressor, 50)
    with pytest.raises(TypeError, match="exact posterior"):
        prior_sensitivity(BayesianQuantileRegressor(**SETTINGS).fit(X, y), X, y)


@pytest.mark.parametrize(
    "estimator", [x for x in REGRESSIONS if x is not BayesianQuantileRegressor]
)
def test_prior_sensitivity_default_priors_with_ample_data_are_weak(estimator):
    X, y = simulate_regression(estimator, 400)
    table = prior_sensitivity(estimator(**SETTINGS).fit(X, y), X, y, name="coef")
    assert (table.diagnosis == "").all()
    assert (table.likelihood > table.prior).all()


@pytest.mark.parametrize(
    ("estimator", "arguments", "scalar_count"),
    [
        (BayesianLinearRegression, {}, 4),
        (BayesianLogit, {"coef_prior": priors.StudentT(30, 1, 2)}, 3),
        (MultinomialLogit, {"intercept_prior": priors.Normal(), "coef_prior": priors.Normal()}, 6),
    ],
)
def test_log_prior_plus_likelihood_varies_as_a_log_posterior(estimator, arguments, scalar_count):
    """Under a nearly normal posterior, its log density has the variance dimension / 2."""
    rng = np.random.default_rng(0)
    X = rng.normal([50, 0], 1, (60, 2)) - ([50, 0] if arguments else 0)
    y = rng.integers(3 if estimator is MultinomialLogit else 2, size=60)
    model = estimator(random_state=0, **arguments).fit(X, y)
    log_posterior = compute_log_prior(model) + model.log_likelihood(X, y).sum(axis=2).ravel()
    assert log_posterior.var() == pytest.approx(scalar_count / 2, rel=0.25)


def test_log_prior_hierarchical_priors_count_only_the_top_level():
    model = BayesianLinearRegression(
        formula="Reaction ~ Days + (Days | Subject)",
        intercept_prior=priors.Normal(250, 50),
        coef_prior=priors.LearnedRidge(priors.HalfNormal(20)),
        sigma_prior=priors.Gamma(2, 0.1),
        sd_prior={"Subject": priors.Exponential([30, 5])},
        **SETTINGS,
    )
    p = model.fit(SLEEP).posterior_
    expected = stats.norm.logpdf(p["intercept"], 250, 50) + stats.gamma.logpdf(p["sigma"], 2, 0, 10)
    expected += stats.halfnorm.logpdf(p["global_scale"], 0, 20)
    expected += -p["Subject_sd"] / 30 - p["Subject_slope_sd"][..., 0] / 5
    expected += np.log(1 - p["Subject_corr"][..., 0, 1] ** 2)
    assert np.ptp(compute_log_prior(model) - expected.ravel()) < 1e-8


def test_prior_sensitivity_other_model_raises():
    with pytest.raises(TypeError, match="exact posterior; got SUR"):
        prior_sensitivity(get_fitted_case("sur").model, pd.DataFrame())


def test_log_prior_sigma_with_predictor_applies_at_the_mean_of_its_columns():
    formula = ["Reaction ~ 1", "sigma ~ Days"]
    model = BayesianLinearRegression(formula=formula, **SETTINGS).fit(SLEEP)
    p, used = model.posterior_, model.priors_
    slope, intercept_prior = p["sigma_coef"][..., 0], used["intercept_prior"]
    expected = -p["sigma"] * np.exp(slope * SLEEP.Days.mean()) / used["sigma_prior"].scale
    expected += stats.norm.logpdf(p["intercept"], intercept_prior.loc, intercept_prior.scale)
    slope_prior = used["sigma_coef_prior"]
    variance = slope_prior.cov if hasattr(slope_prior, "cov") else slope_prior.scale**2
    expected -= 0.5 * slope**2 / np.ravel(variance)
    assert np.ptp(compute_log_prior(model) - expected.ravel()) < 1e-8
