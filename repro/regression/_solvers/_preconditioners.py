"""Approximations of (K + z)⁻¹ that are cheap to apply. K is weighted, as `Operator` has it.

Nyström's K ≈ LLᵀ takes the large eigenvalues (Frangella, Tropp and Udell, 2023). What it leaves is
nearly local, and gets Vecchia's sparse inverse Cholesky factor (Schäfer et al., 2021).
"""

from collections.abc import Callable

import jax
import numpy as np
import scipy.linalg
import scipy.sparse
from jaxtyping import Array

from repro._core import memory, precision, progress
from repro._core.types import Floats
from repro.kernels import Kernel, _evaluated
from repro.regression import _gram
from repro.regression._problem import Problem

Preconditioner = Callable[[np.ndarray], np.ndarray]

_NEIGHBOURS = 50  # 30 cost less to set up, but take half as many products again
_ROWS_AT_ONCE = 256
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
    for rows in range(0, n, 8 * _ROWS_AT_ONCE):  # in place, since it is the largest array
        block = slice(rows, rows + 8 * _ROWS_AT_ONCE)
        factor[block] = problem.root_counts[block] * (factor[block] @ whiten)
    return factor


def _earlier_neighbours(x: Floats) -> np.ndarray:
    """For each row, near rows that come before it in a random order, then itself. −1 fills up."""
    from sklearn.neighbors import NearestNeighbors

    order, start = np.random.default_rng(1).permutation(len(x)), 0
    found, points = np.full((len(x), _NEIGHBOURS + 1), -1), x[order] - x.mean(0)
    found[:, -1] = np.arange(len(x))
    while start < len(x):
        end = min(len(x), max(start + start // 4, 2 * _NEIGHBOURS))
        search = NearestNeighbors(n_neighbors=min(end, 2 * _NEIGHBOURS)).fit(points[:end])
        near = search.kneighbors(points[start:end], return_distance=False)
        is_later = near >= np.arange(start, end)[:, None]
        first = np.argsort(is_later, axis=1, kind="stable")[:, :_NEIGHBOURS]
        chosen = np.take_along_axis(np.where(is_later, -1, order[near]), first, 1)
        found[order[start:end], : chosen.shape[1]], start = chosen, end
    return found


@jax.jit
@jax.default_matmul_precision("highest")
def _small_grams(kernel: Kernel, groups: Array) -> Array:
    return jax.vmap(lambda x: _evaluated(kernel, x, x))(groups)


def _vecchia(problem: Problem, factor: Floats, shift: float) -> scipy.sparse.csr_array:
    """A sparse G with GᵀG ≈ (K − LLᵀ + z)⁻¹: row i is what its neighbours leave open of point i."""
    groups, n, scale = _earlier_neighbours(problem.x), len(factor), problem.root_counts[:, 0]
    entries, identity = np.empty(groups.shape), np.eye(groups.shape[1])
    size = int(
        np.clip(
            problem.kernel._most_rows(problem.x.shape[1:]) ** 2 // len(identity) ** 2,
            1,
            _ROWS_AT_ONCE,
        )
    )
    for start in progress.track(range(0, n, size), "preconditioner"):
        rows = groups[np.arange(start, start + size) % n]
        with precision.float64():
            gram = np.asarray(
                _small_grams(precision.cast(problem.kernel, np.float64), problem.x[rows])
            )
        gram, low = gram * scale[rows][:, None] * scale[rows][:, :, None], factor[rows]
        # The floor stands in for rounding, which may leave a smooth kernel's remainder indefinite.
        floor = shift + 1e-13 * gram[:, -1:, -1:] + 1e-300
        is_real = (rows >= 0)[:, None] & (rows >= 0)[:, :, None]
        remainder = np.where(is_real, gram - low @ low.mT + floor * identity, identity)
        column = np.linalg.solve(remainder, identity[-1])
        is_sound = column[:, -1:] > 0
        column = np.where(is_sound, column, identity[-1] / (floor[:, 0] + gram[:, -1:, -1]))
        entries[start : start + size] = (column / np.sqrt(column[:, -1:]))[: n - start]
    return scipy.sparse.csr_array(
        (entries[groups >= 0], (np.nonzero(groups >= 0)[0], groups[groups >= 0])), (n, n)
    )


def for_one_shift(problem: Problem, shift: float) -> Preconditioner:
    """(LLᵀ + (GᵀG)⁻¹)⁻¹, by Woodbury's identity."""
    # In few dimensions the neighbours do most of the work.
    factor = _nystrom(problem, 200 if problem.x.shape[1] <= 3 else 1_000)
    sparse = _vecchia(problem, factor, shift)
    for start in range(0, factor.shape[1], 64):
        factor[:, start : start + 64] = sparse @ factor[:, start : start + 64]
    values, vectors = np.linalg.eigh(factor.T @ factor)
    inner = vectors / (1 + 1e-14 * values[-1] + values.clip(0)) @ vectors.T

    def apply(residual: np.ndarray) -> np.ndarray:
        whitened = sparse @ residual
        return sparse.T @ (whitened - factor @ (inner @ (factor.T @ whitened)))

    return apply


def for_complex_shifts(problem: Problem, shifts: np.ndarray) -> Preconditioner:
    """(LLᵀ + z)⁻¹, with a shift z for each column."""
    factor = _nystrom(problem, 2_000)
    values, vectors = scipy.linalg.eigh(factor.T @ factor, driver="evd")

    def apply(residual: np.ndarray) -> np.ndarray:
        along = real_map(lambda parts: vectors.T @ (factor.T @ parts), residual) / (
            values[:, None] + shifts
        )
        return (residual - real_map(lambda parts: factor @ (vectors @ parts), along)) / shifts

    return apply


def real_map(linear: Callable[[Floats], Floats], columns: np.ndarray) -> np.ndarray:
    """A real linear map of columns that may be complex, as twice as many real ones."""
    return np.ascontiguousarray(linear(np.ascontiguousarray(columns).view(float))).view(
        columns.dtype
    )
