"""Outcomes, weights and the other inputs that have one value per row."""

import sys
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from sklearn.utils.validation import column_or_1d
lazy import pandas as pd

from bayesreg._inputs.errors import RowError, warn_user

MAX_MAGNITUDE = 1e100  # squares and their sums must stay finite
MIN_ROWS_FOR_WEIGHT_CHECK = 10
TEMPORAL_TYPES = ("date", "datetime", "datetime64", "period", "time", "timedelta", "timedelta64")
LABEL_TYPES = {  # by the result of pandas' infer_dtype
    **dict.fromkeys(["boolean", "integer", "floating", "mixed-integer-float", "decimal"], "number"),
    **dict.fromkeys(["date", "datetime", "datetime64"], "datetime"),
    **dict.fromkeys(["timedelta", "timedelta64"], "timedelta"),
    **{name: name for name in ["string", "bytes", "period", "interval", "time"]},
}


def is_pandas(data: Any) -> bool:
    # Through `pd`, which waits if another thread is still importing pandas.
    return "pandas" in sys.modules and isinstance(data, pd.Series | pd.DataFrame)


def is_dask(data: Any) -> bool:
    modules = (base.__module__ for base in type(data).__mro__)
    return hasattr(type(data), "__dask_graph__") and any(m.startswith("dask") for m in modules)


def reject_dask(data: Any, name: str) -> None:
    if is_dask(data):
        raise TypeError(
            f"{name} is a Dask collection, and this would have to gather all its rows in one "
            "process. Only the linear model and the other plain regressions take Dask data, for "
            "`X` in `fit`, `predict`, `predict_proba`, intervals and quantiles. If the rows fit in "
            "memory, call .compute() first."
        )


def is_missing(values: ndarray) -> ndarray:
    if values.dtype.kind == "O":
        return pd.isna(values)
    return values != values


def to_plain_array(values: Any) -> ndarray:
    """Return an ndarray in native byte order, with NaN for masked entries."""
    if not (np.ma.isMA(values) and np.ma.is_masked(values)):
        values = np.asarray(values)
        return values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())
    return np.ma.filled(values.astype(float if values.dtype.kind in "biuf" else object), np.nan)


def to_floats(values: Any, name: str) -> ndarray:
    """Convert one numeric column to float64, with NaN for missing values."""
    if is_pandas(values) and values.dtype.kind in "biuf":
        return values.to_numpy(dtype=float, na_value=np.nan)
    values = to_plain_array(values)
    if values.dtype.kind in "biuf":
        return values.astype(float, copy=False)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} is complex. Take its real part.")
    if values.dtype.kind in "mM" or pd.api.types.infer_dtype(values) in TEMPORAL_TYPES:
        raise ValueError(f"{name} holds dates or durations. Convert them to a number of days.")
    values = np.where(is_missing(values), np.nan, values.astype(object))
    for row, value in enumerate(values):
        if isinstance(value, str | bytes):
            suffix = f" is {value!r}. If these are numbers, convert them with pandas.to_numeric; "
            suffix += "if they are categories, with .astype('category')."
            raise RowError(f"{name} holds text: row ", row, suffix)
    try:
        return values.astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold numbers: {error}. Convert or drop it.") from None


def check_values(valid: ndarray, values: ndarray, name: str, requirement: str, hint: str) -> None:
    """Raise for the first row that is not ``valid``."""
    if not valid.all():
        row = int(valid.argmin())
        value = f"{values[row]:.10g}".replace("nan", "NaN")
        raise RowError(f"{name} must be {requirement}; row ", row, f" is {value}. {hint}")


def check_finite(
    values: ndarray,
    name: str,
    allow_nan: bool = False,
    nan_hint: str = "Drop or fill the missing values.",
) -> None:
    if not len(values) or -MAX_MAGNITUDE < values.min() <= values.max() < MAX_MAGNITUDE:
        return
    if not allow_nan:
        check_values(values == values, values, name, "complete", nan_hint)
    check_values(~np.isinf(values), values, name, "finite", "Drop or correct rows with infinity.")
    in_range = ~(np.abs(values) >= MAX_MAGNITUDE)
    check_values(in_range, values, name, f"under {MAX_MAGNITUDE:g} in size", "Rescale it.")


