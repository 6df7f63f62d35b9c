"""CIFAR-10 (Krizhevsky, 2009) in its official binary layout."""

import hashlib
import tarfile
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from repro.data._download import _cache, fetch
from repro.errors import DataError

_ARCHIVE = "cifar-10-binary.tar.gz"
_URL = f"https://www.cs.toronto.edu/~kriz/{_ARCHIVE}"
_MD5 = "c32a1d4ab5d03f1284b67883e8d87530"  # as published beside the archive
_FOLDER = "cifar-10-batches-bin"
_FILES = {  # with the SHA-1 sums that MXNet's Gluon publishes for them
    "data_batch_1.bin": "aadd24acce27caa71bf4b10992e9e7b2d74c2540",
    "data_batch_2.bin": "c0ba65cce70568cd57b4e03e9ac8d2a5367c1795",
    "data_batch_3.bin": "1dd00a74ab1d17a6e7d73e185b69dbf31242f295",
    "data_batch_4.bin": "aab85764eb3584312d3c7f65fd2fd016e36a258e",
    "data_batch_5.bin": "26e2849e66a845b7f1e4614ae70f4889ae604628",
    "test_batch.bin": "67eb016db431130d61cd03c7ad570b013799c88c",
}
_RECORDS_PER_FILE = 10_000
_RECORD_BYTES = 1 + 3 * 32 * 32


class Cifar10(NamedTuple):
    """Images (n, 32, 32, 3) and labels (n,), as bytes.

    `official` says that all six files have their published checksums. `fingerprint`, the start of
    their joint SHA-256, tells other copies apart.
    """

    train_images: NDArray[np.uint8]
    train_labels: NDArray[np.uint8]
    test_images: NDArray[np.uint8]
    test_labels: NDArray[np.uint8]
    official: bool
    fingerprint: str


def _error(cause: str) -> DataError:
    return DataError(
        f"{cause} Fetch {_URL} (MD5 {_MD5}) and put it in {_cache()}, or give the archive or "
        "its unpacked folder as --data PATH."
    )


def _read_archive(path: Path) -> dict[str, bytes]:
    try:
        with tarfile.open(path) as archive:
            return {
                Path(member.name).name: file.read()
                for member in archive
                if Path(member.name).name in _FILES and (file := archive.extractfile(member))
            }
    except (tarfile.TarError, EOFError, OSError, zlib.error):
        raise _error(f"{path} is truncated, or is not a tar archive.") from None


def _read_folder(path: Path) -> dict[str, bytes]:
    folder = path / _FOLDER if (path / _FOLDER).is_dir() else path
    return {name: (folder / name).read_bytes() for name in _FILES if (folder / name).is_file()}


def _records(path: Path, files: dict[str, bytes]) -> NDArray[np.uint8]:
    size = _RECORDS_PER_FILE * _RECORD_BYTES
    for name in _FILES:
        if name not in files:
            raise _error(f"{path} has no {name}, so it is not the binary version of CIFAR-10.")
        if len(files[name]) != size:
            raise _error(f"{name} in {path} has {len(files[name]):,} bytes, not {size:,}.")
    joined = np.frombuffer(b"".join(files[name] for name in _FILES), np.uint8)
    records = joined.reshape(-1, _RECORD_BYTES)
    if np.bincount(records[:, 0]).tolist() != [len(records) // 10] * 10:
        raise _error(f"{path} does not hold ten classes of equal size, so it is not CIFAR-10.")
    return records


def load_cifar10(path: Path | str | None = None) -> Cifar10:
    """Read CIFAR-10 in its binary version.

    Args:
        path: The archive or its unpacked folder. By default it is downloaded to the user's cache.

    Returns:
        The 50,000 training and 10,000 test images, with their labels.

    Example:
        >>> from repro.data import load_cifar10
        >>> from repro.errors import DataError
        >>> try:
        ...     found = load_cifar10("my-cifar")  # without a path, it downloads
        ... except DataError as error:
        ...     print(error)
        my-cifar does not exist. Fetch ...
    """
    path = path or fetch("CIFAR-10", _URL, f"md5:{_MD5}", _cache() / _ARCHIVE, _error)
    source = Path(path).expanduser()
    if not source.exists():
        raise _error(f"{source} does not exist.")
    files = _read_folder(source) if source.is_dir() else _read_archive(source)
    records = _records(source, files)
    official = all(hashlib.sha1(files[name]).hexdigest() == sha1 for name, sha1 in _FILES.items())
    images, labels = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), records[:, 0]
    train, test = slice(-_RECORDS_PER_FILE), slice(-_RECORDS_PER_FILE, None)
    fingerprint = hashlib.sha256(records.data).hexdigest()[:12]
    return Cifar10(images[train], labels[train], images[test], labels[test], official, fingerprint)
