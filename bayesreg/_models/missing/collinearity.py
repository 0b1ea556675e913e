"""Correction of imputed values in collinear columns.

The default prior is wide along the design's directions of low variance, unless that is zero.
Imputation error would make an unidentified direction appear weakly identified.
"""

import numpy as np
from numpy import ndarray
from scipy.sparse.csgraph import connected_components

from bayesreg._kernels.lapack import factorize_qr
from bayesreg._models.multivariate.missing_patterns import group_by_pattern

MIN_VARIANCE_INFLATION = 5  # a column's variance over its variance given the others
MIN_PARTIAL_CORRELATION = 0.5
MIN_RESIDUAL_DF = 3  # rows beyond one per column, to estimate a near-collinear direction
NEAR_COLLINEAR_SD, COLLINEAR_SD = 0.03, 1e-9  # along a direction, in sds of the columns
IMPUTATION_ERROR = 1e-4  # in sds, if too few rows observe the columns jointly


def project_imputed_values(imputed: ndarray, is_missing: ndarray, scales: ndarray) -> ndarray:
    """Project the imputed values, in place, onto the linear relations among the observed ones.

    Returns each column's remaining error, relative to its magnitude.
    """
    standard, error = (imputed - imputed[0]) / scales, np.zeros(len(scales))
    for columns in _find_collinear_sets(standard):
        values, missing = standard[:, columns], is_missing[:, columns]
        observed = values[~missing.any(axis=1)]
        if len(observed) < len(columns) + MIN_RESIDUAL_DF:
            error[columns] = IMPUTATION_ERROR * missing.any(axis=0)
        else:
            imputed[:, columns] += _compute_corrections(values, missing, observed) * scales[columns]
    return error * scales / np.maximum(np.abs(imputed).max(axis=0), scales)


def _find_collinear_sets(standard: ndarray) -> list[ndarray]:
    """Return the sets of columns with high variance inflation and high partial correlation."""
    centered = standard - standard.mean(axis=0)
    cov = centered.T @ centered / len(centered)
    precision = np.linalg.inv(cov + 1e-6 * np.eye(len(cov)))
    inflated = np.flatnonzero(precision.diagonal() > MIN_VARIANCE_INFLATION)
    norms = np.sqrt(precision.diagonal()[inflated])
    partial_correlation = precision[np.ix_(inflated, inflated)] / norms / norms[:, None]
    count, labels = connected_components(np.abs(partial_correlation) > MIN_PARTIAL_CORRELATION)
    return [inflated[labels == k] for k in range(count)]


def _compute_corrections(values: ndarray, missing: ndarray, observed: ndarray) -> ndarray:
    """Return the minimal changes that satisfy the near-collinear relations of ``observed``."""
    center, corrections = observed.mean(axis=0), np.zeros_like(values)
    _, sds, directions = np.linalg.svd(factorize_qr(observed - center) / np.sqrt(len(observed)))
    whitener = (directions / np.maximum(sds, COLLINEAR_SD)[:, None])[sds < NEAR_COLLINEAR_SD]
    if len(whitener):
        for columns, rows in group_by_pattern(missing):
            left, singular, right = np.linalg.svd(whitener[:, columns], full_matrices=False)
            residuals = (values[rows] - center) @ whitener.T @ left
            corrections[np.ix_(rows, columns)] = -residuals * (singular / (1 + singular**2)) @ right
    return corrections
