"""Shrinkage priors, against quadrature, importance sampling and NumPyro."""

import inspect
import json
import pickle
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import REGRESSIONS
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LassoCV
from sklearn.utils.estimator_checks import check_estimator

from bayesreg import (
    BayesianLinearRegression,
    BayesianLogit,
    MultinomialLogit,
    ZIPRegressor,
)
from bayesreg._kernels.simd import diagnostics
from bayesreg.priors import Gamma, HalfNormal, Horseshoe, Laplace, LearnedRidge, Normal, StudentT

MAX_Z_SCORE = 4.75  # Monte Carlo errors
PRIORS = {
    "laplace": Laplace(0.2, 0.5),
    "student": StudentT(2, -0.2, 0.4),
    "horseshoe": Horseshoe(0.3),
    "fixed slab": Horseshoe(0.5, slab_scale=0.7, slab_df=None),
    "slab": Horseshoe(0.5, slab_scale=0.7, slab_df=3),
    "ridge": LearnedRidge(HalfNormal(0.8)),
}
parametrize_priors = pytest.mark.parametrize("name", PRIORS)


def draw_prior(name, rng, size, p):
    """Coefficients (size, p) and the learned scales, straight from each prior's definition."""
    if name == "laplace":
        return rng.laplace(0.2, 0.5, (size, p)), {}
    if name == "student":
        return -0.2 + 0.4 * rng.standard_t(2, (size, p)), {}
    if name == "ridge":
        scale = np.abs(rng.normal(0, 0.8, size))
        return rng.normal(0, scale[:, None], (size, p)), {"global_scale": scale}
    scale = PRIORS[name].scale * np.abs(rng.standard_cauchy(size))
    scales = {"global_scale": scale, "local_scale": np.abs(rng.standard_cauchy((size, p)))}
    sd = scale[:, None] * scales["local_scale"]
    if name == "slab":
        scales["slab_scale"] = 0.7 * np.sqrt(3 / rng.chisquare(3, size))
    if name != "horseshoe":
        slab = np.reshape(scales.get("slab_scale", 0.7), (-1, 1))
        sd = slab * sd / np.hypot(slab, sd)
    return rng.normal(0, sd), scales


def compute_prior_masses(name, edges):
    """The prior's probability between neighbouring edges, by quadrature over its scales."""
    if name in ("laplace", "student"):
        marginal = stats.laplace(0.2, 0.5) if name == "laplace" else stats.t(2, -0.2, 0.4)
        return np.diff(marginal.cdf(edges))
    u = np.arange(-14.05, 14, 0.2)
    sd, weights = np.exp(u), stats.halfnorm(0, 0.8).pdf(np.exp(u)) * np.exp(u)
    if name != "ridge":  # the log of a product of two half-Cauchy variables
        sd, weights = PRIORS[name].scale * sd, u / np.sinh(u)
    if "slab" in name:
        slab, slab_weights = np.array([0.7]), np.ones(1)
        if name == "slab":
            squares = np.exp(np.arange(-7, 4, 0.4))
            slab, slab_weights = 0.7 * np.sqrt(3 / squares), stats.chi2(3).pdf(squares) * squares
        sd, weights = (
            (1 / np.hypot(1 / sd[:, None], 1 / slab)).ravel(),
            np.outer(weights, slab_weights),
        )
    return np.diff(special.ndtr(edges[:, None] / sd) @ weights.ravel())


def assert_means(values, expected, error=0.0):
    """``values`` is (chain, draw, ...), and ``error`` that of the expectation."""
    values = np.ascontiguousarray(values.reshape(*values.shape[:2], -1))
    draw_error = values.std(axis=(0, 1)) / np.sqrt(diagnostics.compute_mean_ess(values))
    z = (values.mean(axis=(0, 1)) - np.ravel(expected)) / np.hypot(draw_error, np.ravel(error))
    assert np.abs(z).max() < MAX_Z_SCORE, z


def assert_matches_weighted_prior(posterior, draws, log_likelihood):
    """Draws from the prior, weighted by their likelihood, are an independent posterior."""
    weights = special.softmax(np.nan_to_num(log_likelihood, nan=-np.inf))
    assert 1 / (weights @ weights) > 500
    for name, values in draws.items():
        positive = (values > 0).all()
        for function in [np.log] if positive else [np.arctan, lambda x: np.arctan(x) ** 2]:
            flat = function(values.reshape(len(values), -1))
            mean = weights @ flat
            assert_means(function(posterior[name]), mean, np.sqrt(weights**2 @ (flat - mean) ** 2))


