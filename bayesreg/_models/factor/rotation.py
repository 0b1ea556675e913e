"""Alignment of loadings draws in rotation, sign and order.

Loadings are (..., feature, component) here, in units of each feature's sd.
"""

import numpy as np
from numpy import ndarray

from bayesreg._kernels.procrustes import align_draws

PILOT_DRAW_COUNT = 256  # to estimate the Procrustes target
PROMAX_POWER = 4


def align_loadings(draws: ndarray, use_varimax: bool) -> ndarray:
    """Rotate each draw towards the mean of the aligned draws, on its varimax or principal axes."""
    pilot = np.ascontiguousarray(draws[:: max(len(draws) // PILOT_DRAW_COUNT, 1)])
    target = pilot[0]
    for _ in range(3):
        target = align_draws(pilot, target).mean(axis=0)
    target = target @ np.linalg.eigh(target.T @ target)[1]
    target = rotate_varimax(target) if use_varimax else target
    target = target[:, np.argsort(-np.square(target).sum(axis=0))]
    signs = np.where((target**3).sum(axis=0) < 0, -1, 1)  # makes the large loadings positive
    return align_draws(draws, np.ascontiguousarray(target * signs))


def rotate_varimax(loadings: ndarray) -> ndarray:
    """Kaiser's (1958) rotation, a pair of factors at a time, without normalising the features."""
    loadings = loadings.copy()
    for _ in range(100):
        max_angle = 0.0
        for a in range(loadings.shape[1]):
            for b in range(a):
                pair = loadings[:, a] + 1j * loadings[:, b]
                squares = pair * pair
                angle = np.angle(squares @ squares - squares.sum() ** 2 / len(pair)) / 4
                pair *= np.exp(-1j * angle)
                loadings[:, a], loadings[:, b] = pair.real, pair.imag
                max_angle = max(max_angle, abs(angle))
        if max_angle < 1e-4:
            break
    return loadings


def rotate_promax(draws: ndarray) -> tuple[ndarray, ndarray]:
    """Return each varimax draw's oblique pattern matrix and factor correlations.

    The pattern is the least-squares fit to a power of the loadings (Hendrickson and White, 1964).
    """
    target = draws * np.abs(draws) ** (PROMAX_POWER - 1)
    basis, upper = np.linalg.qr(draws)
    fit = basis.mT @ target
    factors = np.linalg.solve(fit, upper)  # draws = (basis @ fit) @ factors
    sd = np.linalg.norm(factors, axis=-1, keepdims=True)
    factors /= sd
    correlation = factors @ factors.mT
    np.einsum("...ii->...i", correlation)[:] = 1
    return basis @ fit * sd.mT, correlation
