"""Fits to Parquet files that are larger than all the workers' memory, on a local Dask cluster.

The files and the workers' spilled data take about 120 bytes a row in the temporary directory.
"""

import argparse
import logging
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster

import bayesreg

COEF = pd.Series(np.linspace(-0.5, 0.5, 5)).add_prefix("x")
OUTCOMES = {"BayesianLogit": "bought", "BayesianLinearRegression": "amount"}
ROWS_PER_FILE = 250_000


def write_file(start_row: int, n_rows: int, directory: Path) -> None:
    rng, n = np.random.default_rng(start_row), min(ROWS_PER_FILE, n_rows - start_row)
    table = pd.DataFrame(rng.standard_normal((n, len(COEF))), columns=COEF.index)
    eta = table @ COEF
    table = table.assign(amount=rng.normal(eta), bought=rng.logistic(eta) > 0)
    table.to_parquet(directory / f"{start_row}.parquet", use_dictionary=False)


def get_peak_gigabytes() -> float:
    """Return this process's peak resident set size."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def fit_and_predict(data: dd.DataFrame) -> None:
    X = data[list(COEF.index)]
    for name, outcome in OUTCOMES.items():
        start = time.perf_counter()
        model = getattr(bayesreg, name)(random_state=0, verbose=False).fit(X, data[outcome])
        seconds, info = time.perf_counter() - start, model.sampler_info_
        z_scores = np.abs(model.coef_ - COEF) / model.posterior_.stacked("coef").std(axis=0)
        print(
            f"{name}: {seconds:.0f} s, {info['passes']} passes, sampler {info['route']}, "
            f"WAIC {model.waic_:,.1f} with {model.p_waic_:.1f} effective parameters, "
            f"the worst coefficient {z_scores.max():.1f} sds from the truth",
            flush=True,
        )
    start = time.perf_counter()
    mean = model.predict(X).sum().compute() / len(data)
    print(f"{name}.predict: {time.perf_counter() - start:.0f} s, mean {mean:.4f}")


def main(n_rows: int, n_workers: int, gigabytes: float) -> None:
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            memory_limit=int(gigabytes * 1e9),
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            local_directory=temporary_directory,
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster) as client,
    ):
        (directory := Path(temporary_directory, "data")).mkdir()
        processes = set(client.run(os.getpid).values())
        start_rows = range(0, n_rows, ROWS_PER_FILE)
        client.gather(client.map(write_file, start_rows, n_rows=n_rows, directory=directory))
        size = sum(path.stat().st_size for path in directory.iterdir()) / 1e9
        print(
            f"{n_rows:,} rows by {len(COEF)} columns: {size:.2f} GB in {len(start_rows)} files; "
            f"{n_workers} workers of {gigabytes:g} GB each",
            flush=True,
        )
        before = get_peak_gigabytes()
        fit_and_predict(dd.read_parquet(directory))
        print(
            f"Peak memory: {max(client.run(get_peak_gigabytes).values()):.2f} GB in a worker, "
            f"{get_peak_gigabytes():.2f} GB in the client with the scheduler "
            f"({before:.2f} GB before the fits); "
            f"{len(processes - set(client.run(os.getpid).values()))} workers lost"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", type=float, default=0.7, help="each worker's limit, in GB")
    arguments = parser.parse_args()
    main(arguments.rows, arguments.workers, arguments.memory)
