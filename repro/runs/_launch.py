"""Runs jobs as processes, here or on Slurm. A job's outcome is its error message, or ""."""

import os
import pickle
import queue
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Any

from repro import _checks, _progress
from repro.errors import InputError

# The core is taken before NumPy and JAX load, so that they start one thread and not one a core.
_WORKER = """
import os, pickle, sys
if sys.argv[1:] and hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, map(int, sys.argv[1:]))
pickle.load(sys.stdin.buffer)()
"""


def _last_line(text: str) -> str:
    return text.strip().rsplit("\n", 1)[-1]


def _has_accelerator() -> bool:
    """Asked in a process of its own, since a process that has asked keeps the device."""
    probe = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    backend = _last_line(subprocess.run(probe, capture_output=True, text=True).stdout)
    return backend in ("gpu", "tpu")


def locally(jobs: Sequence[Callable[[], None]], workers: int | None) -> list[str]:
    if not jobs:
        return []
    cores = _checks.cores()
    # An accelerator takes one job at a time, which spreads its own draws over all devices.
    workers = min(len(jobs), workers or (1 if _has_accelerator() else len(cores)))
    shares: queue.Queue[list[int]] = queue.Queue()
    for index in range(workers):
        shares.put(cores[index % len(cores) :: workers])

    def launch(job: Callable[[], None]) -> str:
        share = shares.get()
        try:
            command = [sys.executable, "-c", _WORKER, *map(str, share)]
            done = subprocess.run(command, input=pickle.dumps(job), capture_output=True)
        finally:
            shares.put(share)
        if done.returncode < 0:
            return f"killed by signal {-done.returncode}, perhaps for lack of memory"
        return _last_line(os.fsdecode(done.stderr)) or "failed" if done.returncode else ""

    pool = ThreadPoolExecutor(workers)
    try:
        futures = [pool.submit(launch, job) for job in jobs]
        with _progress.bar("runs", len(jobs)) as progress:
            for _ in as_completed(futures):
                progress.update()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return [future.result() for future in futures]


def on_cluster(
    jobs: Sequence[Callable[[], None]],
    workers: int | None,
    logs: Path,
    options: Mapping[str, Any],
    cluster: str = "slurm",
) -> list[str]:
    import submitit

    if cluster == "slurm" and not shutil.which("sbatch"):
        raise InputError("There is no sbatch on this machine. Leave out --slurm to run here.")
    if not jobs:
        return []
    executor = submitit.AutoExecutor(logs, cluster=cluster)
    sbatch = {key.replace("-", "_"): value for key, value in options.items()}
    executor.update_parameters(
        name="repro",
        timeout_min=60,
        slurm_array_parallelism=workers or 256,
        slurm_additional_parameters=sbatch,
    )
    try:
        with executor.batch():
            submitted: list[Any] = [executor.submit(job) for job in jobs]
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the job array: {error}") from None
    with _progress.bar("jobs", len(jobs)) as progress:
        for _ in submitit.helpers.as_completed(submitted, poll_frequency=2):
            progress.update()
    return [
        f"{job.job_id} failed: see {job.paths.stderr}" if job.exception() else ""
        for job in submitted
    ]
