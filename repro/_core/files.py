"""Files that are never seen half-written, and locks that a killed process does not keep."""

import glob
import itertools
import logging
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from repro.errors import InputError

_ABANDONED_AFTER = 600  # seconds in which nothing was written to a half-written file
_LEASE = 30  # seconds for which the lock of a process on another machine outlives it


def remove_abandoned(folder: Path, age: float = _ABANDONED_AFTER, stem: str = "") -> None:
    """Delete what killed processes have left half-written, of files whose name begins so."""
    for file in folder.glob(f".{glob.escape(stem)}*.{'[0-9a-f]' * 32}.partial"):
        with suppress(OSError):  # another process was faster, or it is another user's
            if time.time() - file.stat().st_mtime >= age:
                file.unlink()


@contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `target` only once it is written whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(target.parent)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def numbered(first: Path) -> Iterator[Path]:
    """It, and then the places beside it: NAME-2, NAME-3, …"""
    yield first
    yield from (Path(f"{first}-{number}") for number in itertools.count(2))


def not_ours(file: Path) -> InputError:
    return InputError(
        f"{file} holds something else, so it was left alone. Move it away, or use another --out."
    )


def may_write(page: Path, opening: str) -> bool:
    """Whether the page is absent, or begins as the caller's own pages do."""
    return not page.exists() or page.read_text("utf-8", "replace").startswith(opening)


def require_ours(page: Path, opening: str) -> None:
    if not may_write(page, opening):
        raise not_ours(page)


def write_page(page: Path, text: str, opening: str) -> None:
    require_ours(page, opening)
    with replacing(page) as file:
        file.write(text.encode(errors="replace"))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock of `path`. It is a lease, since cluster file systems may have no flock."""
    from filelock import SoftFileLease, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    lease = SoftFileLease(f"{path}.lease", lease_duration=_LEASE)
    try:
        lease.acquire(timeout=2)
    except Timeout:
        logging.getLogger("repro").warning(
            "Waiting for the process that holds %s. If it was killed, that takes %d s.",
            lease.lock_file,
            _LEASE,
        )
        lease.acquire()
    try:
        yield
    finally:
        lease.release()
