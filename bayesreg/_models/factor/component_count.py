"""Maximum-likelihood factor analysis, to initialise the chains and select the factor count."""

import math
from dataclasses import dataclass

import numpy as np
from numpy import ndarray
from scipy.optimize import fmin_l_bfgs_b

from bayesreg._analysis.distribution import LOG_SQRT_2PI
from bayesreg._kernels.lapack import compute_leading_eigenpairs

MIN_UNIQUENESS = 1e-6  # the noise's fraction of a column's variance
MIN_ROWS_PER_FACTOR = 4  # near an exact fit, the log-likelihood exceeds any penalty
MAX_COUNTS_WITHOUT_IMPROVEMENT = 2


@dataclass(frozen=True)
class FactorEstimate:
    loadings: ndarray  # (p, k)
    noise_sd: ndarray
    log_likelihood: float  # per row


def compute_ledermann_bound(p: int) -> int:
    """Return the largest factor count with no more parameters than a covariance matrix."""
    return math.floor((2 * p + 1 - math.sqrt(8 * p + 1)) / 2)


def maximize_likelihood(correlation: ndarray, n: float, k: int) -> FactorEstimate:
    """Jöreskog's (1967) method: given the noise, the best loadings are eigenvectors."""
    p = len(correlation)

    def compute_profile(log_noise: ndarray) -> tuple[float, ndarray, ndarray]:
        inverse_sd = np.exp(-0.5 * log_noise)
        scaled = correlation * inverse_sd * inverse_sd[:, None]
        values, vectors = compute_leading_eigenpairs(scaled, k)
        excess = np.maximum(values - 1, 0)
        loadings = vectors * np.sqrt(excess)
        deviance = log_noise.sum() + scaled.trace() + (np.log1p(excess) - excess).sum()
        return deviance, 1 - scaled.diagonal() + np.square(loadings).sum(axis=1), loadings

    unexplained = 1 / np.linalg.inv(correlation + 0.01 * np.eye(p)).diagonal()
    start = np.log(unexplained * (1 - 0.5 * k / p) if n > 2 * p else np.full(p, 0.5))
    options = {"bounds": [(math.log(MIN_UNIQUENESS), 1)] * p, "pgtol": 0.02 / math.sqrt(n * p)}
    log_noise = fmin_l_bfgs_b(lambda x: compute_profile(x)[:2], start, maxfun=300, **options)[0]
    deviance, _, loadings = compute_profile(log_noise)
    noise_sd = np.exp(0.5 * log_noise)
    log_likelihood = -0.5 * deviance - p * LOG_SQRT_2PI
    return FactorEstimate(loadings * noise_sd[:, None], noise_sd, log_likelihood)


def select_component_count(
    correlation: ndarray, n: float, scale: ndarray
) -> tuple[FactorEstimate, dict]:
    """Return the fit of minimum BIC with at least one factor, and the evidence for 0, 1, ...

    ``scale`` holds the columns' sds, so that the log-likelihoods are those of the raw data.
    """
    p = len(correlation)
    solutions, records, best = [], [], 1
    for k in range(max(min(compute_ledermann_bound(p), int(n / MIN_ROWS_PER_FACTOR)), 1) + 1):
        solutions.append(maximize_likelihood(correlation, n, k))
        log_likelihood = n * (solutions[k].log_likelihood - np.log(scale).sum())
        n_parameters = p * (k + 2) - k * (k - 1) // 2
        bic = n_parameters * math.log(n) - 2 * log_likelihood
        records.append((log_likelihood, n_parameters, bic))
        if k > 1 and bic < records[best][2]:
            best = k
        if k >= best + MAX_COUNTS_WITHOUT_IMPROVEMENT:
            break
    columns = map(np.array, zip(*records, strict=True))
    evidence = dict(zip(("log_likelihood", "n_parameters", "bic"), columns, strict=True))
    odds = np.exp(0.5 * (evidence["bic"].min() - evidence["bic"]))
    return solutions[best], evidence | {"probability": odds / odds.sum()}
