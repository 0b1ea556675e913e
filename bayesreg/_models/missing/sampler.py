"""The Gibbs sampler for a linear regression on incomplete columns."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import CompiledChains, SamplerResult, sample_until_converged
from bayesreg._kernels.missing_data import MissingDataChain
from bayesreg._models.missing.coding import find_reference_swaps
from bayesreg._models.missing.collinearity import project_imputed_values
from bayesreg._models.missing.covariates import CovariateBasis, compute_location_scale
from bayesreg._models.multivariate import covariance
from bayesreg._models.multivariate.missing_patterns import MissingPatterns
from bayesreg._regression.auxiliary import compute_sigma_floor, stack_prior_coefficients
from bayesreg._regression.model import RegressionModel
from bayesreg._regression.priors.linear_prior import LinearPrior, build_linear_prior
from bayesreg.priors import WishartPrecision

MIN_COMPLETE_ROWS = 10  # per coefficient, to set the default prior without imputation
SIGMA_RESOLUTION = 3e-7  # the minimum sigma, over y's sd, that a Gram matrix resolves


@dataclass(frozen=True)
class MissingDataModel:
    """The rows of positive weight, with NaN, and the regression on those that have an outcome."""

    X: Any
    y: ndarray
    weights: ndarray
    incomplete: ndarray  # a mask of the columns
    center: ndarray
    regression: RegressionModel
    covariate_prior: WishartPrecision | None


def sample_missing_data(
    model: MissingDataModel, context: SamplerContext
) -> tuple[dict[str, ndarray], tuple[ndarray, ndarray], SamplerResult, dict[str, Any]]:
    """Return the draws by name, those of the covariate model, the sampler's result and priors."""
    X, weights, p = model.X, model.weights, len(model.center)
    (spec,), (sigma,) = model.regression.predictors, model.regression.auxiliary
    swaps = find_reference_swaps(X, weights, spec.blocks)
    covariates = CovariateBasis.from_data(X, model.incomplete, weights, swaps)
    prior, priors = _build_coef_prior(model, covariates, context)
    order, y_mean = np.argsort(model.incomplete, kind="stable"), spec.initial_intercepts[0]
    targets = prior.targets - prior.rows[:, 0] * (y_mean - spec.shift)
    prior = LinearPrior(prior.rows[:, np.append(0, 1 + order)], targets)
    cov_prior = model.covariate_prior or covariates.default_prior
    wishart = covariance.standardize_wishart_prior(cov_prior, covariates.sd, "covariate_prior")
    resolution = SIGMA_RESOLUTION * math.sqrt(weights @ (model.y == model.y))
    floor = compute_sigma_floor(y_mean, spec.prior_scale, resolution)
    sigma_prior = stack_prior_coefficients([replace(sigma, floor=floor)])[0]
    origin = np.append(1, -model.center[order])  # X = 0, as a row of the centred design
    result = _run_chains(model, covariates, prior, origin, (sigma_prior, *wishart), context)

    intercept = result.draws[..., : p + 1] @ origin + y_mean
    draws = {
        "intercept": intercept if spec.has_intercept else np.zeros_like(intercept),
        "coef": result.draws.take(1 + order.argsort(), axis=2),
        "sigma": result.draws[..., p + 1].copy(),
    }
    priors |= {"sigma_prior": sigma.prior, "covariate_prior": cov_prior}
    return draws, covariates.unpack_draws(result.draws[..., p + 2 :]), result, priors


def _build_coef_prior(
    model: MissingDataModel, covariates: CovariateBasis, context: SamplerContext
) -> tuple[LinearPrior, dict[str, Any]]:
    """Return a linear model's prior for the complete rows or, if those are few, imputed rows."""
    X, y, weights, spec = model.X, model.y, model.weights, model.regression.predictors[0]
    missing = np.isnan(X)
    rows = (y == y) & ~missing.any(axis=1)
    if weights @ rows < MIN_COMPLETE_ROWS * (X.shape[1] + 1):
        imputed, scales = X.copy(), compute_location_scale(X, weights)[1]
        imputed[:, model.incomplete] = covariates.impute_means() + model.center[model.incomplete]
        X, rows = np.where(missing, imputed, X), y == y
        spec = replace(spec, eps=np.maximum(spec.eps, project_imputed_values(X, missing, scales)))
    return build_linear_prior(spec, X[rows], y[rows], weights[rows], model.center, context)


def _run_chains(
    model: MissingDataModel,
    covariates: CovariateBasis,
    prior: LinearPrior,
    origin: ndarray,
    scale_priors: tuple[ndarray, float, ndarray],
    context: SamplerContext,
) -> SamplerResult:
    """Draw the coefficients on (1, complete, incomplete), sigma, and the covariate model."""
    (size, n_incomplete), spec = covariates.pilot.shape, model.regression.predictors[0]
    y_mean, observed = spec.initial_intercepts[0], model.y == model.y
    values = np.column_stack([np.where(observed, model.y - y_mean, 0), covariates.z, covariates.x])
    labelled, unlabelled = (
        MissingPatterns.from_rows(values[rows], n_incomplete, model.weights[rows])
        for rows in (observed, ~observed)
    )
    transform, n_coef = covariates.build_coef_transform(), size + n_incomplete
    rows = prior.rows @ transform
    # Without an intercept, the chain keeps constraint @ (1, coefficients) at zero.
    constraint = None if spec.has_intercept else np.append(y_mean, origin @ transform)
    priors = (rows.T @ rows, prior.targets @ rows, constraint, *scale_priors)
    precision = covariance.invert_positive_definite(covariates.cov)
    start = (np.zeros(n_coef), spec.prior_scale, np.zeros((n_incomplete, size)), precision)
    arguments = (labelled, unlabelled, *priors, *start)
    chains = [MissingDataChain(rng, *arguments) for rng in context.chain_rngs]

    def transform_draws(states: ndarray) -> ndarray:
        flat = states.reshape(-1, states.shape[2])
        flat[:, :n_coef] = flat[:, :n_coef] @ transform.T
        return states

    # In the covariate model, each column's mean and variance mix slowest.
    indices, first = np.arange(n_incomplete), n_coef + 1
    variances = first + covariates.pilot.size + indices * (indices + 3) // 2

    def select_monitored(draws: ndarray) -> ndarray:
        coef = draws[..., first : first + covariates.pilot.size]
        means = coef.reshape(-1, size) @ covariates.basis[0]
        parts = [draws[..., :first], means.reshape(*draws.shape[:2], -1), draws[..., variances]]
        return np.concatenate(parts, axis=2)

    sampler = CompiledChains(chains, context, warm_up=50)
    return sample_until_converged(sampler, context, transform_draws, select_monitored)
