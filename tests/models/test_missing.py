import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from montecarlo import assert_mean
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from bayesreg import BayesianLinearRegression, MissingDataRegressor
from bayesreg.priors import GammaPrecision, HalfNormal, Normal, WishartPrecision

COEF = np.array([2.0, -1, 0.5, 1])
COV = 0.5 + 0.5 * np.eye(4)


def simulate_data(n=300, fraction=0.2, seed=0):
    """Columns 0 and 2 and the outcome have missing values."""
    rng = np.random.default_rng(seed)
    X = rng.multivariate_normal(np.arange(4), COV, n)
    y = 5 + X @ COEF + rng.normal(size=n)
    X[:, ::2][rng.random((n, 2)) < fraction] = y[rng.random(n) < fraction] = np.nan
    return X, y


def fit_model(X, y, sample_weight=None, **arguments):
    return MissingDataRegressor(random_state=0, **arguments).fit(X, y, sample_weight)


def assert_covers(draws, truth):
    assert (np.abs(draws.mean(axis=(0, 1)) - truth) <= 4.5 * draws.std(axis=(0, 1))).all()


def assert_same_moments(first, second):
    """Means and sds agree within Monte Carlo error, at the minimum ESS that a fit accepts."""
    sd = first.std(axis=(0, 1))
    assert (np.abs(first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))) <= 0.2 * sd).all()
    np.testing.assert_allclose(second.std(axis=(0, 1)), sd, rtol=0.15)


def condition_normal(mean, cov, row):
    """The mean and covariance of a normal row's NaN entries, given the others."""
    missing = np.isnan(row)
    gain = np.linalg.solve(cov[~missing][:, ~missing], cov[~missing][:, missing]).T
    return mean[missing] + gain @ (row - mean)[~missing], cov[missing][:, missing] - gain @ cov[
        ~missing
    ][:, missing]


def compute_joint_normal(model, X, draw):
    """The mean and covariance of (x, y) under one draw, with columns 1 and 3 as in training."""
    outcome, covariate = (
        {name: posterior.stacked(name)[draw] for name in posterior}
        for posterior in (model.posterior_, model.covariate_posterior_)
    )
    coefficients, noise, intercepts = np.zeros((5, 5)), np.zeros((5, 5)), np.zeros(5)
    coefficients[0:3:2, 1:4:2], coefficients[4, :4] = covariate["coef"], outcome["coef"]
    noise[0:3:2, 0:3:2], noise[4, 4] = covariate["cov"], outcome["sigma"] ** 2
    noise[1:4:2, 1:4:2] = np.cov(X[:, 1::2].T)
    intercepts[0:3:2], intercepts[1:4:2], intercepts[4] = (
        covariate["intercept"],
        X[:, 1::2].mean(0),
        outcome["intercept"],
    )
    total = np.linalg.inv(np.eye(5) - coefficients)
    return total @ intercepts, total @ noise @ total.T


def test_fit_complete_predictors_matches_linear_regression():
    X, y = simulate_data(fraction=0)
    y[:40] = np.nan
    model, linear = fit_model(X, y), BayesianLinearRegression(random_state=0).fit(X[40:], y[40:])
    for name in linear.posterior_:
        np.testing.assert_allclose(model.posterior_[name], linear.posterior_[name], 0, 1e-12)
    assert model.waic_ == pytest.approx(linear.waic_)
    np.testing.assert_allclose(model.predict(X), linear.predict(X))


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_fit_one_missing_value_matches_complete_cases(fit_intercept):
    X, y = simulate_data(400, fraction=0)
    X[0, 0] = np.nan
    linear = BayesianLinearRegression(fit_intercept=fit_intercept, random_state=0).fit(X[1:], y[1:])
    model = fit_model(X, y, fit_intercept=fit_intercept)
    for name in linear.posterior_:
        assert_same_moments(linear.posterior_[name], model.posterior_[name])


