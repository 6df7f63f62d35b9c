"""CIFAR-10N: the labels that people gave to CIFAR-10's training images.

Wei, Zhu, Cheng, Liu, Niu and Liu (2022) collected them, and publish them under CC BY-NC 4.0.
"""

import hashlib
import io
import pickle
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from repro.data._cifar import Cifar10, load_cifar10
from repro.data._download import _cache, fetch
from repro.errors import DataError

_FILE = "CIFAR-10_human.pt"
_URL = f"https://github.com/UCSC-REAL/cifar-10-100n/raw/main/data/{_FILE}"
_SHA256 = "873e69c39cb9b5e97fb6bae2d60bb59b38a5cbc31d2b868f7903dcb2b9dd2310"


class Cifar10N(NamedTuple):
    """Labels (50,000,) for the training images of CIFAR-10. Three people labelled each image.

    Attributes:
        clean: CIFAR-10's own labels.
        worst: A wrong one of the three, where there is one. 40.2% of these are wrong.
        aggregate: The majority of the three. 9.0% of these are wrong.
        single: The three labels, (3, 50,000).
    """

    clean: NDArray[np.int64]
    worst: NDArray[np.int64]
    aggregate: NDArray[np.int64]
    single: NDArray[np.int64]


def _error(cause: str) -> DataError:
    return DataError(f"{cause} Fetch {_URL} and put it in {_cache()}, or give its path.")


def load_cifar10n(
    path: Path | str | None = None, images: Cifar10 | Path | str | None = None
) -> Cifar10N:
    """Read the labels of CIFAR-10N, which may be used for non-commercial purposes only.

    Args:
        path: The file CIFAR-10_human.pt, or its folder. By default it is downloaded to the user's
            cache. It is a pickle, so it is opened only if it has the known SHA-256.
        images: What `load_cifar10` returned, or its path. The labels go by position, so the order
            of these images is checked.

    Returns:
        The sets of labels.

    Example:
        >>> from repro.data import load_cifar10n
        >>> from repro.errors import DataError
        >>> try:
        ...     found = load_cifar10n("my-labels.pt")  # without a path, it downloads
        ... except DataError as error:
        ...     print(error)
        my-labels.pt does not exist. Fetch ...
    """
    path = path or fetch("CIFAR-10N", _URL, f"sha256:{_SHA256}", _cache() / _FILE, _error)
    source = Path(path).expanduser()
    source = source / _FILE if source.is_dir() else source
    if not source.is_file():
        raise _error(f"{source} does not exist.")
    content = source.read_bytes()
    if hashlib.sha256(content).hexdigest() != _SHA256:
        raise _error(f"{source} does not have the SHA-256 of CIFAR-10N, so it was not opened.")
    sets = pickle.loads(zipfile.ZipFile(io.BytesIO(content)).read("archive/data.pkl"))
    own = (images if isinstance(images, Cifar10) else load_cifar10(images)).train_labels
    if not np.array_equal(own, sets["clean_label"]):
        raise DataError(
            "These images of CIFAR-10 are not in the official order, so CIFAR-10N's labels would "
            "belong to other images. Use the official archive."
        )
    single = np.stack([sets[f"random_label{person}"] for person in (1, 2, 3)])
    labels = sets["clean_label"], sets["worse_label"], sets["aggre_label"], single
    return Cifar10N(*(np.asarray(each, np.int64) for each in labels))
