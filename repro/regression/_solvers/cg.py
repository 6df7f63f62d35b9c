"""Preconditioned conjugate gradients on (K + z)c = y, which need only products with K.

Flow is twelve complex shifts z. For those the same recurrence runs without complex conjugation.
"""

import math
from collections.abc import Sequence

import numpy as np

from repro._core import devices, precision, progress
from repro._core.types import Floats
from repro._core.warn import warn
from repro.errors import AccuracyWarning
from repro.regression import _accuracy, _gram, _kept
from repro.regression._filters import Filter
from repro.regression._fit import Expansion
from repro.regression._operator import Operator, is_stored
from repro.regression._problem import Problem
from repro.regression._solvers import _long_flow, _preconditioners
from repro.regression._solvers._interface import Solver
from repro.regression._vectors import Vectors, everywhere, namespace, placed, real_map

# On ‖residual‖/‖y‖. Flow's solutions are summed with weights that cancel, and need more digits.
_TOLERANCE, _TOLERANCE_OF_FLOW = 1e-8, 1e-10
_MOST_PRODUCTS = 1_000
_MOST_ROWS_ON_A_CPU = 300_000  # more would take days, so they must be asked for by name
_PATIENCE = 100  # products without halving the residual, after which it will not converge
_POINTS_AT_ONCE = 64
_LONG_FLOW = 30  # the strength t/n from which a low rank is too weak a preconditioner


def _summed(rows: Vectors) -> Vectors:
    return rows.sum(0, keepdims=True)


@precision.float64()
def _iterate(
    problem: Problem, gram: Operator, filter: Filter, most: int
) -> tuple[Floats, float, bool]:
    """The coefficients, their relative residual, and whether that is within the tolerance."""
    (poles, weights), (n, outputs) = filter.poles(), problem.y.shape
    shifts, tolerance = poles.repeat(outputs), _TOLERANCE if len(poles) == 1 else _TOLERANCE_OF_FLOW
    if filter.shift is None:
        precondition = _preconditioners.for_complex_shifts(problem, shifts)
    else:
        precondition = _preconditioners.for_one_shift(problem, filter.shift, gram.largest_entry)
    targets = np.tile(problem.root_counts * problem.y, len(poles)).astype(shifts.dtype)
    units = np.abs(targets).max(0) + np.finfo(float).tiny
    lengths = np.linalg.norm(targets / units, axis=0, keepdims=True)
    residual, shifts = placed(targets / units), everywhere(shifts[None])
    xp, sizes = namespace(residual), everywhere(lengths.clip(1))
    solution, direction, inner = 0 * residual, 0 * residual, xp.ones_like(shifts)
    best, least, errors = solution, [1.0], everywhere(lengths) / sizes
    with progress.bar("conjugate gradients", None, unit="product") as bar:
        while (active := errors > tolerance).any():
            if len(least) > most or (len(least) > _PATIENCE and 2 * least[-1] > least[-_PATIENCE]):
                break
            smoothed = precondition(residual)
            before, inner = inner, xp.where(active, _summed(residual * smoothed), 1)
            direction = devices.agreed(active * (smoothed + inner / before * direction))
            image = real_map(gram.__matmul__, direction)
            _require_definite(problem, gram, direction, image)
            image += shifts * direction
            length = devices.agreed(inner / xp.where(active, _summed(direction * image), 1))
            solution, residual = solution + length * direction, residual - length * image
            errors = devices.agreed(xp.linalg.norm(residual, axis=0, keepdims=True) / sizes)
            error = float(errors.max())
            best = solution if error < least[-1] else best
            least.append(min(least[-1], error))
            bar.set_postfix_str(f"residual {error:.1e}", refresh=False)
            bar.update()
    solutions = (units * np.asarray(best)[:n]).reshape(n, -1, outputs)
    summed = np.einsum("npk,p->nk", solutions, weights).real
    return (
        devices.agreed(problem.root_counts * summed),
        least[-1],
        bool((errors <= tolerance).all()),
    )


def _require_definite(problem: Problem, gram: Operator, direction: Vectors, image: Vectors) -> None:
    squares = (abs(direction) ** 2).sum(0).clip(1e-300)
    least = float(((direction.conj() * image).real.sum(0) / squares).min())
    _gram.require_definite(problem.kernel, np.array([least, problem.rows * gram.largest_entry]))


class ConjugateGradients(Solver):
    def cost(self, problem: Problem, filters: Sequence[Filter]) -> float:
        n, outputs = problem.y.shape
        if n > _MOST_ROWS_ON_A_CPU and not devices.float64_is_accelerated():
            return math.inf
        if _kept.has_room(problem.kernel, problem.x):  # the preconditioner would double the work
            return math.inf
        leaves_flow = n < 22_000 and is_stored(n)  # Lanczos serves it better there

        def of(filter: Filter) -> float:
            if filter.shift is not None:  # the products, and the preconditioner
                return 60 * (1 + outputs / 16) + 1e6 / n
            if leaves_flow:
                return math.inf
            return (200 if filter.strength > _LONG_FLOW else 150) * outputs

        return sum(map(of, filters))

    def solve(self, problem: Problem, filters: Sequence[Filter], budget: float) -> Expansion | None:
        gram = Operator(problem.kernel, problem.x, problem.root_counts)
        coefficients = np.zeros((len(problem.x), len(filters), problem.y.shape[1]))
        for index, filter in enumerate(filters):
            if filter.strength < 1e-100:  # the fit is 0 to all purposes, and the shifts overflow
                continue
            most = int(min(_MOST_PRODUCTS, budget / len(filters)))
            is_long = filter.shift is None and filter.strength > _LONG_FLOW
            iterate = _long_flow.iterate if is_long else _iterate
            coefficients[:, index], residual, converged = iterate(problem, gram, filter, most)
            if not converged and budget < math.inf:
                return None
            if not converged:
                warn(
                    f"Conjugate gradients did not converge: the residual is still {residual:.1e} "
                    f"of ‖y‖. {_accuracy.REMEDY}",
                    AccuracyWarning,
                )
        _accuracy.warn_if_inaccurate(
            _accuracy.rounding_error(problem, gram.largest_entry, coefficients)
        )
        return Expansion(problem, coefficients)

    def variance(self, problem: Problem, ridge: Filter, x: Floats, budget: float) -> Floats | None:
        explained = []
        for start in progress.track(range(0, len(x), _POINTS_AT_ONCE), "variances"):
            cross = _gram.cross_gram(problem.kernel, problem.x, x[start : start + _POINTS_AT_ONCE])
            if (solved := self.solve(problem._replace(y=cross), [ridge], budget)) is None:
                return None
            explained.append((cross * solved.coefficients[:, 0]).sum(0))
        return _gram.gram_diagonal(problem.kernel, x) - np.concatenate(explained)


SOLVER = ConjugateGradients()
