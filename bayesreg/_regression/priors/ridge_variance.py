"""The default ridge's empirical Bayes variance t, under an inverse gamma prior of shape 1/2."""

import math
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

_LOG_GRID = np.arange(-8.0, 60.0, 0.125)


@dataclass(frozen=True)
class VarianceGrid:
    """The posterior of t on a grid: its log density is that of log t, up to the data's constant."""

    variances: ndarray
    log_density: ndarray

    def compute_quantile(self, probability: float) -> float:
        mass = np.exp(self.log_density - self.log_density.max())
        cumulative = np.cumsum(mass) - mass / 2
        return float(np.interp(probability * mass.sum(), cumulative, self.variances))


def tabulate_quadratic(
    curvature: ndarray, gradient: ndarray, prior_scale: float, max_variance: float
) -> VarianceGrid:
    """For the log-likelihood sum(gradient * u - curvature * u^2 / 2), with u ~ Normal(0, t)."""
    t = prior_scale * np.exp(_LOG_GRID[math.log(max_variance / prior_scale) >= _LOG_GRID])
    variance_ratio = 1 + t[:, None] * curvature
    # This differs from g^2 t / (1 + t h) by the constant g^2 / h, which avoids cancellation.
    fit_term = np.where(curvature > 0, -(gradient**2) / np.maximum(curvature, 1e-300), 0)
    log_likelihood = (fit_term / variance_ratio - np.log(variance_ratio)).sum(axis=1)
    return VarianceGrid(t, 0.5 * (log_likelihood - np.log(t) - prior_scale / t))


def tabulate_normal(
    curvature: ndarray, effects: ndarray, residual: float, df: float, prior_scale: float
) -> VarianceGrid:
    """For normal noise of unknown size.

    ``effects`` are y's coordinates along the directions with the squared singular values
    ``curvature``, and ``residual`` is the residual sum of squares, on ``df`` degrees of freedom in
    all. Given the ratio t / sigma^2, the best sigma has a closed form.
    """
    df = max(df, 1)
    ratio = prior_scale / max(residual + effects @ effects, prior_scale) * df * np.exp(_LOG_GRID)
    variance_ratio = 1 + ratio[:, None] * curvature
    noise = (residual + (1 / variance_ratio) @ effects**2 + prior_scale / ratio) / df
    deviance = df * np.log(noise) + np.log(variance_ratio).sum(axis=1) + np.log(ratio)
    return VarianceGrid(ratio * noise, -0.5 * deviance)
