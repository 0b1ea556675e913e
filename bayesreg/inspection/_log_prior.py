"""A fitted regression's top-level log prior under each draw, up to a constant, from ``priors_``."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import linalg, stats

from bayesreg._analysis.posterior import Posterior
from bayesreg._regression.priors.named import list_entries
from bayesreg.priors import (
    LKJ,
    GammaPrecision,
    HalfCauchy,
    Horseshoe,
    LearnedRidge,
    MultivariateNormal,
)

# By class name, of the values and the prior's arguments. Bounds only change the constant.
LOG_DENSITIES: dict[str, Callable[..., ndarray]] = {
    "Normal": stats.norm.logpdf,
    "TruncatedNormal": lambda x, loc, scale, **bounds: stats.norm.logpdf(x, loc, scale),
    "HalfNormal": stats.norm.logpdf,
    "Laplace": stats.laplace.logpdf,
    "StudentT": stats.t.logpdf,
    "HalfStudentT": stats.t.logpdf,
    "HalfCauchy": stats.cauchy.logpdf,
    "Exponential": stats.expon.logpdf,
    "Gamma": lambda x, shape, rate: stats.gamma.logpdf(x * rate, shape),
    "GammaPrecision": lambda x, shape, rate: stats.gamma.logpdf(rate / x**2, shape),
    "Beta": stats.beta.logpdf,
}


def compute_log_prior(model: Any) -> ndarray:
    posterior, priors = model.posterior_, model.priors_
    total = np.zeros(math.prod(posterior.shape))
    centered_values = _list_centered_values(model)
    for argument, prior in priors.items():
        name = argument.removesuffix("_prior")
        if name == argument or prior is None:
            continue
        if isinstance(prior, Horseshoe | LearnedRidge):
            total += _evaluate_shrinkage(prior, posterior, name.removesuffix("coef"))
        elif isinstance(prior, dict):
            total += _evaluate_by_name(name, posterior, priors)
        elif name in centered_values:
            total += _evaluate(prior, centered_values[name], argument)
        elif name.endswith(("intercept", "coef")):
            total += _evaluate_coefficients(prior, name, posterior, priors)
        elif name in posterior:
            offset = 1 if name == "power" else 0  # a Tweedie's prior is on power - 1
            total += _evaluate(prior, posterior.stacked(name) - offset, argument)
        else:
            raise _build_unsupported_error(prior, argument)
    return total


def _evaluate(prior: Any, values: ndarray, argument: str) -> ndarray:
    """Sum over the entries of ``values`` (draw, ...)."""
    if isinstance(prior, LKJ):
        return (prior.concentration - 1) * np.linalg.slogdet(values).logabsdet
    if isinstance(prior, MultivariateNormal):
        cov = np.asarray(prior.cov, float)
        cov = cov if cov.ndim == 2 else np.diag(np.broadcast_to(cov, values.shape[-1]))
        sd = np.sqrt(cov.diagonal())
        z = (values - np.asarray(prior.mean)) / sd
        terms = -0.5 * z * (z @ linalg.pinvh(cov / sd / sd[:, None]))
    elif function := LOG_DENSITIES.get(type(prior).__name__):
        terms = function(values, **{key: np.asarray(x, float) for key, x in vars(prior).items()})
    else:
        raise _build_unsupported_error(prior, argument)
    return terms.reshape(len(values), -1).sum(axis=1)


def _evaluate_coefficients(prior: Any, name: str, posterior: Posterior, priors: Any) -> ndarray:
    prefix, values = name.removesuffix("intercept").removesuffix("coef"), posterior.stacked(name)
    has_classes, is_intercept = "class" in posterior.dims[name], name.endswith("intercept")
    if not values.size or (is_intercept and has_classes and f"{name}_at" in priors):
        return np.zeros(len(values))  # the classes' default intercepts are centred on the data
    if f"{name}_at" in priors:
        values = values + posterior.stacked(f"{prefix}coef") @ priors[f"{name}_at"]
    if has_classes and not is_intercept and f"{prefix}ridge_weight" in priors:
        # Contrasts with a correlation of 1/2 are differences of independent effects.
        values = math.sqrt(2) * (values - values.mean(axis=1, keepdims=True))
    elif has_classes:  # the reference class has no prior
        values = values[:, values.reshape(*values.shape[:2], -1).any(axis=(0, 2))]
    return _evaluate(prior, values, f"{name}_prior")


def _evaluate_by_name(name: str, posterior: Posterior, priors: Any) -> ndarray:
    prefix, dims = name.removesuffix("coef"), {name: posterior.dims[name]}
    total, names = np.zeros(math.prod(posterior.shape)), posterior.coords[f"{prefix}feature"]
    for indices, prior, is_default in list_entries(priors, prefix, names):
        part = Posterior({name: posterior[name][..., indices]}, dims)
        total += _evaluate_coefficients(prior, name, part, priors if is_default else {})
    return total


def _evaluate_shrinkage(prior: Any, posterior: Posterior, prefix: str) -> ndarray:
    scales, argument = posterior.stacked(f"{prefix}global_scale"), f"{prefix}coef_prior"
    if isinstance(prior, LearnedRidge):
        return _evaluate(prior.scale_prior, scales, argument)
    total = _evaluate(HalfCauchy(1.0 if np.ndim(prior.scale) else prior.scale), scales, argument)
    if f"{prefix}slab_scale" in posterior:
        shape, scale = prior.slab_df / 2, 1.0 if np.ndim(prior.slab_scale) else prior.slab_scale
        slab_prior = GammaPrecision(shape, shape * scale**2)
        total += _evaluate(slab_prior, posterior.stacked(f"{prefix}slab_scale"), argument)
    return total


def _list_centered_values(model: Any) -> dict[str, ndarray]:
    """The parameters whose priors hold at other values of the columns than zero, at those."""
    values, posterior = {}, model.posterior_
    for each in model._varying_parameters_:
        change = (
            posterior.stacked(f"{each.prefix}coef") @ model.priors_[f"{each.prefix}intercept_at"]
        )
        values[each.name] = np.exp(posterior.stacked(f"{each.name}_intercept") + change)
    for basis in model._group_bases_:
        factors = basis.covariance_factors.copy()
        if (
            basis.has_intercept
            and (point := model.priors_.get(f"{basis.name}_effect_at")) is not None
        ):
            factors[:, 0] += point @ factors[:, 1:]
        sd = np.linalg.norm(factors, axis=2)
        directions = factors / sd[..., None]
        values |= {f"{basis.name}_sd": sd, f"{basis.name}_corr": directions @ directions.mT}
    return values


def _build_unsupported_error(prior: Any, argument: str) -> TypeError:
    return TypeError(
        f"`prior_sensitivity` can't evaluate `{argument}`={prior!r}. Refit the model under other "
        "priors, and compare the fits with `summarize_models`."
    )
