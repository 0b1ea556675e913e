"""The registry of estimator cases, which every test of several estimators reads.

A new regression family needs one entry in ``CASES``, with its ``simulate`` and ``log_density``.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pytest
from cases_amounts import AMOUNT_CASES
from cases_censored import CENSORED_CASES
from scipy import special, stats
from sklearn.base import is_classifier

import bayesreg

N, N_NEW, DRAWS = 90, 6, 1000  # training rows, new rows, and draws of all chains
PRICE = "cost in $ & $_^"  # invalid as mathtext


# The saved models in ``saved/`` import the next five functions by name.
def line(p, X):
    return p["a"] + p["b"] * X[:, 0]


def line_density(p, X, y):
    return -0.5 * ((y - line(p, X)) / p["s"]) ** 2 - np.log(p["s"] * np.sqrt(2 * np.pi))


def line_prior(p):
    return -0.01 * (p["a"] ** 2 + p["b"] ** 2) - p["s"]


def line_draw(p, X, rng):
    return rng.normal(line(p, X), p["s"])


def compute_line_gradient(p, X, y):
    z = (y - line(p, X)) / p["s"]
    return {
        "a": z.sum() / p["s"] - 0.02 * p["a"],
        "b": z @ X[:, 0] / p["s"] - 0.02 * p["b"],
        "s": (z * z - 1).sum() / p["s"] - 1,
    }


def build_custom_arguments():
    free, positive = bayesreg.Parameter(), bayesreg.Parameter(lower=0)
    return {
        "parameters": {"a": free, "b": free, "s": positive},
        "log_likelihood_fn": line_density,
        "log_prior_fn": line_prior,
        "mean_fn": line,
        "simulate_fn": line_draw,
    }


def build_binomial_log_density(log_cdf):
    """``stats.binom`` takes a probability, which rounds to 0 or 1 in the tails."""

    def compute_log_density(y, eta, trials=1):
        log_choose = -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)
        return log_choose + y * log_cdf(eta) + (trials - y) * log_cdf(-eta)

    return compute_log_density


def compute_multinomial_log_density(y, eta):
    """``eta`` has the classes on its last axis."""
    return (special.log_softmax(eta, axis=-1) * np.eye(eta.shape[-1])[y.astype(int)]).sum(axis=-1)


def compute_zip_log_density(y, eta, zero_eta):
    poisson = stats.poisson.logpmf(y, np.exp(eta)) + special.log_expit(-zero_eta)
    return np.where(y == 0, np.logaddexp(poisson, special.log_expit(zero_eta)), poisson)


@dataclass(frozen=True)
class EstimatorCase:
    estimator: type
    # The shared data set that it fits, by which estimators of one outcome can be compared: "real",
    # "incomplete", "pair", "label", "classes", "successes", "count", or None if there is no y.
    outcome: str | None = "simulated"  # by ``simulate``
    special_columns: tuple[str, ...] = ()  # the arguments that name a column of X
    arguments: dict[str, Any] = field(default_factory=dict)
    # For p columns: other arguments, and the values that ``generated.py`` chooses from.
    argument_choices: Callable[[int], dict[str, list]] = lambda p: {}
    # Of a regression family. ``log_density`` takes the other parameters by their posterior names.
    simulate: Callable | None = None  # (rng, eta) -> y, of an integer dtype if it is discrete
    log_density: Callable | None = None  # (y, eta, **parameters)

    @property
    def is_real(self):
        """Whether the outcome can have any origin and unit."""
        return self.outcome in ("real", "incomplete", "pair")

    @property
    def is_discrete(self):
        if self.outcome == "simulated":
            return self.simulate(np.random.default_rng(0), np.zeros(1)).dtype.kind != "f"
        return self.outcome in ("label", "classes", "successes", "count")


def get_slope_choices(p):
    return {"slopes": [None, None, None, [0]]}


CASES = {
    "linear": EstimatorCase(
        bayesreg.BayesianLinearRegression,
        "real",
        simulate=lambda rng, eta: rng.normal(eta),
        log_density=lambda y, eta, sigma: stats.norm.logpdf(y, eta, sigma),
    ),
    "laplace": EstimatorCase(
        bayesreg.LaplaceRegressor,
        "real",
        simulate=lambda rng, eta: rng.laplace(eta),
        log_density=lambda y, eta, sigma: stats.laplace.logpdf(y, eta, sigma),
    ),
    "student": EstimatorCase(
        bayesreg.StudentTRegressor,
        "real",
        arguments={"df": 6},
        argument_choices=lambda p: {"df": [None, 1, 4, 100]},
        simulate=lambda rng, eta: eta + rng.standard_t(4, len(eta)),
        log_density=lambda y, eta, sigma, df: stats.t.logpdf(y, df, eta, sigma),
    ),
    "logit": EstimatorCase(
        bayesreg.BayesianLogit,
        "label",
        simulate=lambda rng, eta: 1 * (rng.logistic(eta) > 0),
        log_density=build_binomial_log_density(special.log_expit),
    ),
    "probit": EstimatorCase(
        bayesreg.ProbitBinomial,
        "successes",
        ("trials",),
        simulate=lambda rng, eta: 1 * (rng.normal(eta) > 0),
        log_density=build_binomial_log_density(special.log_ndtr),
    ),
    "multinomial": EstimatorCase(
        bayesreg.MultinomialLogit,
        "classes",
        simulate=lambda rng, eta: rng.gumbel(np.outer(eta, [1, -1, 0])).argmax(1),
        log_density=compute_multinomial_log_density,
    ),
    "poisson": EstimatorCase(
        bayesreg.BayesianPoisson,
        "count",
        ("exposure",),
        simulate=lambda rng, eta: rng.poisson(np.exp(1 + eta)),
        log_density=lambda y, eta: stats.poisson.logpmf(y, np.exp(eta)),
    ),
    "negative binomial": EstimatorCase(
        bayesreg.NegativeBinomialRegressor,
        "count",
        simulate=lambda rng, eta: rng.poisson(rng.gamma(3, np.exp(eta))),
        log_density=lambda y, eta, shape: stats.nbinom.logpmf(
            y, shape, shape / (shape + np.exp(eta))
        ),
    ),
    "zip": EstimatorCase(
        bayesreg.ZIPRegressor,
        "count",
        arguments={"zero_features": []},
        argument_choices=lambda p: {"zero_features": [[], [], [0], None]},
        simulate=lambda rng, eta: rng.poisson(np.exp(1 + eta)) * (rng.random(len(eta)) > 0.3),
        log_density=compute_zip_log_density,
    ),
    "gamma": EstimatorCase(
        bayesreg.BayesianGamma,
        simulate=lambda rng, eta: rng.gamma(2, np.exp(eta) / 2),
        log_density=lambda y, eta, shape: stats.gamma.logpdf(y, shape, 0, np.exp(eta) / shape),
    ),
    **{name: EstimatorCase(**fields) for name, fields in (AMOUNT_CASES | CENSORED_CASES).items()},
    "missing": EstimatorCase(bayesreg.MissingDataRegressor, "incomplete"),
    "multilevel normal": EstimatorCase(
        bayesreg.MultilevelNormal, "real", ("group",), {"slopes": [0]}, get_slope_choices
    ),
    "multilevel logit": EstimatorCase(
        bayesreg.MultilevelLogit, "successes", ("group", "trials"), {}, get_slope_choices
    ),
    "multilevel poisson": EstimatorCase(
        bayesreg.MultilevelPoisson, "count", ("group",), {}, get_slope_choices
    ),
    "sur": EstimatorCase(
        bayesreg.SUR,
        "pair",
        arguments={"equations": [[0], [0, 1]]},
        argument_choices=lambda p: {"equations": [None, [[0], [p - 1]], [[], [0]]]},
    ),
    "factors": EstimatorCase(
        bayesreg.FactorAnalysis,
        None,
        arguments={"n_components": 1},
        argument_choices=lambda p: {
            "n_components": [None, 1, 1, min(p, 2)],
            "rotation": ["varimax", "promax", None],
        },
    ),
    "autoregression": EstimatorCase(
        bayesreg.AutoRegressor,
        "incomplete",
        arguments={"lags": 2},
        argument_choices=lambda p: {"lags": [1, 1, 2, 3]},
    ),
    "dlm": EstimatorCase(
        bayesreg.DLM,
        "incomplete",
        argument_choices=lambda p: {
            "trend": [None, None, "level", "linear", "damped"],
            "seasonal": [None, None, None, None, 2, 3, [2.5, 6]],
            "drifting": [None, None, None, []],
        },
    ),
    "custom": EstimatorCase(bayesreg.CustomModel, "real", arguments=build_custom_arguments()),
}
ORDINAL = {"ordinal logit", "ordinal probit"}
SERIES = {"autoregression", "dlm"}
REGRESSIONS = {case.estimator: case for case in CASES.values() if case.simulate}


def parametrize_estimators(*excluded):
    return pytest.mark.parametrize("name", [name for name in CASES if name not in excluded])


def simulate_regression(estimator, n, p=2, seed=0, signal=0.7):
    """Return standard normal X, and y from the estimator's family with eta = signal * X[:, 0]."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, REGRESSIONS[estimator].simulate(rng, signal * X[:, 0])