def test_fit_default_priors_in_any_units_cover_truth():
    X, y = simulate_data()
    scale = np.array([1e9, 1e-9, 1, 1])
    standard, rescaled = fit_model(X, y), fit_model(X * scale + [0, 0, 1e9, 1e9], 1e-9 * y)
    for name, truth in {"intercept": 5, "coef": COEF, "sigma": 1}.items():
        assert_covers(standard.posterior_[name], truth)
    truths = {"intercept": [-4 / 3, 2 / 3], "coef": 1 / 3, "cov": 1 / 6 + np.eye(2) / 2}
    for name, truth in truths.items():
        assert_covers(standard.covariate_posterior_[name], truth)
    assert_same_moments(standard.posterior_["coef"], rescaled.posterior_["coef"] * scale * 1e9)
    assert_same_moments(standard.posterior_["sigma"], rescaled.posterior_["sigma"] * 1e9)
    assert rescaled.p_waic_ == pytest.approx(standard.p_waic_, rel=0.1)


def test_fit_missingness_depending_on_outcome_is_unbiased():
    X, y = simulate_data(3000, fraction=0)
    X[y > np.median(y), 0] = np.nan
    posterior = fit_model(X, y, criteria=False).posterior_
    assert_covers(posterior["coef"], COEF)
    assert_covers(posterior["sigma"], 1)
    dropped = BayesianLinearRegression(random_state=0).fit(
        X[X[:, 0] == X[:, 0]], y[X[:, 0] == X[:, 0]]
    )
    assert abs(dropped.coef_[0] - 2) > 6 * posterior["coef"][..., 0].std()


def test_fit_difference_of_incomplete_columns_covers_truth():
    rng = np.random.default_rng(0)
    revenue, profit = rng.normal(1e6, 1e5, 200), rng.normal(0, 100, 200)
    X = np.where(rng.random((200, 2)) < 0.15, np.nan, np.column_stack([revenue, revenue - profit]))
    posterior = fit_model(X, profit + rng.normal(size=200)).posterior_
    assert_covers(posterior["coef"], [1, -1])
    assert_covers(posterior["sigma"], 1)


def test_fit_no_complete_row_with_vague_priors_covers_truth():
    X, y = simulate_data(200, fraction=0)
    X[np.arange(200), np.arange(200) % 4] = np.nan
    vague = {"coef_prior": Normal(0, 31.62), "sigma_prior": GammaPrecision(0.001, 0.001)}
    model = fit_model(X, y + np.random.default_rng(1).normal(0, 4, 200), **vague)
    assert_covers(model.posterior_["coef"], COEF)


def test_fit_point_mass_priors_determine_posterior():
    X, y = simulate_data(60)
    model = fit_model(
        X,
        y,
        intercept_prior=Normal(3, 1e-6),
        coef_prior=Normal([1, 2, 3, 4], 1e-6),
        sigma_prior=GammaPrecision(1e8, 4e8),
        covariate_prior=WishartPrecision(1e9, [0.5e-9, 0.25e-9]),
    )
    np.testing.assert_allclose([model.intercept_, *model.coef_], [3, 1, 2, 3, 4], atol=1e-5)
    assert model.posterior_.mean("sigma") == pytest.approx(2, abs=1e-3)
    np.testing.assert_allclose(model.covariate_posterior_.mean("cov"), np.diag([2, 4]), atol=1e-3)


def test_fit_integer_weights_match_repeated_rows():
    X, y = simulate_data(80)
    weights = np.random.default_rng(1).integers(0, 4, 80)
    weighted, repeated = (
        fit_model(X, y, weights),
        fit_model(X.repeat(weights, 0), y.repeat(weights)),
    )
    for name in weighted.posterior_:
        assert_same_moments(weighted.posterior_[name], repeated.posterior_[name])
    assert weighted.dic_ == pytest.approx(repeated.dic_, abs=1.5)


