"""Point predictions and their sds, where a few draws could dominate them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score

import bayesreg
from bayesreg._analysis.distribution import winsorize_draws
from bayesreg.priors import HalfCauchy, Normal

COUNT_ESTIMATORS = [
    bayesreg.BayesianPoisson,
    bayesreg.NegativeBinomialRegressor,
    bayesreg.ZIPRegressor,
]
ITEMS = np.arange(8).repeat(15)[:, None]


def assert_seed_stability(model, X, y, X_new, max_ratio):
    """Over four seeds, the predictions and their sds vary by less than ``max_ratio``."""
    results = [
        model.set_params(random_state=seed).fit(X, y).predict(X_new, return_std=True)
        for seed in range(4)
    ]
    assert (np.max(results, axis=0) < max_ratio * np.min(results, axis=0)).all()


@settings(derandomize=True, deadline=None, max_examples=50)
@given(arrays(float, st.tuples(st.integers(1, 9), st.just(3)), elements=st.floats(-8, 8)))
def test_winsorize_draws_any_input_clips_at_ten_medians(log_draws):
    draws = np.exp(log_draws)
    expected = np.minimum(draws, 10 * np.quantile(draws, 0.5, axis=0, method="higher"))
    assert_allclose(winsorize_draws(draws), expected)


@pytest.mark.parametrize("estimator", COUNT_ESTIMATORS)
def test_predict_well_determined_rate_equals_posterior_mean(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    model = estimator(random_state=0).fit(X, rng.poisson(np.exp(1 + 0.3 * X[:, 0])))
    assert_allclose(model.predict(X), model.sample_mean(X).mean(axis=(0, 1)))


@pytest.mark.parametrize("estimator", COUNT_ESTIMATORS)
def test_predict_small_table_is_stable_across_seeds(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20, 3))
    y = rng.poisson(np.exp(1 + 0.5 * X[:, 0]))
    assert_seed_stability(estimator(criteria=False), X, y, 10 * np.eye(3), max_ratio=1.5)


@pytest.mark.parametrize("estimator", COUNT_ESTIMATORS)
def test_predict_category_without_rows_or_events_is_stable_across_seeds(estimator):
    X = pd.DataFrame({"arm": pd.Categorical(list("abc") * 8, list("abcd"))})
    y = np.random.default_rng(0).poisson([4, 40, 0] * 8)
    X_new = pd.DataFrame({"arm": pd.Categorical(list("abcd"))})
    assert_seed_stability(estimator(coef_prior=Normal(0, 3)), X, y, X_new, max_ratio=1.6)


def test_predict_wide_posterior_is_winsorized_mean_in_any_batch():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 2)), rng.poisson(2, 300)
    model = bayesreg.BayesianPoisson(random_state=0).fit(X, y)
    X_new = rng.normal(size=(2500, 2))  # enough rows for cubature
    X_new[:20, 0] = np.linspace(10, 100, 20)
    rates = model.sample_mean(X_new[:20]).reshape(4000, -1)
    clipped = np.minimum(rates, 10 * np.quantile(rates, 0.5, axis=0, method="higher"))
    expected = clipped.mean(axis=0), np.sqrt(clipped.mean(axis=0) + clipped.var(axis=0))
    assert rates[:, -1].mean() > 10 * expected[0][-1]
    for row_count in (20, 2500):
        actual = np.array(model.predict(X_new[:row_count], return_std=True))
        assert_allclose(actual[:, :20], expected)
    assert model.score(X_new[:20], y[:20]) == pytest.approx(r2_score(y[:20], expected[0]))


def test_predict_unseen_poisson_group_is_stable_across_seeds():
    y = np.random.default_rng(0).poisson(np.array([0.2, 1, 3, 6, 15, 40, 90, 700]).repeat(15))
    model = bayesreg.MultilevelPoisson(group=0)
    assert_seed_stability(model, ITEMS, y, [[99]], max_ratio=1.25)
    assert np.median(y) < model.predict([[99]])[0] < y.max()
    assert_allclose(model.predict([[2], [99]]), [*model.predict([[2]]), *model.predict([[99]])])


def test_predict_unseen_poisson_group_with_many_groups_has_lognormal_moments():
    rng = np.random.default_rng(0)
    y = rng.poisson(np.exp(rng.normal(3, 1.2, 200)).repeat(2))
    model = bayesreg.MultilevelPoisson(group=0, random_state=0)
    draws = model.fit(np.arange(200).repeat(2)[:, None], y).posterior_
    mean = np.exp(draws["intercept"] + draws["group_sd"] ** 2 / 2).mean()
    mean_square = np.exp(2 * draws["intercept"] + 2 * draws["group_sd"] ** 2).mean()
    expected = [[mean], [np.sqrt(mean + mean_square - mean**2)]]
    assert_allclose(model.predict([[-1]], return_std=True), expected)


def test_return_std_unseen_group_under_heavy_tailed_prior_is_stable_across_seeds():
    y = np.random.default_rng(0).normal(10 + 3.0 * ITEMS[:30, 0])
    model = bayesreg.MultilevelNormal(
        group=0, group_sd_prior=HalfCauchy(5), intercept_prior=Normal(10, 5)
    )
    assert_seed_stability(model, ITEMS[:30], y, [[99]], max_ratio=1.25)


def test_return_std_few_df_draws_below_two_is_finite_in_any_batch():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 1))
    model = bayesreg.StudentTRegressor(random_state=0).fit(X[:150], rng.standard_t(2.6, 150))
    assert model.posterior_["df"].min() < 2 < model.posterior_.median("df")
    sd = model.predict(X[:5], return_std=True)[1]
    assert (sd < np.diff(model.predict_interval(X[:5])).ravel()).all()
    assert_allclose(model.predict(X, return_std=True)[1][:5], sd)


@pytest.mark.parametrize("df", [0.5, 1, 2])
def test_predict_df_at_most_two_returns_location_and_infinite_sd(df):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    model = bayesreg.StudentTRegressor(df=df, random_state=0).fit(X, rng.standard_t(df, 200) + 5)
    location, sd = model.predict([[0.0]], return_std=True)
    assert abs(location[0] - 5) < 4.5 * model.posterior_.sd("intercept")
    assert np.isposinf(sd[0])
