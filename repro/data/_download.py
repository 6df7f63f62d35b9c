"""Files fetched once into the user's cache folder, and checked against their checksum."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pooch
import requests

from repro._core import files, progress
from repro.errors import DataError

_RETRIES = 3


def _cache() -> Path:
    return Path(pooch.os_cache("repro"))


def _resume(begun: Path, url: str, whole: str, _: object) -> None:
    """A downloader for Pooch, which has none that goes on where an earlier try ended."""
    held = begun.stat().st_size if begun.exists() else 0
    headers = {"Range": f"bytes={held}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=20) as response:
        if response.status_code != requests.codes.range_not_satisfiable:  # all of it is here
            response.raise_for_status()
            held *= response.status_code == requests.codes.partial_content
            size = held + int(response.headers.get("Content-Length", 0))
            with (
                begun.open("ab" if held else "wb") as file,
                progress.bar(begun.stem, size, initial=held, unit="B", unit_scale=True) as bar,
            ):
                for chunk in response.iter_content(2**12):
                    bar.update(file.write(chunk))
    begun.replace(whole)


def fetch(
    name: str, url: str, checksum: str, target: Path, error: Callable[[str], DataError]
) -> Path:
    """The file `target` of the data set `name`, with a checksum such as "md5:c32…".

    `error` adds the remedy to a cause.
    """
    algorithm, digest = checksum.split(":")
    if target.exists() and pooch.file_hash(str(target), algorithm) == digest:
        return target  # without a lock, since its folder may be read-only
    source = pooch.Pooch(target.parent, "", {target.name: checksum}, {target.name: url}, _RETRIES)
    try:
        with files.locked(target):  # the other workers of a sweep wait, and then find it there
            return Path(
                source.fetch(target.name, downloader=partial(_resume, Path(f"{target}.begun")))
            )
    except OSError as cause:
        raise error(f"{name} could not be downloaded ({type(cause).__name__}).") from None
    except ValueError:  # Pooch's. Those of requests are OSErrors too.
        raise error(f"The download of {name} has the wrong checksum.") from None
