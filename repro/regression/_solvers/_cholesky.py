"""The Cholesky factor L of the weighted K + z: by LAPACK on a CPU, and in tiles on accelerators."""

from abc import ABC, abstractmethod
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array

from repro._core import devices, precision, progress
from repro._core.types import Floats
from repro.kernels import Kernel, _cut, _evaluated
from repro.regression import _gram
from repro.regression._problem import Problem

# On several threads, OpenBLAS's Cholesky factorisation crashes from about 16,000 rows on (its issue
# 1413). So a larger matrix is factorised a panel of columns at a time.
_MOST_ROWS_AT_ONCE, _PANEL = 8_192, 1_024
_TILE = 4_096
REMEDY = 'Use solver="cg" for one ridge or for interpolation, or fewer points.'


class Factor(ABC):
    largest_entry: float  # max K(x, x)
    exists: bool  # not if the matrix is singular or indefinite

    @abstractmethod
    def whiten(self, columns: Floats) -> Floats:
        """L⁻¹ times the columns."""

    @abstractmethod
    def solve(self, columns: Floats) -> Floats:
        """(LLᵀ)⁻¹ times the columns."""


def _factorise_in_place(lower: Floats) -> bool:
    """Whether the matrix, which is stored by columns, is positive definite."""
    if len(lower) <= _MOST_ROWS_AT_ONCE:
        return not scipy.linalg.lapack.dpotrf(lower, lower=True, clean=False, overwrite_a=True)[1]
    for start in progress.track(range(0, len(lower), _PANEL), "factorising"):
        end = start + _PANEL
        columns, corner = lower[start:, start:end], lower[start:end, start:end]
        columns -= (lower[start:end, :start] @ lower[start:, :start].T).T
        corner[:], failed_at = scipy.linalg.lapack.dpotrf(corner, lower=True)
        if failed_at:
            return False
        lower[end:, start:end] = scipy.linalg.blas.dtrsm(
            1.0, corner, lower[end:, start:end], side=1, lower=True, trans_a=True
        )
    return True


class _OnHost(Factor):
    def __init__(self, problem: Problem, shift: float) -> None:
        self._lower = _gram.upper_gram(problem.kernel, problem.x, problem.counts).T
        self.largest_entry = float((self._lower.diagonal() / problem.counts).max())
        self._lower[np.diag_indices_from(self._lower)] += shift
        self.exists = _factorise_in_place(self._lower)

    def whiten(self, columns: Floats) -> Floats:
        return scipy.linalg.solve_triangular(self._lower, columns, lower=True, check_finite=False)

    def solve(self, columns: Floats) -> Floats:
        return scipy.linalg.cho_solve((self._lower, True), columns, check_finite=False)


@jax.jit
def _tile(kernel: Kernel, a: tuple[Array, Array], b: tuple[Array, Array], diagonal: Array) -> Array:
    (x1, scale1), (x2, scale2) = a, b
    return scale1 * _evaluated(kernel, x1, x2) * scale2.T + jnp.diag(diagonal)


@partial(jax.jit, donate_argnums=0, static_argnames="transposed")
def _less(tile: Array, a: Array, b: Array, transposed: tuple[bool, bool] = (False, False)) -> Array:
    return tile - (a.T if transposed[0] else a) @ (b.T if transposed[1] else b)


@partial(jax.jit, static_argnames=("left_side", "transpose_a"))
def _divided(tile: Array, corner: Array, left_side: bool, transpose_a: bool) -> Array:
    return jax.lax.linalg.triangular_solve(
        corner, tile, left_side=left_side, lower=True, transpose_a=transpose_a
    )


class _InTiles(Factor):
    """The devices take turns to own a column of tiles. Each makes its own, and keeps them.

    A finished column is copied to the other devices, which subtract it from theirs side by side.
    """

    @precision.float64()
    def __init__(self, problem: Problem, shift: float) -> None:
        n, lanes = len(problem.x), devices.in_use()
        self._cut = _cut(problem.kernel, problem.x, (-(-n // 128) * 128, _TILE))
        self.largest_entry = float(_gram.gram_diagonal(problem.kernel, problem.x).max())
        # Filler points have the weight 0, and a 1 on the diagonal.
        scales = self._cut.blocks(problem.root_counts, "constant")
        points = list(zip(self._cut.blocks(problem.x), scales, strict=True))
        given = precision.cast(problem.kernel, np.float64), points
        copies = {lane: jax.device_put(given, lane) for lane in lanes[: len(points)]}
        self._owners = [lanes[j % len(lanes)] for j in range(len(points))]
        self._columns = []  # from the diagonal down
        for j, (kernel, own) in enumerate(map(copies.__getitem__, self._owners)):
            diagonal = np.where(scales[j][:, 0] > 0, shift, 1.0)
            self._columns.append(
                [_tile(kernel, own[i], own[j], (i == j) * diagonal) for i in range(j, len(own))]
            )
        self.exists = all(map(self._eliminate, progress.track(range(len(points)), "factorising")))

    def _eliminate(self, k: int) -> bool:
        """Finish column k and subtract it from the later ones. It fails if the matrix does."""
        corner = jnp.linalg.cholesky(self._columns[k][0])
        if not jnp.isfinite(corner).all():
            return False
        below = [_divided(tile, corner, False, True) for tile in self._columns[k][1:]]
        self._columns[k] = [corner, *below]
        copies = {lane: jax.device_put(below, lane) for lane in set(self._owners[k + 1 :])}
        for j in range(k + 1, len(self._columns)):
            panel = copies[self._owners[j]][j - k - 1 :]
            self._columns[j] = [
                _less(tile, left, panel[0], (False, True))
                for tile, left in zip(self._columns[j], panel, strict=True)
            ]
        return True

    def _forward(self, columns: Floats) -> list[Array]:
        rest, done = list(self._cut.blocks(columns, "constant")), []
        for owner, (corner, *below) in zip(self._owners, self._columns, strict=True):
            first, *rest = jax.device_put(rest, owner, may_alias=False)
            done.append(_divided(first, corner, True, False))
            rest = [_less(block, tile, done[-1]) for block, tile in zip(rest, below, strict=True)]
        return done

    @precision.float64()
    def whiten(self, columns: Floats) -> Floats:
        return np.concatenate(self._forward(columns))[: len(columns)]

    @precision.float64()
    def solve(self, columns: Floats) -> Floats:
        done: list[Array] = []
        steps = zip(self._owners, self._columns, self._forward(columns), strict=True)
        for owner, (corner, *below), block in reversed(list(steps)):
            for tile, known in zip(below, jax.device_put(done, owner), strict=True):
                block = _less(block, tile, known, (True, False))
            done.insert(0, _divided(block, corner, True, True))
        return np.concatenate(done)[: len(columns)]


def needed_bytes(n: int) -> float:
    if not devices.float64_is_accelerated():
        return 1.1 * 8 * n**2
    # Half the matrix, and on each device a copy of one column and the unevenness of the shares.
    return 4 * n**2 + 3 * 8 * n * min(n, _TILE) * len(devices.in_use())


def factorised(problem: Problem, shift: float) -> Factor:
    n = len(problem.x)
    devices.require_room(f"A dense solve on {n:,} points", needed_bytes(n), REMEDY)
    return (_InTiles if devices.float64_is_accelerated() else _OnHost)(problem, shift)
