"""Results on disk: NAME.npz, .json, .png and .pdf, each replaced atomically.

The .npz is complete by itself: its zip comment holds the config, note and environment. So a
crash between two replacements cannot pair one run's arrays with another's settings.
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
from typing import IO

import numpy as np

from repro.errors import DataError
from repro.runs import _registry
from repro.runs._result import Result
from repro.runs._style import style

FORMAT = 1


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


def _header(result: Result) -> dict[str, object]:
    return {
        "format": FORMAT,
        "config": result.config.stored(),
        "note": result.note,
        "environment": result.environment,
    }


def save_arrays(result: Result, target: Path) -> None:
    with replacing(target) as file:
        np.savez_compressed(file, allow_pickle=False, **result)
        with zipfile.ZipFile(file, "a") as archive:
            archive.comment = json.dumps(_header(result)).encode()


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


def load_arrays(name: str, source: Path) -> Result:
    again = f"Make it with `python -m repro run {name}`."
    config_type = _registry.module(name).Config
    try:
        with np.load(source, allow_pickle=False) as archive:
            header = json.loads(archive.zip.comment)
            arrays = dict(archive)
    except FileNotFoundError:
        raise DataError(f"{source} does not exist. {again}") from None
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise DataError(f"{source} is damaged. {again}") from None
    if header["format"] != FORMAT:
        raise DataError(f"{source} has format {header['format']}, of a later release. Upgrade.")
    result = Result(config_type.restored(header["config"]), arrays, header["note"])
    result.name, result.environment = name, header["environment"]
    return result


def load(name: str, out: Path | str = "figures") -> Result:
    """Read the stored result of a figure.

    Args:
        name: The figure.
        out: The folder of the results.

    Returns:
        The result, from which the picture and the claims can be made again.

    Example:
        >>> load("lai.fig1", "no-such-folder")
        Traceback (most recent call last):
        repro.errors.DataError: ... does not exist. Make it with `python -m repro run lai.fig1`.
    """
    return load_arrays(name, path(out, name, ".npz"))
