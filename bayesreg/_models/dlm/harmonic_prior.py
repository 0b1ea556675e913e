"""Empirical Bayes for the constant harmonics: how many each season has, and their prior sds."""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from bayesreg._inference.context import SamplerContext
from bayesreg._models.dlm.conditionals import add_jitter
from bayesreg._models.dlm.gibbs import find_start
from bayesreg._models.dlm.layout import StateLayout
from bayesreg._models.dlm.priors import HARMONIC_PRIOR_SD, DynamicModel

DECAY_POWERS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0)  # the prior sd of harmonic k is scale / k^power
SCALE_COUNT = 20
MIN_SCALE = 0.5  # in standard errors of a coefficient
COLUMN_PENALTY = 0.1  # in log marginal likelihood: drops harmonics that only cost time


def fit_harmonic_prior(
    model: DynamicModel, context: SamplerContext, selects_counts: bool
) -> tuple[StateLayout, ndarray]:
    """Maximize the marginal likelihood at the sds' mode, a season at a time.

    Return the layout with the selected counts, and the prior sd of each of its harmonic columns.
    """
    layout, harmonics, chain = model.layout, model.layout.harmonics, find_start(model, context)[0]
    _, (gram,), (gradient,) = chain.expand_likelihood()
    natural_mean = gradient + gram @ (chain.coefs[0] - model.static_mean)
    prior_precision, is_used = model.static_precision.copy(), np.ones(len(gram), bool)
    sds, counts = np.full(len(harmonics.numbers), HARMONIC_PRIOR_SD), list(layout.harmonic_counts)
    static_indices = len(layout.static_columns) + np.cumsum(~harmonics.is_drifting) - 1
    for season in np.argsort(layout.periods):
        if not len(
            columns := np.flatnonzero((harmonics.seasons == season) & ~harmonics.is_drifting)
        ):
            continue
        own, numbers = static_indices[columns], harmonics.numbers[columns]
        is_used[own], prior_precision[own, own] = False, 0
        order = np.append(np.flatnonzero(is_used), own)
        precision = (gram + prior_precision)[np.ix_(order, order)]
        sds[columns], size = _search_grid(precision, natural_mean[order], numbers, selects_counts)
        is_used[own[:size]], prior_precision[own, own] = True, sds[columns] ** -2.0
        counts[season] = int(numbers[size - 1]) if selects_counts else counts[season]
    is_kept = harmonics.numbers <= np.array(counts)[harmonics.seasons]
    return replace(layout, harmonic_counts=tuple(counts)), sds[is_kept]


def _search_grid(
    precision: ndarray, natural_mean: ndarray, numbers: ndarray, selects_counts: bool
) -> tuple[ndarray, int]:
    """Return the best prior sds of the last ``len(numbers)`` columns, and how many to keep.

    One Cholesky factor gives the marginal likelihood of every leading subset of the columns.
    """
    own = np.arange(len(precision) - len(numbers), len(precision))
    is_candidate = np.append(np.diff(numbers) > 0, True) if selects_counts else own == own[-1]
    information = max(precision.diagonal()[own].max(), 1.0)
    # The factor's last row is then the whitened natural mean.
    bordered = np.block([[precision, natural_mean[:, None]], [natural_mean, 1e300]])
    candidates = []
    for scale in np.geomspace(MIN_SCALE / np.sqrt(information), HARMONIC_PRIOR_SD, SCALE_COUNT):
        for power in DECAY_POWERS:
            sds, matrix = scale * (numbers / numbers[0]) ** -power, add_jitter(bordered)
            matrix[own, own] += sds**-2.0
            lower = np.linalg.cholesky(matrix)
            gains = lower[-1, own] ** 2 / 2 - np.log(lower[own, own] * sds) - COLUMN_PENALTY
            evidence = np.where(is_candidate, gains.cumsum(), -np.inf)
            candidates.append((evidence.max(), sds, int(evidence.argmax()) + 1))
    return max(candidates, key=lambda candidate: candidate[0])[1:]
