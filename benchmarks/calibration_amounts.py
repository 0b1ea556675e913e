"""Calibration of the families for zeros, amounts and proportions; see ``calibration_models.py``."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from calibration_models import MAX_COUNT, Case, Draws, draw_columns, draw_prior
from numpy import ndarray
from numpy.random import Generator
from scipy import special, stats

import bayesreg
from bayesreg.priors import Beta, Gamma, Normal

ROW_COUNT = 20
ZERO_PART = {"zero_intercept": Normal(-1.0, 1.0), "zero_coef": Normal(0.0, 0.7)}
SHAPE = Gamma(4.0, 2.0)

# Takes a generator, the parameters and X. Returns y and the per-row inputs of ``fit``.
Simulator = Callable[[Generator, dict[str, Any], ndarray], tuple[ndarray, dict[str, ndarray]]]


def _compute_eta(p: dict[str, Any], X: ndarray, prefix: str = "") -> ndarray:
    return p[f"{prefix}intercept"] + X @ p[f"{prefix}coef"]


def _draw_nonzero_mask(rng: Generator, p: dict[str, Any], X: ndarray) -> ndarray:
    return rng.logistic(_compute_eta(p, X, "zero_")) < 0


def _simulate_zinb(rng: Generator, p: dict[str, Any], X: ndarray) -> tuple[ndarray, Draws]:
    y = rng.poisson(rng.gamma(p["shape"], np.exp(_compute_eta(p, X)) / p["shape"]))
    return y * _draw_nonzero_mask(rng, p, X), {}


def _simulate_hurdle(
    distribution: str, rng: Generator, p: dict[str, Any], X: ndarray
) -> tuple[ndarray, Draws]:
    exposure = rng.uniform(0.5, 2, len(X))
    mean, shape = exposure * np.exp(_compute_eta(p, X)), p.get("shape")
    if distribution == "lognormal":
        y = rng.lognormal(np.log(mean), p["sigma"])
    elif distribution == "gamma":
        y = rng.gamma(shape, mean / shape)
    else:
        counts = (
            stats.poisson(mean) if shape is None else stats.nbinom(shape, 1 / (1 + mean / shape))
        )
        y = counts.ppf(rng.uniform(counts.cdf(0), 1))
    return y * _draw_nonzero_mask(rng, p, X), {"exposure": exposure}


def _draw_proportions(rng: Generator, p: dict[str, Any], X: ndarray) -> ndarray:
    mean = special.expit(_compute_eta(p, X))
    return rng.beta(mean * p["precision"], (1 - mean) * p["precision"])


def _simulate_beta(rng: Generator, p: dict[str, Any], X: ndarray) -> tuple[ndarray, Draws]:
    y = _draw_proportions(rng, p, X)
    y[y % 1 == 0] = np.nan  # rounded to a boundary: the table is not usable
    if "cutpoints" in p:
        latent = rng.logistic(_compute_eta(p, X))
        y = np.where(latent < p["cutpoints"][0], 0, np.where(latent > p["cutpoints"][1], 1, y))
    return (y if (y % 1).any() else y * np.nan), {}


def _simulate_beta_binomial(rng: Generator, p: dict[str, Any], X: ndarray) -> tuple[ndarray, Draws]:
    trials = rng.integers(1, 30, len(X))
    return rng.binomial(trials, _draw_proportions(rng, p, X)), {"trials": trials}


def _simulate_tweedie(rng: Generator, p: dict[str, Any], X: ndarray) -> tuple[ndarray, Draws]:
    exposure, mean, power = rng.uniform(0.5, 2, len(X)), np.exp(_compute_eta(p, X)), p["power"]
    counts = rng.poisson(exposure * mean ** (2 - power) / (p["dispersion"] * (2 - power)))
    scale = p["dispersion"] * (power - 1) * mean ** (power - 1)
    return rng.gamma(counts * (2 - power) / (power - 1), scale), {"exposure": exposure}


def _draw_parameter(rng: Generator, name: str, prior: Any) -> Any:
    if name == "power":
        return 1 + rng.beta(prior.a, prior.b)
    if name == "cutpoints":  # independent and identical, and so restricted by sorting
        return np.sort(draw_prior(rng, prior, 2))
    return draw_prior(rng, prior, 1 if name.endswith("coef") else None)


def simulate_family(
    estimator: Callable[..., Any], simulate: Simulator, priors: dict[str, Any], rng: Generator
) -> Case:
    priors = {"intercept": Normal(0.5, 0.7), "coef": Normal(0.1, 0.5)} | priors
    truth = {name: _draw_parameter(rng, name, prior) for name, prior in priors.items()}
    X = draw_columns(rng, ROW_COUNT, 1)
    y, inputs = simulate(rng, truth, X)
    weights = (y - y.mean()) / (y.std() + 1e-300) if np.isfinite(y).all() else y

    def compute_derived(draws: Draws) -> Draws:
        """A quantity that depends on y, whose rank shows whether the fit used the data."""
        return {"covariance": draws["coef"][:, 0] * (weights @ X[:, 0])}

    model = estimator(**{f"{name}_prior": prior for name, prior in priors.items()})
    return Case(model, (X, y), truth, compute_derived, inputs, is_usable=0 < y.max() < MAX_COUNT)


def _build_hurdle(distribution: str, **priors: Any) -> tuple[Any, ...]:
    estimator = partial(bayesreg.HurdleRegressor, distribution=distribution)
    return estimator, partial(_simulate_hurdle, distribution), ZERO_PART | priors


PRECISION = {"precision": Gamma(4.0, 0.4)}
AMOUNT_SIMULATORS = {
    name: partial(simulate_family, *arguments)
    for name, arguments in {
        "ZINB": (bayesreg.ZINBRegressor, _simulate_zinb, ZERO_PART | {"shape": SHAPE}),
        "hurdle, Poisson": _build_hurdle("poisson"),
        "hurdle, negative binomial": _build_hurdle("negative_binomial", shape=SHAPE),
        "hurdle, gamma": _build_hurdle("gamma", shape=SHAPE),
        "hurdle, log-normal": _build_hurdle("lognormal", sigma=Gamma(4.0, 5.0)),
        "beta": (bayesreg.BetaRegressor, _simulate_beta, PRECISION),
        "beta, cutpoints": (
            bayesreg.BetaRegressor,
            _simulate_beta,
            PRECISION | {"cutpoints": Normal(0.0, 2.0)},
        ),
        "beta-binomial": (bayesreg.BetaBinomialRegressor, _simulate_beta_binomial, PRECISION),
        "Tweedie": (
            bayesreg.BayesianTweedie,
            _simulate_tweedie,
            {"dispersion": Gamma(4.0, 2.0), "power": Beta(4.0, 3.0)},
        ),
    }.items()
}
