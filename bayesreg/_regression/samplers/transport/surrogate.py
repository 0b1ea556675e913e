"""Row weights W and derivatives for the Gaussian surrogate of a log-likelihood.

Each function returns W (predictor, predictor, row) and the surrogate's derivative at a given eta.
In a location-scale family both are multiplied by sigma^2.
"""

import numpy as np
from numpy import ndarray

from bayesreg._regression.samplers.transport.model import TransportModel

MAX_IRLS_STEP = 2.0  # in eta, from a row's position to its working response
IRLS_DIFFERENCE_STEP = 0.25
PRIOR_ETA_VARIANCE = 1e-6  # the weight of the previous W in the regression


def _compute_derivatives(model: TransportModel, eta: ndarray, log_auxiliary: ndarray) -> ndarray:
    """Return the weighted derivatives (point, predictor + auxiliary, row) at each eta."""
    derivatives = model.build_kernel().evaluate_pointwise(
        model.y, model.response_statistics, eta, np.tile(log_auxiliary, (len(eta), 1)), True
    )[1]
    return derivatives * model.weights


def _compute_secants(
    model: TransportModel, eta: ndarray, steps: ndarray, log_auxiliary: ndarray
) -> ndarray:
    """Return minus the second derivatives (predictor, predictor + auxiliary, row)."""
    secants = np.empty((len(eta), len(eta) + len(log_auxiliary), eta.shape[1]))
    for k, step in enumerate(steps):
        points = np.array([eta, eta])
        points[:, k] += [-step, step]
        below, above = _compute_derivatives(model, points, log_auxiliary)
        secants[k] = (below - above) / (2 * step)
    return np.nan_to_num(secants, posinf=0, neginf=0)


def _compute_curvature(
    model: TransportModel, eta: ndarray, steps: ndarray, log_auxiliary: ndarray
) -> ndarray:
    """Return minus the Hessian by central differences, without its negative eigenvalues."""
    secants = _compute_secants(model, eta, steps, log_auxiliary)
    curvature = np.maximum(secants[:, : len(eta)] * np.eye(len(eta))[..., None], 0)
    # A scale's or shape's mixed derivatives have a mean near zero, which clipping would not keep.
    if (count := np.count_nonzero(model.auxiliary_intercepts < 0)) > 1:
        coupled = secants[:count, :count]
        eigenvalues, vectors = np.linalg.eigh((coupled + coupled.swapaxes(0, 1)).T / 2)
        curvature[:count, :count] = ((vectors * np.maximum(eigenvalues, 0)[:, None]) @ vectors.mT).T
    return curvature


def compute_auxiliary_weights(model: TransportModel, eta: ndarray, weights: ndarray) -> ndarray:
    """Return the part of W (auxiliary, predictor, row) that couples eta to those coordinates."""
    center, intercepts = model.auxiliary_center, model.auxiliary_intercepts
    coupling = np.zeros((len(center), *eta.shape))
    if len(center) > np.count_nonzero(intercepts >= 0):
        steps = np.full_like(eta, IRLS_DIFFERENCE_STEP)
        coupling[:] = _compute_secants(model, eta, steps, center)[:, len(eta) :].swapaxes(0, 1)
    coupling[intercepts[intercepts >= 0]] = weights[intercepts >= 0]
    return coupling


def compute_irls_weights(
    model: TransportModel, eta: ndarray, log_auxiliary: ndarray
) -> tuple[ndarray, ndarray]:
    """Return the surrogate of one step of iteratively reweighted least squares from ``eta``."""
    if model.is_location_scale:
        residuals, weights = model.y - eta, model.weights[None]
        if not model.is_gaussian:  # Huber's weights, as the curvature may be zero or negative
            threshold = 2 * np.median(np.abs(residuals)) + 1e-6
            weights = weights * threshold / np.maximum(np.abs(residuals), threshold)
        return weights[None], weights * residuals
    derivatives = _compute_derivatives(model, eta[None], log_auxiliary)[0, : len(eta)]
    weights = _compute_curvature(model, eta, np.full_like(eta, IRLS_DIFFERENCE_STEP), log_auxiliary)
    for k, derivative in enumerate(derivatives):
        weights[k, k] = np.maximum(weights[k, k], np.abs(derivative) / MAX_IRLS_STEP)
    return weights, derivatives


def fit_weights(
    model: TransportModel, moments: ndarray, previous_weights: ndarray, log_auxiliary: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """Return the mean eta and the surrogate there, from the means of ``add_row_moments``.

    With one predictor, it is the regression of each row's derivative on its eta. That fits
    skewed conditionals much better than the curvature does, and needs no second derivative.
    """
    eta, derivatives, squares, products = moments
    prior_variance = PRIOR_ETA_VARIANCE * (np.exp(2 * log_auxiliary[0]) if model.has_sigma else 1)
    prior_variance += 1e-14 * squares  # exceeds the rounding error of the next line
    variances = np.maximum(squares - eta**2, 0) + prior_variance
    mean = eta - np.append(log_auxiliary, 0)[model.auxiliary_intercepts, None]
    if len(eta) > 1:
        weights = _compute_curvature(model, mean, np.sqrt(3 * variances), log_auxiliary)
        return mean, weights, derivatives
    covariances = products - eta * derivatives - prior_variance * previous_weights[0]
    return mean, np.maximum(-covariances / variances, 0)[None], derivatives
