"""The table that selects a regression's sampler."""

from collections.abc import Callable
from typing import NamedTuple

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.selection import sample_density
from bayesreg._regression.model import WorkingDraws, WorkingModel
from bayesreg._regression.priors.search import find_posterior
from bayesreg._regression.samplers import (
    direct,
    group_marginal,
    noncentered,
    shrinkage,
)
from bayesreg._regression.samplers.transport import adapter as transport


class RegressionSampler(NamedTuple):
    supports: Callable[[WorkingModel], bool]
    sample: Callable[[WorkingModel, SamplerContext], WorkingDraws]


def _sample_normal_priors(model: WorkingModel, context: SamplerContext) -> WorkingDraws:
    density, mode = find_posterior(model.likelihood, model.predictors, model.auxiliary)
    return WorkingDraws(sample_density(density, context, mode=mode))


# The first that supports a model runs. The last takes every model that has groups or smooths.
SAMPLERS = {
    "constrained": RegressionSampler(lambda model: model.has_constraints, transport.sample),
    "group_marginal": RegressionSampler(group_marginal.supports, group_marginal.sample),
    "shrinkage": RegressionSampler(shrinkage.supports, shrinkage.sample),
    "direct": RegressionSampler(direct.supports, direct.sample),
    "noncentered": RegressionSampler(noncentered.supports, noncentered.sample),
    "density": RegressionSampler(lambda model: not model.has_penalties, _sample_normal_priors),
    "transport": RegressionSampler(lambda model: True, transport.sample),
}


def select_sampler(model: WorkingModel) -> RegressionSampler:
    return next(sampler for sampler in SAMPLERS.values() if sampler.supports(model))
