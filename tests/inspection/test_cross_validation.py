"""Pointwise k-fold cross-validation and stacking."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bayesreg
from bayesreg import BayesianLinearRegression, BayesianPoisson, compare
from bayesreg.inspection import KFoldResult, kfold, stacking_weights

SETTINGS = {"n_draws": 100, "n_chains": 2, "random_state": 0}
CARS = bayesreg.datasets.load_cars()
X, Y = CARS[["speed"]], CARS.dist


def build_result(pointwise, weights):
    return KFoldResult(0.0, 0.0, pointwise, np.zeros(len(weights), int), weights, 0, False)


def test_kfold_pipeline_with_exposure_and_weights_matches_refits():
    exposure, weights = np.linspace(1, 2, 50), 1 + np.arange(50) % 2
    pipeline = make_pipeline(StandardScaler(), BayesianPoisson(**SETTINGS))
    result = kfold(pipeline, X, Y, 3, sample_weight=weights, exposure=exposure)
    train, test = result.folds != 1, result.folds == 1
    scaler = StandardScaler().fit(X[train])
    model = clone(pipeline[-1])
    model.fit(scaler.transform(X[train]), Y[train], weights[train], exposure[train])
    rates = model.sample_mean(scaler.transform(X[test]), exposure=exposure[test])
    expected = np.log(stats.poisson.pmf(Y[test], rates).mean(axis=(0, 1)))
    assert_allclose(result.pointwise[test], expected)
    assert result.elpd == pytest.approx(result.pointwise @ weights)
    assert_array_equal(pickle.loads(pickle.dumps(result)).pointwise, result.pointwise)


def test_compare_kfold_results_pairs_rows_across_formulas_and_transformed_targets():
    model = BayesianLinearRegression(**SETTINGS)
    logged = TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
    results = {
        "constant": kfold(clone(model).set_params(formula="dist ~ 1"), CARS, cv=4),
        "log": kfold(logged, X, Y, 4),
    }
    table = compare(results)
    differences = 2 * (results["log"].pointwise - results["constant"].pointwise)
    assert list(table.index) == ["log", "constant"]
    assert_allclose(table.kfoldic, [-2 * results[name].elpd for name in table.index])
    assert table.diff_se["constant"] == pytest.approx(differences.std(ddof=1) * 50**0.5)
    assert table.attrs["notes"] == []
    assert "folds differ" in repr(compare([results["log"], kfold(model, X, Y, KFold(2))]))
    with pytest.raises(ValueError, match="different observations"):
        compare([results["log"], kfold(model, X, Y + 1, 2)])
    with pytest.raises(TypeError, match="same way"):
        compare([results["log"], model.fit(X, Y)])


def test_compare_kfold_results_does_not_depend_on_the_coding_of_outcomes():
    order = ["short", "medium", "long"]
    classes = pd.cut(Y, [0, 30, 50, 200], labels=order)
    estimators = [bayesreg.OrdinalLogit, bayesreg.MultinomialLogit]
    assert len(compare([kfold(each(**SETTINGS), X, classes, 2) for each in estimators])) == 2
    estimators = [bayesreg.CensoredRegressor, BayesianLinearRegression]
    assert len(compare([kfold(each(**SETTINGS), X, Y, 2) for each in estimators])) == 2


@pytest.mark.parametrize("groups", [CARS.speed, "speed"], ids=["labels", "column"])
def test_kfold_groups_stay_in_one_fold(groups):
    result = kfold(BayesianLinearRegression(**SETTINGS), X, Y, 3, groups=groups)
    assert (pd.Series(result.folds).groupby(CARS.speed).nunique() == 1).all()


def test_kfold_time_series_requires_ordered_splits():
    model = bayesreg.AutoRegressor(**SETTINGS)
    with pytest.raises(ValueError, match="TimeSeriesSplit"):
        kfold(model, X, Y)
    result = kfold(model, X, Y, TimeSeriesSplit(2, test_size=5))
    assert_array_equal(np.isnan(result.pointwise), np.arange(50) < 40)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cv": RepeatedKFold()}, "twice"),
        ({"cv": 1}, "`cv`"),
        ({"cv": []}, "no split"),
        ({"groups": [1, 2]}, "`groups` has 2 rows"),
        ({"groups": "driver"}, "`groups` names the column 'driver', which is not in `X`"),
    ],
)
def test_kfold_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        kfold(BayesianLinearRegression(), X, Y, **arguments)


def test_stacking_weights_known_mixture_match_expectation_maximization():
    rng = np.random.default_rng(0)
    y, counts = rng.normal(3.0 * (rng.random(300) < 0.3)), rng.integers(3, size=300) * 1.0
    densities = stats.norm.pdf(y, [[0], [3], [20]])
    expected = np.full(3, 1 / 3)
    for _ in range(200):
        expected *= densities @ (counts / (expected @ densities)) / counts.sum()
    weights = stacking_weights([build_result(np.log(x), counts) for x in densities])
    assert_allclose(weights, expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_stacking_weights_loo_results_match_arviz():
    arviz = pytest.importorskip("arviz")
    estimators = {"normal": BayesianLinearRegression, "laplace": bayesreg.LaplaceRegressor}
    y = Y + 60 * (np.arange(50) == 10)
    models = {name: each(random_state=0).fit(X, y) for name, each in estimators.items()}
    weights = stacking_weights({name: model.loo(X, y) for name, model in models.items()})
    expected = arviz.compare({name: x.to_arviz(X, y) for name, x in models.items()}, round_to=4)
    assert_allclose(weights, expected.weight[weights.index], atol=0.01)
    with pytest.raises(TypeError, match="results of `loo` or `kfold`"):
        stacking_weights(models)
