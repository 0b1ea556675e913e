"""The order of an ordinal outcome's classes, and the callers that would lose it."""

import sys
import traceback
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy import ndarray
lazy import pandas as pd
lazy from sklearn.preprocessing import LabelEncoder

from bayesreg._inputs.table import as_two_dimensional
from bayesreg._inputs.vectors import is_dask, is_pandas

CODES_HINT = "Pass the classes as integers in their order, such as y.cat.codes."


def read_category_order(y: Any) -> ndarray | None:
    """The categories of an ordered categorical ``y``, from any data frame library."""
    if is_pandas(y):
        y = as_two_dimensional(pd.DataFrame(y), "y").iloc[:, 0]
    elif not is_dask(y):
        if nw.dependencies.is_into_series(y):
            y = nw.from_native(y, series_only=True).to_frame().to_native()
        if nw.dependencies.is_into_dataframe(y):
            y = as_two_dimensional(y, "y").iloc[:, 0]
    if not getattr(getattr(y, "dtype", None), "ordered", False):
        return None
    if is_dask(y) and not y.cat.known:
        raise ValueError("`y` has unknown categories in Dask. Set them with .astype(dtype).")
    return np.asarray(y.dtype.categories)


def reject_encoded_text() -> None:
    """Raise if a scikit-learn caller on this thread has numbered text labels alphabetically."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if not (module := frame.f_globals.get("__name__", "")).startswith("sklearn."):
            continue
        encoders = [x for x in frame.f_locals.values() if isinstance(x, LabelEncoder)]
        if module.startswith("sklearn.ensemble."):
            encoders.append(frame.f_locals.get("self"))
        for encoder in encoders:
            classes = getattr(encoder, "__dict__", {}).get("classes_", ())
            if len(classes) > 2 and isinstance(classes[0], str):
                raise ValueError(
                    f"{module} has numbered the labels of `y` alphabetically, which loses their "
                    f"order. {CODES_HINT}"
                )


def reject_probability_scorer(classes: ndarray) -> None:
    """scikit-learn's metrics would read the probabilities of unsorted ``classes`` as sorted."""
    if (classes[:-1] < classes[1:]).all():
        return
    for frame, _ in traceback.walk_stack(sys._getframe()):
        is_scorer = frame.f_globals.get("__name__") == "sklearn.metrics._scorer"
        if is_scorer and "proba" in str(frame.f_locals.get("response_method")):
            raise ValueError(
                "scikit-learn's probability metrics need sorted classes, but `classes_` is "
                f"{classes.tolist()}. {CODES_HINT} Or use `bayesreg.log_score`."
            )
