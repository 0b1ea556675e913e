"""The outcome's mean over the rows, with some columns set to other values."""

import itertools
import math
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._analysis.posterior import Posterior
from bayesreg._base.predictions import average_effects, label_draws
from bayesreg._inputs.arguments import check_choice
from bayesreg._inputs.contrasts import build_contrasts, replace_column
from bayesreg._inputs.table import get_column
from bayesreg._runtime.limits import check_size
from bayesreg.inspection._input import ModelInput

MAX_COMBINATIONS = 10_000  # each costs a prediction
MAX_CURVATURE_RATIO = 0.5  # of a second difference to the first; it is 1 across a step


def marginal_means(
    model: Any,
    X: Any,
    by: Any,
    values: Any = None,
    *,
    sample_weight: Any = None,
    **row_inputs: Any,
) -> Posterior:
    """Average the outcome's mean over the rows, with the columns ``by`` set to each combination.

    The other columns keep their values in ``X``. A classifier's mean is a probability.

    Parameters
    ----------
    model : estimator, Pipeline or search
        The fitted model.
    X : array-like of shape (n_samples, n_features)
        The rows to average over.
    by : column or list of columns
        By label or position. None gives the one mean of ``X`` as it is.
    values : dict or list, optional
        For columns of ``by``, the values to set them to; a list is for the first. The default is
        a column's categories, or its distinct values if it has at most ten.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    **row_inputs
        As in ``predict_interval``: ``exposure``, or ``average_group=True``.

    Returns
    -------
    Posterior
        The draws of ``"mean"``, with an axis for each column of ``by``. An axis for the classes
        or outcomes comes first, if there are several.

    Examples
    --------
    >>> from bayesreg import BayesianLinearRegression
    >>> from bayesreg.datasets import load_cars
    >>> from bayesreg.inspection import marginal_means
    >>> cars = load_cars()
    >>> model = BayesianLinearRegression(formula="dist ~ speed", random_state=0).fit(cars)
    >>> marginal_means(model, cars, "speed", [10, 20]).mean("mean").round(-1)
    array([20., 60.])
    """
    source = ModelInput.read(model, X, row_inputs)
    means, axes = _compute_means(
        source, _find_columns(source, by), values, sample_weight, row_inputs
    )
    return label_draws(source.model, "mean", means, axes)


