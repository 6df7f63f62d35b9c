"""Gram matrices, tile by tile.

Tiles stay in cache, come in few shapes so that little is compiled, and let a product with the
Gram matrix be formed without the matrix.
"""

from collections.abc import Iterator

import jax
import numpy as np
from jaxtyping import Array

from repro._core import precision, progress
from repro._core.types import Floats
from repro.errors import InputError
from repro.kernels import Kernel, _evaluated
from repro.regression._products import FusedProduct
from repro.regression._vectors import Vectors, namespace

NEGATIVE_BY_ROUNDING = 1e-6  # as a share of the largest eigenvalue
_TILE, _SMALL_TILE = 512, 128
_FUSED_FROM = 2**25  # entries; below that, compiling a fused product takes longer than it saves


@jax.jit
@jax.default_matmul_precision("highest")
def _tile(kernel: Kernel, x1: Array, x2: Array) -> Array:
    return _evaluated(kernel, x1, x2)


def _tiles(kernel: Kernel, x: Floats) -> list[tuple[slice, Array]]:
    # Small problems share one shape, so that a fit and its predictions compile once.
    size = min(_TILE if len(x) > _TILE else _SMALL_TILE, kernel.most_rows(x.shape[1:]))
    # Distinct filler points, since crowds of equal ones take the slow way to their distances.
    filler = np.random.default_rng(0).normal(0, x.shape[1] ** -0.5, (-len(x) % size, x.shape[1]))
    padded = np.concatenate([x, filler])
    return [
        (slice(start, min(start + size, len(x))), jax.device_put(padded[start : start + size]))
        for start in range(0, len(x), size)
    ]


def _blocks(kernel: Kernel, x1: Floats, x2: Floats | None) -> Iterator[tuple[slice, slice, Floats]]:
    """The tiles of K(x1, x2); without x2, those of K(x1, x1) on and above the diagonal."""
    with precision.float64():
        kernel = precision.cast(kernel, np.float64)
        first = _tiles(kernel, x1)
        second = first if x2 is None else _tiles(kernel, x2)
    for index, (rows, a) in progress.track(enumerate(first), "kernel"):
        partners = second[index:] if x2 is None else second
        with precision.float64():
            # The device works ahead on the row while the host takes in finished tiles.
            strip = [_tile(kernel, a, b) for _, b in partners]
        for (columns, _), tile in zip(partners, strip, strict=True):
            shape = slice(rows.stop - rows.start), slice(columns.stop - columns.start)
            if x2 is None and rows.start == columns.start == 0:
                _require_symmetric(kernel, np.asarray(tile)[shape][:64, :64])
            yield rows, columns, np.asarray(tile)[shape]


def _require_symmetric(kernel: Kernel, corner: Floats) -> None:
    if np.abs(require_finite(corner) - corner.T).max() > 1e-4 * np.abs(corner).max():
        raise InputError(
            f"{kernel} is not symmetric: k(x, x') differs from k(x', x) on these points. Correct "
            "its `evaluate`."
        )


def require_definite(kernel: Kernel, eigenvalues: Floats) -> None:
    """Refuse rising eigenvalues that are more negative than float32's rounding can explain."""
    if eigenvalues[0] < -NEGATIVE_BY_ROUNDING * np.abs(eigenvalues).max():
        raise InputError(
            f"{kernel} is not positive semi-definite: on these points its Gram matrix has an "
            f"eigenvalue of {eigenvalues[0]:.3g} or less. The solvers need a kernel that is, so "
            "change the kernel or its parameters."
        )


def require_finite(values: Vectors) -> Vectors:
    if not namespace(values).isfinite(values).all():
        raise InputError("The kernel overflows or gives NaN on these points. Rescale the data.")
    return values


def upper_gram(kernel: Kernel, x: Floats, counts: Floats) -> Floats:
    """W^½ K W^½ for the weights W = `counts`. Only the upper triangle is to be read."""
    matrix, scale, weighted = np.zeros((len(x), len(x))), np.sqrt(counts), (counts != 1).any()
    for rows, columns, tile in _blocks(kernel, x, None):
        matrix[rows, columns] = tile * np.outer(scale[rows], scale[columns]) if weighted else tile
    require_finite(matrix.diagonal())
    return matrix


def cross_gram(kernel: Kernel, x1: Floats, x2: Floats) -> Floats:
    matrix = np.empty((len(x1), len(x2)))
    for rows, columns, tile in _blocks(kernel, x1, x2):
        matrix[rows, columns] = tile
    return require_finite(matrix)


def gram_diagonal(kernel: Kernel, x: Floats) -> Floats:
    parts = np.split(x, range(128, len(x), 128))
    return np.concatenate([upper_gram(kernel, p, np.ones(len(p))).diagonal() for p in parts])


def multiplied(kernel: Kernel, x1: Floats, x2: Floats, vectors: Floats) -> Floats:
    """K(x1, x2) @ vectors."""
    if len(x1) * len(x2) >= _FUSED_FROM:
        is_symmetric = np.array_equal(x1, x2)
        return require_finite(FusedProduct(kernel, x1, None if is_symmetric else x2)(vectors))
    total = np.zeros((len(x1), vectors.shape[1]))
    for rows, columns, tile in _blocks(kernel, x1, x2):
        total[rows] += tile @ vectors[columns]
    return require_finite(total)