@dataclass
class FittedCase:
    model: Any
    X: Any  # the training data
    y: Any
    X_new: Any  # the rows that follow them
    y_new: Any


@cache
def get_fitted_case(name):
    case = CASES[name]
    outcome, special_columns = case.outcome, case.special_columns
    rng, n = np.random.default_rng(1), N + N_NEW
    x, kind, group = rng.normal(size=n), rng.integers(2, size=n), np.arange(n) % 6
    exposure, eta = rng.uniform(1, 2, n), 0.8 * x - 0.5 * kind + 0.1 * group
    real = eta + rng.normal(size=n)
    columns = {
        PRICE: x,
        "kind": pd.Categorical.from_codes(kind, ["a", "<i>"]),
        "group": [f"${g}_$" for g in group],
        "trials": rng.integers(1, 9, n),
        "exposure": exposure,
    }
    outcomes = {
        "real": real,
        "incomplete": np.where(np.arange(n) % 23 == 22, np.nan, real),
        "label": np.where(real > 0, "yes", "no"),
        "classes": np.array(["$_$", "b", "c"])[np.digitize(real, [-0.5, 0.5])],
        "successes": rng.binomial(columns["trials"], special.expit(eta)),
        "count": rng.poisson(2 * exposure * np.exp(0.5 * eta)) * (rng.random(n) < 0.85),
    }
    X = pd.DataFrame(columns)[[PRICE, "kind", *special_columns]]
    if outcome is None:
        X, y = pd.DataFrame(x[:, None] + rng.normal(size=(n, 4)), columns=[PRICE, *"bcd"]), None
    elif outcome == "simulated":
        y = pd.Series(case.simulate(rng, eta), name="$y_$")
    elif outcome == "pair":
        y = pd.DataFrame({"u": real, "v": rng.normal(real)})
    else:
        y = pd.Series(outcomes[outcome], name="$y_$")
    if name == "missing":
        X.loc[5::17, PRICE] = np.nan
    model = case.estimator(
        n_draws=DRAWS // 2,
        n_chains=2,
        random_state=0,
        **{x: x for x in special_columns},
        **deepcopy(case.arguments),
    )
    y_train, y_new = (None, None) if y is None else (y[:N], y[N:])
    return FittedCase(model.fit(X[:N], y_train), X[:N], y_train, X[N:], y_new)


