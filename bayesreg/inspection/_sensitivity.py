"""Prior and likelihood sensitivity by power scaling (Kallioinen et al., 2024)."""

from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import special
lazy import pandas as pd
lazy from arviz_stats.base import array_stats

from bayesreg._base.compaction import check_not_compact
from bayesreg._base.model_selection import unwrap
from bayesreg._base.summaries import check_training_data
from bayesreg._regression.estimator import RegressionEstimator
from bayesreg.inspection._log_prior import compute_log_prior
lazy from bayesreg._analysis.report import build_report

POWERS = (0.99, 1.01)
THRESHOLD = 0.05


def prior_sensitivity(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    name: Any = None,
    sample_weight: Any = None,
    **row_inputs: Any,
) -> pd.DataFrame:
    """Measure how each marginal posterior moves if the prior or the likelihood is strengthened.

    Each is raised to a power near 1, by reweighting the draws, so nothing is refitted
    (Kallioinen et al., 2024). Of a hierarchical prior, only the top level is raised: that on a
    group's sd, not that on its effects. The default priors of cutpoints, of a Cox model's baseline
    and of a multinomial's intercepts are not raised. It needs the extra ``arviz``.

    Parameters
    ----------
    model : estimator, Pipeline or search
        A fitted regression.
    X : array-like of shape (n_samples, n_features)
        The rows that were given to ``fit``.
    y : array-like of shape (n_samples,), optional
        Their outcomes, unless a formula names them.
    name : str or list of str, optional
        The parameters, derived ones too; by default those of ``summary``.
    sample_weight : array-like of shape (n_samples,), optional
        As given to ``fit``.
    **row_inputs : array-like of shape (n_samples,)
        The model's ``trials``, ``exposure`` or ``y_sd``.

    Returns
    -------
    pandas.DataFrame
        For each entry that is not constant: its sensitivity to the ``prior`` and to the
        ``likelihood``, and a ``diagnosis``. That is empty if the first is under 0.05, "prior-data
        conflict" if both are above it, and otherwise "weak likelihood".
    """
    model, X = unwrap(model, X)
    # A quantile regression's draws are adjusted, so its likelihood can't reweight them.
    if not isinstance(model, RegressionEstimator) or hasattr(model, "quantile"):
        raise TypeError(
            "`prior_sensitivity` supports the regression estimators that have an exact posterior; "
            f"got {type(model).__name__}. Refit it under other priors, and compare the fits with "
            "`summarize_models`."
        )
    check_not_compact(model, "`prior_sensitivity`")
    log_prior = compute_log_prior(model)
    predictive, outcome = model._read_observations(X, y, row_inputs)
    weights = model._read_weights(predictive, sample_weight)
    lppd = predictive.compute_log_predictive(outcome)
    check_training_data(model, lppd, weights, "prior_sensitivity")
    log_likelihood = predictive.sum_rows(partial(predictive.log_density, outcome), weights)
    draws = model.posterior_.to_frame(model._get_default_summary_names() if name is None else name)
    draws = draws.loc[:, draws.max() > draws.min()]
    components = {"prior": log_prior, "likelihood": log_likelihood}
    table = pd.DataFrame({key: _compute_sensitivity(draws, x) for key, x in components.items()})
    diagnosis = np.where(table.likelihood >= THRESHOLD, "prior-data conflict", "weak likelihood")
    return build_report(table.assign(diagnosis=np.where(table.prior < THRESHOLD, "", diagnosis)))


def _compute_sensitivity(draws: pd.DataFrame, log_density: ndarray) -> pd.Series:
    weights = [special.softmax((power - 1) * log_density)[None] for power in POWERS]
    return draws.apply(
        lambda column: float(
            array_stats.power_scale_sense(column.to_numpy()[None], *weights, *POWERS)
        )
    )
