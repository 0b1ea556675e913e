"""Samples a quantile regression so that its intervals have their nominal coverage.

The working log-likelihood has the curvature H, which follows the noise's density at the quantile,
and its gradient has the variance J. For a true likelihood the two are equal. Here sigma is fixed so
that they are equal in the average row, which weights the data correctly against priors and terms.
Then the draws' covariance S becomes S + S (J - H) S. Under a flat prior that is S J S, the
adjustment of Yang, Wang and He (2016).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy import ndarray
from scipy import special
lazy from scipy import interpolate

from bayesreg._inference.context import SamplerContext
from bayesreg._regression.auxiliary import AuxiliaryParameter
from bayesreg._regression.data import RegressionData
from bayesreg._regression.model import WorkingDraws, WorkingModel
from bayesreg._regression.predictor import Predictor
from bayesreg._regression.priors.search import find_posterior
from bayesreg._regression.samplers import noncentered
from bayesreg._regression.samplers.table import select_sampler
from bayesreg._regression.terms.smooth_criteria import append_smooth_columns
from bayesreg._runtime.threads import split_range
from bayesreg.priors import Gamma

# The normal scores at which the residuals' quantiles are stored. The outer two extrapolate.
RESIDUAL_SCORES = np.concatenate([[-9], np.linspace(-3.5, 3.5, 141), [9]])
# Those between are interpolated from these, since a smooth distribution suits the cubature rules.
ESTIMATED_SCORES = np.linspace(-3.5, 3.5, 15)
RESIDUAL_SAMPLE_SIZE = 2**14  # pilot draws times rows
MAX_PILOT_DRAWS, MAX_PILOT_ROUNDS = 256, 20
MIN_SIGMA_RATIO = 0.6  # to that of the pilot, under which its draws blur the residuals
# Where no prior competes with the data, a smaller sigma averages the noise's density over a
# narrower range. That reduces the bias at extreme quantiles, and excess coverage.
WEAK_PRIOR_SIGMA_FACTOR = 0.4
MIN_LOSS_FRACTION = 0.1  # of the winsorised loss: a floor on sigma where many residuals are tied
MOMENT_ENTRY_COUNT = 2**18  # draws times rows, if that gives enough draws
MIN_DRAWS_PER_DIMENSION, MIN_DRAWS_WITH_GROUPS = 8, 1000
BLOCK_ENTRY_COUNT = 2**16


@dataclass(frozen=True)
class _EtaDraws:
    """Draws of the coefficients, with the smooths as columns, and of any group effects."""

    coefs: ndarray  # (draw, coefficient)
    effects: Sequence[ndarray] = ()  # for each group (draw, column, level)
    designs: Sequence[tuple[ndarray, ndarray]] = ()  # each group's codes and columns

    def take(self, indices: ndarray) -> _EtaDraws:
        return _EtaDraws(self.coefs[indices], [x[indices] for x in self.effects], self.designs)

    def compute_residuals(self, data: RegressionData, rows: slice) -> ndarray:
        """As (draw, row)."""
        residuals = data.y[rows] - self.coefs @ data.designs[0][:, rows]
        for effects, (codes, columns) in zip(self.effects, self.designs, strict=True):
            residuals -= (effects[..., codes[rows]] * columns[:, rows]).sum(axis=1)
        return residuals


class _RestartedPredictor(Predictor):
    """Under a fixed sigma, the search for the mode takes short steps, and must start near it."""

    def __init__(self, predictor: Predictor, start: ndarray) -> None:
        vars(self).update(vars(predictor))
        self._start = start

    def build_start(self) -> ndarray:
        return self._start.copy()


@dataclass
class AdjustedSampler:
    """``sample`` also sets the fields that the fitted family needs."""

    quantile: float
    sigma: float = field(init=False)
    residual_knots: tuple[float, ...] = field(init=False)

    def sample(self, model: WorkingModel, context: SamplerContext) -> WorkingDraws:
        if model.predictors[0].has_bounds:
            raise ValueError(
                "BayesianQuantileRegressor adjusts its draws, which could move them past a bound. "
                "Give `coef_prior` and `intercept_prior` no bounds, or use LaplaceRegressor for "
                "the median."
            )
        calibrated = self._calibrate(model, context)
        draws = select_sampler(calibrated).sample(calibrated, context)
        log_sigma = draws.result.draws[..., model.predictors[0].dim]
        skew = 2 * self.quantile - 1
        _adjust_draws(model, draws, skew, math.exp(log_sigma.mean()))
        log_sigma[:] = math.log(self.sigma)
        return draws

    def _calibrate(self, model: WorkingModel, context: SamplerContext) -> WorkingModel:
        """Return the model under a prior that fixes sigma at 2 q (1 - q) / the noise's density."""
        q, (original,) = self.quantile, model.auxiliary
        count = model.predictors[0].statistics.observation_count
        is_weak = model.predictors[0].is_default and _has_regular_mode(model)
        factor = WEAK_PRIOR_SIGMA_FACTOR if is_weak else 1.0
        half_width = _compute_bandwidth(q, count)
        levels = np.array(
            [q - half_width, q, q + half_width, 0.1, 0.9, *special.ndtr(ESTIMATED_SCORES)]
        )
        for _ in range(MAX_PILOT_ROUNDS):
            expanded, pilot, previous = _draw_pilot(model, context)
            step = max(model.likelihood.row_count // RESIDUAL_SAMPLE_SIZE, 1)
            arguments = pilot, step, 2 * q - 1
            total, samples = expanded.likelihood.chunks.sum(_sample_residuals, *arguments)
            residuals, weights = np.hstack(samples)
            quantiles = np.quantile(residuals, levels, method="inverted_cdf", weights=weights)
            low, center, high, lower_decile, upper_decile, *knots = quantiles
            clipped = np.clip(residuals, min(low, lower_decile), max(high, upper_decile))
            floor = MIN_LOSS_FRACTION * np.average(
                _compute_loss(clipped, 2 * q - 1), weights=weights
            )
            sigma = max(
                factor * q * (1 - q) * (high - low) / half_width, floor, 10 * original.floor
            )
            self.sigma = float(max(total / count, original.floor))
            # The rate also cancels the likelihood's gradient in log sigma.
            shape = 100 * count + 1e4
            prior = Gamma(shape, (shape + count * (self.sigma / sigma - 1)) / sigma)
            start = pilot.coefs[:, : model.predictors[0].dim].mean(axis=0)
            model = replace(
                model,
                predictors=[_RestartedPredictor(model.predictors[0], start)],
                auxiliary=[AuxiliaryParameter("sigma", prior, sigma)],
            )
            if sigma > MIN_SIGMA_RATIO * factor * previous:
                break
        curve = interpolate.PchipInterpolator(ESTIMATED_SCORES, knots)
        inner = curve(RESIDUAL_SCORES[1:-1]) - center + original.floor * RESIDUAL_SCORES[1:-1]
        tail = inner[-1] - inner[0]
        self.residual_knots = tuple(
            np.concatenate([inner[:1] - tail, inner, inner[-1:] + tail]).tolist()
        )
        return model


def _has_regular_mode(model: WorkingModel) -> bool:
    has_normal_prior = not (model.has_penalties or model.has_shrinkage or model.has_constraints)
    return has_normal_prior and not noncentered.supports(model)


def _compute_loss(residuals: ndarray, skew: float) -> ndarray:
    return np.abs(residuals) + skew * residuals


def _compute_bandwidth(quantile: float, count: float) -> float:
    """Hall and Sheather's (1988), for the difference quotient of the residuals' quantiles."""
    z = special.ndtri(quantile)
    width = (1.96**2 * 1.5 * math.exp(-z * z) / (2 * math.pi) / (2 * z * z + 1) / count) ** (1 / 3)
    return min(width, 0.8 * min(quantile, 1 - quantile))


def _flatten_draws(model: WorkingModel, draws: WorkingDraws) -> tuple[WorkingModel, _EtaDraws]:
    """Also returns the model with the smooths among its columns."""
    states, dim = draws.result.draws, model.predictors[0].dim
    coefs = states[..., :dim].reshape(-1, dim)
    if model.smooths:
        model, coefs = append_smooth_columns(model, draws, coefs)
    designs = [(group.codes, group.columns) for group in model.groups]
    return model, _EtaDraws(coefs, [effects[:, 0] for effects in draws.effects], designs)


def _draw_pilot(
    model: WorkingModel, context: SamplerContext
) -> tuple[WorkingModel, _EtaDraws, float]:
    """The model as in ``_flatten_draws``, a few rough draws, and their sigma."""
    count = min(max(RESIDUAL_SAMPLE_SIZE // model.likelihood.row_count, 2), MAX_PILOT_DRAWS)
    if not _has_regular_mode(model):
        brief = SamplerContext(count, 1, context.rng)
        draws = select_sampler(model).sample(model, brief)
        log_sigma = draws.result.draws[..., model.predictors[0].dim].mean()
        return *_flatten_draws(model, draws), math.exp(log_sigma)
    mode = find_posterior(model.likelihood, model.predictors, model.auxiliary)[1]
    steps = context.rng.standard_normal((count // 2, len(mode.center))) @ mode.covariance_factor.T
    points = mode.center + np.vstack([steps, -steps])
    return model, _EtaDraws(points[:, :-1]), math.exp(mode.center[-1])


def _sample_residuals(
    data: RegressionData, pilot: _EtaDraws, step: int, skew: float
) -> tuple[float, list[ndarray]]:
    """The summed loss, and the residuals and weights of every ``step``-th row under all draws."""
    residuals = pilot.compute_residuals(data, slice(None))
    sample = np.array(np.broadcast_arrays(residuals[:, ::step], data.weights[::step]))
    return _compute_loss(residuals, skew).mean(axis=0) @ data.weights, [sample.reshape(2, -1)]


def _adjust_draws(model: WorkingModel, draws: WorkingDraws, skew: float, sigma: float) -> None:
    """In place. The group effects keep their distribution given the coefficients."""
    expanded, flat = _flatten_draws(model, draws)
    draw_count, centered = len(flat.coefs), flat.coefs - flat.coefs.mean(axis=0)
    left, singular, _ = np.linalg.svd(centered / (centered.std(axis=0) + 1e-300), False)
    rank = min(
        np.count_nonzero(singular > 1e-10 * singular[0]), draw_count // MIN_DRAWS_PER_DIMENSION
    )
    if not rank:
        return
    whitened = left[:, :rank] * math.sqrt(draw_count)
    count = max(
        MOMENT_ENTRY_COUNT // model.likelihood.row_count, 4 * MIN_DRAWS_PER_DIMENSION * rank
    )
    count = min(max(count, MIN_DRAWS_WITH_GROUPS * bool(model.groups)), draw_count) // 2
    indices = np.linspace(0, draw_count - 1, 2 * count).astype(int)
    # Regressions on two halves of the draws have independent errors, so products are unbiased.
    halves = whitened[indices].reshape(2, count, rank)
    solvers = np.linalg.pinv(halves - halves.mean(axis=1, keepdims=True))
    gram, curvature = expanded.likelihood.chunks.sum(_sum_moments, flat.take(indices), solvers)
    variance = (1 - skew**2) / sigma**2 * (gram + gram.T) / 2
    prior_part = np.eye(rank) - (curvature + curvature.T) / (2 * sigma)
    # Monte Carlo error could make `prior_part` negative, and cancel a small `variance`.
    covariance = variance / 2 + _compute_matrix_power(variance / 2 + prior_part, 1)
    change = whitened @ (_compute_matrix_power(covariance, 0.5) - np.eye(rank)) / draw_count

    states, dim = draws.result.draws, model.predictors[0].dim
    for values in states[..., :dim], *(smooth.coefs for smooth in draws.smooths):
        matrix = values.reshape(draw_count, -1)
        values += (change @ (whitened.T @ (matrix - matrix[0]))).reshape(values.shape)
    for values in flat.effects:
        loadings = np.tensordot(whitened, values, (0, 0))
        for block in split_range(draw_count, 64):
            values[block] += np.tensordot(change[block], loadings, 1)


def _sum_moments(
    data: RegressionData, draws: _EtaDraws, solvers: ndarray
) -> tuple[ndarray, ndarray]:
    """In the whitened coordinates, the Gram matrix of eta's derivatives, and sigma H.

    ``solvers`` (half, coordinate, draw) regress a row's values on those coordinates.
    """
    gram, curvature = np.zeros((2, solvers.shape[1], solvers.shape[1]))
    for rows in split_range(len(data.y), max(BLOCK_ENTRY_COUNT // len(draws.coefs), 16)):
        residuals = draws.compute_residuals(data, rows).reshape(2, solvers.shape[2], -1)
        derivatives = solvers @ (residuals - residuals[:, :1])
        weighted = derivatives[::-1].mT * data.weights[rows, None]
        gram += derivatives[0] @ weighted[0]
        curvature += (solvers @ np.sign(residuals) @ weighted).mean(axis=0)
    return gram, curvature


def _compute_matrix_power(matrix: ndarray, exponent: float) -> ndarray:
    """Of a symmetric matrix, without its negative eigenvalues."""
    eigenvalues, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(eigenvalues, 0) ** exponent @ vectors.T
