"""Results on disk: NAME.npz, .json, .png and .pdf, each replaced atomically.

The .npz is complete by itself: its zip comment holds the config, note and environment. So a
crash between two replacements cannot pair one run's arrays with another's settings. A header
too long for a comment makes the file format 2, which has it as a member of the archive.
"""

import dataclasses
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

import repro
from repro.errors import DataError, InputError
from repro.runs import _registry
from repro.runs._result import Result
from repro.runs._style import style

_LATEST_FORMAT = 2
_LONGEST_COMMENT = 2**16 - 1
_LONG_HEADER = "header.json"
_HEADER_TYPES = {"config": dict, "note": str, "environment": dict}


class AbsentError(DataError):
    """No result is stored there."""


class DamagedError(DataError):
    """What is stored there is no result of any release."""


def path(out: Path | str, name: str, suffix: str) -> Path:
    return Path(out, *name.split(".")).with_suffix(suffix)


@contextmanager
def replacing(target: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `target` only once it is written whole."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("w+b") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def require_ours(page: Path, opening: str) -> None:
    if page.exists() and not page.read_text("utf-8", "replace").startswith(opening):
        raise InputError(
            f"This command did not write {page}, so it was left alone. Use another --out."
        )


def write_page(page: Path, text: str, opening: str) -> None:
    """Write the page, but only over one that has the same opening."""
    require_ours(page, opening)
    with replacing(page) as file:
        file.write(text.encode(errors="replace"))


def _header(result: Result) -> dict[str, object]:
    content = {
        "config": result.config.stored(),
        "note": result.note,
        "environment": result.environment,
    }
    fits = len(json.dumps({"format": 1, **content})) <= _LONGEST_COMMENT
    return {"format": 1 if fits else 2, **content}


def save_arrays(result: Result, target: Path) -> None:
    header = _header(result)
    with replacing(target) as file:
        np.savez_compressed(file, allow_pickle=False, **result)
        with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
            if header["format"] == 2:
                archive.writestr(_LONG_HEADER, json.dumps(header))
                header = {"format": 2}
            archive.comment = json.dumps(header).encode()


def set_aside(name: str, out: Path) -> Path:
    """Move a figure's files into a new folder beside them, which is returned."""
    folder = path(out, name, f".unreadable-{uuid.uuid4().hex[:8]}")
    folder.mkdir()
    for suffix in (".npz", ".json", ".png", ".pdf"):
        if (file := path(out, name, suffix)).exists():
            file.rename(folder / file.name)
    return folder


def save_views(result: Result, out: Path | str) -> None:
    """Write what follows from the arrays: the claims and the picture."""
    record = {**_header(result), "claims": [dataclasses.asdict(c) for c in result.claims()]}
    with replacing(path(out, result.name, ".json")) as file:
        file.write(f"{json.dumps(record, indent=1, ensure_ascii=False)}\n".encode())
    picture = result.plot()
    with replacing(path(out, result.name, ".png")) as file:
        picture.savefig(file, format="png")
    with style():
        picture.set_layout_engine(None)  # the PDF keeps that layout, which is slow to find
    with replacing(path(out, result.name, ".pdf")) as file:
        picture.savefig(file, format="pdf", metadata={"CreationDate": None})


def _read(source: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with np.load(source, allow_pickle=False) as archive:
        header = json.loads(archive.zip.comment)
        if header["format"] > _LATEST_FORMAT:
            raise DataError(f"{source} has format {header['format']}, of a later release. Upgrade.")
        arrays = dict(archive)
    if header["format"] == 2:
        header = json.loads(arrays.pop(_LONG_HEADER))
    if not all(isinstance(header[key], kind) for key, kind in _HEADER_TYPES.items()):
        raise ValueError
    return header, arrays


def load_arrays(name: str, source: Path, remedy: str | None = None) -> Result:
    again = f"Make it with `python -m repro run {name}"
    config_type = _registry.module(name).Config
    try:
        header, arrays = _read(source)
    except FileNotFoundError:
        raise AbsentError(f"{source} does not exist. {again}`.") from None
    except PermissionError:
        raise DataError(f"{source} may not be read. Ask its owner for permission.") from None
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error):
        raise DamagedError(f"{source} is damaged. {remedy or again + ' --force`.'}") from None
    result = Result(config_type.restored(header["config"]), arrays, header["note"])
    result.name, result.environment = name, header["environment"]
    return result


def shipped() -> Path:
    """The results that come with the package: inside it once installed, or else in the checkout."""
    package = Path(repro.__file__).parent
    return package / "_stored" if (package / "_stored").exists() else package.parent / "figures"


def load(name: str, out: Path | str | None = None) -> Result:
    """Read the stored result of a figure.

    Args:
        name: The figure.
        out: The folder of the results. By default it is `figures` if that holds this one. If not,
            the result is the one that comes with the package.

    Returns:
        The result, from which the picture and the claims can be made again.

    Example:
        >>> load("lai.fig1", "no-such-folder")
        Traceback (most recent call last):
        repro...Error: ... does not exist. Make it with `python -m repro run lai.fig1`.
    """
    if out is None:
        is_own = (
            path("figures", name, ".npz").exists() or not path(shipped(), name, ".npz").exists()
        )
        out = "figures" if is_own else shipped()
    return load_arrays(name, path(out, name, ".npz"))
