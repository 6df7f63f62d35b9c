"""Runs one experiment and stores it."""

import inspect
import itertools
import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path

from repro._core import files, released_work
from repro.errors import DataError, InputError
from repro.runs import _origins, _registry
from repro.runs._config import Config, Preset
from repro.runs._experiment import Experiment
from repro.runs._record import Sources
from repro.runs._result import Result
from repro.runs._storage import keys, places, store, views, work
from repro.runs._storage.parts import Parts

log = logging.getLogger("repro")


def compute(
    experiment: Experiment,
    config: Config,
    checkpoints: Path | None = None,
    parts: Parts | None = None,
) -> Result:
    """The experiment's arrays, with a record of where they were computed."""
    from repro._core import devices

    devices.require_requested()
    function, parts = experiment.module.compute, parts or Parts(experiment)
    offered, wanted = {"checkpoints": checkpoints, "parts": parts}, inspect.signature(function)
    here, start = _origins.describe(experiment.source), time.perf_counter()
    code = experiment.code
    with code.running(config) if code else nullcontext():
        result = function(config, **{k: v for k, v in offered.items() if k in wanted.parameters})
    if not isinstance(result, Mapping):
        raise InputError(
            f"compute of {experiment.label} must return runs.Result(config, arrays); got "
            f"{type(result).__name__}."
        )
    result = result if isinstance(result, Result) else Result(config, result)
    here["seconds"] = round(time.perf_counter() - start, 1)
    pieces = parts.environments or {"whole": here}
    seconds = here["seconds"] + sum(pieces[label]["seconds"] for label in parts.reused)
    result.name, result._experiment, result.config = experiment.name, experiment, config
    result.origins = [_origins.origin(*piece) for piece in pieces.items()]
    result.environment = _origins.shared(list(pieces.values())) | {"seconds": round(seconds, 1)}
    reused = [pieces[label] for label in parts.reused]
    _origins.warn_of_other_code(reused, experiment.source, f"{len(pieces)} parts")
    return result


def _borrowed(experiment: Experiment, config: Config, out: Path, scale: str) -> Result | None:
    """The stored result of the figure whose `compute` this one borrows, if it has this config."""
    owner = _registry.home_of(experiment.module.compute)
    if owner is None or not owner.is_ours or owner.name == experiment.name:
        return None
    for folder in itertools.islice(places.folders(owner, config, out, scale), 3):
        try:
            result = store.read(store.path(folder, owner.name, ".npz"), owner)
        except DataError:
            continue
        if result.config.stored() == config.stored():
            log.info("%s shares the stored run of %s.", experiment.name, owner.name)
            if result.environment.get("code") != _origins.code(owner.source):
                log.warning("Other code than this computed that run. --recompute computes anew.")
            result.name, result._experiment, result.replication = experiment.name, experiment, {}
            return result
    return None


def run_stored(
    experiment: Experiment,
    preset: str,
    config: Config,
    out: Path,
    sources: Sources,
    *,
    force: bool = False,
    recompute: bool = False,
    choices: Iterable[Path] | None = None,
) -> Result:
    """Compute the result, and file it under `out`, or in the first of `choices` that it may take.

    Under `jax.distributed` all processes compute, and the first one locks and writes.
    """
    import jax

    from repro._core import devices

    name, scale = experiment.name, places.scale_of(experiment, preset, config)
    kept = store.path(out, name, ".parts") if scale in ("custom", "paper") else None
    key = keys.folder(out / ".work", experiment, config, prefix=f"{name}-")
    key.parent.mkdir(parents=True, exist_ok=True)  # an unwritable folder fails before the work
    is_first = jax.process_index() == 0
    with files.locked(key) if is_first else nullcontext():
        devices.on_all_processes(True)  # the lock is held
        folder = work.chosen(key, sources)
        devices.on_all_processes(True)  # all have chosen
        result = None if recompute else _borrowed(experiment, config, out, scale)
        if not devices.on_all_processes(result is not None) or result is None:
            if is_first and recompute:
                work.remove(folder)
            own = None if experiment.is_ours else sources
            parts = Parts(experiment, folder / "parts", kept, recompute, _sources=own)
            code = _origins.code(experiment.source)
            with (
                work.begun(folder, sources, code) if is_first else nullcontext(),
                released_work.accepted(sources.reuse or experiment.is_ours),
            ):
                result = compute(experiment, config, folder, parts)
        result.environment |= {"scale": scale, "sources": sources.record()}
        devices.on_all_processes(True)  # none reads the folder any more
        if is_first:
            # Another run may have stored this figure meanwhile, so the place is decided only now.
            with files.locked(key.with_name(name)):
                # The arrays go first: should drawing fail, `plot` can try again without the work.
                folders = choices or places.folders(experiment, config, out, scale)
                target = places.file(result, folders, sources, force)
                if choices is None:
                    places.note_latest(result, target, out)
                work.remove(folder)
                views.save(result, target)
            picture = target.with_suffix(".png")
            log.info(
                "Wrote %s.", f"{picture}, .pdf, .npz and .json" if picture.exists() else target
            )
    devices.on_all_processes(True)  # so that each can load it
    return result


def run(
    name: _registry.Named,
    preset: Preset = "laptop",
    out: Path | str | None = None,
    *,
    force: bool = False,
    recompute: bool = False,
    reuse: bool = False,
    **changes: object,
) -> Result:
    """Compute a figure or your own experiment, and store it if asked to.

    Args:
        name: One of `names()`; or the path of a .py file, or a module, with `Config` and `compute`.
        preset: "paper", "laptop" or "smoke".
        out: The folder of the results. Without it nothing is written.
        force: Replace a stored result even if it has other settings, and move an unreadable one
            aside. Otherwise the new run goes to a subfolder of `out`, and says so.
        recompute: Use no stored part or checkpoint, and replace those.
        reuse: Accept stored parts and checkpoints although your code or data has changed since.
        **changes: Settings that replace the preset's.

    Returns:
        The result.

    Example:
        >>> from repro.runs import run
        >>> run("haas.double_descent", "smoke", draws=1).dataset.test.dims
        ('draw', 'features')
    """
    experiment = _registry.find(name)
    if out is None:
        return compute(experiment, experiment.config(preset, changes))
    experiment, out = experiment.as_on_disk(), Path(out)
    config = experiment.config(preset, changes)
    sources = Sources(experiment, config, out, reuse)
    return run_stored(experiment, preset, config, out, sources, force=force, recompute=recompute)