def simulate_sparse_problem(seed, n, p):
    rng = np.random.default_rng(seed)
    X, coef = rng.normal(size=(n, p)), np.zeros(p)
    coef[:3] = 2, -2, 1.5
    return X, rng.normal(X @ coef), coef


@parametrize_priors
def test_posterior_one_coefficient_matches_quadrature(name):
    x = np.array([-1.5, -1.0, -0.4, 0.3, 0.6, 0.9, 1.4, 2.0])
    y = np.array([-1.9, 0.4, -1.1, -0.5, 1.3, 0.2, 2.4, 1.1])
    edges = np.linspace(-8, 16, 1202)
    coef, masses = (edges[1:] + edges[:-1]) / 2, compute_prior_masses(name, edges)
    eta, sigma = np.outer(coef, x), np.linspace(0.1, 6, 120)
    residual_squares = np.square(y - eta).sum(axis=1)[:, None]
    noise = np.exp(-0.5 * residual_squares / sigma**2) @ (
        stats.gamma(4, scale=0.25).pdf(sigma) / sigma**8
    )
    for model, outcome, likelihood in [
        (BayesianLinearRegression(sigma_prior=Gamma(4, 4)), y, noise),
        (BayesianLogit(), y > 0, special.expit(np.sign(y) * eta).prod(axis=1)),
    ]:
        model.set_params(coef_prior=PRIORS[name], fit_intercept=False, n_draws=3000, random_state=0)
        draws = model.fit(x[:, None], outcome).posterior_["coef"]
        weights = masses * likelihood / (masses @ likelihood)
        assert_means(draws, weights @ coef)
        assert_means(draws**2, weights @ coef**2)


@parametrize_priors
@pytest.mark.parametrize(("n", "p"), [(6, 3), (3, 5)])
def test_linear_tall_or_wide_matches_weighted_prior(name, n, p):
    rng, size = np.random.default_rng(n), 60_000
    X, weights = rng.normal(0.5, 0.7, (n, p)), rng.uniform(0.5, 1.5, n)
    y = rng.normal(0.5 + 0.5 * X[:, 0], 0.5)
    model = BayesianLinearRegression(
        coef_prior=PRIORS[name], intercept_prior=Normal(0.5, 0.7), sigma_prior=Gamma(4, 4),
        n_draws=2000, random_state=0,
    ).fit(X, y, weights)  # fmt: skip
    coef, draws = draw_prior(name, rng, size, p)
    intercept, sigma = rng.normal(0.5, 0.7, size), rng.gamma(4, 0.25, size)
    draws |= {"coef": coef, "intercept": intercept, "sigma": sigma}
    assert set(model.posterior_) == set(draws)
    density = stats.norm.logpdf(y, intercept[:, None] + coef @ X.T, sigma[:, None])
    assert_matches_weighted_prior(model.posterior_, draws, density @ weights)


COUNTS = np.array([0, 3, 1, 0, 2])
EXPOSURE = np.array([1.0, 2.0, 0.5, 1.0, 1.5])
# The families with several predictors have their own tests below.
# The quantile model has no exact posterior.
SINGLE_PREDICTOR = [
    x
    for x, case in REGRESSIONS.items()
    if case.log_density
    and not (x is MultinomialLogit or hasattr(x, "zero_features") or hasattr(x, "quantile"))
]


@pytest.mark.parametrize(("estimator", "name"), list(zip(SINGLE_PREDICTOR, cycle(PRIORS))))
@np.errstate(all="ignore")
def test_posterior_every_family_matches_weighted_prior(estimator, name):
    rng, size, case = np.random.default_rng(1), 60_000, REGRESSIONS[estimator]
    X, y = rng.normal(0.3, 0.7, (5, 6)), COUNTS + 0.5 * (not case.is_discrete)
    y = y / 4 if estimator.__name__ == "BetaRegressor" else y
    coef, draws = draw_prior(name, rng, size, 6)
    draws |= {"coef": coef, "intercept": rng.normal(0.5, 0.7, size)}
    model = estimator(coef_prior=PRIORS[name], intercept_prior=Normal(0.5, 0.7), **case.arguments)
    eta, parameters, inputs = draws["intercept"][:, None] + coef @ X.T, dict(case.arguments), {}
    for key in list(inspect.signature(case.log_density).parameters)[2:]:
        if key == "trials":
            parameters[key] = inputs[key] = np.full(5, 3)
        elif key not in parameters:
            draws[key] = rng.gamma(4, 0.25, size)
            parameters[key] = draws[key][:, None]
            model.set_params(**{f"{key}_prior": Gamma(4, 4)})
    if "exposure" in case.special_columns:
        inputs["exposure"], eta = EXPOSURE, eta + np.log(EXPOSURE)
    model.set_params(n_draws=2000, random_state=0).fit(X, y, **inputs)
    log_likelihood = case.log_density(y, eta, **parameters).sum(axis=1)
    assert_matches_weighted_prior(model.posterior_, draws, log_likelihood)


