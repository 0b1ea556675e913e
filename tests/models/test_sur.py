import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from montecarlo import assert_mean
from scipy import special, stats
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from bayesreg import SUR
from bayesreg._kernels.cpu import get_supported_variants
from bayesreg._kernels.simd import load
from bayesreg.priors import HalfNormal, MultivariateNormal, Normal, WishartPrecision

EQUATIONS = [[0, 1], [1, 2], [3]]
COEF = np.array([[2.0, -1, 0, 0], [0, 0.5, 3, 0], [0, 0, 0, -2]])
COV = np.array([[1, 0.8, -0.3], [0.8, 1, 0], [-0.3, 0, 1]])


def simulate_data(n=300, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    Y = 5 + X @ COEF.T + rng.multivariate_normal(np.zeros(3), COV, n)
    Y[rng.random(Y.shape) < missing] = np.nan
    return X, Y


def fit_model(X, Y, sample_weight=None, **arguments):
    arguments = {"equations": EQUATIONS, "random_state": 0, **arguments}
    return SUR(**arguments).fit(X, Y, sample_weight)


def assert_covers(draws, truth, sds=4.5):
    assert (np.abs(draws.mean(axis=(0, 1)) - truth) <= sds * draws.std(axis=(0, 1))).all()


def assert_same_moments(first, second):
    """Means and sds agree within Monte Carlo error, at the minimum ESS that a fit accepts."""
    sd = first.std(axis=(0, 1))
    assert (np.abs(first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))) <= 0.2 * sd).all()
    np.testing.assert_allclose(second.std(axis=(0, 1)), sd, rtol=0.15)


def test_fit_shared_columns_matches_closed_form():
    X, Y = simulate_data(25)
    wide, prior = Normal(0, 1e5), WishartPrecision(5, np.diag([1, 2, 0.5]))
    model = fit_model(X, Y, equations=None, intercept_prior=wide, coef_prior=wide, cov_prior=prior)
    Z = np.column_stack([np.ones(25), X])
    coef = np.linalg.lstsq(Z, Y)[0]
    residuals = Y - Z @ coef
    cov = (np.diag([1, 0.5, 2]) + residuals.T @ residuals) / (5 + 25 - 5 - 3 - 1)
    for name, truth in {"intercept": coef[0], "coef": coef[1:].T, "cov": cov}.items():
        table = model.summary(name)
        assert (np.abs(table["mean"] - truth.ravel()) < 4.5 * table.mcse).all()
    sd = np.sqrt(np.outer(cov.diagonal(), np.linalg.inv(Z.T @ Z).diagonal()[1:]))
    np.testing.assert_allclose(model.posterior_["coef"].std(axis=(0, 1)), sd, rtol=0.06)


@pytest.mark.parametrize("missing", [0, 0.25])
def test_fit_default_priors_in_any_units_cover_truth(missing):
    X, Y = simulate_data(missing=missing)
    x_scale, y_scale = np.array([1e9, 1, 1e-9, 1]), np.array([1e-9, 1e9, 1])
    standard, rescaled = (
        fit_model(X, Y),
        fit_model(X * x_scale + [0, 1e9, 0, 0], Y * y_scale + [0, 0, 1e9]),
    )
    for name, truth in {"intercept": 5, "coef": COEF, "cov": COV}.items():
        assert_covers(standard.posterior_[name], truth)
    assert_same_moments(
        standard.posterior_["coef"], rescaled.posterior_["coef"] * x_scale / y_scale[:, None]
    )
    assert_same_moments(
        standard.posterior_["cov"], rescaled.posterior_["cov"] / np.outer(y_scale, y_scale)
    )


def test_default_cov_prior_strong_signal_has_residual_scale():
    X, Y = simulate_data(50)
    model = fit_model(X, Y + 1e6 * X @ COEF.T)
    assert_covers(model.posterior_["cov"], COV)
    assert model.cov_.diagonal().max() < 2


@pytest.mark.parametrize("missing", [0, 0.2])
def test_default_cov_prior_near_collinear_errors_covers_truth(missing):
    X, Y = simulate_data(200)
    errors = (Y - 5 - X @ COEF.T) @ np.array([[1, 1, 0], [0, 0, 0], [0, 1e-3, 1]])
    Y = X @ COEF.T + np.where(np.isnan(simulate_data(200, missing)[1]), np.nan, errors)
    assert_covers(np.sqrt(fit_model(X, Y).posterior_["cov"] @ [1, -1, 0] @ [1, -1, 0]), 1e-3)


