"""Each regression's posterior against quadrature or a closed form, where it is skewed."""

import numpy as np
import pytest
from montecarlo import assert_matches_grid, assert_mean
from numpy import linspace
from scipy import special, stats

import bayesreg
from bayesreg._regression.samplers import table
from bayesreg.priors import (
    Exponential,
    Gamma,
    GammaPrecision,
    HalfCauchy,
    HalfNormal,
    MultivariateNormal,
    Normal,
)

x = np.array([-1.2, -0.7, -0.3, 0.1, 0.4, 0.9, 1.5, 2.2])
X = x[:, None]
PRIORS = {"intercept_prior": Normal(0.5, 3), "coef_prior": Normal(-0.5, 2)}
SETTINGS = {"n_draws": 2500, "random_state": 0}
A, B = linspace(-14, 14, 281), linspace(-10, 10, 241)


def compute_log_prior(a, b):
    return stats.norm.logpdf(a, 0.5, 3) + stats.norm.logpdf(b, -0.5, 2)


def get_coefficient_draws(model):
    return [model.posterior_["intercept"], model.posterior_["coef"][..., 0]]


def force_sampler(monkeypatch, name):
    """Make ``name`` the only entry of the table, and let it accept every model."""
    sampler = table.SAMPLERS[name]._replace(supports=lambda model: True)
    monkeypatch.setattr(table, "SAMPLERS", {name: sampler})


@pytest.fixture(params=["independence", "nuts"])
def sampler_name(request, monkeypatch):
    if request.param == "nuts":
        monkeypatch.setattr("bayesreg._inference.selection._sampler_override", ("nuts",))
    return request.param


@pytest.mark.parametrize(
    ("estimator", "log_cdf"),
    [(bayesreg.BayesianLogit, special.log_expit), (bayesreg.ProbitBinomial, special.log_ndtr)],
)
@pytest.mark.parametrize("y", [x > 0.2, x == 0.9], ids=["separated", "one event"])
def test_binary_skewed_posterior_matches_quadrature(estimator, log_cdf, y, sampler_name):
    def compute_log_density(a, b):
        signs = 2 * y - 1
        return compute_log_prior(a, b) + sum(
            log_cdf(s * (a + b * v)) for s, v in zip(signs, x, strict=True)
        )

    model = estimator(**PRIORS, **SETTINGS).fit(X, y)
    assert model.sampler_info_["route"] == sampler_name
    assert_matches_grid(get_coefficient_draws(model), [A, B], compute_log_density)


def test_poisson_exposure_and_weights_match_quadrature(sampler_name):
    y, exposure, weights = np.array([0, 0, 0, 1, 0, 0, 2, 1]), 1 + x**2, np.linspace(0, 2, 8)

    def compute_log_density(a, b):
        rows = zip(x, y, exposure, weights, strict=True)
        terms = (w * stats.poisson.logpmf(k, e * np.exp(a + b * v)) for v, k, e, w in rows)
        return compute_log_prior(a, b) + sum(terms)

    model = bayesreg.BayesianPoisson(**PRIORS, **SETTINGS).fit(X, y, weights, exposure=exposure)
    assert_matches_grid(get_coefficient_draws(model), [A, B], compute_log_density)


def test_multinomial_middle_reference_matches_quadrature(sampler_name):
    y = np.array([0, 0, 0, 1, 0, 2, 2, 2])

    def compute_log_density(b0, b2):
        total = stats.norm.logpdf(b0, -0.5, 2) + stats.norm.logpdf(b2, -0.5, 2)
        for v, k in zip(x, y, strict=True):
            total = total + (b0, 0, b2)[k] * v - np.log(np.exp(b0 * v) + 1 + np.exp(b2 * v))
        return total

    model = bayesreg.MultinomialLogit(
        reference=1, fit_intercept=False, coef_prior=Normal(-0.5, 2), **SETTINGS
    ).fit(X, y)
    coef = model.posterior_["coef"][..., 0]
    assert not coef[..., 1].any()
    assert_matches_grid([coef[..., 0], coef[..., 2]], [B, B], compute_log_density)


