"""The command line. It imports JAX only once there is something to compute."""

import argparse
import dataclasses
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import tyro

from repro import _checks
from repro.errors import DataError, InputError, ReproError
from repro.runs import _execute, _gallery, _registry, _store, _sweep
from repro.runs._claims import markdown_table
from repro.runs._config import Preset

log = logging.getLogger("repro")
Device = Literal["auto", "cpu", "gpu", "tpu"]
# The host stays available: float64 solvers run there.
PLATFORMS = {"cpu": "cpu", "gpu": "cuda,cpu", "tpu": "tpu,cpu"}
Names = tyro.conf.Positional[tuple[str, ...]]
_FLAGS = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff)


@dataclasses.dataclass(frozen=True)
class Options:
    """Options of a run."""

    preset: Preset = "laptop"
    """paper: the paper's settings. laptop: the same or reduced, in minutes. smoke: seconds."""
    out: Path = Path("figures")
    """Folder of the results."""
    device: Device = "auto"
    """Where to compute."""
    force: bool = False
    """Replace a stored result even if it came from a larger preset."""


@contextmanager
def _short_messages() -> Iterator[None]:
    if not log.handlers:
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
        log.propagate = False
    try:
        yield
    except (ReproError, OSError) as error:
        log.error("error: %s", error)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        log.error("Interrupted. Finished work is kept.")
        sys.exit(130)


def _prepare_jax(device: Device, check: bool = True) -> None:
    """Choose the device and keep compiled code, through variables that workers inherit."""
    import pooch

    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(pooch.os_cache("repro") / "compiled"))
    if device != "auto":
        os.environ["JAX_PLATFORMS"] = PLATFORMS[device]
    if device != "auto" and check:
        import jax

        try:
            jax.devices(device)
        except RuntimeError:
            extra = "cuda" if device == "gpu" else "tpu"
            raise InputError(
                f"JAX finds no {device}. Install with `pip install '.[{extra}]'` on a machine "
                "that has one, or leave out --device."
            ) from None


def _run_one(name: str, options: Options, changes: dict[str, Any]) -> None:
    result = _execute.run(name, options.preset, options.out, force=options.force, **changes)
    print(f"\n{name}\n\n{markdown_table(result.claims())}\n", flush=True)


def main(name: str) -> None:
    """The command line of one figure: the options of a run, and a flag for each config field."""
    with _short_messages():
        # The preset supplies the other flags' defaults, so it is read first.
        early = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        early.add_argument("--preset", nargs="?")
        figure = _registry.module(name)
        config = figure.PRESETS.get(early.parse_known_args()[0].preset, figure.PRESETS["laptop"])
        flags = dataclasses.make_dataclass(
            "Flags", [("run", Options, Options()), ("figure", type(config), config)]
        )
        parsed: Any = tyro.cli(
            flags, prog=f"python -m repro.{name}", description=figure.__doc__, config=_FLAGS
        )
        _prepare_jax(parsed.run.device)
        _run_one(name, parsed.run, vars(parsed.figure))


def _list() -> None:
    """Name every figure."""
    # One write, so that `list | head` does not meet a closed pipe.
    sys.stdout.write("".join(f"{name:<21}{_registry.title(name)}\n" for name in _registry.names()))


def _run(names: Names, options: Options, seed: int | None = None, data: Path | None = None) -> None:
    """Compute, draw and store figures.

    Args:
        names: Figures, or `all`.
        seed: Seed in place of the preset's.
        data: CIFAR-10 archive or its unpacked folder, for the figure that needs it.
    """
    chosen, not_run = _registry.expand(names), {}
    _prepare_jax(options.device)
    for name in chosen:
        given = {"seed": seed, "data": data}
        config = _registry.module(name).Config
        changes = {k: v for k, v in given.items() if v is not None and hasattr(config, k)}
        try:
            _run_one(name, options, changes)
        except ReproError as error:
            if len(chosen) == 1:
                raise
            not_run[name] = error
    for name, reason in not_run.items():
        log.error("%s was not run: %s", name, reason)
    # `all` means all that can run here, so absent data is reported but is no failure.
    if any("all" not in names or not isinstance(e, DataError) for e in not_run.values()):
        sys.exit(1)


