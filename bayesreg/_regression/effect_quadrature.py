"""The likelihood of a row in an unseen group, by adaptive quadrature over the group's effect."""

from collections.abc import Callable

import numpy as np
from numpy import ndarray

from bayesreg._analysis.distribution import LOG_SQRT_2PI

NODE_COUNT = 20
MAX_NEWTON_STEPS = 400
MAX_ETA_STEP = 2.0  # longer Newton steps can cycle under a logit link
MODE_TOLERANCE = 0.1  # in sds of the integrand
DIFFERENCE_STEP = 1e-4  # in eta


def integrate_effect(
    evaluate: Callable[[ndarray, bool], tuple[ndarray, ndarray]],
    mean: ndarray,
    sd: ndarray,
    saturated_eta: ndarray,
    unit: ndarray | float = 1.0,
) -> ndarray:
    """Return log E[exp(f(eta))] for eta ~ Normal(mean, sd); all are (draw, row).

    ``evaluate(eta, with_derivative)`` returns f and its derivative, and f is near its maximum at
    ``saturated_eta``. The Gauss-Hermite nodes follow each integrand's mode and curvature, so a
    likelihood that is much narrower than ``sd`` loses no accuracy. Steps in eta are in ``unit``.
    """
    sd = np.maximum(sd, 1e-12 * unit)
    difference, max_step = DIFFERENCE_STEP * unit, MAX_ETA_STEP * unit

    def compute_log_integrand(z: ndarray) -> ndarray:
        return evaluate(mean + sd * z, False)[0] - 0.5 * z * z

    saturated = (saturated_eta - mean) / sd
    mode = saturated * (compute_log_integrand(saturated) > compute_log_integrand(0 * mean))
    for _ in range(MAX_NEWTON_STEPS):
        derivative, shifted = (evaluate(mean + sd * mode + h, True)[1] for h in (0, difference))
        scale = 1 / np.sqrt(1 + sd * sd * np.maximum(derivative - shifted, 0) / difference)
        step = (sd * derivative - mode) * scale  # in units of scale
        step *= np.abs(step) > MODE_TOLERANCE  # a converged row is independent of the others
        if not step.any():
            break
        mode += np.clip(step * scale * sd, -max_step, max_step) / sd

    peak, total = compute_log_integrand(mode), np.zeros(mean.shape)
    for node, weight in zip(*np.polynomial.hermite_e.hermegauss(NODE_COUNT), strict=True):
        log_ratio = compute_log_integrand(mode + scale * node) - peak
        total += weight * np.exp(node * node / 2) * np.exp(np.clip(log_ratio, -100, 100))
    return peak + np.log(total * scale) - LOG_SQRT_2PI
