"""Pilot estimates and default priors for the covariance of standardised regression errors."""

import numpy as np
from numpy import ndarray
from scipy.linalg import eigh

from bayesreg._runtime.threads import split_range
from bayesreg.priors import WishartPrecision

MAX_EM_STEPS = 300  # to reach a tiny variance with most rows incomplete
EM_TOLERANCE = 0.005
MAX_RIDGE_RATIO = 2  # to the covariance; the maximum for two errors
MIN_RESIDUAL_DF = 3  # of a joint fit, after one for each column and outcome
MAX_PILOT_VARIANCE_RATIO = 0.1  # joint over separate fits, to accept a small-sample joint fit
RIDGE_WEIGHT = 0.75  # pseudo-observations per other outcome; tuned for interval coverage
MIN_RELATIVE_VARIANCE = 1e-10  # per row: the resolution of a Gram matrix


def invert_positive_definite(matrices: ndarray) -> ndarray:
    """Invert by Cholesky factors, so that an ill-conditioned result stays positive definite."""
    factors = np.linalg.inv(np.linalg.cholesky(matrices))
    return factors.mT @ factors


def _compute_ridge_scatter(cov: ndarray, precision: ndarray) -> ndarray:
    """Return the scatter of one pseudo-observation: each error's variance given the others.

    It is capped relative to ``cov``, to preserve the variance along near-collinear directions.
    """
    ratios, axes = eigh(np.diag(1 / precision.diagonal()), cov)
    factor = cov @ axes * np.sqrt(ratios.clip(0, MAX_RIDGE_RATIO))
    return factor @ factor.T


def estimate_pilot_covariance(
    residuals: ndarray, design: ndarray, weights: ndarray
) -> tuple[ndarray, ndarray]:
    """Regress the standardised ``residuals`` of separate fits, with NaN, jointly on ``design``.

    Returns the coefficients and the error covariance. Only a joint fit estimates the small variance
    of the difference of near-collinear errors. An outcome with too few observed rows is excluded:
    its coefficients are zero, and its residual correlations are shrunk towards zero.
    """
    size, n_coef, n_rows = residuals.shape[1], design.shape[1], weights.sum()
    coef, missing = np.zeros((n_coef, size)), np.isnan(residuals)
    if size == 1:
        return coef, np.ones((1, 1))
    errors = np.where(missing, 0, residuals)
    products = errors.T * weights @ errors
    norms = np.sqrt(np.maximum(products.diagonal(), 1e-300))
    cov = products / norms / norms[:, None] * (n_rows / (n_rows + size))
    np.fill_diagonal(cov, 1)
    counts = weights @ ~missing
    order = np.argsort(-counts, kind="stable")
    joint = order[counts[order] >= n_coef + MIN_RESIDUAL_DF + np.arange(1, size + 1)]
    if len(joint) < size:
        if len(joint) > 1:  # the excluded outcomes keep their regression on these
            subset = residuals[:, joint]
            coef[:, joint], joint_cov = estimate_pilot_covariance(subset, design, weights)
            block = cov[np.ix_(joint, joint)]
            loadings = np.linalg.solve(block, cov[joint])
            cov += loadings.T @ (joint_cov - block) @ loadings
        return coef, cov
    is_exact = norms**2 < 1e-3 * counts  # the sd of an exact fit is only a lower bound
    floor = np.where(is_exact, 1, MIN_RELATIVE_VARIANCE * n_rows)
    coef, joint_cov = _fit_joint_regression(residuals, design, weights, cov, floor)
    if counts.min() >= 2 * (n_coef + size + 1):
        return coef, joint_cov
    # With few rows the joint fit is noisy, so use it only in directions of far lower variance.
    ratios, axes = eigh(joint_cov, cov)
    factor = cov @ axes * np.sqrt(np.where(ratios < MAX_PILOT_VARIANCE_RATIO, ratios, 1))
    return coef, factor @ factor.T


