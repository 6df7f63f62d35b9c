"""Independent pieces of NumPy or JAX work, on all cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax

from repro._core import cores, progress


def for_each(work: Callable[[int], None], items: range, name: str) -> None:
    """Do the work for each item, under a progress bar of this name."""
    default = jax.config.jax_default_device  # type: ignore[attr-defined]

    def do(item: int) -> None:
        with jax.default_device(default):  # a thread does not inherit it
            work(item)

    do(items[0])  # alone, so that it is compiled once
    pool = ThreadPoolExecutor(len(cores.usable()))
    try:
        for task in progress.track([pool.submit(do, item) for item in items[1:]], name):
            task.result()
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the rest
