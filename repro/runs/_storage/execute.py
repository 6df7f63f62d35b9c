"""Runs one figure and stores it."""

import inspect
import logging
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from filelock import FileLock

from repro._core import checks
from repro.errors import DataError
from repro.runs import _registry
from repro.runs._config import Config, Preset, differences
from repro.runs._result import Result
from repro.runs._storage import environment, keys, store

log = logging.getLogger("repro")

# A run replaces only results of its own or a lower rank. "custom" is `paper` with changes.
_RANKS = ("smoke", "laptop", "custom", "paper")


def preset_config(name: str, preset: str, changes: Mapping[str, object]) -> Config:
    checks.choice("preset", preset, get_args(Preset))
    return _registry.module(name).PRESETS[preset].changed(**changes)


def compute(name: str, config: Config, checkpoints: Path | None = None) -> Result:
    """The figure's arrays, with a record of where they were computed."""
    function = _registry.module(name).compute
    resumable = "checkpoints" in inspect.signature(function).parameters
    origin, start = environment.describe(), time.perf_counter()
    result = function(config, checkpoints) if resumable else function(config)
    result.name = name
    result.environment = origin | {"seconds": round(time.perf_counter() - start, 1)}
    return result


def _stored(name: str, out: Path) -> Result | None:
    try:
        return store.load(name, out)
    except DataError:
        return None


def _shared(name: str, config: Config, out: Path) -> Result | None:
    """The stored result of the figure whose `compute` this one borrows, if it has this config."""
    owner = _registry.name_of(_registry.module(name).compute)
    result = _stored(owner, out) if owner != name else None
    if result is None or result.config != config:
        return None
    log.info("%s shares the stored run of %s.", name, owner)
    result.name = name
    return result


def _rank(name: str, preset: str, config: Config) -> str:
    if not differences(config, _registry.module(name).PRESETS["paper"]):
        return "paper"
    return "custom" if preset == "paper" else preset


def _destination(name: str, rank: str, out: Path) -> Path:
    stored = _stored(name, out)
    stored_rank = stored.environment.get("scale", "smoke") if stored else "smoke"
    if _RANKS.index(rank) >= _RANKS.index(stored_rank):
        return out
    log.warning(
        "%s holds a `%s` result of %s, so this `%s` run goes to %s. --force replaces it instead.",
        out, stored_rank, name, rank, out / rank,
    )  # fmt: skip
    return out / rank


def run(
    name: str,
    preset: Preset = "laptop",
    out: Path | str | None = None,
    *,
    force: bool = False,
    **changes: object,
) -> Result:
    """Compute a figure, and store it if asked to.

    Args:
        name: One of `names()`.
        preset: "paper", "laptop" or "smoke".
        out: The folder of the results. Without it nothing is written.
        force: Replace a stored result even if it came from a larger preset. Otherwise the smaller
            run goes to a subfolder of `out`, and says so.
        **changes: Settings that replace the preset's.

    Returns:
        The result.

    Example:
        >>> run("haas.double_descent", "smoke", draws=1)
        <Result of haas.double_descent: features, train, test>
    """
    config = preset_config(name, preset, changes)
    if out is None:
        return compute(name, config)
    rank = _rank(name, preset, config)
    work = keys.folder(Path(out, ".work"), name, config, prefix=f"{name}-")
    work.parent.mkdir(parents=True, exist_ok=True)  # an unwritable folder fails before the work
    with FileLock(f"{work}.lock"):
        folder = Path(out) if force else _destination(name, rank, Path(out))
        result = _shared(name, config, folder) or compute(name, config, work)
        result.environment["scale"] = rank
        # The arrays go first: should drawing fail, `plot` can try again without the work.
        store.save_arrays(result, store.path(folder, name, ".npz"))
        shutil.rmtree(work, ignore_errors=True)
        store.save_views(result, folder)
    log.info("Wrote %s, .pdf, .npz and .json.", store.path(folder, name, ".png"))
    return result
