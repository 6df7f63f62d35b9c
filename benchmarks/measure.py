"""Times one piece of work in a process of its own."""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

Work = Callable[[], Any]
Contestant = Callable[[int], Work]  # makes its data for a size, untimed, and returns the work

_SECONDS_OF_REPEATS = 4
_SAMPLE = 10_000


class Row(NamedTuple):
    """A comparison. `flops` and `traffic` (bytes) are the least that our algorithm needs."""

    name: str
    size: int
    ours: Contestant
    flops: float
    traffic: float = 0
    peer_name: str = ""
    peer: Contestant | None = None
    target: float = 1
    dtype: str = "float64"
    peer_repeats: int = 1  # the peer's work is one of so many equal parts


class Timing(NamedTuple):
    seconds: float
    compilation: float
    peak_bytes: float
    values: np.ndarray


def _timed(contestant: Contestant, size: int) -> Timing:
    import jax

    from repro._core import devices

    devices.require_requested()
    compiling: list[float] = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.append(seconds * event.endswith("compile_duration"))
    )
    work, times = contestant(size), []
    compiling.clear()
    while not times or (sum(times) < _SECONDS_OF_REPEATS * (3 if len(times) == 1 else 1)):
        values, start = None, time.perf_counter()  # the last result's memory is free again
        values = jax.block_until_ready(work())
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    flat = np.ravel(values)
    return Timing(
        float(np.median(times[1:])) if times[1:] else times[0] - sum(compiling),
        sum(compiling),
        peak * (1 if sys.platform == "darwin" else 1024),
        flat[:: 1 + len(flat) // _SAMPLE].copy(),
    )


def measure(contestant: Contestant, size: int) -> Timing:
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_timed, contestant, size).result()