def test_negative_binomial_few_rows_matches_quadrature(sampler_name):
    y = np.array([0, 3, 0, 1, 9, 0, 2, 14])

    def compute_log_density(b, u):
        r, rows = np.exp(u), zip(x, y, strict=True)
        total = sum(stats.nbinom.logpmf(k, r, r / (r + np.exp(b * v))) for v, k in rows)
        return total + stats.norm.logpdf(b, -0.5, 2) + stats.halfcauchy.logpdf(r, 0, 2) + u

    model = bayesreg.NegativeBinomialRegressor(
        fit_intercept=False, coef_prior=Normal(-0.5, 2), shape_prior=HalfCauchy(2), **SETTINGS
    ).fit(X, y)
    draws = [get_coefficient_draws(model)[1], np.log(model.posterior_["shape"])]
    assert_matches_grid(draws, [B, linspace(-8, 14, 221)], compute_log_density)


@pytest.mark.parametrize("seed", range(12))
def test_zip_flat_likelihood_region_matches_quadrature(seed):
    rows = np.array([104, 135, 135, 90, 45, 18, 6, 2])
    y = np.repeat(np.arange(8), rows)

    def compute_log_density(a, z):
        counts = y.sum() * a - rows[1:].sum() * np.exp(a) - len(y) * np.logaddexp(0, z)
        return counts + rows[0] * np.logaddexp(z, -np.exp(a)) - (a**2 + z**2) / (2 * 31.6**2)

    wide = Normal(0, 31.6)
    model = bayesreg.ZIPRegressor(
        count_features=[], zero_features=[], intercept_prior=wide, zero_intercept_prior=wide,
        random_state=seed,
    ).fit(np.zeros((len(y), 1)), y)  # fmt: skip
    draws = [model.posterior_["intercept"], model.posterior_["zero_intercept"]]
    assert_matches_grid(
        draws, [linspace(0.4, 1, 121), linspace(-170, 2, 3441)], compute_log_density
    )


SCALE_PRIORS = [
    (HalfNormal(2), stats.halfnorm(0, 2).logpdf),
    (HalfCauchy(0.5), stats.halfcauchy(0, 0.5).logpdf),
    (Exponential(3), stats.expon(0, 3).logpdf),
    (Gamma(3, 2), stats.gamma(3, 0, 0.5).logpdf),
    (GammaPrecision(2, 3), lambda s: stats.gamma.logpdf(s**-2, 2, 0, 1 / 3) - 3 * np.log(s)),
]
NOISY = np.array([-1.9, -0.2, 0.1, -0.8, 4.5, 1.3, 2.2, 2.6])


@pytest.mark.parametrize(("prior", "log_scale_prior"), SCALE_PRIORS)
def test_linear_every_sigma_prior_matches_quadrature(prior, log_scale_prior):
    def compute_log_density(a, b, u):
        squares = sum((k - a - b * v) ** 2 for v, k in zip(x, NOISY, strict=True))
        return (
            compute_log_prior(a, b)
            - 0.5 * squares * np.exp(-2 * u)
            - 7 * u
            + log_scale_prior(np.exp(u))
        )

    model = bayesreg.BayesianLinearRegression(sigma_prior=prior, **PRIORS, **SETTINGS).fit(X, NOISY)
    draws = [*get_coefficient_draws(model), np.log(model.posterior_["sigma"])]
    axes = [linspace(-7, 7, 121), linspace(-5, 7, 101), linspace(-1.5, 3.5, 101)]
    assert_matches_grid(draws, axes, compute_log_density)


@pytest.mark.parametrize("n", [3, 8], ids=["saturated", "plain"])
@pytest.mark.parametrize("table_entry", ["noncentered", "density"])
@pytest.mark.parametrize(
    ("model", "noise"),
    [(bayesreg.LaplaceRegressor(), stats.laplace), (bayesreg.StudentTRegressor(df=3), stats.t(3))],
)
def test_robust_families_few_rows_match_quadrature(
    model, noise, n, sampler_name, table_entry, monkeypatch
):
    force_sampler(monkeypatch, table_entry)

    def compute_log_density(b, u):
        rows = zip(x[:n], NOISY[:n], strict=True)
        total = sum(noise.logpdf((k - b * v) / np.exp(u)) - u for v, k in rows)
        return total + stats.norm.logpdf(b, -0.5, 2) + stats.gamma.logpdf(np.exp(u), 3, 0, 0.5) + u

    model.set_params(fit_intercept=False, coef_prior=Normal(-0.5, 2), sigma_prior=Gamma(3, 2))
    model.set_params(**SETTINGS).fit(X[:n], NOISY[:n])
    draws = [get_coefficient_draws(model)[1], np.log(model.posterior_["sigma"])]
    assert_matches_grid(draws, [linspace(-10, 10, 801), linspace(-6, 4, 201)], compute_log_density)


