"""Fits the default priors' variances, and finds the posterior mode under them."""

import copy
import itertools
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy import ndarray

from bayesreg._inference.density import Approximation
from bayesreg._inference.mode import find_mode, shift_to_mean
from bayesreg._regression.auxiliary import AuxiliaryParameter, stack_prior_coefficients
from bayesreg._regression.basis import compute_graded_svd, invert_scaled
from bayesreg._regression.likelihood import Likelihood
from bayesreg._regression.links import IDENTITY
from bayesreg._regression.posterior import RegressionDensity
from bayesreg._regression.predictor import Predictor
from bayesreg._regression.priors.default import DefaultPrior
from bayesreg._regression.priors.ridge_variance import tabulate_normal, tabulate_quadratic

MIN_LOG_BAYES_FACTOR = 5.0  # by which the g-prior must beat the ridge to replace it
MAX_VARIANCE_ROUNDS = 20
MAX_NEGLIGIBLE_CHANGE = 0.3  # of the mode in sds, and of the precision relative to itself
MAX_ORDINARY_DISTANCE_MADS = 100.0  # of a value of X from its column's median
MAX_RIDGE_SD = 2.5  # in the link's units
HALF_INFORMATION = 0.5  # the Fisher information at which a row is worth half a normal observation
MAX_SKEWED_ROWS_PER_PARAMETER = 10
SKEWED_QUANTILE = 0.8  # above the median: a quadratic understates the likelihood of large effects


def fit_linear_variance(predictor: Predictor) -> None:
    """Complete a default prior for a location-scale family. ``predictor`` was built ``with_y``.

    With few rows, the ridge's variance comes from the normal marginal likelihood.
    """
    k, d, upper = int(predictor.basis.has_intercept), predictor.dim, predictor.qr_factor
    if not isinstance(prior := predictor.prior, DefaultPrior) or d == k:
        return
    if (weight := prior.compute_g_prior_weight()) == 1:
        return
    prior.set_ridge()
    covariance_factor = invert_scaled(predictor.build_unscaled_prior()[0][k:, k:])
    left, singular, _ = compute_graded_svd(upper[k:d, k:d] @ covariance_factor)
    effects, df = upper[k:d, d] @ left, prior.df
    ridge = tabulate_normal(singular**2, effects, upper[d, d] ** 2, df, prior.ridge_scale)
    prior.variance = ridge.compute_quantile(0.5)
    if prior.spectrum is not None:
        # A ridge would remove a signal along a near-collinear direction, such as end - start.
        curvature = df * (singular.argsort().argsort() >= d - k - prior.spectrum.rank)
        g_prior = tabulate_normal(curvature, effects, upper[d, d] ** 2, df, prior.ridge_scale)
        if g_prior.log_density.max() - ridge.log_density.max() > MIN_LOG_BAYES_FACTOR:
            weight = 1.0
    prior.blend_priors(weight)


def fit_default_variances(
    likelihood: Likelihood, predictors: Sequence[Predictor], auxiliary: Sequence[AuxiliaryParameter]
) -> None:
    """Complete the default priors, for a caller that doesn't need the mode."""
    if likelihood.family.link is IDENTITY:
        if predictors[0].is_default:
            fit_linear_variance(predictors[0])
    elif any(each.is_default and each.dim for each in predictors):
        find_posterior(likelihood, predictors, auxiliary)


def find_posterior(
    likelihood: Likelihood, predictors: Sequence[Predictor], auxiliary: Sequence[AuxiliaryParameter]
) -> tuple[RegressionDensity, Approximation]:
    """The posterior and its mode. It also fits the default priors' variances."""
    scale_priors = stack_prior_coefficients(auxiliary)
    logs = [math.log(parameter.start) for parameter in auxiliary]
    start = np.concatenate([*(predictor.build_start() for predictor in predictors), logs])
    tilted = scale_priors.copy()
    coef_count, observation_count = predictors[0].dim, predictors[0].statistics.observation_count
    tilted[:1, 0] += likelihood.family.compute_mode_search_power(coef_count, observation_count)
    if likelihood.family.link is not IDENTITY:
        density, mode = _DefaultPriorSearch(likelihood, predictors, tilted, start).run()
        return RegressionDensity(likelihood, predictors, scale_priors, density.start), mode
    fit_linear_variance(predictors[0])
    density = RegressionDensity(likelihood, predictors, tilted, start)
    mode = find_mode(density)
    if _move_start_past_extreme_rows(density, predictors):  # the new start may lead to another mode
        mode = max(mode, find_mode(density), key=density.compute_log_evidence)
    return RegressionDensity(likelihood, predictors, scale_priors, mode.center), mode


def _move_start_past_extreme_rows(
    density: RegressionDensity, predictors: Sequence[Predictor]
) -> bool:
    """Start at the mode of the other rows, if that is better. Returns whether it is.

    The curvature of a row with an extreme value of X would end Newton's method near a zero slope.
    """
    caps = [p.leverage_cap for p in predictors if p.leverage_cap]
    if not any(cap.max_distance > MAX_ORDINARY_DISTANCE_MADS for cap in caps):
        return False
    capped, likelihood = copy.copy(density), density.likelihood
    chunks = likelihood.chunks.derive(max(caps, key=lambda cap: cap.max_distance))
    capped.likelihood = Likelihood(likelihood.family, chunks, likelihood.row_count)
    starts = np.array([density.start, find_mode(capped).center])
    before, after = density.compute_log_densities(starts)
    if is_better := bool(after > before):
        density.start = starts[1]
    return is_better


