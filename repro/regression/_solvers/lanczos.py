"""Block Lanczos solver: g(K)y ≈ V g(VᵀKV) Vᵀy on one Krylov basis V for every filter.

Where each pass over the Gram matrix computes it anew, random vectors beside y widen the block. They
capture the large eigenvalues in a few passes. With a stored matrix they cost more than they save.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from repro._core import devices, precision, progress
from repro._core.types import Floats
from repro.regression import _accuracy, _gram
from repro.regression._filters import Filter
from repro.regression._fit import Expansion
from repro.regression._operator import Operator, is_stored
from repro.regression._problem import Problem
from repro.regression._solvers._interface import Decomposition, Solver
from repro.regression._vectors import Columns, everywhere, namespace, orthonormal, placed

_TOLERANCE = 1e-9  # on predictions, relative to max |y|
_LARGEST_BASIS = 3_000
_USUAL_BASIS = 250
_WIDTH_IF_RECOMPUTED = 64
# For a decomposition: the random vectors, which also estimate traces, and the first basis.
_PROBES, _FIRST_BASIS, _FIRST_PASSES = 24, 200, 30


class _Krylov:
    """An orthonormal basis V that begins with y and further vectors, and VᵀKV."""

    def __init__(self, problem: Problem, gram: Operator, further: Floats, budget: int) -> None:
        n, start = len(problem.x), np.hstack([problem.root_counts * problem.y, further])
        devices.require_room(
            f"A Krylov basis for {n:,} points", 8 * n * budget, "Use fewer points."
        )
        # A block cut short would have an incomplete residual.
        self.budget = budget - budget % start.shape[1] if budget < n else budget
        self.problem, self.gram, self.size = problem, gram, 0
        self._start = self.residual = placed(start)
        self._basis = Columns(self._start, self.budget)
        self._projection = np.zeros((self.budget, self.budget))

    def extend(self) -> slice:
        """One pass over the Gram matrix. It returns the new vectors' places."""
        block = self.residual[:, : min(self._start.shape[1], self.budget - self.size)]
        block = devices.agreed(orthonormal(block, self._basis.matrix))
        self._basis.append(block)
        new, self.size = slice(self.size, self._basis.count), self._basis.count
        known, image = self._basis.matrix, self.gram @ block
        overlaps = (image.T @ known).T
        self.residual = image - known @ overlaps
        self._projection[: self.size, new] = np.asarray(overlaps)[: self.size]
        return new

    def eigen(self) -> tuple[Floats, Floats, Floats]:
        """The eigenvalues and vectors of VᵀKV, and the first block in terms of those."""
        values, vectors = np.linalg.eigh(self._projection[: self.size, : self.size], "U")
        _gram.require_definite(self.problem.kernel, values)
        return (
            values,
            vectors,
            vectors.T @ np.asarray(self._start.T @ self._basis.matrix).T[: self.size],
        )

    @precision.float64()
    def coefficients(self, reduced: Floats) -> Floats:
        known = self._basis.matrix
        padded = np.pad(reduced, ((0, known.shape[1] - len(reduced)), (0, 0), (0, 0)))
        combined = np.asarray(namespace(known).tensordot(known, everywhere(padded), 1))
        return devices.agreed(self.problem.root_counts[:, None] * combined[: len(self.problem.x)])


def _gains(values: Floats, filters: Sequence[Filter]) -> Floats:
    return np.stack([filter(values) for filter in filters], axis=1)


def _filtered(values: Floats, vectors: Floats, y: Floats, filters: Sequence[Filter]) -> Floats:
    """g(VᵀKV) Vᵀy, with the axes (basis vector, filter, output)."""
    return np.tensordot(vectors, _gains(values, filters)[:, :, None] * y[:, None], 1)