def build_small_model(name, **changes):
    """An unfitted model for ``build_small_data``, which names its columns by position."""
    case = CASES[name]
    settings = {"n_draws": 50, "n_chains": 2, "random_state": 0, **deepcopy(case.arguments)}
    settings |= {column: 2 + k for k, column in enumerate(case.special_columns)}
    return case.estimator(**settings | changes)


def build_small_data(name, n=40, seed=0):
    """Arrays of small integers, which every container holds exactly.

    The columns are a count, a zero-one column and then the special columns.
    """
    outcome, special_columns = CASES[name].outcome, CASES[name].special_columns
    rng = np.random.default_rng(seed)
    x, flag, group = rng.integers(9, size=n), rng.integers(2, size=n), np.arange(n) % 5
    extra = {"group": group, "trials": rng.integers(2, 9, n), "exposure": rng.integers(1, 4, n)}
    eta = 0.3 * (x - 4) - 0.5 * flag + 0.2 * (group - 2)
    real = eta + rng.normal(size=n)
    if outcome is None:
        return np.round(20 + 2 * x[:, None] + 3 * rng.normal(size=(n, 4))), None
    outcomes = {
        "real": np.round(50 + 8 * real),
        "incomplete": np.round(50 + 8 * real),
        "label": real > 0,
        "classes": np.digitize(real, [-0.7, 0.4]),
        "successes": rng.binomial(extra["trials"], special.expit(eta)),
        "count": rng.poisson(3 * np.exp(0.5 * eta)) * (rng.random(n) < 0.85),
        "pair": np.round(50 + 8 * np.column_stack([real, rng.normal(real)])),
    }
    if outcome == "simulated":
        y = CASES[name].simulate(rng, eta)
        outcomes[outcome] = y if CASES[name].is_discrete else np.ceil(8 * y)
        if name == "beta":  # eighths, which a float32 holds exactly
            outcomes[outcome] = np.clip(outcomes[outcome], 1, 7) / 8
    X = np.column_stack([x, flag, *(extra[column] for column in special_columns)])
    return X.astype(float), outcomes[outcome].astype(float)


def compute_point_predictions(model, X):
    """Probabilities for a classifier, since its labels hide small changes."""
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def compute_deterministic_outputs(model, X):
    """The deterministic outputs that a saved model must reproduce."""
    return {
        "predictions": compute_point_predictions(model, X),
        "summary": model.summary()[["mean", "sd", "median"]].to_numpy(),
        "criteria": [model.waic_, model.dic_],
    }
