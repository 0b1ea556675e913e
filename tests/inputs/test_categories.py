"""Tables as ``read_csv`` gives them: text columns, and missing and unseen categories."""

import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cases import (
    CASES,
    SERIES,
    build_small_data,
    build_small_model,
    compute_point_predictions,
    get_fitted_case,
    parametrize_estimators,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import bayesreg
from bayesreg._regression.estimator import RegressionEstimator
from bayesreg.priors import Horseshoe, Normal

REGRESSIONS = [name for name in CASES if issubclass(CASES[name].estimator, RegressionEstimator)]


def simulate_table(row_count=200):
    rng = np.random.default_rng(0)
    codes, x = rng.integers(4, size=row_count), rng.normal(size=row_count)
    colour = np.array(["red", "blue", "green", None])[codes]
    eta = np.array([0.0, 1.0, -0.5, 2.0])[codes] + 0.5 * x
    return pd.DataFrame({"x": x, "colour": colour}), eta + 0.3 * rng.normal(size=row_count)


def build_linear_model(**arguments):
    return bayesreg.BayesianLinearRegression(n_draws=200, random_state=0, **arguments)


@parametrize_estimators()
def test_fit_text_column_equals_sorted_categorical(name):
    X, y = build_small_data(name)
    X = pd.DataFrame(X).rename(columns=str)
    X["colour"], model = np.resize(["red", "blue", "green"], len(X)), build_small_model(name)
    actual, expected = (clone(model).fit(x, y) for x in (X, X.astype({"colour": "category"})))
    for key in expected.posterior_:
        assert_array_equal(actual.posterior_[key], expected.posterior_[key])


def test_fit_missing_category_equals_named_last_category_in_every_container():
    X, y = simulate_table()
    named = X.fillna("unknown")
    expected, text = build_linear_model().fit(named, y), X.to_csv(index=False)
    for table in (
        pd.read_csv(io.StringIO(text)),
        pl.read_csv(io.StringIO(text)),
        pa.table(X),
        X.astype({"colour": object}),
        X.astype({"colour": "string"}),
        X.astype({"colour": "category"}),
        X.convert_dtypes(dtype_backend="pyarrow"),
        pl.from_pandas(X).cast({"colour": pl.Categorical}),
        X.to_numpy(),
    ):
        model = pickle.loads(pickle.dumps(build_linear_model().fit(table, y)))
        assert model.posterior_.coords["feature"][-1] in ("colour[nan]", "x1[nan]")
        assert_allclose(model.coef_, expected.coef_)
        assert_allclose(model.predict(table), expected.predict(named))
        assert_allclose(model.marginal_effects(table).mean("effect"), expected.coef_)


@pytest.mark.parametrize(
    "categories", [[1, 2, 2**60 + 1], [0.1, 0.2, 0.3], pd.date_range("2020", periods=3, unit="ns")]
)
def test_predict_missing_category_of_any_dtype_uses_its_own_level(categories):
    codes = np.arange(-1, 3).repeat(10)
    X = pd.DataFrame({"label": pd.Categorical.from_codes(codes, categories)})
    model = build_linear_model().fit(X, np.random.default_rng(0).normal(codes, 0.01))
    assert_allclose(model.predict(X), codes, atol=0.02)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1,5", "2,25"], "numbers"),
        (["$20", "$1,300.50", " "], "numbers"),
        (["12%", "-3.5 %"], "numbers"),
        ([*map(str, range(12)), "?"], r"numbers, such as '0', besides \['\?'\]"),
        (["2020-01-31", "2020-02-01 12:30:00"], "dates"),
        (["31.01.2020", "1/2/20"], "dates"),
        (["Dec-2011", "5 March 2020", "Jan 5, 2020"], "dates"),
    ],
)
def test_fit_text_like_numbers_or_dates_raises_with_working_remedy(values, kind):
    X, y = pd.DataFrame({"a": np.resize(values, 40)}), np.sin(range(40))
    with pytest.raises(ValueError, match=f"column 'a' holds text that looks like {kind}.*category"):
        build_linear_model().fit(X, y)
    assert len(build_linear_model().fit(X.astype("category"), y).coef_) == len(values) - 1


@pytest.mark.parametrize(
    "values", [["0", "1", "2", "3+"], ["18-25", "26-35"], ["May", "Jun"], ["36 months", "A11"]]
)
def test_fit_labels_with_digits_or_months_are_categories(values):
    model = build_linear_model().fit(pd.DataFrame({"a": np.resize(values, 40)}), np.sin(range(40)))
    assert model.posterior_.coords["feature"] == [f"a[{x}]" for x in sorted(values)[1:]]


def test_fit_nearly_unique_text_raises():
    X = pd.DataFrame({"id": [f"customer {k % 29}" for k in range(30)]})
    with pytest.raises(ValueError, match=r"'id' has 29 categories in 30 rows.*GroupEffect"):
        build_linear_model().fit(X, np.sin(range(30)))


