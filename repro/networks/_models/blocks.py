"""A hidden layer in blocks of neurons and rows, which never holds all n × m activations.

The backward pass computes each block's pre-activations anew, while they are in cache. It is plain
autodiff, so every transformation of JAX works on it.
"""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from repro.networks._plan import plan

_LEAST_NEURONS = 64  # fewer would make the matrix products inefficient
_LONG = 2**24  # activations; below that, cutting the rows is not worth its compilation


def _times(first: Array, second: Array) -> Array:
    return jnp.matmul(first, second, precision=plan().precision)


def _over_neurons(block: Callable[[Array, Array], Array], size: int, w: Array, a: Array) -> Array:
    whole, forgetful = w.shape[1] // size * size, jax.checkpoint(block, prevent_cse=False)
    cut = tuple(v[:, :whole].reshape(len(v), -1, size).swapaxes(0, 1) for v in (w, a))
    rest = forgetful(w[:, whole:], a[:, whole:])
    return jax.lax.scan(lambda total, own: (total + forgetful(*own), None), rest, cut)[0]


def _activated(
    activation: Callable[[Array], Array], size: int, w: Array, a: Array, x: Array
) -> Array:
    return _over_neurons(lambda w, a: _times(activation(_times(x, w)), a.T), size, w, a)


def _block_shape(rows: int, width: int) -> tuple[int, int]:
    """The rows and neurons of a block."""
    is_long = rows * width >= _LONG
    elements = plan().long_layer_block if is_long else plan().layer_block
    parts = math.ceil(rows * _LEAST_NEURONS / elements) if is_long else 1
    height = math.ceil(rows / parts)
    return height, max(_LEAST_NEURONS, elements // height // 16 * 16)


def pays(rows: int, width: int) -> bool:
    return rows * width > 4 * plan().layer_block and width >= 2 * _LEAST_NEURONS


def layer(
    activation: Callable[[Array], Array],
    x: Float[Array, "n d"],
    w: Float[Array, "d m"],
    a: Float[Array, "outputs m"],
) -> Float[Array, "n outputs"]:
    """σ(x·w)·aᵀ. A bias is a row of w, beside a constant column of x."""
    height, size = _block_shape(len(x), w.shape[1])
    of_rows = partial(_activated, activation, size, w, a)
    if height == len(x):
        return of_rows(x)
    # The last row fills up, since an activation may have no derivative at 0.
    parts = jnp.pad(x, ((0, -len(x) % height), (0, 0)), "edge").reshape(-1, height, len(w))
    return jax.lax.map(of_rows, parts).reshape(-1, len(a))[: len(x)]
