"""The normal model with group effects, reduced to sufficient statistics, and its sampler."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy import ndarray
from numpy.random import Generator

from bayesreg._analysis.distribution import LOG_SQRT_2PI
from bayesreg._inference.context import SamplerContext
from bayesreg._inference.convergence import SamplerResult
from bayesreg._inference.density import Approximation, CompiledDensity
from bayesreg._inference.mode import find_mode
from bayesreg._inference.selection import sample_density
from bayesreg._inference.univariate import sample_univariate
from bayesreg._inference.variance_components import MAX_BOUNDARY_MODE_DIM, sample_boundary_modes
from bayesreg._kernels.lapack import factorize_qr, invert_upper
from bayesreg._kernels.simd import group_normal
from bayesreg._regression.auxiliary import stack_prior_coefficients
from bayesreg._regression.model import WorkingDraws, WorkingModel
from bayesreg._regression.priors.search import fit_linear_variance
from bayesreg._runtime.threads import split_range

BATCH_ENTRIES = 2**23  # array entries in one kernel call, between checks for Ctrl-C
MAX_LOG_SD_CHANGE = 3.0  # a change in a log sd after which the coefficients are whitened again
# In sds of y. Noise-free lines force the effects' correlation to one, as tightly as sigma allows,
# and no sampler mixes in a funnel that is much narrower than this.
EXACT_FIT_SIGMA = 1e-4
SIGMA_RESOLUTION = 1e-9  # the floor on sigma otherwise


@dataclass(frozen=True)
class GroupedDesign:
    """Rows sorted by group, with no empty group. Rows are the last axis."""

    fixed_columns: ndarray  # (d, n): the columns of the shared coefficients
    varying_columns: ndarray  # (q, n): ones, then the columns whose slopes vary
    bounds: ndarray  # (groups + 1,): where each group starts, and n

    @cached_property
    def group_sizes(self) -> ndarray:
        return np.diff(self.bounds)

    @cached_property
    def codes(self) -> ndarray:
        return np.repeat(np.arange(len(self.group_sizes)), self.group_sizes)

    def sum_by_group(self, values: ndarray) -> ndarray:
        return np.add.reduceat(values, self.bounds[:-1], axis=-1)

    @classmethod
    def from_model(cls, model: WorkingModel) -> GroupedDesign:
        bounds = np.append(0, np.bincount(model.groups[0].codes).cumsum())
        return cls(model.data.designs[0], model.groups[0].columns, bounds)


@dataclass(frozen=True)
class GroupPrior:
    """The priors, in the sampler's units."""

    rows: ndarray  # (d, d + 1): rows @ (-coefficients, 1) is standard normal
    scale_priors: ndarray  # of the sds of the q effects, then of sigma if it is unknown
    log_scales: ndarray  # from the sampler's units to those of ``scale_priors``
    concentration: float

    @classmethod
    def from_model(cls, model: WorkingModel, eta_scale: float = 1.0) -> GroupPrior:
        """For a sampler that measures eta, and sigma if there is one, in ``eta_scale``."""
        (group,), (factor, shift) = model.groups, model.predictors[0].build_prior()
        floor = SIGMA_RESOLUTION * eta_scale
        auxiliary = [replace(x, floor=x.floor + floor) for x in model.auxiliary]
        return cls(
            np.column_stack([factor * eta_scale, shift]),
            np.vstack([group.sd_prior, stack_prior_coefficients(auxiliary)]),
            np.log(eta_scale / np.append(group.scale, np.ones(len(auxiliary)))),
            group.concentration or 1.0,
        )


@dataclass(frozen=True)
class GroupDraws:
    """Draws in the sampler's units, with the chains joined."""

    coefficients: ndarray  # (draw, d)
    effects: ndarray  # (draw, q, group)
    covariance_factors: ndarray  # (draw, q, q): Cholesky factors of the effects' covariance


