"""The samplers for a series with missing values, in standardized units.

Their draws hold the coefficients of the lags, those of X, and log sigma.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import ndarray
from scipy.linalg import solve_triangular

from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import CompiledChains, SamplerResult, sample_until_converged
from bayesreg._inference.density import Density
from bayesreg._inference.independence import IndependenceMetropolis, compute_log_weights
from bayesreg._inference.proposals import StudentProposal
from bayesreg._inference.selection import GOOD_EFFICIENCY, PILOT_SIZE
from bayesreg._kernels.autoregression import AutoregressionChain, MissingValues
from bayesreg._kernels.lapack import factorize_qr
from bayesreg._kernels.scale_prior import compute_log_priors
from bayesreg._models.autoregression.design import build_lag_design, interpolate_missing
from bayesreg._runtime.threads import split_range

# Within these limits the posterior is unimodal and nearly normal, so one proposal can cover it.
MAX_MISSING_FRACTION = 0.2
MIN_ROWS_PER_PARAMETER = 20
MAX_IMPUTATION_STEPS = 6
MAX_NEWTON_STEPS = 4
RESIDUALS_PER_BLOCK = 2**18
MAX_BAND_UPDATES = 2**27  # in one kernel call, so that Ctrl-C is handled promptly


@dataclass(frozen=True)
class IncompleteRegression:
    """The regression of ``y``, which has NaN, on its lags and ``X``, which includes any ones."""

    y: ndarray
    X: ndarray
    lags: ndarray
    prior: ndarray  # a row for each coefficient, whose residual is standard normal
    sigma_prior: ndarray  # as from `stack_prior_coefficients`
    initial_prior: tuple[float, float]

    @cached_property
    def missing(self) -> ndarray:
        return np.flatnonzero(np.isnan(self.y))

    @cached_property
    def incomplete_periods(self) -> ndarray:
        return self.build_imputation(self.y).periods

    @cached_property
    def complete_periods(self) -> ndarray:
        periods = np.arange(self.lags[-1], len(self.y))
        return np.delete(periods, self.incomplete_periods - self.lags[-1])

    @cached_property
    def complete_rows(self) -> ndarray:
        return self.build_rows(self.y, self.complete_periods)

    @cached_property
    def complete_factor(self) -> ndarray:
        size = len(self.prior) + 1
        return factorize_qr(np.vstack([self.complete_rows, np.zeros((size, size))]))

    def build_rows(self, y: ndarray, periods: ndarray) -> ndarray:
        """Return the design, with y as its last column."""
        return build_lag_design(y, np.column_stack([self.X, y]), self.lags, periods)

    def build_imputation(self, filled: ndarray) -> MissingValues:
        return MissingValues(filled, self.missing, self.lags, *self.initial_prior)

    def build_chain(
        self, rng: np.random.Generator, imputation: MissingValues, log_sigma: float = -1.0
    ) -> AutoregressionChain:
        arguments = self.X, self.complete_factor, self.prior, self.sigma_prior[0], log_sigma
        return AutoregressionChain(rng, imputation, *arguments)


class MarginalDensity(Density):
    """The posterior with the missing values integrated out, in nearly standard normal coordinates.

    They whiten the regression on an imputed series, and scale the coefficients by sigma.
    """

    center: ndarray

    def __init__(self, model: IncompleteRegression, context: SamplerContext) -> None:
        super().__init__(np.zeros(len(model.prior) + 1))
        self.model, self.context = model, context
        self.row_count = len(model.y) - model.lags[-1]
        self.filled, self.sigma = interpolate_missing(model.y), 1.0
        for _ in range(MAX_IMPUTATION_STEPS):
            upper = self._fit_imputed_series()
            coefs, imputed = np.append(self.center, -1)[None], np.zeros((1, len(model.missing)))
            self._integrate(coefs, np.array([self.sigma]), imputed)
            # Errors in the imputed values change the Gram matrix by their sum of squares.
            change = np.linalg.norm(imputed[0] - self.filled[model.missing]) / self.sigma
            if not change**2 > 0.01 * self.row_count:
                break
            self.filled[model.missing] = imputed[0]
        self.rows = model.build_rows(self.filled, model.incomplete_periods)
        self.data_factor = factorize_qr(np.vstack([model.complete_factor, self.rows]))
        self.factor = solve_triangular(upper, self.sigma * np.eye(self.dim - 1), check_finite=False)

    def _fit_imputed_series(self) -> ndarray:
        """Set ``center`` and ``sigma`` from the regression on ``filled``. Return its factor."""
        model = self.model
        self.rows = model.build_rows(self.filled, model.incomplete_periods)
        data_factor = factorize_qr(np.vstack([model.complete_factor, self.rows]))
        residual_df = self.row_count - len(model.missing) - self.dim
        self.sigma = max(abs(data_factor[-1, -1]) / math.sqrt(residual_df), 1e-14)
        upper = factorize_qr(np.vstack([data_factor, self.sigma * model.prior]))
        self.center = solve_triangular(upper[:-1, :-1], upper[:-1, -1], check_finite=False)
        return upper[:-1, :-1]

    def transform(self, points: ndarray) -> ndarray:
        """Return the coefficients and log sigma."""
        log_ratio = points[..., -1:] / math.sqrt(2 * self.row_count)
        coefs = self.center + np.exp(log_ratio) * (points[..., :-1] @ self.factor.T)
        return np.concatenate([coefs, math.log(self.sigma) + log_ratio], axis=-1)

    def _integrate(self, coefs: ndarray, sigma: ndarray, values: ndarray | None = None) -> ndarray:
        """The log integral over the missing values, relative to the density at ``filled``."""
        imputation = self.model.build_imputation(self.filled)
        return imputation.integrate(coefs, sigma, -coefs @ self.rows.T, values)

    @np.errstate(over="ignore", invalid="ignore")
    def _evaluate_block(self, points: ndarray) -> ndarray:
        model, coefs = self.model, self.transform(points)
        log_sigma = coefs[:, -1].copy()
        coefs[:, -1], sigma = -1, np.exp(log_sigma)
        data, prior = self.data_factor @ coefs.T, model.prior @ coefs.T
        values = self._integrate(coefs, sigma)
        values += compute_log_priors(model.sigma_prior, log_sigma[:, None])
        values -= 0.5 * ((data * data).sum(axis=0) / sigma**2 + (prior * prior).sum(axis=0))
        return values - (self.row_count - len(model.prior)) * log_sigma  # with the Jacobian

    def compute_log_densities(self, points: ndarray) -> ndarray:
        missing_count, order = len(self.model.missing), int(self.model.lags[-1])
        max_size = MAX_BAND_UPDATES // (missing_count * min(missing_count, order) ** 2) + 1
        size = min(max(RESIDUALS_PER_BLOCK // len(self.rows), 128), max_size)
        blocks = split_range(len(points), size)
        results = self.context.map(self._evaluate_block, [points[x] for x in blocks], "sampling")
        return np.concatenate(list(results))


def sample_incomplete(model: IncompleteRegression, context: SamplerContext) -> SamplerResult:
    """Use independence Metropolis if few values are missing and it converges, or else Gibbs."""
    row_count, missing_count = len(model.y) - model.lags[-1], len(model.missing)
    if (
        missing_count <= MAX_MISSING_FRACTION * row_count
        and row_count >= MIN_ROWS_PER_PARAMETER * (len(model.prior) + 1)
        and (result := _sample_marginal(MarginalDensity(model, context), context))
        and result.converged
    ):
        return result
    return _run_gibbs(model, context)


@np.errstate(over="ignore", invalid="ignore")
def _sample_marginal(density: MarginalDensity, context: SamplerContext) -> SamplerResult | None:
    """Return None if a pilot sample shows that the proposal is inefficient."""
    center, axes = density.start, np.eye(density.dim)
    for _ in range(MAX_NEWTON_STEPS):  # with the diagonal of the Hessian, by finite differences
        values = density.compute_log_densities(np.vstack([center, center + axes, center - axes]))
        up, down = values[1:].reshape(2, -1)
        curvature = np.maximum(2 * values[0] - up - down, 0.1)
        step = (up - down) / (2 * curvature)
        center = center + step
        if not step @ step > 1:
            break
    if not np.isfinite(center).all():
        return None
    proposal = StudentProposal(center, np.diag(curvature**-0.5), 8 * density.dim)
    pilot = compute_log_weights(density, *proposal.draw([context.rng], PILOT_SIZE))
    if pilot.compute_efficiency() < GOOD_EFFICIENCY:
        return None
    sampler = IndependenceMetropolis(density, proposal, pilot, context)
    return sample_until_converged(sampler, context, density.transform)


def _run_gibbs(model: IncompleteRegression, context: SamplerContext) -> SamplerResult:
    y, starts = model.y, [interpolate_missing(model.y)] * 2
    if not (np.diff(np.flatnonzero(y == y)) % 2).any():
        # If all observations are an even number of periods apart, the odd lags' sign is not
        # identified. Start half of the chains in the mirrored mode, so that R-hat detects it.
        is_mirrored = (y != y) & (np.arange(len(y)) % 2)
        starts[1] = np.where(is_mirrored, 2 * model.initial_prior[0] - starts[0], starts[0])
    chains = [
        model.build_chain(rng, model.build_imputation(starts[k % 2]))
        for k, rng in enumerate(context.chain_rngs)
    ]
    return sample_until_converged(CompiledChains(chains, context), context)
