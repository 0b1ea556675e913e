"""Times each public call on small and large DataFrames, with default priors."""

import argparse
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from measure import format_cost, measure_peak_megabytes, measure_seconds
from problems import GROUPED, OUTCOMES, simulate_problem
from scipy import sparse
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import cross_val_score
from threadpoolctl import threadpool_limits

import bayesreg
from bayesreg import stats
from bayesreg.priors import Horseshoe


def benchmark_families() -> None:
    """Milliseconds for each call, on five columns."""
    table = {}
    for name in OUTCOMES:
        for n in (50, 50_000, 500_000):
            model, X, y = simulate_problem(name, n, 5)
            kind = "mean" if name == "MultinomialLogit" and n == 50 else "observation"
            table[name, n] = {
                "fit": measure_seconds(model.fit, X, y),
                "predict": measure_seconds(model.predict, X),
                "one row": measure_seconds(model.predict, X[:1]),
                "interval": np.nan
                if name == "MultinomialLogit" and n > 50
                else measure_seconds(model.predict_interval, X, kind=kind),
                "log_score": measure_seconds(bayesreg.log_score, model, X, y),
                "summary": measure_seconds(model.summary),
            }
    print((1000 * pd.DataFrame(table).T).round(1).to_string())


def benchmark_million_rows() -> None:
    """A fit compared with scikit-learn's point estimate, on 1,000,000 x 20."""
    peers = {
        "BayesianLinearRegression": LinearRegression(),
        "BayesianLogit": LogisticRegression(solver="newton-cholesky"),
        "BayesianPoisson": PoissonRegressor(solver="newton-cholesky"),
    }
    for name, peer in peers.items():
        model, X, y = simulate_problem(name, 1_000_000, 20)
        seconds, peer_seconds = measure_seconds(model.fit, X, y), measure_seconds(peer.fit, X, y)
        memory = measure_peak_megabytes(model.fit, X, y) / (X.size * 8e-6)
        print(
            f"{name}: {seconds:.2f} s, {seconds / peer_seconds:.1f}x the peer; "
            f"memory {memory:.1f}x the data"
        )
        calls = {
            "predict": (getattr(model, "predict_proba", model.predict), X),
            "interval": (model.predict_interval, X),
            "log_score": (bayesreg.log_score, model, X, y),
        }
        for label, call in calls.items():
            print(f"    {label}: {format_cost(*call)}")


def benchmark_scaling() -> None:
    """A fit's milliseconds, and the factor at ten times the rows, and the columns or groups."""
    sizes = dict.fromkeys(OUTCOMES, (20_000, 5)) | {
        "MissingDataRegressor": (1000, 4),
        "MultilevelNormal": (5000, 3),
        "MultilevelLogit": (5000, 3),
        "MultilevelPoisson": (5000, 3),
        "SUR": (2000, 3),
        "FactorAnalysis": (500, 12),
        "AutoRegressor": (1000, 2),
        "DLM": (200, 1),
    }

    def time_fit(*problem: Any) -> float:
        model, X, y = simulate_problem(*problem)
        return measure_seconds(model.fit, X, y)

    for name, (n, p) in sizes.items():
        base = time_fit(name, n, p)
        row_ratio, column_ratio = time_fit(name, 10 * n, p) / base, time_fit(name, n, 10 * p) / base
        factors = f"rows {row_ratio:.1f}x, columns {column_ratio:.1f}x"
        groups = f", groups {time_fit(name, n, p, 1000) / base:.1f}x" if name in GROUPED else ""
        print(f"{name}, {n:,} x {p}: {1000 * base:.1f} ms; {factors}{groups}", flush=True)


def benchmark_many_groups() -> None:
    """180,000 rows in 30,000 groups, whose draws take 960 MB."""
    for name in ("MultilevelNormal", "MultilevelLogit"):
        model, X, y = simulate_problem(name, 180_000, 3, 30_000)
        print(f"{name}: {measure_seconds(model.fit, X, y):.1f} s", flush=True)


def benchmark_one_hot() -> None:
    """A sparse 100,000 x 500 design, which would take 400 MB dense."""
    rng, n = np.random.default_rng(0), 100_000
    columns = (rng.integers(0, 100, (n, 5)) + 100 * np.arange(5)).ravel()
    X = sparse.csr_array((np.ones(5 * n), columns, np.arange(0, 5 * n + 1, 5)))
    for name in ("BayesianLinearRegression", "BayesianLogit"):
        y = OUTCOMES[name](rng, X @ rng.normal(0, 0.3, 500))
        fit = getattr(bayesreg, name)(random_state=0).fit
        print(f"{name}: {format_cost(fit, X, y)}")


def benchmark_wide() -> None:
    """The horseshoe on 200 rows, with eight nonzero coefficients, on two threads."""
    for p in (500, 5000):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(200, p))
        y = rng.normal(X[:, :8] @ np.tile([2, -2], 4))
        model = bayesreg.BayesianLinearRegression(coef_prior=Horseshoe(), n_jobs=2, random_state=0)
        seconds, info = measure_seconds(model.fit, X, y), model.sampler_info_
        print(f"{p:,} columns: {seconds:.1f} s, thinning {info['thinning']}", flush=True)


def benchmark_summaries() -> None:
    """Summaries of a large posterior."""
    grouped, X, y = simulate_problem("MultilevelNormal", 50_000, 3, 10_000)
    grouped.fit(X, y)
    model, X, y = simulate_problem("BayesianLogit", 100_000, 5)
    curves = model.fit(X, y).sample_mean(X[:1000])
    calls = {
        "summary of 10,000 parameters": (grouped.summary,),
        "band over 1,000 points": (stats.simultaneous_band, curves),
        "loo on 100,000 rows": (model.loo, X, y),
    }
    for label, call in calls.items():
        print(
            f"{label}: {format_cost(*call)}",
            flush=True,
        )


def _time_zip_fit(n_jobs: int) -> float:
    model, X, y = simulate_problem("ZIPRegressor", 50_000, 15)
    return measure_seconds(model.set_params(n_jobs=n_jobs).fit, X, y)


def benchmark_threads() -> None:
    """The speedup from two threads, and from two independent processes."""
    serial, threaded = _time_zip_fit(1), _time_zip_fit(2)
    with ProcessPoolExecutor(2) as pool:
        concurrent_seconds = max(pool.map(_time_zip_fit, [1, 1]))
    print(
        f"{serial:.2f} s; threads gain {serial / threaded:.2f}x, "
        f"processes {2 * serial / concurrent_seconds:.2f}x"
    )
    problem = simulate_problem("ZIPRegressor", 50_000, 15)
    times = [
        measure_seconds(cross_val_score, *problem, cv=6, n_jobs=n_jobs) for n_jobs in (1, 2, 2)
    ]
    print(f"cross_val_score gains {times[0] / times[2]:.2f}x from two warm workers")


def benchmark_imports() -> None:
    """Importing, in a new process."""
    for module in ("sklearn.linear_model", "bayesreg"):
        command = [sys.executable, "-P", "-c", f"import {module}"]
        print(f"{module}: {measure_seconds(subprocess.run, command, check=True):.2f} s")


if __name__ == "__main__":
    benchmarks = {
        name.removeprefix("benchmark_"): function
        for name, function in list(globals().items())
        if name.startswith("benchmark_")
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", help=f"default all: {', '.join(benchmarks)}")
    with threadpool_limits(1):
        for name in parser.parse_args().benchmarks or benchmarks:
            print(f"\n{benchmarks[name].__doc__}", flush=True)
            benchmarks[name]()
