"""Runs jobs as processes, here or on Slurm. A job's outcome is its error message, or ""."""

import queue
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from repro._core import cores, progress
from repro.errors import InputError


def _has_accelerator() -> bool:
    """Asked in a process of its own, since a process that has asked keeps the device."""
    probe = [sys.executable, "-c", "import jax; print(jax.default_backend())"]
    said = subprocess.run(probe, capture_output=True, text=True).stdout
    return said.strip().endswith(("gpu", "tpu"))


def locally(jobs: Sequence[Callable[[], None]], workers: int | None) -> list[str]:
    import loky

    if not jobs:
        return []
    usable = cores.usable()
    # An accelerator takes one job at a time, which spreads its own draws over all devices.
    workers = min(len(jobs), workers or (1 if _has_accelerator() else len(usable)))
    shares: queue.Queue[list[int]] = queue.Queue()
    for index in range(workers):
        shares.put(usable[index % len(usable) :: workers])

    def launch(job: Callable[[], None]) -> str:
        # A crash breaks a whole pool, so each job has its own. Unlike multiprocessing, loky does
        # not run the user's script once more.
        share = shares.get()
        with loky.ProcessPoolExecutor(1, initializer=cores.become_worker, initargs=(share,)) as own:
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


def on_cluster(
    jobs: Sequence[Callable[[], None]],
    workers: int | None,
    logs: Path,
    options: Mapping[str, object],
    cluster: str = "slurm",
) -> list[str]:
    import submitit

    for name, value in options.items():  # each becomes a line of the batch script
        if not re.fullmatch(r"\w[\w-]*", name) or re.search(r"[\r\n]", str(value)):
            raise InputError(
                f"{name!r} = {value!r} is no option of sbatch. Give one such as time=120."
            )
    if re.search(r"[%\\\r\n]", str(logs)):
        raise InputError(f"Slurm reads % and \\ in {str(logs)!r} as patterns. Use another --out.")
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
            submitted: list[submitit.Job[None]] = [executor.submit(job) for job in jobs]
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the job array: {error}") from None
    with progress.bar("jobs", len(jobs)) as bar:
        for _ in submitit.helpers.as_completed(submitted, poll_frequency=2):
            bar.update()
    return [
        f"{job.job_id} failed: see {job.paths.stderr}" if job.exception() else ""
        for job in submitted
    ]
