"""The estimators and ``log_score`` inside scikit-learn's meta-estimators."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from cases import (
    CASES,
    PRICE,
    build_small_data,
    build_small_model,
    get_fitted_case,
    parametrize_estimators,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import ensemble, preprocessing
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.inspection import permutation_importance
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    cross_validate,
    permutation_test_score,
)
from sklearn.pipeline import make_pipeline

import bayesreg
from bayesreg import log_score

GETTER = {"importance_getter": "feature_importances_"}
WEIGHTS = 1.0 + np.arange(40) % 3


def compute_fold_scores(name, X, y, **metadata):
    """Cross-validate without scikit-learn's routing."""
    for train, test in KFold(2).split(X):
        model = build_small_model(name, **dict.fromkeys(metadata.keys() - {"sample_weight"}))
        model.fit(X[train], y[train], **{key: x[train] for key, x in metadata.items()})
        yield log_score(model, X[test], y[test], **{key: x[test] for key, x in metadata.items()})


@pytest.mark.parametrize(("name", "row_input"), [("poisson", "exposure"), ("probit", "trials")])
def test_log_score_routed_metadata_matches_explicit_folds(name, row_input):
    X, y = build_small_data(name)
    X, metadata = X[:, :2], {row_input: X[:, 2], "sample_weight": WEIGHTS}
    with sklearn.config_context(enable_metadata_routing=True):
        model = build_small_model(name, **{row_input: None})
        pipeline = make_pipeline(model.set_fit_request(**dict.fromkeys(metadata, True)))
        scores = cross_validate(
            pipeline, X, y, cv=KFold(2), scoring={"log": log_score}, params=metadata
        )
    assert_allclose(scores["test_log"], list(compute_fold_scores(name, X, y, **metadata)))


def test_log_score_multimetric_search_uses_weights():
    X, y = build_small_data("linear")
    scoring = {"log": log_score, "r2": "r2"}
    search = GridSearchCV(build_small_model("linear"), {}, scoring=scoring, refit="log", cv=2)
    search = pickle.loads(pickle.dumps(search.fit(X, y, sample_weight=WEIGHTS)))
    expected = np.mean(list(compute_fold_scores("linear", X, y, sample_weight=WEIGHTS)))
    assert search.best_score_ == pytest.approx(expected)


def test_set_score_request_alias_leaves_log_score_unchanged():
    scorer = log_score.set_score_request(sample_weight="test_weight")
    assert scorer.get_metadata_routing().score.requests["sample_weight"] == "test_weight"
    assert log_score.get_metadata_routing().score.requests["sample_weight"] is True


def test_permutation_importance_multimetric_weights_match_single_metric():
    X, y = build_small_data("linear")
    arguments = build_small_model("linear").fit(X, y), X, y
    single, multiple = (
        permutation_importance(*arguments, scoring=scoring, sample_weight=WEIGHTS, random_state=0)
        for scoring in (log_score, {"log": log_score, "r2": "r2"})
    )
    assert_array_equal(single.importances, multiple["log"].importances)
    assert single.importances_mean[0] > 0


@pytest.mark.filterwarnings("ignore:.*different pandas indexes")
def test_permutation_test_score_pandas_outcome_succeeds():
    X, y = build_small_data("linear")
    score, permuted, _ = permutation_test_score(
        build_small_model("linear"),
        pd.DataFrame(X),
        pd.Series(y),
        scoring=log_score,
        n_permutations=2,
    )
    assert score > permuted.mean()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_log_score_log_target_equals_lognormal_mixture(unit):
    X, y = build_small_data("linear")
    y = unit * np.exp(y / 4)
    model = TransformedTargetRegressor(
        build_small_model("linear"), func=np.log, inverse_func=np.exp
    )
    inner = model.fit(X, y).regressor_
    sigma = inner.posterior_["sigma"][..., None]
    density = stats.lognorm.pdf(y, sigma, scale=np.exp(inner.sample_mean(X))).mean(axis=(0, 1))
    assert log_score(model, X, y) == pytest.approx(np.log(density).mean(), abs=1e-5)


def test_log_score_standardized_targets_include_every_scale():
    X, y = build_small_data("sur")
    model = TransformedTargetRegressor(
        build_small_model("sur"), transformer=preprocessing.StandardScaler()
    ).fit(X, y)
    expected = log_score(model.regressor_, X, stats.zscore(y)) - np.log(y.std(axis=0)).sum()
    assert log_score(make_pipeline(model), X, y) == pytest.approx(expected)


