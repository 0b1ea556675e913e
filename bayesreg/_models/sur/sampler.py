"""The Gibbs sampler for seemingly unrelated regressions, in whitened coordinates."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import CompiledChains, SamplerResult, sample_until_converged
from bayesreg._kernels.lapack import factorize_qr, invert_upper
from bayesreg._kernels.sur import SurChain
from bayesreg._models.multivariate import covariance
from bayesreg._models.multivariate.missing_patterns import MissingPatterns
from bayesreg._regression.predictor import PredictorSpec
from bayesreg._regression.priors.linear_prior import LinearPrior, build_linear_prior
from bayesreg.priors import WishartPrecision

MIN_RELATIVE_SD = 1e-10  # over the outcome's sd: the error scale of an exact fit
MAX_GRAM_ENTRIES = 2**23  # of all missingness patterns together
MAX_LEVERAGE = 4
MIN_RESIDUAL_DF = 3  # to estimate the error scale by least squares


@dataclass(frozen=True)
class SurModel:
    """The rows that have an observed outcome and a positive weight, and the priors."""

    X: ndarray
    Y: ndarray  # (row, outcome), with NaN
    weights: ndarray
    column_mask: ndarray  # (outcome, column)
    specs: list[PredictorSpec]
    cov_prior: WishartPrecision | None


@dataclass(frozen=True)
class Equation:
    """One regression, reparameterised around its own fit: coefficients = start + basis @ theta.

    The outcome becomes that fit's residual divided by ``sd``, so the Gram matrix keeps its
    precision for a near-exact fit, and theta is nearly standard normal for a collinear design.
    """

    start: ndarray
    basis: ndarray
    sd: float
    design: ndarray
    residuals: ndarray
    prior: LinearPrior  # on theta
    origin: tuple[float, ndarray] | None  # subtracted from y and X, if there is an intercept
    named_priors: dict[str, Any]

    @classmethod
    def from_data(
        cls, X: ndarray, y: ndarray, weights: ndarray, spec: PredictorSpec, context: SamplerContext
    ) -> Equation:
        observed = y == y
        index = slice(None) if observed.all() else observed
        data = X[index], y[index], weights[index]
        center = data[2] @ data[0] / data[2].sum() * spec.has_intercept
        prior, named_priors = build_linear_prior(spec, *data, center, context)
        if spec.has_intercept:
            origin, sd, y = (spec.shift, center), spec.prior_scale, y - spec.shift
            design = np.ones((len(y), 1 + X.shape[1]), order="F")
            np.subtract(X, center, out=design[:, 1:])
        else:
            origin, sd = None, math.hypot(spec.initial_intercepts[0], spec.prior_scale)
            design, prior = X, LinearPrior(prior.rows[:, 1:], prior.targets)
        size = design.shape[1]
        rows = np.empty((len(y), size + 1), order="F")
        rows[:, :size], rows[:, size] = design, y
        if (weights != 1).any():
            rows *= np.sqrt(weights)[:, None]
        upper, df = factorize_qr(rows[index]), data[2].sum() - size
        if df >= MIN_RESIDUAL_DF and len(upper) > size:
            sd = max(abs(upper[size, size]) / np.sqrt(df), MIN_RELATIVE_SD * sd)
        factor = factorize_qr(np.vstack([upper / sd, np.column_stack([prior.rows, prior.targets])]))
        basis = invert_upper(factor[:size, :size])
        start = basis @ factor[:size, size]
        theta_prior = LinearPrior(prior.rows @ basis, prior.targets - prior.rows @ start)
        residuals = (y - design @ start) / sd
        design = design @ (basis / sd)
        # Where y is missing, the design does not affect the posterior; high leverage slows mixing.
        leverage = np.square(design[~observed]).sum(axis=1, keepdims=True)
        design[~observed] /= np.sqrt(np.maximum(leverage / MAX_LEVERAGE, 1))
        return cls(start, basis, sd, design, residuals, theta_prior, origin, named_priors)

    def split_draws(self, draws: ndarray) -> tuple[ndarray | float, ndarray]:
        """Return the intercept and the coefficients, from draws on the centred design."""
        if self.origin is None:
            return 0.0, draws
        return draws @ np.append(1, -self.origin[1]) + self.origin[0], draws[..., 1:]


def sample_sur(
    model: SurModel, targets: list[Any], context: SamplerContext
) -> tuple[dict[str, ndarray], SamplerResult, dict[str, Any]]:
    """Return the draws by name, the sampler's result, and the priors by argument and target."""
    X, mask, weights, cov_prior = model.X, model.column_mask, model.weights, model.cov_prior
    equations: list[Equation] = []
    priors: dict[str, Any] = {}
    for target, columns, y, spec in zip(targets, mask, model.Y.T, model.specs, strict=True):
        equations.append(Equation.from_data(X[:, columns], y, weights, spec, context))
        for name, prior in equations[-1].named_priors.items():
            priors.setdefault(name, {})[target] = prior
    sd = np.array([equation.sd for equation in equations])
    if cov_prior is None:
        residuals = np.column_stack([equation.residuals for equation in equations])
        columns = X[:, mask.any(axis=0)]
        design = np.column_stack([np.ones(len(X)), columns - columns[0]])
        pilot_cov = covariance.estimate_pilot_covariance(residuals, design, weights)[1]
        cov_prior = covariance.build_default_cov_prior(pilot_cov, sd)
    wishart = covariance.standardize_wishart_prior(cov_prior, sd, "cov_prior")
    result = _run_chains(equations, weights, wishart, context)

    shape, states = result.draws.shape[:2], result.draws
    intercept, coef = np.zeros((*shape, len(mask))), np.zeros((*shape, *mask.shape))
    for k, equation in enumerate(equations):
        draws, states = np.split(states, [len(equation.start)], axis=2)
        intercept[..., k], coef[:, :, k, mask[k]] = equation.split_draws(draws + equation.start)
    named_draws = {"intercept": intercept, "coef": coef, "cov": covariance.unpack_cov(states, sd)}
    return named_draws, result, priors | {"cov_prior": cov_prior}


