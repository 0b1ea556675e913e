"""Checks a smooth's basis and its sd against the data, early in the warm-up.

The components are nearly orthogonal over the rows. So the surrogate gives each, sampled or not, its
own factor of the marginal likelihood of the sd. That shows which ones have a negligible variance,
and finds a mode at a much larger sd, such as that of many cycles beside that of noise.
"""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from bayesreg._kernels.scale_prior import compute_log_priors
from bayesreg._regression.samplers.transport.model import SmoothUnknowns
from bayesreg._regression.samplers.transport.problem import SmoothDesign
from bayesreg._regression.terms.margin import compute_gram

CURRENT = 12  # the index of the factor 1
SD_FACTORS = np.exp(np.arange(-CURRENT, 41) / 4)
MIN_NOISE_FRACTION = 0.03  # of the variance: below it, the lack of orthogonality matters
PLAUSIBLE_LOG_RATIO = 2.0  # below the largest density of the log sd
MIN_SIGNAL_RATIO = 0.02  # of a component's prior variance to its sampling variance, to be added
MAX_OMITTED_FRACTION = 0.02  # of the effective degrees of freedom; 1% of an interval's width
MIN_MODE_SD_FACTOR, MIN_MODE_LOG_RATIO = 5.0, 5.0  # for a restart in another mode


def revise_smooth(
    smooth: SmoothUnknowns,
    sds: ndarray,
    coefs: ndarray,
    weights: ndarray,
    derivatives: ndarray,
    noise_df: float,
) -> tuple[SmoothDesign, bool]:
    """Return the design with which to start again, and whether this smooth needs that.

    ``coefs`` are the surrogate's means given ``sds``, and ``derivatives`` are at those means. If a
    dispersion parameter has absorbed what the smooth misses, ``noise_df`` is the number of rows.
    """
    design, loadings = smooth.design, smooth.loadings.T
    information, scores = np.empty((2, len(loadings), len(design.expansion)))
    for copy, loading in enumerate(loadings):
        gram = compute_gram(smooth.splines, np.einsum("k,l,kln->n", loading, loading, weights))
        information[copy] = np.sum(design.expansion @ gram * design.expansion, axis=1)
        scores[copy] = design.expansion @ (loading @ derivatives @ smooth.splines)
    scores[:, design.active] += information[:, design.active] * coefs.reshape(len(loadings), -1)

    grid = SD_FACTORS[:, None] * sds
    variances = 1 / (grid**-2 @ design.penalties[:-1] + design.penalties[-1])[:, None]
    ratios = variances * information  # (grid, copy, component)
    explained = np.sum(scores**2 * variances / (1 + ratios), axis=(1, 2))
    explained -= explained[CURRENT]
    if noise_df:  # the dispersion is profiled out
        explained = -noise_df * np.log(np.maximum(1 - explained / noise_df, MIN_NOISE_FRACTION))
    log_density = (explained - np.log1p(ratios).sum(axis=(1, 2))) / 2
    log_density += compute_log_priors(smooth.sd_prior, np.log(grid))
    best = log_density.argmax()
    upper = np.flatnonzero(log_density > log_density[best] - PLAUSIBLE_LOG_RATIO)[-1]

    signal = ratios[upper].max(axis=0)
    active = np.union1d(design.active, np.flatnonzero(signal > MIN_SIGNAL_RATIO))
    freedom = np.sum(ratios[upper] / (1 + ratios[upper]), axis=0)
    omitted = np.delete(freedom, design.active).sum()
    is_limited = len(active) > len(design.active) and omitted > MAX_OMITTED_FRACTION * freedom.sum()
    gain = log_density[best] - log_density[CURRENT]
    is_misplaced = SD_FACTORS[best] > MIN_MODE_SD_FACTOR and gain > MIN_MODE_LOG_RATIO
    return replace(design, active=active, initial_sd=grid[best]), bool(is_limited or is_misplaced)
