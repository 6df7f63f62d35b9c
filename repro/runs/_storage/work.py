"""The folder of a run's unfinished parts and checkpoints, and the record of what made them.

Beside the folder, NAME.code names the package's code. NAME.sources has lines of JSON, which add up
to the record, and to which a run appends each file that it reads.
"""

import glob
import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from repro._core import files
from repro.runs._record import Record, Sources
from repro.runs._sources import reads

log = logging.getLogger("repro")


def _beside(folder: Path, ending: str) -> Path:
    return Path(f"{folder}.{ending}")


def _record(folder: Path) -> Record | None:
    if not (file := _beside(folder, "sources")).exists():
        return None
    entries: dict[str, str | None] = {}
    for line in file.read_text("utf-8").splitlines():
        with suppress(ValueError):  # a run was killed while it wrote this one
            entries |= json.loads(line)
    return {name: digest for name, digest in entries.items() if digest is not None}


def chosen(first: Path, sources: Sources) -> Path:
    """The folder that this run may go on in, or else a new one. The caller locks `first`."""
    if sources.is_ours:  # they name their parts and checkpoints after the data
        return first
    taken = [first, *first.parent.glob(f"{glob.escape(first.name)}-*")]
    taken = sorted(filter(Path.is_dir, taken), key=lambda each: -each.stat().st_mtime)
    closest = min(taken, key=lambda each: len(sources.changes(_record(each))), default=None)
    if closest and sources.accepts(_record(closest)):
        return closest
    if closest:
        sources.tell(sources.changes(_record(closest)), "unfinished work")
    return next(each for each in files.numbered(first) if not each.exists())


@contextmanager
def begun(folder: Path, sources: Sources, code: str) -> Iterator[None]:
    """Resume the work in the folder, or begin it, and keep its record up to date."""
    origin, stored = _beside(folder, "code"), _record(folder)
    is_new = not folder.exists()
    if is_new:
        origin.write_text(code)
    elif not origin.exists() or origin.read_text() != code:
        log.warning("Resuming checkpoints that other code wrote. --recompute starts anew.")
    if sources.is_ours:
        yield
        return
    if not is_new:
        sources.take_over(stored)
    with files.replacing(_beside(folder, "sources")) as file:
        file.write(json.dumps(sources.record()).encode())

    def append(file: Path, digest: str | None) -> None:
        with _beside(folder, "sources").open("a", encoding="utf-8") as record:
            record.write(f"\n{json.dumps(sources.entry(file, digest))}")

    with reads.watched(append):
        yield


def remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for ending in "code", "sources":
        _beside(folder, ending).unlink(missing_ok=True)