def _run_chains(
    equations: list[Equation],
    weights: ndarray,
    wishart: tuple[float, ndarray],
    context: SamplerContext,
) -> SamplerResult:
    """Draw each equation's coefficients minus ``start``, then the packed, scaled covariance."""
    bounds = np.cumsum([0] + [len(equation.start) for equation in equations], dtype=np.intp)
    slices = [slice(*ends) for ends in itertools.pairwise(bounds)]
    size, n_equations = int(bounds[-1]), len(equations)
    values = np.empty((len(equations[0].residuals), size + n_equations), order="F")
    precision, natural_mean = np.zeros((size, size)), np.empty(size)
    for k, (index, equation) in enumerate(zip(slices, equations, strict=True)):
        values[:, index], values[:, size + k] = equation.design, equation.residuals
        precision[index, index] = equation.prior.rows.T @ equation.prior.rows
        natural_mean[index] = equation.prior.targets @ equation.prior.rows
    patterns = MissingPatterns.from_rows(values, n_equations, weights)
    # Collapsing the missing outcomes mixes far better, but reads one Gram matrix per pattern.
    cost, sweep_cost = len(patterns.residual_df) * size**2, 8 * patterns.rows.size + size**3
    is_collapsed = 0 < cost <= min(sweep_cost, MAX_GRAM_ENTRIES)
    grams = patterns.compute_pattern_grams() if is_collapsed else None
    priors, start = (precision, natural_mean, *wishart), (np.zeros(size), np.eye(n_equations))
    chains = [SurChain(rng, patterns, grams, bounds, *priors, *start) for rng in context.chain_rngs]

    def transform_draws(states: ndarray) -> ndarray:
        flat = states.reshape(-1, states.shape[2])
        for index, equation in zip(slices, equations, strict=True):
            flat[:, index] = flat[:, index] @ equation.basis.T
        return states

    sampler = CompiledChains(chains, context, warm_up=50)
    return sample_until_converged(sampler, context, transform_draws)
