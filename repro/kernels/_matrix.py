"""A kernel's Gram matrix, in tiles that stay in cache. Of K(x, x), half are mirror images."""

import math
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from repro._core import compiler, devices, threads
from repro._core.pytree import is_traced
from repro._core.types import PyTree
from repro.errors import InputError

Points: TypeAlias = Float[Array, "n d"]
Gram: TypeAlias = Float[Array, "n1 n2"]

_TILE = 400
_SHARED_FROM = 2**22  # entries
_ALIGNMENT = 64  # bytes; JAX takes over such an array without a copy


def _evaluated(kernel: PyTree, x1: Points, x2: Points) -> Gram:
    if x1.ndim > 2 and not kernel.takes_images():
        x1, x2 = (x.reshape(len(x), math.prod(x.shape[1:])) for x in (x1, x2))
    values = kernel.evaluate(x1, x2)
    if (shape := getattr(values, "shape", None)) != (len(x1), len(x2)):
        raise InputError(
            f"{type(kernel).__name__}.evaluate must return an array (n1, n2), with a value for "
            f"each pair of points. For n1 = {len(x1)} and n2 = {len(x2)} it gave the shape {shape}."
        )
    return values


def _cut(length: int, longest: int) -> tuple[int, range]:
    """The size and starts of equal pieces. A dynamic slice moves the last one back to fit."""
    size = math.ceil(length / math.ceil(length / longest))
    return size, range(0, length, size)


@jax.jit
@jax.default_matmul_precision("highest")
def _in_one_loop(kernel: PyTree, x1: Points, x2: Points | None = None) -> Gram:
    symmetric, x2 = x2 is None, x1 if x2 is None else x2
    most = kernel.most_rows(x1.shape[1:])
    if len(x1) * len(x2) <= 4 * _TILE**2 and (
        max(len(x1), len(x2)) <= most or not x1.size * x2.size
    ):
        return _evaluated(kernel, x1, x2)
    height, rows = _cut(len(x1), min(most, max(_TILE, _TILE**2 // len(x2))))
    width, columns = _cut(len(x2), min(most, max(_TILE, _TILE**2 // len(x1))))

    def fill(matrix: Gram, corner: Array) -> tuple[Gram, None]:
        row, column = corner
        first = jax.lax.dynamic_slice_in_dim(x1, row, height)
        second = jax.lax.dynamic_slice_in_dim(x2, column, width)
        matrix = jax.lax.dynamic_update_slice(
            matrix, _evaluated(kernel, first, second), (row, column)
        )
        if symmetric:  # read the tile back, or XLA computes it once more
            tile = jax.lax.dynamic_slice(matrix, (row, column), (height, width))
            matrix = jax.lax.dynamic_update_slice(matrix, tile.T, (column, row))
        return matrix, None

    corners = jnp.array([(i, j) for i in rows for j in columns if i <= j or not symmetric])
    return jax.lax.scan(fill, jnp.zeros((len(x1), len(x2)), x1.dtype), corners)[0]


_tile = jax.jit(
    jax.default_matmul_precision("highest")(_evaluated), compiler_options=compiler.FOR_TILES
)


def _by_threads(kernel: PyTree, x1: Points, x2: Points | None) -> Gram:
    """Each core fills tiles of its own. XLA's loop would share every tile among them."""
    first, second = np.asarray(x1), np.asarray(x1 if x2 is None else x2)
    most = min(_TILE, kernel.most_rows(first.shape[1:]))
    (height, rows), (width, columns) = _cut(len(first), most), _cut(len(second), most)
    size = len(first) * len(second) * first.itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    matrix = room[start : start + size].view(first.dtype).reshape(len(first), len(second))
    corners = [(i, j) for i in rows for j in columns if i <= j or x2 is not None]

    def fill(index: int) -> None:
        i, j = corners[index]
        # The last tiles are moved back to fit, and only their new part is kept.
        up, left = min(i, len(first) - height), min(j, len(second) - width)
        whole = _tile(kernel, first[up : up + height], second[left : left + width])
        tile = np.asarray(whole)[i - up :, j - left :]
        matrix[i : i + height, j : j + width] = tile
        if x2 is None and i != j:
            matrix[j : j + width, i : i + height] = tile.T

    threads.for_each(fill, range(len(corners)), "kernel")
    return jax.device_put(matrix)


def _is_concrete(kernel: PyTree, x1: Points, x2: Points | None) -> bool:
    """Whether no transformation of JAX sees the call, not even through a closure of the kernel."""
    # A slice is traced inside any compiled function, even if its array is not.
    if is_traced((kernel, x1, x2, row := x1[:1])):
        return False
    return not is_traced(jax.make_jaxpr(lambda x: _evaluated(kernel, x, x))(row).consts)


def gram(kernel: PyTree, x1: Points, x2: Points | None = None) -> Gram:
    sides = len(x1), len(x1 if x2 is None else x2)
    is_large = math.prod(sides) >= _SHARED_FROM and min(sides) >= _TILE
    if is_large and devices.is_cpu() and _is_concrete(kernel, x1, x2):
        return _by_threads(kernel, x1, x2)
    return _in_one_loop(kernel, x1, x2)
