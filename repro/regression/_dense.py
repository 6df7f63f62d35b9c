"""Dense solver: one Cholesky factorisation, or one eigendecomposition for a whole path."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import scipy.linalg

from repro import _checks
from repro._checks import Floats
from repro.errors import AccuracyWarning
from repro.regression import _gram
from repro.regression._fit import Expansion
from repro.regression._problem import Filter, Problem

_EPSILON = float(np.finfo(float).eps)
_TOLERATED_ERROR = 1e-6
_REMEDY = "Stop earlier, add a ridge, standardise the inputs or narrow the bandwidth."


def takes_cholesky(filters: Sequence[Filter]) -> bool:
    return len(filters) == 1 and filters[0].is_rational


def rounding_error(problem: Problem, largest_entry: float, coefficients: Floats) -> float:
    """About how far rounding in the kernel's values moves a prediction, relative to max |y|."""
    scale = np.abs(problem.y).max(0) + np.finfo(float).tiny
    return float(_EPSILON * largest_entry * np.linalg.norm(coefficients / scale, axis=0).max())


def warn_if_inaccurate(error: float) -> None:
    if not error <= _TOLERATED_ERROR:
        warnings.warn(
            "The Gram matrix is nearly singular: rounding may change predictions by about "
            f"{min(error, 1):.0e} of the largest |y|. {_REMEDY}",
            AccuracyWarning,
            stacklevel=5,
        )


def _matrix(problem: Problem, copies: float) -> tuple[Floats, float]:
    """The weighted Gram matrix as LAPACK takes it in place (lower, by columns), and max K(x,x)."""
    n = len(problem.x)
    _checks.fits_in_memory(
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
        values, self.vectors = scipy.linalg.eigh(matrix, overwrite_a=True, driver="evd")
        self.values, self.problem = np.maximum(values, 0), problem
        self.loadings = self.vectors.T @ (problem.root_counts * problem.y)
        self._noise = 8 * _EPSILON * self.values[-1]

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
        if np.linalg.norm(self.loadings[lost]) > _TOLERATED_ERROR * np.linalg.norm(self.loadings):
            warnings.warn(
                f"The Gram matrix has numerical rank {(~lost).sum()} of {len(lost)}, so the fit "
                f"is a least-squares one and misses the data. {_REMEDY}",
                AccuracyWarning,
                stacklevel=5,
            )
        else:
            warn_if_inaccurate(rounding_error(problem, self._largest_entry, coefficients))
        return Expansion(problem, coefficients)


def _by_cholesky(problem: Problem, filter: Filter) -> Expansion | None:
    matrix, largest_entry = _matrix(problem, copies=1.1)
    matrix[np.diag_indices_from(matrix)] += 1 / filter.strength
    with suppress(np.linalg.LinAlgError):
        factor = scipy.linalg.cho_factor(matrix, lower=True, overwrite_a=True, check_finite=False)
        solved = scipy.linalg.cho_solve(factor, problem.root_counts * problem.y, check_finite=False)
        coefficients = (problem.root_counts * solved)[:, None]
        if rounding_error(problem, largest_entry, coefficients) <= _TOLERATED_ERROR:
            return Expansion(problem, coefficients)
    return None


def solve(problem: Problem, filters: Sequence[Filter]) -> Expansion:
    quick = _by_cholesky(problem, filters[0]) if takes_cholesky(filters) else None
    return quick or Spectrum(problem).solve(filters)
