"""The methods of ``BayesianEstimator`` that evaluate the predictive distribution in given rows."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray
lazy import pandas as pd

from bayesreg._analysis import intervals, outcomes
from bayesreg._analysis.posterior import Posterior
from bayesreg._analysis.predictive import Predictive
from bayesreg._inputs.arguments import check_choice, check_level
from bayesreg._inputs.contrasts import build_contrasts
from bayesreg._inputs.vectors import check_finite, check_rows, is_pandas, to_floats
lazy from bayesreg._base.estimator import BayesianEstimator

KINDS = ("observation", "mean")


def predict_interval(
    self: BayesianEstimator,
    X: Any,
    *,
    level: float = 0.95,
    kind: str = "observation",
    method: str = "equal_tailed",
    **row_inputs: Any,
) -> ndarray:
    """Return intervals for new rows.

    $parameters_X
    level : float, default=0.95
        The intervals' probability. Those for counts are integers and cover at least that.
    kind : {"observation", "mean"}, default="observation"
        For a new observation, or for the regression function.
    method : {"equal_tailed", "hpd", "simultaneous"}, default="equal_tailed"
        Equal probability on each side; the shortest interval; or a band that covers all the
        rows jointly, such as a whole curve or a whole forecast.
    **row_inputs : array-like of shape (n_samples,)
        The model's ``trials``, ``exposure`` or ``y_sd``, unless that is a column of ``X``.

    Returns
    -------
    ndarray of shape (n_samples, 2), or (n_samples, n_outcomes, 2)
        The lower and upper ends.
    """
    level = check_level(level)
    is_mean = check_choice(kind, "kind", KINDS) == "mean"
    compute_interval = intervals.get_interval_method(method)
    is_nominal = not is_mean and len(getattr(self, "classes_", ())) > 2
    if method == "equal_tailed" or is_nominal:  # `compute_quantiles` rejects classes
        return _compute_quantiles(self, X, (0.5 - level / 2, 0.5 + level / 2), kind, row_inputs)
    predictive = self._prepare_predictive(X, row_inputs)
    if is_mean:
        return outcomes.compute_mean_intervals(predictive, level, method)
    draws = predictive.sample(np.random.default_rng(self._prediction_seed_))
    return compute_interval(draws, level)


def predict_quantiles(
    self: BayesianEstimator, X: Any, quantiles: Any, *, kind: str = "observation", **row_inputs: Any
) -> ndarray:
    """Return quantiles of the posterior predictive distribution, for new rows.

    $parameters_X
    quantiles : float or array-like of shape (n_quantiles,)
        Probabilities strictly between 0 and 1. A quantile is the smallest value at which the
        distribution function reaches its probability, so those of counts are integers.
    kind : {"observation", "mean"}, default="observation"
        Of a new observation, or of the regression function.
    $row_inputs

    Returns
    -------
    ndarray of shape (n_samples, n_quantiles), or (n_samples, n_outcomes, n_quantiles)
        In the order of ``quantiles``.
    """
    levels = np.atleast_1d(quantiles)
    is_vector = levels.ndim == 1 and levels.size and levels.dtype.kind == "f"
    if not (is_vector and ((levels > 0) & (levels < 1)).all()):
        raise ValueError(
            "`quantiles` must list probabilities strictly between 0 and 1, like [0.1, 0.5, 0.9]; "
            f"got {quantiles!r}."
        )
    check_choice(kind, "kind", KINDS)
    return _compute_quantiles(self, X, tuple(levels.tolist()), kind, row_inputs)


def _compute_quantiles(
    model: BayesianEstimator,
    X: Any,
    levels: tuple[float, ...],
    kind: str,
    row_inputs: dict[str, Any],
) -> ndarray:
    predictive = model._prepare_predictive(X, row_inputs)
    compute = predictive.compute_mean_quantiles if kind == "mean" else predictive.compute_quantiles
    return compute(levels)


def sample_mean(self: BayesianEstimator, X: Any, **row_inputs: Any) -> ndarray:
    """Return draws of the regression function.

    $parameters_X
    $row_inputs

    Returns
    -------
    ndarray of shape (n_chains, n_draws, n_samples, ...)
        The outcome's mean under each draw.
    """
    predictive = self._prepare_predictive(X, row_inputs)
    return self._split_chains(predictive.collect_draws(predictive.compute_means))


def sample_predictive(
    self: BayesianEstimator, X: Any, *, random_state: Any = None, **row_inputs: Any
) -> ndarray:
    """Draw new observations.

    $parameters_X
    random_state : int, RandomState or Generator, optional
        By default a seeded model repeats its draws, and an unseeded one does not.
    $row_inputs

    Returns
    -------
    ndarray of shape (n_chains, n_draws, n_samples, ...)
        One observation for each draw and row.
    """
    predictive = self._prepare_predictive(X, row_inputs)
    return self._split_chains(predictive.sample(self._build_rng(random_state, stream=1)))


def predict_exceedance(
    self: BayesianEstimator, X: Any, threshold: Any, *, level: float = 0.95, **row_inputs: Any
) -> pd.DataFrame:
    """Return the probability that each row's outcome is above a threshold.

    $parameters_X
    threshold : float or array-like
        It broadcasts to the shape of ``predict(X)``.
    $level
    $row_inputs

    Returns
    -------
    pandas.DataFrame
        For each row, and each outcome if there are several: the ``probability`` of
        ``y > threshold``, and the ``lower`` and ``upper`` ends of its equal-tailed interval.
    """
    level = check_level(level)
    predictive = self._prepare_predictive(X, row_inputs)
    example = predictive.get_distribution(slice(0, 1)).sample(np.random.default_rng(0))
    shape = (predictive.n_rows, *example.shape[2:])
    thresholds = _read_thresholds(threshold, shape, predictive.index)
    values = outcomes.compute_exceedance(predictive, thresholds, level).reshape(-1, 3)
    index = pd.RangeIndex(shape[0]) if predictive.index is None else predictive.index
    if len(shape) > 1:
        labels = self._get_outcome_labels(shape[1])
        index = pd.MultiIndex.from_product([index.to_flat_index(), labels])
    return pd.DataFrame(values, index, ["probability", "lower", "upper"])


def marginal_effects(
    self: BayesianEstimator,
    X: Any,
    columns: Any = None,
    *,
    sample_weight: Any = None,
    **row_inputs: Any,
) -> Posterior:
    """Return each column's average effect on the outcome's mean, over the rows of ``X``.

    A column's effect is the mean's slope in it, with the other columns held as they are. For
    a categorical column it is the change from the first category to each other one, and for a
    column of both zeros and ones the change from 0 to 1. A classifier's mean is a probability.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows to average over.
    columns : list, optional
        The columns, by label or position; all the predictors by default. Each costs two
        predictions.
    $sample_weight
    $row_inputs

    Returns
    -------
    Posterior
        The draws of ``"effect"``, of shape (chain, draw, feature), or (chain, draw, outcome,
        feature).
    """
    predictive = self._prepare_regression_predictive(X, row_inputs)
    row_weights = self._read_normalized_weights(predictive, sample_weight)
    X, schema = self._describe_input(X)
    selected = schema.select(columns, "columns")
    prepare = partial(self._prepare_predictive, row_inputs=row_inputs)
    changes = build_contrasts(X, schema, selected, row_weights, self._formula_)
    pairs = ((prepare(before), prepare(after), weights) for before, after, weights in changes)
    return average_effects(self, pairs, [schema.names[k] for k in selected])


def average_effects(
    model: BayesianEstimator,
    pairs: Iterable[tuple[Predictive, Predictive, ndarray]],
    names: list[str],
) -> Posterior:
    """``pairs`` has the predictions before and after each feature's change, and the row weights."""
    if not names:
        raise ValueError("There is no column to take the effect of. Give at least one predictor.")
    effects = [outcomes.sum_mean_differences(*pair) for pair in pairs]
    return label_draws(model, "effect", np.stack(effects, axis=-1), {"feature": names})


