"""Measurement of a call's duration and peak memory."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any


def measure_seconds(call: Callable[..., Any], *args: Any, **kwargs: Any) -> float:
    """Return the minimum duration of up to five calls. No call starts after two seconds."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 2:
        start = time.perf_counter()
        call(*args, **kwargs)
        times.append(time.perf_counter() - start)
    return min(times)


def measure_peak_megabytes(call: Callable[..., Any], *args: Any) -> float:
    tracemalloc.start()
    call(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def format_cost(call: Callable[..., Any], *args: Any) -> str:
    return f"{measure_seconds(call, *args):.2f} s, {measure_peak_megabytes(call, *args):.0f} MB"
