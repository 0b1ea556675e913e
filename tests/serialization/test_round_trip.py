"""Saving and loading in the current format."""

import copy
import datetime
import pickle

import cloudpickle
import joblib
import numpy as np
import pandas as pd
import pytest
from cases import (
    CASES,
    PRICE,
    build_custom_arguments,
    build_small_data,
    build_small_model,
    compute_deterministic_outputs,
    get_fitted_case,
    parametrize_estimators,
)
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal
from pickle_checks import RECORD_KEYS, assert_matches_schema, copy_with_allowed_imports
from saved_outputs import TupleStateSubclass, UserSubclass
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import GridSearchCV

import bayesreg
from bayesreg import priors
from bayesreg._inputs import saved
from bayesreg._regression.family import Family
from bayesreg.plot._base import Display

parametrize_copiers = pytest.mark.parametrize(
    "copy_object",
    [
        pytest.param(lambda value: pickle.loads(pickle.dumps(value)), id="pickle"),
        pytest.param(lambda value: pickle.loads(cloudpickle.dumps(value)), id="cloudpickle"),
        pytest.param(copy.deepcopy, id="deepcopy"),
    ],
)


@parametrize_estimators()
def test_round_trip_gives_identical_outputs(name, tmp_path):
    fit = get_fitted_case(name)
    joblib.dump(fit.model, tmp_path / "model")
    expected = compute_deterministic_outputs(fit.model, fit.X_new)
    expected_draws = fit.model.sample_predictive(fit.X_new)
    for loaded in (
        copy_with_allowed_imports(fit.model),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        copy.deepcopy(fit.model),
    ):
        for key, values in compute_deterministic_outputs(loaded, fit.X_new).items():
            assert_array_equal(values, expected[key])
        assert_array_equal(loaded.sample_predictive(fit.X_new), expected_draws)
        assert not any(draws.flags.writeable for draws in loaded.posterior_.values())
    assert_frame_equal(loaded.summary(), fit.model.summary())


@parametrize_estimators()
def test_schema_lists_keys_of_estimator_after_use(name):
    fit = get_fitted_case(name)
    compute_deterministic_outputs(fit.model, fit.X_new)
    assert_matches_schema(fit.model)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("linear", {"coef_prior": priors.Horseshoe()}),
        ("logit", {"coef_prior": priors.Laplace(0, 1)}),
        ("student", {"df": None}),
        ("factors", {"n_components": None, "rotation": "promax"}),
        ("dlm", {"trend": "level", "seasonal": 2}),
    ],
)
def test_schema_lists_keys_of_estimator_with_other_arguments(name, changes):
    model = build_small_model(name, **changes).fit(*build_small_data(name))
    assert_matches_schema(model)
    assert copy_with_allowed_imports(model).posterior_ == model.posterior_


def test_schema_lists_every_saved_record_once():
    classes = set(saved.list_saved_classes())
    assert len({cls.__name__ for cls in classes}) == len(classes)
    base_classes = BaseEstimator | Display | Family
    records = {cls.__name__ for cls in classes if not issubclass(cls, base_classes)}
    assert records == RECORD_KEYS.keys()


def test_round_trip_of_results_keeps_fields():
    fit = get_fitted_case("linear")
    hypothesis = fit.model.posterior_.probability(lambda p: p["coef"] > 0)
    for result in hypothesis, fit.model.loo(fit.X, fit.y), bayesreg.Parameter(2, lower=0):
        assert_matches_schema(result)
        np.testing.assert_equal(vars(copy_with_allowed_imports(result)), vars(result))


@parametrize_estimators()
def test_pickle_holds_no_training_rows(name):
    fit = get_fitted_case(name)
    data = pickle.dumps(fit.model)
    values = [fit.X[PRICE][:-2]]  # an autoregression needs its last two periods
    if CASES[name].is_real:
        values.append(fit.y[:-2])
    for value in np.concatenate([np.ravel(each) for each in values]):
        assert np.isnan(value) or value.tobytes() not in data


@parametrize_estimators()
def test_load_without_saved_argument_uses_its_default(name):
    model = build_small_model(name, n_chains=3)
    del model.n_chains
    loaded = copy_with_allowed_imports(model)
    assert vars(loaded)["n_chains"] == clone(loaded).get_params()["n_chains"] == 4
    assert loaded.n_draws == model.n_draws


class TwoChainSubclass(bayesreg.BayesianLogit):
    n_chains = 2

    def __init__(self):
        pass


def test_load_subclass_with_class_attribute_keeps_its_value():
    assert pickle.loads(pickle.dumps(TwoChainSubclass())).n_chains == 2


@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_tuples([("a",), ("b",)]),
        pd.CategoricalIndex(["a", "b"], ["b", "a", "c"]),
        pd.Index([1, None], dtype="Int64"),
        pd.Index([1, 2], dtype=object),
        pd.interval_range(0, 2),
    ],
    ids=lambda index: f"{type(index).__name__}-{index.dtype}",
)
def test_round_trip_of_other_index_types_is_exact(index):
    posterior = bayesreg.Posterior({"x": np.zeros((2, 5, 2))}, {"x": ("site",)}, {"site": index})
    assert_index_equal(pickle.loads(pickle.dumps(posterior)).coords["site"], index, exact=True)