def check_rows(values: Any, name: str, n_rows: int | None, index: Any = None) -> None:
    """``values`` must have X's length and should, if both come from pandas, have X's index."""
    if n_rows is not None and len(values) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: {name} has {len(values)} rows, but `X` has "
            f"{n_rows}. Give one value for each row."
        )
    if index is not None and is_pandas(values) and not index.equals(values.index):
        # Not an error: scikit-learn's own splitters and transformers produce such pairs.
        warn_user(
            f"{name} and `X` have different pandas indexes; rows are paired by position. Align "
            "them with .loc[X.index], or pass .to_numpy() if they are in the same order."
        )


def read_vector(values: Any, name: str, n_rows: int | None, index: Any = None) -> Any:
    """A checked one-dimensional array or pandas Series, of any dtype."""
    if values is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    reject_dask(values, name)
    if sparse.issparse(values):
        raise TypeError(f"{name} must be dense, not sparse. Call .toarray() on it.")
    vector: Any = values if is_pandas(values) else to_plain_array(values)
    if vector.ndim == 2 and vector.shape[1] == 1:
        if is_pandas(vector):
            vector = vector.iloc[:, 0]
        else:
            column_or_1d(np.zeros((1, 1)), warn=isinstance(values, ndarray | list))
            vector = vector[:, 0]
    if vector.ndim != 1:
        raise ValueError(
            f"{name} should be a 1d array, with one value per row; got the shape {vector.shape}."
        )
    check_rows(vector, name, n_rows, index)
    return vector


def read_numbers(
    values: Any, name: str, n_rows: int | None, index: Any = None, allow_nan: bool = False
) -> ndarray:
    """Return a contiguous float64 vector. It may be a view of ``values``: never write to it."""
    numbers = np.ascontiguousarray(to_floats(read_vector(values, name, n_rows, index), name))
    check_finite(numbers, name, allow_nan)
    return numbers


def read_nonnegative(values: Any, name: str, n_rows: int, index: Any = None) -> ndarray:
    """Read non-negative numbers, such as counts. A scalar is broadcast to every row."""
    values = np.full(n_rows, values) if np.isscalar(values) else values
    numbers = read_numbers(values, name, n_rows, index)
    check_values(numbers >= 0, numbers, name, "non-negative", "Check how missing values are coded.")
    return numbers


def read_counts(y: Any, n_rows: int, index: Any = None) -> ndarray:
    """Read a count outcome. As in scikit-learn, it may be fractional."""
    counts = read_nonnegative(read_vector(y, "`y`", n_rows, index), "`y`", n_rows)
    check_values(counts < 2**53, counts, "`y`", "a count under 2^53", "Model it as a measurement.")
    return counts


def read_weights(sample_weight: Any, n_rows: int, index: Any = None) -> ndarray | None:
    if sample_weight is None:
        return None
    weights = read_nonnegative(sample_weight, "`sample_weight`", n_rows, index)
    if not weights.any():
        raise ValueError("`sample_weight` is zero in every row. Give some row a non-zero weight.")
    return weights


def check_weight_sum(weight_sum: float, row_count: int, feature_count: int) -> None:
    """Reject normalised weights in ``fit``. ``row_count`` counts the rows of positive weight."""
    parameter_count = max(1 + feature_count, 2)
    minimum = parameter_count if row_count >= 2 * parameter_count else 2
    if row_count >= MIN_ROWS_FOR_WEIGHT_CHECK and weight_sum < minimum:
        raise ValueError(
            f"`sample_weight` sums to {weight_sum:.3g} over {row_count:,} rows, but the model has "
            f"at least {parameter_count:,} parameters. Weights are frequencies, so their sum is "
            "the sample size. For relative weights, pass sample_weight / sample_weight.mean()."
        )


