"""Coordinates for theta where only the sum of two variances is identified.

With one row in each region, the independent part of a spatial term and the family's noise explain
the same variation. The posterior is then a curved ridge in their cube roots x and y. It is nearly
straight in (x**6 + y**6)**(1/6) and log(x / y), which ``transport_ridge.pxd`` also computes.
"""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from bayesreg._regression.samplers.transport.model import GroupUnknowns, TransportModel

MAX_REPLICATE_COUNT = 50  # more would identify the noise variance to within 20%
MIN_LEVELS_PER_REPLICATE = 4


def find_ridge_index(model: TransportModel, nested: Sequence[GroupUnknowns]) -> int:
    """Return the index in theta of the sd that is confounded with the noise, or -1."""
    group = next((group for group in nested if group.is_spatial), None)
    if group is None or not (model.has_sigma or model.has_shape) or not group.loadings[0, 0]:
        return -1
    level_count = np.count_nonzero(np.bincount(group.codes))
    limit = min(MAX_REPLICATE_COUNT, level_count / MIN_LEVELS_PER_REPLICATE)
    return group.theta_start if model.weight_sum - level_count < limit else -1


def straighten_ridge(model: TransportModel, index: int, thetas: ndarray) -> ndarray:
    """Return a copy of ``thetas`` (..., theta) in the ridge's coordinates."""
    thetas = thetas.copy()
    if index >= 0:
        x, y = thetas[..., index], thetas[..., noise_index := model.auxiliary_indices[0]]
        y = y if model.has_sigma else np.exp(-y / 6)
        thetas[..., index], thetas[..., noise_index] = (x**6 + y**6) ** (1 / 6), np.log(x / y)
    return thetas
