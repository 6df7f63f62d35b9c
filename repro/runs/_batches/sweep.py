"""One figure over a grid of settings and seeds. Each run is a process and a folder of its own."""

import dataclasses
import hashlib
import itertools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from repro._core import checks
from repro.errors import InputError
from repro.runs._batches import launch, summary
from repro.runs._batches.slurm import on_cluster
from repro.runs._batches.summary import Row
from repro.runs._config import Config, Preset, plain
from repro.runs._result import Result
from repro.runs._storage import environment, execute, keys, store

log = logging.getLogger("repro")


@dataclasses.dataclass(frozen=True)
class Job:
    name: str
    preset: Preset
    config: Config
    root: Path

    @property
    def folder(self) -> Path:
        # Unlike a stored config, the key covers local fields: other data is another run.
        return keys.folder(self.root / "runs", self.name, self.config, with_local=True)

    def result(self) -> Result | None:
        """The finished result of exactly this config, if there is one."""
        try:
            result = store.load(self.name, self.folder)
        except (store.AbsentError, store.DamagedError):
            return None
        return result if result.config == self.config else None

    def finished(self) -> bool:
        return store.path(self.folder, self.name, ".pdf").exists() and self.result() is not None

    def __call__(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        # If another sweep has this run in hand, wait for it. A killed one lets go of the lock.
        with FileLock(self.folder / ".lock"):
            for leftover in self.folder.glob("*/.*.partial"):
                leftover.unlink()
            if (result := self.result()) is None:
                execute.run(self.name, self.preset, self.folder, force=True, **vars(self.config))
            elif not self.finished():
                store.save_views(result, self.folder)

    def checkpoint(self) -> object:
        """What submitit queues again after preemption or a time limit."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)


@dataclasses.dataclass(frozen=True)
class Sweep:
    """The tidy `rows` of a sweep, the CSV file that holds them, and each failed run's error."""

    rows: list[Row]
    table: Path
    failures: dict[Path, str]


def _axes(grid: Mapping[str, Sequence[object]], seeds: Sequence[int]) -> dict[str, tuple]:
    if "seed" in grid and plain("seeds", seeds) != (0,):
        raise InputError("The seeds are given twice, in the grid and by themselves. Keep one.")
    given = {field: values for field, values in grid.items() if field != "seed"}
    axes = {}
    for field, values in (given | {"seed": grid.get("seed", seeds)}).items():
        checked = plain(field, values)
        if not isinstance(checked, tuple) or not checked:
            raise InputError(f"{field} needs a list of one or more values; got {values!r}.")
        axes[field] = checked
    return axes


def _warn_of_other_code(finished: list[Job]) -> None:
    origins = [result.environment for job in finished if (result := job.result())]
    others = [o.get("commit") or "unknown" for o in origins if o.get("code") != environment.code()]
    if others:
        log.warning(
            "%d of those were computed by other code than this (commit %s), as the table's column "
            "`code` shows. To compute them anew, use another folder.",
            len(others), ", ".join(sorted(set(others))),
        )  # fmt: skip


def sweep(
    name: str,
    grid: Mapping[str, Sequence[object]] | None = None,
    seeds: Sequence[int] = (0,),
    preset: Preset = "laptop",
    out: Path | str = "sweeps",
    *,
    workers: int | None = None,
    slurm: Mapping[str, object] | None = None,
) -> Sweep:
    """Run a figure for every combination of settings and seeds.

    Args:
        name: The figure.
        grid: The values to try for each field of its config.
        seeds: The seeds for each point of the grid.
        preset: Where all other settings come from.
        out: The folder of the runs and the table. Finished runs in it are reused, so the same call
            resumes.
        workers: How many runs go at once. By default each core takes runs of its own.
        slurm: Options of sbatch, which may be empty, to send the runs as a job array. An option
            without a value is given as True.

    Returns:
        An object with the tidy `rows`, the path of their CSV `table`, and the `failures`.

    Example:
        >>> sweep("haas.double_descent", {"noise": [0.1]}, preset="smoke").rows[0]["noise"]
        0.1
    """
    axes = _axes(grid or {}, seeds)
    if workers is not None:
        checks.count("workers", workers)
    root, jobs = Path(out, name).absolute(), {}
    for values in itertools.product(*axes.values()):
        config = execute.preset_config(name, preset, dict(zip(axes, values, strict=True)))
        job = Job(name, preset, config, root)
        jobs[job.folder] = job
    root.mkdir(parents=True, exist_ok=True)
    pending = [job for job in jobs.values() if not job.finished()]
    log.info("%d runs, of which %d are finished already.", len(jobs), len(jobs) - len(pending))
    _warn_of_other_code([job for job in jobs.values() if job not in pending])
    if slurm is None:
        errors = launch.locally(pending, workers)
    else:
        errors = on_cluster(pending, workers, root / "slurm", slurm)
    failures = {job.folder: error for job, error in zip(pending, errors, strict=True) if error}

    rows = []
    for folder, job in jobs.items():
        settings = {field: getattr(job.config, field) for field in axes}
        result = None if folder in failures else job.result()
        rows += summary.rows(settings, result, str(folder.relative_to(root)))
    key = hashlib.sha256(" ".join(folder.name for folder in jobs).encode()).hexdigest()[:8]
    table = root / f"sweep-{key}.csv"
    summary.save(rows, [field for field in axes if field != "seed" and len(axes[field]) > 1], table)
    log.info("Wrote %s and .png.", table)
    return Sweep(rows, table, failures)
