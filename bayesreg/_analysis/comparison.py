"""Several models' criteria side by side."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray
lazy import pandas as pd

from bayesreg._analysis.criteria import MAX_RELIABLE_VARIANCE, Criteria, compute_standard_error
from bayesreg._analysis.kfold import KFoldResult
from bayesreg._analysis.loo import LooResult
lazy from bayesreg._analysis.report import build_report


def compare_criteria(
    models: Mapping[Any, Criteria], is_discrete: Mapping[Any, bool | None]
) -> pd.DataFrame:
    _check_same_data({name: x.checksum for name, x in models.items()})
    common = functools.reduce(np.intersect1d, (x.scored_indices for x in models.values()))
    if not len(common):
        raise ValueError("The models have no observation in common. Use fewer lags.")
    notes = _check_likelihood_types(is_discrete)
    if any(len(x.scored_indices) > len(common) for x in models.values()):
        notes.append(f"The models are compared on the {len(common):,} rows that they all predict.")
    models = {name: x.select_rows(common) for name, x in models.items()}
    columns = ("p_waic", "waic1", "dic", "bic", "n_unreliable")
    if unreliable := [str(name) for name, x in models.items() if x.n_unreliable]:
        notes.append(
            f"WAIC is unreliable for {', '.join(unreliable)}: `n_unreliable` rows have a log "
            f"density with a variance above {MAX_RELIABLE_VARIANCE}. Compare their `loo` results, "
            "or those of `bayesreg.inspection.kfold`."
        )
    deviances = {name: x.pointwise_waic for name, x in models.items()}
    weights = {name: x.frequency_weights for name, x in models.items()}
    extra_columns = {column: [getattr(x, column) for x in models.values()] for column in columns}
    return _build_ranking("waic", deviances, weights, extra_columns, notes)


def compare_loo(results: Mapping[Any, LooResult]) -> pd.DataFrame:
    notes = check_comparable(results)
    if unreliable := [str(name) for name, x in results.items() if len(x.unreliable_rows)]:
        notes.append(
            f"LOO is unreliable for {', '.join(unreliable)}: `n_unreliable` rows have too high a "
            "Pareto k. Use `bayesreg.inspection.kfold`."
        )
    extra_columns: dict[str, list[Any]] = {"p_loo": [x.p_loo for x in results.values()]}
    extra_columns["n_unreliable"] = [len(x.unreliable_rows) for x in results.values()]
    return _rank_results("looic", results, extra_columns, notes)


def compare_kfold(results: Mapping[Any, KFoldResult]) -> pd.DataFrame:
    notes, first = check_comparable(results), next(iter(results.values()))
    if not all(np.array_equal(x.folds, first.folds) for x in results.values()):
        notes.append("The models' folds differ, which adds noise. Give them all the same `cv`.")
    return _rank_results("kfoldic", results, {}, notes)


def check_comparable(results: Mapping[Any, LooResult | KFoldResult]) -> list[str]:
    """Reject pointwise results of different observations, and return notes on the others."""
    _check_same_data({name: x.fingerprint for name, x in results.items()})
    _check_same_data({name: x.weights for name, x in results.items()})
    return _check_likelihood_types({name: x.is_discrete for name, x in results.items()})


def _rank_results(
    criterion: str,
    results: Mapping[Any, LooResult | KFoldResult],
    extra_columns: Mapping[str, list[Any]],
    notes: list[str],
) -> pd.DataFrame:
    deviances = {name: -2 * x.pointwise[x.weights > 0] for name, x in results.items()}
    weights = {name: x.weights[x.weights > 0] for name, x in results.items()}
    return _build_ranking(criterion, deviances, weights, extra_columns, notes)


def _check_likelihood_types(is_discrete: Mapping[Any, bool | None]) -> list[str]:
    """Reject a density beside a probability mass. Return a note if a model's type is unknown."""
    names = {value: name for name, value in is_discrete.items()}
    if True in names and False in names:
        raise ValueError(
            f"{names[True]!r} gives `y` a probability and {names[False]!r} a density, which "
            "depends on the unit of `y`, so their criteria can't be compared. Compare discrete "
            "models only with each other, or cross-validate a metric of `predict`."
        )
    if None not in names or len(names) == 1:
        return []
    expected = "probability" if True in names else "density"
    return [f"The ranking assumes that the likelihood of {names[None]!r} is a {expected} too."]


def _check_same_data(checksums: Mapping[Any, Any]) -> None:
    first = next(iter(checksums))
    for name, checksum in checksums.items():
        if not np.array_equal(checksum, checksums[first]):
            raise ValueError(
                f"{first!r} and {name!r} were fitted to different observations, so their criteria "
                "can't be compared. Fit them to the same outcomes, in the same order and units, "
                "with the same weights."
            )


def _build_ranking(
    criterion: str,
    deviances: Mapping[Any, ndarray],
    weights: Mapping[Any, ndarray],
    extra_columns: Mapping[str, list[Any]],
    notes: list[str],
) -> pd.DataFrame:
    """The best model first. A difference is paired by row, which makes its error small."""
    _check_same_data(weights)
    counts = next(iter(weights.values()))
    best = min(deviances.values(), key=lambda values: values @ counts)

    def summarize_sum(values: ndarray) -> tuple[float, float]:
        return values @ counts, compute_standard_error(values, counts)

    rows = [summarize_sum(x) + summarize_sum(x - best) for x in deviances.values()]
    names = pd.Index(list(deviances), tupleize_cols=False)
    table = pd.DataFrame(rows, names, [criterion, "se", "diff", "diff_se"]).assign(**extra_columns)
    return build_report(table.sort_values(criterion, kind="stable"), notes)
