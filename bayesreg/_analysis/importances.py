"""Unit-free importances of the input columns, from the posterior of their coefficients."""

import math

import numpy as np
from numpy import ndarray

from bayesreg._analysis.posterior import Posterior
from bayesreg._inputs.table import Columns

MAX_PERIODS = 10  # at which a time-varying coefficient is evaluated
MIN_DRAWS_PER_COEFFICIENT = 4  # to estimate the coefficients' correlations


def compute_importances(
    posterior: Posterior, columns: Columns, required_columns: list[int]
) -> ndarray:
    """Return one importance for each input column; ``required_columns`` get the largest."""
    sources = dict(zip(columns.names, columns.sources, strict=True))
    blocks: dict[int, list[ndarray]] = {}
    for name in ("coef", "static_coef", "zero_coef"):
        if name not in posterior:
            continue
        draws, dims = posterior.stacked(name), posterior.dims[name]
        if dims[0] == "time":
            draws = draws[:, :: math.ceil(draws.shape[1] / MAX_PERIODS)]
        for k, feature in enumerate(posterior.coords[dims[-1]]):
            blocks.setdefault(sources[feature], []).append(draws[..., k].reshape(len(draws), -1))
    importances = np.zeros(len(columns.labels))
    for j, block in blocks.items():
        importances[j] = _compute_wald_score(np.hstack(block))
    # Finite, because SelectFromModel's default threshold is the mean.
    importances[required_columns] = importances.max(initial=0) + 1
    return importances


def _compute_wald_score(draws: ndarray) -> float:
    """Return abs(mean) / sd for one coefficient, and its joint analogue for (draw, coefficient)."""
    draws = draws[:, np.ptp(draws, axis=0) > 0]  # a reference class has constant draws
    draw_count, rank = draws.shape
    if not rank:
        return 0.0
    z_scores = draws.mean(axis=0) / draws.std(axis=0)
    if rank > 1 and draw_count >= MIN_DRAWS_PER_COEFFICIENT * rank:
        solution, _, rank, _ = np.linalg.lstsq(np.corrcoef(draws.T), z_scores, rcond=1e-12)
        # The inverse of a sample covariance is biased upwards.
        statistic = z_scores @ solution * (draw_count - rank - 2) / draw_count
    else:
        statistic = z_scores @ z_scores
    # AIC's penalty for each further coefficient; the second term keeps weak columns ordered.
    return math.sqrt(max(statistic - 2 * (rank - 1), statistic / rank))
