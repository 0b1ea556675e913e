"""Predictions for Dask data: the local method, on each partition, when its result is asked for."""

import copy
import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted
lazy import dask.array as da
lazy import dask.dataframe as dd
lazy import pandas as pd

from bayesreg._inputs.errors import RowError
from bayesreg._inputs.partitions import Partitions, build_task, offset_row, read_block
from bayesreg._inputs.vectors import is_dask
lazy from bayesreg._inputs.prediction_frame import PredictionFrame


def dispatch_dask[Method: Callable[..., Any]](method: Method) -> Method:
    """Return Dask collections of the same kind as a Dask ``X``, without groups or a formula."""

    @functools.wraps(method)
    def predict(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_dask(X) or self._formula_ or getattr(self, "_group_bases_", None):
            return method(self, X, *args, **kwargs)
        inspect.signature(method).bind(self, X, *args, **kwargs)
        return _predict(self, method.__name__, X, args, kwargs)

    return cast(Method, predict)


def _predict(model: Any, name: str, X: Any, args: Any, options: dict[str, Any]) -> Any:
    check_is_fitted(model)
    if options.get("method") == "simultaneous":
        raise ValueError(
            "A simultaneous band needs all rows at once, but `X` is a Dask collection. Choose "
            "another `method`, or call .compute() on `X`."
        )
    inputs = {
        key: options.pop(key) for key in [model._row_input_name] if options.get(key) is not None
    }
    partitions = Partitions(X, inputs)
    model = copy.copy(model)  # a later fit must not change these predictions
    vars(model).pop("_criteria_", None)
    model.n_jobs = None
    call = functools.partial(_call_method, model, name, args, options)
    with np.errstate(all="ignore"):  # checks the arguments now, and shows the results' form
        example = call(_build_example_row(model, X), dict.fromkeys(inputs, 1))
    empty = [each[:0] for each in example]

    if hasattr(X, "columns"):
        quantiles = args[0] if args else options.get("quantiles", options.get("times"))
        meta = _build_frame(example, _name_columns(model, name, empty, quantiles), [0]).iloc[:0]
        return _predict_frame(call, empty, meta.set_axis(X._meta.index), X, inputs)
    lengths = partitions.lengths or [np.nan] * len(partitions.blocks)
    offsets, job = np.cumsum([0, *lengths]).tolist(), build_task(_predict_block, call, empty)
    outputs = [job(*block, k, offsets[k]) for k, block in enumerate(partitions.blocks)]
    arrays = tuple(
        da.concatenate([
            da.from_delayed(output[k], (n, *meta.shape[1:]), meta.dtype, meta)
            for output, n in zip(outputs, lengths, strict=True)
        ])
        for k, meta in enumerate(empty)
    )  # fmt: skip
    return arrays if len(arrays) > 1 else arrays[0]


def _name_columns(model: Any, method: str, empty: list[np.ndarray], quantiles: Any) -> list[str]:
    """Return the column labels of a prediction frame. ``empty`` has the results for no rows."""
    classes = [str(label) for label in getattr(model, "classes_", ())]
    prefixes = [f"{label}_" for label in classes] if empty[0].ndim == 3 else [""]
    if method.endswith("_proba"):
        return classes
    if method == "predict_interval":
        return [prefix + bound for prefix in prefixes for bound in ("lower", "upper")]
    if method == "predict_quantiles":
        return [f"{prefix}{100 * q:.10g}%" for prefix in prefixes for q in np.ravel(quantiles)]
    if method == "predict_survival":
        return [f"{time:.10g}" for time in np.ravel(quantiles)]
    return ["prediction", "std"][: len(empty)]


def _predict_frame(
    call: Any, empty: list[np.ndarray], meta: Any, X: Any, inputs: dict[str, Any]
) -> Any:
    """Extend the expression of ``X``, so that Dask keeps the result aligned with its frame."""
    values = [
        dd.from_dask_array(each, index=X.index) if isinstance(each, da.Array) else each
        for each in inputs.values()
    ]
    function = functools.partial(_predict_partition, call, empty, meta, list(inputs))
    frame = X.map_partitions(function, *values, meta=meta, enforce_metadata=False)
    if empty[0].ndim > 1:
        return PredictionFrame(frame.expr)
    series = tuple(frame[label] for label in meta.columns)
    return series if len(series) > 1 else series[0]


def _predict_partition(
    call: Any, empty: Any, meta: Any, names: list[str], X: Any, *values: Any, partition_info: Any
) -> Any:
    inputs = dict(zip(names, values, strict=True))
    results = _predict_block(call, empty, X, inputs, partition_info["number"], np.nan)
    return _build_frame(results, meta.columns, X.index).astype(meta.dtypes)


def _build_frame(results: Any, columns: Any, index: Any) -> Any:
    values = np.stack(results, axis=-1).reshape(len(index), len(columns))
    return pd.DataFrame(values, index, columns)


def _call_method(
    model: Any, name: str, args: Any, options: Any, X: Any, inputs: Any
) -> tuple[Any, ...]:
    result = getattr(model, name)(X, *args, **options | inputs)
    return result if isinstance(result, tuple) else (result,)


def _build_example_row(model: Any, X: Any) -> Any:
    """A valid row with the columns of ``X``."""
    columns = model._columns_
    known = dict.fromkeys(columns.special_columns.values(), 1.0)
    known |= {j: levels[0] for j, levels in columns.categories.items()}
    if "strata" in columns.special_columns:
        known[columns.special_columns["strata"]] = model.strata_[0]
    row = np.array([[known.get(j, 0.0) for j in range(X.shape[1])]], object)
    return pd.DataFrame(row, columns=X.columns) if hasattr(X, "columns") else row


def _predict_block(
    call: Callable[..., Any], empty: Any, X: Any, inputs: Any, number: int, first_row: float
) -> Any:
    X = read_block(X, inputs)
    try:
        return empty if X is None else call(X, inputs)
    except RowError as error:
        if not np.isnan(first_row):
            raise offset_row(error, int(first_row)) from None
        raise RowError(error.prefix, error.row, f" of partition {number}{error.suffix}") from None
