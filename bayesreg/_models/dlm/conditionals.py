"""The Gibbs updates of a dynamic linear model, for many subchains side by side.

The states are integrated out of every update, except that of the t noise's weights.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy import special

from bayesreg._kernels.scale_prior import compute_log_priors
from bayesreg._kernels.shrinkage_mixture import ScaleMixture
from bayesreg._kernels.shrinkage_quadratic import update_scales
from bayesreg._kernels.simd import kalman
from bayesreg._models.dlm.filtering import KernelInputs, ParameterDraws, split_points
from bayesreg._models.dlm.priors import DynamicModel
from bayesreg.priors import MIXING

START_DF = 4.0
LOG_DF_BOUNDS = -3.0, 14.0  # the weights underflow below, and the noise is normal above
DIAGONAL_JITTER = 1e-12  # relative; covers the rounding error of collinear columns' Gram matrix
SHRINKAGE_SWEEPS = 3
NOISE_STEPS = 3
FACTORS_PER_LOG = 4  # multiplied before one log; each stays far below 1e77

type LogDensity = Callable[[ndarray], ndarray]


def add_jitter(precisions: ndarray) -> ndarray:
    return precisions * (1 + DIAGONAL_JITTER * np.eye(precisions.shape[-1]))


class Subchains:
    """Every array's first axis is the subchain. ``points`` are as in ``split_points``."""

    def __init__(self, model: DynamicModel, rng: Generator, points: ndarray) -> None:
        self.model, self.filter, self.rng, self.points = model, model.filter, rng, points
        layout, count = model.layout, len(points)
        self.coefs = np.tile(model.static_mean, (count, 1))
        self.prior_mean = model.static_mean.copy()
        self.prior_precisions = np.tile(model.static_precision, (count, 1, 1))
        self.log_dfs = np.full((count, 1), math.log(layout.fixed_df or START_DF))
        self.log_weights = np.zeros((count, len(self.filter.y) * layout.has_student_noise))
        self.mixtures: list[ScaleMixture] = []
        self.scales = np.empty((count, 0))

    def start_shrinkage(self) -> None:
        """Replace the ridge on the constant columns by the model's shrinkage prior."""
        if (form := self.model.mixture) is None:
            return
        k = len(form.loc)
        scales = self.model.scaling.compute_static_scales(self.model.layout)[:k]
        loc, widths = form.loc / scales, form.column_scale / scales
        df, slab = np.resize(form.df, k), (form.slab / scales) ** -2.0
        center = -np.median(np.log(widths * math.sqrt(k)))
        self.prior_mean[:k] = loc
        self.mixtures = [
            ScaleMixture(
                MIXING.index(form.mixing), k, np.arange(k), loc, widths, df, slab,
                form.global_prior, form.slab_prior, log_global,
            )
            for log_global in self.rng.normal(center, 0.5, len(self.points))
        ]  # fmt: skip

    def get_draws(self) -> ParameterDraws:
        log_sds, dampings = split_points(self.points, self.model.layout)
        if not self.model.layout.has_student_noise:
            return ParameterDraws(log_sds, self.coefs, dampings)
        return ParameterDraws(log_sds, self.coefs, dampings, np.exp(self.log_dfs), self.log_weights)

    def build_log_density(self, integrates_coefs: bool) -> LogDensity:
        """Return the conditional log density of ``points``, for each subchain."""
        current = self.filter.build_inputs(self.get_draws())

        def compute_log_densities(points: ndarray) -> ndarray:
            inputs = self.filter.move_inputs(current, points)
            if integrates_coefs:
                values, grams, gradients = self.expand_likelihood(inputs)
                precisions, gradients = self._add_prior(grams, gradients)
                steps = np.linalg.solve(precisions, gradients[..., None])[..., 0]
                values += (np.vecdot(steps, gradients) - np.linalg.slogdet(precisions)[1]) / 2
            else:
                values = self.filter.space.compute_log_likelihoods(inputs, False)[0]
            return np.fmax(values + self.model.compute_log_priors(points), -np.inf)

        return compute_log_densities

    def expand_likelihood(self, inputs: KernelInputs | None = None) -> tuple[ndarray, ...]:
        """Return the log-likelihood, and its negative Hessian and gradient in the coefficients."""
        inputs = inputs or self.filter.build_inputs(self.get_draws())
        design, couplings = self.filter.static_design, self.filter.prior.couplings
        values, grams = self.filter.space.compute_grams(inputs, design, couplings)
        return values, grams[:, :-1, :-1], grams[:, -1, :-1]

    def _add_prior(self, grams: ndarray, gradients: ndarray) -> tuple[ndarray, ndarray]:
        prior_gradients = np.matvec(self.prior_precisions, self.prior_mean - self.coefs)
        return add_jitter(grams + self.prior_precisions), gradients + prior_gradients

    def update_coefs(self) -> None:
        """Draw all static coefficients at once, and then update the scales of a shrinkage prior."""
        if not self.coefs.size:
            return
        _, grams, gradients = self.expand_likelihood()
        precisions, natural_steps = self._add_prior(grams, gradients)
        noise = self.rng.standard_normal(self.coefs.shape)
        natural_steps += np.matvec(np.linalg.cholesky(precisions), noise)
        steps = np.linalg.solve(precisions, natural_steps[..., None])[..., 0]
        self.coefs += steps
        if self.mixtures:
            k = len(self.model.layout.static_columns)
            coefs, indices = self.coefs[:, :k].copy(), np.arange(k)
            gradients = gradients[:, :k] - np.matvec(grams[:, :k], steps)
            self.prior_precisions[:, indices, indices], self.scales = update_scales(
                self.mixtures, self.rng, grams[:, :k, :k].copy(), gradients, coefs, SHRINKAGE_SWEEPS
            )
            self.coefs[:, :k] = coefs

    def accept(self, log_ratios: ndarray) -> ndarray:
        return log_ratios > -self.rng.standard_exponential(len(log_ratios))

    def update_noise(self, step_count: int = NOISE_STEPS) -> None:
        """Draw the states, update sigma and df with the weights integrated out, and draw these."""
        if not self.model.layout.has_student_noise:
            return
        observed, inputs = self.model.series.observed, self.filter.build_inputs(self.get_draws())
        signal, count = np.empty(self.log_weights.shape), inputs.log_sds.shape[1]
        seed = self.rng.bit_generator.random_raw(4 * kalman.BATCH_DRAWS)
        paths = [signal, *[None] * (count - 1)]
        self.filter.space.draw_paths(inputs, seed, paths, np.zeros(count), np.ones(count))
        signal += 0 if inputs.offsets is None else inputs.offsets
        squares, n = np.square(self.filter.y - signal).take(observed, axis=1), len(observed)
        padded = np.hstack([squares, np.zeros((len(squares), -n % FACTORS_PER_LOG))])

        def compute_log_densities(points: ndarray, log_dfs: ndarray) -> ndarray:
            dfs, log_widths = np.exp(log_dfs[:, 0]), log_dfs[:, 0] / 2 + points[:, 0]
            factors = 1 + padded * np.exp(-2 * log_widths)[:, None]
            logs = np.log(factors.reshape(len(dfs), FACTORS_PER_LOG, -1).prod(axis=1)).sum(axis=1)
            values = -n * (special.betaln(0.5, dfs / 2) + log_widths) - (dfs + 1) / 2 * logs
            return values + self._compute_log_priors(points, log_dfs)

        values = compute_log_densities(self.points, self.log_dfs)
        for _ in range(step_count):
            points, log_dfs = self._propose_df(min(10 / math.sqrt(n), 1))
            points[:, 0] += self.rng.normal(0, 1.2 / math.sqrt(n), len(points))
            proposed = compute_log_densities(points, log_dfs)
            moved = self.accept(proposed - values)
            self.points[moved], self.log_dfs[moved] = points[moved], log_dfs[moved]
            values[moved] = proposed[moved]
        dfs = np.exp(self.log_dfs)
        rates = (dfs + squares * np.exp(-2 * self.points[:, :1])) / 2
        gammas = self.rng.standard_gamma((dfs + 1) / 2, rates.shape)
        self.log_weights[:, observed] = np.log(gammas / rates)

    def update_df_with_weights(self) -> None:
        """Move df at fixed standardized log weights.

        Where the states absorb most of the noise, df given the noise's draw hardly moves.
        """
        if self.model.df_prior is None:
            return
        observed = self.model.series.observed
        inputs = self.filter.build_inputs(self.get_draws())
        mean, sd = _compute_log_gamma_moments(self.log_dfs)
        scores = (self.log_weights.take(observed, axis=1) - mean) / sd

        def evaluate(points: ndarray, log_dfs: ndarray) -> tuple[ndarray, ndarray]:
            (mean, sd), shapes = _compute_log_gamma_moments(log_dfs), np.exp(log_dfs) / 2
            logs, weights = mean + sd * scores, np.ones(self.log_weights.shape)
            weights[:, observed] = values = np.exp(np.clip(logs, -300, 300))
            constants = shapes * np.log(shapes) - special.gammaln(shapes) + np.log(sd)
            priors = len(observed) * constants + shapes * np.sum(logs - values, 1, keepdims=True)
            moved = replace(self.filter.move_inputs(inputs, points), weights=weights)
            likelihoods = self.filter.space.compute_log_likelihoods(moved, False)[0]
            return likelihoods + priors[:, 0] + self._compute_log_priors(points, log_dfs), logs

        points, log_dfs = self._propose_df(min(12 / math.sqrt(len(observed)), 1))
        proposed, logs = evaluate(points, log_dfs)
        moved = self.accept(proposed - evaluate(self.points, self.log_dfs)[0])
        self.points[moved], self.log_dfs[moved] = points[moved], log_dfs[moved]
        self.log_weights[np.ix_(moved, observed)] = logs[moved]

    def _propose_df(self, step: float) -> tuple[ndarray, ndarray]:
        """A random walk that keeps sigma (1 + 1 / df), which is orthogonal to df."""
        points = self.points.copy()
        if self.model.df_prior is None:
            return points, self.log_dfs
        log_dfs = self.rng.normal(self.log_dfs, step * self.rng.lognormal(0, 0.7, (len(points), 1)))
        is_valid = (LOG_DF_BOUNDS[0] < log_dfs) & (log_dfs < LOG_DF_BOUNDS[1])
        log_dfs = np.where(is_valid, log_dfs, self.log_dfs)
        points[:, :1] += np.logaddexp(0, -self.log_dfs) - np.logaddexp(0, -log_dfs)
        return points, log_dfs

    def _compute_log_priors(self, points: ndarray, log_dfs: ndarray) -> ndarray:
        values, prior = self.model.compute_log_priors(points), self.model.df_prior
        return values if prior is None else values + compute_log_priors(prior, log_dfs)


def _compute_log_gamma_moments(log_dfs: ndarray) -> tuple[ndarray, ndarray]:
    """The mean and sd of a log weight under its prior, Gamma(df / 2, df / 2)."""
    shapes = np.exp(log_dfs) / 2
    return special.digamma(shapes) - np.log(shapes), np.sqrt(special.zeta(2, shapes))
