"""Independent runs, vmapped and sharded over all devices, in chunks that fit memory.

A run's inputs, seeds included, are fixed before the work is cut, so the cut changes no result
beyond rounding.
"""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from repro import _checks, _precision, _progress
from repro.errors import TooLargeError


def _devices() -> list[Any]:
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.devices(getattr(chosen, "platform", chosen))


@partial(jax.jit, static_argnums=(0, 1))
def over_runs(function: Callable[..., Any], setup: Hashable, runs: Any, *shared: Any) -> Any:
    """`function(setup, run, *shared)`, compiled, for each run on the leading axis."""
    one_run = partial(function, setup)
    count = len(jax.tree.leaves(runs)[0])

    def on_one_device(runs: Any, shared: Any) -> Any:
        if len(jax.tree.leaves(runs)[0]) > 1:
            return jax.vmap(lambda run: one_run(run, *shared))(runs)
        alone = one_run(jax.tree.map(lambda a: a[0], runs), *shared)  # vmap would slow its loops
        return jax.tree.map(lambda a: a[None], alone)

    mesh = Mesh(np.array(_devices()[:count]), ("runs",))
    if mesh.size == 1:
        return on_one_device(runs, shared)
    split = PartitionSpec("runs")
    return jax.shard_map(
        on_one_device,
        mesh=mesh,
        in_specs=(split, PartitionSpec()),
        out_specs=split,
        check_vma=False,
    )(runs, shared)


def _plan(count: int, bytes_per_run: float) -> tuple[int, int]:
    """How many runs go in a chunk, and how many chunks run at once."""
    devices, remedy = _devices()[:count], "Use a narrower network, fewer points or fewer records."
    if devices[0].platform == "cpu":
        _checks.fits_in_memory("This training", bytes_per_run * len(devices), remedy)
        # A core is fastest while one run stays in its cache, so each core takes one at a time.
        room = min(len(_checks.cores()), int(_checks.available_bytes() / bytes_per_run))
        return len(devices), max(1, min(room, count) // len(devices))
    memory = devices[0].memory_stats()
    free = memory["bytes_limit"] - memory["bytes_in_use"]
    if bytes_per_run > free:
        raise TooLargeError(
            f"This training needs {bytes_per_run / 1e9:.1f} GB, and {devices[0]} has "
            f"{free / 1e9:.1f} GB free. {remedy}"
        )
    per_device = min(max(1, int(free / 2 / bytes_per_run)), -(-count // len(devices)))
    return per_device * len(devices), 1


def each_run(work: Callable[[Any], Any], runs: Any, numbers_per_run: int, dtype: str) -> list[Any]:
    """The result of each run, in NumPy, from `work` on equal chunks that the devices divide."""
    _checks.choice("dtype", dtype, ("float32", "float64"))
    count = len(jax.tree.leaves(runs)[0])
    with _precision.training(dtype):
        size, threads = _plan(count, numbers_per_run * np.dtype(dtype).itemsize)

    def run_chunk(start: int) -> list[Any]:
        chosen = np.minimum(np.arange(start, start + size), count - 1)  # the last run fills up
        with _precision.training(dtype):
            results = jax.device_get(work(jax.tree.map(itemgetter(chosen), runs)))
        return [jax.tree.map(itemgetter(i), results) for i in range(min(size, count - start))]

    if count == size:
        return run_chunk(0)
    results: list[Any] = []
    with _progress.bar("runs", count) as progress, ThreadPoolExecutor(threads) as pool:
        starts = range(0, count, size)
        contexts = [copy_context() for _ in starts]  # so that the threads know of this bar
        for chunk in pool.map(
            lambda context, start: context.run(run_chunk, start), contexts, starts
        ):
            results += chunk
            progress.update(len(chunk))
    return results
