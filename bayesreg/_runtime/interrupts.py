"""Ctrl-C during long compiled calls, such as the factorisation of a large matrix.

Python handles signals only in the main thread, between calls, so a large job runs on a worker
thread. A small job runs on the calling thread, since a worker would add 10% to its time.
"""

import atexit
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context

from bayesreg._runtime.threads import limit_thread_local_blas

# Up to these sizes, any one call on a table, its cross-products or the draws takes under a second.
MAX_SMALL_COLUMN_COUNT = 300
MAX_SMALL_TABLE_SIZE = 2**21
MAX_SMALL_POSTERIOR_SIZE = 2**23
POLL_INTERVAL_SECONDS = 0.1  # on some systems a signal does not end a wait
CLEANUP_TIMEOUT_SECONDS = 0.2  # for an interrupted job


def is_large_fit(row_count: float, column_count: int, posterior_size: float) -> bool:
    """Whether one compiled call could delay Ctrl-C. ``posterior_size`` is draws by parameters."""
    return (
        column_count > MAX_SMALL_COLUMN_COUNT
        or row_count * max(column_count, 1) > MAX_SMALL_TABLE_SIZE
        or posterior_size > MAX_SMALL_POSTERIOR_SIZE
    )


def run_interruptibly[Result](job: Callable[[], Result]) -> Result:
    """Return ``job()``, run on a worker thread if this is the thread that handles signals."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    return _Worker(job).get_result() if is_main_thread else job()


class _Worker[Result](threading.Thread):
    def __init__(self, job: Callable[[], Result]) -> None:
        super().__init__(name="bayesreg", daemon=True, context=copy_context())
        self._job = job
        self._errors: list[BaseException] = []
        self.abandoned = False
        self._done = threading.Event()  # an interrupted `join` can mark a live thread as ended

    def run(self) -> None:
        try:
            limit_thread_local_blas()
            if not self.abandoned:
                self._value = self._job()
        except BaseException as error:
            self._errors.append(error)
        finally:
            self._done.set()

    def get_result(self) -> Result:
        try:
            self.start()
            while not self._done.wait(POLL_INTERVAL_SECONDS):
                pass
            self.join()
        except BaseException:
            self._request_stop()
            raise
        if self._errors:
            raise self._errors.pop()
        return self._value

    def _request_stop(self) -> None:
        self.abandoned = True
        if self.ident and not self._done.is_set():
            raise_in_thread = ctypes.pythonapi.PyThreadState_SetAsyncExc
            raise_in_thread(ctypes.c_ulong(self.ident), ctypes.py_object(SystemExit))
            if self._done.wait(CLEANUP_TIMEOUT_SECONDS):
                self.join()


def _wait_for_abandoned() -> None:
    """OpenBLAS stops its threads at a fork and at exit, and hangs if a call still uses them."""
    for thread in threading.enumerate():
        if isinstance(thread, _Worker) and thread.abandoned:
            with suppress(RuntimeError):  # it has not started, or it is this thread
                thread.join()


@atexit.register
def _wait_at_exit() -> None:
    # After an uncaught Ctrl-C, Python kills a script by the signal, and no library shuts down.
    if hasattr(sys, "ps1") or getattr(sys, "last_type", None) is not KeyboardInterrupt:
        _wait_for_abandoned()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_wait_for_abandoned)
