"""Independent runs, vmapped and sharded over all devices, in chunks that fit memory.

A run's inputs, seeds included, are fixed before the work is cut, so the cut changes no result
beyond rounding.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from repro import _checks, _progress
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


def _runs_per_device(bytes_per_run: float) -> int:
    device, remedy = _devices()[0], "Use a narrower network, fewer points or fewer records."
    if device.platform == "cpu":
        _checks.fits_in_memory("This training", bytes_per_run, remedy)
        return 1  # a core is fastest while one run stays in its cache
    free = device.memory_stats()["bytes_limit"] - device.memory_stats()["bytes_in_use"]
    if bytes_per_run > free:
        raise TooLargeError(
            f"This training needs {bytes_per_run / 1e9:.1f} GB on {device}. {remedy}"
        )
    return max(1, int(free / 2 / bytes_per_run))


def in_chunks(work: Callable[[Any], Any], runs: Any, bytes_per_run: float) -> Any:
    """`work` on equal chunks of the runs that the devices divide; the results joined in NumPy."""
    count = len(jax.tree.leaves(runs)[0])
    devices = min(len(_devices()), count)
    size = devices * min(_runs_per_device(bytes_per_run), -(-count // devices))
    pieces = []
    for start in _progress.track(range(0, count, size), "runs"):
        chosen = np.minimum(np.arange(start, start + size), count - 1)  # the last run fills up
        pieces.append(jax.device_get(work(jax.tree.map(lambda a, i=chosen: a[i], runs))))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *pieces)