class NormalGroupModel(CompiledDensity):
    """The marginal density of the variances, in the notation of ``_kernels/simd/groups.pxd``.

    The kernels see b, where the coefficients are ``shift + basis @ b``. At the point given to
    ``whiten``, b is standard normal, so that cross-products lose no digits near it.
    """

    def __init__(
        self, rows: GroupedDesign, y: ndarray, precision: ndarray, prior: GroupPrior, n_rows: float
    ) -> None:
        """``n_rows`` counts the observations if sigma is unknown, and is zero if it is one."""
        q = len(rows.varying_columns)
        super().__init__(np.zeros(q * (q + 1) // 2 + bool(n_rows)), 0.3)
        self.observation_count, self.concentration = n_rows, prior.concentration
        self.scale_priors, self.log_scales = prior.scale_priors.copy(), prior.log_scales
        self._prior_rows = prior.rows
        # Gram-Schmidt on the varying columns, in all groups at once.
        columns = np.vstack([rows.varying_columns, rows.fixed_columns, y])
        columns *= np.sqrt(precision)
        negligible = 1e-24 * rows.sum_by_group(columns[:q] ** 2)
        projections = np.zeros((len(columns), q, len(rows.group_sizes)))
        for j in range(q):
            squares = rows.sum_by_group(columns[j] ** 2)
            length = np.sqrt(np.where(squares > negligible[j], squares, np.inf))
            direction = columns[j] / length.repeat(rows.group_sizes)
            projections[j:, j] = rows.sum_by_group(columns[j:] * direction)
            columns[j + 1 :] -= projections[j + 1 :, j].repeat(rows.group_sizes, axis=1) * direction
        self.R = projections[:q].transpose(1, 0, 2).copy()
        self._between, self._within = projections[q:], factorize_qr(columns[q:].T)
        self.start[:q] = -1
        df = len(y) - int((self.R.diagonal() > 0).sum())
        # With few residual df within groups, group_sd and sigma are weakly identified.
        self.has_boundary_modes = (
            bool(n_rows) and df < len(y) / 2 + len(prior.rows) and self.dim <= MAX_BOUNDARY_MODE_DIM
        )
        self.is_log_sd = np.arange(self.dim) < q
        if n_rows and q > 1 and self._is_exact_fit(df):
            floor = EXACT_FIT_SIGMA * np.exp(self.log_scales[-1])
            self.scale_priors[-1, 3] += n_rows / 2 * floor**2
        if n_rows:
            self.start[-1], self.is_log_sd[-1] = self._estimate_log_sigma(df), True
        self.whiten(self.start)

    def _is_exact_fit(self, df: int) -> bool:
        """Whether there are residual df, and each group's own fit leaves only rounding error."""
        *columns, y = self._within.T
        design = np.reshape(columns, (len(columns), len(y))).T
        coefficients, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-10)
        residual = np.sum((y - design @ coefficients) ** 2)
        return bool(df > rank and residual < 1e-18 * self.observation_count)

    def _estimate_log_sigma(self, df: int) -> float:
        sqrt_count = np.sqrt(self.observation_count)
        floor = np.sqrt(self.scale_priors[-1, 3]) / np.exp(self.log_scales[-1]) / sqrt_count
        sigma = 0.5 if df <= len(self._within) else abs(self._within[-1, -1]) / sqrt_count
        return float(np.log(max(sigma, floor, 1e-14)))

    def whiten(self, theta: ndarray) -> None:
        d, q = len(self._prior_rows), len(self.R)
        sigma = np.exp(theta[-1]) if self.observation_count else 1.0
        correlation_coordinates = theta[q : q * (q + 1) // 2]
        if np.abs(correlation_coordinates).max(initial=0) < MAX_LOG_SD_CHANGE:  # ignore them
            between = self._between / np.sqrt(sigma**2 + np.exp(2 * theta[:q]) @ self.R**2)
        else:
            factor = self.build_target().compute_cov_factors(theta[None])[0]
            effects = self.R.transpose(2, 0, 1) @ factor
            noise = np.broadcast_to(sigma * np.eye(q), effects.shape)
            stacked = np.concatenate([effects.mT, noise], axis=1)
            between = np.linalg.solve(np.linalg.qr(stacked, mode="r").mT, self._between.T).T
        between = between.reshape(d + 1, -1).T
        upper = factorize_qr(np.vstack([self._within / sigma, between, self._prior_rows]))
        self.basis = invert_upper(upper[:d, :d])
        self.shift = self.basis @ upper[:d, d]
        change = np.eye(d + 1)
        change[:d, :d], change[:d, d] = self.basis, -self.shift
        self.T = (change.T @ self._between.reshape(d + 1, -1)).reshape(d + 1, q, -1)
        within, self.prior_rows = self._within @ change, self._prior_rows @ change
        self.within, self.prior = within.T @ within, self.prior_rows.T @ self.prior_rows
        self._whitened_at = theta

    def find_mode_and_whiten(self) -> Approximation:
        """Find the mode, and whiten there if it is far from where that was done last."""
        for _ in range(8):
            mode = find_mode(self)
            self.start = mode.center
            if np.abs(mode.center - self._whitened_at).max() < MAX_LOG_SD_CHANGE:
                break
            self.whiten(mode.center)
        return mode

    def allocate_workspace(self) -> list[ndarray]:
        """Memory for one kernel's intermediate results."""
        q, _, count = self.R.shape
        shapes = (q, q), self.R.shape, self.R.shape, self.T.shape, self.within.shape
        return [*map(np.zeros, (*shapes, (q, 2 * q, count), (2, q, count))), np.ones(count)]

    def build_target(self) -> group_normal.GroupMarginal:
        return group_normal.GroupMarginal(self)

    def _split_batches(self, n: int) -> list[slice]:
        return split_range(n, max(BATCH_ENTRIES // (self.T.size + self.within.size), 1))

    def compute_log_densities(self, points: ndarray) -> ndarray:
        target, points = self.build_target(), np.ascontiguousarray(points)
        batches = self._split_batches(len(points))
        return np.concatenate([target.compute_log_densities(points[k]) for k in batches])

    def draw(
        self, rng: Generator | None, thetas: ndarray, coefficients: ndarray, effects: ndarray
    ) -> None:
        """Fill in the coefficients and effects at each row of ``thetas``; means without ``rng``."""
        target = self.build_target()
        for k in self._split_batches(len(thetas)):
            target.draw(rng, thetas[k], coefficients[k], effects[k])
        coefficients[:] = self.shift + coefficients @ self.basis.T


def sample_normal_groups(
    model: NormalGroupModel, context: SamplerContext
) -> tuple[GroupDraws, SamplerResult]:
    """The variances from their marginal, then the rest exactly. The result's draws are theta."""
    result: SamplerResult | None
    if model.dim == 1:
        grid = np.arange(-30.0, 10.0)[:, None]
        model.start = grid[np.fmax(model.compute_log_densities(grid), -np.inf).argmax()]
        if abs(model.start[0]) > MAX_LOG_SD_CHANGE:
            model.whiten(model.start)
        result = sample_univariate(model, context)
    else:
        mode, result = model.find_mode_and_whiten(), None
        if model.has_boundary_modes:
            result = sample_boundary_modes(model, mode, model.is_log_sd, context)
        result = result or sample_density(model, context, mode=mode)
    n, (d, q, count) = context.n_chains * context.n_draws, model.T.shape
    coefficients, effects = np.empty((n, d - 1)), np.empty((n, q, count))
    chains = split_range(n, context.n_draws)

    def draw(k: int) -> None:
        rng, chain = context.chain_rngs[k], chains[k]
        model.draw(rng, result.draws[k], coefficients[chain], effects[chain])

    list(context.map(draw, range(context.n_chains), "group effects"))
    factors = model.build_target().compute_cov_factors(result.draws.reshape(n, -1))
    return GroupDraws(coefficients, effects, factors), result


def has_single_group(model: WorkingModel) -> bool:
    """Whether the model has normal priors and one group term, of correlated effects."""
    if len(model.groups) != 1 or model.smooths or model.has_shrinkage:
        return False
    (group,) = model.groups
    is_correlated = group.concentration is not None
    return is_correlated and group.basis.has_intercept and group.basis.level_variance is None


def supports(model: WorkingModel) -> bool:
    return model.family.is_gaussian and has_single_group(model)


def sample(model: WorkingModel, context: SamplerContext) -> WorkingDraws:
    (predictor,), data, rows = model.predictors, model.data, GroupedDesign.from_model(model)
    if data.y.any():
        fit_linear_variance(predictor)
    spec, has_sigma = predictor.spec, bool(model.auxiliary)
    scale = math.hypot(spec.initial_intercepts[0] - spec.shift, spec.prior_scale)
    noise_sd = np.ones(len(data.y)) if has_sigma else data.response_statistics
    precision = data.weights * (1.0 if has_sigma else (scale / noise_sd) ** 2)
    prior, observation_count = GroupPrior.from_model(model, scale), data.weights.sum() * has_sigma
    marginal = NormalGroupModel(rows, data.y / scale, precision, prior, observation_count)
    draws, result = sample_normal_groups(marginal, context)
    for values in vars(draws).values():
        values *= scale
    log_sigma = result.draws[..., -1:][..., : len(model.auxiliary)] + math.log(scale)
    states = np.concatenate([draws.coefficients.reshape(*log_sigma.shape[:2], -1), log_sigma], 2)
    sigma = np.exp(log_sigma.ravel()) if has_sigma else np.ones(len(draws.covariance_factors))

    def compute_moments(row_slice: slice) -> ndarray:
        moments = group_normal.compute_row_moments(rows, draws, data.y, noise_sd, sigma, row_slice)
        moments[:2] -= np.log(noise_sd[row_slice]) + LOG_SQRT_2PI
        return moments

    effects, factors = [draws.effects[:, None]], [draws.covariance_factors]
    return WorkingDraws(replace(result, draws=states), effects, factors, compute_moments)