def _fit_joint_regression(
    residuals: ndarray, design: ndarray, weights: ndarray, cov: ndarray, floor: ndarray
) -> tuple[ndarray, ndarray]:
    """Run EM from ``cov``, regularised by one pseudo-observation for each outcome."""
    size, n_coef, n_rows = len(cov), design.shape[1], weights.sum()
    norms = np.sqrt(weights @ design**2) + 1e-300
    design = design / norms
    weighted = design.T * weights
    inverse = np.linalg.inv(weighted @ design + 1e-12 * np.eye(n_coef))
    coef, errors, missing = np.zeros((n_coef, size)), residuals.copy("K"), np.isnan(residuals)
    for _ in range(MAX_EM_STEPS):
        precision = invert_positive_definite(cov)
        missing_cov = impute_conditional_means(errors, missing, precision, weights)
        step = inverse @ (weighted @ errors)
        coef, errors = coef + step, errors - design @ step
        scatter = errors.T * weights @ errors + missing_cov
        scatter += size * _compute_ridge_scatter(cov, precision)
        previous, cov = cov, (scatter + np.diag(floor)) / (n_rows + size - n_coef)
        # EM converges slowly for a variance that few rows identify, so test the smallest ratio.
        ratios = eigh(cov, previous, eigvals_only=True)
        if ratios[0] > 1 - EM_TOLERANCE and np.log(ratios).mean() < 0.02:
            break
    return coef / norms[:, None], cov + np.diag(floor)


def impute_conditional_means(
    errors: ndarray, missing: ndarray, precision: ndarray, weights: ndarray
) -> ndarray:
    """Impute the conditional means in place, and return the summed conditional covariance."""
    size, counts = len(precision), missing.sum(axis=1)
    total = np.zeros(size * size)
    errors[missing] = 0
    for count in np.unique(counts[counts > 0]):
        indices = np.flatnonzero(counts == count)
        for rows in (indices[part] for part in split_range(len(indices), 1 + 2**20 // count**2)):
            columns = np.nonzero(missing[rows])[1].reshape(-1, count)
            cells = columns[:, :, None] * size + columns[:, None]
            cov = invert_positive_definite(precision.take(cells))
            natural_mean = np.take_along_axis(errors[rows] @ precision, columns, axis=1)
            errors[rows[:, None], columns] = -(cov @ natural_mean[..., None])[..., 0]
            total += np.bincount(cells.ravel(), (cov * weights[rows, None, None]).ravel(), size**2)
    return total.reshape(size, size)


def build_default_cov_prior(cov: ndarray, sd: ndarray, n_rows: float = 1.0) -> WishartPrecision:
    """Return a weak prior whose scatter is ``n_rows * cov``, for errors divided by ``sd``.

    Each error is implicitly regressed on the others. Without a ridge on that regression, a system
    of many equations underestimates the posterior variance of its coefficients.
    """
    precision = invert_positive_definite(cov)
    ridge = RIDGE_WEIGHT * (len(sd) - 1) * _compute_ridge_scatter(cov, precision)
    scale = invert_positive_definite(n_rows * cov + ridge)
    return WishartPrecision(len(sd) + 2.0, scale / sd / sd[:, None])


def standardize_wishart_prior(
    prior: WishartPrecision, sd: ndarray, argument: str
) -> tuple[float, ndarray]:
    """Return the degrees of freedom and the inverse scale, for errors divided by ``sd``."""
    df, factor = prior._get_df_and_factor(len(sd), argument)
    inverse = np.linalg.inv(factor * sd[:, None])
    return df, inverse.T @ inverse


def unpack_cov(packed: ndarray, sd: ndarray) -> ndarray:
    """Return covariances (..., k, k) in the data's units, from their packed lower triangles."""
    indices = np.arange(len(sd))
    row, column = np.maximum.outer(indices, indices), np.minimum.outer(indices, indices)
    cov = packed.take(row * (row + 1) // 2 + column, axis=-1)
    cov *= sd * sd[:, None]
    return cov
