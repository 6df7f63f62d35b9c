"""Independent runs, vmapped and sharded over all devices, in chunks that fit memory.

A run's inputs, seeds included, are fixed before the work is cut, so the cut changes no result
beyond rounding.
"""

import math
import os
from collections.abc import Callable, Hashable
from functools import partial
from operator import itemgetter

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from numpy.typing import ArrayLike

from repro._core import checks, cores, memory, precision, threads
from repro._core.types import PyTree
from repro.errors import InputError, TooLargeError


def in_use(*, everywhere: bool = False) -> list[jax.Device]:
    """The one that `jax.default_device` names, or else all of this process, or of all processes."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    if isinstance(chosen, jax.Device):
        return [chosen]
    return jax.devices(chosen) if everywhere else jax.local_devices(backend=chosen)


def platform() -> str:
    return in_use()[0].platform


def is_cpu() -> bool:
    return platform() == "cpu"


def float64_is_accelerated() -> bool:
    return platform() not in ("cpu", "tpu")


def _free_bytes(device: jax.Device) -> float:
    usage = device.memory_stats() or {}
    return usage["bytes_limit"] - usage["bytes_in_use"] if "bytes_limit" in usage else math.inf


def room(*, shared: bool = True) -> float:
    """The bytes that are free for float64 work, which the devices share equally or one has."""
    if not float64_is_accelerated():
        return memory.available_bytes()
    used = in_use() if shared else in_use()[:1]
    return len(used) * min(map(_free_bytes, used))


def require_room(what: str, size: float, remedy: str, *, shared: bool = True) -> None:
    if not float64_is_accelerated():
        memory.require(what, size, remedy)
    elif size > (free := room(shared=shared)):
        raise TooLargeError(
            f"{what} needs {size / 1e9:,.1f} GB of the accelerator's memory, and {free / 1e9:,.1f} "
            f"GB are free. {remedy}"
        )


def require_requested() -> None:
    """JAX falls back to the CPU without a word, so each process checks what --device asked for."""
    wanted = os.environ.get(cores.REQUESTED_DEVICE)
    try:
        if wanted:
            jax.devices(wanted)
    except RuntimeError as error:
        raise InputError(
            f"JAX finds no {wanted} ({error}). Install the package's extra `cuda` or `tpu` on a "
            "machine that has one, or leave out --device."
        ) from None


def _of_every_process(array: ArrayLike) -> np.ndarray:
    from jax.experimental.multihost_utils import process_allgather

    given = np.asarray(array)
    words = np.frombuffer(given.tobytes().ljust(-(-given.nbytes // 4) * 4), np.uint32)
    # As 32-bit words, which every device carries unchanged.
    rows = np.asarray(process_allgather(words)).view(np.uint8)[:, : given.nbytes]
    return rows.copy().view(given.dtype).reshape(-1, *given.shape)


def summed_over_processes(array: PyTree) -> PyTree:
    return array if jax.process_count() == 1 else _of_every_process(array).sum(0)


def agreed(array: PyTree) -> PyTree:
    """The first process's array. Processes may round differently, yet must take the same steps."""
    if jax.process_count() == 1:
        return array
    first = _of_every_process(array)[0]
    return jax.device_put(first, array.sharding) if isinstance(array, jax.Array) else first


def on_all_processes(holds: bool) -> bool:
    """Whether it holds on all of them. None goes on before the last has asked."""
    return holds if jax.process_count() == 1 else bool(_of_every_process(holds).all())


def over_runs(
    function: Callable[..., PyTree], setup: Hashable, runs: PyTree, *shared: PyTree
) -> PyTree:
    """`function(setup, run, *shared)` for each run on the leading axis."""
    one_run = partial(function, setup)
    count = len(jax.tree.leaves(runs)[0])

    def on_one_device(runs: PyTree, shared: PyTree) -> PyTree:
        if len(jax.tree.leaves(runs)[0]) > 1:
            return jax.vmap(lambda run: one_run(run, *shared))(runs)
        alone = one_run(jax.tree.map(lambda a: a[0], runs), *shared)  # vmap would slow its loops
        return jax.tree.map(lambda a: a[None], alone)

    mesh = Mesh(np.array(in_use()[:count]), ("runs",))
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


def has_room_for(count: int, bytes_per_run: float) -> bool:
    """Whether so many runs go as they would if memory had no limit, with half of it to spare."""
    used = in_use()[:count]
    if not is_cpu():
        return 2 * -(-count // len(used)) * bytes_per_run <= _free_bytes(used[0])
    at_once = min(count, max(len(used), len(cores.usable())))
    return 2 * at_once * bytes_per_run <= memory.available_bytes()


def _plan(count: int, bytes_per_run: float) -> tuple[int, int]:
    """How many runs go in a chunk, and how many chunks run at once."""
    devices, remedy = in_use()[:count], "Use a narrower network, fewer points or fewer records."
    if is_cpu():
        memory.require("This training", bytes_per_run * len(devices), remedy)
        # A core is fastest while one run stays in its cache, so each core takes one at a time.
        room = min(len(cores.usable()), int(memory.available_bytes() / bytes_per_run))
        return len(devices), max(1, min(room, count) // len(devices))
    if (free := _free_bytes(devices[0])) == math.inf:
        return len(devices), 1  # it does not say how much it holds, so each takes one run
    if bytes_per_run > free:
        raise TooLargeError(
            f"This training needs {bytes_per_run / 1e9:.1f} GB, and {devices[0]} has "
            f"{free / 1e9:.1f} GB free. {remedy}"
        )
    # Runs side by side take more than their sum, since a loop keeps the state of those that wait.
    most = max(1, int(free / 2 / bytes_per_run)) * len(devices)
    chunks = math.ceil(count / most)
    return math.ceil(count / chunks / len(devices)) * len(devices), 1


def each_run(
    work: Callable[[PyTree], PyTree],
    runs: PyTree,
    bytes_per_run: int,
    dtype: str,
    *,
    singly: bool,
    in_step: bool = False,
) -> list[PyTree]:
    """The result of each run, in NumPy, from `work` on equal chunks that the devices divide.

    Runs that use all cores and devices by themselves go `singly`. For work that keeps several
    processes `in_step`, each process cuts it as the first does.
    """
    checks.choice("dtype", dtype, ("float32", "float64"))
    count = len(jax.tree.leaves(runs)[0])
    with precision.training(dtype):
        size, at_once = _plan(count, bytes_per_run)
    if singly:
        size = at_once = 1
    size = int(agreed(np.int32(size))) if in_step else size

    def run_chunk(start: int) -> list[PyTree]:
        chosen = np.minimum(np.arange(start, start + size), count - 1)  # the last run fills up
        chunk = runs if count == size else jax.tree.map(itemgetter(chosen), runs)
        with precision.training(dtype):  # a thread does not inherit it
            results = jax.device_get(work(chunk))
        return [jax.tree.map(itemgetter(i), results) for i in range(min(size, count - start))]

    if count == size:
        return run_chunk(0)
    chunks = threads.mapped(run_chunk, range(0, count, size), "runs", at_once)
    return [result for chunk in chunks for result in chunk]
