"""The posterior density of a custom model."""

from collections.abc import Mapping

import numpy as np
from numpy import ndarray

from bayesreg._inference.density import Approximation, Density, compute_conditional_sd
from bayesreg._models.custom.user_functions import UserFunction
from bayesreg._runtime.threads import split_range

MAX_CALL_ENTRIES = 2**15  # draws times rows, so that the function's temporaries stay in cache


class CustomDensity(Density):
    """The density in unconstrained coordinates. A non-finite log density is treated as -inf."""

    def __init__(
        self, functions: Mapping[str, UserFunction], X: ndarray, y: ndarray, weights: ndarray | None
    ) -> None:
        self.likelihood, self.prior = functions["log_likelihood_fn"], functions["log_prior_fn"]
        self.gradient = functions.get("gradient_fn") if weights is None else None
        self.functions, self.layout, self.data = functions, self.prior.layout, (X, y)
        super().__init__(self.layout.start)
        self.has_gradient, self.sample_weight = self.gradient is not None, weights
        weights = np.ones(len(X)) if weights is None else weights
        self.row_indices = None if weights.all() else np.flatnonzero(weights)
        self.weights = weights[weights > 0]

    def get_blocks(self, n_draws: int, min_size: int = 1) -> list[slice]:
        return split_range(n_draws, max(MAX_CALL_ENTRIES // len(self.data[0]), min_size))

    @np.errstate(all="ignore")
    def compute_pointwise(self, values: ndarray) -> ndarray:
        """Return the log-likelihoods (draw, row) of the rows of positive weight."""
        result = self.likelihood(values, *self.data)
        return result if self.row_indices is None else result[:, self.row_indices]

    @np.errstate(all="ignore")
    def compute_log_priors(self, points: ndarray) -> ndarray:
        """Include the log Jacobian. The prior is called only inside the bounds."""
        values, out = self.layout.constrain(points), np.full(len(points), -np.inf)
        if (is_valid := self.layout.is_inside_bounds(values)).any():
            out[is_valid] = self.prior(values[is_valid])
        out += self.layout.compute_log_jacobians(points)
        return np.where(np.isfinite(out), out, -np.inf)

    @np.errstate(all="ignore")
    def compute_log_densities(self, points: ndarray) -> ndarray:
        out = self.compute_log_priors(points)
        if (is_valid := out > -np.inf).any():
            values = self.layout.constrain(points[is_valid])
            blocks = (self.compute_pointwise(values[b]) for b in self.get_blocks(len(values)))
            out[is_valid] += np.concatenate([block @ self.weights for block in blocks])
        return np.where(np.isfinite(out), out, -np.inf)

    @np.errstate(all="ignore")
    def compute_gradients(self, points: ndarray) -> tuple[ndarray, ndarray]:
        if self.gradient is None:
            return self._compute_differences(points)
        log_densities, gradients = self.compute_log_densities(points), np.full(points.shape, np.nan)
        indices = np.flatnonzero(log_densities > -np.inf)
        for block in self.get_blocks(len(indices)):
            values = self.layout.constrain(points[indices[block]])
            gradients[indices[block]] = self.gradient(values, *self.data)
        return log_densities, self.layout.transform_gradients(points, gradients)

    def use_differences(self, mode: Approximation) -> None:
        """Approximate the gradient by forward differences, evaluated as one batch.

        NUTS stays exact under the approximation, since it weights points by their exact densities.
        """
        self.has_gradient, self._steps = True, 1e-5 * compute_conditional_sd(mode.covariance_factor)

    def _compute_differences(self, points: ndarray) -> tuple[ndarray, ndarray]:
        steps = np.eye(self.dim + 1, self.dim, -1) * self._steps
        log_densities = np.array([self.compute_log_densities(point + steps) for point in points])
        return log_densities[:, 0], (log_densities[:, 1:] - log_densities[:, :1]) / self._steps

    @np.errstate(all="ignore")
    def check_start(self) -> None:
        """Raise unless both functions run, and are finite, at the start."""
        start = self.layout.constrain(self.start[None])
        location = (
            f"at the start ({self.layout.format_draw(start[0])}). Check the parameters' bounds, or "
            "give a Parameter a `start` where the density is positive."
        )
        if not np.isfinite(value := self.prior(start)[0]):
            raise ValueError(f"`{self.prior.name}` is {value} {location}".replace("nan", "NaN", 1))
        values = self.compute_pointwise(start)[0]
        if not (finite := np.isfinite(values)).all():
            row = finite.argmin() if self.row_indices is None else self.row_indices[finite.argmin()]
            value = f"{values[finite.argmin()]}".replace("nan", "NaN")
            raise ValueError(f"`{self.likelihood.name}` is {value} in row {row} {location}")

    @np.errstate(all="ignore")
    def check_gradient(self, mode: Approximation, rng: np.random.Generator) -> None:
        """Raise if the gradient disagrees with differences at each of a few points."""
        sd = compute_conditional_sd(mode.covariance_factor)
        is_mismatch = np.ones(self.dim, bool)
        for point in mode.center + rng.standard_normal((3, self.dim)) @ mode.covariance_factor.T:
            log_density, gradients = self.compute_gradients(point[None])
            steps = np.diag(1e-3 * sd)
            after, before = map(self.compute_log_densities, (point + steps, point - steps))
            expected = (after - before) / 2e-3
            tolerance = 1e-3 + 1e-2 * np.abs(expected) + 1e-11 * np.abs(log_density)
            is_close = np.abs(gradients[0] * sd - expected) < tolerance
            is_mismatch &= np.isfinite(expected) & ~is_close
        if names := [name for name, span in self.layout.slices.items() if is_mismatch[span].any()]:
            raise ValueError(
                f"`gradient_fn` disagrees with finite differences for {names}. It must be the "
                "gradient of the summed log-likelihood plus the log-prior, in the parameters' own "
                "units. Correct it, or leave it out."
            )
