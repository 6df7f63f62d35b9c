"""Independent pieces of NumPy or JAX work, on all cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from contextvars import copy_context
from threading import Event
from typing import TypeVar

from repro._core import cores, progress

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
# JAX's context managers that decide a result. A new thread inherits none of them.
_SCOPED = (
    "default_device",
    "enable_x64",
    "default_matmul_precision",
    "default_prng_impl",
    "threefry_partitionable",
    "numpy_dtype_promotion",
    "numpy_rank_promotion",
    "debug_nans",
    "debug_infs",
)


def mapped(
    work: Callable[[Item], Outcome],
    items: Sequence[Item],
    name: str = "",
    at_once: int | None = None,
    *,
    is_local: bool = False,
) -> list[Outcome]:
    """What the work gives for each item, under a progress bar if it has a name.

    Processes must enter collectives in one order, which threads would not keep. So among several,
    the items go in turn, unless the work `is_local` and calls on no other process.
    """
    if len(items) <= 1:
        return list(map(work, items))
    import jax  # late, so that figure modules answer --help at once

    if not is_local and jax.process_count() > 1:
        return list(map(work, progress.track(items, name) if name else items))
    interrupted = Event()
    settings = [(getattr(jax, name), getattr(jax.config, f"jax_{name}")) for name in _SCOPED]

    def do(item: Item) -> Outcome:
        progress.interruptions.set((*progress.interruptions.get(), interrupted))
        with ExitStack() as scopes:
            for scope, value in settings:
                scopes.enter_context(scope(value))
            return work(item)

    pool, outcomes = ThreadPoolExecutor(at_once or len(cores.usable())), []
    try:
        with progress.bar(name, len(items)) if name else nullcontext() as bar:
            # With a copy of the context, each thread knows of this bar.
            for task in [pool.submit(copy_context().run, do, item) for item in items]:
                outcomes.append(task.result())
                if bar is not None:
                    bar.update()
    except KeyboardInterrupt:
        interrupted.set()
        raise
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the rest
    return outcomes


def for_each(work: Callable[[int], None], items: range, name: str) -> None:
    work(items[0])  # alone, so that it is compiled once
    mapped(work, items[1:], name, is_local=True)
