"""Nyström's approximation K ≈ FFᵀ from some centres among the points, in time linear in n."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.linalg

from repro._core import memory, progress
from repro._core.types import Floats
from repro.regression import _gram, _kept
from repro.regression._filters import Family, Filter
from repro.regression._fit import Expansion, Fit, Part
from repro.regression._problem import Problem

NAME = "nystroem"
_ROWS_AT_ONCE = 4_096
_EXPLAINED = 1e-10  # a point adds no direction if the centres leave only this share of its K(x, x)


def needed_bytes(points: int, centres: int) -> float:
    return 8 * centres * (1.4 * points + 5 * centres)


class OnCentres(Expansion):
    """An expansion whose other coefficients are 0."""

    def __init__(self, problem: Problem, centres: np.ndarray, coefficients: Floats) -> None:
        super().__init__(problem, np.zeros((len(problem.x), *coefficients.shape[1:])))
        self.centres, self.coefficients[centres] = centres, coefficients

    def predict(self, x: Floats, part: Part) -> Floats:
        few = self.problem._replace(x=self.problem.x[self.centres])
        return Expansion(few, self.coefficients[self.centres]).predict(x, part)


class Normal(NamedTuple):
    """The eigenvalues and vectors of FᵀWF, and FᵀWy along those."""

    values: Floats
    vectors: Floats
    loadings: Floats

    @classmethod
    def of(cls, matrix: Floats, moments: Floats) -> "Normal":
        values, vectors = scipy.linalg.eigh(matrix, lower=False, check_finite=False, driver="evd")
        return cls(values.clip(0), vectors, vectors.T @ moments)

    def gains(self, filters: Sequence[Filter]) -> Floats:
        return np.stack([filter(self.values) for filter in filters], axis=1)

    def weights(self, filters: Sequence[Filter]) -> Floats:
        """Those of the features, with the axes (feature, filter, output)."""
        return np.tensordot(
            self.vectors, self.gains(filters)[..., None] * self.loadings[:, None], 1
        )


class Features:
    """The first columns of a pivoted Cholesky factor of K. More centres only add columns."""

    def __init__(self, problem: Problem, most: int) -> None:
        n = len(problem.x)
        memory.require(f"Approximating {n:,} points", needed_bytes(n, most), "Use fewer rows.")
        self.problem, self.centres = problem, np.zeros(0, int)
        # By columns, so that those which are never filled take no memory.
        self._columns, self._normal = np.empty((n, most), order="F"), np.zeros((most, most))
        with _kept.suspended():
            self._diagonal = _gram.gram_diagonal(problem.kernel, problem.x)
        self._unexplained = self._diagonal.copy()

    @property
    def matrix(self) -> Floats:
        return self._columns[:, : len(self.centres)]

    @property
    def room(self) -> int:
        """For further centres."""
        return self._columns.shape[1] - len(self.centres)

    @property
    def trace(self) -> float:
        return float(self.problem.counts @ self._diagonal)

    @property
    def is_complete(self) -> bool:
        return not self._chances().any()

    def _chances(self) -> Floats:
        is_open = self._unexplained > 10 * _EXPLAINED * self._diagonal
        return np.where(is_open, self._unexplained * self.problem.counts, 0)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points by what the centres leave of them (Chen, Epperly, Tropp and Webber, 2022)."""
        chances = self._chances()
        count = min(count, int(np.count_nonzero(chances)))
        return rng.choice(len(chances), count, replace=False, p=chances / chances.sum())

    @_kept.suspended()
    def add(self, points: np.ndarray) -> None:
        """As centres, apart from those that the others explain."""
        kernel, x, counts = self.problem.kernel, self.problem.x, self.problem.counts
        known, unit = self.matrix, np.sqrt(self._diagonal[points])
        left = _gram.cross_gram(kernel, x[points], x[points]) - known[points] @ known[points].T
        factor, order, rank, _ = scipy.linalg.lapack.dpstrf(
            left / np.outer(unit, unit), tol=_EXPLAINED, lower=True
        )
        kept = order[:rank] - 1
        points, factor = points[kept], unit[kept, None] * np.tril(factor[:rank, :rank])
        self.centres, shared = np.r_[self.centres, points], known[points]
        new = slice(known.shape[1], len(self.centres))
        for start in progress.track(range(0, len(x), _ROWS_AT_ONCE), f"{new.stop:,} centres"):
            rows = slice(start, start + _ROWS_AT_ONCE)
            block = _gram.cross_gram(kernel, x[rows], x[points]) - known[rows] @ shared.T
            block = scipy.linalg.solve_triangular(factor, block.T, lower=True, overwrite_b=True).T
            self._columns[rows, new] = block
            self._normal[: new.stop, new] += self.matrix[rows].T @ (counts[rows, None] * block)
            self._unexplained[rows] -= np.einsum("ij,ij->i", block, block)
        _gram.require_definite(kernel, np.array([self._unexplained.min(), self.trace]))
        vars(self).pop("whole", None)

    def equations(self) -> tuple[Floats, Floats]:
        """FᵀWF, of which only the upper triangle is to be read, and FᵀWy."""
        size, weighted = len(self.centres), self.problem.counts[:, None] * self.problem.y
        return self._normal[:size, :size], self.matrix.T @ weighted

    @cached_property
    def whole(self) -> Normal:
        return Normal.of(*self.equations())

    def without(self, features: Floats, y: Floats, weights: Floats) -> Normal:
        """That of all rows but these."""
        (matrix, moments), roots = self.equations(), np.sqrt(weights)[:, None]
        scaled = roots * features
        return Normal.of(matrix - scaled.T @ scaled, moments - scaled.T @ (roots * y))

    def fit(self, family: Family, strengths: Floats) -> Fit:
        weights = self.whole.weights([family(strength) for strength in strengths.ravel()])
        coefficients = scipy.linalg.solve_triangular(
            self.matrix[self.centres], weights.reshape(len(weights), -1), "T", lower=True
        )
        solution = OnCentres(self.problem, self.centres, coefficients.reshape(weights.shape))
        return Fit(self.problem, solution, strengths.shape, NAME)
