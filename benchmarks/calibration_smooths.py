"""Simulators for smooths, and for terms on other parameters than the main one."""

from typing import Any

import numpy as np
import pandas as pd
from calibration_models import FAMILIES, MAX_COUNT, Case, Draws, draw_prior
from numpy import ndarray
from numpy.random import Generator
from scipy.interpolate import BSpline

from bayesreg import BayesianPoisson
from bayesreg.priors import HalfNormal, Normal
from bayesreg.terms import GroupEffect, Linear, Spline, TensorSpline

SMOOTH_SD, INTERCEPT, COEF = HalfNormal(0.7), Normal(0.5, 0.7), Normal(0.1, 0.5)
SPLINE_COUNT, LEVEL_COUNT = 6, 4


def build_splines(x: ndarray, count: int) -> ndarray:
    knots = x.min() + np.ptp(x) * np.arange(-3, count + 1) / (count - 3)
    return BSpline(knots, np.eye(count), 3)(x)


def build_departures(x: ndarray, count: int) -> ndarray:
    """The matrix Z of a ``Spline`` with ``n_basis=count``."""
    Z = build_splines(x, count) @ np.linalg.pinv(np.diff(np.eye(count), 2, axis=0))
    line = np.column_stack([np.ones(len(x)), x])
    Z -= line @ np.linalg.lstsq(line, Z)[0]
    return Z / np.sqrt(np.sum(Z**2) / len(x))


def simulate_smooths(
    rng: Generator, family: str, n: int, varying: str | None = None, **prior_map: Any
) -> Case:
    """A spline and a group term on the main predictor, and on the parameter ``varying``."""
    estimator, simulate, log_density = FAMILIES[family]
    x, codes = rng.uniform(0, 2, n), np.arange(n) % LEVEL_COUNT
    Z, terms = build_departures(x, SPLINE_COUNT), []
    prior_map = {"intercept": INTERCEPT, "coef": COEF} | prior_map
    truth = {key: draw_prior(rng, p, 1 if key == "coef" else None) for key, p in prior_map.items()}
    for parameter in dict.fromkeys([None, varying]):
        prefix = f"{parameter}_" if parameter else ""
        terms += [
            Spline(0, SPLINE_COUNT, sd_prior=SMOOTH_SD, parameter=parameter, name=f"{prefix}s"),
            GroupEffect(1, sd_prior=SMOOTH_SD, parameter=parameter, name=f"{prefix}g"),
        ]
        for name, key, size in [("s", "coef", Z.shape[1]), ("g", "effect", LEVEL_COUNT)]:
            truth[f"{prefix}{name}_sd"] = sd = draw_prior(rng, SMOOTH_SD)
            truth[f"{prefix}{name}_{key}"] = rng.normal(0, sd, size)
    if varying:
        terms.append(Linear([0], COEF, varying))
        truth[f"{varying}_coef"] = draw_prior(rng, COEF, 1)

    def compute_predictors(draws: Draws) -> tuple[ndarray, dict[str, Any]]:
        def add_terms(prefix: str) -> ndarray:
            smooth = draws[f"{prefix}coef"] * x + draws[f"{prefix}s_coef"] @ Z.T
            return smooth + draws[f"{prefix}g_effect"][:, codes]

        parameters: dict[str, Any] = {key: draws[key][:, None] for key in prior_map}
        if varying:
            parameters[varying] = parameters[varying] * np.exp(add_terms(f"{varying}_"))
        return parameters["intercept"] + add_terms(""), parameters | {"trials": 1}

    def compute_derived(draws: Draws) -> Draws:
        eta, parameters = compute_predictors(draws)
        return {"eta": eta, "log_likelihood": log_density(y, eta, parameters).sum(axis=1)}

    eta, parameters = compute_predictors({key: np.array([value]) for key, value in truth.items()})
    y = simulate(rng, eta[0], {key: np.squeeze(value) for key, value in parameters.items()})
    model = estimator(terms=terms, **{f"{key}_prior": prior for key, prior in prior_map.items()})
    is_usable = np.abs(y).max() < MAX_COUNT and np.ptp(y) > 0 and (family != "gamma" or y.all())
    return Case(
        model, (np.column_stack([x, codes]), y), truth, compute_derived, is_usable=is_usable
    )


