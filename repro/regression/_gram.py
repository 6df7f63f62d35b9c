"""Gram matrices on the host, and products with them, in float64."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from repro._core import precision
from repro._core.types import Floats
from repro.errors import InputError
from repro.kernels import Kernel, _each_tile, _is_costly
from repro.regression import _kept
from repro.regression._products import FusedProduct
from repro.regression._vectors import Vectors, namespace

T = TypeVar("T")
NEGATIVE_BY_ROUNDING = 1e-6  # as a share of the largest eigenvalue
_FUSED_FROM = 2**25  # entries; below that, compiling a fused product takes longer than it saves


@precision.float64()
def each_tile(
    kernel: Kernel, x1: Floats, x2: Floats | None, use: Callable[[slice, slice, Floats], T]
) -> list[T]:
    def checked(rows: slice, columns: slice, tile: Floats) -> T:
        if x2 is None and rows.start == columns.start == 0:
            _require_symmetric(kernel, tile[:64, :64])
        return use(rows, columns, tile)

    own, first, second = _kept.looked_up(kernel, x1, x2)
    return _each_tile(precision.cast(own, np.float64), first, second, checked)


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

    def fill(rows: slice, columns: slice, tile: Floats) -> None:
        matrix[rows, columns] = tile * np.outer(scale[rows], scale[columns]) if weighted else tile

    each_tile(kernel, x, None, fill)
    require_finite(matrix.diagonal())
    return matrix


def cross_gram(kernel: Kernel, x1: Floats, x2: Floats) -> Floats:
    matrix = np.empty((len(x1), len(x2)))
    each_tile(kernel, x1, x2, lambda rows, columns, tile: np.copyto(matrix[rows, columns], tile))
    return require_finite(matrix)


def gram_diagonal(kernel: Kernel, x: Floats) -> Floats:
    size = min(8, kernel.most_rows(x.shape[1:])) if _is_costly(kernel, x.shape[1:]) else 128
    parts = np.split(x, range(size, len(x), size))
    return np.concatenate([upper_gram(kernel, p, np.ones(len(p))).diagonal() for p in parts])


def multiplied(kernel: Kernel, x1: Floats, x2: Floats, vectors: Floats) -> Floats:
    """K(x1, x2) @ vectors."""
    if len(x1) * len(x2) >= _FUSED_FROM and not _is_costly(kernel, x1.shape[1:]):
        is_symmetric = np.array_equal(x1, x2)
        return require_finite(FusedProduct(kernel, x1, None if is_symmetric else x2)(vectors))
    total = np.zeros((len(x1), vectors.shape[1]))
    for rows, part in each_tile(
        kernel, x1, x2, lambda rows, columns, tile: (rows, tile @ vectors[columns])
    ):
        total[rows] += part
    return require_finite(total)
