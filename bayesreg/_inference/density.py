"""The interface of the log densities that the general samplers take."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy import ndarray

from bayesreg._kernels.chain import PythonTarget, Target


@dataclass(frozen=True)
class Approximation:
    """Normal(center, L @ L.T), with L = ``covariance_factor``: a proposal or a metric."""

    center: ndarray
    covariance_factor: ndarray


def compute_conditional_sd(covariance_factor: ndarray) -> ndarray:
    return 1 / np.linalg.norm(np.linalg.inv(covariance_factor), axis=0)


class LikelihoodBound(Protocol):
    """A fast approximation of a log density, with a bound on its error."""

    @property
    def center(self) -> ndarray | None:
        """An estimate of the posterior mean, or None."""

    @property
    def has_light_tails(self) -> bool:
        """Whether the density is known to be negligible where the expansion ends."""

    def __call__(self, points: ndarray) -> tuple[ndarray, ndarray]:
        """Return the approximate log densities, and bounds on their absolute errors."""


class Density:
    """An unnormalised log density on R^dim, evaluated for batches of points (m, dim).

    A subclass implements ``compute_log_densities``, which may return -inf or NaN outside the
    support or on overflow. Overriding the other methods makes the samplers faster.
    """

    has_gradient = False
    log_concave = False  # if true, the tails are not probed for further mass

    def __init__(self, start: ndarray, scale: ndarray | float = 1.0) -> None:
        """``start`` must have a finite density; ``scale`` approximates each coordinate's sd."""
        self.start = np.asarray(start, float)
        self.dim = len(self.start)
        self.scale = scale

    def compute_log_densities(self, points: ndarray) -> ndarray:
        raise NotImplementedError

    def compute_gradients(self, points: ndarray) -> tuple[ndarray, ndarray]:
        """Return the log densities (m,) and their gradients (m, dim)."""
        raise NotImplementedError

    def compute_quadratic_approximation(
        self, point: ndarray, factor: ndarray
    ) -> tuple[float, ndarray, ndarray]:
        """Return the log density, its gradient, and a factor of the inverse negative Hessian.

        The default takes finite differences along the columns of ``factor``, the previous estimate.
        """
        dim, step = self.dim, 0.05
        axes = step * factor.T
        if self.has_gradient:
            points = np.vstack([point, point + axes, point - axes])
            values, gradients = self.compute_gradients(points)
            gradient = gradients[0] @ factor
            curvature = (gradients[dim + 1 :] - gradients[1 : dim + 1]) @ factor / (2 * step)
            curvature = 0.5 * (curvature + curvature.T)
        else:
            i, j = np.nonzero(np.tri(dim, k=-1))
            offsets = np.vstack([axes, axes[i] + axes[j]])
            points = np.vstack([point, point + offsets, point - offsets])
            values = self.compute_log_densities(points)
            up, down = values[1:].reshape(2, -1)
            with np.errstate(invalid="ignore", over="ignore"):
                gradient = (up[:dim] - down[:dim]) / (2 * step)
                directional = (2 * values[0] - up - down) / step**2
                curvature = np.diag(directional[:dim])
                mixed_partials = 0.5 * (directional[dim:] - directional[i] - directional[j])
                curvature[i, j] = curvature[j, i] = mixed_partials
        if not np.isfinite(curvature).all():  # the finite-difference steps are too long
            return values[0], np.full(dim, np.nan), 0.1 * factor
        eigenvalues, eigenvectors = np.linalg.eigh(curvature)
        new_factor = factor @ (eigenvectors / np.sqrt(np.maximum(np.abs(eigenvalues), 0.01)))
        return values[0], np.linalg.solve(factor.T, gradient), new_factor

    def build_likelihood_bound(self, mode: Approximation) -> LikelihoodBound | None:
        """Return an expansion around ``mode`` with an error bound, if that saves time."""
        return None

    def build_target(self) -> Target:
        """Return this density as a ``Target`` for one compiled chain."""
        return PythonTarget(self.dim, self)


class CompiledDensity(Density):
    """A density whose subclass implements only ``build_target``."""

    def compute_log_densities(self, points: ndarray) -> ndarray:
        return self.build_target().compute_log_densities(np.ascontiguousarray(points))

    def compute_gradients(self, points: ndarray) -> tuple[ndarray, ndarray]:
        return self.build_target().compute_gradients(np.ascontiguousarray(points))
