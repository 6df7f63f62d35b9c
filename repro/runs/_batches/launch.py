"""Runs jobs as processes on this machine. A job's outcome is its error message, or ""."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import Future, as_completed
from pathlib import Path

from repro._core import cores, progress, workers
from repro.errors import InputError

logger = logging.getLogger("repro")
_MEMORY_SHARES = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
_USUAL_SHARE, _LARGEST_SHARE = 0.75, 0.9  # of a GPU; CUDA itself needs some
_SOONER = "A sweep has all of it if it starts before JAX is used, or from the command line."
_PROBE = """
import jax
from repro._core import devices
devices.require_requested()
print(jax.default_backend(), jax.local_device_count())
"""


def _has_started_jax() -> bool:
    """No public function of JAX tells that without starting it."""
    bridge = sys.modules.get("jax._src.xla_bridge")
    return bridge is not None and bridge.backends_are_initialized()


def _share_in_use(allowed: float) -> float:
    """Of a GPU's memory, what this process has taken. JAX never gives that back."""
    if not _has_started_jax():
        return 0.0
    usages = [device.memory_stats() or {} for device in sys.modules["jax"].local_devices()]
    return allowed * max(each.get("pool_bytes", 0) / each.get("bytes_limit", 1) for each in usages)


def _devices() -> tuple[str, int]:
    """The platform and its number of devices, asked in a process of its own, which then lets go."""
    if _has_started_jax() and sys.modules["jax"].default_backend() == "tpu":
        raise InputError(f"This process holds the TPU, so no worker can use it. {_SOONER}")
    done = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, text=True)
    if done.returncode:
        raise InputError(
            done.stderr.strip().rpartition("\n")[2].removeprefix("repro.errors.InputError: ")
        )
    platform, count = done.stdout.split()[-2:]
    return platform, int(count)


def _environments(wanted: int | None, jobs: int) -> list[dict[str, str]]:
    """For each worker, the variables that give it a device of its own, or a share of one."""
    platform, count = ("cpu", 1) if os.environ.get("JAX_PLATFORMS") == "cpu" else _devices()
    number = min(jobs, wanted or {"cpu": len(cores.usable()), "gpu": count}.get(platform, 1))
    if platform == "cpu":
        return [{}] * number
    # JAX would fall back to the CPU without a word if it could not start the device.
    insisting = {cores.REQUESTED_DEVICE: platform}
    if platform != "gpu":
        if number > 1:
            raise InputError(f"A {platform} takes one process at a time. Leave out --workers.")
        return [insisting]
    # JAX refuses to start with both variables, so a share goes into the one that the user has set.
    variable = next((name for name in _MEMORY_SHARES if name in os.environ), _MEMORY_SHARES[0])
    whole = share = float(os.environ.get(variable) or _USUAL_SHARE)
    if taken := _share_in_use(whole):
        share = min(whole, _LARGEST_SHARE - taken)
        if share < 0.05:
            raise InputError(
                f"This process holds {taken:.0%} of the GPU's memory, which leaves none for the "
                f"workers. {_SOONER}"
            )
        logger.info("This process holds %.0f%% of the GPU's memory. %s", 100 * taken, _SOONER)
    share /= -(-number // count)
    limited = insisting | ({variable: f"{share:.3f}"} if share < whole else {})
    if number == 1:  # one job spreads its own draws over all devices
        return [limited]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else range(count)
    return [{"CUDA_VISIBLE_DEVICES": str(names[i % count]), **limited} for i in range(number)]


def _outcome(future: Future, log: Path) -> str:
    error = future.exception()
    if (code := getattr(error, "exitcode", None)) is not None:
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        said = f"its process {how}" + ", perhaps for lack of memory" * (code == -9)
    else:
        said = f"{type(error).__name__}: {error}" if error else future.result()
    return said and f"{said}; see {log}"


def locally(
    jobs: Sequence[Callable[[], None]], wanted: int | None, logs: Sequence[Path]
) -> list[str]:
    """Each job has a process of its own, whose crash disturbs no other, and a log."""
    import cloudpickle
    import loky.backend
    import pebble

    if not jobs:
        return []
    usable, environments = cores.usable(), _environments(wanted, len(jobs))
    seats = [
        (usable[index % len(usable) :: len(environments)], variables)
        for index, variables in enumerate(environments)
    ]
    # Unlike multiprocessing's processes, loky's do not run the user's script once more.
    pool = pebble.ProcessPool(
        len(seats), 1, workers.begin, [os.getpid()], loky.backend.get_context("loky")
    )
    with tempfile.TemporaryDirectory() as locks, progress.bar("runs", len(jobs)) as bar:
        try:
            futures = [
                pool.schedule(workers.work, [cloudpickle.dumps(job), seats, Path(locks), log])
                for job, log in zip(jobs, logs, strict=True)
            ]
            for _ in as_completed(futures):
                bar.update()
        finally:
            pool.stop()
            pool.join()
    return list(map(_outcome, futures, logs))