def test_predict_and_impute_every_pattern_match_dense_conditioning():
    X, y = simulate_data(2000)
    model = fit_model(X, y, n_draws=5, n_chains=2, criteria=False)
    rows = np.where(np.arange(32)[:, None] >> np.arange(5) & 1, np.nan, [1.0, 0, 3, 2, 9])
    normals = [compute_joint_normal(model, X, draw) for draw in range(10)]
    # The complete columns' covariance is shrunk by one row's worth.
    filled, means = model.impute(rows[:, :4], rows[:, 4]), model.predict(rows[:, :4])
    densities = model.log_likelihood(rows[:, :4], np.full(32, 9.0)).reshape(10, 32)
    for row, complete, mean, density in zip(rows, filled, means, densities.T, strict=True):
        expected = row.copy()
        expected[np.isnan(row)] = np.mean(
            [condition_normal(*each, row)[0] for each in normals], axis=0
        )
        np.testing.assert_allclose(complete, expected[:4], atol=2e-3)
        parts = [condition_normal(*each, np.append(row[:4], np.nan)) for each in normals]
        loc, variance = np.array([(m[-1], c[-1, -1]) for m, c in parts]).T
        assert mean == pytest.approx(loc.mean(), abs=2e-3)
        np.testing.assert_allclose(density, stats.norm(loc, variance**0.5).logpdf(9), atol=5e-3)
    row = np.array([np.nan, 0, np.nan, 2, 9])
    copies = model.impute(row[None, :4], row[4:], n_imputations=20000)[:, 0, ::2]
    mean, cov = (
        np.mean(x, axis=0) for x in zip(*(condition_normal(*n, row) for n in normals), strict=True)
    )
    np.testing.assert_allclose(copies.mean(axis=0), mean, atol=0.03)
    np.testing.assert_allclose(np.cov(copies.T), cov, atol=0.03)


def test_criteria_missing_values_match_log_likelihood():
    X, y = simulate_data(150)
    model = fit_model(X, y, n_draws=250)
    values = model.log_likelihood(X, y).reshape(1000, -1)
    assert np.isnan(values[:, np.isnan(y)]).all()
    values = values[:, ~np.isnan(y)]
    lppd = special.logsumexp(values, axis=0, b=1e-3).sum()
    assert model.waic_ == pytest.approx(-2 * (lppd - values.var(axis=0, ddof=1).sum()))
    assert model.dic_ - model.p_dic_ == pytest.approx(-2 * values.mean(axis=0).sum())
    assert 4 < model.p_dic_ < 8


def test_fit_frame_on_threads_matches_array():
    X, y = simulate_data(100)
    X[3, 1] = np.nan  # one fold has a NaN in a column that was complete
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(100) + 7)
    before = frame.copy()
    model = pickle.loads(pickle.dumps(fit_model(frame, y, n_jobs=2)))
    np.testing.assert_allclose(
        model.posterior_["coef"], fit_model(X, y).posterior_["coef"], atol=1e-9
    )
    assert "coef[c, d]" in model.covariate_posterior_.summary().index
    for filled in [model.impute(frame), *model.impute(frame, y, n_imputations=2)]:
        assert filled.notna().all(axis=None)
        pd.testing.assert_frame_equal(filled.where(frame.notna()), before)
    pd.testing.assert_frame_equal(frame, before)
    pipeline = make_pipeline(StandardScaler(), MissingDataRegressor(random_state=0))
    assert cross_val_score(pipeline, X, y, cv=2).min() > 0.4


@pytest.mark.parametrize("case", ["exact", "duplicate", "constant", "two rows", "wide"])
def test_fit_degenerate_data_predicts_training_outcomes(case):
    X, y = simulate_data(40, fraction=0)
    if case == "exact":
        y = X @ COEF
    elif case == "duplicate":
        X[:, 1] = X[:, 3] = X[:, 0]
    elif case == "constant":
        X[:, :2] = 7
    elif case == "two rows":
        X, y = X[:2], y[:2]
    elif case == "wide":
        X = np.hstack([X, np.random.default_rng(1).normal(size=(40, 40))])
    X[::5, 0] = np.nan
    model = fit_model(X, y)
    assert np.isfinite([model.waic_, model.dic_]).all()
    lower, upper = model.predict_interval(X, level=0.99).T
    assert ((lower <= y) & (y <= upper)).mean() > 0.85
    if case == "exact":
        np.testing.assert_allclose(model.coef_, COEF, atol=1e-5)


