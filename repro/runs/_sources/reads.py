"""The files that an experiment reads, as Python's audit events (PEP 578) report them."""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import platformdirs

from repro.runs._sources import contents

Listener = Callable[[Path, str | None], None]  # a file, and its digest or None if it is written

_SYSTEM = tuple(map(Path, ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")))
_SHOW_SOURCE_LINES = "linecache", "tokenize"
_listeners: list[Listener] = []  # for all threads, since a user's own inherit no context
_is_ours = ContextVar("is_ours", default=False)


@contextmanager
def unwatched() -> Iterator[None]:
    """Our own bookkeeping, which is no input of the experiment."""
    token = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(token)


def _is_data(file: Path) -> bool:
    caches = [platformdirs.user_cache_path(name) for name in ("repro", "matplotlib")]
    caches += [Path.home() / ".matplotlib", Path.home() / ".config" / "matplotlib"]
    compiled = getattr(getattr(sys.modules.get("jax"), "config", None), "values", {})
    given = os.environ.get("MPLCONFIGDIR"), compiled.get("jax_compilation_cache_dir")
    folders = [*_SYSTEM, *caches, *(Path(each).absolute() for each in given if each)]
    return ".work" not in file.parts and not any(map(file.is_relative_to, folders))


def report(file: Path, is_written: bool = False) -> None:
    with unwatched():
        if contents.is_installed(whole := file.absolute()) or not _is_data(whole):
            return
        if is_written or (digest := contents.of_file(file)):
            for listener in _listeners:
                listener(file, None if is_written else digest)


def _audit(event: str, arguments: tuple) -> None:
    if event != "open" or not _listeners or _is_ours.get() or isinstance(arguments[0], int):
        return
    if sys._getframe(1).f_globals.get("__name__") in _SHOW_SOURCE_LINES:
        return
    file, is_written = Path(os.fsdecode(arguments[0])), arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if file.parent.name != "__pycache__":
        report(file, bool(is_written))
    elif file.suffix == ".pyc" and not is_written and file.name.count(".") == 2:
        report(Path(importlib.util.source_from_cache(file)))


@cache
def _install() -> None:

    sys.addaudithook(_audit)


@contextmanager
def watched(listener: Listener) -> Iterator[None]:
    _install()
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
