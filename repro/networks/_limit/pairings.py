"""Which places of two examples a covariance is kept for.

It is an array (places, partners, n1, n2), or broadcasts to one. What belongs to one example is an
array (…, places, n).
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

_FEW_CHANNELS = 8  # whose products are summed without a matrix product


class Axis(NamedTuple):
    """What a convolution does along one axis of its input."""

    size: int
    taps: int = 1
    stride: int = 1
    padding: tuple[int, int] = (0, 0)
    dilation: int = 1
    input_dilation: int = 1

    @property
    def results(self) -> int:
        length = (self.size - 1) * self.input_dilation + 1 + sum(self.padding)
        return (length - (self.taps - 1) * self.dilation - 1) // self.stride + 1

    @property
    def is_shift(self) -> bool:
        return self.stride == self.input_dilation == 1 and self.results == self.size

    def tapped(self, array: Array, along: Sequence[int]) -> list[Array]:
        """What each tap sees, moving along these axes of the array together."""
        edges = [(0, 0, 0)] * array.ndim
        for axis in along:
            edges[axis] = (*self.padding, self.input_dilation - 1)
        padded, seen = jax.lax.pad(array, jnp.zeros((), array.dtype), edges), []
        for first in range(0, self.taps * self.dilation, self.dilation):
            last, own = first + (self.results - 1) * self.stride, padded
            for axis in along:
                own = jax.lax.slice_in_dim(own, first, last + 1, self.stride, axis)
            seen.append(own)
        return seen


def taken(array: Array, places: np.ndarray, axis: int = 0) -> Array:
    """The entries at these places, and 0 for the place −1."""
    found = jnp.take(array, places.clip(0), axis, mode="clip")
    shape = (1,) * axis + places.shape + (1,) * (array.ndim - axis - 1)
    return found if (places >= 0).all() else jnp.where((places >= 0).reshape(shape), found, 0)


def pooled(array: Array, pools: np.ndarray, axis: int = 0) -> Array:
    """The sums over the places in each row of `pools`."""
    if len(pools) > pools.shape[1]:
        return taken(array, pools, axis).sum(axis + 1)
    matrix = np.zeros((len(pools), array.shape[axis] + 1), array.dtype)
    np.add.at(matrix, (np.arange(len(pools))[:, None], pools), 1)
    return jnp.moveaxis(jnp.tensordot(matrix[:, :-1], array, (1, axis)), 0, axis)


class EqualPlaces:
    """Each place with itself, which is all that a network without pooling needs."""

    def left(self, own: Array) -> Array:
        return own[..., :, None, :, None]

    def right(self, own: Array) -> Array:
        return own[..., :, None, None, :]

    def partners(self, places: int) -> int:
        return 1

    def inner(self, first: Array, second: Array) -> Array:
        """The inner products over the channels of two arrays (channels, places, n)."""
        if len(first) <= _FEW_CHANNELS:
            return sum(map(jnp.multiply, self.left(first), self.right(second)))  # type: ignore[return-value]
        return self._by_matrices(first, second)

    def _by_matrices(self, first: Array, second: Array) -> Array:
        return jnp.einsum("cpi,cpj->pij", first, second)[:, None]

    def gathered(self, array: Array, maps: np.ndarray, counts: np.ndarray) -> Array:
        """Σ_t counts_t·array[maps_t(p), maps_t(p')]."""
        return jnp.tensordot(counts.astype(array.dtype), taken(array, maps), 1)

    def convolved(self, array: Array, axes: Sequence[Axis]) -> Array:
        """The sum over the taps, one axis after the other."""
        grid = array.reshape(*(each.size for each in axes), *array.shape[1:])
        for index, axis in enumerate(axes):
            grid = sum(axis.tapped(grid, [index]))  # type: ignore[assignment]
        return grid.reshape(-1, *array.shape[1:])


class AllPlaces(EqualPlaces):
    """Each place with every other."""

    def right(self, own: Array) -> Array:
        return own[..., None, :, None, :]

    def partners(self, places: int) -> int:
        return places

    def _by_matrices(self, first: Array, second: Array) -> Array:
        return jnp.einsum("cpi,cqj->pqij", first, second)

    def gathered(self, array: Array, maps: np.ndarray, counts: np.ndarray) -> Array:
        rows, columns = maps[:, :, None], maps[:, None, :]
        flat = np.where((rows < 0) | (columns < 0), -1, rows * len(array) + columns)
        return super().gathered(array.reshape(-1, *array.shape[2:]), flat, counts)

    def convolved(self, array: Array, axes: Sequence[Axis]) -> Array:
        sizes, results = [each.size for each in axes], math.prod(each.results for each in axes)
        grid = array.reshape(*sizes, *sizes, *array.shape[2:])
        for index, axis in enumerate(axes):
            grid = sum(axis.tapped(grid, [index, len(axes) + index]))  # type: ignore[assignment]
        return grid.reshape(results, results, *array.shape[2:])


class Slab(EqualPlaces):
    """Each pixel with all those that lie `rows` further down, cyclically.

    A convolution of stride 1 couples (p, p') only to (p + δ, p' + δ). So a slab goes through all
    layers by itself, and stays in the L2 cache. Partner k lies k columns to the right.
    """

    def __init__(self, grid: tuple[int, ...], rows: Array) -> None:
        self.grid, self.rows = grid, rows

    @staticmethod
    def _partners(size: int) -> np.ndarray:
        return np.add.outer(np.arange(size), np.arange(size)) % size

    @classmethod
    def prepared(cls, grid: tuple[int, ...], own: Array) -> Array:
        """What the right example has, in the form from which every slab is a slice."""
        image = own.reshape(*own.shape[:-2], *grid, -1)[..., cls._partners(grid[1]), :]
        return jnp.concatenate([image, image], -4)

    def right(self, own: Array) -> Array:
        rows = jax.lax.dynamic_slice_in_dim(own, self.rows, self.grid[0], own.ndim - 4)
        return rows.reshape(*own.shape[:-4], -1, self.grid[1], 1, own.shape[-1])

    def partners(self, places: int) -> int:
        return self.grid[1]

    def _by_matrices(self, first: Array, second: Array) -> Array:
        return (self.left(first) * self.right(second)).sum(0)

    def convolved(self, array: Array, axes: Sequence[Axis]) -> Array:
        (height, width), grid = self.grid, array.reshape(*self.grid, *array.shape[1:])
        rows = (jnp.arange(height, dtype=self.rows.dtype) + self.rows) % height
        partners: tuple[Any, ...] = rows[:, None, None], self._partners(width)[None]
        for index, (axis, partner) in enumerate(zip(axes, partners, strict=True)):
            seen = []
            for tap, own in enumerate(axis.tapped(grid, [index])):
                # A tap must not reach across the seam of the right image either.
                moved = partner[..., None, None] + (shift := tap * axis.dilation - axis.padding[0])
                seen.append(jnp.where((moved >= 0) & (moved < axis.size), own, 0) if shift else own)
            grid = sum(seen)  # type: ignore[assignment]
        return grid.reshape(array.shape)

    @staticmethod
    def joined(grid: tuple[int, ...], slabs: Array) -> Array:
        """All slabs, as the array of `AllPlaces`."""
        places = jnp.arange(slabs.shape[1], dtype=jnp.int32)
        rows, columns = (own[None] - own[:, None] for own in jnp.divmod(places, grid[1]))
        return slabs[rows % grid[0], places[:, None], columns % grid[1]]