def test_fit_invalid_input_raises():
    X, y = simulate_data(30)
    with pytest.raises(ValueError, match=r"`y`.* no observed value"):
        fit_model(X, y * np.nan)
    with pytest.raises(ValueError, match="'x1' has no observed value"):
        fit_model(X * [1, np.nan, 1, 1], y)
    with pytest.raises(ValueError, match="finite"):
        fit_model(X * [1, np.inf, 1, 1], y)
    with pytest.raises(ValueError, match="an integer in the rows"):
        fit_model(X, y, np.full(30, 0.5))
    with pytest.raises(TypeError, match=r"`covariate_prior`.*WishartPrecision"):
        fit_model(X, y, covariate_prior=HalfNormal())
    with pytest.raises(ValueError, match="n_imputations"):
        fit_model(X, y).impute(X, n_imputations=0)


def test_check_estimator_passes():
    check_estimator(
        MissingDataRegressor(n_draws=100, n_chains=2, criteria=False),
        expected_failed_checks=dict.fromkeys(
            [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
            "The posteriors are the same, but their draws differ by Monte Carlo error.",
        ),
        on_skip=None,
    )


@pytest.mark.parametrize(("n_rows", "n_last"), [(24, 24), (150, 14)])
def test_impute_near_duplicate_columns_in_few_rows_stay_equal(n_rows, n_last):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 9))
    X[:, 1] = X[:, 0] + 0.01 * rng.normal(size=n_rows)
    y, expected = rng.normal(X[:, 4]), X[:3, 0].copy()
    X[:3, 0] = X[3:6, 1] = X[6:9, 2] = X[9, 3] = X[n_last:, 3] = np.nan
    model = MissingDataRegressor(n_draws=250, random_state=0).fit(X, y)
    assert np.abs(model.impute(X, n_imputations=50)[:, :3, 0] - expected).mean() < 0.03


def test_impute_few_rows_has_calibrated_sd():
    rng, scores = np.random.default_rng(0), []
    for _ in range(12):
        X = rng.normal(size=(40, 23))
        X[:, :3] += X[:, 3:] @ rng.normal(0, 20**-0.5, (20, 3))
        missing = (rng.random(X.shape) < 0.25) & (np.arange(23) < 3)
        observed, y = np.where(missing, np.nan, X), rng.normal(size=40)
        model = MissingDataRegressor(n_draws=100, criteria=False, random_state=0).fit(observed, y)
        draws = model.impute(observed, n_imputations=200)[:, missing]
        scores.extend((X[missing] - draws.mean(axis=0)) / draws.std(axis=0))
    assert 0.8 < np.std(scores) < 1.25


@pytest.mark.parametrize("n", [17, 60])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("incomplete", [[1, 3], [0, 1, 2], [3, 4]], ids=["one", "all", "others"])
def test_fit_collinear_columns_has_bounded_posterior_sd(n, dtype, incomplete):
    rng = np.random.default_rng(n)
    for _ in range(5):
        X = rng.normal(size=(n, 5))
        X[:, 2] = X[:, 0] + X[:, 1]
        y, missing = (
            rng.normal(X.sum(axis=1)),
            rng.random(X.shape) < 0.1 * np.isin(range(5), incomplete),
        )
        model = fit_model(np.where(missing, np.nan, X).astype(dtype), y, n_chains=1, criteria=False)
        assert model.posterior_.stacked("coef").std(axis=0).max() < 2.5 * y.std()


