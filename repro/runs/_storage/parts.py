"""The finished pieces of a run, each stored with its own origin.

A part's file is named after its label and its config. A user's part also has a digest of its
function and its sources in the name, so that those of other code or data lie beside it.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote

from repro.errors import DataError
from repro.runs import _archive, _axes, _migration, _origins
from repro.runs._config import Config
from repro.runs._experiment import Experiment
from repro.runs._record import Sources
from repro.runs._sources import reads, values
from repro.runs._storage import keys, store

if TYPE_CHECKING:
    import xarray as xr

_REMEDY = "Delete it or give --recompute, and it will be computed anew."
_ITS_FUNCTION = ":the function of the grid"
_NAME = re.compile(r"(.*-[0-9a-f]{16})(\.[0-9a-f]{8})?\.npz")


class Function(NamedTuple):
    """A grid's function. An edit may change its `text`, and `reuse` accepts that."""

    role: str = ""  # its name, and the values that are bound to it
    text: str = ""


class Part(NamedTuple):
    label: str
    config: Config
    point: dict[str, Any]
    function: Function
    rank: int  # among the functions that this run has given the label

    @property
    def name(self) -> str:
        return f"{self.label}.{self.rank + 1}" if self.rank else self.label


@dataclass
class Parts:
    """Where one run keeps its parts. A `compute` with a parameter `parts` gets it, for `grid`.

    Parts lie in `work` until the result is stored, or for good in `kept` if they ask to.

    Example:
        >>> from repro.runs import Parts
        >>> Parts().environments  # for each part so far, where it was computed
        {}
    """

    experiment: Experiment | None = None
    work: Path | None = None
    kept: Path | None = None
    recompute: bool = False
    environments: dict[str, dict[str, Any]] = field(default_factory=dict)
    reused: set[str] = field(default_factory=set)
    _sources: Sources | None = None  # our figures have none, and put their data into the label
    _grids: Counter[str] = field(default_factory=Counter)
    _definitions: dict[str, list[CodeType | None]] = field(default_factory=dict)
    _labelled: dict[str, list[Function]] = field(default_factory=dict)
    _listings: dict[Path, dict[str, list[Path]]] = field(default_factory=dict)
    _made: set[Path] = field(default_factory=set)

    def _function(self, measure: Callable) -> Function:
        if not (self._sources and self.work):
            return Function()
        folder = self.work.parent

        def is_ours(value: object) -> bool:
            return value is self or (isinstance(value, Path) and value.is_relative_to(folder))

        with reads.unwatched():
            role, whole = (values.digest(measure, is_ours, with_code=c) for c in (False, True))
        code, namesakes = values.definition(measure), self._definitions.setdefault(role, [])
        namesakes += [] if code in namesakes else [code]
        return Function(
            f"{role}-{namesakes.index(code)}", f"{whole}-{code and code.co_firstlineno}"
        )

    def _part(self, label: str, config: Config, point: dict[str, Any], function: Function) -> Part:
        namesakes = self._labelled.setdefault(label, [])
        namesakes += [] if function in namesakes else [function]
        return Part(label, config, point, function, namesakes.index(function))

    def _versions(self, stem: Path) -> list[Path]:
        """The files of this label and config, the newest first."""
        if stem.parent not in self._listings:
            listing = defaultdict(list)
            for file in sorted(stem.parent.glob("*.npz"), key=lambda each: each.stat().st_mtime):
                if named := _NAME.fullmatch(file.name):
                    listing[named[1]].append(file)
            self._listings[stem.parent] = listing
        return self._listings[stem.parent][stem.name][::-1]

    def _accepted(self, stem: Path, part: Part) -> Path | None:
        """The stored file that may stand for this part."""
        if not (sources := self._sources):
            file = Path(f"{stem}.npz")
            return file if file.exists() and (file in self._made or not self.recompute) else None
        found: list[tuple[list[str], Path]] = []
        versions = [f for f in self._versions(stem) if f in self._made or not self.recompute]
        for file in versions:
            header = _archive.header(file, _REMEDY)
            stored, function = header["environment"].get("sources"), header.get("function")
            if function[0] == part.function.role if function else not part.rank:
                is_edited = function and function[1] != part.function.text
                found.append((sources.changes(stored) or [_ITS_FUNCTION] * bool(is_edited), file))
        changes, closest = min(
            found, key=lambda each: len(each[0]), default=([_ITS_FUNCTION], None)
        )
        if closest and (sources.reuse or not changes):
            return closest
        if found or (versions and not part.rank):
            sources.tell(changes, "part of a grid")
        return None

    def _stored(self, file: Path, part: Part) -> tuple[dict, "xr.Dataset"]:
        header, arrays = _archive.read(file, _REMEDY)
        wanted, stored = part.config.stored(), store.config_in(header, self.experiment).stored()
        if odd := [name for name in wanted | stored if wanted.get(name) != stored.get(name)]:
            said = ", ".join(f"{k} = {stored.get(k)} in place of {wanted.get(k)}" for k in odd)
            raise DataError(f"{file} was computed with {said}. {_REMEDY}")
        if header.get("point", part.point) != part.point:
            raise DataError(
                f"{file} holds the part {header['point']}, and not {part.point}. {_REMEDY}"
            )
        if header["format"] < 3 and self.experiment:
            arrays = _migration.part(self.experiment.name, part.config, part.point, arrays)
        if self._sources:
            self._sources.take_over(header["environment"].get("sources"))
        return header["environment"], _axes.dataset_of(arrays)

    def _store(self, stem: Path, part: Part, dataset: "xr.Dataset") -> None:
        import jax

        header = {"config": part.config.stored(), "note": "", "point": part.point}
        environment, file = self.environments[part.name], Path(f"{stem}.npz")
        if self._sources:
            record = self._sources.record()
            header["function"], environment = part.function, environment | {"sources": record}
            file = Path(f"{stem}.{values.digest([*part.function, sorted(record.items())])[:8]}.npz")
        if jax.process_index() == 0:
            _archive.write(file, header | {"environment": environment}, dataset)
            self._made.add(file)
            self._listings.get(stem.parent, defaultdict(list))[stem.name].append(file)

    def _get(self, measure: Callable[..., _axes.Arrays], part: Part, keep: bool) -> "xr.Dataset":
        from repro._core import devices

        folder, stem = (keep and self.kept) or self.work, None
        if folder and self.experiment:
            prefix = quote(part.label, safe="") + "-"
            stem = keys.folder(folder, self.experiment, part.config, prefix=prefix)
            with reads.unwatched():
                file = self._accepted(stem, part)
                if devices.on_all_processes(file is not None) and file:
                    if part.name not in self.environments:
                        self.reused.add(part.name)
                    self.environments[part.name], dataset = self._stored(file, part)
                    return dataset
        with reads.unwatched():
            described = _origins.describe(self.experiment.source if self.experiment else b"")
        start = time.perf_counter()
        dataset = _axes.dataset_of(measure(part.config, **part.point))
        seconds = round(time.perf_counter() - start, 1)
        self.environments[part.name] = described | {"seconds": seconds}
        if stem:
            with reads.unwatched():
                self._store(stem, part, dataset)
        return dataset
