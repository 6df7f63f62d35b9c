"""A hidden layer in blocks of neurons and rows, which never holds all n × m activations.

The backward pass computes each block's pre-activations anew, while they are in cache. It is plain
autodiff, so every transformation of JAX works on it.
"""

import math
from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from repro._core import compiler, cores, devices
from repro.networks._models.base import is_relu

_LEAST_NEURONS = 64  # fewer would make the matrix products inefficient
_ON_AN_ACCELERATOR = 2**26  # activations in a block; it wants all that it can hold
_IN_CACHE = 2**16
_AMONG_CORES = 2**19  # XLA shares each operation on so many among the cores
_MOST_PIECES = 8  # inputs times outputs; with more, the gates' product costs more than it saves
_ROWS_FOR_GATES = 256  # their loop runs along the rows
_FEW_COLUMNS = 16  # inputs plus outputs; up to here, a ReLU layer waits for memory


def _times(first: Array, second: Array) -> Array:
    # A CPU multiplies in full precision anyway, and asking for it turns its fastest products off.
    return jnp.matmul(first, second, precision="default" if devices.is_cpu() else "highest")


_preactivations = compiler.unfused(_times)  # it is slower with the activation fused into it


@compiler.unfused  # a loop that slices its own block of w is not vectorised
def _gates(x: Float[Array, "d n"], w: Float[Array, "d m"]) -> Float[Array, "m n"]:
    """1 where a ReLU is on, in one pass. A matrix product would store the pre-activations first."""
    z = reduce(jnp.add, (w[k][:, None] * x[k][None] for k in range(len(w))))
    return (z > 0).astype(z.dtype)


def _over_neurons(block: Callable[[Array, Array], Array], size: int, w: Array, a: Array) -> Array:
    whole, forgetful = w.shape[1] // size * size, jax.checkpoint(block, prevent_cse=False)
    cut = tuple(v[:, :whole].reshape(len(v), -1, size).swapaxes(0, 1) for v in (w, a))
    rest = forgetful(w[:, whole:], a[:, whole:])
    return jax.lax.scan(lambda total, own: (total + forgetful(*own), None), rest, cut)[0]


def _activated(
    activation: Callable[[Array], Array], size: int, w: Array, a: Array, x: Array
) -> Array:
    return _over_neurons(lambda w, a: _times(activation(_preactivations(x, w)), a.T), size, w, a)


def _gated(size: int, w: Array, a: Array, x: Array) -> Array:
    """Σ a·ReLU(w·x) as x·Σ a·w, over the neurons that are on. That halves the passes."""
    inputs = x.T

    def slopes(w: Array, a: Array) -> Array:
        pieces = jax.lax.collapse(a[:, None] * w[None], 0, 2)
        return _times(pieces, _gates(*jax.lax.stop_gradient((inputs, w))))

    summed = _over_neurons(slopes, size, w, a).reshape(len(a), *inputs.shape)
    return (summed * inputs[None]).sum(1).T


def _block_shape(rows: int, width: int, waits_for_memory: bool) -> tuple[int, int]:
    """The rows and neurons of a block. Its size decides whether XLA shares it among the cores."""
    is_large = rows * width >= 2**24  # below that, cutting the rows is not worth its compilation
    if not devices.is_cpu():
        numbers = _ON_AN_ACCELERATOR
    elif not (is_large and cores.can_share()):
        numbers = _IN_CACHE
    elif waits_for_memory and cores.share_slowly():
        numbers = compiler.UNSHARED_NUMBERS
    else:
        numbers = _AMONG_CORES
    parts = math.ceil(rows * _LEAST_NEURONS / numbers) if is_large else 1
    height = math.ceil(rows / parts)
    return height, max(_LEAST_NEURONS, numbers // height // 16 * 16)


def pays(rows: int, width: int) -> bool:
    block = _IN_CACHE if devices.is_cpu() else _ON_AN_ACCELERATOR
    return rows * width > 4 * block and width >= 2 * _LEAST_NEURONS


def layer(
    activation: Callable[[Array], Array],
    x: Float[Array, "n d"],
    w: Float[Array, "d m"],
    a: Float[Array, "outputs m"],
) -> Float[Array, "n outputs"]:
    """σ(x·w)·aᵀ. A bias is a row of w, beside a constant column of x."""
    is_light = devices.is_cpu() and is_relu(activation) and len(w) + len(a) <= _FEW_COLUMNS
    is_gated = is_light and len(w) * len(a) <= _MOST_PIECES and len(x) >= _ROWS_FOR_GATES
    waits_for_memory = is_light and not (is_gated and compiler.SHARES_ALL_ARITHMETIC)
    height, size = _block_shape(len(x), w.shape[1], waits_for_memory)
    of_rows = partial(_gated if is_gated else partial(_activated, activation), size, w, a)
    if height == len(x):
        return of_rows(x)
    # The last row fills up, since an activation may have no derivative at 0.
    parts = jnp.pad(x, ((0, -len(x) % height), (0, 0)), "edge").reshape(-1, height, len(w))
    return jax.lax.map(of_rows, parts).reshape(-1, len(a))[: len(x)]
