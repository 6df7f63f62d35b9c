"""A hidden layer in blocks of neurons, which never holds all n × m activations.

The backward pass computes each block's pre-activations anew, while they are in cache. It is plain
autodiff, so every transformation of JAX works on it.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from repro._core import compiler, cores, devices

_LEAST_NEURONS = 64  # fewer would make the matrix products inefficient


def _times(first: Array, second: Array) -> Array:
    # A CPU multiplies in full precision anyway, and asking for it turns its fastest products off.
    return jnp.matmul(first, second, precision="default" if devices.is_cpu() else "highest")


_preactivations = compiler.unfused(_times)  # it is slower with the activation fused into it


def _numbers() -> int:
    """How many activations make a block. An accelerator wants all that it can hold."""
    return 2**16 if devices.is_cpu() else 2**26


def _block_size(rows: int, width: int) -> int:
    """A small block stays in one core's cache. XLA shares a large one among the cores."""
    is_shared = devices.is_cpu() and cores.can_share() and rows * width >= 2**24
    return max(_LEAST_NEURONS, (2**19 if is_shared else _numbers()) // rows // 16 * 16)


def pays(rows: int, width: int) -> bool:
    return rows * width > 4 * _numbers() and width >= 2 * _LEAST_NEURONS


def layer(
    activation: Callable[[Array], Array], x: Float[Array, "n d"], w: Float[Array, "d m"],
    a: Float[Array, "outputs m"],
) -> Float[Array, "n outputs"]:  # fmt: skip
    """σ(x·w)·aᵀ. A bias is a row of w, beside a constant column of x."""

    def block(w: Array, a: Array) -> Array:
        return _times(activation(_preactivations(x, w)), a.T)

    size = _block_size(len(x), w.shape[1])
    whole, forgetful = w.shape[1] // size * size, jax.checkpoint(block, prevent_cse=False)
    cut = tuple(v[:, :whole].reshape(len(v), -1, size).swapaxes(0, 1) for v in (w, a))
    rest = block(w[:, whole:], a[:, whole:])
    return jax.lax.scan(lambda total, own: (total + forgetful(*own), None), rest, cut)[0]
