"""Converts between the priors on ``ar`` and ``coef`` and the joint prior of the lag regression."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy import ndarray
from scipy.linalg import block_diag

from bayesreg._inference.context import SamplerContext
from bayesreg._regression.data import Chunks, RegressionData
from bayesreg._regression.model import RegressionModel
from bayesreg._regression.predictor import Predictor
from bayesreg._regression.priors.search import fit_linear_variance
from bayesreg.priors import GaussianPrior, MultivariateNormal, Normal

# By argument name: the prior, or None for the default, and its columns in the regression.
type PriorBlocks = Mapping[str, tuple[GaussianPrior | None, range]]


def resolve_priors(regression: RegressionModel, context: SamplerContext) -> dict[str, Any]:
    """Return the priors on the regression's intercept and coefficients, defaults included."""
    (spec,), data = regression.predictors, cast(RegressionData, regression.data)
    chunks = Chunks.split(replace(data, y=data.y - spec.shift), context)
    predictor = Predictor(spec, chunks, with_y=True)
    fit_linear_variance(predictor)
    return predictor.describe_priors()


def apply_priors(
    regression: RegressionModel, blocks: PriorBlocks, context: SamplerContext
) -> RegressionModel:
    """Return ``regression`` under the user's priors. Another block keeps its default marginal."""
    priors: dict[str, Any] = {name: prior for name, (prior, _) in blocks.items()}
    if all(prior is None for prior in priors.values()):
        return regression
    if any(prior is None for prior in priors.values()):
        priors = split_prior(resolve_priors(regression, context)["coef_prior"], blocks)
    parts = [priors[name]._get_mean_and_factor(len(blocks[name][1]), name) for name in blocks]
    means, factors = zip(*parts, strict=True)
    joint: GaussianPrior
    if all(factor.ndim == 1 for factor in factors):
        joint = Normal(np.concatenate(means), np.concatenate(factors))
    else:
        factor = block_diag(*map(as_matrix, factors))
        joint = MultivariateNormal(np.concatenate(means), factor @ factor.T)
    return replace(regression, predictors=[replace(regression.predictors[0], coef_prior=joint)])


def split_prior(joint: Any, blocks: PriorBlocks) -> dict[str, GaussianPrior]:
    """Return each block's own prior, or else its marginal of ``joint``."""
    priors = {}
    for name, (prior, columns) in blocks.items():
        if prior is not None:
            priors[name] = prior
        elif isinstance(joint, Normal):
            priors[name] = Normal(0.0, np.asarray(joint.scale)[columns])
        else:
            mean = joint.mean[columns] if np.ndim(joint.mean) else joint.mean
            priors[name] = MultivariateNormal(mean, joint.cov[np.ix_(columns, columns)])
    return priors


def as_matrix(factor: ndarray) -> ndarray:
    return np.diag(factor) if factor.ndim == 1 else factor
