"""Finds the figures: every public module of `lai`, `haas` and `beyond` is one."""

import difflib
import importlib
import pkgutil
import sys
from collections.abc import Iterable
from types import ModuleType

from repro.errors import InputError

PAPERS = ("lai", "haas", "beyond")


def names() -> list[str]:
    """Find the figures.

    Returns:
        Their names, with those of Lai et al. first.

    Example:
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


def module(name: str) -> ModuleType:
    known = names()
    if name not in known:
        close = difflib.get_close_matches(name, known, n=2, cutoff=0.5)
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        raise InputError(f"No figure is called {name!r}.{hint} `python -m repro list` names them.")
    return importlib.import_module(f"repro.{name}")


def name_of(member: object) -> str:
    """The figure in whose module a class or function is defined."""
    spec = sys.modules[member.__module__].__spec__
    return (spec.name if spec else member.__module__).removeprefix("repro.")


def title(name: str) -> str:
    return (module(name).__doc__ or "").splitlines()[0]


def expand(requested: Iterable[str]) -> list[str]:
    """Checked names, with "all" written out."""
    chosen = [each for name in requested for each in (names() if name == "all" else [name])]
    if not chosen:
        raise InputError("Name a figure, or `all`. `python -m repro list` names them.")
    for name in chosen:
        module(name)
    return list(dict.fromkeys(chosen))
