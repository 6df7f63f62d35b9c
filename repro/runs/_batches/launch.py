"""Runs jobs as processes on this machine. A job's outcome is its error message, or ""."""

import os
import queue
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed

from repro._core import cores, progress
from repro.errors import InputError

_PROBE = """
import jax
from repro._core import devices
devices.require_requested()
print(jax.default_backend(), jax.local_device_count())
"""


def _devices() -> tuple[str, int]:
    """The platform and its number of devices, asked in a process of its own, which then lets go."""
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
    workers = min(jobs, wanted or {"cpu": len(cores.usable()), "gpu": count}.get(platform, 1))
    if platform == "cpu" or workers == 1:  # one job spreads its own draws over all devices
        return [{}] * workers
    if platform != "gpu":
        raise InputError(f"A {platform} takes one process at a time. Leave out --workers.")
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names, sharing = visible.split(",") if visible else range(count), -(-workers // count)
    share = {"XLA_PYTHON_CLIENT_MEM_FRACTION": f"{0.75 / sharing:.3f}"} if sharing > 1 else {}
    return [
        {"CUDA_VISIBLE_DEVICES": str(names[index % count]), **share} for index in range(workers)
    ]


def locally(jobs: Sequence[Callable[[], None]], workers: int | None) -> list[str]:
    import loky

    if not jobs:
        return []
    usable, environments = cores.usable(), _environments(workers, len(jobs))
    workers = len(environments)
    shares: queue.Queue[tuple[list[int], dict[str, str]]] = queue.Queue()
    for index, variables in enumerate(environments):
        shares.put((usable[index % len(usable) :: workers], variables))

    def launch(job: Callable[[], None]) -> str:
        # A crash breaks a whole pool, so each job has its own. Unlike multiprocessing, loky does
        # not run the user's script once more.
        share = shares.get()
        with loky.ProcessPoolExecutor(
            1, initializer=cores.become_worker, initargs=share[:1], env=share[1]
        ) as own:
            error = own.submit(job).exception()
        shares.put(share)
        if isinstance(error, loky.BrokenProcessPool):
            return "its process was killed, perhaps for lack of memory"
        return f"{type(error).__name__}: {error}" if error else ""

    pool = ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(launch, job) for job in jobs]
        with progress.bar("runs", len(jobs)) as bar:
            for _ in as_completed(futures):
                bar.update()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [future.result() for future in futures]
