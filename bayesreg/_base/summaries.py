"""The methods of ``BayesianEstimator`` that summarise, validate and export the posterior."""

import math
from typing import Any

import numpy as np
from numpy import ndarray
from sklearn.utils.validation import check_is_fitted
lazy import pandas as pd

from bayesreg._analysis import export
from bayesreg._analysis.importances import compute_importances
from bayesreg._analysis.loo import LooResult, build_loo_result, compute_pointwise_loo
from bayesreg._analysis.posterior import Names, Posterior
from bayesreg._analysis.prior_dependence import describe_prior_dependence
from bayesreg._base.compaction import check_not_compact
from bayesreg._inputs.arguments import check_flag
lazy from bayesreg._base.estimator import BayesianEstimator

MAX_EXPONENT = 340  # the square of its exponential is still finite


def define_criterion(name: str, docstring: str) -> Any:
    """Return the property that reads the attribute ``name`` of the fitted ``Criteria``."""

    def get_criterion(self: BayesianEstimator) -> float:
        check_is_fitted(self)
        check_not_compact(self, f"`{name}_`", AttributeError)
        if not hasattr(self, "_criteria_"):
            raise AttributeError(
                f"`{name}_` is unavailable because the estimator was fitted with `criteria=False`. "
                "Refit with `criteria=True`."
            )
        return getattr(self._criteria_, name)

    return property(get_criterion, doc=docstring)


def compute_feature_importances(self: BayesianEstimator) -> ndarray:
    """One unit-free importance for each column of X; see :doc:`/scikit_learn`."""
    check_is_fitted(self)
    if not self._has_linear_predictor:
        raise AttributeError(
            f"{type(self).__name__} has no `feature_importances_`, because it has no linear "
            "predictor. Use sklearn.inspection.permutation_importance."
        )
    columns, bases = self._columns_, getattr(self, "_group_bases_", ())
    slope_columns = [columns.sources[k] for basis in bases for k in basis.slope_columns]
    for smooth in getattr(self, "_smooth_bases_", ()):  # `coef` has only its line
        slope_columns += [columns.sources[k] for k in smooth.columns + smooth.by_columns]
    for varying in getattr(self, "_varying_parameters_", ()):
        slope_columns += [columns.sources[k] for k in varying.columns]
    required_columns = [*columns.special_columns.values(), *slope_columns]
    return compute_importances(self.posterior_, columns, required_columns)


def summary(
    self: BayesianEstimator,
    name: Names = None,
    *,
    level: float = 0.95,
    method: str = "equal_tailed",
    extra: Any = (),
    exponentiate: bool = False,
) -> pd.DataFrame:
    """Summarise the posterior.

    Parameters
    ----------
    name : str or list of str, optional
        The parameters, or entries such as ``"coef[age]"``; all of them by default.
    $level
    method : str, default="equal_tailed"
        As in :meth:`credible_interval`.
    extra : list, optional
        More columns: "mode" (of each marginal), "variance", and probabilities for quantiles.
    exponentiate : bool, default=False
        Whether to summarise the exponentials of the intercepts, coefficients and group effects:
        odds ratios under a logit link, and ratios of means under a log link.

    Returns
    -------
    pandas.DataFrame
        A row for each entry: ``mean``, ``median``, ``sd``, ``lower``, ``upper``, the mean's
        Monte Carlo error ``mcse``, ``ess_bulk``, ``ess_tail`` and ``rhat``. Notes below the
        table, kept in its ``attrs["notes"]``, say if coefficients depend on the default prior.
    """
    check_is_fitted(self)
    name = self._get_default_summary_names() if name is None else name
    posterior, notes = self.posterior_, list[str]()
    if check_flag(exponentiate, "exponentiate"):
        posterior, notes = _exponentiate_effects(self, name)
    table = posterior.summary(name, level=level, method=method, extra=extra)
    if edf := {x.name: x.degrees_of_freedom for x in getattr(self, "_smooth_bases_", ())}:
        table.attrs["edf"], listed = edf, ", ".join(f"{k} {v:.1f}" for k, v in edf.items())
        notes.append(f"Effective degrees of freedom (edf), with the line's: {listed}.")
    table.attrs["notes"] += notes + describe_prior_dependence(self.posterior_, self.priors_)
    return table


def _exponentiate_effects(model: BayesianEstimator, name: Names) -> tuple[Posterior, list[str]]:
    """Exponentiate those of the parameters ``name`` that add to a linear predictor."""
    posterior = model.posterior_
    additive = {key for key in posterior if key.rpartition("_")[2] in ("intercept", "coef")}
    additive -= {f"{basis.name}_coef" for basis in getattr(model, "_smooth_bases_", ())}
    additive |= {key for basis in getattr(model, "_group_bases_", ()) for key in basis.effect_keys}
    names = list(posterior) if name is None else [name] if isinstance(name, str) else list(name)
    selected = {str(each).partition("[")[0] for each in names} | set(names)
    keys = [key for key in posterior if key in additive & selected and posterior[key].size]
    for key in keys:
        if posterior[key].max() > MAX_EXPONENT:
            raise ValueError(
                f"`{key}` has draws above {MAX_EXPONENT}, whose exponential overflows. Centre and "
                "scale the columns, or leave it out of `name`."
            )
    draws = {key: np.exp(x) if key in keys else x for key, x in posterior.items()}
    note = f"The rows of {', '.join(keys)} are exponentiated."
    return Posterior(draws, posterior.dims, posterior.coords), [note] if keys else []


