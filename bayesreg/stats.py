"""Posterior summaries of any array of draws.

Every function reads its array the same way. One axis is a single run of draws. With more, the
first two are chain and draw, as in ``posterior_``; or ``axis`` names the draws' axis, or the pair
(chain, draw). The other axes are the entries, each summarised on its own.
"""

import math
from typing import Any

import numpy as np
from numpy import ndarray
lazy import pandas as pd

from bayesreg._analysis import hypotheses, intervals, marginals, regions
from bayesreg._analysis.hypotheses import Hypothesis
from bayesreg._analysis.loo import LooResult, build_loo_result, compute_pointwise_loo
from bayesreg._analysis.posterior import Posterior
from bayesreg._inputs.arguments import check_level
from bayesreg._inputs.draws import read_draws

__all__ = [
    "Hypothesis",
    "LooResult",
    "equal_tailed",
    "hpd",
    "hpd_region",
    "loo",
    "mode",
    "probability",
    "simultaneous_band",
    "summary",
]

Axis = int | tuple[int, int] | None


def _read_stacked_draws(draws: Any, axis: Axis, name: str = "`draws`") -> ndarray:
    values = read_draws(draws, axis, name)
    return values.reshape(-1, *values.shape[2:])


def summary(
    draws: Any,
    level: float = 0.95,
    *,
    method: str = "equal_tailed",
    extra: Any = (),
    axis: Axis = None,
) -> pd.DataFrame:
    """Summarise draws as an estimator's ``summary`` does.

    Parameters
    ----------
    draws : array-like
        The draws.
    level : float, default=0.95
        The intervals' probability.
    method : {"equal_tailed", "hpd", "simultaneous"}, default="equal_tailed"
        The kind of interval.
    extra : list, optional
        More columns: "mode", "variance", and probabilities for quantiles.
    axis : int or pair of int, optional
        The axis of the draws, or those of chain and draw; by default the first two.

    Returns
    -------
    pandas.DataFrame
        A row for each entry.
    """
    posterior = Posterior({"x": read_draws(draws, axis)})
    return posterior.summary(level=level, method=method, extra=extra)


def mode(draws: Any, *, axis: Axis = None) -> Any:
    """Estimate the mode of each marginal, as the peak of a kernel density estimate.

    Parameters
    ----------
    draws : array-like
        The draws.
    axis : int or pair of int, optional
        As in :func:`summary`.

    Returns
    -------
    float or ndarray
        Each entry's own mode. Together they need not be the joint mode.
    """
    return marginals.estimate_mode(_read_stacked_draws(draws, axis))


def equal_tailed(draws: Any, level: float = 0.95, *, axis: Axis = None) -> ndarray:
    """Compute each entry's interval with equal probability on both sides.

    Parameters
    ----------
    draws : array-like
        The draws.
    level : float, default=0.95
        The interval's probability.
    axis : int or pair of int, optional
        As in :func:`summary`.

    Returns
    -------
    ndarray of shape (..., 2)
        The lower and upper ends.
    """
    return intervals.compute_equal_tailed(_read_stacked_draws(draws, axis), check_level(level))


def hpd(draws: Any, level: float = 0.95, *, axis: Axis = None) -> ndarray:
    """Compute each entry's shortest interval: that of highest density, if there is one mode.

    Parameters
    ----------
    draws : array-like, SciPy distribution or callable
        The draws, a distribution, or a quantile function.
    level : float, default=0.95
        The interval's probability; its minimum probability for a discrete distribution.
    axis : int or pair of int, optional
        As in :func:`summary`.

    Returns
    -------
    ndarray of shape (..., 2)
        The lower and upper ends.

    Examples
    --------
    >>> from scipy.stats import beta
    >>> from bayesreg.stats import hpd
    >>> hpd(beta(2, 5), 0.8).round(5)
    array([0.05126, 0.4483 ])
    """
    if regions.is_distribution(draws):
        return regions.compute_distribution_hpd(draws, check_level(level))
    return intervals.compute_hpd(_read_stacked_draws(draws, axis), check_level(level))


def hpd_region(draws: Any, level: float = 0.95, *, axis: Axis = None) -> ndarray:
    """Compute the highest-density region of one continuous quantity, as disjoint intervals.

    Intervals are split only where the drop in density exceeds its Monte Carlo error.

    Parameters
    ----------
    draws : array-like, SciPy distribution or callable
        The draws of one quantity, a distribution, or a quantile function.
    level : float, default=0.95
        The total probability of the intervals.
    axis : int or pair of int, optional
        As in :func:`summary`.

    Returns
    -------
    ndarray of shape (n_intervals, 2)
        Each interval's lower and upper end, from left to right.

    Examples
    --------
    >>> from scipy.stats import beta
    >>> from bayesreg.stats import hpd_region
    >>> hpd_region(beta(0.5, 0.5), 0.5).round(3)
    array([[0.   , 0.146],
           [0.854, 1.   ]])
    """
    if regions.is_distribution(draws):
        return regions.compute_distribution_region(draws, check_level(level))
    values = _read_stacked_draws(draws, axis)
    if values[0].size > 1:
        raise ValueError(f"`draws` has entries of shape {values.shape[1:]}. Pass one at a time.")
    return regions.compute_hpd_region(np.sort(values.astype(float), axis=None), check_level(level))


def simultaneous_band(draws: Any, level: float = 0.95, *, axis: Axis = None) -> ndarray:
    """Compute intervals that contain all the entries simultaneously.

    Each interval excludes the same fraction of the draws in each tail. If that is under ten
    draws, a narrower band is rescaled about the medians, but not across 0 or 1 unless
    a draw crosses them.

    Parameters
    ----------
    draws : array-like
        The draws.
    level : float, default=0.95
        The probability that every entry is inside its interval.
    axis : int or pair of int, optional
        As in :func:`summary`.

    Returns
    -------
    ndarray of shape (..., 2)
        The lower and upper ends.
    """
    return intervals.compute_simultaneous(_read_stacked_draws(draws, axis), check_level(level))


def probability(holds: Any, *, axis: Axis = None) -> Hypothesis:
    """Estimate the posterior probability of a hypothesis.

    Parameters
    ----------
    holds : array-like of bool
        Whether it is true in each draw, such as ``draws > 0``.
    axis : int or pair of int, optional
        As in :func:`summary`.

    Returns
    -------
    Hypothesis
        Its probability and odds. If all the draws agree, the bound takes them as independent.
    """
    values = read_draws(holds, axis, "`holds`")
    return hypotheses.summarize_hypothesis(values, lambda: math.prod(values.shape[:2]))


def loo(log_likelihood: Any, *, axis: Axis = None) -> LooResult:
    """Estimate leave-one-out cross-validation by Pareto-smoothed importance sampling.

    Parameters
    ----------
    log_likelihood : array-like of shape (n_chains, n_draws, n_samples)
        Each observation's log density under each draw.
    axis : int or pair of int, optional
        As in :func:`summary`.

    Returns
    -------
    LooResult
        The estimate, and each observation's Pareto k.
    """
    values = _read_stacked_draws(log_likelihood, axis, "`log_likelihood`")
    blocks = marginals.iterate_entry_blocks(values)
    rows = [compute_pointwise_loo(block.T, np.ones(len(block))) for block in blocks]
    return build_loo_result(np.vstack(rows), np.ones(values[0].size), len(values), 0, None)
