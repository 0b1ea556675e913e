"""Criteria, LOO and the log score, against published values and against refitting."""

import numpy as np
import pytest
from cases import get_fitted_case
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from bayesreg import BayesianLinearRegression, BayesianPoisson, compare, log_score
from bayesreg.datasets import load_cars
from bayesreg.priors import GammaPrecision, Normal

CARS = load_cars()
X, Y = CARS[["speed"]].to_numpy(float), CARS.dist.to_numpy(float)


def build_flat_prior_model(**options):
    return BayesianLinearRegression(
        intercept_prior=Normal(0, 1e4),
        coef_prior=Normal(0, 1e4),
        sigma_prior=GammaPrecision(0.001, 0.001),
        random_state=0,
        **options,
    )


def build_orthogonal_polynomials(degree):
    return np.linalg.qr(np.vander(X[:, 0], degree + 1, increasing=True))[0][:, 1:]


@pytest.mark.parametrize(
    ("degree", "expected"), [(1, [419.4, 420.2, 419.4]), (3, [420.1, 420.7, 419.5])]
)
def test_criteria_cars_match_published_values(degree, expected):
    model = build_flat_prior_model(n_draws=10_000).fit(build_orthogonal_polynomials(degree), Y)
    assert_allclose([model.dic_, model.waic_, model.waic1_], expected, atol=0.5)


def test_loo_cars_matches_refitting():
    result = build_flat_prior_model(n_draws=5000).fit(X, Y).loo(X, Y)
    refitted = cross_val_score(
        build_flat_prior_model(criteria=False), X, Y, scoring=log_score, cv=LeaveOneOut()
    )
    assert result.elpd == pytest.approx(refitted.sum(), abs=0.3)
    assert np.median(np.abs(result.pointwise - refitted)) < 0.005


def test_loo_and_log_score_weights_equal_repeated_rows():
    weights = np.arange(50) % 3
    repeated_X, repeated_y = X.repeat(weights, axis=0), Y.repeat(weights)
    weighted = build_flat_prior_model(n_draws=5000).fit(X, Y, sample_weight=weights)
    result = weighted.loo(X, Y, sample_weight=weights)
    expected = weighted.loo(repeated_X, repeated_y)
    assert_allclose([result.elpd, result.elpd_se], [expected.elpd, expected.elpd_se])
    assert np.isnan(result.pointwise[weights == 0]).all()
    assert log_score(weighted, X, Y, weights) == pytest.approx(
        log_score(weighted, repeated_X, repeated_y)
    )


def test_loo_other_data_raises():
    model = build_flat_prior_model().fit(X, Y)
    for other in ((X[:40], Y[:40]), (X, Y[::-1])):
        with pytest.raises(ValueError, match="log_score"):
            model.loo(*other)


def test_compare_difference_is_paired_by_row():
    data = {"<line>": build_orthogonal_polynomials(1), "noise": np.sin(np.arange(50.0))[:, None]}
    models = {
        name: build_flat_prior_model().fit(columns, Y) for name, columns in reversed(data.items())
    }
    table, pointwise = compare(models), {}
    for name, model in models.items():
        density = model.log_likelihood(data[name], Y).reshape(-1, 50)
        pointwise[name] = -2 * (logsumexp(density, 0, 1 / 4000) - density.var(axis=0, ddof=1))
    differences = pointwise["noise"] - pointwise["<line>"]
    assert list(table.index) == ["<line>", "noise"]
    assert_allclose(table["diff"], [0, differences.sum()], rtol=2e-3)
    assert_allclose(table.diff_se, [0, differences.std(ddof=1) * 50**0.5], rtol=2e-3)
    assert "&lt;line&gt;" in table._repr_html_()
    assert "<line>" not in table._repr_html_()
    by_loo = compare({name: model.loo(data[name], Y) for name, model in models.items()})
    assert_allclose(by_loo.looic, table.waic, atol=0.5)


def test_criteria_influential_row_adds_note_only_to_comparison():
    with_outlier = np.append(Y[:-1], 1000)
    model = build_flat_prior_model().fit(X, with_outlier)
    table = compare([model, model])
    assert "WAIC is unreliable" in repr(table)
    assert "WAIC is unreliable" in table._repr_html_()
    assert model.summary().attrs["notes"] == []
    with pytest.warns(UserWarning, match="at 49"):
        model.loo(X, with_outlier)
    reliable = build_flat_prior_model().fit(np.arange(200.0)[:, None], np.sin(np.arange(200)))
    assert reliable.summary().attrs["notes"] == compare([reliable]).attrs["notes"] == []


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: build_flat_prior_model().fit(X, np.log(Y)), "different observations"),
        (lambda: build_flat_prior_model().fit(X[1:], Y[1:]), "different observations"),
        (
            lambda: build_flat_prior_model().fit(X, Y, sample_weight=np.full(50, 2)),
            "different observations",
        ),
        (lambda: build_flat_prior_model(criteria=False).fit(X, Y), "criteria=False"),
        (build_flat_prior_model, "not fitted"),
    ],
)
def test_compare_incomparable_models_raise(other, message):
    with pytest.raises(ValueError, match=message):
        compare([build_flat_prior_model().fit(X, Y), other()])


@pytest.mark.filterwarnings("ignore:LOO is unreliable")
def test_compare_density_and_probability_raises():
    models = {
        "normal": build_flat_prior_model().fit(X, Y),
        "counts": BayesianPoisson(random_state=0).fit(X, Y),
    }
    for candidates in models, {name: model.loo(X, Y) for name, model in models.items()}:
        with pytest.raises(ValueError, match="'counts' gives `y` a probability and 'normal' a"):
            compare(candidates)


def test_compare_custom_likelihood_notes_assumption():
    notes = compare(
        {"custom": get_fitted_case("custom").model, "b": get_fitted_case("linear").model}
    ).attrs["notes"]
    assert "The ranking assumes that the likelihood of 'custom' is a density too." in notes


def test_log_score_nested_pipeline_in_search_equals_direct_score():
    inner = make_pipeline(StandardScaler(), "passthrough", build_flat_prior_model())
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), inner)
    grid = {"polynomialfeatures__degree": [1, 2]}
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(pipeline, grid, scoring=log_score, cv=folds, error_score="raise").fit(
        X, Y
    )
    best = search.best_estimator_
    direct = log_score(best[-1][-1], best[-1][0].transform(best[0].transform(X)), Y)
    assert log_score(search, X, Y) == search.score(X, Y) == direct
    assert compare([search]).waic.iloc[0] == pytest.approx(best[-1][-1].waic_)
    with pytest.raises(TypeError, match="TransformedTargetRegressor"):
        compare([TransformedTargetRegressor(build_flat_prior_model()).fit(X, Y)])
