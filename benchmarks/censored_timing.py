"""CPU seconds of the ordinal, censored and survival estimators, beside point estimates.

    python benchmarks/censored_timing.py [--rows 50 500000] [--estimators NAME ...]

The peers are statsmodels and lifelines. `predict_interval` gets at most --interval-rows rows.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray
lazy import lifelines
lazy import pandas as pd
lazy from statsmodels.miscmodels.ordinal_model import OrderedModel

import bayesreg

COEF = np.array([0.5, -0.5, 0.25, 0.0, 0.0])


def simulate_outcome(name: str, eta: ndarray, rng: np.random.Generator) -> ndarray:
    if name.startswith("Ordinal"):
        noise = rng.logistic if name == "OrdinalLogit" else rng.normal
        return np.digitize(noise(eta), [-1.2, -0.4, 0.4, 1.2])
    if name == "CensoredRegressor":
        y = rng.normal(eta)
        return np.column_stack([np.where(y < 0, -np.inf, y), np.maximum(y, 0)])
    times, ends = np.exp(eta) * rng.weibull(1.5, len(eta)), rng.exponential(2, len(eta))
    return np.column_stack([np.minimum(times, ends), np.where(times < ends, times, np.inf)])


def fit_ordered(link: str, X: ndarray, y: ndarray) -> None:
    OrderedModel(y, X, distr=link).fit(method="bfgs", disp=False)


def fit_lifelines(fitter: str, X: ndarray, y: ndarray) -> None:
    table = pd.DataFrame(X).rename(columns=str).assign(time=y[:, 0], event=y[:, 1] < np.inf)
    getattr(lifelines, fitter)().fit(table, "time", "event")


PEERS: dict[str, Callable[..., None] | None] = {
    "OrdinalLogit": partial(fit_ordered, "logit"),
    "OrdinalProbit": partial(fit_ordered, "probit"),
    "CensoredRegressor": None,
    "SurvivalRegressor": partial(fit_lifelines, "WeibullAFTFitter"),
    "BayesianCox": partial(fit_lifelines, "CoxPHFitter"),
}


def measure_seconds(function: Callable[..., Any], *args: Any) -> float:
    start = time.process_time()
    function(*args)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[50, 500_000])
    parser.add_argument("--estimators", nargs="+", default=list(PEERS), choices=PEERS)
    parser.add_argument("--interval-rows", type=int, default=500_000)
    parser.add_argument("--no-peers", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.estimators:
        for index, row_count in enumerate([50, *arguments.rows]):  # the first run imports
            rng = np.random.default_rng(0)
            X = rng.normal(size=(row_count, len(COEF)))
            y, model = (
                simulate_outcome(name, X @ COEF, rng),
                getattr(bayesreg, name)(random_state=0),
            )
            seconds = {
                "fit": measure_seconds(model.fit, X, y),
                "predict": measure_seconds(model.predict, X),
                "interval": measure_seconds(model.predict_interval, X[: arguments.interval_rows]),
                "summary": measure_seconds(model.summary),
                "score": measure_seconds(model.score, X, y),
            }
            if (peer := PEERS[name]) and not arguments.no_peers:
                seconds["peer's fit"] = measure_seconds(peer, X, y)
            if index:
                cells = "  ".join(f"{key} {value:.3f}" for key, value in seconds.items())
                print(f"{name:18}{row_count:8,} rows  {cells}", flush=True)


if __name__ == "__main__":
    main()
