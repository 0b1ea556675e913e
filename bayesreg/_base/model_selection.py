"""Choosing among fitted models."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.utils import _safe_indexing
from sklearn.utils.metadata_routing import MetadataRequest
from sklearn.utils.validation import check_is_fitted
lazy import pandas as pd

from bayesreg._analysis.comparison import compare_criteria, compare_kfold, compare_loo
from bayesreg._analysis.jacobian import transform_outcomes
from bayesreg._analysis.kfold import KFoldResult
from bayesreg._analysis.loo import LooResult
from bayesreg._base.compaction import check_not_compact
from bayesreg._base.estimator import BayesianEstimator
from bayesreg._inputs.outcomes import read_outcomes
from bayesreg._inputs.saved import serializable
from bayesreg._inputs.vectors import check_values, is_pandas


def unwrap(
    model: Any, X: Any = None, target_transformers: list[Any] | None = None
) -> tuple[Any, Any]:
    """Return the fitted bayesreg estimator inside meta-estimators, and X as it reaches that.

    A TransformedTargetRegressor is accepted only if ``target_transformers`` is a list, to which
    its transformer is appended.
    """
    while not isinstance(model, BayesianEstimator):
        if hasattr(model, "steps"):
            *transformers, model = (step for _, step in model.steps)
            for step in transformers:
                if X is not None and step not in (None, "passthrough"):
                    X = step.transform(X)
        elif hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif hasattr(model, "support_") and hasattr(model, "estimator_"):  # RFE
            X = None if X is None else _safe_indexing(X, np.flatnonzero(model.support_), axis=1)
            model = model.estimator_
        elif target_transformers is not None and hasattr(model, "regressor_"):
            target_transformers.append(model.transformer_)
            model = model.regressor_
        elif type(model).__name__ == "FrozenEstimator":
            model = model.estimator
        else:
            raise TypeError(
                "Expected a bayesreg estimator, or a Pipeline or a fitted search (with "
                f"`refit=True`) that ends in one; got {type(model).__name__}."
            )
    check_is_fitted(model)
    return model, X


@serializable
class LogScorer:
    """The type of :data:`log_score`: scikit-learn's scorer protocol, with metadata routing."""

    def __init__(self, requests: Mapping[str, bool | str | None]) -> None:
        self._requests = dict(requests)
        self.__name__, self.__doc__ = "log_score", self.__call__.__doc__

    def __getstate__(self) -> dict[str, Any]:
        return {"_requests": self._requests}

    def __setstate__(self, state: dict[str, Any]) -> None:
        LogScorer.__init__(self, state["_requests"])

    def __repr__(self) -> str:
        return self.__name__

    def _accept_sample_weight(self) -> bool:
        """scikit-learn's searches call this when metadata routing is disabled."""
        return True

    def get_metadata_routing(self) -> MetadataRequest:
        """Return the metadata that scikit-learn routes to this scorer."""
        request = MetadataRequest(owner=self)
        for name, alias in self._requests.items():
            request.score.add_request(param=name, alias=alias)
        return request

    def set_score_request(self, **requests: bool | str | None) -> LogScorer:
        """Return a new scorer with these requests. ``log_score`` is shared, so it is immutable."""
        return LogScorer(self._requests | requests)

    def __call__(
        self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None, **row_inputs: Any
    ) -> float:
        """Score a model by its mean log posterior predictive density. Higher is better.

        Pass it as ``scoring=``, or call ``log_score(estimator, X, y)``. It evaluates the whole
        predictive distribution, so it suits counts, binomial trials and forecasts alike. Rows
        whose outcome is missing are skipped. With metadata routing, it requests ``sample_weight``,
        ``trials``, ``exposure``, ``y_sd`` and ``entry``; ``log_score.set_score_request(...)``
        returns a scorer with other requests.

        Parameters
        ----------
        estimator : estimator
            A fitted bayesreg estimator, or a Pipeline, search, RFE or
            TransformedTargetRegressor that ends in one.
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their outcomes.
        sample_weight : array-like of shape (n_samples,), optional
            How many times each row counts.
        **row_inputs : array-like of shape (n_samples,)
            The model's ``trials``, ``exposure`` or ``y_sd``. Cross-validation passes these only
            with metadata routing; otherwise they must be a column of ``X``.

        Returns
        -------
        float
            The mean over the rows.

        Examples
        --------
        >>> from sklearn.model_selection import cross_val_score
        >>> from bayesreg import BayesianLinearRegression, log_score
        >>> from bayesreg.datasets import load_cars
        >>> cars = load_cars()
        >>> model = BayesianLinearRegression(random_state=0)
        >>> round(cross_val_score(model, cars[["speed"]], cars.dist, scoring=log_score).mean())
        -4
        """
        values, _, weights = compute_log_densities(estimator, X, y, row_inputs, sample_weight)
        is_scored = ~np.isnan(values) & (weights > 0)
        if not is_scored.any():
            raise ValueError("`y` is missing in every row that counts. Give at least one outcome.")
        return float(np.average(values[is_scored], weights=weights[is_scored]))


