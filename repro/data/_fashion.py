"""Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017) in its official IDX files."""

import gzip
import hashlib
import math
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from repro.data._download import _cache, fetch
from repro.errors import DataError

_URL = "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com"
_MD5 = {  # as published beside the files
    "train-images-idx3-ubyte": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
    "train-labels-idx1-ubyte": "25c81989df183df01b3e8a0aad5dffbe",
    "t10k-images-idx3-ubyte": "bef4ecab320f06d8554ea6380940ec79",
    "t10k-labels-idx1-ubyte": "bb300cfdad3c16e7a12a480ee83cd310",
}
_OFFICIAL = "14410854cf7a"  # the fingerprint of the unpacked files, as Debian ships them
_UNSIGNED_BYTES = 0x800


class FashionMnist(NamedTuple):
    """Images (n, 28, 28, 1) and labels (n,), as bytes.

    `official` says that they are the published ones. MNIST's digits have the same file names.
    """

    train_images: NDArray[np.uint8]
    train_labels: NDArray[np.uint8]
    test_images: NDArray[np.uint8]
    test_labels: NDArray[np.uint8]
    official: bool
    fingerprint: str


def _error(cause: str) -> DataError:
    return DataError(
        f"{cause} Fetch the four files from github.com/zalandoresearch/fashion-mnist, or install "
        "Debian's dataset-fashion-mnist, and give their folder as --fashion PATH."
    )


def _read(folder: Path, name: str) -> bytes:
    for file in folder / f"{name}.gz", folder / name:
        if file.is_file():
            try:
                return gzip.decompress(file.read_bytes()) if file.suffix else file.read_bytes()
            except (gzip.BadGzipFile, EOFError, zlib.error):
                raise _error(f"{file} is truncated, or is not a gzip file.") from None
    raise _error(f"{folder} has no {name}.gz.")


def _array(name: str, content: bytes) -> NDArray[np.uint8]:
    axes = 3 if "images" in name else 1
    start = 4 + 4 * axes
    kind, *shape = np.frombuffer(content[:start].ljust(start), ">u4").tolist()
    if kind != _UNSIGNED_BYTES + axes or len(content) != start + math.prod(shape):
        raise _error(f"{name} is truncated, or is not an IDX file.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape).copy()


def load_fashion_mnist(path: Path | str | None = None) -> FashionMnist:
    """Read Fashion-MNIST.

    Args:
        path: A folder with the four files, packed or not, such as Debian's
            /usr/share/datasets/fashion-mnist. By default they are downloaded to the user's cache.

    Returns:
        The 60,000 training and 10,000 test images, with their labels.

    Example:
        >>> from repro.data import load_fashion_mnist
        >>> from repro.errors import DataError
        >>> try:
        ...     found = load_fashion_mnist("my-fashion")  # without a path, it downloads
        ... except DataError as error:
        ...     print(error)
        my-fashion has no train-images-idx3-ubyte.gz. Fetch ...
    """
    folder = Path(path or _cache() / "fashion-mnist").expanduser()
    for name, md5 in () if path else _MD5.items():
        fetch("Fashion-MNIST", f"{_URL}/{name}.gz", f"md5:{md5}", folder / f"{name}.gz", _error)
    contents = [_read(folder, name) for name in _MD5]
    train, train_labels, test, test_labels = map(_array, _MD5, contents)
    for images, labels in (train, train_labels), (test, test_labels):
        if images.shape != (len(labels), 28, 28) or labels.max(initial=0) > 9:
            raise _error(
                f"{folder} does not hold one of ten labels for each image of 28 × 28 pixels."
            )
    fingerprint = hashlib.sha256(b"".join(contents)).hexdigest()[:12]
    return FashionMnist(
        train[..., None],
        train_labels,
        test[..., None],
        test_labels,
        fingerprint == _OFFICIAL,
        fingerprint,
    )
