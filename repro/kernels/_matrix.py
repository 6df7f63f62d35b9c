"""A kernel's Gram matrix as one array."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core import devices
from repro._core.pytree import is_traced
from repro._core.types import PyTree
from repro.kernels._tiles import (
    ON_AN_ACCELERATOR,
    Gram,
    Points,
    _each_tile,
    _evaluated,
    _even_cut,
    _is_costly,
)

_TILE = 400  # rows of a square one, in a traced loop on a CPU
_SHARED_FROM = 2**22  # entries
_ALIGNMENT = 64  # bytes; JAX takes over such an array without a copy


@jax.jit
@jax.default_matmul_precision("highest")
def _in_one_loop(kernel: PyTree, x1: Points, x2: Points | None = None) -> Gram:
    symmetric, x2 = x2 is None, x1 if x2 is None else x2
    most = kernel.most_rows(x1.shape[1:])
    side = _TILE if devices.is_cpu() else ON_AN_ACCELERATOR
    is_small = len(x1) * len(x2) <= max(4 * _TILE**2, side**2) and max(len(x1), len(x2)) <= most
    if is_small or not x1.size * x2.size:
        return _evaluated(kernel, x1, x2)
    first = _even_cut(len(x1), min(most, max(side, side**2 // len(x2))))
    second = _even_cut(len(x2), min(most, max(side, side**2 // len(x1))))

    def fill(matrix: Gram, corner: Array) -> tuple[Gram, None]:
        # A dynamic slice moves the last tile back to fit.
        row, column = corner[0] * first.size, corner[1] * second.size
        rows = jax.lax.dynamic_slice_in_dim(x1, row, first.size)
        columns = jax.lax.dynamic_slice_in_dim(x2, column, second.size)
        matrix = jax.lax.dynamic_update_slice(
            matrix, _evaluated(kernel, rows, columns), (row, column)
        )
        if symmetric:  # read the tile back, or XLA computes it once more
            tile = jax.lax.dynamic_slice(matrix, (row, column), (first.size, second.size))
            matrix = jax.lax.dynamic_update_slice(matrix, tile.T, (column, row))
        return matrix, None

    corners = jnp.array(first.pairs(None if symmetric else second))
    return jax.lax.scan(fill, jnp.zeros((len(x1), len(x2)), x1.dtype), corners)[0]


def _from_the_host(kernel: PyTree, x1: Points, x2: Points | None) -> Gram:
    """Each core fills tiles of its own. XLA's loop would share every tile among them."""
    shape = len(x1), len(x1 if x2 is None else x2)
    size = math.prod(shape) * x1.itemsize
    room = np.empty(size + _ALIGNMENT, np.uint8)
    start = -room.ctypes.data % _ALIGNMENT
    matrix = room[start : start + size].view(x1.dtype).reshape(shape)

    def fill(rows: slice, columns: slice, tile: np.ndarray) -> None:
        matrix[rows, columns] = tile
        if x2 is None and rows != columns:
            matrix[columns, rows] = tile.T

    _each_tile(kernel, np.asarray(x1), None if x2 is None else np.asarray(x2), fill)
    return jax.device_put(matrix)


def _is_concrete(kernel: PyTree, x1: Points, x2: Points | None) -> bool:
    """Whether no transformation of JAX sees the call, not even through a closure of the kernel."""
    # A slice is traced inside any compiled function, even if its array is not.
    if is_traced((kernel, x1, x2, row := x1[:1])):
        return False
    return not is_traced(jax.make_jaxpr(lambda x: _in_one_loop(kernel, x))(row).consts)


def gram(kernel: PyTree, x1: Points, x2: Points | None = None) -> Gram:
    sides = len(x1), len(x1 if x2 is None else x2)
    is_large = math.prod(sides) >= _SHARED_FROM and min(sides) >= _TILE and devices.is_cpu()
    is_long = _is_costly(kernel, x1.shape[1:]) and max(sides) > kernel.most_rows(x1.shape[1:])
    if (is_large or is_long) and _is_concrete(kernel, x1, x2):
        return _from_the_host(kernel, x1, x2)
    return _in_one_loop(kernel, x1, x2)
