"""Finds an experiment. Every public module of `lai`, `haas` and `beyond` is one of ours."""

import difflib
import importlib
import pkgutil
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import TypeAlias

from repro.errors import InputError
from repro.runs._experiment import Experiment, name_of
from repro.runs._sources.code import module_at

PAPERS = ("lai", "haas", "beyond")
Named: TypeAlias = str | Path | ModuleType | Experiment


def names() -> list[str]:
    """Find the figures.

    Returns:
        Their names, with those of Lai et al. first.

    Example:
        >>> from repro.runs import names
        >>> names()[:2]
        ['lai.fig1', 'lai.fig2']
    """
    found = [
        f"{paper}.{entry.name}"
        for paper in PAPERS
        for entry in pkgutil.iter_modules(importlib.import_module(f"repro.{paper}").__path__)
        if not entry.name.startswith("_")
    ]
    return sorted(
        found, key=lambda name: (PAPERS.index(name.split(".")[0]), ".fig" not in name, name)
    )


def _ours(module: ModuleType) -> str | None:
    """The name of a figure's module, also where it runs as __main__ or under a short name."""
    name = (module.__spec__.name if module.__spec__ else "").removeprefix("repro.")
    is_inside = module.__spec__ is not None and module.__spec__.name.startswith("repro.")
    return next((n for n in (name, f"lai.{name}") if is_inside and n in names()), None)


def find(given: Named) -> Experiment:
    """From a figure's name, the path of a file, or a module."""
    if isinstance(given, Experiment):
        return given
    if isinstance(given, ModuleType):
        return find(name) if (name := _ours(given)) else Experiment(name_of(given), given)
    if isinstance(given, Path) or (isinstance(given, str) and given.lower().endswith(".py")):
        if not (file := Path(given).expanduser()).is_file():
            raise InputError(
                f"There is no file {file}. Give the path of a .py file with an experiment."
            )
        return find(module_at(file))
    if not isinstance(given, str):
        raise InputError(
            f"Give a figure's name, the path of a .py file or a module; got {given!r}."
        )
    if given not in (known := names()):
        close = difflib.get_close_matches(given, known, n=2, cutoff=0.5)
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise InputError(
            f"No figure is called {given!r}.{hint} `python -m repro list` names them. The path of "
            "your own experiment ends in .py."
        )
    return Experiment(given, importlib.import_module(f"repro.{given}"), is_ours=True)


def home_of(member: object) -> Experiment | None:
    """The experiment in whose module a class or function is defined, if that is one."""
    module = sys.modules.get(member.__module__)
    return (
        find(module)
        if module and hasattr(module, "compute") and hasattr(module, "Config")
        else None
    )


def expand(requested: Iterable[str]) -> list[Experiment]:
    """The experiments, with "all" written out."""
    chosen = [each for name in requested for each in (names() if name == "all" else [name])]
    if not chosen:
        raise InputError("Name a figure, or `all`. `python -m repro list` names them.")
    return [find(name) for name in dict.fromkeys(chosen)]
