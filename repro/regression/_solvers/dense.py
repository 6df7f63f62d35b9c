"""Dense solver: a Cholesky factor for one ridge, a band for many, or else the eigenvectors."""

import math
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg

from repro._core import devices, memory, precision, progress
from repro._core.types import Floats
from repro._core.warn import warn
from repro.errors import AccuracyWarning, InputError, TooLargeError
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
from repro.regression._solvers import _band, _cholesky
from repro.regression._solvers._interface import Decomposition, Solver

_MOST_EIGENVECTORS = 32_766  # LAPACK counts its workspace of 2n² + 6n + 1 elements in 32 bits
_POINTS_AT_ONCE = 1_024


def _factorised_shifts(n: int, filters: Sequence[Filter]) -> list[float]:
    """Each z, if the whole task is (K + z)⁻¹y and is done sooner without the eigenvectors."""
    shifts = [filter.shift for filter in filters if filter.shift is not None]
    is_quick = len(shifts) == 1 or _band.pays(n, len(shifts))
    return shifts if len(shifts) == len(filters) and is_quick else []


def _bytes_of_spectrum(n: int) -> float:
    return (5 if devices.float64_is_accelerated() else 3) * 8 * n**2


def _eigh(problem: Problem) -> tuple[Floats, Floats, float]:
    """The eigenvalues and eigenvectors of the weighted Gram matrix, and max K(x, x)."""
    kernel, x, n = problem.kernel, problem.x, len(problem.x)
    what = f"A dense solve on {n:,} points"
    if n > _MOST_EIGENVECTORS:
        raise TooLargeError(
            f"{what} needs an eigendecomposition, which takes at most {_MOST_EIGENVECTORS:,}. "
            f"{_cholesky.REMEDY}"
        )
    devices.require_room(what, _bytes_of_spectrum(n), _cholesky.REMEDY, shared=False)
    if not devices.float64_is_accelerated():  # on a CPU, SciPy works in place and is no slower
        lower = _gram.require_finite(_gram.upper_gram(kernel, x, problem.counts).T)
        largest_entry = float((lower.diagonal() / problem.counts).max())
        values, vectors = scipy.linalg.eigh(
            lower, overwrite_a=True, check_finite=False, driver="evd"
        )
        return values, vectors, largest_entry
    memory.require(what, 2 * 8 * n**2, _cholesky.REMEDY)  # the eigenvectors come to the host
    largest_entry = float(_gram.gram_diagonal(kernel, x).max())
    with precision.float64():  # XLA cannot share an eigendecomposition among devices
        scale = jnp.asarray(problem.root_counts)
        matrix = _gram.require_finite(scale * kernel(jnp.asarray(x)) * scale.T)
        values, vectors = jax.device_get(jnp.linalg.eigh(matrix))
    return values, vectors, largest_entry


class Spectrum:
    """The eigendecomposition of a problem, from which any filter costs O(n²)."""

    def __init__(self, problem: Problem) -> None:
        values, self.vectors, self._largest_entry = _eigh(problem)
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


def _by_factors(problem: Problem, shifts: list[float]) -> Expansion | None:
    """None if only the eigenvectors can tell what rounding has left of the fit."""
    targets = problem.root_counts * problem.y
    factor: _cholesky.Factor | _band.Band
    if len(shifts) == 1:
        factor = _cholesky.factorised(problem, *shifts)
        solved = factor.solve(targets)[:, None] if factor.exists else None
    else:
        factor = _band.Band(problem)
        solved = factor.solve(targets, shifts)
    if solved is None:
        return None
    coefficients = problem.root_counts[:, None] * solved
    is_accurate = rounding_error(problem, factor.largest_entry, coefficients) <= TOLERATED_ERROR
    return Expansion(problem, coefficients) if is_accurate else None


def _if_room(cost: float, n: int, needed: float, *, shared: bool = True) -> float:
    return math.inf if n > 1_000 and needed > devices.room(shared=shared) else cost


class Dense(Solver):
    def cost(self, problem: Problem, filters: Sequence[Filter]) -> float:
        n = len(problem.x)
        if not (shifts := _factorised_shifts(n, filters)):
            return self.cost_of_decomposing(problem, True)
        if len(shifts) > 1:
            return _if_room(1 + n // 6, n, _band.needed_bytes(n))
        return _if_room(1 + n // 32, n, _cholesky.needed_bytes(n))

    def cost_of_decomposing(self, problem: Problem, traces: bool) -> float:
        if (n := len(problem.x)) > _MOST_EIGENVECTORS:
            return math.inf
        return _if_room(1 + n // 4, n, _bytes_of_spectrum(n), shared=False)

    def solve(self, problem: Problem, filters: Sequence[Filter], budget: float) -> Expansion:
        shifts = _factorised_shifts(len(problem.x), filters)
        quick = _by_factors(problem, shifts) if shifts else None
        return quick or Spectrum(problem).solve(filters)

    def decompositions(self, problem: Problem, traces: bool) -> Iterator[Decomposition]:
        own = Spectrum(problem)
        ones = np.ones(len(own.values))
        yield Decomposition(
            problem, own.values, own.loadings, ones, own.gains, own.solve, own.vectors
        )

    def variance(self, problem: Problem, ridge: Filter, x: Floats, budget: float) -> Floats:
        factor, explained = _cholesky.factorised(problem, ridge.shift or 0.0), []
        if not factor.exists:
            raise InputError(
                "The Gram matrix is singular, so there is no standard deviation. Raise alpha."
            )
        for start in progress.track(range(0, len(x), _POINTS_AT_ONCE), "variances"):
            cross = _gram.cross_gram(problem.kernel, problem.x, x[start : start + _POINTS_AT_ONCE])
            explained.append((factor.whiten(problem.root_counts * cross) ** 2).sum(0))
        return _gram.gram_diagonal(problem.kernel, x) - np.concatenate(explained)


SOLVER = Dense()
