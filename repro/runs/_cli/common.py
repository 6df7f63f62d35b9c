"""What both command lines share: the options of a run, short errors, and the device."""

import dataclasses
import io
import logging
import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import tyro

from repro._core import cores
from repro.errors import InputError, ReproError
from repro.runs._claims import decided_table
from repro.runs._config import Preset
from repro.runs._experiment import Experiment
from repro.runs._record import Sources
from repro.runs._storage import execute

log = logging.getLogger("repro")
Names = tyro.conf.Positional[tuple[str, ...]]
Device = Literal["auto", "cpu", "gpu", "tpu"]
# The host stays available: float64 solvers run there.
PLATFORMS = {"cpu": "cpu", "gpu": "cuda,cpu", "tpu": "tpu,cpu"}
FLAGS = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff)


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
    """Replace a stored result that has other settings, and move an unreadable one aside."""
    recompute: bool = False
    """Use no stored part or checkpoint, but compute all anew."""
    reuse: bool = False
    """Accept stored parts and checkpoints although your code or data has changed since."""


@dataclasses.dataclass(frozen=True)
class Paths:
    """Where the data lies, for the figures that need it. By default it is downloaded."""

    data: Path | None = None
    """CIFAR-10 archive or its unpacked folder."""
    fashion: Path | None = None
    """Folder of Fashion-MNIST."""
    labels: Path | None = None
    """The file of CIFAR-10N."""
    model: Path | None = None
    """Folder of DINOv2."""

    def of(self, experiment: Experiment) -> dict[str, object]:
        """Those that were given, and that its config takes."""
        given = vars(self).items()
        return {k: v for k, v in given if v is not None and hasattr(experiment.module.Config, k)}


def each_flag_once(words: Sequence[str], adding: Collection[str] = ()) -> list[str]:
    """The words, with the values of each `adding` flag gathered. A parser would keep the last."""
    groups: list[list[str]] = [[""]]
    for word in words:
        if word.startswith("--"):
            groups.append([word])
        else:
            groups[-1].append(word)
    merged: dict[str, list[str]] = {}
    values: dict[str, list[str]] = {}
    for first, *rest in groups:
        flag, equals, attached = first.partition("=")
        flag, given = flag.replace("_", "-"), [attached, *rest] if equals else rest
        if flag not in merged:
            merged[flag], values[flag] = [first, *rest], given
        elif flag in adding:
            values[flag] = values[flag] + given
            merged[flag] = [flag, *values[flag]]
        elif given != values[flag]:
            raise InputError(f"{flag} is given twice. Give it once, with all its values after it.")
    return [word for group in merged.values() for word in group][1:]


@contextmanager
def short_messages() -> Iterator[None]:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack Greek letters
        sys.stdout.reconfigure(errors="backslashreplace")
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


def _tell_jax(device: Device) -> None:
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    if not jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        compilation_cache.set_cache_dir(os.environ["JAX_COMPILATION_CACHE_DIR"])
        compilation_cache.reset_cache()
    if device != "auto":
        jax.config.update("jax_platforms", PLATFORMS[device])
        with suppress(RuntimeError):  # `require_requested` gives the remedy
            if jax.default_backend() != device:  # it has already started another
                jax.config.update("jax_default_device", jax.local_devices(backend=device)[0])


def prepare_jax(device: Device, check: bool = True) -> None:
    """Choose the device and keep compiled code, through variables that workers inherit."""
    import pooch

    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(pooch.os_cache("repro") / "compiled"))
    if device != "auto":
        os.environ["JAX_PLATFORMS"] = PLATFORMS[device]
        os.environ[cores.REQUESTED_DEVICE] = device
    if "jax" in sys.modules:  # as after a user's experiment; it has read its variables by now
        _tell_jax(device if check else "auto")
    if device != "auto" and check:
        from repro._core import devices

        devices.require_requested()


def run_one(experiment: Experiment, options: Options, changes: Mapping[str, object]) -> None:
    config = experiment.config(options.preset, changes)
    sources = Sources(experiment, config, options.out, options.reuse)
    result = execute.run_stored(
        experiment,
        options.preset,
        config,
        options.out,
        sources,
        force=options.force,
        recompute=options.recompute,
    )
    print(f"\n{experiment.name}\n\n{decided_table(result.claims())}\n", flush=True)
