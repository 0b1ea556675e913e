"""Upgrades from each format to the next. No other module knows the names of earlier formats.

A migration takes a record's class name and fields, and returns the new ones. It runs on an object
before the private records in it, which still have the old names in ``name`` and ``fields``.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesreg._serialization.schema import FORMAT

type Fields = dict[str, Any]


@dataclass(eq=False)
class Record:
    """An object's class name and fields, without its behaviour."""

    name: str
    fields: Any
    user_class: type | None = None


def unpack_user_state(record: Record) -> bool:
    """Recover the fields if a subclass's ``__getstate__`` may have packed them, and return True."""
    user_class: Any = record.user_class
    is_flat = isinstance(record.fields, dict) and "posterior_" in record.fields
    if is_flat or not hasattr(user_class, "__setstate__"):
        return False
    instance = object.__new__(user_class)
    instance.__setstate__(record.fields)
    record.fields = vars(instance)
    return True


def migrate_record(
    root: Record, saved_format: int, is_public: Callable[[str], bool]
) -> list[Record]:
    """Upgrade ``root`` and the private records in it. Return those records, innermost first."""

    def find_private_records(value: Any, visited_ids: set[int]) -> Iterator[Record]:
        """Yield each record before searching its fields, which the caller may replace."""
        if id(value) in visited_ids:
            return
        if type(value) in (dict, list, tuple):
            visited_ids.add(id(value))
            for item in value.values() if type(value) is dict else value:
                yield from find_private_records(item, visited_ids)
        elif isinstance(value, Record) and not is_public(value.name):
            visited_ids.add(id(value))
            yield value
            yield from find_private_records(value.fields, visited_ids)

    for version in range(saved_format, FORMAT):
        root.name, root.fields = MIGRATIONS[version](root.name, root.fields)
        for record in find_private_records(root.fields, set()):
            record.name, record.fields = MIGRATIONS[version](record.name, record.fields)
    return list(find_private_records(root.fields, set()))[::-1]


# Format 1 pickled these by module, as pandas does `Report`. If one moves, alias its module.
UNVERSIONED_IN_FORMAT_1 = ("Display", "Hypothesis", "LooResult")

# Pickle stores a function or a class by module: a search's `scoring`, a subclass's base.
_MOVED_MODULES = (
    "_estimators _estimators.autoregressor _estimators.binomial _estimators.continuous "
    "_estimators.counts _estimators.custom _estimators.dlm _estimators.factor _estimators.missing "
    "_estimators.multilevel_families _estimators.multilevel_normal _estimators.multinomial "
    "_estimators.selection _estimators.sur _inputs.parameters"
)

_FAMILIES = (
    "Gaussian Laplace Logit Multinomial NegativeBinomial Poisson Probit StudentT "
    "ZeroInflatedPoisson"
)
_RENAMED_CLASSES = {name: f"{name}Family" for name in _FAMILIES.split()} | {
    "Ending": "TerminalState",
    "Tail": "ForecastHistory",
    "Units": "Standardization",
}

# By the class name of format 1. None drops a field.
_CRITERIA_FIELDS = {"fingerprint": "checksum", "rows": "row_indices"}
_RENAMED_FIELDS: dict[str, dict[str, Any]] = {
    "AutoRegressor": {"_tail_": "_history_", "_family_": None},
    "Columns": {"labelled": "has_labels", "roles": "special_columns"},
    "Criteria": _CRITERIA_FIELDS,
    "DLM": {"_units_": "_standardization_", "_ending_": "_terminal_state_"},
    "Ending": {"directions": "unobserved_directions"},
    "MissingDataRegressor": {"_center_": "_column_means_", "_family_": None},
    "Multinomial": {"n_classes": "class_count"},
    "MultinomialLogit": {"_order_": None},
    "SketchedCriteria": _CRITERIA_FIELDS,
    "StateLayout": {
        "intercept": "has_intercept",
        "level": "has_level",
        "slope": "has_slope",
        "n_coefs": "coef_count",
        "ring": "season_count",
    },
    "StudentT": {"scalars": None},
    "SUR": {"_flat_": "_y_is_vector_", "_named_": "_y_has_labels_"},
    "Tail": {"first": "initial_prior", "latest": "last_values", "n_trailing": "trailing_count"},
    "Units": {"y_unit": "y_scale", "x_units": "x_scales"},
}


def alias_moved_modules() -> None:
    """Resolve the moved modules to ``bayesreg``, which exports their public names."""
    for name in _MOVED_MODULES.split():
        sys.modules[f"bayesreg.{name}"] = sys.modules["bayesreg"]


def migrate_format_1(name: str, fields: Fields) -> tuple[str, Fields]:
    new_keys = _RENAMED_FIELDS.get(name, {})
    fields = {new_keys.get(key, key): x for key, x in fields.items() if new_keys.get(key, True)}
    match name:
        case "Columns":
            fields |= {"ordinal_categories": {}, "derived_count": 0}
        case "DLM" if "posterior_" in fields:  # its posterior holds the paths
            fields["_smoother_"] = None
        case "Ending":
            fields["harmonic_coefs"] = np.empty((len(fields["means"]), 0))
        case "StateLayout":
            fields |= {"static_columns": (), "periods": (), "harmonic_counts": ()}
            fields |= {"is_damped": False, "has_student_noise": False, "fixed_df": None}
        case "LooResult":
            fields.setdefault("is_discrete", None)
        case "AutoRegressor" if "_history_" in fields:
            fields["_regressor_statistics_"] = None
        case "Periods":
            fields["is_years"] = False
        case "CustomModel" if "_functions_" in fields:
            fields = _migrate_custom_model(fields)
        case _ if "_family_" in fields or "_roots_" in fields:
            fields = _migrate_regression(name, fields)
    return _RENAMED_CLASSES.get(name, name), fields


def _migrate_custom_model(fields: Fields) -> Fields:
    functions = {key: record.fields for key, record in fields.pop("_functions_").items()}
    call_modes = {key: (x["takes_one"], x["takes_batch"]) for key, x in functions.items()}
    # Format 1 predicts with the functions of the fit, even if `set_params` has replaced them.
    return (
        fields | {key: x["function"] for key, x in functions.items()} | {"_call_modes_": call_modes}
    )


def _migrate_regression(name: str, fields: Fields) -> Fields:
    has_row_input = fields.pop("_has_trials_", False) or fields.pop("_has_exposure_", False)
    group_bases = []
    if "_roots_" in fields:  # MultilevelLogit, MultilevelNormal or MultilevelPoisson
        family = name.removeprefix("Multilevel")
        if family == "Normal":
            has_row_input = "sigma" not in fields["posterior_"]
            family = "KnownNoise" if has_row_input else "Gaussian"
        fields["_family_"] = Record(f"{family}Family", {})
        codes = np.arange(len(fields["groups_"]))[:, None]
        levels = {"keys": ["group"], "column_labels": [fields["groups_"]], "combinations": codes}
        basis = {
            "name": "group",
            "levels": Record("Levels", levels),
            "has_intercept": True,
            "complemented_columns": [],
            "level_variance": None,
            "predictor": 0,
            "slope_columns": fields.pop("_slopes_"),
            "covariance_factors": fields.pop("_roots_"),
        }
        group_bases.append(Record("GroupBasis", basis))
    fields["_coef_columns_"] = fields.pop("_count_columns_", None)
    fields |= {"_smooth_bases_": [], "_varying_parameters_": []}
    return fields | {"_has_row_input_": has_row_input, "_group_bases_": group_bases}


MIGRATIONS: dict[int, Callable[[str, Fields], tuple[str, Fields]]] = {1: migrate_format_1}
