"""The points that have a spike, and the look-up of an example among them."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks

AnyArray = Any  # NumPy's or JAX's
_COLLISIONS = 4  # rows whose first hash is equal; five such have a chance of 1e-10 among a million


def _hashes(x: AnyArray) -> AnyArray:
    """Two hashes (2, n) of each example's bits. Integers make them equal in any batch."""
    xp = x.__array_namespace__()
    rows = x.reshape(len(x), int(np.prod(x.shape[1:])))
    bits = (
        xp.where(rows == 0, 0, rows)
        .reshape(-1)
        .view(np.uint32)
        .reshape(len(x), rows.shape[1] * rows.itemsize // 4)
    )
    places = np.arange(1, 1 + 2 * bits.shape[1], dtype=np.uint32).reshape(2, 1, -1)
    mixed = bits[None] + places * np.uint32(0x9E3779B9)
    for factor in (0x85EBCA6B, 0xC2B2AE35):  # the finaliser of MurmurHash3
        mixed = (mixed ^ mixed >> 16) * np.uint32(factor)
    return (mixed ^ mixed >> 16).sum(-1, dtype=np.uint32)


def site_of(x: AnyArray, table: AnyArray) -> tuple[AnyArray, AnyArray]:
    """The number of each example's spike, and whether it has one. x has the points' precision."""
    xp, own, count = x.__array_namespace__(), _hashes(x), table.shape[1]
    unrolled = {"method": "scan_unrolled"} if isinstance(x, jax.Array) else {}
    table = xp.asarray(table)
    first = xp.searchsorted(table[0], own[0], **unrolled)
    places = xp.minimum(first[:, None] + np.arange(_COLLISIONS)[None], count - 1)
    matches = (table[:2, places] == own[..., None]).all(0)
    place = xp.minimum(first + matches.argmax(1), count - 1)
    return place if len(table) == 2 else table[2, place], matches.any(1)


@dataclass(frozen=True, repr=False)
class _Sites:
    """The points in a form that can be hashed."""

    table: bytes  # their sorted hashes, and below those their spikes' numbers if they share any
    rows: int = 2
    in_order: bytes = b""  # the number of each point's spike, in the order that was given

    def __repr__(self) -> str:
        return f"<{self.array().shape[1]} points>"

    @classmethod
    def of(
        cls, points: ArrayLike, groups: ArrayLike | None = None, dtype: type = np.float32
    ) -> "_Sites":
        table = _hashes(checks.examples("points", points).astype(dtype))
        if groups is not None:
            table = np.vstack([table, checks.groups(groups, table.shape[1])])
        order = np.lexsort(table[::-1])
        # Equal points get the spike of the first of them, which is the one that their hash finds.
        pairs = table[0].astype(np.uint64) << np.uint64(32) | table[1].astype(np.uint64)
        places = np.searchsorted(pairs[order], pairs)
        spikes = places if groups is None else table[2, order[places]]
        return cls(
            table[:, order].astype("<u4").tobytes(), len(table), spikes.astype("<u4").tobytes()
        )

    def array(self) -> np.ndarray:
        return np.frombuffer(self.table, "<u4").reshape(self.rows, -1)

    def count(self) -> int:
        return self.array().shape[1] if self.rows == 2 else int(self.array()[2].max()) + 1

    def numbers(self) -> np.ndarray:
        return np.frombuffer(self.in_order, "<u4")

    def find(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return site_of(x, self.array())