def simulate_linear_scale(rng: Generator, family: str, n: int, varying: str, **priors: Any) -> Case:
    """Only a ``Linear`` term on ``varying``, which the samplers of a density fit."""
    estimator, simulate, log_density = FAMILIES[family]
    x, priors = rng.normal(1, 1, n), {"intercept": INTERCEPT, "coef": COEF} | priors
    truth = {key: draw_prior(rng, p, 1 if key == "coef" else None) for key, p in priors.items()}
    truth[f"{varying}_coef"] = draw_prior(rng, COEF, 1)

    def compute_predictors(draws: Draws) -> tuple[ndarray, Draws]:
        parameters = {key: draws[key][:, None] for key in priors}
        parameters[varying] = parameters[varying] * np.exp(draws[f"{varying}_coef"] * x)
        return parameters["intercept"] + draws["coef"] * x, parameters

    eta, parameters = compute_predictors({key: np.array([value]) for key, value in truth.items()})
    y = simulate(rng, eta[0], {key: np.squeeze(value) for key, value in parameters.items()})
    arguments = {f"{key}_prior": prior for key, prior in priors.items()}
    return Case(
        estimator(terms=[Linear([0], COEF, varying)], **arguments),
        (x[:, None], y),
        truth,
        lambda draws: {"log_likelihood": log_density(y, *compute_predictors(draws)).sum(axis=1)},
        is_usable=family != "gamma" or bool(y.all()),
    )


def simulate_own_basis(rng: Generator, kind: str, n: int) -> Case:
    """A surface, a cyclic curve or curves by category, for counts.

    Their bases are bayesreg's own, so this checks the sampler alone: the truth is drawn from the
    term's prior precisions.
    """
    X = pd.DataFrame({"a": rng.random(n), "b": rng.random(n)})
    term: Spline | TensorSpline = TensorSpline(["a", "b"], 4, SMOOTH_SD, name="s")
    if kind != "tensor":
        X["b"] = pd.Categorical(np.arange(n) % 2)
        period = 1.0 if kind == "cyclic" else None
        term = Spline("a", 5, "b", period, SMOOTH_SD, name="s")
    model = BayesianPoisson(terms=[term], intercept_prior=INTERCEPT, coef_prior=COEF)
    built = BayesianPoisson(terms=[term])._build_model(X, np.ones(n), exposure=None)
    (smooth,), columns = built.smooths, built.data.X
    Z = smooth.basis.build_splines(columns) @ smooth.expansion.T
    columns = columns[:, int(kind == "cyclic") :]
    sd = draw_prior(rng, SMOOTH_SD, len(smooth.penalties) - 1)
    truth = {
        "intercept": draw_prior(rng, INTERCEPT),
        "coef": draw_prior(rng, COEF, columns.shape[1]),
        "s_sd": sd.squeeze(),
        "s_coef": rng.normal(0, (np.append(sd**-2, 1) @ smooth.penalties) ** -0.5),
    }

    def compute_eta(draws: Any) -> ndarray:
        linear = np.asarray(draws["intercept"])[..., None] + draws["coef"] @ columns.T
        return linear + draws["s_coef"] @ Z.T

    _, simulate, log_density = FAMILIES["poisson"]
    y = simulate(rng, compute_eta(truth), {})
    return Case(
        model,
        (X, y),
        truth,
        lambda draws: {"log_likelihood": log_density(y, compute_eta(draws), {}).sum(axis=1)},
        is_usable=y.max() < MAX_COUNT,
    )