def bayesian_r2(
    self: BayesianEstimator, X: Any, *, sample_weight: Any = None, **row_inputs: Any
) -> Posterior:
    """Return the fraction of the outcome's variance that the model explains, under each draw.

    It is the variance of the means over the rows, divided by that plus the average variance
    of the residuals (Gelman, Goodrich, Gabry and Vehtari, 2019), so it needs no ``y``.
    With ``trials`` or an ``exposure``, the outcome is the count.

    With ``average_group=True``, a multilevel model gives the marginal R² of Nakagawa and
    Schielzeth (2013), on the scale of the linear predictor; see :doc:`/groups`.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows; usually those of ``fit``.
    $sample_weight
    $row_inputs

    Returns
    -------
    Posterior
        The draws of ``"r2"``, for each outcome if there are several.
    """
    if not self._is_exchangeable:
        raise TypeError(
            f"{type(self).__name__} forecasts the rows that it is given, so it has no Bayesian "
            "R². Use `score` on later periods."
        )
    predictive = self._prepare_regression_predictive(X, row_inputs)
    row_weights = self._read_normalized_weights(predictive, sample_weight)
    explained, residual = predictive.decompose_variance(row_weights)
    total = np.maximum(explained + residual, np.finfo(float).tiny)
    return label_draws(self, "r2", explained / total, {})


def log_likelihood(self: BayesianEstimator, X: Any, y: Any = None, **row_inputs: Any) -> ndarray:
    """Return each row's log density under each draw, with all normalising constants.

    $parameters_X
    y : array-like of shape (n_samples,)
        Their outcomes.
    $row_inputs

    Returns
    -------
    ndarray of shape (n_chains, n_draws, n_samples)
        The pointwise log-likelihood.
    """
    predictive, outcome = self._read_observations(X, y, row_inputs)
    return self._split_chains(predictive.collect_draws(partial(predictive.log_density, outcome)))


def label_draws(
    model: BayesianEstimator, name: str, draws: ndarray, coords: Mapping[str, list[Any]]
) -> Posterior:
    """Wrap ``draws`` of shape (draw, *coords) or (draw, outcome, *coords)."""
    if draws.ndim > 1 + len(coords):
        dim = "outcome_" if "outcome" in coords else "outcome"
        coords = {dim: model._get_outcome_labels(draws.shape[1]), **coords}
    return Posterior({name: model._split_chains(draws)}, {name: tuple(coords)}, coords)


def _read_thresholds(threshold: Any, shape: tuple[int, ...], index: Any) -> ndarray:
    if is_pandas(threshold) and len(threshold) == shape[0]:
        check_rows(threshold, "`threshold`", shape[0], index)
    values = to_floats(np.ravel(threshold), "`threshold`")
    check_finite(values, "`threshold`")
    try:
        return np.broadcast_to(values.reshape(np.shape(threshold)), shape).copy()
    except ValueError:
        raise ValueError(
            f"`threshold` has the shape {np.shape(threshold)}, but the predictions have {shape}. "
            "Give one number, or one for each prediction."
        ) from None
