"""Families with a noise scale, such as the Student t, with about as many coefficients as rows.

There the data allow an exact fit, and sigma and the coefficients form a funnel that stalls NUTS.
A non-centred parameterisation, by the linear model's conditional mean and sd, removes it.
"""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.density import CompiledDensity
from bayesreg._inference.selection import sample_density
from bayesreg._kernels.noncentered import NonCenteredTarget
from bayesreg._regression.auxiliary import stack_prior_coefficients
from bayesreg._regression.basis import compute_triangular_factor
from bayesreg._regression.data import RegressionData
from bayesreg._regression.links import IDENTITY, Link
from bayesreg._regression.model import WorkingDraws, WorkingModel
from bayesreg._regression.posterior import RegressionDensity
from bayesreg._regression.predictor import Predictor
from bayesreg._regression.priors.default import DefaultPrior
from bayesreg._regression.samplers.direct import diagonalize


def supports(model: WorkingModel) -> bool:
    statistics, dim = model.predictors[0].statistics, model.predictors[0].dim
    is_saturated = min(statistics.observation_count, statistics.row_count) < 1.5 * dim + 3
    return bool(model.family.noise_power) and is_saturated and not model.has_penalties


class NonCenteredDensity(CompiledDensity):
    has_gradient = True

    def __init__(self, inner: RegressionDensity, diagonalization: tuple[ndarray, ...]) -> None:
        super().__init__(inner.start)
        self._inner, self._diagonalization = inner, diagonalization

    def build_target(self) -> NonCenteredTarget:
        power = self._inner.likelihood.family.noise_power
        origin, axes, singular, effects = self._diagonalization
        return NonCenteredTarget(self._inner.build_target(), origin, axes, singular, effects, power)


def _linearize_outcome(predictor: Predictor, link: Link) -> None:
    """Give ``predictor`` the triangular factor and the g-prior of a linear model for link(y)."""
    chunks = predictor.chunks.derive(_apply_link, link)
    predictor.qr_factor = compute_triangular_factor(chunks, True)[0]
    if isinstance(predictor.prior, DefaultPrior) and predictor.prior.spectrum is not None:
        centered = predictor.qr_factor[int(predictor.basis.has_intercept) :, -1]
        predictor.prior.set_g_prior(centered @ centered / predictor.statistics.observation_count)


def _apply_link(data: RegressionData, link: Link) -> RegressionData:
    return replace(data, y=link.function(data.y))


def sample(model: WorkingModel, context: SamplerContext) -> WorkingDraws:
    likelihood, (predictor,), auxiliary = model.likelihood, model.predictors, model.auxiliary
    if model.family.link is not IDENTITY:
        _linearize_outcome(predictor, model.family.link)
    diagonalization = diagonalize(predictor)
    start = np.append(np.zeros(predictor.dim), np.log([x.start for x in auxiliary]))
    inner = RegressionDensity(likelihood, [predictor], stack_prior_coefficients(auxiliary), start)
    density = NonCenteredDensity(inner, diagonalization)

    def transform_draws(states: ndarray) -> ndarray:
        centered = density.build_target().to_centered(states.reshape(-1, len(start)))
        return centered.reshape(states.shape)

    return WorkingDraws(sample_density(density, context, transform_draws))
