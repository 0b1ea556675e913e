"""The regression estimators, through their public interface."""

import numpy as np
import pandas as pd
import pytest
from cases import REGRESSIONS, simulate_regression
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import check_estimator

import bayesreg
from bayesreg import BayesianLinearRegression, BayesianLogit, BayesianPoisson, MultinomialLogit
from bayesreg.priors import LKJ, Gamma, HalfNormal, MultivariateNormal, Normal

SCALAR_OUTCOME = [estimator for estimator, case in REGRESSIONS.items() if case.outcome != "classes"]
COUNTS = [estimator for estimator, case in REGRESSIONS.items() if case.outcome == "count"]
COUNTS.remove(bayesreg.HurdleRegressor)  # its mean is not proportional to the exposure
ROBUST = [bayesreg.LaplaceRegressor, bayesreg.StudentTRegressor]
# They map the positive y of scikit-learn's checks into a family's support.
OUTCOME_RESTRICTIONS = {
    bayesreg.BetaRegressor: lambda y: y / (np.max(np.nan_to_num(y, posinf=0)) + 1),
    bayesreg.BetaBinomialRegressor: lambda y: np.where(np.isfinite(y), y > np.median(y), y),
}
FIXED_OUTCOME_CHECKS = ["check_sample_weights_pandas_series", "check_sample_weights_not_an_array"]
MONTE_CARLO = "equal only up to Monte Carlo error; see test_fit_integer_weights_match_repeated_rows"


def assert_same_posterior(first, second):
    first, second = (model.posterior_.summary().dropna() for model in (first, second))
    differences = np.abs(first["mean"].to_numpy() - second["mean"].to_numpy())
    assert (differences < 4.5 * np.hypot(first.mcse.to_numpy(), second.mcse.to_numpy())).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", list(REGRESSIONS))
def test_check_estimator_every_family_passes(estimator, monkeypatch):
    expected_failures = [
        f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
    ]
    expected = dict.fromkeys(expected_failures, MONTE_CARLO)
    if estimator in (bayesreg.OrdinalLogit, bayesreg.OrdinalProbit):
        expected["check_classifiers_classes"] = "text labels have no order"
    if restrict := OUTCOME_RESTRICTIONS.get(estimator):
        original = estimator_checks._enforce_estimator_tags_y
        monkeypatch.setattr(
            estimator_checks, "_enforce_estimator_tags_y", lambda *args: restrict(original(*args))
        )
        expected |= dict.fromkeys(FIXED_OUTCOME_CHECKS, "its y is outside the support")
    check_estimator(estimator(n_draws=250, n_chains=2), expected_failed_checks=expected)


@pytest.mark.parametrize("estimator", list(REGRESSIONS))
def test_fit_integer_weights_match_repeated_rows(estimator):
    X, y = simulate_regression(estimator, 120)
    weights = np.random.default_rng(0).integers(0, 4, 120)
    weighted = estimator(random_state=0).fit(X, y, weights)
    repeated = estimator(random_state=1).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_same_posterior(weighted, repeated)
    assert_allclose(weighted.waic_se_, repeated.waic_se_, rtol=0.05)


@pytest.mark.parametrize("estimator", SCALAR_OUTCOME)
def test_predict_interval_every_family_covers_predictive_draws(estimator):
    X, y = simulate_regression(estimator, 40)
    model = estimator(random_state=0).fit(X, y)
    lower, upper = model.predict_interval(X[:6], level=0.8).T
    draws, tolerance = model.sample_predictive(X[:6]).reshape(-1, 6), 4.5 * np.sqrt(0.09 / 4000)
    for beyond, reached in [(draws < lower, draws <= lower), (draws > upper, draws >= upper)]:
        assert (beyond.mean(axis=0) < 0.1 + tolerance).all()
        assert (reached.mean(axis=0) > 0.1 - tolerance).all()
    assert y.dtype == float or (np.round([lower, upper]) == [lower, upper]).all()
    expected = np.quantile(model.sample_mean(X[:6]), [0.1, 0.9], axis=(0, 1))
    assert_allclose(
        model.predict_interval(X[:6], level=0.8, kind="mean"), np.moveaxis(expected, 0, -1)
    )