class _DefaultPriorSearch:
    """Alternates between the mode and the variances of default priors, for classes and counts."""

    def __init__(
        self,
        likelihood: Likelihood,
        predictors: Sequence[Predictor],
        scale_priors: ndarray,
        start: ndarray,
    ) -> None:
        self._likelihood = likelihood
        self._build_density = partial(RegressionDensity, likelihood, predictors, scale_priors)
        ends = itertools.accumulate(p.dim for p in predictors)
        self._defaults = {
            p.prior: (p, slice(end - p.dim, end))
            for p, end in zip(predictors, ends, strict=True)
            if isinstance(p.prior, DefaultPrior) and p.basis.dim > p.basis.has_intercept
        }
        self._weights = {prior: prior.compute_g_prior_weight() for prior in self._defaults}
        for prior, weight in self._weights.items():
            if not weight:
                prior.set_ridge()
        self.density = self._build_density(start)
        _move_start_past_extreme_rows(self.density, predictors)
        self.mode = find_mode(self.density)

    def run(self) -> tuple[RegressionDensity, Approximation]:
        self._iterate()
        if changed := [p for p in self._defaults if self._weights[p] < 1 and not p.ridge_weight]:
            g_prior_evidence = self.density.compute_log_evidence(self.mode)
            for prior in changed:
                prior.set_ridge()
            self._update_mode()
            self._iterate()
            # A ridge would remove a signal along a near-collinear direction, such as end - start.
            log_bayes_factor = g_prior_evidence - self.density.compute_log_evidence(self.mode)
            prefers_g_prior = log_bayes_factor > MIN_LOG_BAYES_FACTOR
            for prior in changed:
                prior.blend_priors(1.0 if prefers_g_prior else self._weights[prior])
            self._update_mode()
        return self.density, self.mode

    def _iterate(self) -> None:
        for _ in range(MAX_VARIANCE_ROUNDS):
            changes = [
                self._refit_ridge(prior) if prior.ridge_weight else self._refit_g_prior(prior)
                for prior in self._defaults
            ]
            if not any(changes):
                return
            self._update_mode()

    def _update_mode(self) -> None:
        """Follow a change of the priors: with no pass over the data, if that change is small."""
        old, (center, factor) = self.density, (self.mode.center, self.mode.covariance_factor)
        self.density = new = self._build_density(center)
        step = (new.compute_prior_gradient(center) - old.compute_prior_gradient(center)) @ factor
        before, after = (density.compute_prior_factor(center) @ factor for density in (old, new))
        change = after.T @ after - before.T @ before
        if step @ step + np.vdot(change, change) < MAX_NEGLIGIBLE_CHANGE**2:
            self.mode = Approximation(center + factor @ step, factor - 0.5 * factor @ change)
        else:
            self.mode = find_mode(new)

    def _refit_g_prior(self, prior: DefaultPrior) -> bool:
        """Let the g-prior's variance grow with that of eta. Returns whether it changed."""
        (predictor, span), old = self._defaults[prior], prior.g_variance
        # A row's mean Fisher information is the intercept's curvature, or else that of all columns.
        columns = slice(1 if predictor.basis.has_intercept else None)
        posterior_factor = np.linalg.inv(self.mode.covariance_factor)
        posterior_curvature, prior_curvature = (
            np.sum(x[:, span].reshape(len(x), predictor.copy_count, -1)[..., columns] ** 2)
            for x in (posterior_factor, self.density.compute_prior_factor(self.mode.center))
        )
        design = predictor.copy_count * np.sum(predictor.qr_factor[:, columns] ** 2)
        fisher = max(posterior_curvature - prior_curvature, 0) / design
        information = fisher / (fisher + HALF_INFORMATION)
        self._weights[prior] = prior.compute_g_prior_weight(information)
        coef = self.mode.center[span].reshape(predictor.copy_count, -1)
        coef = predictor.basis.to_original_scale(coef[:, predictor.basis.has_intercept :])
        eta_variance = prior.compute_eta_variance(coef)
        if abs(math.log(prior.compute_g_variance(eta_variance) / old)) < 0.1:
            return False
        prior.set_g_prior(eta_variance)
        return True

    def _refit_ridge(self, prior: DefaultPrior) -> bool:
        """Update the ridge's variance by Laplace's approximation. Returns whether it changed."""
        # The whitened coefficients' approximate posterior, less their prior, is the likelihood.
        (predictor, span), old = self._defaults[prior], prior.variance
        factor, _, is_scaled = predictor.build_unscaled_prior()
        whitening = factor[is_scaled]
        center = whitening @ self.mode.center[span]
        factor = whitening @ self.mode.covariance_factor[span]
        directions, sds, _ = np.linalg.svd(factor, full_matrices=False)
        precisions = 1 / np.maximum(sds, 1e-100) ** 2
        curvature = np.where(precisions * old > 1 + 1e-6, precisions - 1 / old, 0)
        # With few rows the classes nearly separate, and the mode understates the coefficients.
        is_skewed = self._likelihood.family.link.latent_variance is not None
        max_count = MAX_SKEWED_ROWS_PER_PARAMETER * self.density.dim
        is_skewed &= predictor.statistics.observation_count < max_count
        if is_skewed:  # the mean's length to first order, as in Laplace's approximation
            mean = whitening @ shift_to_mean(self.density, self.mode).center[span]
            center *= math.sqrt(max(2 * (center @ mean) / (center @ center + 1e-300) - 1, 1))
        gradient = precisions * (center @ directions)
        max_variance = (MAX_RIDGE_SD * prior.prior_scale) ** 2
        grid = tabulate_quadratic(curvature, gradient, prior.ridge_scale, max_variance)
        new = grid.compute_quantile(SKEWED_QUANTILE if is_skewed else 0.5)
        if abs(math.log(new / old)) < 0.1:
            return False
        prior.variance = new
        return True
