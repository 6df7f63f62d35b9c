"""A costly kernel's matrix is computed once, and then serves every fit to some of its rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property

import jax
import numpy as np

from repro._core import memory, precision
from repro._core.types import Floats
from repro.kernels import Kernel, _each_tile, _is_costly, _Matrix

_SHARE_OF_MEMORY = 0.2


def has_room(kernel: Kernel, x: Floats) -> bool:
    """Whether the kernel is costly, and its matrix fits."""
    is_alone = jax.process_count() == 1
    fits = 8 * len(x) ** 2 <= _SHARE_OF_MEMORY * memory.available_bytes()
    return is_alone and _is_costly(kernel, x.shape[1:]) and (fits or isinstance(kernel, _Matrix))


@precision.float64()
def _computed(kernel: Kernel, x: Floats) -> Floats:
    matrix = np.empty((len(x), len(x)))

    def fill(rows: slice, columns: slice, tile: Floats) -> None:
        matrix[columns, rows], matrix[rows, columns] = tile.T, tile

    _each_tile(precision.cast(kernel, np.float64), x, None, fill)
    return matrix


class _Rows:
    def __init__(self, x: Floats) -> None:
        self._given, self._matrices = x, dict[Kernel, Kernel]()

    @cached_property
    def _x(self) -> Floats:
        return np.asarray(self._given, float).reshape(len(self._given), -1)

    @cached_property
    def _numbers(self) -> dict[int, int]:
        return {hash(row.tobytes()): number for number, row in enumerate(self._x)}

    def numbers(self, x: Floats) -> Floats | None:
        """Those of these rows, as a column, if it has them all."""
        found = [self._numbers.get(hash(row.tobytes()), -1) for row in x]
        return None if -1 in found else np.array(found, float)[:, None]

    def matrix(self, kernel: Kernel) -> Kernel | None:
        if kernel not in self._matrices and has_room(kernel, self._x):
            self._matrices[kernel] = _Matrix.of(_computed(kernel, self._x))
        return self._matrices.get(kernel)


_scopes = ContextVar[tuple[_Rows, ...]]("kept", default=())


@contextmanager
def _computing_once(x: Floats) -> Iterator[None]:
    """For work that fits these rows, or many parts of them, more than once."""
    token = _scopes.set((*_scopes.get(), _Rows(x)))
    try:
        yield
    finally:
        _scopes.reset(token)


@contextmanager
def suspended() -> Iterator[None]:
    """For work that needs only a few columns of the matrix."""
    token = _scopes.set(())
    try:
        yield
    finally:
        _scopes.reset(token)


def looked_up(
    kernel: Kernel, x1: Floats, x2: Floats | None
) -> tuple[Kernel, Floats, Floats | None]:
    """A kernel and points with the same matrix, from a kept one if there is one for them."""
    if _scopes.get() and not isinstance(kernel, _Matrix) and _is_costly(kernel, x1.shape[1:]):
        for rows in _scopes.get():
            first, second = rows.numbers(x1), rows.numbers(x1 if x2 is None else x2)
            if first is not None and second is not None and (matrix := rows.matrix(kernel)):
                return matrix, first, None if x2 is None else second
    return kernel, x1, x2