@pytest.mark.parametrize("count_prior", [PRIORS["laplace"], Normal(0.2, 0.5)])
def test_zip_two_predictors_match_weighted_prior(count_prior):
    rng, size = np.random.default_rng(2), 60_000
    X = rng.normal(0.3, 0.7, (5, 3))
    model = ZIPRegressor(
        count_features=[0, 1], coef_prior=count_prior, zero_coef_prior=PRIORS["horseshoe"],
        intercept_prior=Normal(0.5, 0.7), zero_intercept_prior=Normal(0, 30), random_state=0,
    ).fit(X, COUNTS)  # fmt: skip
    zero_coef, scales = draw_prior("horseshoe", rng, size, 3)
    draws = {f"zero_{name}": values for name, values in scales.items()} | {
        "coef": (rng.normal if isinstance(count_prior, Normal) else rng.laplace)(
            0.2, 0.5, (size, 2)
        ),
        "zero_coef": zero_coef,
        "intercept": rng.normal(0.5, 0.7, size),
        "zero_intercept": rng.normal(0, 30, size),
    }
    zero = special.expit(draws["zero_intercept"][:, None] + zero_coef @ X.T)
    rate = np.exp(draws["intercept"][:, None] + draws["coef"] @ X[:, :2].T)
    density = zero * (COUNTS == 0) + (1 - zero) * stats.poisson.pmf(COUNTS, rate)
    assert_matches_weighted_prior(model.posterior_, draws, np.log(density + 1e-300).sum(axis=1))


def test_multinomial_horseshoe_matches_weighted_prior():
    rng, size, y = np.random.default_rng(3), 60_000, np.array([1, 0, 2, 1, 0, 1])
    X = rng.normal(size=(6, 2))
    model = MultinomialLogit(
        coef_prior=PRIORS["horseshoe"], intercept_prior=Normal(0.5, 0.7), random_state=0
    ).fit(X, y)
    coef, draws = draw_prior("horseshoe", rng, size, 4)
    draws |= {"coef": coef, "intercept": rng.normal(0.5, 0.7, (size, 2))}
    eta = np.zeros((size, 3, 6))
    eta[:, :2] = draws["intercept"][..., None] + coef.reshape(size, 2, 2) @ X.T
    free = {name: x[:, :, :2] if x.ndim > 2 else x for name, x in model.posterior_.items()}
    density = special.log_softmax(eta, axis=1)[:, y, np.arange(6)]
    assert_matches_weighted_prior(free, draws, density.sum(axis=1))
    assert not model.posterior_["local_scale"][:, :, 2].any()


@pytest.mark.parametrize(
    ("case", "model"),
    [
        ("linear", BayesianLinearRegression(coef_prior=Horseshoe(0.1), sigma_prior=Gamma(4, 4))),
        ("logit", BayesianLogit(coef_prior=Horseshoe(0.1, slab_scale=2))),
    ],
)
def test_horseshoe_reference_data_matches_numpyro(case, model):
    stored = json.loads(
        (Path(__file__).parents[1] / "numpyro_reference/horseshoe.json").read_text()
    )
    model = clone(model).set_params(intercept_prior=Normal(0, 3), n_draws=2000, random_state=0)
    model.fit(np.array(stored[case]["X"]), np.array(stored[case]["y"]))
    for quantity, summary in stored[case]["summaries"].items():
        function, _, name = quantity.rpartition(" ")
        values = getattr(np, function or "asarray")(model.posterior_[name])
        assert_means(values, summary["mean"], summary["error"])


def test_horseshoe_sparse_signal_outperforms_lasso():
    errors = np.zeros(2)
    for seed in range(4):
        X, y, _ = simulate_sparse_problem(seed, 1050, 60)
        horseshoe = BayesianLinearRegression(coef_prior=Horseshoe(), random_state=seed)
        for k, model in enumerate([horseshoe, LassoCV(cv=3, tol=1e-2)]):
            errors[k] += np.mean((model.fit(X[:50], y[:50]).predict(X[50:]) - y[50:]) ** 2)
    assert errors[0] < errors[1]


