"""Dense solver: one Cholesky factorisation, or one eigendecomposition for a whole path."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
import scipy.linalg

from repro._core import devices, memory, precision, progress
from repro._core.types import Floats
from repro._core.warn import warn
from repro.errors import AccuracyWarning
from repro.kernels import Kernel
from repro.regression import _gram
from repro.regression._accuracy import (
    EPSILON,
    REMEDY,
    TOLERATED_ERROR,
    rounding_error,
    warn_if_inaccurate,
)
from repro.regression._filters import Filter
from repro.regression._fit import Expansion
from repro.regression._problem import Problem
from repro.regression._solvers._interface import Solver

# On several threads, OpenBLAS's Cholesky factorisation crashes from about 16,000 rows on (its issue
# 1413). So a larger matrix is factorised a panel of columns at a time.
_MOST_ROWS_AT_ONCE, _PANEL = 8_192, 1_024


def _only_shift(filters: Sequence[Filter]) -> float | None:
    """z if the whole task is (K + z)⁻¹y, for which a Cholesky factorisation will do."""
    return filters[0].shift if len(filters) == 1 else None


def _matrix(problem: Problem, copies: float) -> tuple[Floats, float]:
    """The weighted Gram matrix as LAPACK takes it in place (lower, by columns), and max K(x,x)."""
    n = len(problem.x)
    memory.require(
        f"A dense solve on {n:,} points",
        copies * 8 * n**2,
        'Use solver="cg" for one ridge or for interpolation, or fewer points.',
    )
    matrix = _gram.upper_gram(problem.kernel, problem.x, problem.counts).T
    return matrix, float((matrix.diagonal() / problem.counts).max())


def _eigh(lower: Floats) -> tuple[Floats, Floats]:
    if not devices.float64_is_accelerated():  # on a CPU, SciPy works in place and is no slower
        return scipy.linalg.eigh(lower, overwrite_a=True, check_finite=False, driver="evd")
    with precision.float64():
        values, vectors = jnp.linalg.eigh(lower, "L", symmetrize_input=False)
        return np.asarray(values), np.asarray(vectors)


def _cholesky_on_host(lower: Floats) -> Floats | None:
    """The factor, in place, or None if the matrix is not positive definite."""
    if len(lower) <= _MOST_ROWS_AT_ONCE:
        factor, failed_at = scipy.linalg.lapack.dpotrf(
            lower, lower=True, clean=False, overwrite_a=True
        )
        return None if failed_at else factor
    for start in progress.track(range(0, len(lower), _PANEL), "factorising"):
        end = start + _PANEL
        columns, corner = lower[start:, start:end], lower[start:end, start:end]
        columns -= (lower[start:end, :start] @ lower[start:, :start].T).T
        corner[:], failed_at = scipy.linalg.lapack.dpotrf(corner, lower=True)
        if failed_at:
            return None
        lower[end:, start:end] = scipy.linalg.blas.dtrsm(
            1.0, corner, lower[end:, start:end], side=1, lower=True, trans_a=True
        )
    return lower


def _cholesky(lower: Floats) -> Floats | None:
    if not devices.float64_is_accelerated():
        return _cholesky_on_host(lower)
    with precision.float64():
        factor = np.asarray(jnp.linalg.cholesky(lower, symmetrize_input=False))
    return factor if np.isfinite(factor.diagonal()).all() else None


class Spectrum:
    """The eigendecomposition of a problem, from which any filter costs O(n²)."""

    def __init__(self, problem: Problem) -> None:
        matrix, self._largest_entry = _matrix(problem, copies=3)
        values, self.vectors = _eigh(_gram.require_finite(matrix))
        _gram.require_definite(problem.kernel, values)
        self.values, self.problem = np.maximum(values, 0), problem
        self.loadings = self.vectors.T @ (problem.root_counts * problem.y)
        self._noise = max(8 * EPSILON * self.values[-1], -values[0])

    def _lost(self, filter: Filter) -> np.ndarray:
        """Directions whose eigenvalue is rounding noise, which this filter would amplify."""
        return (self.values <= self._noise) & (filter.strength >= 1e-3 / max(self._noise, 1e-300))

    def gains(self, filters: Sequence[Filter]) -> Floats:
        """g(λ), with the axes (eigenvalue, filter)."""
        return np.stack([np.where(self._lost(f), 0, f(self.values)) for f in filters], axis=1)

    def solve(self, filters: Sequence[Filter]) -> Expansion:
        problem = self.problem
        filtered = self.gains(filters)[:, :, None] * self.loadings[:, None]
        coefficients = np.tensordot(problem.root_counts * self.vectors, filtered, 1)
        lost = self._lost(max(filters, key=lambda f: f.strength))
        if np.linalg.norm(self.loadings[lost]) > TOLERATED_ERROR * np.linalg.norm(self.loadings):
            warn(
                f"The Gram matrix has numerical rank {(~lost).sum()} of {len(lost)}, so the fit "
                f"is a least-squares one and misses the data. {REMEDY}",
                AccuracyWarning,
            )
        else:
            warn_if_inaccurate(rounding_error(problem, self._largest_entry, coefficients))
        return Expansion(problem, coefficients)


def _eigenvalues_and_powers(kernel: Kernel, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The falling eigenvalues of K/n, and the mean square of y along each eigenvector."""
    spectrum = Spectrum(Problem.of(kernel, x, y))
    return spectrum.values[::-1] / len(x), (spectrum.loadings**2).sum(1)[::-1] / len(x)


def factorised(problem: Problem, shift: float) -> tuple[Floats | None, float]:
    """The lower Cholesky factor of the weighted K + shift, if it has one; and max K(x,x)."""
    matrix, largest_entry = _matrix(problem, copies=1.1)
    matrix[np.diag_indices_from(matrix)] += shift
    return _cholesky(matrix), largest_entry


def _by_cholesky(problem: Problem, shift: float) -> Expansion | None:
    factor, largest_entry = factorised(problem, shift)
    if factor is None:
        return None
    solved = scipy.linalg.cho_solve(
        (factor, True), problem.root_counts * problem.y, check_finite=False
    )
    coefficients = (problem.root_counts * solved)[:, None]
    is_accurate = rounding_error(problem, largest_entry, coefficients) <= TOLERATED_ERROR
    return Expansion(problem, coefficients) if is_accurate else None


class Dense(Solver):
    def cost(self, problem: Problem, filters: Sequence[Filter]) -> float:
        n, is_path = len(problem.x), _only_shift(filters) is None
        if n > 1_000 and (3 if is_path else 1.1) * 8 * n**2 > memory.available_bytes():
            return math.inf
        return 1 + n // (4 if is_path else 32)

    def solve(self, problem: Problem, filters: Sequence[Filter], budget: float) -> Expansion:
        shift = _only_shift(filters)
        quick = None if shift is None else _by_cholesky(problem, shift)
        return quick or Spectrum(problem).solve(filters)


SOLVER = Dense()
