"""The note that single coefficients depend on the default prior."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._analysis.posterior import Posterior

# Of a coefficient's posterior variance to its prior's, above which it depends on the prior.
MAX_VARIANCE_RATIO, MAX_RIDGE_VARIANCE_RATIO = 0.25, 0.02
MAX_LISTED_NAMES = 5


def describe_prior_dependence(posterior: Posterior, priors: Mapping[str, Any]) -> list[str]:
    """Return the note, or none if the data identify every coefficient with a default prior."""
    names = []
    for name, prefix in {"coef": "", "zero_coef": "zero_", "ar": ""}.items():
        weights = priors.get(f"{prefix}ridge_weight")
        if weights is None or name not in posterior:
            continue
        draws, prior = posterior.stacked(name), priors[f"{name}_prior"]
        labels, separating = posterior.coords[posterior.dims[name][-1]], f"{prefix}separating"
        if isinstance(prior, dict) and not isinstance(weights, dict):  # by name, the default last
            own_labels, prior = list(prior.items())[-1]
            draws, labels = draws[..., np.isin(labels, own_labels)], own_labels
        ratios = _compute_variance_ratios(draws, prior)
        is_ridge = any(weights.values()) if isinstance(weights, dict) else weights > 0
        if is_ridge and ratios.max(initial=0) > MAX_RIDGE_VARIANCE_RATIO:
            return [
                "The data hold too little information for this many columns, so the default prior "
                "shrinks like a ridge. Predictions gain, but single coefficients depend on the "
                "prior."
            ]
        for label, ratio in zip(labels, ratios, strict=True):
            if ratio > MAX_VARIANCE_RATIO or label in priors.get(separating, ()):
                names.append(f"{name}[{label}]")
    listed = ", ".join(names[:MAX_LISTED_NAMES]) + ", ..." * (len(names) > MAX_LISTED_NAMES)
    note = f"The data do not bound these coefficients, so they depend on the prior: {listed}."
    return [note] if names else []


def _compute_variance_ratios(draws: ndarray, prior: Any) -> ndarray:
    """Each column's largest ratio. SUR has a prior for each outcome, on its equation's columns."""
    ratios = np.atleast_2d(draws.var(axis=0))
    priors = prior.values() if isinstance(prior, dict) else [prior] * len(ratios)
    for row, each in zip(ratios, priors, strict=True):
        if row.any():
            row[row > 0] /= each.cov.diagonal() if hasattr(each, "cov") else np.square(each.scale)
    return ratios.max(axis=0)
