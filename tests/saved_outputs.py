"""The deterministic outputs of a saved object, as the plain values that ``saved/`` records."""

import dataclasses
import pickle
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

import bayesreg


class UserSubclass(bayesreg.DLM):
    """Fixtures import these subclasses by name."""

    def __init__(self, label="unnamed", n_draws=5, n_chains=2, random_state=0):
        super().__init__(n_draws=n_draws, n_chains=n_chains, random_state=random_state)
        self.label = label


class TupleStateSubclass(bayesreg.BayesianLinearRegression):
    def __getstate__(self):
        return "version 1", dict(vars(self))

    def __setstate__(self, state):
        self.state_version = state[0]
        vars(self).update(state[1])


class NestedStateSubclass(bayesreg.AutoRegressor):
    def __getstate__(self):
        return {"packed": pickle.dumps(vars(self))}

    def __setstate__(self, state):
        vars(self).update(pickle.loads(state["packed"]))


def to_plain(value: Any) -> Any:
    """Convert ``value`` to JSON types. Other scalars, such as timestamps, become strings."""
    match value:
        case np.ndarray() | np.generic():
            return to_plain(
                value.astype(str).tolist() if value.dtype.kind == "M" else value.tolist()
            )
        case None | bool() | int() | float() | str():
            return value
        case bayesreg.Posterior():
            table = value.summary()[["mean", "sd", "median"]]
            return to_plain({"summary": table, "dims": value.dims, "coords": value.coords})
        case pd.DataFrame():
            return {"index": to_plain(value.index)} | to_plain(dict(value.items()))
        case Mapping():
            return {str(key): to_plain(item) for key, item in value.items()}
        case list() | tuple() | range() | pd.Index() | pd.Series():
            return [to_plain(item) for item in value]
        case BaseEstimator():
            return {"class": type(value).__name__} | to_plain(value.get_params(deep=False))
        case _ if dataclasses.is_dataclass(value) and not callable(value):
            return to_plain(dataclasses.asdict(value))
    return value.__name__ if callable(value) else str(value)


def encode_inputs(X: pd.DataFrame, y: Any, row_inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Convert the arguments of a prediction to plain values."""
    dtypes = {name: dtype for name, dtype in X.dtypes.items() if dtype == "category"}
    return {
        "X": to_plain(dict(X.items())),
        "categories": {name: to_plain([d.categories, d.ordered]) for name, d in dtypes.items()},
        "y": to_plain(y.to_numpy() if isinstance(y, pd.DataFrame) else y),
        "row_inputs": to_plain(row_inputs),
    }


def decode_inputs(model: Any, inputs: Mapping[str, Any]) -> tuple[Any, Any, dict[str, Any]]:
    """Invert ``encode_inputs``, in the container that ``model`` was fitted with."""
    dtypes = {name: pd.CategoricalDtype(*args) for name, args in inputs["categories"].items()}
    X, y = pd.DataFrame(inputs["X"]).astype(dtypes), inputs["y"]
    if X.empty:  # a series without regressors takes the number of periods
        X = len(y)
    elif not hasattr(model, "feature_names_in_"):
        X = X.to_numpy()
    elif hasattr(model, "forecast_index"):
        X.index = model.forecast_index(len(X))
    return X, y and np.array(y), inputs["row_inputs"]


def compute_predictions(model: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Compute the outputs for new rows. Only a Gaussian model may have an unseen group."""
    X, y, row_inputs = decode_inputs(model, inputs)
    outputs = {"log_score": bayesreg.log_score(model, X, y, **row_inputs)}
    if is_classifier(model):
        outputs["predict_proba"] = model.predict_proba(X)
        outputs["predict"] = model.predict(X)
    else:
        outputs["predict"] = model.predict(X, **row_inputs)
    if isinstance(model, Pipeline):
        return outputs
    if not isinstance(model, bayesreg.CustomModel):  # its intervals are simulated
        outputs["mean_interval"] = model.predict_interval(X, kind="mean", **row_inputs)
    for method in "transform", "predict_structural_zero":
        if hasattr(model, method):
            outputs[method] = getattr(model, method)(X)
    if hasattr(model, "forecast_index"):
        index = model.forecast_index(3)
        outputs["forecast_index"] = {"labels": index, "dtype": index.dtype, "name": index.name}
    if hasattr(model, "groups_"):
        outputs["group_effects"] = model.group_effects()[["mean", "sd"]]
    return outputs


def compute_outputs(saved: Any, baseline: Any, inputs: Mapping[str, Any] | None) -> dict[str, Any]:
    """Compute all recorded outputs of ``saved``. ``baseline`` is its partner in ``compare``."""
    if isinstance(saved, bayesreg.Posterior):
        return {"posterior": to_plain(saved), "draws": to_plain(dict(saved))}
    models = {"saved": saved, "baseline": baseline}
    if inputs is None:
        return {"fields": to_plain(saved), "compare": to_plain(bayesreg.compare(models))}
    model = saved[-1] if isinstance(saved, Pipeline) else saved
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    outputs = compute_predictions(saved, inputs) | {
        "attributes": {name: getattr(model, name) for name in names if hasattr(model, name)},
        "get_params": model.get_params(),
        "clone": clone(model),
    }
    if model.criteria:
        outputs["compare"] = bayesreg.compare(models)
    return to_plain(outputs)


def describe_object(saved: Any, X: pd.DataFrame, y: list[float]) -> Any:
    """Compute the recorded outputs of a fixture in ``objects/``. Estimators predict for ``X``."""
    outputs = {} if callable(saved) else {"class": type(saved).__name__}
    if isinstance(saved, list):
        return [describe_object(item, X, y) for item in saved]
    if isinstance(saved, GridSearchCV):
        outputs |= {"predict": saved.predict(X), "score": saved.score(X, y)}
        outputs["best_params"] = saved.best_params_
    elif isinstance(saved, BaseEstimator):
        names = "label", "state_version", "user_attribute"
        outputs |= {name: getattr(saved, name, None) for name in names}
        outputs |= {"clone": clone(saved), "requests": saved.get_metadata_routing().fit.requests}
        if hasattr(saved, "posterior_"):
            rows = X if hasattr(saved, "feature_names_in_") else X.to_numpy()
            outputs |= {"predict": saved.predict(rows), "bic": saved.bic_}
        if hasattr(saved, "posterior_") and hasattr(saved, "transform"):
            outputs["transform"] = saved.transform(X)
    elif isinstance(saved, pd.DataFrame):
        outputs |= {"table": saved, "attrs": saved.attrs}
    elif hasattr(saved, "plot"):
        outputs["has_data"] = saved.plot().figure_.axes[0].has_data()
    else:
        outputs["value"] = saved
    return to_plain(outputs)
