"""The BLAS thread limit, under threadpoolctl's rule of one controlling thread."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import OpenBLASController, ThreadpoolController, threadpool_limits

from bayesreg import BayesianLinearRegression
from bayesreg._runtime import threads
from bayesreg._runtime.threads import single_threaded_blas, thread_map

OPENBLAS = ThreadpoolController().select(internal_api="openblas").select(threading_layer="pthreads")
requires_openblas = pytest.mark.skipif(not len(OPENBLAS), reason="requires OpenBLAS with pthreads")


def get_thread_counts():
    return {library["num_threads"] for library in OPENBLAS.info()}


def can_set_limit():
    with OPENBLAS.limit(limits=3):
        return get_thread_counts() == {3}


@pytest.fixture(autouse=True)
def two_blas_threads():
    """A limit of 2, with no controlling thread."""
    limiter = threadpool_limits(2, "blas")
    OpenBLASController.clear_controlling_thread()
    yield
    with limiter:
        pass


@pytest.fixture
def run_on_other_thread():
    """Calls share one thread, which stays alive: a dead thread loses control by itself."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *args: pool.submit(function, *args).result()


@requires_openblas
def test_blas_limit_after_exit_is_restored_and_released(run_on_other_thread):
    with single_threaded_blas():
        assert get_thread_counts() == {1}
        assert not run_on_other_thread(can_set_limit)
    assert get_thread_counts() == {2}
    assert run_on_other_thread(can_set_limit)


@requires_openblas
@pytest.mark.parametrize("exit_order", [(0, 1), (1, 0)])
def test_blas_limit_overlapping_threads_last_exit_restores(run_on_other_thread, exit_order):
    first, second = ExitStack(), ExitStack()
    first.enter_context(single_threaded_blas())
    run_on_other_thread(second.enter_context, single_threaded_blas())
    exits = [first.close, lambda: run_on_other_thread(second.close)]
    for index, expected in zip(exit_order, [{1}, {2}], strict=True):
        exits[index]()
        assert get_thread_counts() == expected
    assert can_set_limit()
    assert run_on_other_thread(can_set_limit)


@requires_openblas
def test_blas_limit_inside_threadpool_limits_caller_keeps_control(run_on_other_thread):
    with threadpool_limits(2, "blas"):
        with single_threaded_blas():
            assert get_thread_counts() == {1}
        assert get_thread_counts() == {2}
        assert not run_on_other_thread(can_set_limit)


@requires_openblas
def test_blas_limit_outliving_other_threads_limit_does_not_reapply_it(run_on_other_thread):
    stack = ExitStack()
    with threadpool_limits(1, "blas"):
        run_on_other_thread(stack.enter_context, single_threaded_blas())
    run_on_other_thread(stack.close)
    assert get_thread_counts() == {2}


class ThreadLocalLibrary(threading.local):
    """A BLAS controller with one limit per thread, as MKL's."""

    user_api, prefix, filepath, num_threads = "blas", "libmkl_rt", "libmkl_rt", 2

    def set_num_threads(self, num_threads):
        self.num_threads = num_threads

    def info(self, **options):
        return {name: getattr(self, name) for name in ("user_api", "prefix", "num_threads")}


def test_thread_map_thread_local_blas_is_limited_in_every_thread(monkeypatch):
    library, controller = ThreadLocalLibrary(), ThreadpoolController()
    controller.lib_controllers = [library]
    monkeypatch.setattr(threads, "_find_blas_libraries", lambda: (controller, []))
    with single_threaded_blas():
        assert library.num_threads == 1
        assert set(thread_map(lambda _: library.num_threads, range(8), 2)) == {1}
    assert library.num_threads == 2


def test_fit_on_other_thread_gives_same_draws(run_on_other_thread):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(12_000, 100)), rng.normal(size=12_000)  # BLAS would use its threads

    def draw_coefficients():
        model = BayesianLinearRegression(n_draws=100, criteria=False, random_state=0)
        return model.fit(X, y).posterior_["coef"]

    expected = draw_coefficients()
    assert_array_equal(run_on_other_thread(draw_coefficients), expected)
