"""Simulated DataFrames in raw units, for any estimator at any size."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import bayesreg

Outcome = Callable[[np.random.Generator, np.ndarray], np.ndarray]
OUTCOMES: dict[str, Outcome] = {
    "BayesianLinearRegression": lambda rng, eta: rng.normal(eta),
    "LaplaceRegressor": lambda rng, eta: rng.laplace(eta),
    "StudentTRegressor": lambda rng, eta: eta + rng.standard_t(5, len(eta)),
    "BayesianLogit": lambda rng, eta: rng.logistic(eta) > 0,
    "ProbitBinomial": lambda rng, eta: rng.normal(eta) > 0,
    "MultinomialLogit": lambda rng, eta: rng.gumbel(np.outer(eta, [1, -1, 0])).argmax(axis=1),
    "BayesianPoisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "NegativeBinomialRegressor": lambda rng, eta: rng.poisson(rng.gamma(3, np.exp(eta))),
    "ZIPRegressor": lambda rng, eta: rng.poisson(3 * np.exp(eta)) * (rng.random(len(eta)) > 0.3),
}


GROUPED = {
    "MultilevelNormal": "BayesianLinearRegression",
    "MultilevelLogit": "BayesianLogit",
    "MultilevelPoisson": "BayesianPoisson",
}


def simulate_problem(
    name: str, n: int, p: int, n_groups: int = 100
) -> tuple[Any, pd.DataFrame, Any]:
    """An estimator with default priors, X and y. For ``SUR``, p is the number of equations."""
    rng, arguments = np.random.default_rng(n + p), {}
    Z = rng.standard_normal((n, p))
    eta, units = Z @ rng.normal(0, 0.7 / np.sqrt(p), p), rng.uniform(1, 100, p)
    X = pd.DataFrame(Z * units + 50).add_prefix("x")
    if name in GROUPED:
        X["group"], arguments = rng.integers(n_groups, size=n), {"group": "group"}
        eta += rng.normal(0, 0.7, n_groups)[X["group"]]
    y: Any = OUTCOMES.get(GROUPED.get(name, name), OUTCOMES["BayesianLinearRegression"])(rng, eta)
    if name == "MissingDataRegressor":
        X.loc[rng.random(n) < 0.05, "x0"] = y[rng.random(n) < 0.05] = np.nan
    elif name == "SUR":
        y = rng.normal(Z + rng.standard_normal((n, 1)))
        arguments = {"equations": [[k, (k + 1) % p] for k in range(p)]}
    elif name == "FactorAnalysis":
        X, y = X + rng.standard_normal((n, 3)) @ rng.standard_normal((3, p)) * units, None
    elif name == "DLM":
        X, y = X - 50, y + (Z * rng.normal(0, 0.1, (n, p)).cumsum(axis=0)).sum(axis=1)
    return getattr(bayesreg, name)(random_state=0, **arguments), X, y
