"""Products with a Gram matrix whose upper half is kept on the host, in tiles."""

from functools import partial

import numpy as np

from repro._core import cores, precision, threads
from repro._core.types import Floats
from repro.kernels import Kernel, _cut
from repro.regression import _gram

_TILES_FOR_A_CORE = 16  # for fewer, a thread costs more than it saves
# OpenBLAS shares a tile's product with a matrix among the cores, after copying the tile. So few
# vectors go faster one by one, with each core on tiles of its own.
_FEW = 4


class StoredProduct:
    def __init__(self, kernel: Kernel, x: Floats) -> None:
        with precision.float64():
            self._cut = cut = _cut(kernel, x)
        self._pairs = cut.pairs()
        places = {(cut.size * i, cut.size * j): index for index, (i, j) in enumerate(self._pairs)}
        # One array, which the system maps in large pages. Separate tiles take several times longer.
        self._tiles = np.zeros((len(self._pairs), cut.size, cut.size))

        def fill(rows: slice, columns: slice, tile: Floats) -> float:
            self._tiles[places[rows.start, columns.start], : len(tile), : tile.shape[1]] = tile
            return tile.diagonal().max() if rows == columns else -np.inf

        self.largest_entry = float(
            _gram.require_finite(np.max(_gram.each_tile(kernel, x, None, fill)))
        )

    def _share(self, blocks: Floats, indices: np.ndarray) -> Floats:
        """What these tiles add to the product, for blocks (tile, group of vectors, row, vector)."""
        total = np.zeros(blocks.shape)
        for index in indices:
            (i, j), tile = self._pairs[index], self._tiles[index]
            for group in range(blocks.shape[1]):
                total[i, group] += tile.dot(blocks[j, group])  # beside other threads, faster than @
                if i != j:
                    total[j, group] += tile.T.dot(blocks[i, group])
        return total

    def __call__(self, vectors: Floats) -> Floats:
        (n, width), count = vectors.shape, len(self._tiles)
        blocks = self._cut.blocks(vectors, "constant")[:, None]
        if width > _FEW:
            return self._share(blocks, np.arange(count)).reshape(-1, width)[:n]
        lanes = max(1, min(len(cores.usable()), count // _TILES_FOR_A_CORE))
        share = partial(self._share, blocks.swapaxes(1, 3).copy())
        total = np.sum(threads.mapped(share, np.array_split(range(count), lanes)), 0)
        return total.swapaxes(1, 3).reshape(-1, width)[:n]
