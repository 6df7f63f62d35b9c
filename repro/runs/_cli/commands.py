"""The commands of `python -m repro`."""

import inspect
import re
import sys
import webbrowser
from pathlib import Path
from typing import Literal, get_args

import tyro

import repro
from repro._core import checks
from repro.errors import DataError, InputError, ReproError
from repro.runs import _animation, _registry
from repro.runs._batches import pooled, sweep
from repro.runs._claims import Status, markdown_table
from repro.runs._cli.common import (
    FLAGS,
    Device,
    Names,
    Options,
    Paths,
    each_flag_once,
    log,
    prepare_jax,
    run_one,
    short_messages,
)
from repro.runs._cli.figure import run_with_flags
from repro.runs._cli.show import show
from repro.runs._config import Preset
from repro.runs._experiment import Experiment
from repro.runs._storage import gallery, places, replication, store, views


def _list() -> None:
    """Name every figure."""
    # One write, so that `list | head` does not meet a closed pipe.
    sys.stdout.write(
        "".join(f"{name:<21}{_registry.find(name).title}\n" for name in _registry.names())
    )


def _run(
    names: Names,
    options: Options,
    paths: Paths,
    seed: int | None = None,
) -> None:
    """Compute, draw and store figures.

    Args:
        names: Figures, `all`, or .py files. One by itself also takes a flag for each setting.
        seed: Seed in place of the preset's.
    """
    chosen, not_run = _registry.expand(names), {}
    prepare_jax(options.device)
    import jax  # only now, since it reads the variables that were just set

    for experiment in chosen:
        jax.clear_caches()  # Linux would end the process once compiled code has 65,530 memory maps
        changes = paths.of(experiment) | ({} if seed is None else {"seed": seed})
        try:
            run_one(experiment, options, changes)
        except ReproError as error:
            if len(chosen) == 1:
                raise
            not_run[experiment.label] = error
    for name, reason in not_run.items():
        log.error("%s was not run: %s", name, reason)
    # `all` means all that can run here, so absent data is reported but is no failure.
    if any("all" not in names or not isinstance(e, DataError) for e in not_run.values()):
        sys.exit(1)


def _stored(names: tuple[str, ...], out: Path) -> list[tuple[Experiment, Path]]:
    """Each experiment with the file of its last run."""
    chosen = [(each, places.latest(each.name, out)) for each in _registry.expand(names)]
    if "all" not in names:
        return chosen
    stored = [
        (each, file) for each, file in chosen if file.exists() or file.with_suffix(".json").exists()
    ]
    if not stored:
        raise DataError(
            f"{out} holds no results of the figures. Make some with `python -m repro run all`, "
            "draw "
            "the package's own with `python -m repro show all`, or name your experiment's file."
        )
    if absent := [each.name for each, file in chosen if (each, file) not in stored]:
        log.info("Not run yet: %s.", ", ".join(absent))
    return stored


def _plot(names: Names, out: Path = Path("figures")) -> None:
    """Redraw figures from the stored arrays of their last run.

    Args:
        names: Figures, `all`, or .py files.
        out: Folder of the results.
    """
    for experiment, file in _stored(names, out):
        views.save(store.read(file, experiment), file)
        log.info("Drew %s.", file.with_suffix(".png"))


def _animate(
    name: tyro.conf.Positional[str],
    preset: Preset = "laptop",
    out: Path = Path("figures"),
    force: bool = False,
) -> None:
    """Film the training of lai.fig1 or haas.fig1, as a GIF.

    Args:
        name: The figure.
        preset: Where the settings come from.
        out: Folder of the results.
        force: Replace a film that has other settings. Otherwise the new one goes to a subfolder.
    """
    prepare_jax("auto")
    experiment = _registry.find(name)
    film = _animation.animate(experiment, preset)
    folders = places.folders(experiment, experiment.presets[preset], out, preset)
    choices = (store.path(folder, experiment.name, ".gif") for folder in folders)
    film.save(target := next(file for file in choices if force or film.may_replace(file)))
    log.info("Wrote %s.", target)


