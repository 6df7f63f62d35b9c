"""Independent pieces of NumPy or JAX work, on all cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from repro._core import cores, progress

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def mapped(
    work: Callable[[Item], Outcome], items: Sequence[Item], name: str, at_once: int | None = None
) -> list[Outcome]:
    """What the work gives for each item, under a progress bar of this name."""
    import jax  # late, so that figure modules answer --help at once

    default = jax.config.jax_default_device  # type: ignore[attr-defined]

    def do(item: Item) -> Outcome:
        with jax.default_device(default):  # a thread does not inherit it
            return work(item)

    pool, outcomes = ThreadPoolExecutor(at_once or len(cores.usable())), []
    try:
        with progress.bar(name, len(items)) as bar:
            # With a copy of the context, each thread knows of this bar.
            for task in [pool.submit(copy_context().run, do, item) for item in items]:
                outcomes.append(task.result())
                bar.update()
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the rest
    return outcomes


def for_each(work: Callable[[int], None], items: range, name: str) -> None:
    work(items[0])  # alone, so that it is compiled once
    mapped(work, items[1:], name)
