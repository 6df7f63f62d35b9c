"""Digests of files and folders, and which files are the user's own."""

import hashlib
import os
import sysconfig
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import repro
from repro._core import progress

_LIBRARIES = Path(sysconfig.get_path("stdlib")).resolve(), Path(repro.__file__).resolve().parent
_COARSEST_CLOCK = 3  # seconds; within them a file can change again and keep its time stamp


def is_installed(path: Path) -> bool:
    """Whether it belongs to Python, to an installed package, or to ours."""
    is_packaged = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return is_packaged or any(map(path.is_relative_to, _LIBRARIES))


def of_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


@lru_cache(2**16)
def _of_version(file: Path, *stamp: float) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()[:16]


def of_file(file: Path) -> str | None:
    """None if there is no such file to read."""
    try:
        if not file.is_file():
            return None
        status = file.stat()
        stamp = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        is_settled = time.time() - max(status.st_mtime, status.st_ctime) > _COARSEST_CLOCK
        return (_of_version if is_settled else _of_version.__wrapped__)(file.absolute(), *stamp)
    except OSError:
        return None


def _files_in(folder: Path, visited: set[Path]) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith(".") or entry.name == "__pycache__":
            continue
        if not entry.is_dir():
            yield entry
        elif (target := entry.resolve()) not in visited:
            visited.add(target)
            yield from _files_in(entry, visited)


def of_folder(folder: Path, without: Path | None) -> str:
    """The names and contents of all files in it but hidden ones, and those of one subfolder."""
    files = _files_in(folder, {each.resolve() for each in (folder, without) if each})
    listed = [
        (file.relative_to(folder).as_posix(), of_file(file))
        for file in progress.track(files, "checksums")
    ]
    return of_bytes(repr(listed).encode())


def paths_in(setting: object) -> list[Path]:
    """The existing files and folders that it names."""
    items = setting if isinstance(setting, list | tuple) else [setting]
    texts = [os.fspath(each) for each in items if isinstance(each, str | os.PathLike)]
    # Unlike pathlib's methods, these take any text.
    return list(map(Path, filter(os.path.exists, map(os.path.expanduser, texts))))