def test_linear_flat_priors_match_classical_interval():
    X, y = simulate_regression(BayesianLinearRegression, 12, p=1)
    flat = {"intercept_prior": Normal(0, 1e6), "coef_prior": Normal(0, 1e6)}
    model = BayesianLinearRegression(sigma_prior=Gamma(1e-9, 1e-9), n_draws=25_000, **flat)
    model.set_params(random_state=0).fit(X, y)
    design, new = np.column_stack([np.ones(12), X]), np.array([1, 3.0])
    coef, (squares,), *_ = np.linalg.lstsq(design, y)
    scale = np.sqrt(squares / 10 * (1 + new @ np.linalg.solve(design.T @ design, new)))
    expected = stats.t(10, new @ coef, scale)
    assert_allclose(model.predict_interval([[3.0]])[0], expected.interval(0.95), atol=0.03 * scale)
    assert_allclose(
        np.ravel(model.predict([[3.0]], True)),
        [expected.mean(), expected.std()],
        atol=0.015 * scale,
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_logit_unscaled_breast_cancer_matches_tuned_ridge():
    X, y = load_breast_cancer(return_X_y=True)
    scores = cross_val_score(BayesianLogit(random_state=0), X, y, scoring="neg_log_loss")
    ridge = make_pipeline(StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss"))
    ridge_scores = cross_val_score(ridge, X, y, scoring="neg_log_loss")
    assert scores.mean() > ridge_scores.mean() - 0.015


def test_grid_search_over_prior_scale_selects_wider_prior():
    X, y = simulate_regression(BayesianLogit, 200, signal=2)
    pipeline = make_pipeline(StandardScaler(), BayesianLogit(coef_prior=Normal(), random_state=0))
    grid = {"bayesianlogit__coef_prior__scale": [0.01, 3]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss").fit(X, y)
    assert search.best_estimator_[-1].priors_["coef_prior"] == Normal(0, 3)
    assert clone(Normal(0, np.ones(2))) == Normal(0, [1, 1]) != HalfNormal(1)
    assert repr(Normal(0, 2.5)) == "Normal(loc=0, scale=2.5)"


@pytest.mark.parametrize("estimator", [BayesianLogit, bayesreg.ProbitBinomial])
def test_binomial_trials_match_expanded_rows(estimator):
    dose, trials, deaths = np.arange(5.0), np.array([9, 0, 7, 12, 6]), np.array([0, 0, 3, 8, 6])
    grouped = estimator(random_state=0).fit(dose[:, None], deaths, trials=trials)
    single = np.concatenate([np.arange(n) < k for n, k in zip(trials, deaths, strict=True)])
    expanded = estimator(random_state=1).fit(dose.repeat(trials)[:, None], single)
    assert_same_posterior(grouped, expanded)
    accuracy = grouped.score(dose[:, None], deaths, trials=trials)
    assert accuracy == pytest.approx(grouped.score(dose.repeat(trials)[:, None], single, trials=1))
    with pytest.raises(ValueError, match="Pass `trials=`"):
        grouped.predict_interval(dose[:, None])
    frame = pd.DataFrame({"n": trials, "dose": dose})
    by_column = estimator(trials="n", random_state=0).fit(frame, deaths)
    assert_array_equal(by_column.posterior_["coef"], grouped.posterior_["coef"])
    assert (by_column.predict_interval(frame)[:, 1] <= trials).all()


def test_probit_million_trials_recovers_coefficient():
    dose = np.linspace(-8, 8, 17)
    y = np.random.default_rng(0).binomial(10**6, stats.norm.cdf(dose))
    model = bayesreg.ProbitBinomial(random_state=0).fit(dose[:, None], y, trials=10**6)
    assert abs(model.coef_[0] - 1) < 4.5 * model.posterior_["coef"].std() < 0.005


@pytest.mark.parametrize("estimator", COUNTS)
def test_predict_exposure_scales_mean_and_is_required(estimator):
    X, y = simulate_regression(estimator, 100)
    exposure = np.where(y == 0, np.arange(100) % 2, 2.0)
    model = estimator(random_state=0).fit(X, y, exposure=exposure)
    with pytest.raises(ValueError, match="Pass `exposure=`"):
        model.predict(X)
    with pytest.raises(ValueError, match="`exposure` has 50 rows"):
        model.predict(X, exposure=exposure[:50])
    assert_allclose(model.predict(X, exposure=exposure), exposure * model.predict(X, exposure=1))
    both = np.column_stack([X, exposure])
    by_column = estimator(exposure=2, random_state=0).fit(both, y)
    assert_allclose(by_column.predict(both), model.predict(X, exposure=exposure))
    assert_allclose(
        model.log_likelihood(X, y, exposure=exposure)[..., exposure == 0], 0, atol=1e-12
    )


@pytest.mark.parametrize("estimator", COUNTS)
def test_count_families_zero_or_billion_counts_are_calibrated(estimator):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1))
    assert estimator(random_state=0).fit(X, np.zeros(100)).predict_interval(X).max() == 0
    y = rng.poisson(1e9 * np.exp(0.2 * X[:, 0]))
    model = estimator(random_state=0).fit(X, y)
    assert abs(model.coef_[0] - 0.2) < 4.5 * model.posterior_["coef"].std() < 1e-4
    lower, upper = model.predict_interval(X, level=0.8).T
    assert 0.62 < ((lower <= y) & (y <= upper)).mean() < 0.98


def test_general_family_on_limiting_case_matches_simple_family():
    X, y = simulate_regression(BayesianPoisson, 3000)
    model = bayesreg.NegativeBinomialRegressor(random_state=0).fit(X, y)
    assert model.credible_interval("shape").lower.item() > 15
    assert abs(model.waic_ - BayesianPoisson(random_state=0).fit(X, y).waic_) < 8
    X, y = simulate_regression(BayesianLinearRegression, 3000)
    model = bayesreg.StudentTRegressor(random_state=0).fit(X, y)
    assert model.credible_interval("df").lower.item() > 10
    assert_allclose(model.predict_interval([[0, 0]])[0], [-1.96, 1.96], atol=0.15)


@pytest.mark.parametrize("estimator", ROBUST)
def test_robust_families_outliers_ties_or_exact_fit_recover_coefficients(estimator):
    X, y = simulate_regression(estimator, 400, signal=2)
    exact = estimator(random_state=0).fit(X, 1 + X @ [2, -3])
    assert_allclose(exact.coef_, [2, -3], atol=1e-6)
    assert_allclose(estimator(random_state=0).fit(X, np.round(y)).coef_, [2, 0], atol=0.35)
    y[:8] = 1e12 if estimator is bayesreg.StudentTRegressor else 50
    assert_allclose(estimator(random_state=0).fit(X, y).coef_, [2, 0], atol=0.35)


def test_multinomial_relabelled_classes_keep_predictions():
    X, y = simulate_regression(MultinomialLogit, 60)
    y[:3] = 3  # a class of three rows
    names = np.array(["d", "b", "a", "c"])
    model = MultinomialLogit(random_state=0).fit(X, y)
    renamed = MultinomialLogit(reference="b", random_state=0).fit(X, names[y])
    assert_allclose(renamed.predict_proba(X), model.predict_proba(X)[:, np.argsort(names)])
    assert not renamed.posterior_["coef"][:, :, 1].any()
    assert_same_posterior(model, MultinomialLogit(random_state=1).fit(X[::-1], y[::-1]))


def test_multinomial_fifty_classes_predicts_separated_class():
    rng = np.random.default_rng(0)
    y = np.arange(250) % 50
    X = rng.normal(20.0 * (y == 7))[:, None]
    model = MultinomialLogit(random_state=0).fit(X, y)
    assert model.predict([[20.0]]).item() == 7
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


VALID_X, VALID_Y = [[0.0, 1], [1, 0], [2, 2], [3, 1]], [0, 1, 0, 1]


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (BayesianLogit(), {"X": [[0, 1], [1, np.nan]] * 2}, "column 'x1'.*row 1 is NaN"),
        (BayesianLogit(), {"X": [[0, 1], [np.inf, 0]] * 2}, "column 'x0'.*row 1 is inf"),
        (BayesianLogit(), {"y": [0, 1, 0]}, "`y` has 3 rows, but `X` has 4"),
        (BayesianLogit(), {"y": [0, 1, 2, 1]}, "3 classes.*MultinomialLogit"),
        (BayesianLogit(), {"y": [1, 1, 1, 1]}, "only one class"),
        (BayesianLogit(), {"y": [0, 3, 0, 1], "trials": [2] * 4}, "at most `trials`; row 1 is 3"),
        (BayesianLogit(), {"sample_weight": [1, 1, -1, 1]}, "`sample_weight`.*row 2 is -1"),
        (BayesianLogit(trials="n"), {}, "`trials` names the column 'n'"),
        (BayesianLogit(n_draws=0), {}, "`n_draws` must be"),
        (BayesianLogit(coef_prior=Normal(0, -1)), {}, "`coef_prior`: `scale` must be.*positive"),
        (BayesianLogit(coef_prior=Normal(0, [1, 2, 3])), {}, r"`coef_prior`.*shape \(2,\)"),
        (BayesianLogit(coef_prior=MultivariateNormal(0, [[1, 2], [2, 1]])), {}, "definite"),
        (BayesianLogit(coef_prior=LKJ()), {}, "`coef_prior` must be None or.*Normal"),
        (BayesianLinearRegression(sigma_prior=Normal()), {}, "`sigma_prior` must be None or"),
        (BayesianLinearRegression(), {"y": [0, 1, np.nan, 1]}, "`y`.*row 2 is NaN"),
        (BayesianPoisson(), {"y": [0, 1, -2, 1]}, "`y` must be non-negative; row 2 is -2"),
        (BayesianPoisson(), {"exposure": [1, 0, 1, 1]}, "where `exposure` is zero; row 1"),
        (bayesreg.ZIPRegressor(zero_features=[5]), {}, "`zero_features` names the column 5"),
        (bayesreg.StudentTRegressor(df=0), {}, "`df` must be"),
        (MultinomialLogit(reference="z"), {}, "`reference` must be one of"),
    ],
)
def test_fit_invalid_input_raises_with_cause(model, arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(**{"X": VALID_X, "y": VALID_Y} | arguments)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(REGRESSIONS)),
    st.integers(0, 2**31),
    st.lists(st.integers(-9, 9), min_size=1, max_size=4),
    st.sampled_from([0, 1e3, 1e9]),
)
def test_fit_affine_columns_keep_predictions(estimator, seed, powers, shift):
    X, y = simulate_regression(estimator, 80, len(powers), seed)
    transformed = (X + shift) * 10.0 ** np.array(powers)
    first, second = (
        estimator(random_state=k, criteria=False).fit(Z, y).sample_mean(Z[:3]).reshape(4000, -1)
        for k, Z in enumerate([X, transformed])
    )
    assert (np.abs(first.mean(0) - second.mean(0)) < 5 * first.std(0) * np.sqrt(2 / 400)).all()


def test_logit_two_column_outcome_raises_with_trials_hint():
    with pytest.raises(ValueError, match="their sum as `trials`"):
        BayesianLogit().fit([[0], [1], [2]], np.array([[1, 4], [2, 3], [4, 1]]))


@pytest.mark.parametrize(("n", "p"), [(60, 30), (60, 20), (100, 30), (40, 10)])
def test_student_t_many_columns_avoids_zero_sigma_mode(n, p):
    rng = np.random.default_rng(n + p)
    X = rng.normal(size=(n, p))
    y = X @ rng.normal(0, 0.7, p) + rng.standard_t(2, n)
    model = bayesreg.StudentTRegressor(random_state=0).fit(X, y)
    assert model.sampler_info_["converged"]
    assert 0.3 < model.posterior_.mean("sigma") < 5
