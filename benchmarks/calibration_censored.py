"""Simulators for the calibration of the ordinal, censored and survival families."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from calibration_models import Case, Draws, draw_columns, draw_prior
from numpy import ndarray
from numpy.random import Generator
from scipy import stats

import bayesreg
from bayesreg.priors import Gamma, HalfNormal, Normal
from bayesreg.terms import GroupEffect

COEF_PRIOR, SD_PRIOR = Normal(0.1, 0.7), HalfNormal(1.0)
NOISES = {
    "tobit": stats.norm,
    "weibull": stats.gumbel_l,
    "lognormal": stats.norm,
    "loglogistic": stats.logistic,
}
KNOTS = np.array([0.05, 0.4, 1.0, 3.0])  # so far apart that the hazard is constant before the first
# Narrower than the estimator's, under which most data sets would have no event.
BASELINE_PRIOR = {"level_sd": 0.5, "rise_loc": 3.0, "rise_sd": 1.0, "df": 5.0, "scale": 0.4}


class _Design:
    """Two columns, and perhaps a group term, with their true values."""

    def __init__(self, rng: Generator, n: int, group_count: int) -> None:
        self.X = draw_columns(rng, n, 2)
        self.truth = {"coef": draw_prior(rng, COEF_PRIOR, 2)}
        self.arguments: dict[str, Any] = {"coef_prior": COEF_PRIOR}
        if group_count:
            self.X = np.column_stack([self.X, np.arange(n) % group_count])
            sd = draw_prior(rng, SD_PRIOR)
            self.truth |= {"g_sd": sd, "g_effect": rng.normal(0, sd, group_count)}
            self.arguments["terms"] = [GroupEffect(2, name="g", sd_prior=SD_PRIOR)]

    def compute_eta(self, draws: Draws) -> ndarray:
        eta = draws["coef"] @ self.X[:, :2].T
        return eta + draws["g_effect"][..., self.X[:, 2].astype(int)] if "g_sd" in draws else eta


def simulate_ordinal(
    rng: Generator, link: str, n: int, class_count: int, group_count: int = 0
) -> Case:
    """Some classes may be empty."""
    noise = stats.logistic if link == "logit" else stats.norm
    design, prior = _Design(rng, n, group_count), Normal(0.3, 1.5)
    truth = design.truth | {"cutpoints": np.sort(draw_prior(rng, prior, class_count - 1))}
    codes = truth["cutpoints"].searchsorted(noise.rvs(design.compute_eta(truth), random_state=rng))

    def compute_derived(draws: Draws) -> Draws:
        edges = np.pad(draws["cutpoints"], [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        lower, upper = (edges[:, k] - design.compute_eta(draws) for k in (codes, codes + 1))
        return {"log_likelihood": np.log(noise.cdf(upper) - noise.cdf(lower) + 1e-300).sum(axis=1)}

    estimator = bayesreg.OrdinalLogit if link == "logit" else bayesreg.OrdinalProbit
    y = pd.Categorical.from_codes(codes, range(class_count), ordered=True)
    model = estimator(cutpoints_prior=prior, **design.arguments)
    return Case(model, (design.X, y), truth, compute_derived, is_usable=len(set(codes)) > 1)


def _censor(rng: Generator, times: ndarray, entry: ndarray) -> ndarray:
    """Two visits follow the entry. Half the rows are seen only then, and all end at the second."""
    visits = entry[:, None] + rng.exponential(1.0, (len(times), 2)).cumsum(axis=1)
    edges = np.column_stack([entry, visits, np.full(len(times), np.inf)])
    index = (visits < times[:, None]).sum(axis=1, keepdims=True)
    bounds = np.take_along_axis(edges, index + np.arange(2), axis=1)
    is_exact = (rng.random(len(times)) < 0.5) & (index[:, 0] < 2)
    return np.where(is_exact[:, None], times[:, None], bounds)


def _sum_log_likelihood(
    bounds: ndarray, entry: ndarray, survival: Callable[..., Any], density: Callable[..., Any]
) -> Draws:
    lower, upper = bounds.T
    values = np.where(lower == upper, density(lower), survival(lower) - survival(upper))
    return {"log_likelihood": np.log(values / (survival(entry) + 1e-300) + 1e-300).sum(axis=1)}


def _is_bounded(bounds: ndarray) -> bool:
    return bool((bounds[:, 0] > 0).any() and np.isfinite(bounds[:, 1]).any())


def _draw_entry(rng: Generator, n: int) -> ndarray:
    return rng.exponential(0.3, n) * (rng.random(n) < 0.4)


@np.errstate(all="ignore")
def simulate_censored(rng: Generator, name: str, n: int, group_count: int = 0) -> Case:
    """Every kind of censoring and, for times, delayed entry. The Tobit model gets log times."""
    design, noise = _Design(rng, n, group_count), NOISES[name]
    priors = {"intercept": Normal(0.0, 0.5), "sigma": Gamma(6.0, 8.0)}
    truth = design.truth | {key: draw_prior(rng, prior) for key, prior in priors.items()}
    entry = _draw_entry(rng, n) * (name != "tobit")
    log_time = noise(truth["intercept"] + design.compute_eta(truth), truth["sigma"])
    times = np.exp(log_time.isf(rng.random(n) * log_time.sf(np.log(entry))))
    bounds = _censor(rng, times, entry)

    @np.errstate(all="ignore")
    def compute_derived(draws: Draws) -> Draws:
        given = draws["intercept"][:, None] + design.compute_eta(draws), draws["sigma"][:, None]
        return _sum_log_likelihood(
            np.log(bounds),
            np.log(entry),
            lambda x: noise.sf(x, *given),
            lambda x: noise.pdf(x, *given),
        )

    arguments = design.arguments | {f"{key}_prior": prior for key, prior in priors.items()}
    is_usable = _is_bounded(bounds) and bool(np.isfinite(times).all())
    if name == "tobit":
        model, y, inputs = bayesreg.CensoredRegressor(**arguments), np.log(bounds), {}
    else:
        model = bayesreg.SurvivalRegressor(distribution=name, **arguments)
        y, inputs = bounds, {"entry": entry}
    return Case(model, (design.X, y), truth, compute_derived, inputs, is_usable=is_usable)


def _draw_log_baselines(rng: Generator, stratum_count: int) -> ndarray:
    """Integrate a random walk of slopes, and then set the rise and mean of log(t * baseline)."""
    prior, widths = BASELINE_PRIOR, np.diff(x := np.log(KNOTS))
    precision = rng.chisquare(prior["df"], (stratum_count, 1)) / prior["df"]
    sd = prior["scale"] / np.sqrt(precision) * (1 / widths[1:] + 1 / widths[:-1]) / 2
    slopes = np.cumulative_sum(rng.normal(0, sd, (stratum_count, 2)), axis=1, include_initial=True)
    g = np.cumulative_sum(slopes * widths, axis=1, include_initial=True)
    rise = rng.normal(prior["rise_loc"], prior["rise_sd"], (stratum_count, 1))
    g += (rise - g[:, -1:]) * x / widths.sum()
    return g - g.mean(axis=1, keepdims=True) + rng.normal(0, prior["level_sd"], rise.shape) - x


@np.errstate(all="ignore")
def simulate_cox(rng: Generator, n: int, stratum_count: int = 1, group_count: int = 0) -> Case:
    """The cumulative hazard comes from the trapezoid rule on a fine grid."""
    design, strata = _Design(rng, n, group_count), np.arange(n) * stratum_count // n
    design.X[:, :2] -= design.X[:, :2].mean(axis=0)  # where the baseline's prior holds
    baselines = _draw_log_baselines(rng, stratum_count)
    truth = design.truth | {"log_baseline": baselines if stratum_count > 1 else baselines[0]}
    grid = np.concatenate([[0], np.geomspace(KNOTS[0], KNOTS[-1], 200), [1e6]])
    basis = np.array([np.interp(np.log(grid), np.log(KNOTS), unit) for unit in np.eye(len(KNOTS))])

    def tabulate(log_baseline: ndarray) -> tuple[ndarray, ndarray]:
        hazard = np.exp(log_baseline.reshape(-1, stratum_count, len(KNOTS)) @ basis)
        areas = (hazard[..., 1:] + hazard[..., :-1]) / 2 * np.diff(grid)
        return hazard, np.cumulative_sum(areas, axis=-1, include_initial=True)

    def interpolate(table: ndarray, t: ndarray) -> ndarray:
        index, fraction = np.divmod(np.interp(t, grid, range(len(grid))), 1)
        index = index.astype(int)
        following = np.minimum(index + 1, len(grid) - 1)
        return table[:, strata, index] * (1 - fraction) + table[:, strata, following] * fraction

    entry, cumulative = _draw_entry(rng, n), tabulate(baselines)[1]
    targets = interpolate(cumulative, entry)[0] + rng.exponential(
        np.exp(-design.compute_eta(truth))
    )
    times = [np.interp(x, cumulative[0, s], grid) for x, s in zip(targets, strata, strict=True)]
    bounds = _censor(rng, np.array(times), entry)

    def compute_derived(draws: Draws) -> Draws:
        risk, (hazard, cumulative) = (
            np.exp(design.compute_eta(draws)),
            tabulate(draws["log_baseline"]),
        )

        def compute_survival(t: ndarray) -> ndarray:
            return np.exp(-risk * interpolate(cumulative, t))

        return _sum_log_likelihood(
            bounds,
            entry,
            compute_survival,
            lambda t: compute_survival(t) * risk * interpolate(hazard, t),
        )

    X, arguments = design.X, design.arguments
    if stratum_count > 1:
        X, arguments = np.column_stack([X, strata]), arguments | {"strata": -1}
    model, inputs = bayesreg.BayesianCox(knots=KNOTS, **arguments), {"entry": entry}
    return Case(model, (X, bounds), truth, compute_derived, inputs, is_usable=_is_bounded(bounds))