def test_pickle_with_out_of_band_buffers_does_not_copy_draws():
    model, buffers = get_fitted_case("linear").model, []
    data = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    loaded = pickle.loads(data, buffers=buffers)
    assert np.shares_memory(loaded._criteria_.lppd, model._criteria_.lppd)
    posterior = bayesreg.Posterior({"x": np.zeros((2, 100))})
    data = pickle.dumps(posterior, protocol=5, buffer_callback=(buffers := []).append)
    assert np.shares_memory(pickle.loads(data, buffers=buffers)["x"], posterior["x"])


def test_load_newer_format_raises_before_reading_fields(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(saved, "FORMAT", saved.FORMAT + 1)
        patch.setattr(bayesreg, "__version__", "9.0")
        data = pickle.dumps(get_fitted_case("dlm").model)
    with pytest.raises(ValueError, match=r"saved by bayesreg 9\.0 in format .* Upgrade"):
        pickle.loads(data.replace(b"numpy", b"newer"))


def test_load_unknown_class_raises_with_its_name():
    data = pickle.dumps(bayesreg.DLM()).replace(b"DLM", b"GAM")
    with pytest.raises(ValueError, match=r"holds a GAM, which .* Upgrade"):
        pickle.loads(data)


@parametrize_copiers
@pytest.mark.parametrize("cls", [UserSubclass, TupleStateSubclass])
def test_round_trip_of_subclass_keeps_class_and_predictions(cls, copy_object):
    X, y = build_small_data("linear")
    model = cls(n_draws=5).fit(X, y)
    loaded = copy_object(model)
    assert type(loaded) is cls
    assert loaded.get_params() == model.get_params()
    assert_array_equal(loaded.predict(X), model.predict(X))


@parametrize_copiers
def test_round_trip_keeps_user_attributes_and_their_references(copy_object):
    model = bayesreg.FactorAnalysis().set_output(transform="pandas")
    with config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight="frequency")
    model.notes = {"model": model, "table": pd.DataFrame({"a": [1]})}
    model.notes["notes"] = model.notes
    loaded, notes = copy_object((model, model.notes))
    assert loaded.notes is notes is notes["notes"]
    assert notes["model"] is loaded
    assert_frame_equal(notes["table"], model.notes["table"])
    assert loaded.get_metadata_routing().fit.requests == {"sample_weight": "frequency"}
    X, _ = build_small_data("factors")
    loaded.set_params(n_components=1, n_draws=5, random_state=0)
    assert isinstance(loaded.fit_transform(X), pd.DataFrame)


def test_cloudpickle_of_custom_model_keeps_lambda():
    X, y = build_small_data("custom")
    arguments = build_custom_arguments() | {"mean_fn": lambda p, X: p["a"] + 0 * X[:, 0]}
    model = bayesreg.CustomModel(**arguments, n_draws=5, random_state=0).fit(X, y)
    assert_array_equal(pickle.loads(cloudpickle.dumps(model)).predict(X), model.predict(X))


def test_pickle_of_search_keeps_scorer_without_importing_its_module():
    scorer = bayesreg.log_score.set_score_request(trials="attempts")
    assert_matches_schema(scorer)
    search = GridSearchCV(bayesreg.BayesianLogit(), {}, scoring=scorer)
    data = pickle.dumps(search, protocol=0)
    assert data.count(b"bayesreg._") == data.count(b"bayesreg._inputs.saved\nblank") == 1
    loaded = pickle.loads(data).scoring
    assert repr(loaded) == "log_score"
    assert loaded.get_metadata_routing().score.requests["trials"] == "attempts"


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(1990, 2050, 2, name="year"),
        pd.Index([f"t{k}" for k in range(30)]),
        pd.date_range("2020-01-31", periods=30, freq="ME", name="month"),
        pd.date_range("2020-03-20", periods=30, freq="D", tz="Europe/Paris"),
        pd.date_range("2020-01-01", periods=30, freq="W-TUE"),
        pd.bdate_range("2020-01-01", periods=31).delete(13),
        pd.period_range("2020Q1", periods=30, freq="Q"),
        pd.timedelta_range(0, periods=30, freq="15min"),
    ],
    ids=lambda index: str(index.dtype),
)
def test_round_trip_of_series_keeps_index_without_pandas_objects(index):
    y = pd.Series(np.random.default_rng(0).normal(size=30), index)
    model = bayesreg.DLM(n_draws=5, random_state=0).fit(y)
    for loaded in copy_with_allowed_imports(model), copy.deepcopy(model), copy.copy(model):
        assert_index_equal(loaded.forecast_index(3), model.forecast_index(3))
        coords = copy.copy(loaded.posterior_).coords
        assert_index_equal(coords["time"], model.posterior_.coords["time"], exact=True)


def test_round_trip_of_series_keeps_custom_calendar_and_time_zone():
    step = pd.offsets.CustomBusinessDay(holidays=["2020-02-13"])
    zone = datetime.timezone(datetime.timedelta(hours=2), "ship's time")
    index = pd.date_range("2020-01-01", periods=30, freq=step, tz=zone)
    model = bayesreg.DLM(n_draws=5, random_state=0).fit(pd.Series(np.sin(range(30)), index))
    assert_index_equal(pickle.loads(pickle.dumps(model)).forecast_index(3), model.forecast_index(3))
