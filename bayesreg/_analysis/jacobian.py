"""The change of variables for a density of a transformed outcome."""

from typing import Any

import numpy as np
from numpy import ndarray

RELATIVE_STEPS = 10.0 ** -np.arange(3, 13)
LOG_JACOBIAN_TOLERANCE = 1e-3


def transform_outcomes(transformer: Any, y: ndarray) -> tuple[ndarray, ndarray]:
    """Return z = transform(y) as (row, outcome) and each row's log abs(det(dz / dy)).

    The log Jacobian is NaN in rows where the transformer is not invertible and differentiable.
    """

    def invert(values: ndarray) -> ndarray:
        return np.asarray(transformer.inverse_transform(values), float).reshape(y.shape)

    def estimate_log_jacobian(steps: ndarray) -> ndarray:
        derivatives = [(invert(z + h) - invert(z - h)) / (2 * h.sum()) for h in np.diag(steps)]
        return -np.linalg.slogdet(np.stack(derivatives, axis=-1)).logabsdet

    with np.errstate(all="ignore"):
        z = np.asarray(transformer.transform(y), float).reshape(y.shape)
        if not (is_finite := np.isfinite(z).all(axis=1)).all():
            return z, np.where(is_finite, 0.0, np.nan)
        scale = np.where(z.any(axis=0), np.abs(z).max(axis=0), 1.0)
        estimates = np.array([estimate_log_jacobian(step * scale) for step in RELATIVE_STEPS])
        # Each row takes the step at which consecutive central differences agree best.
        errors = np.nan_to_num(np.abs(np.diff(estimates, axis=0)), nan=np.inf)
        is_inverted = np.isclose(invert(z), y, 1e-6, 1e-6 * np.abs(y).max(axis=0)).all(axis=1)
    is_valid = is_inverted & (errors.min(axis=0) < LOG_JACOBIAN_TOLERANCE)
    return z, np.where(is_valid, estimates[errors.argmin(axis=0), np.arange(len(y))], np.nan)