# Pickled searches import this name from this module.
log_score = LogScorer(dict.fromkeys(["sample_weight", "trials", "exposure", "y_sd", "entry"], True))


def compute_log_densities(
    estimator: Any, X: Any, y: Any, row_inputs: dict[str, Any], sample_weight: Any = None
) -> tuple[ndarray, ndarray, ndarray]:
    """Return each row's log predictive density, its validated outcome, and its weight."""
    transformers: list[Any] = []
    model, X = unwrap(estimator, X, transformers)
    log_jacobian, original = np.zeros(1), None
    if transformers:
        y, log_jacobian, original = _transform_target(model, transformers, X, y)
    predictive, outcome = model._read_observations(X, y, row_inputs)
    weights = model._read_weights(predictive, sample_weight)
    values = predictive.compute_log_predictive(outcome) + log_jacobian
    return values, outcome if original is None else original, weights


def _transform_target(
    model: Any, transformers: list[Any], X: Any, y: Any
) -> tuple[ndarray, ndarray, ndarray]:
    """Return ``y`` as ``model`` receives it, each row's log Jacobian, and ``y`` as given."""
    if model._is_discrete is not False:
        raise TypeError(
            "`log_score` of a TransformedTargetRegressor requires a likelihood that is known to "
            f"be a density, and that of {type(model).__name__} is not. Fit it to `y` directly."
        )
    values, _, is_vector = read_outcomes(y, None, X.index if is_pandas(X) else None)
    original, total = values, np.zeros(len(values))
    requirement = "where the target's transformer is invertible, with a finite, non-zero derivative"
    hint = "Use another transformer, or a metric of `predict`."
    for transformer in transformers:
        values, log_jacobian = transform_outcomes(transformer, values)
        total += log_jacobian
        check_values(np.isfinite(total), original[:, 0], "`y`", requirement, hint)
    return (values[:, 0], total, original[:, 0]) if is_vector else (values, total, original)


def compare(models: Any) -> pd.DataFrame:
    """Rank models of the same observations by WAIC, beside DIC and BIC. Lower is better.

    Autoregressions of different orders are compared on the periods that all of them predict.
    A discrete model (counts or classes) beside a continuous one raises ValueError.

    Parameters
    ----------
    models : dict or list
        Fitted estimators, or Pipelines or searches that end in one; a dict's keys name them. Or
        the results of their ``loo`` or of :func:`~bayesreg.inspection.kfold`, to rank them by that.

    Returns
    -------
    pandas.DataFrame
        The best model first. ``waic`` (or ``looic``) and its standard error ``se``; ``diff`` from
        the best and its standard error ``diff_se``; the penalty ``p_waic`` (or ``p_loo``);
        ``waic1``, ``dic`` and ``bic``; and ``n_unreliable``, the number of rows for which the
        ranking criterion is unreliable. If there are any, a note printed below the table, and
        kept in its ``attrs["notes"]``, says so. Results of ``kfold`` give ``kfoldic``, which is
        ``-2 * elpd``, and the three columns after it.

    Examples
    --------
    >>> from bayesreg import BayesianLinearRegression, compare
    >>> from bayesreg.datasets import load_sleepstudy
    >>> sleep = load_sleepstudy()
    >>> models = {
    ...     name: BayesianLinearRegression(random_state=0).fit(sleep[[name]], sleep.Reaction)
    ...     for name in ["Subject", "Days"]
    ... }
    >>> list(compare(models).index)
    ['Days', 'Subject']
    """
    models = name_models(models, "models")
    if all(isinstance(entry, LooResult) for entry in models.values()):
        return compare_loo(models)
    if all(isinstance(entry, KFoldResult) for entry in models.values()):
        return compare_kfold(models)
    if any(isinstance(entry, LooResult | KFoldResult) for entry in models.values()):
        raise TypeError(
            "`models` must hold only fitted estimators, only results of `loo`, or only results of "
            "`kfold`. Evaluate every model in the same way."
        )
    criteria, is_discrete = {}, {}
    for name, entry in models.items():
        model, _ = unwrap(entry)
        check_not_compact(model, f"The WAIC of {name!r}")
        if not hasattr(model, "_criteria_"):
            raise ValueError(
                f"{name!r} was fitted with `criteria=False`. Refit with `criteria=True`."
            )
        criteria[name], is_discrete[name] = model._criteria_, model._is_discrete
    return compare_criteria(criteria, is_discrete)


def name_models(models: Any, argument: str) -> Mapping[Any, Any]:
    """Return a dict of fitted models or their results; a list's entries are named by type."""
    if not isinstance(models, Mapping | list | tuple):
        raise TypeError(f"`{argument}` must be a dict or a list; got {type(models).__name__}.")
    if not models:
        raise ValueError(f"`{argument}` is empty. Give one entry for each model.")
    if isinstance(models, Mapping):
        return models
    entries = (x if isinstance(x, LooResult | KFoldResult) else unwrap(x)[0] for x in models)
    names = [type(entry).__name__ for entry in entries]
    names = [f"{name} {i}" if names.count(name) > 1 else name for i, name in enumerate(names)]
    return dict(zip(names, models, strict=True))