def test_fit_outcome_missing_at_random_is_unbiased():
    X, Y = simulate_data(1500)
    Y[Y[:, 1] - X @ COEF[1] > 5, 0] = np.nan  # alone, its intercept would be 0.64 too low
    posterior = fit_model(X, Y, criteria=False).posterior_
    assert_covers(posterior["intercept"], 5)
    assert posterior["intercept"][..., 0].std() < 0.07


def test_fit_indicator_of_missing_outcomes_keeps_prior():
    X, Y = simulate_data(100)
    X[:, 3], Y[:20, 2] = np.arange(100) < 20, np.nan
    draws = fit_model(X, Y, coef_prior=Normal(1, 31.62)).posterior_["coef"][..., 2, 3]
    assert stats.kstest(draws.ravel(), stats.norm(1, 31.62).cdf).pvalue > 1e-4


def test_fit_integer_weights_match_repeated_rows():
    X, Y = simulate_data(60, missing=0.2)
    weights = np.random.default_rng(1).integers(0, 4, 60)
    weighted, repeated = (
        fit_model(X, Y, weights),
        fit_model(X.repeat(weights, 0), Y.repeat(weights, 0)),
    )
    for name in ("coef", "cov"):
        assert_same_moments(weighted.posterior_[name], repeated.posterior_[name])
    assert weighted.dic_ == pytest.approx(repeated.dic_, abs=2)


def test_criteria_missing_values_match_log_likelihood():
    X, Y = simulate_data(150, missing=0.3)
    model = fit_model(X, Y, n_draws=250)
    values = model.log_likelihood(X, Y).reshape(1000, -1)
    empty = np.isnan(Y).all(axis=1)
    assert empty.any() and np.isnan(values[:, empty]).all()
    values = values[:, ~empty]
    lppd = special.logsumexp(values, axis=0, b=1e-3).sum()
    assert model.waic_ == pytest.approx(-2 * (lppd - values.var(axis=0, ddof=1).sum()))
    at_mean = sum(
        stats.multivariate_normal(mean[observed], model.cov_[observed][:, observed]).logpdf(
            y[observed]
        )
        for y, mean, observed in zip(Y, model.predict(X), ~np.isnan(Y), strict=True)
        if observed.any()
    )
    assert model.p_dic_ == pytest.approx(2 * (at_mean - values.mean(axis=0).sum()))


@pytest.mark.parametrize("variant", get_supported_variants())
@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 140), st.integers(1, 6), st.floats(0, 0.7))
def test_sur_density_missing_outcomes_matches_scipy(variant, seed, n_rows, size, fraction):
    rng = np.random.default_rng(seed)
    X, Y, coef = (rng.normal(size=(n, size)) for n in (n_rows, n_rows, 2))
    Y[:, 1:][rng.random((n_rows, size - 1)) < fraction] = np.nan
    cov = stats.wishart(size + 2, np.eye(size)).rvs(2, rng).reshape(2, size, size)
    indices = np.arange(size + 1)
    density = load("sur_density", variant).SurDensity(indices, indices[:-1], coef, cov)
    expected = [
        stats.multivariate_normal.logpdf(e[e == e], cov=cov[1][e == e][:, e == e])
        for e in Y - X * coef[1]
    ]
    np.testing.assert_allclose(density.evaluate(X, Y, False)[1], expected, rtol=1e-9)


def test_predict_moments_and_intervals_match_predictive_draws():
    X, Y = simulate_data()
    model = fit_model(X, Y)
    draws = model.sample_predictive(X[:3]).reshape(4000, 3, 3)
    mean, sd = model.predict(X[:3], return_std=True)
    assert (np.abs(draws.mean(axis=0) - mean) < 4.5 * sd / np.sqrt(4000)).all()
    np.testing.assert_allclose(np.cov(draws[:, 0].T), model.cov_, atol=0.12)
    lower, upper = np.moveaxis(model.predict_interval(X[:3], level=0.8), -1, 0)
    np.testing.assert_allclose(((lower < draws) & (draws < upper)).mean(axis=0), 0.8, atol=0.03)


def test_fit_labelled_frames_on_threads_matches_arrays():
    X, Y = simulate_data(100, missing=0.1)
    frame, outcomes = pd.DataFrame(X, columns=list("abcd")), pd.DataFrame(Y, columns=list("uvw"))
    named = fit_model(
        frame, outcomes, equations={"w": "d", "u": ["a", "b"], "v": ["b", 2]}, n_jobs=2
    )
    named = pickle.loads(pickle.dumps(named))
    np.testing.assert_allclose(
        named.posterior_["coef"], fit_model(X, Y).posterior_["coef"], atol=1e-9
    )
    assert "coef[v, c]" in named.summary().index
    with pytest.raises(ValueError, match="in that order"):
        named.score(frame, outcomes[list("wvu")])
    pipeline = make_pipeline(StandardScaler(), SUR(equations=EQUATIONS, random_state=0))
    assert cross_val_score(pipeline, X, Y, cv=2).min() > 0.6


