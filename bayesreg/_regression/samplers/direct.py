"""Direct draws for the linear model.

In the basis that diagonalises both the prior and the data, sigma has a one-dimensional marginal,
and the coefficients are independent given it.
"""

import math
from dataclasses import replace

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.density import Density
from bayesreg._inference.univariate import sample_univariate
from bayesreg._kernels.scale_prior import compute_log_priors
from bayesreg._kernels.simd import linear, variates
from bayesreg._regression.auxiliary import stack_prior_coefficients
from bayesreg._regression.basis import compute_graded_svd, invert_scaled
from bayesreg._regression.model import WorkingDraws, WorkingModel
from bayesreg._regression.predictor import Predictor
from bayesreg._regression.priors.search import fit_linear_variance


class SigmaMarginal(Density):
    """The density of log sigma, where effects[j] ~ Normal(0, sigma^2 + singular[j]^2)."""

    def __init__(
        self, singular: ndarray, effects: ndarray, residual: float, n: float, scale_priors: ndarray
    ) -> None:
        self.singular, self.effects, self.residual = singular, effects, residual
        self.scale_priors, self.residual_df = scale_priors, n - len(singular)
        variance = (residual + 2 * scale_priors[0, 3]) / max(self.residual_df, 1)
        super().__init__(np.array([0.5 * math.log(variance + 1e-250)]), (2 * n + 1) ** -0.5)

    def compute_log_densities(self, points: ndarray) -> ndarray:
        log_sigma = np.minimum(np.maximum(points[:, 0], -300), 300)
        variance = np.exp(2 * log_sigma)
        with np.errstate(over="ignore"):
            deviance = linear.compute_deviance(self.singular, self.effects, variance)
            deviance += self.residual / variance
        log_prior = compute_log_priors(self.scale_priors, points)
        return log_prior - self.residual_df * points[:, 0] - 0.5 * deviance


def diagonalize(predictor: Predictor) -> tuple[ndarray, ndarray, ndarray, ndarray]:
    """Origin, axes, singular values and effects, after fitting a default prior's variance.

    With coef = origin + axes @ u, u is standard normal under the prior, and the data observe
    effects = singular * u + noise. ``predictor`` was built ``with_y``.
    """
    fit_linear_variance(predictor)
    factor, shift = predictor.build_prior()
    d, upper, unwhitening = predictor.dim, predictor.qr_factor, invert_scaled(factor)
    origin = unwhitening @ shift
    left, singular, right = compute_graded_svd(upper[:d, :d] @ unwhitening)
    # Rounding picks each axis's sign, and any rotation among the equal singular values of a
    # g-prior. That would change the draws, so align the axes with an arbitrary fixed matrix.
    axes, reference = unwhitening @ right, np.sqrt(np.arange(2, d + 2))
    signs = np.copysign(1.0, reference @ axes)
    left, axes = left * signs, axes * signs
    median = np.sort(singular)[d // 2]
    if (count := np.count_nonzero(is_tied := np.abs(singular - median) < 1e-9 * median)) > 1:
        q, r = np.linalg.qr(axes[:, is_tied].T @ np.cos(np.outer(reference, np.arange(count) * d)))
        rotation = q * np.copysign(1.0, r.diagonal())
        for matrix in (left, axes):
            matrix[:, is_tied] = matrix[:, is_tied] @ rotation
    return origin, axes, singular, (upper[:d, d] - upper[:d, :d] @ origin) @ left


def supports(model: WorkingModel) -> bool:
    return model.family.is_gaussian and not model.has_penalties


def sample(model: WorkingModel, context: SamplerContext) -> WorkingDraws:
    (predictor,), sigma_prior = model.predictors, stack_prior_coefficients(model.auxiliary)
    origin, axes, singular, effects = diagonalize(predictor)
    d, n = predictor.dim, predictor.statistics.observation_count
    marginal = SigmaMarginal(singular, effects, predictor.qr_factor[d, d] ** 2, n, sigma_prior)
    result = sample_univariate(marginal, context)
    # One product then gives whole rows: NumPy is slow to fill in a few columns.
    draws, transform = np.empty((*result.draws.shape[:2], d + 1)), np.zeros((d + 1, d + 1))
    transform[:d, :d], transform[d, :d] = axes.T, origin
    for rng, log_sigma, out in zip(context.chain_rngs, result.draws[..., 0], draws, strict=True):
        u = variates.draw_standard_normal(rng, len(log_sigma), d + 1)
        linear.draw_given_sigma(u, singular, effects, np.exp(log_sigma))
        u[:, d] = 1
        np.matmul(u, transform, out=out)
        out[:, d] = log_sigma
    return WorkingDraws(replace(result, draws=draws, info=result.info | {"route": "direct"}))