def credible_interval(
    self: BayesianEstimator,
    name: Names = None,
    *,
    level: float = 0.95,
    method: str = "equal_tailed",
) -> pd.DataFrame:
    """Return credible intervals for the parameters.

    Parameters
    ----------
    name : str or list of str, optional
        The parameters, or entries such as ``"coef[age]"``; all of them by default.
    $level
    method : {"equal_tailed", "hpd", "simultaneous"}, default="equal_tailed"
        Equal probability on each side; the shortest interval (``posterior_.hpd_region`` splits
        it at antimodes); or a band that covers all the selected entries simultaneously.

    Returns
    -------
    pandas.DataFrame
        A row for each entry, with the columns ``lower`` and ``upper``.
    """
    check_is_fitted(self)
    return self.posterior_.credible_interval(name, level=level, method=method)


def loo(
    self: BayesianEstimator, X: Any, y: Any = None, *, sample_weight: Any = None, **row_inputs: Any
) -> LooResult:
    """Estimate leave-one-out cross-validation, by Pareto-smoothed importance sampling.

    It warns if some row's Pareto k is too high for the estimate to be trusted.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The rows that were given to ``fit``.
    y : array-like of shape (n_samples,)
        Their outcomes.
    sample_weight : array-like of shape (n_samples,), optional
        As given to ``fit``. One repeat of a row is left out at a time.
    $row_inputs

    Returns
    -------
    bayesreg.stats.LooResult
        The estimate, and each row's Pareto k. :func:`~bayesreg.compare` takes these too.
    """
    if not self._is_exchangeable:
        raise ValueError(
            f"`loo` would condition {type(self).__name__} on later periods. Use "
            "`waic_`, or cross-validate with TimeSeriesSplit and `scoring=bayesreg.log_score`."
        )
    check_not_compact(self, "`loo`")  # it could not verify that these are the training data
    predictive, outcome = self._read_observations(X, y, row_inputs)
    weights = self._read_weights(predictive, sample_weight)
    pointwise = predictive.map_blocks(
        lambda block: compute_pointwise_loo(predictive.log_density(outcome, block), weights[block])
    )
    check_training_data(self, pointwise[:, 0], weights, "loo")
    checksum = self._compute_outcome_checksum(outcome)
    return build_loo_result(pointwise, weights, predictive.n_draws, checksum, self._is_discrete)


def check_training_data(model: Any, lppd: ndarray, weights: ndarray, caller: str) -> None:
    """The training rows are not stored, so compare their number and their summed lppd."""
    if (criteria := getattr(model, "_criteria_", None)) is None:
        return
    lppd, weights = lppd[~np.isnan(lppd)], weights[~np.isnan(lppd)]
    difference = lppd @ weights - criteria.sum_rows(criteria.lppd)
    tolerance = 0.05 * math.sqrt(weights @ weights)  # the criteria may be approximate
    if not (math.isclose(weights.sum(), criteria.n_observations) and abs(difference) < tolerance):
        raise ValueError(
            f"`{caller}` needs the data that the model was fitted to, with the same "
            "`sample_weight`, and these differ. To score new data, use `bayesreg.log_score`."
        )


def to_arviz(self: BayesianEstimator, X: Any = None, y: Any = None, **row_inputs: Any) -> Any:
    """Export the fit to ArviZ.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features), optional
        With ``y``, it adds the groups ``log_likelihood``, ``posterior_predictive`` and
        ``observed_data``, for the rows that have an outcome. ``arviz.loo`` needs those of an
        unweighted ``fit``. A time series takes the periods that follow its training data.
    y : array-like of shape (n_samples,), optional
        The outcomes.
    $row_inputs

    Returns
    -------
    xarray.DataTree
        The groups that ArviZ reads.
    """
    check_is_fitted(self)
    posterior = self.posterior_
    if X is None and y is None:
        return posterior.to_arviz()
    predictive, outcome = self._read_observations(X, y, row_inputs)
    log_densities = predictive.collect_draws(lambda rows: predictive.log_density(outcome, rows))
    observed_indices = np.flatnonzero(~np.isnan(log_densities[0]))
    groups = {
        "log_likelihood": self._split_chains(log_densities[:, observed_indices]),
        "observed_data": outcome[observed_indices],
    }
    if getattr(self, "simulate_fn", True) is not None:  # a custom model need not have one
        replicated = predictive.sample(np.random.default_rng(self._prediction_seed_))
        groups["posterior_predictive"] = self._split_chains(replicated[:, observed_indices])
    if self._is_discrete is not False:
        outcomes = {name: x for name, x in groups.items() if name != "log_likelihood"}
        if all(((x == np.round(x)) & (np.abs(x) < 2**63)).all() for x in outcomes.values()):
            groups |= {name: x.astype(np.int64) for name, x in outcomes.items()}
    rows = observed_indices if predictive.index is None else predictive.index[observed_indices]
    return export.build_data_tree(posterior, groups, rows)
