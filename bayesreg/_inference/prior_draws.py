"""Independent draws from the prior classes."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator
lazy from scipy import stats

from bayesreg import priors

TINY = 1e-300  # replaces a gamma variate that underflows


def draw_values(prior: Any, rng: Generator, shape: Any) -> ndarray:
    """Return ``shape`` (draw, ..., entry) from a validated prior whose defaults are resolved."""
    match prior:
        case priors.MultivariateNormal(mean, cov):
            factor = _compute_square_root(np.asarray(cov, float), shape[-1])
            return np.asarray(mean, float) + rng.standard_normal(shape) @ factor.T
        case priors.Normal(loc, scale):
            return rng.normal(np.asarray(loc), np.asarray(scale), shape)
        case priors.TruncatedNormal():
            loc, scale, lower, upper = prior._get_parameters(shape[-1], "prior")
            limits = (lower - loc) / scale, (upper - loc) / scale
            values = stats.truncnorm.rvs(*limits, loc, scale, size=shape, random_state=rng)
            return values.clip(lower, upper)
        case priors.Laplace(loc, scale):
            return rng.laplace(np.asarray(loc), np.asarray(scale), shape)
        case priors.StudentT(df, loc, scale):
            return np.asarray(loc) + np.asarray(scale) * rng.standard_t(np.asarray(df), shape)
        case priors.Horseshoe() | priors.LearnedRidge():
            return _draw_sds(prior, rng, shape) * rng.standard_normal(shape)
        case priors.HalfNormal(scale):
            return np.abs(rng.normal(0, np.asarray(scale), shape))
        case priors.HalfCauchy(scale):
            return np.asarray(scale) * np.abs(rng.standard_cauchy(shape))
        case priors.HalfStudentT(df, scale):
            return np.asarray(scale) * np.abs(rng.standard_t(np.asarray(df), shape))
        case priors.Exponential(scale):
            return rng.exponential(np.asarray(scale), shape)
        case priors.Gamma(concentration, rate):
            return (rng.standard_gamma(np.asarray(concentration), shape) + TINY) / np.asarray(rate)
        case priors.GammaPrecision(concentration, rate):
            return draw_values(priors.Gamma(concentration, rate), rng, shape) ** -0.5
        case priors.Beta(a, b):
            return rng.beta(a, b, shape)
    raise TypeError(f"`sample_prior_predictive` can't draw from the prior {prior!r}.")


def _compute_square_root(cov: ndarray, size: int) -> ndarray:
    """A default prior's covariance can be too ill-conditioned for a Cholesky factor."""
    if cov.ndim < 2:
        return np.diag(np.broadcast_to(np.sqrt(cov), size))
    sd = np.sqrt(cov.diagonal())
    variances, axes = np.linalg.eigh(cov / sd / sd[:, None])
    return sd[:, None] * axes * np.sqrt(np.maximum(variances, 0))


def _draw_sds(prior: Any, rng: Generator, shape: tuple[int, ...]) -> ndarray:
    """The sds of a shrinkage prior. All entries of a draw share its global and slab scales."""
    form, shared = prior._build_mixture(shape[-1], "prior"), (shape[0], *[1] * (len(shape) - 1))
    if isinstance(prior, priors.LearnedRidge):
        return form.column_scale * draw_values(prior.scale_prior, rng, shared)
    sds = form.column_scale * np.abs(rng.standard_cauchy(shared) * rng.standard_cauchy(shape))
    slab = form.slab
    if form.slab_prior is not None:
        half_df = prior.slab_df / 2
        slab = slab * draw_values(priors.GammaPrecision(half_df, half_df), rng, shared)
    return sds / np.hypot(1, sds / slab)


def draw_correlation_factors(prior: priors.LKJ, rng: Generator, count: int, size: int) -> ndarray:
    """Return Cholesky factors (count, size, size), from independent partial correlations."""
    factors, remainders = np.zeros((count, size, size)), np.ones((count, size))
    for j in range(size):
        shape = prior.concentration + (size - 2 - j) / 2
        below = slice(j + 1, None)
        partial = 2 * rng.beta(shape, shape, (count, size - 1 - j)) - 1 if j < size - 1 else 0.0
        factors[:, j, j], factors[:, below, j] = remainders[:, j], remainders[:, below] * partial
        remainders[:, below] *= np.sqrt(1 - np.square(partial))
    return factors


def draw_covariances(
    prior: priors.WishartPrecision, rng: Generator, count: int, size: int
) -> ndarray:
    df, factor = prior._get_df_and_factor(size, "prior")
    inverse = np.linalg.inv(factor)
    draws = stats.invwishart.rvs(df, np.eye(size), count, rng).reshape(count, size, size)
    return inverse.T @ draws @ inverse