def _stored_names(names: tuple[str, ...], out: Path) -> list[str]:
    chosen = _registry.expand(names)
    if "all" not in names:
        return chosen
    stored = [n for n in chosen if any(_store.path(out, n, s).exists() for s in (".npz", ".json"))]
    if not stored:
        raise DataError(f"{out} holds no results. Make some with `python -m repro run all`.")
    if absent := [name for name in chosen if name not in stored]:
        log.info("Not run yet: %s.", ", ".join(absent))
    return stored


def _plot(names: Names, out: Path = Path("figures")) -> None:
    """Redraw figures from their stored arrays.

    Args:
        names: Figures, or `all`.
        out: Folder of the results.
    """
    for name in _stored_names(names, out):
        _store.save_views(_store.load(name, out), out)
        log.info("Drew %s.", _store.path(out, name, ".png"))


def _verify(names: Names = ("all",), out: Path = Path("figures")) -> None:
    """Recompute the claims from the stored arrays; exit with 1 if one fails.

    Args:
        names: Figures, or `all`.
        out: Folder of the results.
    """
    statuses: list[str] = []
    for name in _stored_names(names, out):
        claims = _store.load(name, out).claims()
        statuses += [claim.status for claim in claims]
        print(f"{name}\n\n{markdown_table(claims)}\n")
    print(", ".join(f"{s}: {statuses.count(s)}" for s in ("holds", "fails", "undecided")))
    if "fails" in statuses:
        sys.exit(1)


def _write_gallery(out: Path = Path("figures")) -> None:
    """Write OUT/README.md: every stored picture with its command and its claims.

    Args:
        out: Folder of the results.
    """
    text = _gallery.page(_stored_names(("all",), out), out)
    with _store.replacing(out / "README.md") as file:
        file.write(text.encode())


def _pairs(flag: str, words: tuple[str, ...]) -> dict[str, str]:
    pairs = {key.replace("-", "_"): value for key, _, value in (w.partition("=") for w in words)}
    if len(pairs) < len(words) or not all(pairs.values()):
        raise InputError(f"{flag} takes NAME=VALUE, each name once; got {' '.join(words)}.")
    return pairs


def _run_sweep(
    name: tyro.conf.Positional[str],
    grid: tuple[str, ...] = (),
    seeds: tuple[int, ...] = (0,),
    preset: Preset = "laptop",
    out: Path = Path("sweeps"),
    device: Device = "auto",
    workers: int | None = None,
    slurm: tuple[str, ...] | None = None,
) -> None:
    """Run a figure over a grid of settings and seeds; exit with 1 if a run fails.

    Args:
        name: The figure.
        grid: FIELD=A,B,… for each field to vary. Colons join a list: widths=10:100,20:200.
        seeds: Seeds for each point of the grid.
        preset: Where all other settings come from.
        out: Folder of the runs and the table. Finished runs in it are reused.
        device: Where to compute.
        workers: Runs at once. By default, one for each core, or one on an accelerator.
        slurm: Submit a job array, with these sbatch options: partition=gpu time=120.
    """
    base, axes = _execute.preset_config(name, preset, {}), {}
    for field, text in _pairs("--grid", grid).items():
        _checks.choice("A field of --grid", field, vars(base))
        flags = ([f"--{field}", *value.split(":")] for value in text.split(","))
        axes[field] = [getattr(tyro.cli(type(base), args=a, default=base), field) for a in flags]
    _prepare_jax(device, check=False)  # the device is the workers'
    options = None if slurm is None else _pairs("--slurm", slurm)
    done = _sweep.sweep(name, axes, seeds, preset, out, workers=workers, slurm=options)
    for folder, error in done.failures.items():
        log.error("%s failed: %s", folder, error)
    if done.failures:
        sys.exit(1)


def commands() -> None:
    with _short_messages():
        tyro.extras.subcommand_cli_from_dict(
            {
                "list": _list,
                "run": _run,
                "plot": _plot,
                "verify": _verify,
                "gallery": _write_gallery,
                "sweep": _run_sweep,
            },
            prog="python -m repro",
            description="Reproduce the figures of Lai et al. and Haas et al.",
            config=_FLAGS,
        )
