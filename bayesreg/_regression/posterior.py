"""The posterior of a regression with normal priors, for any family."""

import math
from collections.abc import Sequence

import numpy as np
from numpy import ndarray
from scipy.linalg import block_diag

from bayesreg._inference.density import Approximation, Density, LikelihoodBound
from bayesreg._inference.expansion import AuditedExpansion
from bayesreg._inference.mode import compute_covariance_factor
from bayesreg._kernels.chain import PythonTarget, Target
from bayesreg._kernels.log_density import LogDensitySum, RegressionPrior
from bayesreg._regression.approximations.likelihood_bounds import can_save_time
from bayesreg._regression.likelihood import Likelihood
from bayesreg._regression.predictor import Predictor

MIN_ROW_RATIO = 50  # rows for each parameter, below which an expansion is rarely accurate


class RegressionDensity(Density):
    """Over the predictors' working coefficients, then the log auxiliary parameters."""

    has_gradient = True

    def __init__(
        self,
        likelihood: Likelihood,
        predictors: Sequence[Predictor],
        scale_priors: ndarray,
        start: ndarray,
    ) -> None:
        super().__init__(start)
        self.likelihood, self.log_concave = likelihood, likelihood.family.is_log_concave
        factors, shifts = zip(*(predictor.build_prior() for predictor in predictors), strict=True)
        self._factor = factors[0] if len(factors) == 1 else block_diag(*factors)
        self._shift, self._scale_priors = np.concatenate(shifts), scale_priors

    def _build_prior(self) -> RegressionPrior:
        kernel = self.likelihood.family.build_kernel()
        return RegressionPrior(self._factor, self._shift, self._scale_priors, kernel)

    def compute_log_densities(self, points: ndarray) -> ndarray:
        points = np.ascontiguousarray(points)
        values = self.likelihood.compute_log_densities(points)
        return values + self._build_prior().compute_log_densities(points)

    def compute_gradients(self, points: ndarray) -> tuple[ndarray, ndarray]:
        points = np.ascontiguousarray(points)
        values, gradients = self.likelihood.compute_gradients(points)
        prior_values, prior_gradients = self._build_prior().compute_gradients(points)
        return values + prior_values, gradients + prior_gradients

    def compute_log_evidence(self, mode: Approximation) -> float:
        """Laplace's approximation, up to a constant."""
        ratio = self.compute_prior_factor(mode.center) @ mode.covariance_factor
        return self.compute_log_densities(mode.center[None])[0] + np.linalg.slogdet(ratio)[1]

    def compute_prior_gradient(self, point: ndarray) -> ndarray:
        return self._build_prior().compute_gradients(point[None])[1][0]

    def compute_prior_factor(self, point: ndarray) -> ndarray:
        """A factor of the log prior's negative Hessian."""
        k = len(self._shift)
        if k == self.dim:
            return self._factor
        steps = 1e-3 * np.eye(self.dim - k, self.dim, k)
        gradients = self._build_prior().compute_gradients(point + np.vstack([-steps, steps]))[1]
        curvature = (gradients[: len(steps), k:] - gradients[len(steps) :, k:]) / 2e-3
        factor = np.zeros((self.dim, self.dim))
        factor[:k, :k] = self._factor
        values, axes = curvature.diagonal(), np.eye(len(steps))
        if np.count_nonzero(curvature) > np.count_nonzero(values):  # a joint prior
            values, axes = np.linalg.eigh(curvature)
        factor[k:, k:] = (axes * np.sqrt(np.maximum(values, 0.01))).T
        return factor

    def compute_quadratic_approximation(
        self, point: ndarray, factor: ndarray
    ) -> tuple[float, ndarray, ndarray]:
        value, gradient, curvature = self.likelihood.compute_quadratic_approximation(point)
        if not (math.isfinite(value) and math.isfinite(curvature.sum())):
            return -math.inf, gradient, factor
        prior_values, prior_gradients = self._build_prior().compute_gradients(point[None])
        new_factor = compute_covariance_factor(curvature, self.compute_prior_factor(point))
        return value + prior_values[0], gradient + prior_gradients[0], new_factor

    def build_likelihood_bound(self, mode: Approximation) -> LikelihoodBound | None:
        family, row_count = self.likelihood.family, self.likelihood.row_count
        if not family.has_likelihood_bound:
            is_tall = can_save_time(row_count, self.dim) and row_count > MIN_ROW_RATIO * self.dim
            return AuditedExpansion.build_if_accurate(self, mode) if is_tall else None
        bound = family.build_likelihood_bound(self.likelihood, mode)
        return bound and _PosteriorBound(bound, self._build_prior())

    def build_target(self) -> Target:
        if (data := self.likelihood.chunks.get_single()) is None:
            return PythonTarget(self.dim, self)
        likelihood = data.build_likelihood(self.likelihood.family.build_kernel())
        return LogDensitySum(likelihood, self._build_prior())


class _PosteriorBound:
    def __init__(self, bound: LikelihoodBound, prior: RegressionPrior) -> None:
        self._bound, self._prior, self.center = bound, prior, bound.center
        self.has_light_tails = bound.has_light_tails

    def __call__(self, points: ndarray) -> tuple[ndarray, ndarray]:
        values, error = self._bound(points)
        return values + self._prior.compute_log_densities(points), error