def test_fit_point_mass_priors_determine_posterior():
    X, Y = simulate_data(50)
    loc = np.arange(12.0).reshape(3, 4)
    model = fit_model(
        X + 3, Y, intercept_prior=Normal([1, 2, 3], 1e-6), coef_prior=Normal(loc, 1e-6)
    )
    np.testing.assert_allclose(model.intercept_, [1, 2, 3], atol=1e-5)
    np.testing.assert_allclose(model.coef_, loc * (COEF != 0), atol=1e-5)
    joint = MultivariateNormal(loc[1], 1e-12 * (1 + np.eye(4)))
    model = fit_model(X, Y, coef_prior=joint, fit_intercept=False)
    np.testing.assert_allclose(model.coef_, loc[1] * (COEF != 0), atol=1e-5)
    assert not model.intercept_.any()


@pytest.mark.parametrize("case", ["exact", "repeats", "one row", "same outcome", "no columns"])
def test_fit_degenerate_data_predicts_training_outcomes(case):
    X, Y = simulate_data(1 if case == "one row" else 40)
    if case == "exact":
        Y = X @ COEF.T * [1, 1, 0]
    elif case == "repeats":
        X[:, 1], X[:, 3] = X[:, 0], 7
    elif case == "same outcome":
        Y[:, 1] = Y[:, 0]
    equations = {"same outcome": None, "no columns": [[], [], [3]]}.get(case, EQUATIONS)
    model = fit_model(X, Y, equations=equations)
    assert np.isfinite([model.waic_, model.dic_]).all()
    assert (np.abs(model.predict(X) - Y).mean(axis=0) < 1e-6 + 5 * (case != "exact")).all()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"equations": [[0], ["z"], [1]]}, ValueError, "column 'z', which is not in `X`"),
        ({"equations": [[0], [1]]}, ValueError, "2 entries, but `y` has 3"),
        ({"equations": {"q": [0]}}, ValueError, "outcome 'q'"),
        ({"equations": {0: [0]}}, ValueError, "one entry for each"),
        ({"equations": "a"}, TypeError, "list of column lists"),
        ({"equations": [[], [0], [1]], "fit_intercept": False}, ValueError, "no columns"),
        ({"cov_prior": HalfNormal()}, TypeError, "WishartPrecision"),
        ({"cov_prior": WishartPrecision(2, 1)}, ValueError, "must exceed 2"),
        ({"sample_weight": np.full(30, 0.5)}, ValueError, "an integer in the rows"),
    ],
)
def test_fit_invalid_arguments_raises(arguments, error, message):
    with pytest.raises(error, match=message):
        fit_model(*simulate_data(30, missing=0.2), **arguments)


def test_fit_outcome_without_observed_value_raises():
    X, Y = simulate_data(30)
    Y[:, 1] = np.nan
    with pytest.raises(ValueError, match="'y1' has no observed value"):
        fit_model(X, Y)


def test_check_estimator_passes():
    check_estimator(
        SUR(n_draws=100, n_chains=2, criteria=False),
        expected_failed_checks=dict.fromkeys(
            [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
            "The posteriors are the same, but their draws differ by Monte Carlo error.",
        ),
        on_skip=None,
    )


def test_fit_near_collinear_errors_in_few_rows_recovers_sd():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(20, 8)), rng.normal(size=(20, 3))
    Y[:, 1] = Y[:, 0] + 0.01 * rng.normal(size=20)
    model = SUR(equations=[[0, 1, 2], [3, 4, 5], [6, 7]], random_state=0).fit(X, Y)
    assert 0.004 < np.sqrt([1, -1, 0] @ model.cov_ @ [1, -1, 0]) < 0.025


def test_fit_unidentified_coefficient_with_vague_prior_leaves_cov_unchanged():
    X, Y = simulate_data()
    X[20:, 0], Y[:20, 0] = 0, np.nan
    wide = Normal(0, 1e9)
    model = SUR(equations=EQUATIONS, coef_prior=wide, intercept_prior=wide, random_state=0)
    posterior = model.fit(X, Y).posterior_
    assert_mean((posterior["coef"][..., 0, 0] / 1e9) ** 2, 1)
    assert_mean(posterior["coef"][..., 0, 0] / 1e9, 0)
    X[:, 0] = 0
    cov = model.set_params(cov_prior=model.priors_["cov_prior"]).fit(X, Y).posterior_["cov"]
    for j, k in np.ndindex(3, 3):
        assert_mean(posterior["cov"][..., j, k] - cov[::-1, :, j, k], 0)
