"""Flow that goes far toward the data, on one basis that the residuals of all its poles extend.

This is Davidson's method (1975) for g(K)y ≈ V g(VᵀKV) Vᵀy. Lanczos would extend V by the residual
itself, and need as many passes as unpreconditioned CG. Conjugate gradients on each pole would
carry 24 vectors through every pass, where a few combinations of them do as well.
"""

import numpy as np

from repro._core import devices, precision, progress
from repro._core.types import Floats
from repro.regression import _gram
from repro.regression._filters import Filter
from repro.regression._operator import Operator
from repro.regression._problem import Problem
from repro.regression._solvers import _preconditioners
from repro.regression._solvers._preconditioners import Preconditioner
from repro.regression._vectors import Columns, Vectors, everywhere, orthonormal, placed

_TOLERANCE = 1e-9  # on the residuals of the poles, times their weights, over ‖y‖
_LARGEST_BASIS = 1_500
_WIDTH_IF_STORED, _WIDTH_IF_RECOMPUTED = 4, 12


def _combined(columns: Columns, shares: Floats) -> Vectors:
    padding = (0, columns.matrix.shape[1] - len(shares)), (0, 0)
    return columns.matrix @ everywhere(np.pad(shares, padding))


def _one_output(
    problem: Problem,
    gram: Operator,
    precondition: Preconditioner,
    filter: Filter,
    y: Floats,
    most: int,
) -> tuple[Floats, float]:
    """g(K)y for a y of length 1, and its residual."""
    (poles, weights), n = filter.poles(), len(y)
    width = min(n, _WIDTH_IF_STORED if gram.is_stored else _WIDTH_IF_RECOMPUTED)
    budget = min(_LARGEST_BASIS, most * width, n)
    devices.require_room(f"A basis for {n:,} points", 16 * n * budget, "Use fewer points.")
    block = placed(np.c_[y, np.random.default_rng(0).standard_normal((n, width - 1))])
    basis, images = Columns(block, budget), Columns(block, budget)
    projection, target = np.zeros((budget, budget)), placed(y[:, None])
    with progress.bar("conjugate gradients", None, unit="product") as bar:
        while True:
            block = devices.agreed(orthonormal(block[:, : budget - basis.count], basis.matrix))
            basis.append(block)
            images.append(image := gram @ block)
            size, new = basis.count, slice(basis.count - block.shape[1], basis.count)
            projection[new, :size] = np.asarray(image.T @ basis.matrix)[:, :size]
            values, vectors = map(devices.agreed, np.linalg.eigh(projection[:size, :size]))
            _gram.require_definite(problem.kernel, values)
            loadings = np.asarray(target.T @ basis.matrix)[0, :size] @ vectors

            each = loadings[:, None] * weights / (values[:, None] + poles)
            each = np.c_[each.real, each.imag]
            residuals = _combined(images, vectors @ each)
            residuals -= _combined(basis, vectors @ (values[:, None] * each))
            squares, mixes = np.linalg.eigh(devices.agreed(np.asarray(residuals.T @ residuals)))
            residual = float(abs(squares[-1]) ** 0.5)
            bar.set_postfix_str(f"residual {residual:.1e}", refresh=False)
            bar.update()
            if residual <= _TOLERANCE or size == budget:
                solution = _combined(basis, vectors @ (filter(values) * loadings)[:, None])
                return np.asarray(solution)[:n, 0], residual
            block = precondition(residuals @ everywhere(mixes[:, ::-1][:, :width].copy()))


@precision.float64()
def iterate(
    problem: Problem, gram: Operator, filter: Filter, most: int
) -> tuple[Floats, float, bool]:
    """The coefficients, their relative residual, and whether that is within the tolerance."""
    # The poles of most weight lie about this far from 0.
    precondition = _preconditioners.for_one_shift(problem, 3 / filter.strength, gram.largest_entry)
    targets, worst = problem.root_counts * problem.y, 0.0
    solutions = np.zeros(targets.shape)
    for output in np.flatnonzero(targets.any(0)):
        y = targets[:, output] / (unit := np.abs(targets[:, output]).max())
        length = np.linalg.norm(y)
        solved, residual = _one_output(problem, gram, precondition, filter, y / length, most)
        solutions[:, output], worst = unit * length * solved, max(worst, residual)
    return devices.agreed(problem.root_counts * solutions), worst, worst <= _TOLERANCE