def read_labels(values: Any, name: str, n_rows: int | None, index: Any = None) -> ndarray:
    """Class or group labels, of any one type, with none missing."""
    labels = to_plain_array(read_vector(values, name, n_rows, index))
    if (missing := is_missing(labels)).any():
        hint = ". Drop that row, or give it a label."
        raise RowError(f"{name} has a missing label (NaN) in row ", int(missing.argmax()), hint)
    if labels.dtype.kind == "O" and all(isinstance(label, float) for label in labels):
        labels = labels.astype(float)
    if labels.dtype.kind == "f":
        check_finite(labels.astype(float, copy=False), name)
    if labels.dtype in ("M8[ns]", "m8[ns]"):  # tolist() converts nanosecond values to integers
        microseconds = labels.astype(f"{labels.dtype.kind}8[us]")
        return microseconds if (microseconds == labels).all() else labels
    return labels


def encode_labels(labels: ndarray, name: str) -> tuple[ndarray, ndarray]:
    """Return the sorted distinct labels, and each row's index into them."""
    try:
        if labels.dtype.kind == "O":
            codes, distinct = pd.factorize(labels)  # hashing avoids a slow sort of objects
            distinct, order = np.unique(distinct, return_inverse=True)
            return distinct, order[codes]
        distinct = np.unique(labels)
        return distinct, distinct.searchsorted(labels)
    except TypeError:
        kinds = sorted({type(label).__name__ for label in labels})
        raise TypeError(
            f"{name} mixes labels of the types {kinds}. Convert them all to one, such as str."
        ) from None


def find_label_indices(labels: Any, known: ndarray, name: str, source: str = "`fit`") -> ndarray:
    """Each label's index in ``known``, or -1. Labels of an incomparable type raise ValueError."""
    labels, known = np.asarray(labels), np.asarray(known)
    (given_type, given), (fitted_type, fitted) = map(_normalize_labels, (labels, known))
    if given_type and fitted_type and given_type != fitted_type:
        row = int(is_missing(labels).argmin())
        raise ValueError(
            f"{name} has labels of type {given_type}, such as {str(labels[row])!r}, but had "
            f"labels of type {fitted_type}, such as {str(known[0])!r}, in {source}. Convert them "
            "to the same type."
        )
    if given_type == fitted_type == "number" and np.float32 in (labels.dtype, known.dtype):
        # float32(0.1) != 0.1, so compare in the lower precision.
        given, fitted = (each.astype(np.float32) for each in (given, fitted))
        if not fitted.is_unique:
            raise ValueError(
                f"{name} has dtype float32, which cannot distinguish the {known.dtype} labels of "
                f"`fit`. Load it as {known.dtype}."
            )
    return fitted.get_indexer(given)


def _normalize_labels(labels: ndarray) -> tuple[str | None, pd.Index]:
    """Return the label type (None if mixed or all missing) and an index of comparable values."""
    if labels.dtype.kind == "O":
        labels = np.where(is_missing(labels), np.array(None), labels)
    inferred = pd.api.types.infer_dtype(labels)
    label_type = None if is_missing(labels).all() else LABEL_TYPES.get(inferred)
    if label_type == "datetime":
        is_aware = getattr(labels[is_missing(labels).argmin()], "tzinfo", None) is not None
        label_type = f"{'timezone-aware' if is_aware else 'timezone-naive'} datetime"
        return label_type, pd.to_datetime(labels, utc=True)
    if inferred == "boolean":  # pandas distinguishes True from 1
        labels = labels.astype(float)
    elif inferred == "decimal":  # Decimal("0.1") != 0.1; whole values stay exact
        labels = np.array([float(x) if x and x % 1 else x for x in labels], object)
    index = pd.Index(labels)
    return (f"period[{index.freqstr}]" if isinstance(index, pd.PeriodIndex) else label_type), index
