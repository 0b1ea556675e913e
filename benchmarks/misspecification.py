"""How often ``fit`` emits a MisspecificationWarning, for correct models and for wrong ones.

    python benchmarks/misspecification.py [--repeats N]

Each repeat has its own number of rows, columns, effect sizes and level, and skewed, binary or
normal columns.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.random import Generator
from scipy.special import expit

import bayesreg as br

type Simulator = Callable[[Generator, ndarray], ndarray]  # from eta

TRIALS = 12


def draw_counts(rng: Generator, eta: ndarray, shape: float = 1e9, zeros: float = 0) -> ndarray:
    rates = np.exp(eta) * rng.gamma(shape, 1 / shape, len(eta))
    return rng.poisson(rates) * (rng.random(len(eta)) >= zeros)


CORRECT: dict[str, tuple[Any, Simulator]] = {
    "normal": (br.BayesianLinearRegression, Generator.normal),
    "laplace": (br.LaplaceRegressor, Generator.laplace),
    "student": (br.StudentTRegressor, lambda rng, eta: eta + rng.standard_t(3, len(eta))),
    "normal, groups": (br.MultilevelNormal, Generator.normal),
    "poisson": (br.BayesianPoisson, draw_counts),
    "poisson, groups": (br.MultilevelPoisson, draw_counts),
    "negative binomial": (br.NegativeBinomialRegressor, lambda *x: draw_counts(*x, shape=1)),
    "zip": (br.ZIPRegressor, lambda *x: draw_counts(*x, zeros=0.4)),
    "binomial": (br.BayesianLogit, lambda rng, eta: rng.binomial(TRIALS, expit(eta))),
}
WRONG: dict[str, tuple[Any, Simulator]] = {
    "poisson, shape 1": (br.BayesianPoisson, lambda *x: draw_counts(*x, shape=1)),
    "poisson, 40% zeros": (br.BayesianPoisson, lambda *x: draw_counts(*x, zeros=0.4)),
    "normal, log sd 0.6 z": (
        br.BayesianLinearRegression,
        lambda rng, eta: rng.normal(eta, 0.2 * np.exp(0.6 * (eta - eta.mean()) / eta.std())),
    ),
}


def is_flagged(estimator: Any, simulate: Simulator, rng: Generator) -> bool:
    row_count = int(np.exp(rng.uniform(np.log(15), np.log(1500))))
    X = rng.normal(size=(row_count, rng.integers(1, min(12, row_count // 4))))
    X = [X, np.exp(0.7 * X), np.sign(X - 0.3)][rng.integers(3)]
    eta = X @ rng.normal(0, 1, X.shape[1])
    eta = rng.uniform(-1.5, 3) + rng.uniform(0, 1) * (eta - eta.mean()) / (eta.std() + 1e-9)
    model = estimator(n_draws=100, n_chains=1, criteria=False, random_state=0)
    if hasattr(model, "group"):
        groups = rng.integers(max(row_count // rng.integers(2, 20), 3), size=row_count)
        X, eta = np.column_stack([X, groups]), eta + rng.normal(0, 0.7, row_count)[groups]
        model.set_params(group=-1)
    inputs = {"trials": np.full(row_count, TRIALS)} if hasattr(model, "trials") else {}
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(X, simulate(rng, eta), **inputs)
    return any(each.category is br.MisspecificationWarning for each in caught)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=400)
    repeats, rng = parser.parse_args().repeats, np.random.default_rng(0)
    for title, scenarios in {"correct": CORRECT, "wrong": WRONG}.items():
        for name, scenario in scenarios.items():
            count = sum(is_flagged(*scenario, rng) for _ in range(repeats))
            print(f"{title:8} {name:22} {count:4} of {repeats}", flush=True)


if __name__ == "__main__":
    main()