def _diagnose(
    file: tyro.conf.Positional[Path],
    target: str,
    drop: tuple[str, ...] = (),
    kernel: Literal["ntk", "laplace", "gaussian"] = "ntk",
    out: Path | None = None,
    task: Literal["regression", "classification"] | None = None,
    no_header: bool = False,
    encoding: str = "utf-8",
    sheet: str | None = None,
    decimal: Literal["point", "comma"] | None = None,
    dates: Literal["day-first", "month-first"] | None = None,
    group: str | None = None,
    time: str | None = None,
) -> None:
    """Ask what overfitting costs on a table, and write the answer as one page.

    Args:
        file: A table as text, or a workbook of Excel or LibreOffice.
        target: The column to predict.
        drop: Columns to leave out. All others are the features.
        kernel: The kernel to diagnose.
        out: The page. By default it is NAME-diagnosis.html, here.
        task: By default text, and up to ten whole numbers, are classes.
        no_header: No row names the columns, so they are called 1, 2, …
        encoding: That of a text file, such as cp1252.
        sheet: The sheet of a workbook, if several have the target.
        decimal: The decimal mark, where the numbers leave it open.
        dates: The order in dates, where they leave it open.
        group: The column, such as the patient, whose rows are held out together.
        time: The column by which the later rows are held out.
    """
    prepare_jax("auto")
    page, findings = repro.diagnostics.diagnose(
        file,
        target,
        drop,
        kernel,
        out,
        task=task,
        header=not no_header,
        encoding=encoding,
        sheet=sheet,
        decimal=decimal,
        dates=dates,
        group=group,
        time=time,
    )
    print(*findings, sep="\n\n")
    log.info("Wrote %s.", page)


def _explore(out: Path = Path("explorer.html"), no_open: bool = False) -> None:
    """Write a page with sliders for early stopping, width and spikes, and open it.

    Args:
        out: The page. It needs no other file, and no network.
        no_open: Only write it.
    """
    prepare_jax("auto")
    log.info("Wrote %s.", page := repro.explore.write(out))
    if not no_open:
        webbrowser.open(page.resolve().as_uri())


def _verify(names: Names = ("all",), out: Path = Path("figures")) -> None:
    """Recompute the claims from the stored arrays of the last runs; exit with 1 if one fails.

    Args:
        names: Figures, `all`, or .py files.
        out: Folder of the results.
    """
    statuses: list[str] = []
    for experiment, file in _stored(names, out):
        claims = store.read(file, experiment).claims()
        statuses += [claim.status for claim in claims]
        print(f"{experiment.name}, from {file}\n\n{markdown_table(claims)}\n")
    print(", ".join(f"{s}: {statuses.count(s)}" for s in get_args(Status)))
    if "fails" in statuses:
        sys.exit(1)


def _replicate(
    names: Names,
    paths: Paths,
    seed: int = 2027,
    out: Path = Path("figures"),
    device: Device = "auto",
    force: bool = False,
) -> None:
    """Run stored figures again with a fresh seed, and store each claim's second outcome.

    Args:
        names: Figures, .py files, or `all` for each figure that took under 25 minutes.
        seed: The fresh seed.
        out: Folder of the results.
        device: Where to compute.
        force: Replace an earlier replication.
    """
    chosen, claims = _stored(names, out), []
    prepare_jax(device)
    import jax

    for experiment, file in chosen:
        seconds = store.read(file, experiment).environment.get("seconds", 0)
        if experiment.name in names or not experiment.is_ours or seconds < replication.LONGEST:
            jax.clear_caches()  # as in `run`
            done = replication.replicate(experiment, file, out, seed, force, paths.of(experiment))
            claims += (own := done.claims())
            print(f"\n{experiment.name}\n\n{markdown_table(own)}\n", flush=True)
    print(replication.tally(claims))


def _write_gallery(out: Path = Path("figures")) -> None:
    """Write OUT/README.md: every picture in OUT itself, with its command and its claims.

    Args:
        out: Folder of the results.
    """
    names = [each.name for each, _ in _stored(("all",), out)]
    gallery.write([name for name in names if store.path(out, name, ".npz").exists()], out)


