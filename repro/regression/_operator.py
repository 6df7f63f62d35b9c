"""The Gram matrix as the iterative solvers see it: something to multiply by."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy.linalg.blas import dsymm

from repro._core import devices, memory, precision
from repro._core.types import Floats
from repro.kernels import Kernel
from repro.regression import _gram, _kept
from repro.regression._products import FusedProduct
from repro.regression._stored import StoredProduct
from repro.regression._vectors import Vectors, placed

_LARGEST_STORED_BYTES = 8e9


def is_stored(n: int) -> bool:
    """Whether to keep the upper half of a matrix. An accelerator makes it anew in less time."""
    is_alone = jax.process_count() == 1 and len(devices.in_use()) == 1
    has_room = 4 * n**2 <= min(_LARGEST_STORED_BYTES, memory.available_bytes() / 2)
    return has_room and is_alone and not devices.float64_is_accelerated()


class Operator:
    """W^½ K W^½ for the weights W. It takes and gives vectors that are `placed`."""

    @precision.float64()
    def __init__(self, kernel: Kernel, x: Floats, root_counts: Floats) -> None:
        self.is_stored, self._scale = is_stored(len(x)), placed(root_counts)
        self._multiply: Callable[[Any], Any]
        if _kept.has_room(kernel, x):  # its tiles may be tiny, and no device makes it anew in time
            matrix, self.is_stored = _gram.upper_gram(kernel, x, np.ones(len(x))), True
            self._multiply = lambda vectors: dsymm(1.0, matrix.T, np.asarray(vectors), lower=True)
            self.largest_entry = float(matrix.diagonal().max())
        elif self.is_stored:
            self._multiply = stored = StoredProduct(kernel, x)
            self.largest_entry = stored.largest_entry
        else:
            self._multiply = FusedProduct(kernel, x)
            self.largest_entry = float(_gram.gram_diagonal(kernel, x).max())

    def __matmul__(self, vectors: Vectors) -> Vectors:
        vectors = self._scale * vectors
        if not isinstance(vectors, np.ndarray):
            return self._scale * _gram.require_finite(placed(self._multiply(vectors)))
        image, used = np.zeros(vectors.shape), vectors.any(0)  # CG leaves finished columns at 0
        if used.any():
            image[:, used] = _gram.require_finite(self._multiply(vectors[:, used]))
        return self._scale * image
