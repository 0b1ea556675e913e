"""The classifiers' ``predict_log_proba``."""

from typing import Any

import numpy as np
from numpy import ndarray

from bayesreg._runtime.threads import split_range

MIN_RESOLVED_PROBABILITY = 1e-8  # a smaller one may have lost digits to 1 - p, or underflowed


def predict_log_proba(self: Any, X: Any, *, average_group: bool = False) -> ndarray:
    """Give the log of ``predict_proba``, which stays accurate where that rounds to zero.

    $parameters_X
    $average_group

    Returns
    -------
    ndarray of shape (n_samples, n_classes)
        In the order of ``classes_``.
    """
    probabilities = self.predict_proba(X, average_group=average_group)
    is_small = probabilities < MIN_RESOLVED_PROBABILITY
    out = np.log(np.where(is_small, 1, probabilities))
    if not is_small.any():
        return out
    predictive = self._prepare_predictive(X, {"average_group": average_group})
    predictive = predictive._with_unit_row_values()
    for k in range(out.shape[1]):
        indices, y = np.flatnonzero(is_small[:, k]), np.full(len(out), float(k))
        for block in split_range(len(indices), predictive.rows_per_block):
            out[indices[block], k] = predictive.compute_log_mean_density(y, indices[block])
    return out
