"""The one way in which a Gram matrix is cut into tiles. Of K(x, x), half are mirror images.

A cheap kernel's tiles come in few shapes, so that little is compiled, and stay in cache. A costly
kernel's fit its points, since there padding would take longer than compiling. So do the large tiles
of an accelerator.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import jax
import numpy as np
from jaxtyping import Array, Float

from repro._core import devices, memory, progress, threads, xla
from repro._core.types import PyTree
from repro.errors import InputError

Points: TypeAlias = Float[Array, "n d"]
Gram: TypeAlias = Float[Array, "n1 n2"]
T = TypeVar("T")

_SMALL, _LARGE = 128, 512  # rows
ON_AN_ACCELERATOR = 4_096  # rows; a smaller tile would take less time than its call from the host
_COSTLY = 2**12  # elements that the kernel computes for one more row, beside the row of the tile
_KEPT_BYTES = 2**31  # of a costly kernel's features
_FEW_TILES = 4  # for so few, threads cost more than they save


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


class _Stages(NamedTuple):
    """A kernel's work on each block of rows, which serves many tiles, and that on each tile."""

    of_rows: Callable[[Any], PyTree]
    of_pairs: Callable[[PyTree, PyTree], Array]
    keeps_to_one_core: bool = False  # and its features are hardly larger than the rows


class _Cut(NamedTuple):
    """So many rows in blocks of one size, of which the last is padded."""

    rows: int
    size: int

    @property
    def slices(self) -> list[slice]:
        return [slice(at, min(at + self.size, self.rows)) for at in range(0, self.rows, self.size)]

    def blocks(self, x: Any, mode: Literal["wrap", "constant"] = "wrap") -> Any:  # noqa: ANN401, NumPy's or JAX's
        """(blocks, size, …). By default the padding repeats points, where a kernel is finite."""
        widths = [(0, -len(x) % self.size)] + [(0, 0)] * (x.ndim - 1)
        padded = x.__array_namespace__().pad(x, widths, mode) if widths[0][1] else x
        return padded.reshape(len(padded) // self.size, self.size, *x.shape[1:])

    def pairs(self, other: "_Cut | None" = None) -> list[tuple[int, int]]:
        """The tiles of a matrix, or without `other` those of a symmetric one's upper half."""
        height, width = (len(each.slices) for each in (self, other or self))
        return [(i, j) for i in range(height) for j in range(0 if other else i, width)]


def _even_cut(rows: int, most: int) -> _Cut:
    """With hardly any padding."""
    return _Cut(rows, math.ceil(rows / math.ceil(rows / most)) if rows else 1)


def _is_costly(kernel: PyTree, shape: tuple[int, ...]) -> bool:
    return kernel.work_per_row(shape) > _COSTLY


def _cut(kernel: PyTree, x: Any, sizes: tuple[int, int] | None = None) -> _Cut:  # noqa: ANN401
    """A cheap kernel's blocks have the larger of two sizes if the points fill one."""
    most = kernel.most_rows(x.shape[1:])
    if not devices.is_cpu():
        most = min(most, ON_AN_ACCELERATOR)
    if (sizes or devices.is_cpu()) and not _is_costly(kernel, x.shape[1:]):
        small, large = sizes or (_SMALL, _LARGE)
        return _Cut(len(x), min(most, large if len(x) > large else small))
    size = _even_cut(len(x), most).size
    step = 1 << max(
        0, size.bit_length() - 4
    )  # so similar sizes share code, for an eighth more work
    return _Cut(len(x), min(most, -(-size // step) * step))


_tile = xla.on_one_core(jax.default_matmul_precision("highest")(_evaluated))


def _with_distinct_padding(cut: _Cut, x: np.ndarray) -> list[np.ndarray]:
    """Crowds of equal points would take the slow way to their distances."""
    shape = -len(x) % cut.size, *x.shape[1:]
    filler = np.random.default_rng(0).normal(0, math.prod(shape[1:]) ** -0.5, shape)
    return list(cut.blocks(np.concatenate([x, filler.astype(x.dtype)])))


def _by_stages(
    stages: _Stages,
    blocks: list[np.ndarray],
    pairs: list[tuple[int, int]],
    use: Callable[[int, Array], T],
) -> list[T]:
    """Each block's features are kept for its other tiles, as far as memory allows."""
    if stages.keeps_to_one_core and devices.is_cpu():
        each = threads.mapped(stages.of_rows, blocks, "examples", is_local=True)

        def of_one(index: int) -> T:
            return use(index, stages.of_pairs(*(each[block] for block in pairs[index])))

        return threads.mapped(of_one, range(len(pairs)), "kernel", is_local=True)
    kept: dict[int, PyTree] = {}
    room = min(_KEPT_BYTES, memory.available_bytes() / 4) if len(pairs) > 1 else 0
    found, last = [], (-1, None)

    def features(block: int) -> PyTree:
        own = kept[block] if block in kept else stages.of_rows(blocks[block])
        if (len(kept) + 1) * sum(leaf.nbytes for leaf in jax.tree.leaves(own)) <= room:
            kept[block] = own
        return own

    for index, (i, j) in progress.track(enumerate(pairs), "kernel"):
        if i != last[0]:
            last = i, features(i)
        kept.pop(i, None)
        found.append(use(index, stages.of_pairs(last[1], last[1] if i == j else features(j))))
    return found


def _each_tile(
    kernel: PyTree,
    x1: np.ndarray,
    x2: np.ndarray | None,
    use: Callable[[slice, slice, np.ndarray], T],
    stages: _Stages | None = None,
) -> list[T]:
    """What `use` makes of each tile of K(x1, x2), in their order. It is called from threads.

    Without x2 they are those of K(x1, x1) on and above the diagonal.
    """
    first, second = _cut(kernel, x1), None if x2 is None else _cut(kernel, x2)
    pairs, rows, columns = first.pairs(second), first.slices, (second or first).slices
    stages = stages or kernel._stages(x1.shape[1:])
    padded = (lambda cut, x: list(cut.blocks(x))) if stages else _with_distinct_padding
    blocks = padded(first, x1) + (padded(second, x2) if second else [])  # type: ignore[arg-type]
    offset = len(rows) if second else 0

    def used(index: int, tile: Array) -> T:
        own, other = rows[pairs[index][0]], columns[pairs[index][1]]
        return use(own, other, np.asarray(tile)[: own.stop - own.start, : other.stop - other.start])

    if stages:
        return _by_stages(stages, blocks, [(i, offset + j) for i, j in pairs], used)
    kernel, blocks = jax.device_put((kernel, blocks))

    def of_one(index: int) -> T:
        return used(index, _tile(kernel, blocks[pairs[index][0]], blocks[offset + pairs[index][1]]))

    alone = len(pairs) if len(pairs) <= _FEW_TILES else 1  # the first compiles it for all
    at_once = None if devices.is_cpu() else 2  # it makes a tile while the host uses the last
    return [
        *map(of_one, range(alone)),
        *threads.mapped(of_one, range(alone, len(pairs)), "kernel", at_once, is_local=True),
    ]