def test_select_from_model_horseshoe_keeps_signal_and_labels():
    X, y, _ = simulate_sparse_problem(0, 60, 20)
    X = pd.DataFrame(X).add_prefix("x")
    model = BayesianLinearRegression(coef_prior=Horseshoe(n_nonzero=4), random_state=0)
    selector = SelectFromModel(model, threshold=0.5).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["x0", "x1", "x2"]
    model = pickle.loads(pickle.dumps(selector.estimator_))
    assert {"global_scale", "local_scale[x3]"} <= set(model.summary().index)
    scale = 4 / 16 / np.sqrt(60) * y.std() / X.std(ddof=0)
    assert_allclose(model.priors_["coef_prior"].scale, scale)
    pointwise = model.log_likelihood(X, y).reshape(-1, 60)
    assert_allclose(model.p_waic_, pointwise.var(axis=0, ddof=1).sum())


@settings(max_examples=6, deadline=None, derandomize=True)
@given(
    st.sampled_from([Horseshoe(), LearnedRidge()]),
    st.sampled_from([1e-9, 1e9]),
    st.sampled_from([1e-9, 1e9]),
)
def test_default_scales_rescaled_data_keep_posterior(prior, x_unit, y_unit):
    X, y, _ = simulate_sparse_problem(0, 30, 4)
    model, units = BayesianLinearRegression(coef_prior=prior, random_state=0), [x_unit, 1, 1, 1]
    expected = clone(model).fit(X, y).posterior_["coef"]
    model.set_params(random_state=1)
    transformed = model.fit(X * units + [0, 1e9, 0, 0], y * y_unit).posterior_["coef"]
    assert_means(transformed * units / y_unit - expected, 0)


@pytest.mark.parametrize("prior", [Horseshoe(), LearnedRidge()])
def test_fit_degenerate_data_recovers_signal(prior):
    X, y, coef = simulate_sparse_problem(0, 30, 4)
    model = BayesianLinearRegression(coef_prior=prior, random_state=0)
    assert_allclose(model.fit(X, X @ coef).coef_, coef, atol=1e-9)
    repeated = np.column_stack([X, X[:, 0], np.ones(30)])
    assert model.fit(repeated, y).score(repeated, y) > 0.8
    assert np.isfinite(model.fit(X[:1], y[:1]).predict(X)).all()
    assert BayesianLogit(coef_prior=prior, random_state=0).fit(X, X[:, 0] > 0).coef_.argmax() == 0


@pytest.mark.parametrize("estimator", [BayesianLinearRegression, BayesianLogit])
def test_fit_threads_or_sparse_input_keep_posterior(estimator):
    X, y, _ = simulate_sparse_problem(0, 40, 4)
    model = estimator(coef_prior=Horseshoe(), random_state=0)
    expected = clone(model).fit(X, y > 0).posterior_["coef"]
    assert_array_equal(model.set_params(n_jobs=2).fit(X, y > 0).posterior_["coef"], expected)
    model.set_params(random_state=1).fit(sparse.csr_array(X), y > 0)
    assert_means(model.posterior_["coef"] - expected, 0)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (Horseshoe(0.1, n_nonzero=2), "not both"),
        (Horseshoe(n_nonzero=4), "less than the number of columns"),
        (Horseshoe(-1), "`scale` must be finite and positive"),
        (Horseshoe(slab_scale=1, slab_df=0), "`slab_df` must be finite and positive"),
        (Horseshoe(1e-100), "too small for the data"),
        (Laplace(scale=[1, 2]), r"shape \(4,\)"),
        (StudentT(df=np.nan), "`df` must be finite"),
        (LearnedRidge(1.0), "coef_prior__scale_prior.*HalfCauchy"),
        ("horseshoe", "Horseshoe, Laplace"),
    ],
)
def test_fit_invalid_prior_raises_with_cause(prior, message):
    X, y, _ = simulate_sparse_problem(0, 10, 4)
    with pytest.raises((TypeError, ValueError), match=message):
        BayesianLinearRegression(coef_prior=prior).fit(X, y)


def test_check_estimator_learned_ridge_passes():
    reason = "weights and repeated rows give the same posterior, but not the same draws"
    check_estimator(
        BayesianLinearRegression(coef_prior=LearnedRidge(), random_state=0),
        expected_failed_checks={
            f"check_sample_weight_equivalence_on_{kind}_data": reason
            for kind in ("dense", "sparse")
        },
        on_skip=None,
    )
