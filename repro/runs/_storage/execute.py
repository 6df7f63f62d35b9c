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
from repro.runs._storage import compiled, environment, keys, store
from repro.runs._storage.parts import _Parts

log = logging.getLogger("repro")

# A run replaces only results of its own or a lower rank. "custom" is `paper` with changes.
_RANKS = ("smoke", "laptop", "custom", "paper")


def preset_config(name: str, preset: str, changes: Mapping[str, object]) -> Config:
    checks.choice("preset", preset, get_args(Preset))
    return _registry.module(name).PRESETS[preset].changed(**changes)


def compute(
    name: str, config: Config, checkpoints: Path | None = None, kept: Path | None = None
) -> Result:
    """The figure's arrays, with a record of where they were computed."""
    from repro._core import devices

    devices.require_requested()
    function, parts = (
        _registry.module(name).compute,
        _Parts(checkpoints and checkpoints / "parts", kept),
    )
    offered, wanted = {"checkpoints": checkpoints, "parts": parts}, inspect.signature(function)
    origin, start = environment.describe(), time.perf_counter()
    with compiled.repairing():
        result = function(config, **{k: v for k, v in offered.items() if k in wanted.parameters})
    seconds = time.perf_counter() - start + sum(parts.earlier_seconds)
    result.name, result.environment = name, origin | {"seconds": round(seconds, 1)}
    return result


def _shared(name: str, config: Config, out: Path) -> Result | None:
    """The stored result of the figure whose `compute` this one borrows, if it has this config."""
    owner = _registry.name_of(_registry.module(name).compute)
    try:
        result = store.load(owner, out) if owner != name else None
    except DataError:
        return None
    if result is None or result.config != config:
        return None
    log.info("%s shares the stored run of %s.", name, owner)
    if result.environment.get("code") != environment.code():
        log.warning("Other code than this computed that run. To renew it, run %s first.", owner)
    result.name = name
    return result


def _resumed(name: str, config: Config, work: Path, kept: Path | None) -> Result:
    """`compute` with checkpoints in `work`, beside which a file names the code that began them."""
    origin = Path(f"{work}.code")
    if not work.exists():
        origin.write_text(environment.code())
    elif not origin.exists() or origin.read_text() != environment.code():
        log.warning("Resuming checkpoints that other code wrote. To start anew, delete %s.", work)
    return compute(name, config, work, kept)


def _rank(name: str, preset: str, config: Config) -> str:
    if not differences(config, _registry.module(name).PRESETS["paper"]):
        return "paper"
    return "custom" if preset == "paper" else preset


def _destination(name: str, rank: str, out: Path, force: bool) -> Path:
    """Where a result may be written now. What cannot be read is never replaced."""
    try:
        stored_rank = store.load(name, out).environment.get("scale", "smoke")
    except store.AbsentError:
        return out
    except DataError:
        if force:
            log.warning("An unreadable result was moved to %s.", store.set_aside(name, out))
        held = "an unreadable"
    else:
        if stored_rank in _RANKS[: _RANKS.index(rank) + 1]:
            return out
        held = f"a `{stored_rank}`"
    if force:
        return out
    log.warning(
        "%s holds %s result of %s, so this `%s` run goes to %s. --force writes in its place.",
        out, held, name, rank, out / rank,
    )  # fmt: skip
    return _destination(name, rank, out / rank, force)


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
        force: Replace a stored result even if it came from a larger preset, and move an unreadable
            one aside. Otherwise the new run goes to a subfolder of `out`, and says so.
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
    kept = store.path(out, name, ".parts") if rank in ("custom", "paper") else None
    work = keys.folder(Path(out, ".work"), name, config, prefix=f"{name}-")
    work.parent.mkdir(parents=True, exist_ok=True)  # an unwritable folder fails before the work
    with FileLock(f"{work}.lock"):
        result = (
            _shared(name, config, Path(out))
            or _shared(name, config, Path(out, rank))
            or _resumed(name, config, work, kept)
        )
        result.environment["scale"] = rank
        # Another run may have stored this figure meanwhile, so the place is decided only now.
        with FileLock(work.with_name(f"{name}.lock")):
            folder = _destination(name, rank, Path(out), force)
            # The arrays go first: should drawing fail, `plot` can try again without the work.
            store.save_arrays(result, store.path(folder, name, ".npz"))
            shutil.rmtree(work, ignore_errors=True)
            Path(f"{work}.code").unlink(missing_ok=True)
            store.save_views(result, folder)
    log.info("Wrote %s, .pdf, .npz and .json.", store.path(folder, name, ".png"))
    return result
