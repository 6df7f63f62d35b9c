"""One experiment over a grid of settings and seeds. Each run has a process and a folder."""

import dataclasses
import hashlib
import itertools
import logging
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from repro._core import checks, files
from repro.errors import InputError
from repro.runs import _archive, _origins, _registry
from repro.runs._batches import joined, launch, pooled, summary
from repro.runs._batches.pooled import Pooled
from repro.runs._batches.slurm import on_cluster
from repro.runs._batches.summary import Row
from repro.runs._config import Config, Preset, plain
from repro.runs._experiment import Experiment
from repro.runs._record import Sources
from repro.runs._result import Result
from repro.runs._storage import execute, keys, store, views

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger("repro")


@dataclasses.dataclass(frozen=True)
class Job:
    name: str | Experiment
    preset: Preset
    config: Config
    root: Path
    stale_before: float = 0.0  # a result from before this time is computed anew
    reuse: bool = False
    is_x64: bool = False  # as the caller has JAX
    found: Path | None = None  # its result, once the sweep has ended

    @property
    def experiment(self) -> Experiment:
        return _registry.find(self.name)

    @property
    def folder(self) -> Path:
        """That of its log and its unfinished work. Results of other sources lie beside it."""
        # Unlike a stored config, the key covers local fields: other data is another run.
        return keys.folder(self.root / "runs", self.experiment, self.config, with_local=True)

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.experiment, self.config, self.root.parent, self.reuse)

    def __getstate__(self) -> dict[str, object]:
        """A worker looks at the code and the data itself."""
        return {name: value for name, value in vars(self).items() if name != "sources"}

    def versions(self) -> list[tuple[list[str], Path]]:
        """The finished results of this config, each after its changes. The best is first."""
        found = []
        for folder in self.folder, *self.folder.parent.glob(f"{self.folder.name}-*"):
            file = store.path(folder, self.experiment.name, ".npz")
            with suppress(_archive.AbsentError, _archive.DamagedError):
                result, written = store.read(file, self.experiment), file.stat().st_mtime
                if written >= self.stale_before and result.config.stored() == self.config.stored():
                    changes = self.sources.changes(result.environment.get("sources"))
                    found.append((bool(changes), -written, changes, file))
        return [(changes, file) for *_, changes, file in sorted(found)]

    def file(self) -> Path | None:
        """That of the result which stands for this run, if there is one."""
        if self.found:
            return self.found
        return next((file for changes, file in self.versions() if self.reuse or not changes), None)

    def result(self) -> Result | None:
        return store.read(file, self.experiment) if (file := self.file()) else None

    def finished(self) -> bool:
        endings, file = [".json", *[".pdf"] * hasattr(self.experiment.module, "plot")], self.file()
        return file is not None and all(file.with_suffix(each).exists() for each in endings)

    def _compute(self) -> None:
        first = store.path(self.folder, self.experiment.name, ".npz")
        files.remove_abandoned(first.parent, 0)
        try:
            _archive.read(first, "")
        except _archive.DamagedError:
            views.set_aside(self.experiment, first)
        except _archive.AbsentError:
            pass
        # A job that is queued again goes on from what it has computed anew.
        begun = self.folder / f".anew-{self.stale_before}"
        recompute = self.stale_before > 0 and not begun.exists()
        if recompute:
            for part in self.folder.rglob("*.parts/*.npz"):
                with suppress(_archive.DamagedError):
                    if self.sources.changes(_archive.header(part)["environment"].get("sources")):
                        continue
                part.unlink()
            begun.touch()
        execute.run_stored(
            self.experiment,
            self.preset,
            self.config,
            self.folder,
            self.sources,
            recompute=recompute,
            choices=files.numbered(self.folder),
        )
        begun.unlink(missing_ok=True)

    def __call__(self) -> None:
        import jax

        # If another sweep has this run in hand, wait for it.
        with (
            jax.enable_x64(True) if self.is_x64 else nullcontext(),
            files.locked(self.folder / ".run"),
        ):
            if (file := self.file()) is None:
                self._compute()
            elif not self.finished():
                views.save(store.read(file, self.experiment), file)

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
    _runs: tuple[Job, ...] = dataclasses.field(default=(), repr=False)
    _fields: tuple[str, ...] = dataclasses.field(default=(), repr=False)

    @cached_property
    def dataset(self) -> "xr.Dataset":
        """The finished runs, with an axis for each field of the grid and for the seed."""
        results = [result for job in self._runs if (result := job.result()) is not None]
        return joined.joined(results, self._fields)

    @cached_property
    def pooled(self) -> list[Pooled]:
        """For each point of the grid with several seeds, its `settings`, `claims` and `result`."""
        fields, points = [f for f in self._fields if f != "seed"], dict[tuple, list[Result]]()
        for job in self._runs:
            if (result := job.result()) is not None:
                points.setdefault(tuple(getattr(job.config, f) for f in fields), []).append(result)
        return [
            pooled.pooled(dict(zip(fields, values, strict=True)), results)
            for values, results in points.items()
            if len(results) > 1
        ]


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


