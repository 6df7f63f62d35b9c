"""Where a result is filed, so that it replaces no other, and how the latest is found again.

The first result of a figure takes OUT. Any other goes to OUT/SCALE, and if that is taken too, to a
folder in there that is named after its config.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import repro
from repro._core import files
from repro.errors import DataError
from repro.runs import _archive, _registry
from repro.runs._config import Config, differences
from repro.runs._experiment import Experiment
from repro.runs._record import Sources
from repro.runs._result import Result
from repro.runs._storage import keys, store, views

log = logging.getLogger("repro")


def scale_of(experiment: Experiment, preset: str, config: Config) -> str:
    """The preset, where "custom" is `paper` with changes."""
    if not differences(config, experiment.presets["paper"]):
        return "paper"
    return "custom" if preset == "paper" else preset


def folders(experiment: Experiment, config: Config, out: Path, scale: str) -> Iterator[Path]:
    yield from (out, out / scale)
    yield from files.numbered(keys.folder(out / scale, experiment, config))


def _changes(stored: Result, new: Result, sources: Sources) -> list[str]:
    """What tells two runs of one config apart."""
    record = stored.environment.get("sources")
    if record is None and sources.is_ours:  # up to format 3, these alone told of other data
        told = [(each.note, each.dataset.attrs.get("data")) for each in (stored, new)]
        return [":the data"] * (bool(new.config._local()) and told[0] != told[1])
    if sources.reuse and record is not None and stored.dataset.identical(new.dataset):
        return []
    return sources.changes(record)


def _obstacle(result: Result, arrays: Path, sources: Sources, force: bool) -> list[str] | None:
    """None if the result may be written there; or else how a run of its config there differs."""
    experiment = result.experiment
    try:
        stored = store.read(arrays, experiment)
    except DataError as error:
        if isinstance(error, _archive.AbsentError) and not views.are_any(experiment, arrays):
            return None
        stored = None
    if stored is None or views.foreign(experiment, arrays):
        if force:
            aside = views.set_aside(experiment, arrays)
            log.warning("Files that are no readable result were moved to %s.", aside)
        return None if force else []
    if force:
        return None
    is_same = stored.config.stored() == result.config.stored()
    return (_changes(stored, result, sources) or None) if is_same else []


def file(result: Result, choices: Iterable[Path], sources: Sources, force: bool) -> Path:
    """Save the arrays in the first folder that they may take. The caller holds the lock."""
    changes: list[str] = []
    for folder in choices:
        target = store.path(folder, result.name, ".npz")
        if (found := _obstacle(result, target, sources, force)) is None:
            break
        changes = found or changes
    if not (target.exists() or sources.reuse):
        sources.tell(changes, "result")
    with suppress(DataError):  # the same run once more does not undo its replication
        stored = store.read(target, result.experiment)
        is_same = stored.config.stored() == result.config.stored()
        if is_same and (not force or stored.dataset.equals(result.dataset)):
            result.replication = stored.replication
    files.remove_abandoned(target.parent, 0, f"{target.stem}.")
    _archive.write(target, result.header(), result.dataset)
    return target


def _pointer(out: Path, name: str) -> Path:
    return out / ".work" / f"{name}.latest"


def note_latest(result: Result, target: Path, out: Path) -> None:
    name, folder = result.name, target.parents[result.name.count(".")]
    for root in out, out / result.environment["scale"]:
        if root == folder:
            _pointer(root, name).unlink(missing_ok=True)
        elif folder.is_relative_to(root):
            with files.replacing(_pointer(root, name)) as pointer:
                pointer.write(folder.relative_to(root).as_posix().encode())
    if folder != out:
        log.warning(
            "%s holds other files of %s, so this run goes to %s. --force writes in their place.",
            out,
            name,
            folder,
        )


def latest(name: str, out: Path) -> Path:
    """The file of the figure's last run under `out`, whether or not there is one."""
    if (pointer := _pointer(out, name)).exists():
        beside = store.path(out / pointer.read_text("utf-8"), name, ".npz")
        if beside.exists():
            return beside
    return store.path(out, name, ".npz")


def shipped(name: str) -> Path:
    """The result that comes with the package: inside it once installed, or else in the checkout."""
    package = Path(repro.__file__).parent
    folder = package / "_stored" if (package / "_stored").exists() else package.parent / "figures"
    return store.path(folder, name, ".npz")


def load(
    name: _registry.Named,
    out: Path | str | None = None,
    *,
    experiment: _registry.Named | None = None,
) -> Result:
    """Read a stored result.

    Args:
        name: A figure or an experiment, as for `run`; or the path of a result's .npz file.
        out: The folder of the results, of which the one that was run last is read. By default it is
            `figures` if that holds one. If not, the result is the one that comes with the package.
        experiment: For the path of your own result, the file or module with its `plot`.

    Returns:
        The result, from which the picture and the claims can be made again.

    Example:
        >>> from repro.runs import load
        >>> load("haas.fig2").config.rho
        0.1
    """
    if isinstance(name, str | Path) and Path(name).suffix.lower() == ".npz":
        source = Path(out or "", Path(name).expanduser())
        return store.read(source, None if experiment is None else _registry.find(experiment))
    found = _registry.find(name)
    source = latest(found.name, Path("figures" if out is None else out))
    if out is None and not source.exists() and found.is_ours and shipped(found.name).exists():
        source = shipped(found.name)
    return store.read(source, found)
