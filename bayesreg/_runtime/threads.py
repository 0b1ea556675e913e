"""Thread pools, and the limit on BLAS threads."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache

from threadpoolctl import LibController, ThreadpoolController

BUFFERED_ITEMS_PER_THREAD = 4  # bounds the memory, and the work done after an interrupt

_lock = threading.Lock()
_holder_count = 0
_original_thread_counts: dict[LibController, int] = {}
_is_limited = ContextVar("is_limited", default=False)


def _renew_lock() -> None:
    """Replace the lock in a forked child, where the thread that holds it does not exist."""
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


@cache
def _find_blas_libraries() -> tuple[ThreadpoolController, list[LibController]]:
    """Return the BLAS libraries with a limit per thread, and those with one per process."""
    blas = ThreadpoolController().select(user_api="blas")
    per_thread = blas.select(internal_api="mkl", threading_layer="openmp")
    per_process = [each for each in blas.lib_controllers if each not in per_thread.lib_controllers]
    return per_thread, per_process


def limit_thread_local_blas() -> AbstractContextManager[object]:
    """Set the calling thread's own BLAS limit to 1. A new thread does not inherit that limit."""
    return _find_blas_libraries()[0].limit(limits=1)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread, so that results do not depend on the number of cores.

    Overlapping calls share a process-wide limit, and the last to exit restores it. threadpoolctl
    lets only one controlling thread set OpenBLAS's limit, and ignores calls from other threads.
    """
    global _holder_count
    if _is_limited.get():  # count only the outermost call: Ctrl-C may skip an inner one's exit
        yield
        return
    limiter = limit_thread_local_blas()
    with _lock:
        for library in _find_blas_libraries()[1]:
            thread_count = library.num_threads
            library.set_num_threads(1)
            if library.num_threads != thread_count:  # restore only what this call changed
                _original_thread_counts[library] = thread_count
        _holder_count += 1
    try:
        _is_limited.set(True)
        yield
    finally:
        _is_limited.set(False)
        # The limiter's exit releases control, unless the caller is inside `threadpool_limits`.
        # It precedes the lock's release, so that the next thread to exit can take control.
        with _lock, limiter:
            _holder_count -= 1
            while not _holder_count and _original_thread_counts:
                library, thread_count = _original_thread_counts.popitem()
                library.set_num_threads(thread_count)


def thread_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Iterator[Result]:
    """Yield results in the order of ``items``. Ctrl-C waits for running calls: keep them short."""
    items = list(items)
    if n_threads == 1 or len(items) < 2:
        yield from map(function, items)
        return
    context = copy_context()  # includes np.errstate
    pool = ThreadPoolExecutor(n_threads, initializer=limit_thread_local_blas)
    try:
        yield from pool.map(
            lambda item: context.copy().run(function, item),
            items,
            buffersize=BUFFERED_ITEMS_PER_THREAD * n_threads,
        )
    finally:
        pool.shutdown(cancel_futures=True)


def split_range(length: int, step: int) -> list[slice]:
    """Return consecutive slices of at most ``step`` indices that cover ``range(length)``."""
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