def _pairs(flag: str, words: tuple[str, ...]) -> dict[str, list[str]]:
    """The values given for each name."""
    pairs: dict[str, list[str]] = {}
    for name, _, value in (word.partition("=") for word in words):
        if not value:
            raise InputError(f"{flag} takes NAME=VALUE; got {' '.join(words)}.")
        pairs.setdefault(name.replace("-", "_"), []).append(value)
    return pairs


def _sbatch_options(words: tuple[str, ...]) -> dict[str, object]:
    pairs = _pairs("--slurm", tuple(word for word in words if "=" in word))
    for name, values in pairs.items():
        if len(set(values)) > 1:
            raise InputError(f"--slurm gives {name} as {' and '.join(values)}. Keep one of them.")
    flags = {word: True for word in words if "=" not in word}
    return {**flags, **{name: values[0] for name, values in pairs.items()}}


def _run_sweep(
    name: tyro.conf.Positional[str],
    grid: tuple[str, ...] = (),
    seeds: tuple[int, ...] = (0,),
    preset: Preset = "laptop",
    out: Path = Path("sweeps"),
    device: Device = "auto",
    workers: int | None = None,
    slurm: tuple[str, ...] | None = None,
    recompute: bool = False,
    reuse: bool = False,
) -> None:
    """Run a figure over a grid of settings and seeds; exit with 1 if a run fails.

    Args:
        name: The figure, or a .py file.
        grid: FIELD=A,B,… for each field to vary. Colons join a list: widths=10:100,20:200.
        seeds: Seeds for each point of the grid.
        preset: Where all other settings come from.
        out: Folder of the runs and the table. Finished runs in it are reused.
        device: Where to compute.
        workers: Runs at once. By default, one for each core, or for each GPU.
        slurm: Submit a job array, with these sbatch options: partition=gpu time=120 exclusive.
        recompute: Compute finished runs anew.
        reuse: Accept stored runs and parts although your code or data has changed since.
    """
    base, axes = _registry.find(name).presets[preset], {}
    for field, texts in _pairs("--grid", grid).items():
        checks.choice("A field of --grid", field, vars(base))
        flags = ([f"--{field}", *value.split(":")] for value in ",".join(texts).split(","))
        axes[field] = [getattr(tyro.cli(type(base), args=a, default=base), field) for a in flags]
    prepare_jax(device, check=False)  # the device is the workers'
    options = None if slurm is None else _sbatch_options(slurm)
    done = sweep.sweep(
        name,
        axes,
        seeds,
        preset,
        out,
        workers=workers,
        slurm=options,
        recompute=recompute,
        reuse=reuse,
    )
    for each in done.pooled:
        print(pooled.report(each))
    for folder, error in done.failures.items():
        log.error("%s failed: %s", folder, error)
    if done.failures:
        sys.exit(1)


def _is_one_run_with_settings(words: list[str]) -> bool:
    """Whether `run` names one experiment, and needs the flags of that one's own command."""
    command, name, following = [*words, "", "", "-"][:3]
    if command != "run" or name == "all" or name.startswith("-") or following[:1] not in "-":
        return False
    shared = {*vars(Options()), *vars(Paths()), *inspect.signature(_run).parameters}
    flags = {word.lstrip("-").partition("=")[0] for word in words if re.match("--|-h$", word)}
    return name.lower().endswith(".py") or bool(flags - shared)


def _commands() -> None:
    if sys.argv[1:] == ["--version"]:
        print(f"repro {repro.__version__}")
        return
    with short_messages():
        if _is_one_run_with_settings(sys.argv[1:]):
            run_with_flags(_registry.find(sys.argv[2]), sys.argv[3:])
            return
        tyro.extras.subcommand_cli_from_dict(
            {
                "list": _list,
                "run": _run,
                "plot": _plot,
                "show": show,
                "animate": _animate,
                "verify": _verify,
                "replicate": _replicate,
                "gallery": _write_gallery,
                "sweep": _run_sweep,
                "diagnose": _diagnose,
                "explore": _explore,
            },
            prog="python -m repro",
            description="Reproduce Lai et al. and Haas et al. --version gives the release.",
            args=each_flag_once(sys.argv[1:], adding=("--grid", "--seeds", "--slurm", "--drop")),
            config=FLAGS,
        )
