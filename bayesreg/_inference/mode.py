"""The normal approximation at a density's mode."""

import math

import numpy as np
from numpy import ndarray

from bayesreg._inference.density import Approximation, Density
from bayesreg._kernels.lapack import factorize_cholesky, factorize_qr, invert_upper

MAX_NEWTON_STEPS = 200
STEP_TOLERANCE = 0.1  # in sds; the remaining error is about its square


def find_mode(density: Density) -> Approximation:
    """Newton's method with backtracking. An inexact mode affects only the samplers' speed."""
    point = density.start
    factor = last_valid = np.eye(density.dim) * density.scale
    value, gradient, new_factor = density.compute_quadratic_approximation(point, factor)
    if not math.isfinite(value):
        raise ValueError(
            f"The log posterior density is {value} at the starting point. Check that the priors "
            "are in the units of the data, and that the data hold no extreme values."
        )
    for _ in range(MAX_NEWTON_STEPS):
        trace = np.vdot(new_factor, new_factor)
        if not 1e-300 < trace < math.inf:  # at a boundary of the support, every step is too long
            return Approximation(point, last_valid)
        # Finite differences are accurate only if their steps had about the new factor's scale.
        is_stable = abs(math.log(trace) - math.log(np.vdot(factor, factor))) < 3
        last_valid = new_factor if is_stable else last_valid
        factor, whitened = new_factor, gradient @ new_factor
        distance = math.sqrt(whitened @ whitened)
        if distance < STEP_TOLERANCE and is_stable:
            return Approximation(point + factor @ whitened, factor)
        step = factor @ whitened if math.isfinite(distance) else 0 * point
        expansion = density.compute_quadratic_approximation(point + step, factor)
        if not expansion[0] >= value + 1e-4 * distance**2 and distance >= STEP_TOLERANCE:
            step = _search_line(density, point, step, value)
            if is_stable and not step.any():
                break
            expansion = density.compute_quadratic_approximation(point + step, factor)
        point, (value, gradient, new_factor) = point + step, expansion
    return Approximation(point, factor)


def _search_line(density: Density, point: ndarray, step: ndarray, value: float) -> ndarray:
    """Backtrack by halving ``step``. Return zero if no length increases the log density."""
    for halvings in np.arange(1, 65).reshape(-1, 4):
        steps = 0.5 ** halvings[:, None] * step
        values = np.fmax(density.compute_log_densities(point + steps), -np.inf)
        if values.max() > value + 1e-6:
            return steps[values.argmax()]
    return 0 * step


def compute_covariance_factor(curvature: ndarray, prior_factor: ndarray) -> ndarray:
    """Return a factor of the inverse of ``curvature + prior_factor.T @ prior_factor``.

    If that sum is ill-conditioned or indefinite, use the QR decomposition of the stacked factors.
    """
    precision = curvature + prior_factor.T @ prior_factor
    upper = factorize_cholesky(precision)
    if upper is None or (upper.diagonal() ** 2 < 1e-9 * precision.diagonal()).any():
        floor = 1e-200 * np.abs(curvature).max(axis=1) + 1e-300  # keeps the scaled matrix finite
        scale = np.sqrt(np.abs(curvature.diagonal()) + floor)
        eigenvalues, eigenvectors = np.linalg.eigh(curvature / scale / scale[:, None])
        data_factor = (eigenvectors * np.sqrt(np.abs(eigenvalues) + 1e-15)).T * scale
        upper = factorize_qr(np.vstack([data_factor, prior_factor]))
    return invert_upper(upper)


def shift_to_mean(density: Density, mode: Approximation) -> Approximation:
    """Shift the centre by the third-order estimate of the mean minus the mode.

    The expected gradient is zero, so take a Newton step on the gradient's average.
    """
    factor, axes = mode.covariance_factor, mode.covariance_factor.T
    _, gradients = density.compute_gradients(mode.center + np.vstack([0 * axes[0], axes, -axes]))
    with np.errstate(invalid="ignore", over="ignore"):
        shift = (0.5 * gradients[1:].sum(axis=0) - (density.dim - 1) * gradients[0]) @ factor
        if not shift @ shift < 4 * density.dim:  # too skewed for the expansion to hold
            return mode
    return Approximation(mode.center + factor @ shift, factor)


def match_moments(density: Density, mode: Approximation) -> tuple[Approximation, float]:
    """Take a Newton step with the gradient and Hessian averaged over the approximation.

    The averages reflect skewness and smooth nondifferentiable points. Also return the approximate
    variance of the log density's non-quadratic remainder, which is zero for a normal density.
    """
    dim, angles = density.dim, np.arange(0.5, density.dim)
    steps = math.sqrt(2) * np.cos(np.pi / dim * angles * angles[:, None])  # orthogonal, and dense
    offsets = np.vstack([steps, -steps]) @ mode.covariance_factor.T
    _, gradients = density.compute_gradients(mode.center + offsets)
    with np.errstate(invalid="ignore", over="ignore"):
        up, down = (gradients @ mode.covariance_factor).reshape(2, dim, dim)
        even, curvature = (up + down) / 2, steps.T @ (down - up) / (2 * dim)
        gradient = even.sum(axis=0) / dim
        asymmetry = np.vdot(even, even) / dim
    if not asymmetry < 4 * dim:  # too skewed for a single step
        return mode, math.inf
    eigenvalues, eigenvectors = np.linalg.eigh((curvature + curvature.T) / 2)
    # Clip the curvature: if it is high on one side, the proposal is too narrow on the other.
    axes = eigenvectors / np.sqrt(np.clip(eigenvalues, 0.5, 1 + min(dim / 20, 1)))
    factor = mode.covariance_factor @ axes
    error_variance = asymmetry - 0.5 * gradient @ gradient
    if density.log_concave:
        # The tails are not probed, and symmetric heavy tails show only as reduced curvature. A term
        # a x^4 changes the curvature by about 4 a, and leaves the variance 24 a^2.
        error_variance = max(error_variance, 1.5 * np.sum(np.minimum(eigenvalues - 1, 0) ** 2))
    return Approximation(mode.center + factor @ (gradient @ axes), factor), error_variance
