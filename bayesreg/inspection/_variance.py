"""The variance that each group term adds to the linear predictor, and its fraction of the total."""

from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._analysis.posterior import Posterior
from bayesreg._base.model_selection import unwrap
from bayesreg._regression.links import IDENTITY
from bayesreg.inspection._residuals import has_unordered_classes


def variance_components(
    model: Any, X: Any = None, *, sample_weight: Any = None, **row_inputs: Any
) -> Posterior:
    """Split the variance that the coefficients leave unexplained among the group terms.

    The variances are on the scale of the linear predictor. The residual one is the noise's for a
    continuous outcome, pi² / 3 under the logit link and 1 under the probit link. Under the log
    link it is log(1 + variance / mean²) at the average mean (Nakagawa et al., 2017). It is not
    defined for unordered classes, a zero part or a beta distribution, which raise ValueError.

    Parameters
    ----------
    model : estimator, Pipeline or search
        A fitted model with group terms.
    X : array-like of shape (n_samples, n_features), optional
        The rows to average over, usually those of ``fit``. It is required if a variance differs
        between rows: with slopes, a log link, or noise that varies.
    sample_weight : array-like of shape (n_samples,), optional
        How many times each row counts.
    **row_inputs : array-like of shape (n_samples,)
        The model's ``exposure`` or ``y_sd``.

    Returns
    -------
    Posterior
        The draws of ``"variance"``, for each term and ``"residual"``, and of ``"icc"``: each
        term's fraction of their sum. That is the intraclass correlation of two rows that share
        only a level of this term; for two rows that share several, add them.

    Examples
    --------
    >>> from bayesreg import BayesianLinearRegression
    >>> from bayesreg.datasets import load_sleepstudy
    >>> from bayesreg.inspection import variance_components
    >>> model = BayesianLinearRegression(formula="Reaction ~ Days + (1 | Subject)", random_state=0)
    >>> variance_components(model.fit(load_sleepstudy())).mean("icc").round(1)
    array([0.6])
    """
    model, X = unwrap(model, X)
    if all(basis.predictor for basis in getattr(model, "_group_bases_", ())):
        raise ValueError(
            f"This {type(model).__name__} has no group term in its main predictor. "
            "Add one, as with formula='y ~ x + (1 | group)'."
        )
    if reason := _find_undefined_reason(model):
        raise ValueError(
            f"This {type(model).__name__} has {reason}, so no residual variance is defined on the "
            "scale of its linear predictor. `summary()` has the group terms' sds."
        )
    variances = (
        _compute_constant_variances(model)
        if X is None
        else _average_variances(model, X, sample_weight, row_inputs)
    )
    draws = np.stack(np.broadcast_arrays(*variances.values()), axis=-1)
    draws = model._split_chains(draws)
    return Posterior(
        {"variance": draws, "icc": draws[..., :-1] / draws.sum(axis=-1, keepdims=True)},
        {"variance": ("component",), "icc": ("term",)},
        {"component": list(variances), "term": list(variances)[:-1]},
    )


def _find_undefined_reason(model: Any) -> str | None:
    family = model._family_
    if has_unordered_classes(model):
        return "a predictor for each class"
    if len(family.predictor_names) > 1:
        return "a zero part"
    if family.link.latent_variance and family.term_parameters:
        return f"a `{family.term_parameters[0]}` under a link for probabilities"
    if family.link is not IDENTITY and model._varying_parameters_:
        return f"a predictor for `{model._varying_parameters_[0].name}`"
    return None


def _compute_constant_variances(model: Any) -> dict[str, Any]:
    family, bases = model._family_, [x for x in model._group_bases_ if not x.predictor]
    has_varying_noise = model._has_row_input_ or model._varying_parameters_
    has_constant_noise = family.link is IDENTITY and not has_varying_noise
    if any(x.slope_columns for x in bases) or not (
        has_constant_noise or family.link.latent_variance
    ):
        raise ValueError(
            "This model's variances differ between rows, because of slopes, a log link or varying "
            "noise. Pass the rows to average over: variance_components(model, X)."
        )
    variances = {
        x.name: x.covariance_factors[:, 0, 0] ** 2 * (x.level_variance or 1) for x in bases
    }
    if not has_constant_noise:
        return variances | {"residual": family.link.latent_variance}
    log_parameters = family.recover_auxiliary(model.posterior_)
    log_parameters = log_parameters.reshape(-1, log_parameters.shape[-1]).T[..., None]
    noise = family.build_distribution(0 * log_parameters[:1], log_parameters, np.ones((1, 1)))
    return variances | {"residual": noise.variance()[:, 0]}


def _average_variances(
    model: Any, X: Any, sample_weight: Any, row_inputs: dict[str, Any]
) -> dict[str, Any]:
    predictive = model._prepare_predictive(X, row_inputs | {"average_group": True})
    weights = model._read_normalized_weights(predictive, sample_weight)
    variances: dict[str, ndarray] = {
        group.name: predictive.sum_rows(group.compute_unseen_variance, weights)
        for group in predictive._main_groups
    }
    return variances | {"residual": predictive._compute_link_variance(weights)}
