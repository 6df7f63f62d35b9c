"""Times pieces of work, each in a process of its own."""

import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, ClassVar, NamedTuple
from unittest import mock

import numpy as np

Work = Callable[[], Any]
Contestant = Callable[[int], Work]  # makes its data for a size, untimed, and returns the work

_SECONDS_OF_REPEATS = 3
_LONG = 12  # seconds; longer work runs once
_SPAWN = multiprocessing.get_context("spawn")
_SAMPLE = 10_000


class Row(NamedTuple):
    name: str
    size: int
    ours: Contestant
    peer_name: str = ""
    peer: Contestant | None = None
    peer_repeats: int = 1  # the peer's work is one of so many equal parts


class Timing(NamedTuple):
    seconds: float
    compilation: float
    peak_bytes: float
    values: np.ndarray


class Entry(NamedTuple):
    contestant: Contestant
    size: int
    environment: tuple[tuple[str, str], ...] = ()  # for the process that measures


class _Stopwatch:
    """The work of this process, with the times of its calls and of their compilations."""

    current: ClassVar["_Stopwatch"]

    def __init__(self, entry: Entry) -> None:
        import jax

        from repro._core import devices

        devices.require_requested()
        self.times: list[float] = []
        self.compiling: list[float] = []
        jax.monitoring.register_event_duration_secs_listener(
            lambda event, took, **_: self.compiling.append(
                took * event.endswith("compile_duration")
            )
        )
        self.work = entry.contestant(entry.size)
        self.compiling.clear()

    def call(self) -> None:
        import jax

        self.values, start = None, time.perf_counter()  # the last result's memory is free again
        self.values = jax.block_until_ready(self.work())
        self.times.append(time.perf_counter() - start)


def _first_call(entry: Entry) -> float:
    _Stopwatch.current = _Stopwatch(entry)
    _Stopwatch.current.call()
    return _Stopwatch.current.times[0]


def _repeats(seconds: float, at_least_one: bool) -> Timing:
    watch = _Stopwatch.current
    while (at_least_one and not watch.times[1:]) or 0 < sum(watch.times[1:]) < seconds:
        watch.call()
    (first, *later), compilation = watch.times, sum(watch.compiling)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    flat = np.ravel(watch.values)
    return Timing(
        float(np.median(later)) if later else first - compilation,
        compilation,
        peak * (1 if sys.platform == "darwin" else 1024),
        flat[:: 1 + len(flat) // _SAMPLE].copy(),
    )


def measure_all(entries: Sequence[Entry], seconds: float) -> list[Timing | BaseException]:
    """Their first calls, which compile, run side by side. Then each is timed by itself."""
    with ExitStack() as stack:
        pools, firsts = [], []
        for entry in entries:
            with mock.patch.dict(os.environ, entry.environment, JAX_ENABLE_COMPILATION_CACHE="0"):
                pools.append(stack.enter_context(ProcessPoolExecutor(1, _SPAWN)))
                firsts.append(pools[-1].submit(_first_call, entry))
        wait(firsts)
        outcomes = []
        for pool, last in zip(pools, firsts, strict=True):
            if not last.exception():
                is_repeated = len(entries) > 1 or last.result() < _LONG
                last = pool.submit(_repeats, seconds, is_repeated)
            outcomes.append(last.exception() or last.result())
        return outcomes


def measure(contestant: Contestant, size: int) -> Timing:
    (outcome,) = measure_all([Entry(contestant, size)], _SECONDS_OF_REPEATS)
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
