"""Files fetched once into the user's cache folder, and checked against their published MD5."""

from collections.abc import Callable
from pathlib import Path

import pooch

from repro.errors import DataError

_RETRIES = 3


def cache() -> Path:
    return Path(pooch.os_cache("repro"))


def fetch(name: str, url: str, md5: str, target: Path, error: Callable[[str], DataError]) -> Path:
    """The file `target` of the data set `name`. `error` adds the remedy to a cause."""
    files = pooch.Pooch(
        target.parent, "", {target.name: f"md5:{md5}"}, {target.name: url}, _RETRIES
    )
    try:
        return Path(files.fetch(target.name, downloader=pooch.HTTPDownloader(True, timeout=20)))
    except ValueError:
        raise error(f"The download of {name} has the wrong checksum.") from None
    except OSError as cause:
        raise error(f"{name} could not be downloaded ({type(cause).__name__}).") from None
