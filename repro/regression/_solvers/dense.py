"""Dense solver: one Cholesky factorisation, or one eigendecomposition for a whole path."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import scipy.linalg

from repro._core import memory
from repro._core.types import Floats
from repro._core.warn import warn
from repro.errors import AccuracyWarning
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


def _only_shift(filters: Sequence[Filter]) -> float | None:
    """z if the whole task is (K + z)⁻¹y, for which a Cholesky factorisation will do."""
    return filters[0].shift if len(filters) == 1 else None


def _matrix(problem: Problem, copies: float) -> tuple[Floats, float]:
    """The weighted Gram matrix as LAPACK takes it in place (lower, by columns), and max K(x,x)."""
    n = len(problem.x)
    memory.require(
        f"A dense solve on {n:,} points",
        copies * 8 * n**2,
        "Use fewer points, or stop early or add a ridge, so that the Lanczos solver applies.",
    )
    matrix = _gram.upper_gram(problem.kernel, problem.x, problem.counts).T
    return matrix, float((matrix.diagonal() / problem.counts).max())


class Spectrum:
    """The eigendecomposition of a problem, from which any filter costs O(n²)."""

    def __init__(self, problem: Problem) -> None:
        matrix, self._largest_entry = _matrix(problem, copies=3)
        values, self.vectors = scipy.linalg.eigh(
            _gram.require_finite(matrix), overwrite_a=True, check_finite=False, driver="evd"
        )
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


def _by_cholesky(problem: Problem, shift: float) -> Expansion | None:
    matrix, largest_entry = _matrix(problem, copies=1.1)
    matrix[np.diag_indices_from(matrix)] += shift
    with suppress(np.linalg.LinAlgError):
        factor = scipy.linalg.cho_factor(matrix, lower=True, overwrite_a=True, check_finite=False)
        solved = scipy.linalg.cho_solve(factor, problem.root_counts * problem.y, check_finite=False)
        coefficients = (problem.root_counts * solved)[:, None]
        if rounding_error(problem, largest_entry, coefficients) <= TOLERATED_ERROR:
            return Expansion(problem, coefficients)
    return None


class Dense(Solver):
    def cost(self, problem: Problem, filters: Sequence[Filter]) -> float:
        return 1 + len(problem.x) // (4 if _only_shift(filters) is None else 32)

    def solve(self, problem: Problem, filters: Sequence[Filter], budget: float) -> Expansion:
        shift = _only_shift(filters)
        quick = None if shift is None else _by_cholesky(problem, shift)
        return quick or Spectrum(problem).solve(filters)


SOLVER = Dense()
