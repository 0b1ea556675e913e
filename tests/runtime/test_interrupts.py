"""Large fits run on a worker thread, so that the main thread can handle Ctrl-C."""

import signal
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from cases import build_small_data, build_small_model, parametrize_estimators
from numpy.random import default_rng
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import bayesreg as br
from bayesreg._base.estimator import BayesianEstimator
from bayesreg._inputs.shapes import estimate_shape
from bayesreg._runtime import interrupts

requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@parametrize_estimators()
@pytest.mark.parametrize("limit", ["MAX_SMALL_TABLE_SIZE", "MAX_SMALL_POSTERIOR_SIZE"])
def test_fit_on_worker_thread_gives_same_draws(name, limit, monkeypatch):
    def fit():
        return build_small_model(name, random_state=default_rng(0)).fit(*build_small_data(name))

    def store(*args):
        threads.append(threading.current_thread())
        original(*args)

    threads, original = [], BayesianEstimator._store_result
    monkeypatch.setattr(BayesianEstimator, "_store_result", store)
    expected = fit()
    monkeypatch.setattr(interrupts, limit, 0)
    actual = fit()
    assert threads[0] is threading.current_thread()
    assert not threads[1].is_alive()
    for key, draws in expected.posterior_.items():
        assert_array_equal(actual.posterior_[key], draws)
    assert actual.waic_ == expected.waic_


CATEGORIES = pd.DataFrame({"shop": pd.Categorical(np.arange(800) % 400)})


@pytest.mark.parametrize(
    ("model", "X", "is_large"),
    [
        (br.BayesianLinearRegression(), np.zeros((5000, 50)), False),
        (br.BayesianLinearRegression(), np.zeros((10, 301)), True),
        (br.BayesianLinearRegression(), [[0.0] * 301] * 10, True),
        (br.BayesianLinearRegression(), [[0.0]] * 10_001, True),
        (br.BayesianLinearRegression(), np.broadcast_to(0.0, (2**21, 2)), True),
        (br.BayesianLinearRegression(n_draws=10**6), np.zeros((10, 2)), True),
        (br.BayesianLinearRegression(), CATEGORIES, True),
        (br.BayesianLinearRegression(), CATEGORIES.astype(int), False),
        (br.MultinomialLogit(), np.zeros((5000, 50)), True),
        (br.MissingDataRegressor(), np.zeros((200, 100)), True),
        (br.MultilevelNormal(group=0), np.zeros((5000, 2)), True),
        (br.AutoRegressor(lags=2), np.zeros((5000, 1)), False),
        (br.AutoRegressor(lags=400), np.zeros((5000, 1)), True),
        (br.DLM(), np.zeros((400, 1)), False),
        (br.DLM(seasonal=168), np.zeros((400, 1)), True),
    ],
)
def test_fit_reads_input_once_on_thread_chosen_by_size(model, X, is_large, monkeypatch):
    def record_thread(*args, **kwargs):
        threads.append(threading.current_thread())
        raise NotImplementedError

    threads = []
    monkeypatch.setattr(BayesianEstimator, "_fit_table", record_thread)
    with pytest.raises(NotImplementedError):
        model.fit(X, np.arange(len(X)))
    assert [thread is not threading.main_thread() for thread in threads] == [is_large]


def test_estimate_shape_counts_categories_of_every_frame_library():
    pyarrow, polars = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    frame = CATEGORIES.astype(str).astype("category").assign(x=0.0)
    table = pyarrow.Table.from_pandas(frame)
    for X in frame, table, table.to_pandas(types_mapper=pd.ArrowDtype), polars.from_arrow(table):
        assert estimate_shape([X]) == (800, 401)


def test_run_interruptibly_keeps_callers_context():
    with np.errstate(over="raise"):
        assert interrupts.run_interruptibly(np.geterr)["over"] == "raise"


def test_fit_error_on_worker_thread_propagates(monkeypatch):
    monkeypatch.setattr(interrupts, "MAX_SMALL_TABLE_SIZE", 0)
    X, y = build_small_data("linear")
    with pytest.raises(ValueError, match="`y`"):
        build_small_model("linear").fit(X, np.full(len(y), np.inf))


@requires_posix
def test_fit_interrupt_during_long_call_returns_immediately(monkeypatch):
    def block_worker(*args):
        workers.append(threading.current_thread())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        lock.acquire(timeout=60)
        for _ in range(1000):  # Python checks for the asynchronous exception at each iteration
            pass
        workers.append("continued")

    model, workers, lock = (
        build_small_model("linear").fit(*build_small_data("linear")),
        [],
        threading.Lock(),
    )
    state = dict(vars(model))
    monkeypatch.setattr(interrupts, "MAX_SMALL_TABLE_SIZE", 0)
    monkeypatch.setattr(BayesianEstimator, "_store_result", block_worker)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with threadpool_limits(2, "blas"), lock:
            pools = threadpool_info()
            with pytest.raises(KeyboardInterrupt):
                model.fit(*build_small_data("linear", 50, seed=1))
            assert workers[0].is_alive()
            assert threadpool_info() == pools
    finally:
        signal.signal(signal.SIGINT, handler)
    workers[0].join()
    assert len(workers) == 1
    assert all(vars(model)[key] is value for key, value in state.items())


SCRIPT = """
import os, signal, threading
import numpy as np
from bayesreg._runtime import interrupts

def job():
    matrix = np.random.default_rng(0).normal(size=(1500, 1500))
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    while True:
        np.linalg.svd(matrix)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    interrupts.run_interruptibly(job)
except KeyboardInterrupt:
    {}
"""


@requires_posix
@pytest.mark.parametrize(
    ("handling", "status"),
    [("raise", -signal.SIGINT), ("pass", 0), ("os.wait() if os.fork() else os._exit(0)", 0)],
)
def test_script_with_abandoned_blas_call_exits(handling, status):
    command = [sys.executable, "-P", "-c", SCRIPT.format(handling)]
    assert subprocess.run(command, capture_output=True, timeout=120).returncode == status
