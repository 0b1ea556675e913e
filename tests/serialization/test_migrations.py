"""Files that earlier releases wrote open whole."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from cases import get_fitted_case, parametrize_estimators
from matplotlib import pyplot
from pickle_checks import assert_matches_schema, copy_with_allowed_imports, list_saved_objects
from saved_outputs import compute_outputs, decode_inputs, describe_object

import bayesreg
from bayesreg._models.dlm.filtering import InitialPrior, ParameterDraws
from bayesreg._models.dlm.smoother import DeferredPath, Smoother

TESTS_DIRECTORY = Path(__file__).parents[1]
FIXTURES = sorted(TESTS_DIRECTORY.glob("saved/format_*/*.pickle"))
OBJECT_FIXTURES = sorted(TESTS_DIRECTORY.glob("saved/format_*/objects/*.pickle"))
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def load_fixture(path):
    return pickle.loads(path.read_bytes())["model"]


def assert_matches_record(actual, expected, location="outputs"):
    """Compare plain values recursively. A later release may add keys to a dict."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), location
        for key, item in expected.items():
            assert_matches_record(actual[key], item, f"{location}[{key!r}]")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, item in enumerate(expected):
            assert_matches_record(actual[index], item, f"{location}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-8, abs=1e-10, nan_ok=True), location
    else:
        assert actual == expected, location


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_load_fixture_gives_recorded_outputs(path):
    record = json.loads(path.with_suffix(".json").read_text())
    model, baseline = load_fixture(path), load_fixture(path.with_stem(record["baseline"]))
    assert_matches_schema(model)
    is_pipeline = hasattr(model, "steps")
    resaved = pickle.loads(pickle.dumps(model)) if is_pipeline else copy_with_allowed_imports(model)
    for loaded in model, resaved:
        outputs = compute_outputs(loaded, baseline, record["inputs"])
        assert_matches_record(outputs, record["outputs"])
    if hasattr(model, "sample_predictive"):
        assert type(model).__name__ in repr(model)
        assert "mean" in repr(model.summary())
        X, _, row_inputs = decode_inputs(model, record["inputs"])
        row_count = len(record["outputs"]["predict"])
        assert model.sample_predictive(X, **row_inputs).shape[:3] == (2, 5, row_count)


@pytest.mark.parametrize("path", OBJECT_FIXTURES, ids=lambda p: f"{p.parts[-3]}-{p.stem}")
def test_load_object_fixture_gives_recorded_outputs(path):
    record = json.loads(path.with_suffix(".json").read_text())
    X, y = pd.DataFrame(record["inputs"]["X"]), record["inputs"]["y"]
    assert_matches_record(describe_object(joblib.load(path), X, y), record["outputs"])
    pyplot.close("all")


def test_load_in_new_interpreter_imports_what_it_needs():
    names = "objects/search objects/cloudpickle_subclass loo_result dask_sketched objects/reports"
    paths = [TESTS_DIRECTORY / f"saved/format_1/{name}.pickle" for name in names.split()]
    script = """
import pathlib, pickle, sys
assert "bayesreg" not in sys.modules
search, *others = (pickle.loads(pathlib.Path(x).read_bytes()) for x in sys.argv[1:])
import bayesreg
assert search.scoring is bayesreg.log_score and others[2]["model"].waic_se_ > 0
"""
    subprocess.run([sys.executable, "-P", "-c", script, *paths], check=True)


def test_load_moved_module_before_bayesreg_resolves_function():
    script = "import pickle; pickle.loads(b'cbayesreg._estimators.selection\\nlog_score\\n.')"
    subprocess.run([sys.executable, "-P", "-c", script], check=True)


def load_case_fixtures(name):
    paths = [path for path in FIXTURES if path.stem == name.replace(" ", "_")]
    if not paths:
        pytest.skip("the estimator is newer than the last release")
    return {path.parent.name: load_fixture(path) for path in paths}


@parametrize_estimators()
def test_migration_gives_keys_and_classes_of_new_fit(name):
    expected = get_fitted_case(name).model
    for model in load_case_fixtures(name).values():
        keys = vars(model).keys() ^ vars(expected).keys()
        classes = {*map(type, list_saved_objects(model))} ^ {
            *map(type, list_saved_objects(expected))
        }
        if name == "dlm":  # format 1 holds the paths and their means, which a new fit defers
            keys -= {"coef_", "fitted_values_"}
            classes -= {DeferredPath, InitialPrior, ParameterDraws, Smoother}
        assert not keys
        assert not classes


@parametrize_estimators()
def test_compare_fixture_and_new_fit_of_same_data_accepts_both(name):
    models = {"new": get_fitted_case(name).model} | load_case_fixtures(name)
    expected = {key: model.waic_ for key, model in models.items()}
    if name == "dlm":  # format 1 also scored the initial periods, which `compare` leaves out
        criteria = models["format_1"]._criteria_
        is_common = np.isin(criteria.row_indices, models["new"]._criteria_.row_indices)
        expected["format_1"] = -2 * (criteria.lppd - criteria.variance)[is_common].sum()
    assert bayesreg.compare(models)["waic"].to_dict() == pytest.approx(expected)


def test_migration_dlm_keeps_its_paths_and_gains_the_later_methods():
    model, case = load_case_fixtures("dlm")["format_1"], get_fitted_case("dlm")
    assert model.posterior_._list_stored_names() == list(model.posterior_)
    X = case.X[:3].set_axis(model.forecast_index(3))
    assert np.array_equal(model.compact().predict(X), model.predict(X))
    assert model.compute_residuals(case.X, case.y).normal_score.notna().any()
