"""Pointwise k-fold cross-validation, and the weights that combine several models' predictions."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import optimize
from sklearn import get_config
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed
lazy import pandas as pd

from bayesreg._analysis.comparison import check_comparable
from bayesreg._analysis.criteria import compute_standard_error
from bayesreg._analysis.kfold import KFoldResult
from bayesreg._analysis.loo import LooResult
from bayesreg._base.estimator import BayesianEstimator
from bayesreg._base.model_selection import compute_log_densities, name_models, unwrap
from bayesreg._inputs.arguments import check_count
from bayesreg._inputs.table import Columns, as_two_dimensional, get_column
from bayesreg._inputs.vectors import check_rows, is_pandas, read_weights, reject_dask
from bayesreg._regression.misspecification import MisspecificationWarning


def kfold(
    model: Any,
    X: Any,
    y: Any = None,
    cv: Any = 10,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    **row_inputs: Any,
) -> KFoldResult:
    """Refit a model without each fold, and keep every held-out row's log predictive density.

    Unlike ``cross_val_score`` it keeps the rows apart, so :func:`~bayesreg.compare` can give the
    standard error of a difference between models. Unlike ``loo`` it approximates nothing.

    Parameters
    ----------
    model : estimator, Pipeline, search or TransformedTargetRegressor
        The model, fitted or not. It is cloned.
    X : array-like of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,), optional
        Their outcomes, unless a formula names them.
    cv : int, splitter or iterable of splits, default=10
        A number gives shuffled folds, which are the same in every call. No row may be held out
        twice. A time series needs ``TimeSeriesSplit``.
    groups : str or array-like of shape (n_samples,), optional
        Labels whose rows stay in one fold, to score predictions for new groups; or their column.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts. Its repeats are held out together.
    n_jobs : int, optional
        The number of processes.
    **row_inputs : array-like of shape (n_samples,)
        The model's ``trials``, ``exposure`` or ``y_sd``, unless that is a column of ``X``.

    Returns
    -------
    KFoldResult
        For :func:`~bayesreg.compare` and :func:`stacking_weights`.
    """
    reject_dask(X, "`X`")
    X = X if hasattr(X, "shape") and not hasattr(X, "tocsr") else as_two_dimensional(X)
    row_count, index = X.shape[0], X.index if is_pandas(X) else None
    if isinstance(groups, str):
        table = as_two_dimensional(X)
        labels = list(table.columns) if is_pandas(table) else [f"x{j}" for j in range(X.shape[1])]
        groups = get_column(table, Columns(labels).get_index(groups, "groups"))
    weights = read_weights(sample_weight, row_count, index)
    for name, values in {"y": y, "groups": groups, **row_inputs}.items():
        if isinstance(values, str):
            raise ValueError(f"`{name}` must have a value for each row. Pass X[{values!r}].")
        if np.ndim(values):
            check_rows(values, f"`{name}`", row_count, index)
    if not (splits := list(_build_splitter(model, cv, groups).split(X, y, groups))):
        raise ValueError("`cv` has no split. Give the number of folds, or a splitter.")
    folds = np.full(row_count, -1)
    for k, (_, test) in enumerate(splits):
        if (folds[test] >= 0).any():
            raise ValueError("`cv` holds out a row twice. Use a splitter such as KFold.")
        folds[test] = k
    inputs = {"sample_weight": weights, **row_inputs}
    jobs = (delayed(_score_fold)(model, X, y, inputs, *split) for split in splits)
    densities, outcomes = [], []
    for density, outcome, fitted in Parallel(n_jobs, return_as="generator")(jobs):  # noqa: B007
        densities.append(density)
        outcomes.append(outcome)
    held_out = np.concatenate([np.arange(row_count)[test] for _, test in splits])
    pointwise, counts = (
        np.full(row_count, np.nan),
        np.ones(row_count) if weights is None else weights,
    )
    pointwise[held_out] = np.concatenate(densities)
    pointwise[counts == 0] = np.nan
    if not (is_scored := ~np.isnan(pointwise)).any():
        raise ValueError("`y` is missing in every held-out row. Give at least one outcome.")
    scores, counts = pointwise[is_scored], counts * is_scored
    totals = float(scores @ counts[is_scored]), compute_standard_error(scores, counts[is_scored])
    checksum = fitted._compute_outcome_checksum(np.concatenate(outcomes)[held_out.argsort()])
    return KFoldResult(*totals, pointwise, folds, counts, checksum, fitted._is_discrete)


def _find_last_step(model: Any) -> tuple[Any, str]:
    """Return the bayesreg estimator in ``model``, and the prefix of its ``fit``'s arguments."""
    prefix = ""
    while not isinstance(model, BayesianEstimator):
        if hasattr(model, "steps"):
            name, model = model.steps[-1]
            prefix += "" if get_config()["enable_metadata_routing"] else f"{name}__"
        elif (inner := getattr(model, "estimator", getattr(model, "regressor", None))) is not None:
            model = inner
        else:
            raise TypeError(
                "`model` must be a bayesreg estimator, or a Pipeline or a search that ends in "
                f"one; got {type(model).__name__}."
            )
    return model, prefix