def contrasts(
    model: Any,
    X: Any,
    column: Any,
    by: Any = None,
    kind: str = "difference",
    *,
    values: Any = None,
    sample_weight: Any = None,
    **row_inputs: Any,
) -> Posterior:
    """Compare the marginal means of each pair of a column's categories.

    Parameters
    ----------
    model : estimator, Pipeline or search
        The fitted model.
    X : array-like of shape (n_samples, n_features)
        The rows to average over.
    column : column or list of columns
        The column whose categories are compared, the later against the earlier. Of several, the
        combinations are compared, with labels such as ``"a:x"``.
    by : column or list of columns, optional
        The comparison is repeated with these set to each combination of their categories.
    kind : {"difference", "ratio", "odds_ratio"}, default="difference"
        How two means are compared. Averaging comes first, so an odds ratio is that of the
        population in ``X``, and is usually nearer to 1 than a coefficient's exponential.
    values : dict or list, optional
        As in :func:`marginal_means`, for ``column`` and ``by``. A list is for ``column``.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    **row_inputs
        As in :func:`marginal_means`.

    Returns
    -------
    Posterior
        The draws of ``"contrast"``, with an axis for the pairs, labelled as ``"b - a"`` or
        ``"b / a"``, and then one for each column of ``by``.
    """
    check_choice(kind, "kind", ("difference", "ratio", "odds_ratio"))
    source = ModelInput.read(model, X, row_inputs)
    compared = [source.find_index(each, "column") for each in _list_columns(column) or [column]]
    indices = [*compared, *_find_columns(source, by)]
    means, axes = _compute_means(source, indices, values, sample_weight, row_inputs)
    names = list(axes)[: len(compared)]
    name, cells = ":".join(names), itertools.product(*map(axes.pop, names))
    levels = [":".join(map(str, cell)) for cell in cells]
    axes = {name: levels} | axes
    means = means.reshape(*means.shape[: -len(indices)], *map(len, axes.values()))
    if len(levels) < 2:
        raise ValueError(f"A contrast needs two values of {name!r}; got {levels}. Give `values`.")
    check_size(means.size * len(levels) // 2, "The contrasts' draws", "Give fewer `values`.")
    if kind != "difference":
        means = _check_ratio_scale(means, kind)
    earlier, later = np.triu_indices(len(levels), 1)
    compare, symbol = (np.subtract, "-") if kind == "difference" else (np.divide, "/")
    axes[name] = [f"{levels[b]} {symbol} {levels[a]}" for a, b in zip(earlier, later, strict=True)]
    draws = compare(means.take(later, -len(axes)), means.take(earlier, -len(axes)))
    return label_draws(source.model, "contrast", draws, axes)


def marginal_effects(
    model: Any, X: Any, columns: Any = None, *, sample_weight: Any = None, **row_inputs: Any
) -> Posterior:
    """Average each column's effect on the outcome's mean over the rows.

    It is the estimator's method ``marginal_effects``, for the columns that go into a Pipeline. A
    numeric column's effect is the mean's slope in it; that of a categorical or zero-one column is
    the change from its first value to each other one.

    Parameters
    ----------
    model : estimator, Pipeline or search
        The fitted model.
    X : array-like of shape (n_samples, n_features)
        The rows to average over.
    columns : list, optional
        The columns, by label or position; by default all on which the model's predictors depend.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    **row_inputs
        As in :func:`marginal_means`.

    Returns
    -------
    Posterior
        The draws of ``"effect"``, of shape (chain, draw, feature), or (chain, draw, outcome,
        feature).
    """
    source = ModelInput.read(model, X, row_inputs)
    if not source.is_transformed:
        return source.model.marginal_effects(X, columns, sample_weight=sample_weight, **row_inputs)
    for column in [] if columns is None else _list_columns(columns):
        source.find_index(column, "columns")
    schema, weights = source.columns, _read_weights(source, sample_weight, row_inputs)
    selected = schema.select(columns, "columns")
    changes = build_contrasts(source.X, schema, selected, weights)

    def build_predictives(k: int, before: Any, after: Any, row_weights: ndarray) -> tuple[Any, ...]:
        if schema.sources[k] not in schema.categories:
            _check_differentiable(source, schema.sources[k], before, after)
        return *(source.build_predictive(x, row_inputs) for x in (before, after)), row_weights

    pairs = (build_predictives(k, *change) for k, change in zip(selected, changes, strict=True))
    return average_effects(source.model, pairs, [schema.names[k] for k in selected])


def _list_columns(columns: Any) -> list[Any]:
    return [] if columns is None else [columns] if np.isscalar(columns) else list(columns)


def _find_columns(source: ModelInput, by: Any) -> list[int]:
    return [source.find_index(column, "by") for column in _list_columns(by)]


def _read_weights(source: ModelInput, sample_weight: Any, row_inputs: dict[str, Any]) -> ndarray:
    predictive = source.build_predictive(source.X, row_inputs)
    return source.model._read_normalized_weights(predictive, sample_weight)


def _compute_means(
    source: ModelInput, indices: list[int], values: Any, sample_weight: Any, row_inputs: Any
) -> tuple[ndarray, dict[str, list[Any]]]:
    """The means (draw, [outcome,] *columns), and the labels of the columns' axes."""
    labels = [str(source.columns.labels[j]) for j in indices]
    if len(set(indices)) < len(indices):
        raise ValueError(f"The columns {labels} have a duplicate. Name each only once.")
    if row_inputs.get("average_group") and any(map(source.is_group, indices)):
        raise ValueError(
            f"`average_group=True` ignores the grouping column among {labels}. Omit one of them."
        )
    levels = source.resolve_levels(indices, values)
    shape = [len(each) for each in levels.values()]
    if math.prod(shape) > MAX_COMBINATIONS:
        raise ValueError(
            f"The columns {labels} have {math.prod(shape):,} combinations; the limit is "
            f"{MAX_COMBINATIONS:,}. Choose some of them with `values`."
        )
    weights, means = _read_weights(source, sample_weight, row_inputs), []
    for position in itertools.product(*map(range, shape)):
        setting = {j: levels[j][[k]] for j, k in zip(indices, position, strict=True)}
        predictive = source.build_predictive(source.set_columns(setting).X, row_inputs)
        means.append(predictive.sum_rows(predictive.compute_means, weights))
    axes = {label: levels[j].tolist() for label, j in zip(labels, indices, strict=True)}
    return np.stack(means, axis=-1).reshape(*means[0].shape, *shape), axes


def _check_ratio_scale(means: ndarray, kind: str) -> ndarray:
    """Return the positive values whose ratios are the contrasts."""
    upper, requirement = (1, "between 0 and 1") if kind == "odds_ratio" else (np.inf, "positive")
    if not ((means > 0) & (means < upper)).all():
        raise ValueError(
            f"kind={kind!r} needs means that are {requirement}, but their draws range from "
            f"{means.min():.4g} to {means.max():.4g}. Use kind='difference'."
        )
    return means / (1 - means) if kind == "odds_ratio" else means


def _check_differentiable(source: ModelInput, j: int, before: Any, after: Any) -> None:
    """Reject a finite difference through a step that bins or one-hot encodes the column."""
    low, high = (np.asarray(get_column(X, j), float) for X in (before, after))
    if (low == 0).all() and (high == 1).all():
        return
    message = (
        f"The Pipeline drops the column {source.columns.labels[j]!r} or treats it as discrete, so "
        "it has no slope. Leave it out of `columns`, and compare its values with `contrasts`."
    )
    try:
        tables = [
            source.read_table(X).to_dense()
            for X in (before, replace_column(before, j, (low + high) / 2), after)
        ]
    except ValueError as error:
        raise ValueError(message) from error
    first = np.nansum(np.abs(tables[2] - tables[0]))
    if np.nansum(np.abs(tables[2] - 2 * tables[1] + tables[0])) >= MAX_CURVATURE_RATIO * first:
        raise ValueError(message)