@pytest.mark.parametrize(
    ("n", "years", "fractions"),
    [(30, 20, [0, 0.1, 0]), (30, 20, [0.2, 0.2, 0]), (100, 5, [0.5] * 3)],
)
def test_fit_year_and_square_with_few_complete_rows_covers_truth(n, years, fractions):
    rng = np.random.default_rng(n)
    for _ in range(3):
        year = 2000.0 + rng.integers(years, size=n)
        X = np.column_stack([year, year**2, rng.normal(size=n)])
        y = rng.normal(25 / years**2 * (year - year.mean()) ** 2, 0.3)
        X[rng.random(X.shape) < fractions] = np.nan
        draws = fit_model(X, y, n_chains=1, criteria=False).posterior_.stacked("coef")[:, 1]
        assert abs(draws.mean() - 25 / years**2) < 5 * draws.std() < 25 / years**2


def test_fit_near_collinear_pair_with_one_missing_value_covers_truth():
    rng = np.random.default_rng(0)
    for _ in range(5):
        start, difference = rng.normal(size=15), np.append(3, rng.normal(size=14))
        X, y = np.column_stack([start, start + difference / 1000]), rng.normal(difference, 0.1)
        X[0, 1] = np.nan
        draws = fit_model(X, y, n_chains=1, criteria=False).posterior_.stacked("coef")[:, 1]
        assert abs(draws.mean() - 1000) < 5 * draws.std() < 1000


@pytest.mark.parametrize("seed", range(5))
def test_fit_jointly_missing_times_and_duration_covers_truth(seed):
    rng = np.random.default_rng(seed)
    start, (wait, stay) = rng.uniform(1.7e9, 1.73e9, 40), rng.exponential(600, (2, 40))
    X, y = np.column_stack([start, start + wait, start + wait + stay, stay]), rng.normal(wait / 200)
    X[:2] = np.nan
    draws = fit_model(X, y, n_chains=1, criteria=False).posterior_.stacked("coef")[:, 0]
    assert abs(draws.mean() + 1 / 200) < 5 * draws.std() < 1 / 200


def test_fit_total_near_sum_of_columns_covers_truth():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 10))
    y, X[:, 8] = rng.normal(2 * X[:, 8]), X[:, :8].sum(axis=1) + 0.02 * X[:, 8]
    X[rng.random(X.shape) < 0.2] = np.nan
    draws = fit_model(X, y, n_chains=1, criteria=False).posterior_.stacked("coef")[:, 8]
    assert abs(draws.mean() - 100) < 5 * draws.std() < 50


@pytest.mark.parametrize("seed", range(3))
def test_fit_weighted_wide_data_has_positive_covariate_variance(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(8, 30))
    y, X[1:][rng.random((7, 30)) < 0.15] = rng.normal(X[:, 0]), np.nan
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model = fit_model(X, y, rng.integers(1, 6, 8), n_chains=1, criteria=False)
    assert model.covariate_posterior_.mean("cov").diagonal().min() > 1e-6


@pytest.mark.parametrize("incomplete", [[], ["x"], ["category"], ["x", "category"]], ids=str)
def test_predict_any_reference_category_has_same_posterior(incomplete):
    rng = np.random.default_rng(0)
    codes = rng.permutation(np.repeat([0, 1, 2, 3], [12, 7, 4, 2]))
    x = rng.normal(np.array([0, 1, -1, 2])[codes])
    y = rng.normal(x + np.array([0, 2, -1, 3])[codes])
    X = pd.DataFrame({"x": x, "category": np.array(list("abcd"))[codes]})
    for index, name in enumerate(incomplete):
        X.loc[index::6, name] = np.nan
    new = pd.DataFrame({"x": [0, 0, 2, np.nan, np.nan], "category": ["d", None, None, "a", "d"]})
    means = []
    for order in ("abcd", "dcba"):
        dtypes = {"category": pd.CategoricalDtype(list(order))}
        model = fit_model(X.astype(dtypes), y, n_draws=4000, criteria=False)
        means.append(model.sample_mean(new.astype(dtypes)))
    expected, actual = means[0], means[1][::-1]  # pairs independent chains
    for row in range(len(new)):
        assert_mean(actual[..., row] - expected[..., row], 0)
        assert_mean(actual[..., row] ** 2 - expected[..., row] ** 2, 0)