@precision.float64()
def _iterate(problem: Problem, filters: Sequence[Filter], budget: int) -> Expansion | None:
    """The fit, or None if a basis of `budget` vectors does not reach the tolerance."""
    (n, outputs), strengths = problem.y.shape, np.array([filter.strength for filter in filters])
    if np.isinf(strengths).any() or outputs > budget:
        return None
    gram, checked_size = Operator(problem.kernel, problem.x, problem.root_counts), 0
    width = outputs if gram.is_stored else max(outputs, _WIDTH_IF_RECOMPUTED)
    further = np.random.default_rng(0).standard_normal((n, width - outputs))
    krylov = _Krylov(problem, gram, further, budget)
    with progress.bar("Lanczos", None, unit="pass") as bar:
        while krylov.size < krylov.budget:
            new, size = krylov.extend(), krylov.size
            bar.update()
            if gram.is_stored and size < min(1.1 * checked_size, krylov.budget):
                continue
            checked_size, (values, vectors, loadings) = size, krylov.eigen()
            reduced = _filtered(values, vectors, loadings[:, :outputs], filters)
            triangle = np.asarray(namespace(krylov.residual).linalg.qr(krylov.residual, "r"))
            # A residual r costs at most ‖r‖·√strength in the RKHS norm, which bounds predictions.
            reach = np.sqrt(strengths * gram.largest_entry)[:, None]
            bound = reach * np.linalg.norm(np.tensordot(triangle, reduced[new], 1), axis=0)
            if size == n or devices.agreed((bound <= _TOLERANCE * np.abs(problem.y).max(0)).all()):
                coefficients = krylov.coefficients(reduced)
                error = _accuracy.rounding_error(problem, gram.largest_entry, coefficients)
                if error > _TOLERANCE and size == n:
                    return None  # the dense solver knows which directions to drop
                _accuracy.warn_if_inaccurate(error)
                return Expansion(problem, coefficients)
    return None


def _decomposition(krylov: _Krylov) -> Decomposition:
    """The probes' weights on the Ritz values are a Gauss rule for traces (Ubaru et al., 2017)."""
    problem, (values, vectors, loadings) = krylov.problem, map(devices.agreed, krylov.eigen())
    y, probes = np.split(loadings, [problem.y.shape[1]], 1)
    values = values.clip(8 * _accuracy.EPSILON * values[-1])  # below that they are rounding

    def solve(filters: Sequence[Filter]) -> Expansion:
        return Expansion(problem, krylov.coefficients(_filtered(values, vectors, y, filters)))

    return Decomposition(problem, values, y, (probes**2).mean(1), partial(_gains, values), solve)


class Lanczos(Solver):
    def cost(self, problem: Problem, filters: Sequence[Filter]) -> float:
        strength = max(filter.strength for filter in filters)
        if strength == math.inf:
            return math.inf
        if not is_stored(len(problem.x)):
            return _USUAL_BASIS
        # The passes grow about as this root. The cap keeps a guess from picking a dear solver.
        return min(max(_USUAL_BASIS, 150 * strength ** (1 / 3)), 4 * _USUAL_BASIS)

    def solve(self, problem: Problem, filters: Sequence[Filter], budget: float) -> Expansion | None:
        return _iterate(problem, filters, int(min(budget, _LARGEST_BASIS, len(problem.x))))

    def cost_of_decomposing(self, problem: Problem, traces: bool) -> float:
        wide, narrow = 15 * (_PROBES + problem.y.shape[1]), 60 * (1 + problem.y.shape[1])
        return wide if traces else min(wide, narrow)

    def decompositions(self, problem: Problem, traces: bool) -> Iterator[Decomposition]:
        (n, outputs), count, due = problem.y.shape, _PROBES, _FIRST_BASIS
        if (budget := min(_LARGEST_BASIS, n // 2)) < _PROBES + outputs:
            return
        if not traces and is_stored(n):  # a narrow block takes more passes, but far cheaper ones
            count, due = 1, min(due, _FIRST_PASSES * (outputs + 1))
        probes = np.random.default_rng(0).choice([-1.0, 1.0], (n, count))
        with precision.float64():
            gram = Operator(problem.kernel, problem.x, problem.root_counts)
            krylov = _Krylov(problem, gram, probes, budget)
        try:
            while due <= krylov.budget:
                with precision.float64(), progress.bar("Lanczos", due, initial=krylov.size) as bar:
                    while krylov.size < due:
                        new = krylov.extend()
                        bar.update(new.stop - new.start)
                    found = _decomposition(krylov)
                yield found
                due = krylov.size * 3 // 2
        finally:
            del krylov.gram  # the decompositions outlive it, while another fold stores its matrix


SOLVER = Lanczos()