def test_student_t_estimated_df_matches_quadrature(sampler_name):
    def compute_log_density(b, u, w):
        rows = zip(x, NOISY, strict=True)
        total = sum(stats.t.logpdf((k - b * v) / np.exp(u), np.exp(w)) - u for v, k in rows)
        priors = stats.norm.logpdf(b, -0.5, 2) - np.exp(u) / 3 + u + 2 * w - 0.1 * np.exp(w)
        return total + priors

    model = bayesreg.StudentTRegressor(
        fit_intercept=False, coef_prior=Normal(-0.5, 2), sigma_prior=Exponential(3), **SETTINGS
    ).fit(X, NOISY)
    draws = [
        get_coefficient_draws(model)[1],
        *(np.log(model.posterior_[k]) for k in ("sigma", "df")),
    ]
    axes = [linspace(-5, 7, 121), linspace(-4, 3, 71), linspace(-2, 6, 61)]
    assert_matches_grid(draws, axes, compute_log_density)


@pytest.mark.parametrize(("n", "p"), [(30, 4), (6, 6), (5, 12)])
def test_linear_joint_prior_matches_dense_algebra(n, p):
    rng = np.random.default_rng(n)
    X, y, factor = rng.normal(2, 1, (n, p)), rng.normal(size=n), rng.normal(size=(p, p)) / p
    mean, cov = rng.normal(size=p + 1), np.diag([9.0] + [0.1] * p)
    cov[1:, 1:] += factor @ factor.T
    design, sigmas = np.column_stack([np.ones(n), X]), np.linspace(0.002, 12, 1500)
    marginal = design @ cov @ design.T + sigmas[:, None, None] ** 2 * np.eye(n)
    gains, residual = cov @ design.T @ np.linalg.inv(marginal), y - design @ mean
    logs = -0.5 * (np.linalg.slogdet(marginal)[1] + np.linalg.inv(marginal) @ residual @ residual)
    weights = special.softmax(logs + stats.gamma.logpdf(sigmas, 3, 0, 0.5))
    means = mean + gains @ residual
    squares = means**2 + (cov - gains @ design @ cov).diagonal(axis1=1, axis2=2)

    posterior = bayesreg.BayesianLinearRegression(
        intercept_prior=Normal(mean[0], 3), coef_prior=MultivariateNormal(mean[1:], cov[1:, 1:]),
        sigma_prior=Gamma(3, 2), **SETTINGS,
    ).fit(X, y).posterior_  # fmt: skip
    assert_mean(posterior["sigma"], weights @ sigmas)
    for j, draws in enumerate([posterior["intercept"], *np.moveaxis(posterior["coef"], -1, 0)]):
        assert_mean(draws, weights @ means[:, j])
        assert_mean(draws**2, weights @ squares[:, j])


def test_logit_wide_design_matches_importance_sampling():
    rng = np.random.default_rng(0)
    X, y = rng.normal(1, 1, (4, 9)), np.array([0, 1, 1, 0])
    a, b = rng.normal(0.5, 3, 10**6), rng.normal(-0.1, 0.5, (10**6, 9))
    weights = special.expit((2 * y - 1) * (a[:, None] + b @ X.T)).prod(axis=1)
    model = bayesreg.BayesianLogit(
        intercept_prior=Normal(0.5, 3), coef_prior=Normal(-0.1, 0.5), random_state=0
    ).fit(X, y)
    for draws, prior in zip(get_coefficient_draws(model), (a, b[:, 0]), strict=True):
        assert_mean(draws, np.average(prior, weights=weights))
        assert_mean(draws**2, np.average(prior**2, weights=weights))
