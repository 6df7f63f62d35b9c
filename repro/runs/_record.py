"""The record of a run's sources, and the one rule by which stored work counts as the same."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

from repro.runs._config import Config
from repro.runs._experiment import Experiment
from repro.runs._sources import contents, reads, values

log = logging.getLogger("repro")
# A digest for each KIND:NAME. A file is named from the experiment's folder, or the working one.
Record: TypeAlias = Mapping[str, str]
_BESIDE, _HERE, _SETTING, _OTHER = "file:", "here:", "setting:", "other:"
REUSED = {_OTHER + "the work that --reuse accepted": "yes"}
_MOST_NAMED = 4


class Sources:
    """Those of one run. With `reuse`, it accepts stored work that had others."""

    def __init__(
        self, experiment: Experiment, config: Config, out: Path | None = None, reuse: bool = False
    ) -> None:
        self.is_ours, self.reuse = experiment.is_ours, reuse
        self._code, self._config = experiment.code, config
        self._taken_over: dict[str, str] = {}
        self._has_told, self._local_data = False, list[Path]()
        with reads.unwatched():
            self._known = self._of_code(experiment) | self._of_local_fields(out)

    def _name(self, file: Path) -> str:
        if not (file.is_absolute() and self._code):
            return _HERE + file.as_posix()
        folder = self._code.folder
        near = Path(os.path.relpath(file, folder)) if file.anchor == folder.anchor else file
        return _BESIDE + near.as_posix()

    def _of_code(self, experiment: Experiment) -> dict[str, str]:
        if self.is_ours:  # a new version of the package is no change
            return {}
        import jax

        known = {_OTHER + "the precision": "float64"} if jax.config.jax_enable_x64 else {}  # type: ignore[attr-defined]
        if self._code is None:
            return known | {_OTHER + "the code": values.digest(experiment.module.compute)}
        if not self._code.is_private:  # we did not see what it read when the user imported it
            arrays = {k: v for k, v in vars(experiment.module).items() if hasattr(type(v), "shape")}
            known |= {_OTHER + name: values.digest(array) for name, array in arrays.items()}
        return known | {self._name(file): each or "" for file, each in self._code.files.items()}

    def _of_local_fields(self, out: Path | None) -> dict[str, str]:
        """A path counts by what it holds, and any other value as it is."""
        found = {}
        for name, value in self._config._local().items():
            if value is None:
                continue
            paths = contents.paths_in(value)
            self._local_data += [path.resolve() for path in paths]
            held = [
                contents.of_folder(p, out) if p.is_dir() else contents.of_file(p) for p in paths
            ]
            found[_SETTING + name] = values.digest(held or value)
        return found

    def _is_input(self, file: Path) -> bool:
        """Whether it needs an entry, since no local field covers it."""
        return not any(map(file.resolve().is_relative_to, self._local_data))

    def entry(self, file: Path, digest: str | None) -> dict[str, str | None]:
        return {self._name(file): digest} if self._is_input(file) else {}

    def record(self) -> dict[str, str]:
        """The sources so far."""
        read = dict(self._code.read) if self._code else {}
        for file in [file for file in read if not file.exists() or not self._is_input(file)]:
            del read[file]
        named = {self._name(file): digest for file, digest in read.items() if digest}
        return self._taken_over | self._known | named

    def _now(self, name: str) -> str | None:
        if name in self._known or not name.startswith((_BESIDE, _HERE)):
            return self._known.get(name)
        folder = self._code.folder if self._code and name.startswith(_BESIDE) else Path()
        with reads.unwatched():
            return contents.of_file(folder / name.partition(":")[2])

    def changes(self, stored: Record | None) -> list[str]:
        """What is no longer as in this record. Releases up to format 3 kept none."""
        if stored is None:
            return [] if self.is_ours else [""]
        return [name for name in {**stored, **self._known} if stored.get(name) != self._now(name)]

    def other_data(self, stored: Record | None) -> list[str]:
        """The local fields that hold something else than in this record."""
        changed = self.changes(stored)
        return [name.removeprefix(_SETTING) for name in changed if name.startswith(_SETTING)]

    def accepts(self, stored: Record | None) -> bool:
        return self.reuse or not self.changes(stored)

    def take_over(self, stored: Record | None) -> None:
        """Accepted work becomes part of this run, with all that it depends on."""
        self._taken_over |= REUSED if self.changes(stored) else stored or {}

    def tell(self, changes: list[str], what: str) -> None:
        """Say once why this stored work does not count."""
        if self._has_told or not changes:
            return
        self._has_told = True
        names = [
            name.replace(_SETTING, ":the data of ", 1).partition(":")[2]
            for name in dict.fromkeys(changes)
            if name and name not in REUSED
        ]
        names[_MOST_NAMED:] = ["more"] * (len(names) > _MOST_NAMED)
        cause = (
            "its release did not record the code and data" if "" in changes else "--reuse made it"
        )
        log.warning(
            "The stored %s is kept, and this run goes beside it, since %s. If that is harmless, "
            "--reuse or reuse=True accepts it.",
            what,
            f"{', '.join(dict.fromkeys(names))} changed" if names else cause,
        )


def agree(first: Record | None, second: Record | None, is_ours: bool) -> bool:
    """Whether two runs of a sweep had the same code and data, though each may read other files."""
    if first is None or second is None:
        return is_ours or first is second
    others = [{name for name in each if name.startswith(_OTHER)} for each in (first, second)]
    return others[0] == others[1] and all(
        first[name] == second[name] for name in {*first} & {*second}
    )
