"""The default priors: close to maximum likelihood with many rows, to a ridge with few."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import REGRESSIONS
from numpy.testing import assert_allclose
from scipy.special import expit
from scipy.stats import binom
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

from bayesreg import (
    SUR,
    AutoRegressor,
    BayesianLinearRegression,
    BayesianLogit,
    BayesianPoisson,
    MissingDataRegressor,
    MultilevelNormal,
    MultilevelPoisson,
    MultinomialLogit,
    ProbitBinomial,
    StudentTRegressor,
    ZIPRegressor,
)
from bayesreg.priors import Normal

COVERAGE = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/coefficient_coverage.py"))
SETTINGS = {"random_state": 0, "criteria": False, "n_chains": 2}
OUTCOMES = {
    BayesianLinearRegression: lambda rng, eta: rng.normal(eta),
    StudentTRegressor: lambda rng, eta: eta + rng.standard_t(4, len(eta)),
    BayesianLogit: lambda rng, eta: rng.binomial(1, expit(eta)),
    BayesianPoisson: lambda rng, eta: rng.poisson(np.exp(eta / 2)),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def get_prior_covariance(model):
    prior = model.priors_["coef_prior"]
    return np.diag(prior.scale**2) if isinstance(prior, Normal) else prior.cov


def compute_log_score(model, X, y):
    return np.log(model.predict_proba(X)[np.arange(len(y)), y]).mean()


def compute_distance_from_mle(estimator, X, y):
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    orthogonal, upper = np.linalg.qr(np.column_stack([np.ones(len(y)), standard]))
    estimate = orthogonal.T @ y
    cov = (
        np.eye(len(estimate)) * np.sum((y - orthogonal @ estimate) ** 2) / (len(y) - len(estimate))
    )
    if estimator is BayesianLogit:
        estimate *= 0
        for _ in range(20):
            p = expit(orthogonal @ estimate)
            cov = np.linalg.inv(orthogonal.T * p * (1 - p) @ orthogonal)
            estimate += cov @ orthogonal.T @ (y - p)
    to_original = np.linalg.inv(upper)[1:] / X.std(axis=0)[:, None]
    differences = estimator(random_state=0, criteria=False).fit(X, y).coef_ - to_original @ estimate
    return np.abs(differences / np.sqrt(np.diag(to_original @ cov @ to_original.T))).max()


def test_default_prior_year_and_square_matches_mle(rng):
    year = rng.uniform(1990, 2020, 200)
    X, y = np.column_stack([year, year**2]), rng.normal(0.05 * (year - 2005) ** 2)
    assert compute_distance_from_mle(BayesianLinearRegression, X, y) < 0.1


def test_default_prior_revenue_minus_cost_matches_mle(rng):
    revenue, profit = rng.normal(1e6, 2e5, 200), rng.normal(1e4, 2e3, 200)
    X, y = np.column_stack([revenue, revenue - profit]), rng.normal(profit, 500)
    assert compute_distance_from_mle(BayesianLinearRegression, X, y) < 0.1


@pytest.mark.parametrize("estimator", [BayesianLinearRegression, BayesianLogit])
@pytest.mark.parametrize(("n", "p", "limit"), [(1000, 2, 0.15), (400, 20, 0.6)])
def test_default_prior_timestamp_difference_matches_mle(rng, estimator, n, p, limit):
    start, duration = 1.7e9 + rng.uniform(0, 3e7, n), rng.exponential(600, n)
    X = np.column_stack([start, start + duration, rng.normal(size=(n, p - 2))])
    y = OUTCOMES[estimator](rng, duration / 600 - 1)
    assert compute_distance_from_mle(estimator, X, y) < limit


@pytest.mark.parametrize("values", [[1, 1, 1, 1, 1], [1, 2, 3, 1, 2], [0.1, 0.5, 1, 3, 10]])
def test_default_prior_rare_column_without_events_has_modest_effect(rng, values):
    X = np.column_stack([np.zeros(3000), rng.normal(size=(3000, 4))])
    y = rng.binomial(1, expit(X[:, 1] - 1))
    X[:5, 0], y[:5] = values, 0
    assert -6 < BayesianLogit(**SETTINGS).fit(X, y).coef_[0] < 0


@pytest.mark.parametrize("estimator", [BayesianLogit, ProbitBinomial, MultinomialLogit])
def test_default_prior_separated_classes_give_finite_effect(rng, estimator):
    X = rng.normal(size=(40, 2))
    model = estimator(**SETTINGS).fit(X, X[:, 0] > 0)
    assert model.sampler_info_["converged"]
    assert 1.5 < np.abs(model.coef_).max() < 15
    assert model.predict_proba([[1.0, 0.0]])[0, 1] > 0.9


def test_default_prior_unscaled_breast_cancer_matches_ridge():
    X, y = load_breast_cancer(return_X_y=True)
    default = BayesianLogit(**SETTINGS).fit(X[::2], y[::2])
    Z = scale(X)
    ridge = GridSearchCV(LogisticRegression(), {"alpha": [0.3, 1, 3, 10]}, scoring="neg_log_loss")
    ridge.fit(Z[::2], y[::2])
    assert (
        compute_log_score(default, X[1::2], y[1::2])
        > compute_log_score(ridge, Z[1::2], y[1::2]) - 0.03
    )


def test_default_prior_pure_noise_does_not_overfit(rng):
    X, y = rng.normal(size=(5, 600, 50)), rng.integers(2, size=(5, 600))
    models = [BayesianLogit(**SETTINGS).fit(X[k, :100], y[k, :100]) for k in range(5)]
    assert np.mean([compute_log_score(models[k], X[k, 100:], y[k, 100:]) for k in range(5)]) > -0.78


@pytest.mark.parametrize("column", [np.positive, np.exp])
def test_default_prior_poisson_few_rows_does_not_overpredict(rng, column):
    Z = rng.normal(size=(580, 50))
    mean = np.exp(0.5 + Z @ rng.normal(0, 0.07, 50))
    model = BayesianPoisson(**SETTINGS).fit(column(Z[:80]), rng.poisson(mean[:80]))
    assert 0.7 < model.predict(column(Z[80:])).mean() / mean[80:].mean() < 2


@pytest.mark.parametrize(("n", "p", "signal"), [(60, 55, 1), (50, 200, 3)])
def test_default_prior_few_rows_matches_ridge(rng, n, p, signal):
    gains = []
    for _ in range(8):
        X = rng.normal(size=(n + 300, p))
        y = rng.normal(X @ rng.normal(0, signal / np.sqrt(p), p))
        models = BayesianLinearRegression(**SETTINGS), RidgeCV(np.logspace(-2, 4, 30))
        default, ridge = (model.fit(X[:n], y[:n]).score(X[n:], y[n:]) for model in models)
        gains.append(default - ridge)
    assert np.mean(gains) > -0.01 - 3 * np.std(gains) / np.sqrt(8)


@pytest.mark.parametrize("estimator", OUTCOMES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_default_prior_collinear_columns_have_modest_coefficients(rng, estimator, dtype):
    a, b = rng.normal(size=(2, 500))
    X, y = np.column_stack([a, b, a + b, a / 3]).astype(dtype), OUTCOMES[estimator](rng, a - b)
    draws = estimator(**SETTINGS).fit(X, y).posterior_.stacked("coef")
    assert np.abs(draws).mean(axis=0).max() < 10
    effect = draws @ [1, 0, 1, 1 / 3]
    assert abs(effect.mean() - (0.5 if estimator is BayesianPoisson else 1)) < 4 * effect.std()


@pytest.mark.parametrize("estimator", list(REGRESSIONS))
@pytest.mark.parametrize("n", [15, 300])
def test_default_prior_affine_columns_is_equivariant(rng, estimator, n):
    X = np.column_stack([rng.normal(size=(n, 2)), np.arange(n) % 3 == 0])
    y, units = REGRESSIONS[estimator].simulate(rng, X @ [1, -1, 0.5]), np.array([1e9, 1e-9, 1.0])
    original = estimator(**SETTINGS).fit(X, y)
    transformed = estimator(**SETTINGS).fit(X * units + [0, 0, 1e9], y)
    assert_allclose(
        get_prior_covariance(transformed) * np.outer(units, units),
        get_prior_covariance(original),
        rtol=1e-3,
    )


@pytest.mark.parametrize("estimator", [BayesianLinearRegression, StudentTRegressor])
def test_default_prior_affine_outcome_is_equivariant(rng, estimator):
    X = rng.normal(size=(60, 3))
    y = OUTCOMES[estimator](rng, X[:, 0])
    original, transformed = (estimator(**SETTINGS).fit(X, each) for each in (y, 1e9 * y + 1e12))
    assert_allclose(
        get_prior_covariance(transformed) / 1e18, get_prior_covariance(original), rtol=1e-3
    )


@pytest.mark.parametrize("estimator", list(REGRESSIONS))
def test_default_prior_weights_match_repeated_rows(rng, estimator):
    X, weights = rng.normal(size=(40, 3)), rng.integers(0, 5, 40)
    y = REGRESSIONS[estimator].simulate(rng, X[:, 0])
    weighted = estimator(**SETTINGS).fit(X, y, sample_weight=weights)
    repeated = estimator(**SETTINGS).fit(X.repeat(weights, axis=0), y.repeat(weights))
    # The variance is fitted to within a tenth.
    assert_allclose(get_prior_covariance(weighted), get_prior_covariance(repeated), rtol=0.1)


def test_default_prior_trials_match_expanded_rows(rng):
    X, trials = rng.normal(size=(12, 2)), rng.integers(1, 20, 12)
    y = rng.binomial(trials, expit(X[:, 0]))
    singles = np.concatenate([np.arange(n) < k for k, n in zip(y, trials, strict=True)])
    grouped = BayesianLogit(**SETTINGS).fit(X, y, trials=trials)
    expanded = BayesianLogit(**SETTINGS).fit(X.repeat(trials, axis=0), singles)
    assert_allclose(get_prior_covariance(grouped), get_prior_covariance(expanded), rtol=1e-6)


def test_default_prior_rescaled_exposure_changes_only_intercept(rng):
    X, years = rng.normal(size=(50, 2)), rng.uniform(0.5, 5, 50)
    y = rng.poisson(years * np.exp(X[:, 0]))
    original, transformed = (
        BayesianPoisson(**SETTINGS).fit(X, y, exposure=k * years) for k in (1, 3e7)
    )
    assert_allclose(get_prior_covariance(transformed), get_prior_covariance(original), rtol=1e-6)
    assert transformed.intercept_ + np.log(3e7) == pytest.approx(original.intercept_, abs=0.03)


def test_default_prior_column_of_ones_matches_intercept(rng):
    X = rng.normal(size=(30, 3))
    y = rng.normal(1000 + X[:, 0])
    with_intercept = BayesianLinearRegression(**SETTINGS).fit(X, y)
    with_ones = BayesianLinearRegression(fit_intercept=False, **SETTINGS).fit(
        np.c_[X, np.ones(30)], y
    )
    assert_allclose(with_ones.coef_, [*with_intercept.coef_, with_intercept.intercept_], atol=0.05)


@pytest.mark.parametrize(
    ("model_name", "design_name"),
    [
        ("linear", "treatment"),
        ("linear", "confounding"),
        ("linear", "rare_indicator"),
        ("logit", "interaction"),
        ("logit", "heavy_tail"),
        ("logit", "extreme_value"),
        ("poisson", "collinearity"),
        ("gamma", "treatment"),
        ("multinomial", "treatment"),
        ("multilevel_normal", "confounding"),
        ("sur", "treatment"),
        ("autoregression", "treatment"),
    ],
)
def test_default_prior_named_coefficient_is_covered(model_name, design_name):
    coverage, width = COVERAGE["measure_coverage"](model_name, design_name, 60)
    assert coverage >= binom.ppf(1e-4, 60, 0.89) / 60
    assert width < 1.6


def test_default_prior_fixed_effects_match_least_squares(rng):
    firm, effect = np.arange(80).repeat(2), rng.normal(size=80)
    x, y = rng.normal(effect[firm], 0.4), rng.normal(2 * effect[firm])
    expected = np.linalg.lstsq(np.column_stack([x, np.eye(80)[firm]]), y)[0][0]
    X = pd.DataFrame({"x": x, "firm": pd.Categorical(firm)})
    model = BayesianLinearRegression(**SETTINGS).fit(X, y)
    assert model.coef_[0] == pytest.approx(
        expected, abs=0.15 * model.posterior_["coef"][..., 0].std()
    )
    assert not model.summary().attrs["notes"]


@pytest.mark.parametrize("estimator", [BayesianLogit, BayesianPoisson, StudentTRegressor])
def test_default_prior_extreme_value_keeps_slope(rng, estimator):
    X = rng.normal(size=(500, 3))
    y = OUTCOMES[estimator](rng, -2 * X[:, 0])
    y[0] = 0
    expected = estimator(**SETTINGS).fit(X[1:], y[1:]).posterior_.stacked("coef")[:, 0]
    X[0, 0] = 9999
    model = estimator(**SETTINGS).fit(X, y)
    assert model.coef_[0] == pytest.approx(expected.mean(), abs=0.5 * expected.std())
    assert abs(model.priors_["intercept_at"][0]) < 0.3


def draw_categories(rng, row_count):
    """Six categories of which the first stands out, and an empty seventh."""
    codes = np.arange(row_count) % 6
    return codes, rng.poisson(np.exp(1 + 1.5 * (codes == 0)))


def build_frame(codes, order):
    return pd.DataFrame({"plot": pd.Categorical(codes, order), "block": np.arange(len(codes)) % 5})


@pytest.mark.parametrize("row_count", [8, 60])  # the ridge, and the weak prior
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "model",
    [
        BayesianLinearRegression(),
        BayesianPoisson(),
        ZIPRegressor(zero_features=[]),
        MultilevelNormal(group="block"),
        MultilevelPoisson(group="block"),
        MissingDataRegressor(),
        SUR(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_default_prior_category_order_changes_no_prediction(rng, model, fit_intercept, row_count):
    codes, y = draw_categories(rng, row_count)
    model.set_params(fit_intercept=fit_intercept, **SETTINGS)
    first, second = (
        model.fit(build_frame(codes, order), y).sample_mean(build_frame(range(7), order))
        for order in (range(7), range(6, -1, -1))
    )
    for level in (0.25, 0.5, 0.75):  # at least 400 effective draws in each fit
        below = (second < np.quantile(first, level, axis=(0, 1))).mean(axis=(0, 1))
        assert_allclose(below, level, atol=4 * np.sqrt(2 * level * (1 - level) / 400))


def test_default_prior_empty_category_is_an_average_one_with_prior_uncertainty(rng):
    codes = np.arange(300) % 6
    y = rng.normal(6.0 * (codes == 0))
    model = BayesianLinearRegression(**SETTINGS).fit(build_frame(codes, range(7)), y)
    draws = model.sample_mean(build_frame([6], range(7)))
    assert draws.mean() == pytest.approx(1.0, abs=0.4)
    assert draws.std() == pytest.approx(y.std() * np.sqrt(7 / 6), rel=0.1)


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_default_prior_category_without_events_has_modest_effect(rng, order):
    codes = np.where(np.arange(3000) < 5, 0, 1 + np.arange(3000) % 2)
    X, y = build_frame(codes, order), (rng.random(3000) < 0.3) & (codes > 0)
    model = BayesianLogit(**SETTINGS).fit(X, y)
    assert 0.03 < model.predict_proba(X[:1])[0, 1] < 0.2
    assert "depend on the prior: coef[plot[" in model.summary().attrs["notes"][0]


def test_no_intercept_with_categories_matches_model_with_intercept(rng):
    codes = np.arange(120) % 3
    X, y = build_frame(codes, range(3)), rng.normal(1000.0 + codes)
    y[50], new = np.nan, X[:3].set_axis(range(120, 123))
    for estimator in (AutoRegressor, MissingDataRegressor, SUR):
        with_intercept, without = (
            estimator(fit_intercept=flag, **SETTINGS).fit(X, y).predict(new)
            for flag in (True, False)
        )
        assert_allclose(without, with_intercept, atol=0.1)


@pytest.mark.parametrize("estimator", [*OUTCOMES, SUR, AutoRegressor])
@pytest.mark.parametrize(("row_count", "is_noted"), [(22, True), (600, False)])
def test_summary_notes_prior_dependence_only_with_few_rows(rng, estimator, row_count, is_noted):
    X = rng.normal(size=(row_count, 18))
    y = OUTCOMES.get(estimator, OUTCOMES[BayesianLinearRegression])(rng, X[:, 0])
    notes = estimator(**SETTINGS).fit(X, y).summary().attrs["notes"]
    assert any("depend on the prior" in note for note in notes) == is_noted


def test_default_prior_separation_along_collinear_direction_is_kept(rng):
    start, duration = rng.uniform(0, 3e7, 300), rng.exponential(600, 300)
    X, y = np.column_stack([start, start + duration, rng.normal(size=(300, 10))]), duration > 500
    assert BayesianLogit(**SETTINGS).fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.85


def test_default_prior_many_classes_keeps_one_large_effect(rng):
    X = rng.normal(size=(4, 600, 12))
    y = rng.gumbel((2 * X[..., :1] - 1) * np.eye(10)[0]).argmax(axis=-1)
    draws = [
        MultinomialLogit(**SETTINGS).fit(*data).posterior_.stacked("coef")
        for data in zip(X, y, strict=True)
    ]
    effects = np.array([coef[:, 0, 0] - coef[:, 1:, 0].mean(axis=1) for coef in draws])
    assert effects.mean() == pytest.approx(2, abs=4 * effects.std(axis=1).mean() / np.sqrt(4))


def test_default_prior_singleton_categories_do_not_shrink_other_effects(rng):
    X = pd.DataFrame(
        {"treated": rng.random(800) < 0.5, "site": np.maximum(np.arange(800) - 700, 0)}
    )
    y = rng.logistic(1.5 * X.treated - 0.75) > 0
    expected = BayesianLogit(**SETTINGS).fit(X[["treated"]][:701], y[:701]).coef_[0]
    model = BayesianLogit(**SETTINGS).fit(X.astype({"site": "category"}), y)
    assert model.coef_[0] == pytest.approx(expected, abs=0.07)


def test_summary_separated_column_with_many_rows_is_named():
    X, y = pd.DataFrame({"exposed": [0, 1]}), [0, 100]
    notes = BayesianLogit(**SETTINGS).fit(X, y, trials=1000).summary().attrs["notes"]
    assert "coef[exposed]" in notes[0]


def test_summary_saturated_table_of_large_counts_has_no_note():
    X, y = [[0, 0, 0], [0, 1, 0], [1, 0, 0], [1, 1, 1]], [1198, 1493, 557, 1278]
    assert not BayesianPoisson(**SETTINGS).fit(X, y).summary().attrs["notes"]


def test_summary_duplicate_column_in_sur_is_named(rng):
    X = rng.normal(size=(200, 2))[:, [0, 1, 1]]
    model = SUR(equations=[[0], [1, 2]], **SETTINGS).fit(X, rng.normal(X[:, :2]))
    assert model.summary().attrs["notes"][0].endswith("coef[x1], coef[x2].")
