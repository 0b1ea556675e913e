"""The maximum latency of Ctrl-C during a fit, on problems that are large in some dimension.

    python benchmarks/interrupts.py [--seconds 15] [--n-jobs 2] [substring of a name ...]

A timer sends a signal every 20 ms, and the handler records when it runs. After ``--seconds`` it
interrupts the fit. Each problem gets a process of its own. Needs Linux or macOS.
"""

import argparse
import multiprocessing
import signal
import time
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from problems import GROUPED, OUTCOMES, simulate_problem

from bayesreg.priors import Horseshoe

SIGNAL_INTERVAL_SECONDS = 0.02
LINEAR, LOGIT = "BayesianLinearRegression", "BayesianLogit"


@dataclass(frozen=True)
class Problem:
    name: str
    n: int
    p: int
    arguments: dict[str, Any] = field(default_factory=dict)
    n_groups: int = 100

    def __str__(self) -> str:
        return f"{self.name} {self.n:,} x {self.p:,} {self.arguments or ''}"


TABULAR_ESTIMATORS = [
    *OUTCOMES,
    *GROUPED,
    "FactorAnalysis",
    "MissingDataRegressor",
    "AutoRegressor",
]
PROBLEMS = [
    *(Problem(name, 4000, 2000) for name in TABULAR_ESTIMATORS),
    *(Problem(name, 5_000_000, 20) for name in TABULAR_ESTIMATORS),
    *(
        Problem(name, 6900, 299) for name in TABULAR_ESTIMATORS
    ),  # the largest that stay on the main thread
    *(Problem(name, 1_000_000, 2) for name in [*TABULAR_ESTIMATORS, "SUR"]),
    *(Problem(name, 200, 3, {"n_draws": 1_000_000}) for name in [*TABULAR_ESTIMATORS, "SUR"]),
    *(Problem(name, 500_000, 3, {"slopes": [0, 1]}, n_groups=10_000) for name in GROUPED),
    *(Problem(name, 2000, 5000, {"coef_prior": Horseshoe()}) for name in (LINEAR, LOGIT)),
    Problem("SUR", 5000, 300),
    Problem("SUR", 2_000_000, 10),
    Problem("AutoRegressor", 6000, 1, {"lags": 2000}),
    Problem("DLM", 30_000, 2),
    Problem("DLM", 300, 100),
    Problem("DLM", 400, 1, {"seasonal": 168}),
]


def measure_max_latency(problem: Problem, seconds: float, n_jobs: int | None) -> tuple[float, str]:
    """Return the maximum latency and its location. The cleanup after the interrupt counts."""
    model, X, y = simulate_problem(problem.name, problem.n, problem.p, problem.n_groups)
    model.set_params(n_jobs=n_jobs, verbose=False, **problem.arguments)
    warnings.simplefilter("ignore")
    times, locations = [time.perf_counter()], []

    def record_signal(_: int, frame: Any) -> None:
        times.append(time.perf_counter())
        locations.append(frame.f_code.co_qualname)
        if times[-1] - times[0] > seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, record_signal)
    signal.setitimer(signal.ITIMER_REAL, SIGNAL_INTERVAL_SECONDS, SIGNAL_INTERVAL_SECONDS)
    try:
        model.fit(X, y)
        ending = "the end"
    except KeyboardInterrupt:
        ending = "the interrupt"
    except ValueError:
        ending = "a ValueError"
    signal.setitimer(signal.ITIMER_REAL, 0)
    latencies = np.diff([*times, time.perf_counter()])
    return latencies.max(), [*locations, ending][latencies.argmax()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("substrings", nargs="*", default=[""])
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--n-jobs", type=int)
    arguments = parser.parse_args()
    for problem in PROBLEMS:
        if any(substring in str(problem) for substring in arguments.substrings):
            with multiprocessing.Pool(1) as pool:
                latency, location = pool.apply(
                    measure_max_latency, (problem, arguments.seconds, arguments.n_jobs)
                )
            print(f"{problem!s:72} {latency:5.2f} s before {location}", flush=True)


if __name__ == "__main__":
    main()
