"""Quantiles of a posterior predictive distribution, by inverting its distribution function."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.special import ndtri

from bayesreg._analysis.distribution import Distribution
from bayesreg._analysis.mixture_rule import MixtureRule

Z_SCORE_TOLERANCE = 1e-4  # on the normal scale: far under the Monte Carlo error of the draws
MAX_ITERATIONS = 400
SECANT_STEPS = 4  # nearly every row converges within these
MAX_LOG_BRACKET_WIDTH = 3  # a wider bracket is bisected on the asinh scale


def compute_mean(weights: ndarray, values: ndarray) -> ndarray:
    """The weighted mean over the first axis. ``weights`` is (draw,), or (draw, row)."""
    if weights.ndim == 2:
        return (weights * values).sum(axis=0)
    if not values.flags.c_contiguous:  # reshaping would copy
        return np.einsum("d,d...->...", weights, values)
    return (weights @ values.reshape(len(values), -1)).reshape(values.shape[1:])


def compute_variance(weights: ndarray, values: ndarray) -> ndarray:
    """The weighted variance over the first axis."""
    return compute_mean(weights, (values - compute_mean(weights, values)) ** 2)


@dataclass(frozen=True)
class _LogTransformed(Distribution):
    """The log of a positive outcome. Its moments are rough, and only start the quantile search."""

    outcome: Distribution

    def mean(self) -> ndarray:
        return np.log(self.outcome.mean())

    def variance(self) -> ndarray:
        return np.log1p(self.outcome.squared_scale() / self.outcome.mean() / self.outcome.mean())

    def cdf(self, y: ndarray) -> ndarray:
        return self.outcome.cdf(np.exp(np.minimum(y, 709))) + (y > 709)

    def sample(self, rng: Generator) -> ndarray:
        return np.log(self.outcome.sample(rng))


def compute_mixture_quantiles(
    weights: ndarray, mixture: Distribution, levels: Sequence[float]
) -> ndarray:
    """As (row, ..., level). A quadrature rule replaces the draws in rows where it is accurate."""
    rule = None if np.ptp(weights) else MixtureRule.build_if_useful(mixture, len(weights))

    def compute_quantile(level: float) -> ndarray:
        if rule is None:
            return _find_quantile(weights, mixture, level)
        y = _find_quantile(rule.weights, rule.components, level)
        is_accurate = rule.is_accurate(rule.components.cdf(y))
        if mixture.is_discrete or mixture.is_mixed():
            is_accurate &= rule.is_accurate(rule.components.cdf_below(y))
        if len(rows := np.flatnonzero(~is_accurate)):
            y[rows] = _find_quantile(weights, mixture.take(rows), level)
        return y

    # The search's tolerance must not reverse the quantiles of two close levels.
    distinct, inverse = np.unique(levels, return_inverse=True)
    quantiles = np.stack([compute_quantile(level) for level in distinct], axis=-1)
    return np.maximum.accumulate(quantiles, axis=-1)[..., inverse]


def compute_mixture_cdfs(
    mixture: Distribution, draw_count: int, lower: ndarray, upper: ndarray
) -> ndarray:
    """P(outcome < lower) and P(outcome <= upper) as (row, ..., 2). Bounds need not be finite."""
    rule = MixtureRule.build_if_useful(mixture, draw_count)

    def compute_cdf(method: str, bounds: ndarray) -> ndarray:
        y = np.where(np.isfinite(bounds), bounds, 0)
        if rule is None:
            out = getattr(mixture, method)(y).mean(axis=0)
        else:
            values = getattr(rule.components, method)(y)
            out = compute_mean(rule.weights, values)
            if len(rows := np.flatnonzero(~rule.is_accurate(values))):
                out[rows] = getattr(mixture.take(rows), method)(y[rows]).mean(axis=0)
        return np.where(np.isfinite(bounds), out, np.clip(bounds, 0, 1))

    return np.stack([compute_cdf("cdf_below", lower), compute_cdf("cdf", upper)], axis=-1)


def _find_quantile(weights: ndarray, mixture: Distribution, level: float) -> ndarray:
    """For each row, the smallest y at which the weighted mixture reaches ``level``."""
    if mixture.is_binary():
        return 1.0 * (1 - compute_mean(weights, mixture.mean()) < level)
    if not mixture.is_mixed():
        return _invert_cdf(weights, mixture, level)
    out = np.full(mixture.mean().shape[1], np.nan)
    for point in (0.0, 1.0):  # a search would only approach a point mass
        y = np.full(len(out), point)
        below, at_most = (compute_mean(weights, cdf(y)) for cdf in (mixture.cdf_below, mixture.cdf))
        out[(below < level) & (level <= at_most)] = point
    if len(rows := np.flatnonzero(np.isnan(out))):
        out[rows] = _invert_cdf(_take_weights(weights, rows), mixture.take(rows), level)
    return out


def _take_weights(weights: ndarray, rows: ndarray) -> ndarray:
    return weights if weights.ndim == 1 else weights[:, rows]


def _invert_cdf(weights: ndarray, mixture: Distribution, level: float) -> ndarray:
    """Search on the normal scale, where a distribution function is nearly linear.

    It takes secant steps, inside a bracket that is bisected if they converge slowly.
    """
    if mixture.is_positive:  # its quantiles can span hundreds of orders of magnitude
        return np.exp(_invert_cdf(weights, _LogTransformed(mixture), level))
    target_z, means = ndtri(level), mixture.mean()
    with np.errstate(over="ignore", invalid="ignore"):
        center = np.nan_to_num(compute_mean(weights, means), posinf=1e300)
        squares = mixture.squared_scale() + (means - center) ** 2
        width = np.sqrt(np.abs(compute_mean(weights, squares)))
    width = np.clip(np.nan_to_num(width, nan=1e300), 1 if mixture.is_discrete else 1e-300, 1e300)
    low = np.full(center.shape, -1.0 if mixture.is_discrete else -np.inf)
    high, y = np.full(center.shape, np.inf), center + target_z * width
    out, active = np.empty(center.shape), np.arange(len(center))
    last_y = last_z = np.full(center.shape, np.nan)
    for step in range(MAX_ITERATIONS):
        y = np.clip(np.round(y), low + 1, high - 1) if mixture.is_discrete else y
        z = ndtri(np.clip(compute_mean(weights, mixture.cdf(y)), 1e-16, 1 - 1e-16))
        low, high = np.where(z < target_z, y, low), np.where(z < target_z, high, y)
        is_collapsed = high - low <= np.maximum(mixture.is_discrete, 1e-14 * np.abs(y))
        is_accurate = (np.abs(z - target_z) < Z_SCORE_TOLERANCE) & (not mixture.is_discrete)
        is_converged = is_collapsed | is_accurate | (y > 1e305)
        out[active] = np.where(is_collapsed, high, y)
        if is_converged.all():
            break
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            slope = (y - last_y) / (z - last_z)
            width = np.where((slope > 0) & np.isfinite(slope), slope, width * (4 if step else 1))
            last_y, last_z, y = y, z, np.minimum(y + (target_z - z) * width, 1e306)
            needs_bisection = np.isfinite(high - low) & ((y < low) | (y > high) | (step % 3 == 2))
            y = np.where(needs_bisection, _compute_midpoint(low, high, mixture.is_discrete), y)
            if step >= SECANT_STEPS and not mixture.is_discrete:
                # A few explosive draws can inflate `width` by hundreds of orders of magnitude.
                scale = np.sqrt(np.min(mixture.squared_scale(), axis=0))
                lower, upper = np.arcsinh(low / scale), np.arcsinh(high / scale)
                is_wide = np.isfinite(upper - lower) & (upper - lower > MAX_LOG_BRACKET_WIDTH)
                y = np.where(is_wide, scale * np.sinh((lower + upper) / 2), y)
        remaining = np.flatnonzero(~is_converged.reshape(len(is_converged), -1).all(axis=1))
        if len(remaining) < len(active):
            weights, mixture = _take_weights(weights, remaining), mixture.take(remaining)
            state = active, y, low, high, width, last_y, last_z
            active, y, low, high, width, last_y, last_z = (values[remaining] for values in state)
    return out


def _compute_midpoint(low: ndarray, high: ndarray, is_discrete: bool) -> ndarray:
    """Counts may span hundreds of orders of magnitude, so their midpoint is geometric."""
    return np.sqrt(low + 2) * np.sqrt(high + 2) - 2 if is_discrete else 0.5 * (low + high)
