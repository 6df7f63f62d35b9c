"""An experiment is a module with `Config` and `compute`: one of our figures, or a user's file."""

import dataclasses
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import get_args

from repro._core import checks
from repro.errors import InputError
from repro.runs._config import Config, Preset
from repro.runs._sources import code as _code


@dataclasses.dataclass(frozen=True)
class Experiment:
    name: str
    module: ModuleType
    is_ours: bool = False

    def __post_init__(self) -> None:
        config = getattr(self.module, "Config", None)
        if not (inspect.isclass(config) and issubclass(config, Config)):
            raise InputError(f"{self.label} needs a class Config, which derives from runs.Config.")
        if not callable(getattr(self.module, "compute", None)):
            raise InputError(f"{self.label} needs a function compute(config).")
        if inspect.get_annotations(config) and "__dataclass_fields__" not in vars(config):
            raise InputError(
                f"Put @dataclass(frozen=True, kw_only=True) above the Config of {self.label}."
            )

    def __reduce__(self) -> tuple:
        if self.file is None:
            return Experiment, (self.name, self.module)
        imported_as = f"repro.{self.name}" if self.is_ours else f"{self.module.__package__ or ''}."
        return _found_again, (self.file, imported_as, self.name, self.is_ours)

    @property
    def file(self) -> Path | None:
        return Path(file).resolve() if (file := getattr(self.module, "__file__", None)) else None

    @property
    def label(self) -> str:
        """How a command names it."""
        return self.name if self.is_ours or self.file is None else self.file.name

    @property
    def title(self) -> str:
        return (self.module.__doc__ or "").strip().partition("\n")[0]

    @property
    def code(self) -> _code.Code | None:
        """A user's files."""
        return None if self.is_ours or self.file is None else _code.of(self.module)

    @property
    def source(self) -> bytes:
        """A user's code, which the package's own fingerprint does not cover."""
        if code := self.code:
            return repr(sorted(map(str, code.files.values()))).encode()
        return b"" if self.is_ours else inspect.unwrap(self.module.compute).__code__.co_code

    def as_on_disk(self, *, always: bool = False) -> "Experiment":
        """The experiment, loaded anew if its files are no longer what this module was made from."""
        if not (code := self.code):
            return self
        may_stay = not (always or code.is_private) and code.is_current()
        if may_stay and code.was_imported_after_edits(self.module.Config._defined_at):
            return self
        return Experiment(self.name, _code.module_at(code.file, code.package))

    @property
    def pictures(self) -> dict[str, Callable]:
        """The functions that draw: `plot`, and then those of `PICTURES`."""
        first = {"plot": self.module.plot} if hasattr(self.module, "plot") else {}
        return first | getattr(self.module, "PICTURES", {})

    @property
    def presets(self) -> dict[str, Config]:
        """A preset that the module leaves out has the defaults."""
        given = getattr(self.module, "PRESETS", {})
        try:
            return {p: given[p] if p in given else self.module.Config() for p in get_args(Preset)}
        except TypeError as error:
            raise InputError(
                f"Each field in the Config of {self.label} needs a default: {error}"
            ) from None

    def config(self, preset: str, changes: Mapping[str, object]) -> Config:
        checks.choice("preset", preset, get_args(Preset))
        return self.presets[preset].changed(**changes)


def name_of(module: ModuleType) -> str:
    """Dots would make folders of it, and could pass for one of our names."""
    file = getattr(module, "__file__", None)
    return (Path(file).stem if file else module.__name__).replace(".", "_")


def _found_again(file: Path, imported_as: str, name: str, is_ours: bool) -> Experiment:
    """The experiment in another process."""
    if is_ours:
        return Experiment(name, importlib.import_module(imported_as), is_ours)
    return Experiment(name, _code.module_at(file, imported_as.rpartition(".")[0]))


def loaded(name: str) -> Experiment | None:
    """The user's file of this name that this process has run last, if any."""
    ours = (
        module
        for key, module in reversed(list(sys.modules.items()))
        if key.startswith(_code.PREFIX)
    )
    return next((Experiment(name, module) for module in ours if name_of(module) == name), None)
