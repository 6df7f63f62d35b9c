"""Approximations of (K + z)⁻¹ that are cheap to apply. K is weighted, as `Operator` has it.

Nyström's K ≈ LLᵀ takes the large eigenvalues (Frangella, Tropp and Udell, 2023). What it leaves is
nearly local, and gets Vecchia's sparse inverse Cholesky factor (Schäfer et al., 2021).
Both are built once, on the host, and applied where the solver keeps its vectors.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
import scipy.linalg
import scipy.sparse
from jaxtyping import Array

from repro._core import devices, memory, precision, threads
from repro._core.types import Floats
from repro.kernels import Kernel, _evaluated
from repro.regression import _gram
from repro.regression._problem import Problem
from repro.regression._vectors import Vectors, everywhere, placed, real_map

Preconditioner = Callable[[Vectors], Vectors]

_ROWS_AT_ONCE = 64
_FEW_FEATURES = 3
_LARGEST_FACTOR_BYTES = 1e9


def _nystrom(problem: Problem, rank: int) -> Floats:
    """L, from random landmarks. A little noise on them keeps K − LLᵀ positive definite."""
    n = len(problem.x)
    rank = max(1, min(rank, n // 4, max(100, int(_LARGEST_FACTOR_BYTES / 8 / n))))
    memory.require(
        f"A preconditioner for {n:,} points", n * (10 * rank + 3_000), "Use fewer points."
    )
    landmarks = problem.x[np.random.default_rng(0).choice(n, rank, replace=False)]
    values, vectors = scipy.linalg.eigh(
        _gram.cross_gram(problem.kernel, landmarks, landmarks), driver="evd"
    )
    _gram.require_definite(problem.kernel, values)
    noise = max(0.01 * values[rank // 10], 1e-13 * values[-1], 1e-300)
    whiten, factor = (
        vectors / np.sqrt(values.clip(0) + noise),
        _gram.cross_gram(problem.kernel, problem.x, landmarks),
    )
    for rows in range(0, n, 32 * _ROWS_AT_ONCE):  # in place, since it is the largest array
        block = slice(rows, rows + 32 * _ROWS_AT_ONCE)
        factor[block] = problem.root_counts[block] * (factor[block] @ whiten)
    return factor


def _coarse_to_fine(x: Floats) -> np.ndarray:
    """An order in which the first rows, however many, are spread evenly.

    It sorts a random order by each row's distance from the earlier ones, which is nearly as good
    as the maximin order, and needs no pass over all pairs.
    """
    shuffled = np.random.default_rng(1).permutation(len(x))
    if x.shape[1] > _FEW_FEATURES:  # there it saves no product
        return shuffled
    nearest = _earlier_neighbours(x, shuffled, 4)[:, 0]
    return np.argsort(np.where(nearest < 0, -np.inf, -((x - x[nearest]) ** 2).sum(1)))


def _earlier_neighbours(x: Floats, order: np.ndarray, count: int) -> np.ndarray:
    """For each row, near rows that come before it in this order, then itself. −1 fills up."""
    from sklearn.neighbors import NearestNeighbors

    start = 0
    found, points = np.full((len(x), count + 1), -1), x[order] - x.mean(0)
    found[:, -1] = np.arange(len(x))
    while start < len(x):
        end = min(len(x), max(start + start // 4, 2 * count))
        search = NearestNeighbors(n_neighbors=min(end, 2 * count)).fit(points[:end])
        near = search.kneighbors(points[start:end], return_distance=False)
        is_later = near >= np.arange(start, end)[:, None]
        first = np.argsort(is_later, axis=1, kind="stable")[:, :count]
        chosen = np.take_along_axis(np.where(is_later, -1, order[near]), first, 1)
        found[order[start:end], : chosen.shape[1]], start = chosen, end
    return found


@jax.jit
@jax.default_matmul_precision("highest")
def _small_grams(kernel: Kernel, groups: Array) -> Array:
    return jax.vmap(lambda x: _evaluated(kernel, x, x))(groups)


class _Sparse(NamedTuple):
    """A matrix with equally many entries in each row."""

    entries: Vectors
    columns: Vectors

    def for_scipy(self) -> scipy.sparse.csr_array:
        n, width = self.entries.shape
        starts = width * np.arange(n + 1)
        return scipy.sparse.csr_array((self.entries.ravel(), self.columns.ravel(), starts), (n, n))

    @jax.jit
    def times(self, vectors: Array) -> Array:
        return (self.entries[:, :, None] * vectors[self.columns]).sum(1)

    @jax.jit
    def transposed_times(self, vectors: Array) -> Array:
        terms = self.entries[:, :, None] * vectors[:, None]
        return jax.numpy.zeros_like(vectors).at[self.columns].add(terms)


def _vecchia(problem: Problem, factor: Floats, shift: float, neighbours: int) -> _Sparse:
    """A sparse G with GᵀG ≈ (K − LLᵀ + z)⁻¹: row i is what its neighbours leave open of point i."""
    groups = _earlier_neighbours(problem.x, _coarse_to_fine(problem.x), neighbours)
    n, scale = len(factor), problem.root_counts[:, 0]
    entries, identity = np.empty(groups.shape), np.eye(groups.shape[1])
    most_rows = problem.kernel.most_rows(problem.x.shape[1:])
    size = min(_ROWS_AT_ONCE, max(1, (most_rows // len(identity)) ** 2))

    def fill(start: int) -> None:
        rows = groups[np.arange(start, start + size) % n]
        with precision.float64():
            gram = np.asarray(
                _small_grams(precision.cast(problem.kernel, np.float64), problem.x[rows])
            )
        gram = gram * scale[rows][:, None] * scale[rows][:, :, None]
        # A few groups at a time, whose rows of the factor stay in cache.
        parts = map(factor.__getitem__, np.array_split(rows, -(-size // 4)))
        explained = np.concatenate([low @ low.mT for low in parts])
        # The floor stands in for rounding, which may leave a smooth kernel's remainder indefinite.
        floor = shift + 1e-13 * gram[:, -1:, -1:] + 1e-300
        is_real = (rows >= 0)[:, None] & (rows >= 0)[:, :, None]
        remainder = np.where(is_real, gram - explained + floor * identity, identity)
        column = np.linalg.solve(remainder, identity[-1])
        is_sound = column[:, -1:] > 0
        column = np.where(is_sound, column, identity[-1] / (floor[:, 0] + gram[:, -1:, -1]))
        entries[start : start + size] = (column / np.sqrt(column[:, -1:]))[: n - start]

    threads.for_each(fill, range(0, n, size), "preconditioner")
    return _Sparse(np.where(groups >= 0, entries, 0), groups.clip(0))


def _rank_and_neighbours(x: Floats, relative_shift: float) -> tuple[int, int]:
    """The sizes that took the least time on uniform points, kin40k and protein."""
    n, d = x.shape
    if d <= _FEW_FEATURES:  # the neighbours do most of the work; 100 save a third of the products
        return 200, 100 if n > 40_000 and not devices.float64_is_accelerated() else 50
    rank = min(2_000, max(500, n // 16))
    if relative_shift < 0.01:
        return max(rank, 1_000), 20 if d >= 8 and rank > 1_000 else 50
    return rank, 20  # the ridge covers much of what is local


def for_one_shift(problem: Problem, shift: float, largest_entry: float) -> Preconditioner:
    """(LLᵀ + (GᵀG)⁻¹)⁻¹, by Woodbury's identity."""
    rank, neighbours = _rank_and_neighbours(problem.x, shift / max(largest_entry, 1e-300))
    factor = _nystrom(problem, rank)
    rows = _vecchia(problem, factor, shift, neighbours)
    sparse = rows.for_scipy()
    for start in range(0, factor.shape[1], 64):
        factor[:, start : start + 64] = sparse @ factor[:, start : start + 64]
    values, vectors = np.linalg.eigh(factor.T @ factor)
    inner = everywhere(vectors / (1 + 1e-14 * values[-1] + values.clip(0)) @ vectors.T)
    factor, rows = placed(factor), _Sparse(*map(placed, rows))
    is_on_host = isinstance(factor, np.ndarray)
    forth, back = (sparse.dot, sparse.T.dot) if is_on_host else (rows.times, rows.transposed_times)

    def apply(residual: Vectors) -> Vectors:
        whitened = forth(residual)
        return back(whitened - factor @ (inner @ (whitened.T @ factor).T))

    return apply


def for_complex_shifts(problem: Problem, shifts: np.ndarray) -> Preconditioner:
    """(LLᵀ + z)⁻¹, with a shift z for each column."""
    factor = _nystrom(problem, 2_000)
    values, vectors = scipy.linalg.eigh(factor.T @ factor, driver="evd")
    factor = placed(factor)
    vectors, shifted, row = map(everywhere, (vectors, values[:, None] + shifts, shifts[None]))

    def apply(residual: Vectors) -> Vectors:
        along = real_map(lambda parts: (parts.T @ factor @ vectors).T, residual) / shifted
        return (residual - real_map(lambda parts: factor @ (vectors @ parts), along)) / row

    return apply
