"""Products with a Gram matrix that is never formed, on all devices of all processes.

The rows are cut into blocks. Each pair of blocks is one compiled call, which makes a tile of the
matrix at a time and multiplies by it while it is in cache. Only vectors leave the devices.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from repro._core import cores, devices, precision, progress
from repro._core.types import Floats
from repro.kernels import Kernel, _evaluated

_BLOCK = 4_096  # rows; an accelerator takes a block as one tile
_TILE_ON_A_CPU = 128
# Each core works on tiles of its own, so XLA must not also share a tile among the cores.
_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


class _Block(NamedTuple):
    x: Float[Array, "tiles rows d"]
    vectors: Float[Array, "tiles rows k"]
    used: Array  # the tiles after these are padding


@partial(jax.jit, static_argnums=1, compiler_options=_CPU_OPTIONS)
@jax.default_matmul_precision("highest")
def _pair(
    kernel: Kernel,
    mirrored: bool,
    a: _Block,
    b: _Block,
    is_diagonal: Array,
    totals: tuple[Array, Array],
) -> tuple[Array, Array]:
    """The totals plus K(a, b)·b.vectors, and if `mirrored` plus K(b, a)·a.vectors."""

    def add(i: Array, j: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
        # The barrier keeps XLA from computing the tile once for each of the two products.
        tile = jax.lax.optimization_barrier(_evaluated(kernel, a.x[i], b.x[j]))
        own, other = totals
        if mirrored:
            other = other.at[j].add(~(is_diagonal & (i == j)) * (a.vectors[i].T @ tile).T)
        return own.at[i].add(tile @ b.vectors[j]), other

    def row(i: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
        return jax.lax.fori_loop(jnp.where(is_diagonal, i, 0), b.used, partial(add, i), totals)

    return jax.lax.fori_loop(0, a.used, row, totals)


def _blocks(x: Floats, vectors: Floats, tile: int, tiles: int) -> list[tuple]:
    # Filler points are real ones, on which the kernel is finite. Their vectors are 0.
    size = tile * tiles
    rows, padding = np.arange(len(x) + -len(x) % size) % len(x), ((0, -len(x) % size), (0, 0))
    points, columns = (
        a.reshape(-1, tiles, tile, a.shape[1]) for a in (x[rows], np.pad(vectors, padding))
    )
    used = [np.int32(min(tiles, -((start - len(x)) // tile))) for start in range(0, len(x), size)]
    return [_Block._make(block) for block in zip(points, columns, used, strict=True)]


def _share(
    kernel: Kernel, first: list, second: list | None, done: Callable[[], object],
    device: jax.Device, pairs: list[tuple[int, int]],
) -> Floats:  # fmt: skip
    """What these pairs of blocks add to the product."""
    with precision.float64(), jax.default_device(device):
        own, left, right = jax.device_put(
            (precision.cast(kernel, np.float64), first, second), device
        )
        zero = jnp.zeros_like(left[0].vectors)
        totals = [zero] * len(left)
        for i, j in pairs:
            other = totals[j] if second is None and i != j else zero
            is_diagonal = np.bool_(second is None and i == j)
            totals[i], other = _pair(
                own, second is None, left[i], (right or left)[j], is_diagonal, (totals[i], other)
            )
            if second is None:
                totals[j] = totals[j] + other if i == j else other
            totals[i].block_until_ready()
            done()
        return np.concatenate(jax.device_get(totals)).reshape(-1, zero.shape[-1])


def fused_product(kernel: Kernel, x1: Floats, x2: Floats | None, vectors: Floats) -> Floats:
    """K(x1, x2) @ vectors. Without x2 it is K(x1, x1), of which only half is computed.

    Under `jax.distributed` every process must make the same call, and each gets the whole result.
    """
    with precision.float64():
        lanes = devices.in_use()
    is_cpu = lanes[0].platform == "cpu"
    if is_cpu and len(lanes) == 1:
        lanes = lanes * len(cores.usable())
    tile = min(_TILE_ON_A_CPU if is_cpu else _BLOCK, kernel._most_rows(x1.shape[1:]))
    cut = partial(_blocks, tile=tile, tiles=min(32, _BLOCK // tile))
    first = cut(x1, vectors if x2 is None else np.zeros((len(x1), vectors.shape[1])))
    second = None if x2 is None else cut(x2, vectors)
    every = product(range(len(first)), range(len(second or first)))
    pairs = [(i, j) for i, j in every if second or i <= j][
        jax.process_index() :: jax.process_count()
    ]
    shares = [pairs[lane :: len(lanes)] for lane in range(max(1, min(len(lanes), len(pairs))))]
    with progress.bar("kernel", len(pairs)) as bar, ThreadPoolExecutor(len(shares)) as pool:
        total = sum(pool.map(partial(_share, kernel, first, second, bar.update), lanes, shares))
    return devices.summed_over_processes(np.asarray(total)[: len(x1)])
