"""Bounded and other non-normal priors on coefficients, against independent integration."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from montecarlo import SIGMAS, assert_matches_grid, assert_mean
from scipy import sparse, special, stats

from bayesreg import (
    SUR,
    BayesianLinearRegression,
    BayesianLogit,
    BayesianPoisson,
    BayesianQuantileRegressor,
    MultinomialLogit,
    StudentTRegressor,
    ZIPRegressor,
)
from bayesreg.priors import (
    Exponential,
    Gamma,
    HalfCauchy,
    HalfNormal,
    HalfStudentT,
    Horseshoe,
    Laplace,
    Normal,
    StudentT,
    TruncatedNormal,
)
from bayesreg.terms import GroupEffect, Linear, Spline

SEED = 0


def assert_matches_weighted(draws, samples, log_weights):
    """Compare the first two moments of ``draws`` with self-normalised importance sampling."""
    weights = special.softmax(log_weights)
    assert 1 / np.sum(weights**2) > 1500
    for k, (series, sample) in enumerate(zip(draws, samples, strict=True)):
        mean = weights @ sample
        for actual, values in [(series, sample), ((series - mean) ** 2, (sample - mean) ** 2)]:
            expected = weights @ values
            error = np.linalg.norm(weights * (values - expected))
            error = np.hypot(error, array_stats.mcse(actual, method="mean"))
            assert abs(actual.mean() - expected) < SIGMAS * error, f"entry {k}"


def test_linear_bound_pushed_by_hundreds_of_sds_matches_quadrature():
    rng = np.random.default_rng(SEED)
    x = rng.normal(size=200)
    y = 1 - 3 * x + 0.1 * rng.normal(size=200)
    model = BayesianLinearRegression(
        intercept_prior=Normal(0, 5),
        coef_prior=HalfNormal(2),
        sigma_prior=Exponential(1),
        random_state=SEED,
    ).fit(x[:, None], y)

    def compute_log_density(intercept, log_coef, sigma):
        coef, (xx, xy, yy) = np.exp(log_coef), (x @ x, x @ y, y @ y)
        squares = yy - 2 * coef * xy + coef**2 * xx + 200 * intercept**2
        squares = squares - 2 * intercept * (y.sum() - coef * x.sum())
        log_prior = -(intercept**2) / 50 - coef**2 / 8 + log_coef - sigma
        return log_prior - 200 * np.log(sigma) - squares / (2 * sigma**2)

    posterior = model.posterior_
    draws = posterior["intercept"], np.log(posterior["coef"][..., 0]), posterior["sigma"]
    axes = np.linspace(-1, 3, 80), np.linspace(-17, 0, 140), np.linspace(2, 4.5, 80)
    assert_matches_grid(draws, axes, compute_log_density)


@pytest.mark.parametrize("slope", [0.4, -2.0])
def test_poisson_correlated_bounded_coefficients_match_quadrature(slope):
    rng = np.random.default_rng(SEED)
    x = rng.normal(size=40)
    X = np.column_stack([x, x + 0.05 * rng.normal(size=40)])
    y = rng.poisson(np.exp(slope * x))
    priors = {0: Gamma(0.5, 1), 1: TruncatedNormal(1, 1, -0.2, 0.3)}
    model = BayesianPoisson(fit_intercept=False, coef_prior=priors, random_state=SEED).fit(X, y)

    def compute_log_density(log_first, logit_second):
        first, fraction = np.exp(log_first), special.expit(logit_second)
        second = 0.5 * fraction - 0.2
        eta = first[..., None] * X[:, 0] + second[..., None] * X[:, 1]
        log_prior = 0.5 * log_first - first - (second - 1) ** 2 / 2
        return log_prior + np.log(fraction * (1 - fraction)) + (y * eta - np.exp(eta)).sum(axis=-1)

    coef = model.posterior_["coef"]
    draws = np.log(coef[..., 0]), special.logit((coef[..., 1] + 0.2) / 0.5)
    assert_matches_grid(
        draws, [np.linspace(-36, 1.5, 500), np.linspace(-18, 14, 200)], compute_log_density
    )


@pytest.mark.parametrize("prior", [StudentT(2, 0.5, 0.3), Laplace(0.5, 0.3)])
def test_logit_student_intercept_holds_at_zero_and_matches_quadrature(prior):
    rng = np.random.default_rng(SEED)
    x = 3 + rng.normal(size=30)
    y = rng.random(30) < special.expit(x - 3)
    model = BayesianLogit(
        intercept_prior=StudentT(3, 1, 1), coef_prior={0: prior}, random_state=SEED
    ).fit(x[:, None], y)
    reference = stats.t(2, 0.5, 0.3) if isinstance(prior, StudentT) else stats.laplace(0.5, 0.3)

    def compute_log_density(intercept, coef):
        eta = intercept[..., None] + coef[..., None] * x
        log_prior = stats.t.logpdf(intercept, 3, 1, 1) + reference.logpdf(coef)
        return log_prior + (y * eta - np.logaddexp(0, eta)).sum(axis=-1)

    draws = model.posterior_["intercept"], model.posterior_["coef"][..., 0]
    axes = np.linspace(-20, 8, 250), np.linspace(-2.5, 6.5, 271)
    assert_matches_grid(draws, axes, compute_log_density)


@pytest.mark.parametrize("estimator", [BayesianLinearRegression, StudentTRegressor, BayesianLogit])
def test_bounds_with_crossed_groups_match_importance_sampling(estimator):
    rng, n, count = np.random.default_rng(SEED), 12, 200_000
    X = pd.DataFrame(0.6 * rng.normal(size=(n, 3)) + 0.3, columns=list("abc"))
    X["b"] += X["a"]
    X["g"], X["h"] = np.arange(n) % 3, np.arange(n) // 6
    y = stats.zscore(rng.normal(size=n) - 0.5 * X["a"].to_numpy())
    is_binary = estimator is BayesianLogit
    arguments = {} if is_binary else {"sigma_prior": Gamma(40, 40)}
    arguments |= {"df": 4} if estimator is StudentTRegressor else {}
    model = estimator(
        intercept_prior=StudentT(8, 0, 0.5),
        coef_prior={
            "a": HalfNormal(0.5),
            "b": Normal(0, 0.3),
            "c": TruncatedNormal(0, 0.5, upper=0),
        },
        terms=[GroupEffect(x, sd_prior=HalfStudentT(8, 0.4)) for x in "gh"],
        random_state=SEED,
        **arguments,
    ).fit(X, y > 0 if is_binary else y)

    intercept, coef = 0.5 * rng.standard_t(8, count), rng.normal(size=(3, count))
    coef = np.array([0.5 * abs(coef[0]), 0.3 * coef[1], -0.5 * abs(coef[2])])
    sds, sigma = 0.4 * abs(rng.standard_t(8, (2, count))), rng.gamma(40, 1 / 40, count)
    effects = sds[:, None] * rng.normal(size=(2, 3, count))
    eta = intercept + X[list("abc")].to_numpy() @ coef + effects[0, X["g"]] + effects[1, X["h"]]
    squares = ((y[:, None] - eta) / sigma) ** 2
    if is_binary:
        terms = (y > 0)[:, None] * eta - np.logaddexp(0, eta)
    else:
        is_student = estimator is StudentTRegressor
        terms = -np.log(sigma) - (2.5 * np.log1p(squares / 4) if is_student else squares / 2)
    posterior = model.posterior_
    draws = [posterior[x] for x in ("intercept", "g_sd", "h_sd")]
    draws += [*np.moveaxis(posterior["coef"], -1, 0), posterior["g_effect"][..., 0]]
    assert_matches_weighted(draws, [intercept, *sds, *coef, effects[0, 0]], terms.sum(axis=0))


def test_bounds_in_two_predictors_match_importance_sampling():
    rng, count = np.random.default_rng(SEED), 500_000
    X = rng.normal(size=(14, 2))
    y = rng.poisson(np.exp(0.5 - 0.5 * X[:, 0])) * (rng.random(14) > 0.3)
    model = ZIPRegressor(
        intercept_prior=Normal(0, 0.6),
        coef_prior={0: Exponential(0.3), 1: Normal(0, 0.4)},
        zero_features=[0],
        zero_intercept_prior=StudentT(10, -1, 1),
        zero_coef_prior=HalfNormal(1),
        random_state=SEED,
    ).fit(X, y)
    intercept, zero_intercept = rng.normal(0, 0.6, count), rng.standard_t(10, count) - 1
    coef = np.array([rng.exponential(0.3, count), rng.normal(0, 0.4, count)])
    zero_coef = abs(rng.normal(size=count))
    structural = special.expit(zero_intercept + X[:, :1] * zero_coef)
    rates = np.exp(intercept + X @ coef)
    terms = np.log1p(-structural) + y[:, None] * np.log(rates) - rates
    log_weights = np.where(y[:, None], terms, np.logaddexp(terms, np.log(structural))).sum(axis=0)
    posterior = model.posterior_
    draws = [posterior["intercept"], posterior["zero_intercept"], posterior["zero_coef"][..., 0]]
    draws += list(np.moveaxis(posterior["coef"], -1, 0))
    assert_matches_weighted(draws, [intercept, zero_intercept, zero_coef, *coef], log_weights)


def test_student_intercept_with_shrinkage_prior_matches_importance_sampling():
    rng, count = np.random.default_rng(SEED), 500_000
    X = rng.normal(size=(10, 2)) + 1
    y = 1 + stats.zscore(0.5 * X[:, 0] + rng.normal(size=10))
    model = BayesianLinearRegression(
        intercept_prior=StudentT(5, 0, 1),
        coef_prior=Laplace(0, 0.4),
        sigma_prior=Gamma(8, 8),
        random_state=SEED,
    ).fit(X, y)
    intercept, coef = rng.standard_t(5, count), rng.laplace(0, 0.4, (2, count))
    sigma = rng.gamma(8, 1 / 8, count)
    log_weights = stats.norm.logpdf(y[:, None], intercept + X @ coef, sigma).sum(axis=0)
    posterior = model.posterior_
    draws = [posterior["intercept"], posterior["sigma"], *np.moveaxis(posterior["coef"], -1, 0)]
    assert_matches_weighted(draws, [intercept, sigma, *coef], log_weights)


def test_bounds_far_from_the_data_leave_the_normal_posterior():
    rng = np.random.default_rng(SEED)
    year = rng.uniform(1990, 2020, 150)
    X = pd.DataFrame({"year": year, "square": year**2, "a": rng.normal(size=150)})
    X["b"], X["t"] = X["a"] + 1e-3 * rng.normal(size=150), rng.uniform(0, 6, 150)
    y = (
        0.01 * (year - 2000) ** 2
        + 100 * (X["a"] + X["b"])
        + np.sin(X["t"])
        + rng.normal(0, 0.1, 150)
    )
    bounded, normal = (
        BayesianLinearRegression(
            coef_prior={("a", "b"): prior}, terms=[Spline("t", n_basis=8)], random_state=SEED
        ).fit(X, y)
        for prior in (HalfNormal(500), Normal(0, 500))
    )
    assert bounded.sampler_info_["thinning"] <= 2
    expected = normal.posterior_.stacked("coef")
    scores = (bounded.posterior_.stacked("coef") - expected.mean(axis=0)) / expected.std(axis=0)
    np.testing.assert_allclose(scores.mean(axis=0), 0, atol=SIGMAS * (2 / 1000) ** 0.5)
    np.testing.assert_allclose(scores.std(axis=0), 1, atol=SIGMAS * (1 / 1000) ** 0.5)


def test_positive_prior_on_more_columns_than_rows_accepts_sparse_input():
    rng = np.random.default_rng(SEED)
    X = rng.random((8, 12)) * (rng.random((8, 12)) < 0.4)
    X[:, -1] = 0
    model = BayesianLinearRegression(coef_prior=Exponential(2), random_state=SEED)
    coef = model.fit(sparse.csr_array(X), X.sum(axis=1) + rng.normal(size=8)).posterior_["coef"]
    assert coef.min() > 0
    assert_mean(coef[..., -1], 2)


def test_bounds_apply_to_each_class_and_to_a_sigma_predictor():
    rng = np.random.default_rng(SEED)
    X, y = rng.normal(size=(60, 2)), rng.integers(3, size=60)
    model = MultinomialLogit(coef_prior={1: HalfCauchy(1)}, reference=0, random_state=SEED)
    coef = model.fit(X, y).posterior_["coef"]
    assert coef[:, :, 1:, 1].min() > 0 > coef[:, :, 1:, 0].min()
    term = Linear([0], prior={0: TruncatedNormal(0, 1, upper=-0.1)}, parameter="sigma")
    model = BayesianLinearRegression(terms=[term], random_state=SEED)
    model.fit(X, np.exp(0.5 * X[:, 0]) * rng.normal(size=60))
    assert -0.5 < model.posterior_["sigma_coef"].min() < model.posterior_["sigma_coef"].max() < -0.1


def test_bounded_sigma_coefficient_of_an_uncentred_column_matches_quadrature():
    rng = np.random.default_rng(SEED)
    year = rng.uniform(1990, 2010, 60)
    y = np.exp(0.03 * (year - 2000)) * rng.normal(size=60)
    terms = [Linear([]), Linear([0], prior=HalfNormal(0.003), parameter="sigma")]
    model = BayesianLinearRegression(
        intercept_prior=Normal(0, 1e-6), sigma_prior=Gamma(0.2, 1), terms=terms, random_state=SEED
    ).fit(year[:, None], y)
    assert model.sampler_info_["thinning"] <= 4

    def compute_log_density(log_coef, central):
        coef = np.exp(log_coef)
        logs, at_zero = central[..., None] + coef[..., None] * (year - 2000), central - 2000 * coef
        log_prior = log_coef - (coef / 0.003) ** 2 / 2 + 0.2 * at_zero - np.exp(at_zero)
        return log_prior - (logs + 0.5 * y**2 * np.exp(-2 * logs)).sum(axis=-1)

    coef = model.posterior_["sigma_coef"][..., 0]
    draws = np.log(coef), model.posterior_["sigma_intercept"] + 2000 * coef
    axes = np.linspace(-18, -3.5, 300), np.linspace(-0.8, 0.8, 100)
    assert_matches_grid(draws, axes, compute_log_density)


def test_bounds_on_unsupported_models_raise_errors():
    X, y = np.random.default_rng(SEED).normal(size=(2, 30, 2))
    with pytest.raises(ValueError, match=r"With Dask input.*bounded.*X.compute"):
        BayesianLinearRegression(coef_prior=HalfNormal()).fit(*map(da.from_array, (X, y[:, 0])))
    with pytest.raises(TypeError, match=r"`coef_prior` must be .* MultivariateNormal, Normal from"):
        SUR(coef_prior={0: HalfNormal()}).fit(X, y)
    with pytest.raises(TypeError, match=r"`intercept_prior` must be .*StudentT"):
        BayesianLinearRegression(intercept_prior=Horseshoe()).fit(X, y[:, 0])
    with pytest.raises(ValueError, match=r"coef_prior\[0\]`: `lower` must be less than `upper`"):
        BayesianLinearRegression(coef_prior={0: TruncatedNormal(0, 1, 2, 1)}).fit(X, y[:, 0])
    with pytest.raises(ValueError, match="adjusts its draws, which could move them past a bound"):
        BayesianQuantileRegressor(coef_prior=HalfNormal()).fit(X, y[:, 0])
