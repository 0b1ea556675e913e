"""Interrupts, errors, threads, forks and leaks."""

import gc
import multiprocessing
import subprocess
import sys
import threading
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import (
    build_small_data,
    build_small_model,
    compute_point_predictions,
    parametrize_estimators,
)
from numpy.random import RandomState, default_rng
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_info, threadpool_limits

from bayesreg._base.estimator import BayesianEstimator
from bayesreg._inference.convergence import SamplerResult
from bayesreg._inference.independence import IndependenceMetropolis
from bayesreg._inference.nuts import estimate_covariance_factor
from bayesreg._runtime.progress import Progress
from bayesreg._runtime.threads import BUFFERED_ITEMS_PER_THREAD, thread_map


def get_blas_thread_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(scope="module", autouse=True)
def two_blas_threads():
    with threadpool_limits(2, "blas"):
        yield


def flatten_draws(model):
    """Return all draws, as (chain, value)."""
    return np.hstack([draws.reshape(len(draws), -1) for draws in model.posterior_.values()])


def sample_unseeded(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        return flatten_draws(
            build_small_model(name, random_state=None).fit(*build_small_data(name))
        )


@parametrize_estimators()
@pytest.mark.parametrize(
    ("patch_targets", "exception"),
    [
        ([(Progress, "update"), (IndependenceMetropolis, "run")], KeyboardInterrupt),
        ([(BayesianEstimator, "_store_result")], MemoryError),
    ],
    ids=["interrupt", "late error"],
)
def test_fit_exception_preserves_earlier_fit_and_process_state(
    name, patch_targets, exception, monkeypatch
):
    def raise_exception(*args):
        raise exception

    model = build_small_model(name, n_jobs=2).fit(*build_small_data(name))
    state, threads, blas = dict(vars(model)), threading.active_count(), get_blas_thread_counts()
    for owner, method in patch_targets:
        monkeypatch.setattr(owner, method, raise_exception)
    with pytest.raises(exception):
        model.fit(*build_small_data(name, 50, seed=1))
    assert vars(model).keys() == state.keys()
    assert all(vars(model)[key] is value for key, value in state.items())
    assert get_blas_thread_counts() == blas
    assert threading.active_count() <= threads


def test_thread_map_interrupt_cancels_pending_items():
    started = []

    def run_task(item):
        started.append(item)
        if item == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(thread_map(run_task, range(1000), 2))
    assert len(started) <= 4 + 2 * BUFFERED_ITEMS_PER_THREAD


@parametrize_estimators()
def test_fit_any_seed_type_is_reproducible_with_distinct_chains(name):
    X, y = build_small_data(name)
    for seed in int, RandomState, default_rng:
        first, second = (
            flatten_draws(build_small_model(name, random_state=seed(0), n_jobs=n).fit(X, y))
            for n in (1, 2)
        )
        assert_array_equal(first, second)
        assert np.mean(first[0] == first[1]) < 0.5  # some entries are constants


@pytest.mark.parametrize("seed", [RandomState, default_rng])
def test_fit_generator_seed_advances_between_fits(seed):
    model, (X, y) = build_small_model("linear", random_state=seed(0)), build_small_data("linear")
    assert (flatten_draws(model.fit(X, y)) != flatten_draws(model.fit(X, y))).all()


@pytest.mark.skipif(sys.platform != "linux", reason="only there is a fork safe")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fit_unseeded_in_forked_workers_gives_distinct_draws():
    sample_unseeded("logit")  # so that any state that a first fit makes is inherited
    with multiprocessing.get_context("fork").Pool(2, maxtasksperchild=1) as pool:
        fits = pool.map(sample_unseeded, ["logit"] * 3, chunksize=1)
    chains = np.vstack([*fits, sample_unseeded("logit")])
    assert len(np.unique(chains[:, 0])) == len(chains)


@parametrize_estimators()
def test_fit_and_predict_in_threads_match_serial_results(name):
    X, y = build_small_data(name)
    shared, blas = build_small_model(name).fit(X, y), get_blas_thread_counts()

    def run_task(_):
        model = build_small_model(name).fit(X, y)
        return (
            flatten_draws(model),
            compute_point_predictions(shared, X),
            shared.sample_predictive(X),
        )

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(run_task, range(3)))
    expected = (
        flatten_draws(shared),
        compute_point_predictions(shared, X),
        shared.sample_predictive(X),
    )
    for result in results:
        for actual, expected_values in zip(result, expected, strict=True):
            assert_array_equal(actual, expected_values)
    assert get_blas_thread_counts() == blas


@parametrize_estimators()
def test_fit_repeated_leaks_no_memory(name):
    X, y = build_small_data(name)
    model = build_small_model(name).fit(X, y)
    tracemalloc.start()
    try:
        model.fit(X, y)
        gc.collect(1)
        before = tracemalloc.get_traced_memory()[0]
        for _ in range(3):
            model.fit(X, y)
        if tracemalloc.get_traced_memory()[0] - before > 16_000:
            gc.collect()  # slow, so only if it could matter
        growth = tracemalloc.get_traced_memory()[0] - before
    finally:
        tracemalloc.stop()
    assert growth <= 16_000  # the states of one parameter in one fit


def test_estimate_covariance_factor_constant_chain_is_positive_definite():
    factor = estimate_covariance_factor(1e-20 * np.eye(2), np.full((1, 100, 2), [0.1, 0.7]))
    assert np.isfinite(factor).all()
    assert (factor.diagonal() > 0).all()


FIRST_USE = """
import pickle
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import bayesreg

X = np.random.default_rng(0).normal(size=(60, 3))
model = bayesreg.BayesianLinearRegression().fit(X[:, 1:], X[:, 0])
with ThreadPoolExecutor(1) as pool:
    summary = pool.submit(model.summary)
    while not summary.done():
        model.predict(X[:, 1:]), pickle.dumps(model)
assert len(summary.result()) == 4
"""


def test_predict_during_pandas_import_in_another_thread_succeeds():
    result = subprocess.run([sys.executable, "-P", "-c", FIRST_USE], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_fit_unconverged_warning_points_to_the_caller(monkeypatch):
    monkeypatch.setattr(SamplerResult, "converged", False)
    with pytest.warns(ConvergenceWarning, match="The worst parameter") as caught:
        build_small_model("logit").fit(*build_small_data("logit"))
    assert caught[0].filename == __file__
