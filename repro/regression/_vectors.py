"""Where an iterative solver keeps its long vectors.

On a CPU they are NumPy's, whose small steps cost less than JAX's. On accelerators they are JAX's,
split by rows among the devices. The solvers are written once, against `namespace`.
"""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from repro._core import devices

Vectors: TypeAlias = Any  # the columns of an array of either kind


def namespace(vectors: Vectors) -> ModuleType:
    return vectors.__array_namespace__()


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(Mesh(np.array(devices.in_use()), ("rows",)), PartitionSpec(*axes))


def placed(rows: Vectors) -> Vectors:
    """A matrix where the solver works. Rows of zeros give all devices equal shares."""
    if not devices.float64_is_accelerated():
        return rows
    padding = (0, -len(rows) % len(devices.in_use())), (0, 0)
    return jax.device_put(namespace(rows).pad(rows, padding), _sharding("rows"))


def everywhere(small: np.ndarray) -> Vectors:
    """An array without a row for each point, of which every device has a copy."""
    return jax.device_put(small, _sharding()) if devices.float64_is_accelerated() else small


def real_map(linear: Callable[[Vectors], Vectors], columns: Vectors) -> Vectors:
    """A real linear map of columns that may be complex, as twice as many real ones."""
    if columns.dtype.kind != "c":
        return linear(columns)
    xp = namespace(columns)
    real, imaginary = xp.split(linear(xp.hstack([columns.real, columns.imag])), 2, axis=1)
    return real + 1j * imaginary


def orthonormal(block: Vectors, basis: Vectors) -> Vectors:
    """Orthonormal columns that extend `basis`. Twice is enough, even where `block` lacks rank."""
    for _ in range(2):
        block = placed(namespace(block).linalg.qr(block - basis @ (block.T @ basis).T)[0])
    return block


@partial(jax.jit, donate_argnums=0)
def _overwritten(matrix: jax.Array, block: jax.Array, start: int) -> jax.Array:
    return jax.lax.dynamic_update_slice_in_dim(matrix, block, start, 1)


class Columns:
    """A matrix that grows by columns, up to a fixed number."""

    def __init__(self, like: Vectors, most: int) -> None:
        self.count, shape = 0, (len(like), most)
        self._all: Vectors = (
            np.empty(shape, order="F")
            if isinstance(like, np.ndarray)
            else jax.numpy.zeros(shape, like.dtype, device=like.sharding)
        )

    @property
    def matrix(self) -> Vectors:
        """On a device, zeros stand for the columns to come, since each new shape is compiled."""
        return self._all[:, : self.count] if isinstance(self._all, np.ndarray) else self._all

    def append(self, block: Vectors) -> None:
        start, self.count = self.count, self.count + block.shape[1]
        if isinstance(self._all, np.ndarray):
            self._all[:, start : self.count] = block
        else:
            self._all = _overwritten(self._all, block, start)
