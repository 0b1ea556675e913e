"""Rejection of scikit-learn meta-estimators that change the meaning of ``y`` or of a column.

Label-encoded successes are valid counts, and no estimator tag disables the encoding, so only the
call stack identifies these callers. The listed modules are on it in joblib's workers too.
"""

import sys
import traceback
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from sklearn.base import is_classifier

SPECIAL_COLUMN_PARAMETERS = ("group", "trials", "exposure", "y_sd", "entry", "strata")
# In each of these modules, y is label-encoded if the named local variable is a classifier.
ENSEMBLE_VARIABLES = {
    "sklearn.ensemble._bagging": "ensemble",
    "sklearn.ensemble._base": "estimator",  # a member of a voting or stacking ensemble
    "sklearn.ensemble._gb": "self",
    "sklearn.ensemble._stacking": "self",
}


def check_meta_estimators(estimator: Any, fit_parameters: Mapping[str, Any]) -> None:
    """Raise ValueError if a caller of ``fit`` on this thread would corrupt its inputs."""
    columns = {
        name: column
        for name in SPECIAL_COLUMN_PARAMETERS
        if (column := getattr(estimator, name, None)) is not None
    }
    if isinstance(terms := getattr(estimator, "terms", None), list | tuple):
        for term in filter(lambda term: hasattr(term, "group"), terms):
            groups = term.group if isinstance(term.group, list | tuple) else [term.group]
            columns |= {f"GroupEffect({column!r})": column for column in groups}
    has_trials = "trials" in columns or fit_parameters.get("trials") is not None
    if not (columns or has_trials):
        return
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module, function = frame.f_globals.get("__name__", ""), frame.f_code.co_name
        if (module, function) == ("sklearn.feature_selection._rfe", "_fit"):
            _check_rfe(frame.f_locals["self"], columns)
        if has_trials and (caller := _find_label_encoder(module, function, frame.f_locals)):
            raise ValueError(
                f"With `trials`, `y` holds counts of successes, but {caller} treats `y` as class "
                "labels. Omit `trials` and give each row twice: with y=1 and the successes as "
                "`sample_weight`, and with y=0 and the failures."
            )


def _find_label_encoder(module: str, function: str, variables: Mapping[str, Any]) -> str | None:
    """Return the name of the stack frame's meta-estimator if it encodes or imputes ``y``."""
    if (module, function) == ("sklearn.model_selection._validation", "_fit_and_predict"):
        return "cross_val_predict" if variables["method"] != "predict" else None
    if (module, function) == ("sklearn.semi_supervised._self_training", "fit"):
        return None if variables["has_label"].all() else "sklearn.semi_supervised"
    if module in ENSEMBLE_VARIABLES:
        estimator = variables.get(ENSEMBLE_VARIABLES[module])
        return "sklearn.ensemble" if estimator is not None and is_classifier(estimator) else None
    return module if module in ("sklearn.calibration", "sklearn.multiclass") else None


def _check_rfe(selector: Any, columns: Mapping[str, Any]) -> None:
    if columns and selector.importance_getter == "auto":
        raise ValueError(
            f"RFE would rank the columns of `X` by `coef_`, which has no entry for {columns}. "
            "Pass importance_getter='feature_importances_'."
        )
    indices = {int(column) for column in columns.values() if isinstance(column, Integral)}
    # Leading and trailing columns keep their indices when other columns are removed.
    if any((x - 1 if x > 0 else x + 1) not in indices for x in indices - {0, -1}):
        raise ValueError(
            f"RFE removes columns of `X`, so the indices in {columns} would select other columns. "
            "Pass a DataFrame and name them by label, or make them the first columns."
        )
