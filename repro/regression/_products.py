"""Products with a Gram matrix that is never formed, on all devices of all processes.

The rows are cut into blocks. Each pair of blocks is one compiled call, which makes a tile of the
matrix at a time and multiplies by it while it is in cache. Only vectors pass between devices.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from repro._core import cores, devices, precision, progress, threads, xla
from repro._core.types import Floats
from repro.kernels import Kernel, _Cut, _cut, _evaluated
from repro.regression._vectors import Vectors, namespace

_BLOCK = 4_096  # rows; an accelerator takes a block as one tile
_TILE_ON_A_CPU = 128
_PAIRS_FOR_EACH = 4  # core or device, so that none waits long for the last


class _Block(NamedTuple):
    x: Float[Array, "tiles rows d"]
    used: Array  # the tiles after these are padding


@partial(xla.on_one_core, static_argnums=1)
@jax.default_matmul_precision("highest")
def _pair(
    kernel: Kernel,
    mirrored: bool,
    a: _Block,
    b: _Block,
    is_diagonal: Array,
    vectors: tuple[Array, Array],
    totals: tuple[Array, Array],
) -> tuple[Array, Array]:
    """The totals plus K(a, b) times b's vectors, and if `mirrored` plus K(b, a) times a's."""

    def add(i: Array, j: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
        tile = _evaluated(kernel, a.x[i], b.x[j])
        own, other = totals
        if mirrored:
            image = xla.summed_products(tile, vectors[0][i], 0)
            other = other.at[j].add(~(is_diagonal & (i == j)) * image)
        return own.at[i].add(xla.summed_products(tile, vectors[1][j], 1)), other

    def row(i: Array, totals: tuple[Array, Array]) -> tuple[Array, Array]:
        return jax.lax.fori_loop(jnp.where(is_diagonal, i, 0), b.used, partial(add, i), totals)

    return jax.lax.fori_loop(0, a.used, row, totals)


def _tiles_per_block(tile: int, entries_for_each: float) -> int:
    """As many as leave each core enough pairs of blocks, from few choices to compile little."""
    fitting = math.sqrt(entries_for_each / _PAIRS_FOR_EACH) / tile
    return min(_BLOCK // tile, 32 if fitting >= 32 else 8 if fitting >= 8 else 4)


class FusedProduct:
    """Multiplies by K(x1, x2). Without x2 it is K(x1, x1), of which only half is computed.

    Under `jax.distributed` every process must make the same calls, and each gets the whole result.
    """

    def __init__(self, kernel: Kernel, x1: Floats, x2: Floats | None = None) -> None:
        with precision.float64():
            lanes, is_cpu = devices.in_use(), devices.is_cpu()
            tile = min(_BLOCK, _cut(kernel, x1, (_TILE_ON_A_CPU if is_cpu else _BLOCK,) * 2).size)
        if is_cpu and len(lanes) == 1:
            lanes = lanes * len(cores.usable())
        self._is_mirrored = x2 is None
        self._shape = len(x1), len(x1 if x2 is None else x2)
        entries = math.prod(self._shape) / (1 + self._is_mirrored)
        sharing = int(devices.summed_over_processes(np.int32(len(lanes))))
        self._tiling = _tiles_per_block(tile, entries / sharing), tile
        first = self._points(x1)
        second = first if x2 is None else self._points(x2)
        rows, columns = (_Cut(each, math.prod(self._tiling)) for each in self._shape)
        self._pairs = rows.pairs(None if x2 is None else columns)[
            jax.process_index() :: jax.process_count()
        ]
        self._lanes = lanes[: max(1, len(self._pairs))]
        with precision.float64():
            given = precision.cast(kernel, np.float64), first, None if x2 is None else second
            self._copies = {device: jax.device_put(given, device) for device in set(self._lanes)}

    def _blocks(
        self, rows: Vectors, mode: Literal["wrap", "constant"] = "constant"
    ) -> list[Vectors]:
        blocks = _Cut(len(rows), math.prod(self._tiling)).blocks(rows, mode)
        return list(blocks.reshape(-1, *self._tiling, rows.shape[1]))

    def _points(self, x: Floats) -> list[_Block]:
        # Filler points are real ones, on which the kernel is finite. Their vectors are 0.
        (tiles, tile), blocks = self._tiling, self._blocks(x, "wrap")
        left = -(-len(x) // tile) - tiles * np.arange(len(blocks), dtype=np.int32)
        return list(map(_Block, blocks, left.clip(max=tiles)))

    def _share(self, vectors: Vectors, done: Callable[[], object], lane: int) -> Vectors:
        """What one device's pairs of blocks add to the product."""
        device, xp, mirrored = self._lanes[lane], namespace(vectors), self._is_mirrored
        kernel, first, second = self._copies[device]
        with precision.float64(), jax.default_device(device):
            whole = vectors if xp is np else jax.device_put(vectors, device)
            parts = jax.device_put(self._blocks(whole[: self._shape[1]]), device)
            zero = jax.device_put(np.zeros(parts[0].shape), device)
            totals = [zero] * len(first)
            for i, j in self._pairs[lane :: len(self._lanes)]:
                is_diagonal = np.bool_(mirrored and i == j)
                totals[i], other = _pair(
                    kernel,
                    mirrored,
                    first[i],
                    (second or first)[j],
                    is_diagonal,
                    (parts[i] if mirrored else zero, parts[j]),
                    (totals[i], totals[j] if mirrored and i != j else zero),
                )
                if mirrored:
                    totals[j] = totals[j] + other if i == j else other
                totals[i].block_until_ready()
                done()
            total = xp.concatenate(totals).reshape(-1, zero.shape[-1])[: self._shape[0]]
            return total if xp is np else jax.device_put(total, self._lanes[0])

    def __call__(self, vectors: Vectors) -> Vectors:
        """The product, on the host or on a device as the vectors are."""
        lanes = len(self._lanes)
        with progress.bar("kernel", len(self._pairs)) as bar:
            total = sum(
                threads.mapped(
                    partial(self._share, vectors, bar.update),
                    range(lanes),
                    at_once=lanes,
                    is_local=True,
                )
            )
        return devices.summed_over_processes(total)