def test_log_score_target_without_density_raises():
    X, y = build_small_data("negative binomial")
    model = TransformedTargetRegressor(
        build_small_model("linear"), func=np.sqrt, inverse_func=np.square
    )
    with pytest.raises(ValueError, match=r"non-zero derivative; row \d+ is 0"):
        log_score(model.fit(X, y), X, y)
    with pytest.raises(TypeError, match="known to be a density"):
        log_score(
            model.set_params(regressor=build_small_model("negative binomial")).fit(X, y), X, y
        )
    clipping = preprocessing.QuantileTransformer(n_quantiles=5)
    model = TransformedTargetRegressor(build_small_model("linear"), transformer=clipping).fit(X, y)
    with pytest.raises(ValueError, match="invertible"):
        log_score(model, X, y + 1000)


def test_voting_weighted_rows_match_trials():
    X, y = build_small_data("probit")
    model = build_small_model("probit", trials=None, n_draws=1000)
    voting = ensemble.VotingClassifier([("model", model)], voting="soft")
    weights = np.append(y, X[:, 2] - y)
    voting.fit(np.tile(X[:, :2], (2, 1)), np.repeat([1, 0], len(y)), sample_weight=weights)
    expected = model.fit(X[:, :2], y, trials=X[:, 2]).predict_proba(X[:, :2])
    assert_allclose(voting.predict_proba(X[:, :2]), expected, atol=0.02)


@parametrize_estimators("factors", "custom")
def test_feature_importances_one_for_each_column_special_columns_largest(name):
    fit = get_fitted_case(name)
    importances = pd.Series(fit.model.feature_importances_, fit.X.columns)
    assert np.isfinite(importances).all()
    assert importances[PRICE] > importances["kind"] > 0
    assert (importances[list(CASES[name].special_columns)] == importances.max()).all()


@pytest.mark.parametrize("name", ["factors", "custom"])
def test_feature_importances_without_linear_predictor_is_absent(name):
    assert not hasattr(get_fitted_case(name).model, "feature_importances_")


def test_feature_importances_format_1_model_equals_z_scores():
    path = Path(__file__).parents[1] / "saved/format_1/linear.pickle"
    model = pickle.loads(path.read_bytes())["model"]
    draws = model.posterior_.stacked("coef")
    assert_allclose(model.feature_importances_, np.abs(draws.mean(axis=0)) / draws.std(axis=0))


@pytest.fixture
def selection_data():
    rng, row_count = np.random.default_rng(0), 400
    X = pd.DataFrame(
        {
            "tiny_noise": rng.normal(0, 1e-6, row_count),
            "site": np.arange(row_count) % 8,
            "categorical_noise": pd.Categorical(rng.integers(12, size=row_count)),
            "large_signal": rng.normal(0, 1e6, row_count),
            "trials": 20,
            "arm": pd.Categorical(np.arange(row_count) % 3),
        }
    )
    return X, rng.binomial(20, special.expit(5e-7 * X.large_signal + (X.arm == 2)))


def test_feature_selectors_mixed_units_keep_signal_and_special_columns(selection_data):
    X, y = selection_data
    model = bayesreg.MultilevelLogit(group="site", trials="trials", n_draws=200, random_state=0)
    expected = ["site", "large_signal", "trials", "arm"]
    assert list(SelectFromModel(model, **GETTER).fit(X, y).get_feature_names_out()) == expected
    selector = RFE(model, n_features_to_select=4, **GETTER).fit(X, y)
    assert list(selector.get_feature_names_out()) == expected
    assert log_score(selector, X, y) == log_score(selector.estimator_, X[expected], y)


def test_rfe_default_getter_with_special_column_raises(selection_data):
    with pytest.raises(ValueError, match="importance_getter='feature_importances_'"):
        RFE(bayesreg.BayesianLogit(trials="trials")).fit(*selection_data)


def test_rfe_column_index_that_can_shift_raises():
    X, y = build_small_data("probit")
    with pytest.raises(ValueError, match="would select other columns"):
        RFE(build_small_model("probit"), **GETTER).fit(X, y)
    selector = RFE(build_small_model("probit", trials=-1), n_features_to_select=2, **GETTER).fit(
        X, y
    )
    assert list(selector.support_) == [True, False, True]
