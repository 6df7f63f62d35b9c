"""Block Lanczos solver: g(K)y ≈ V g(VᵀKV) Vᵀy on one Krylov basis V for every filter.

Random vectors beside y widen the block. They capture the large eigenvalues in a few passes
over the Gram matrix, and the passes are what costs.
"""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.linalg

from repro import _checks, _progress
from repro._checks import Floats
from repro.regression import _dense, _gram
from repro.regression._fit import Expansion
from repro.regression._problem import Filter, Problem

_TOLERANCE = 1e-9  # on predictions, relative to max |y|
_LARGEST_STORED_BYTES = 2e9
_LARGEST_BASIS = 3_000


def _operator(problem: Problem) -> tuple[Callable[[Floats], Floats], int, float]:
    """Multiplication by the weighted Gram matrix, a block width that suits it, and max K(x,x)."""
    kernel, x, scale = problem.kernel, problem.x, problem.root_counts
    if 8 * len(x) ** 2 > min(_LARGEST_STORED_BYTES, _checks.available_bytes() / 2):
        largest_entry = float(_gram.diagonal(kernel, x).max())
        return (
            lambda block: scale * _gram.product(kernel, x, None, scale * block),
            64,
            largest_entry,
        )
    matrix = _gram.upper_gram(kernel, x, problem.counts).T
    largest_entry = float((matrix.diagonal() / problem.counts).max())
    return lambda block: scipy.linalg.blas.dsymm(1.0, matrix, block, lower=True), 16, largest_entry


def _orthonormal(block: Floats, basis: Floats) -> Floats:
    """Orthonormal columns that extend `basis`. Twice is enough, even where `block` lacks rank."""
    for _ in range(2):
        block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
    return block


def solve(problem: Problem, filters: Sequence[Filter], budget: int) -> Expansion | None:
    """The fit, or None if a basis of `budget` vectors does not reach the tolerance."""
    (n, outputs), rng = problem.y.shape, np.random.default_rng(0)
    strengths = np.array([filter.strength for filter in filters])
    budget = min(budget, _LARGEST_BASIS, n)
    if np.isinf(strengths).any() or outputs > budget:
        return None
    _checks.fits_in_memory(f"A Krylov basis for {n:,} points", 8 * n * budget, "Use fewer points.")
    multiply, width, largest_entry = _operator(problem)
    y = problem.root_counts * problem.y
    block = np.hstack([y, rng.standard_normal((n, max(width - outputs, 0)))])
    basis, projection = np.empty((n, budget), order="F"), np.zeros((budget, budget))
    size = checked_size = 0
    with _progress.bar("Lanczos", None, unit="pass") as progress:
        while size < budget:
            new = slice(size, min(size + block.shape[1], budget))
            basis[:, new] = _orthonormal(block[:, : budget - size], basis[:, :size])
            size, block = new.stop, _gram.require_finite(multiply(basis[:, new]))
            projection[:size, new] = basis[:, :size].T @ block
            block -= basis[:, :size] @ projection[:size, new]
            progress.update()
            if size < min(1.15 * checked_size, budget) or (
                size < n and new.stop - new.start < width
            ):
                continue
            checked_size = size
            values, vectors = scipy.linalg.eigh(projection[:size, :size], lower=False, driver="evd")
            gains = np.stack([filter(values) for filter in filters], axis=1)
            loadings = vectors.T @ (basis[:, :size].T @ y)
            reduced = np.tensordot(vectors, gains[:, :, None] * loadings[:, None], 1)
            # A residual r costs at most ‖r‖·√strength in the RKHS norm, which bounds predictions.
            residual = np.linalg.norm(
                np.tensordot(np.linalg.qr(block, "r"), reduced[new], 1), axis=0
            )
            bound = residual * np.sqrt(strengths * largest_entry)[:, None]
            if size == n or (bound <= _TOLERANCE * np.abs(problem.y).max(0)).all():
                coefficients = problem.root_counts[:, None] * np.tensordot(
                    basis[:, :size], reduced, 1
                )
                error = _dense.rounding_error(problem, largest_entry, coefficients)
                if error > _TOLERANCE and size == n:
                    return None  # the dense solver knows which directions to drop
                _dense.warn_if_inaccurate(error)
                return Expansion(problem, coefficients)
    return None
