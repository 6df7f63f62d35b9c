"""Products with a Gram matrix whose upper half is kept on the host, in tiles."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import numpy as np

from repro._core import cores, precision, threads
from repro._core.types import Floats
from repro.kernels import Kernel, _tile

_TILE = 512
_TILES_FOR_A_CORE = 16  # for fewer, a thread costs more than it saves
# OpenBLAS shares a tile's product with a matrix among the cores, after copying the tile. So few
# vectors go faster one by one, with each core on tiles of its own.
_FEW = 4


class StoredProduct:
    def __init__(self, kernel: Kernel, x: Floats) -> None:
        size = min(_TILE, kernel.most_rows(x.shape[1:]), max(128, 1 << (len(x) - 1).bit_length()))
        blocks = np.pad(x, ((0, -len(x) % size), (0, 0)), "wrap").reshape(-1, size, x.shape[1])
        self._pairs = list(zip(*np.triu_indices(len(blocks)), strict=True))
        # One array, which the system maps in large pages. Separate tiles take several times longer.
        self._tiles = np.empty((len(self._pairs), size, size))
        with precision.float64():
            kernel, points = precision.cast(kernel, np.float64), jax.device_put(list(blocks))

        def fill(index: int) -> None:
            with precision.float64():
                self._tiles[index] = _tile(kernel, *(points[i] for i in self._pairs[index]))

        threads.for_each(fill, range(len(self._pairs)), "kernel")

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
        (n, width), (count, size, _) = vectors.shape, self._tiles.shape
        blocks = np.pad(vectors, ((0, -n % size), (0, 0))).reshape(-1, 1, size, width)
        if width > _FEW:
            return self._share(blocks, np.arange(count)).reshape(-1, width)[:n]
        lanes = max(1, min(len(cores.usable()), count // _TILES_FOR_A_CORE))
        share = partial(self._share, blocks.swapaxes(1, 3).copy())
        with ThreadPoolExecutor(lanes) as pool:
            total = np.sum(list(pool.map(share, np.array_split(range(count), lanes))), 0)
        return total.swapaxes(1, 3).reshape(-1, width)[:n]
