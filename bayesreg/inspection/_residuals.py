"""Randomised quantile residuals (Dunn and Smyth, 1996)."""

from typing import Any

import numpy as np
from numpy import ndarray
from scipy.special import ndtri

from bayesreg._analysis.predictive import Predictive
from bayesreg._analysis.quantiles import compute_mixture_cdfs
from bayesreg._base.model_selection import unwrap

MAX_RESIDUAL = 8.0  # beyond it, the distribution function rounds to 1


def quantile_residuals(
    model: Any, X: Any, y: Any = None, *, random_state: Any = None, **row_inputs: Any
) -> ndarray:
    """Return residuals that are standard normal if the model is right, whatever its family.

    Each is the normal score of the outcome in its posterior predictive distribution. Where that
    has a point mass, as for a count, or the outcome is censored, the score is drawn at random
    from those that are compatible with it (Dunn and Smyth, 1996).

    Parameters
    ----------
    model : estimator, Pipeline or search
        The fitted model.
    X : array-like of shape (n_samples, n_features)
        The rows. For a time series, those of ``fit``; each is predicted from the ones before it.
    y : array-like of shape (n_samples,), optional
        Their outcomes, unless a formula names them.
    random_state : int, RandomState or Generator, optional
        By default a fitted model repeats its residuals.
    **row_inputs : array-like of shape (n_samples,)
        The model's ``trials``, ``exposure`` or ``y_sd``.

    Returns
    -------
    ndarray of shape (n_samples,), or (n_samples, n_outcomes)
        Between -8 and 8, and NaN where the outcome is missing. Unordered classes have a column
        each, for the outcome of being in that class or not.
    """
    model, X = unwrap(model, X)
    if not model._is_exchangeable:
        scores = model.compute_residuals(X, y, **row_inputs).normal_score.to_numpy()
        return np.clip(scores, -MAX_RESIDUAL, MAX_RESIDUAL)
    predictive, outcome = model._read_observations(X, y, row_inputs)
    rng = model._build_rng(model._prediction_seed_ + 2 if random_state is None else random_state, 0)
    if model._is_discrete is None:  # a custom model can only be simulated
        bounds = _estimate_cdfs(predictive, outcome, rng)
    elif has_unordered_classes(model):
        others, is_member = 1 - predictive.mean(), outcome[:, None] == range(len(model.classes_))
        bounds = np.stack([np.where(is_member, others, 0), np.where(is_member, 1, others)], axis=-1)
    else:
        bounds = _compute_cdfs(predictive, outcome)
    below, at_most = np.moveaxis(bounds, -1, 0)
    probabilities = below + rng.random(below.shape) * (at_most - below)
    return np.clip(ndtri(np.clip(probabilities, 0, 1)), -MAX_RESIDUAL, MAX_RESIDUAL)


def has_unordered_classes(model: Any) -> bool:
    return "class" in model.posterior_.dims.get("coef", ())


def _compute_cdfs(predictive: Predictive, y: ndarray) -> ndarray:
    """P(outcome < y) and P(outcome <= y), as (row, ..., 2)."""
    example = predictive.get_distribution(slice(0, 1)).sample(np.random.default_rng(0))
    is_censored = y.ndim == 2 and example.ndim == 2  # its columns are the bounds
    lower, upper = y.T[:2] if is_censored else (y, y)
    return predictive.map_blocks(
        lambda rows: compute_mixture_cdfs(
            predictive.get_distribution(rows), predictive.n_draws, lower[rows], upper[rows]
        )
    )


def _estimate_cdfs(predictive: Predictive, y: ndarray, rng: np.random.Generator) -> ndarray:
    """As ``_compute_cdfs``, from the rank of y among simulated outcomes."""
    if y.ndim > 1:
        raise ValueError(
            f"`quantile_residuals` of a custom model needs one outcome a row; `y` has {y.shape[1]} "
            "columns. Use PredictiveCheckDisplay."
        )
    counts = []
    for rows in predictive.get_blocks():
        draws = predictive.get_distribution(rows).sample(rng)
        counts.append([(draws < y[rows]).sum(axis=0), (draws <= y[rows]).sum(axis=0) + 1])
    return np.where(np.isnan(y), np.nan, np.hstack(counts) / (predictive.n_draws + 1)).T