def _tell_of_stored_runs(finished: list[Job], pending: list[Job], experiment: Experiment) -> None:
    log.info("%d runs, of which %d are finished already.", len(finished + pending), len(finished))
    origins = [result.environment for job in finished if (result := job.result()) is not None]
    _origins.warn_of_other_code(origins, experiment.source, "those")
    if changes := [name for job in pending for each, _ in job.versions()[:1] for name in each]:
        pending[0].sources.tell(changes, "sweep")


def sweep(
    name: _registry.Named,
    grid: Mapping[str, Sequence[object]] | None = None,
    seeds: Sequence[int] = (0,),
    preset: Preset = "laptop",
    out: Path | str = "sweeps",
    *,
    workers: int | None = None,
    slurm: Mapping[str, object] | None = None,
    recompute: bool = False,
    reuse: bool = False,
) -> Sweep:
    """Run a figure or your own experiment for every combination of settings and seeds.

    Args:
        name: The figure, the path of a .py file, or a module.
        grid: The values to try for each field of its config.
        seeds: The seeds for each point of the grid.
        preset: Where all other settings come from.
        out: The folder of the runs and the table. Finished runs of the same code and data are
            reused, so the same call resumes.
        workers: How many runs go at once. By default each core takes runs of its own.
        slurm: Options of sbatch, which may be empty, to send the runs as a job array. An option
            without a value is given as True.
        recompute: Compute finished runs anew.
        reuse: Accept stored runs and parts although your code or data has changed since.

    Returns:
        An object with the runs as one `dataset`, their claims as tidy `rows`, the path of those
        rows' CSV `table`, the `failures`, and what is `pooled` over the seeds.

    Example:
        >>> from repro.runs import sweep
        >>> sweep("haas.double_descent", {"noise": [0.1]}, preset="smoke").rows[0]["noise"]
        0.1
    """
    axes = _axes(grid or {}, seeds)
    if workers is not None:
        checks.count("workers", workers)
    experiment, stale_before = _registry.find(name), time.time() if recompute else 0.0
    if experiment.file is None:
        raise InputError(f"Other processes must load {experiment.name}, so save it as a .py file.")
    experiment = experiment.as_on_disk(always=True)  # as the workers have it
    is_x64 = "jax" in sys.modules and sys.modules["jax"].config.jax_enable_x64
    root, jobs = Path(out, experiment.name).absolute(), {}
    for values in itertools.product(*axes.values()):
        config = experiment.config(preset, dict(zip(axes, values, strict=True)))
        job = Job(experiment, preset, config, root, stale_before, reuse, is_x64)
        jobs[job.folder] = job
    root.mkdir(parents=True, exist_ok=True)
    pending = [job for job in jobs.values() if not job.finished()]
    _tell_of_stored_runs([job for job in jobs.values() if job not in pending], pending, experiment)
    if slurm is None:
        errors = launch.locally(pending, workers, [job.folder / "log.txt" for job in pending])
    else:
        errors = on_cluster(pending, workers, root / "slurm", slurm)
    failures = {job.folder: error for job, error in zip(pending, errors, strict=True) if error}

    rows, ended, names = [], [], []
    for folder, job in jobs.items():
        settings = {field: getattr(job.config, field) for field in axes}
        if file := None if folder in failures else job.file():
            ended.append(dataclasses.replace(job, found=file))
        else:
            failures.setdefault(folder, "its code or data changed during the sweep; run it again")
        own = file.parents[experiment.name.count(".")] if file else folder
        rows += summary.rows(
            settings, ended[-1].result() if file else None, str(own.relative_to(root))
        )
        names.append(own.name)
    key = hashlib.sha256(" ".join(names).encode()).hexdigest()[:8]
    table = root / f"sweep-{key}.csv"
    summary.save(rows, [field for field in axes if field != "seed" and len(axes[field]) > 1], table)
    log.info("Wrote %s.", table)
    done = Sweep(rows, table, failures, tuple(ended), tuple(axes))
    try:
        for number, each in enumerate(done.pooled, 1):
            pooled.save(each, stem := root / f"pooled-{key}-{number}")
            log.info("Wrote %s.md%s.", stem, ", with its pictures" if each.result else "")
    except Exception as error:  # a user's plot or claims may insist on the shapes of one run
        log.warning("The seeds could not be pooled, and the table has each alone: %r", error)
        vars(done)["pooled"] = []
    return done