def test_fit_numeric_nan_raises_with_remedies():
    X, y = simulate_table()
    X.loc[7, "x"] = np.nan
    with pytest.raises(ValueError, match=r"'x'.*row 7 is NaN.*SimpleImputer.*MissingDataRegressor"):
        build_linear_model().fit(X, y)


@pytest.mark.parametrize("name", ["linear", "linear normal", "logit", "multinomial", "zero"])
def test_sample_mean_unseen_category_matches_declared_empty_category(name):
    X, y = simulate_table()
    X, new = X.fillna("white"), pd.DataFrame({"x": [0.0], "colour": ["yellow"]})
    counts = np.random.default_rng(0).poisson(np.exp(y)) * (np.arange(len(y)) % 3 > 0)
    model, y = {
        "linear": (bayesreg.BayesianLinearRegression(), y),
        "linear normal": (bayesreg.BayesianLinearRegression(coef_prior=Normal(1, 2)), y),
        "logit": (bayesreg.BayesianLogit(), counts > 0),
        "multinomial": (bayesreg.MultinomialLogit(), np.minimum(counts, 2)),
        "zero": (bayesreg.ZIPRegressor(count_features=["x"]), counts),
    }[name]
    declared = X.astype({"colour": pd.CategoricalDtype([*sorted(set(X.colour)), "yellow"])})
    expected = model.set_params(random_state=0).fit(declared, y).sample_mean(new)
    with pytest.warns(UserWarning, match="predicted from their prior"):
        actual = model.fit(X, y).sample_mean(new)
    # With an effective sample size of 1,000 each, a probability of 1/2 has an error of 0.022.
    for level in 0.1, 0.5, 0.9:
        fractions = (actual < np.quantile(expected, level, axis=(0, 1))).mean(axis=(0, 1))
        assert_allclose(fractions, level, atol=0.08)


def test_sample_mean_unseen_category_under_shrinkage_has_spread_of_fitted_effects():
    X, y = simulate_table()
    model = build_linear_model(coef_prior=Horseshoe()).fit(X, y)
    with pytest.warns(UserWarning, match="did not see"):
        draws = model.sample_mean(pd.DataFrame({"x": 0.0, "colour": ["a", "b", "a"]}))
    effects = np.array([0.0, 1.0, -0.5, 2.0])
    assert_allclose(draws.mean(axis=(0, 1)), effects.mean(), atol=0.1)
    assert_allclose(draws.std(axis=(0, 1)), effects.std(ddof=1) * 1.25**0.5, rtol=0.1)
    assert_array_equal(draws[..., 0], draws[..., 2])
    assert abs(np.corrcoef(draws[..., 0].ravel(), draws[..., 1].ravel())[0, 1]) < 0.2


@parametrize_estimators("factors")
def test_predict_unseen_category_warns_once_or_raises(name):
    fit = get_fitted_case(name)
    X = fit.X_new.assign(kind=["new", *fit.X_new.kind[1:]])
    if name not in (*REGRESSIONS, "missing"):
        with pytest.raises(ValueError, match=r"'kind' has 'new' in row 0.*pandas\.Categorical"):
            fit.model.predict(X)
        return
    with pytest.warns(UserWarning, match=r"\['new'\] in the column 'kind'") as warnings:
        predictions = compute_point_predictions(fit.model, X)
    assert len(warnings) == 1
    assert np.isfinite(predictions).all()
    assert_allclose(predictions[1:], compute_point_predictions(fit.model, fit.X_new)[1:])


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_fit_dask_partitions_with_different_labels_equal_local_fit(dtype):
    X, y = simulate_table()
    frame = X.assign(y=y).sort_values("colour", na_position="first", ignore_index=True)
    frame = frame.astype({"colour": dtype})
    lazy_frame = dd.from_pandas(frame, npartitions=5)
    model = build_linear_model().fit(lazy_frame[["x", "colour"]], lazy_frame.y)
    expected = build_linear_model().fit(frame[["x", "colour"]], frame.y)
    assert model.posterior_.coords["feature"] == expected.posterior_.coords["feature"]
    assert_allclose(model.coef_, expected.coef_, atol=0.02)
    predictions = model.predict(lazy_frame[["x", "colour"]]).compute()
    assert_allclose(predictions, model.predict(frame[["x", "colour"]]))


@parametrize_estimators(
    "factors", "custom", *SERIES, *(x for x in CASES if CASES[x].special_columns)
)
def test_fit_frame_without_columns_gives_intercept_only_model(name):
    X, y = build_small_data(name)
    X = pd.DataFrame(X)[[]]
    model = build_small_model(name, **{"equations": None} if name == "sur" else {}).fit(X, y)
    assert np.isfinite(compute_point_predictions(model, X)).all()
    assert len(model.summary())


def test_fit_digits_joined_by_underscore_are_categories():
    X, y = pd.DataFrame({"a": np.resize(["0_1", "1_0"], 40)}), np.sin(range(40))
    model = bayesreg.BayesianLinearRegression(n_draws=50, random_state=0).fit(X, y)
    assert model.posterior_.coords["feature"] == ["a[1_0]"]