def _build_splitter(model: Any, cv: Any, groups: Any) -> Any:
    last_step = _find_last_step(model)[0]
    if not isinstance(cv, Integral | None):
        return check_cv(cv)
    if not last_step._is_exchangeable:
        raise ValueError(
            f"Shuffled folds would train {type(last_step).__name__} on later periods. Pass "
            "cv=TimeSeriesSplit()."
        )
    splitter = KFold if groups is None else GroupKFold
    return splitter(check_count(cv, "cv", 2), shuffle=True, random_state=0)


def _score_fold(
    model: Any, X: Any, y: Any, inputs: dict[str, Any], train: ndarray, test: ndarray
) -> tuple[ndarray, ndarray, BayesianEstimator]:
    """Return the held-out log densities and outcomes, and the fitted last step."""

    def take(values: Any, rows: ndarray) -> Any:
        return values if values is None or np.isscalar(values) else _safe_indexing(values, rows)

    model = clone(model)
    last_step, prefix = _find_last_step(model)
    last_step.set_params(criteria=False)
    inputs = {name: values for name, values in inputs.items() if values is not None}
    fit_inputs = {prefix + name: take(values, train) for name, values in inputs.items()}
    with warnings.catch_warnings(action="ignore", category=MisspecificationWarning):
        model.fit(take(X, train), take(y, train), **fit_inputs)
    row_inputs = {name: take(x, test) for name, x in inputs.items() if name != "sample_weight"}
    densities, outcome, _ = compute_log_densities(model, take(X, test), take(y, test), row_inputs)
    return densities, outcome, unwrap(model, None, [])[0]


def stacking_weights(results: Any) -> pd.Series:
    """Find the mixture of several models that predicts held-out rows best (Yao et al., 2018).

    Parameters
    ----------
    results : dict or list
        Results of ``loo`` or of :func:`kfold`, for the same rows. A dict's keys name them.

    Returns
    -------
    pandas.Series
        Each model's weight, in the order given. They are not negative, and sum to 1.
    """
    results = name_models(results, "results")
    for name, result in results.items():
        if not isinstance(result, LooResult | KFoldResult):
            raise TypeError(
                f"`results` must hold results of `loo` or `kfold`; {name!r} is a "
                f"{type(result).__name__}. Call `kfold(model, X, y)` for each model."
            )
    check_comparable(results)
    counts = next(iter(results.values())).weights
    log_densities = np.column_stack([x.pointwise[counts > 0] for x in results.values()])
    densities = np.exp(log_densities - log_densities.max(axis=1, keepdims=True))
    fractions = counts[counts > 0] / counts.sum()

    def compute_loss(weights: ndarray) -> tuple[float, ndarray]:
        """The penalty on the weights' sum makes it 1 at the minimum, so only bounds remain."""
        mixture = densities @ weights + 1e-12
        return weights.sum() - fractions @ np.log(mixture), 1 - (fractions / mixture) @ densities

    start, options = np.full(len(results), 1 / len(results)), {"ftol": 1e-15, "gtol": 1e-9}
    bounds = optimize.Bounds(0, np.inf)
    best = optimize.minimize(compute_loss, start, jac=True, bounds=bounds, options=options).x
    return pd.Series(best / best.sum(), pd.Index(results, tupleize_cols=False), name="weight")
