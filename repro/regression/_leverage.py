"""What ridge regression predicts at each row while that row's group is left out, with no refit."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.linalg

from repro._core import memory, progress
from repro._core.types import Floats
from repro.kernels import Kernel
from repro.regression import _gram
from repro.regression._approximation import Rows, _approximated
from repro.regression._fit import Fit
from repro.regression._kept import _computing_once
from repro.regression._nystroem import Features
from repro.regression._problem import Problem
from repro.regression._selection import choose

_MOST_EXACT = 8_000  # rows
_JUDGING = 2_000  # centres, on which the ridge is chosen
_LEAST_RIDGE = 1e-9  # of the trace; it lets rows with equal x be told apart
_ROWS_AT_ONCE = 2_048


def _blocks(groups: np.ndarray) -> Iterator[np.ndarray]:
    """The rows (group, member) of some groups of one size."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    for size in np.unique(sizes):
        own, count = order[sizes == size].reshape(-1, size), max(1, _ROWS_AT_ONCE // size)
        yield from np.split(own, range(count, len(own), count))


def _exactly(problem: Problem, rows: Rows, groups: np.ndarray, alpha: float) -> tuple[Floats, Fit]:
    """With A = K + alpha/weights and c = A⁻¹y, a group's residuals are (A⁻¹ on it)⁻¹c."""
    n, x = len(groups), problem.x[rows.site]
    memory.require(f"Leaving out each of {n:,} rows", 24 * n**2, "Use fewer rows.")
    lower = _gram.upper_gram(problem.kernel, x, np.ones(n)).T
    alpha = max(alpha, _LEAST_RIDGE * rows.weights.mean() * lower.trace())
    lower[np.diag_indices(n)] += alpha / rows.weights
    lower = scipy.linalg.cholesky(lower, lower=True, overwrite_a=True, check_finite=False)
    root = scipy.linalg.lapack.dtrtri(lower, lower=True, overwrite_c=True)[0].T
    coefficients, residuals = root @ (root.T @ rows.y), np.empty_like(rows.y)
    for block in _blocks(groups):
        own = root[block]
        residuals[block] = np.linalg.solve(own @ own.mT, coefficients[block])
    return residuals, Fit._of_coefficients(problem.kernel, x, coefficients)


def _on_features(features: Features, rows: Rows, groups: np.ndarray, alpha: float) -> Floats:
    """With the hat matrix UUᵀ, a group's residuals r become (I − UUᵀ on it)⁻¹r."""
    (matrix, moments), residuals = features.equations(), np.empty_like(rows.y)
    alpha = max(alpha, _LEAST_RIDGE * rows.weights.mean() * features.trace / features.problem.rows)
    upper = scipy.linalg.cholesky(matrix + alpha * np.eye(len(matrix)), check_finite=False)
    whitened = partial(scipy.linalg.solve_triangular, upper, trans="T", check_finite=False)
    loadings = whitened(moments)
    for block in progress.track(_blocks(groups), "rows left out"):
        roots, size = np.sqrt(rows.weights[block])[..., None], block.shape[1]
        u = roots * whitened(features.matrix[rows.site[block.ravel()]].T).T.reshape(
            *block.shape, -1
        )
        r = roots * rows.y[block] - np.tensordot(u, loadings, 1)
        if size <= len(loadings):
            residuals[block] = np.linalg.solve(np.eye(size) - u @ u.mT, r) / roots
        else:  # by Woodbury's identity
            shift = np.linalg.solve(np.eye(len(loadings)) - u.mT @ u, u.mT @ r)
            residuals[block] = (r + u @ shift) / roots
    return residuals


def _without_each(
    kernel: Kernel, x: Floats, y: Floats, weights: Floats, groups: np.ndarray, seed: int
) -> tuple[Floats, Fit]:
    """For centred one-hot labels, at the ridge with the least held-out error; and that fit."""
    rows = Rows.of(x, y, weights)
    if len(x) > _MOST_EXACT:
        path, has_settled, *_, features = _approximated(
            "alpha", kernel, x, y, weights, groups, are_classes=True, seed=seed, most=_JUDGING
        )
        if features.room and not has_settled:  # at the same ridge, they need no eigenvectors
            features.add(features.draw(features.room, np.random.default_rng([seed, 2])))
        assert path.fit is not None
        return y - _on_features(features, rows, groups, path.values[path.best]), path.fit
    with _computing_once(x):
        path = choose("alpha", kernel, x, y, weights=weights, groups=groups, seed=seed)
        residuals, fit = _exactly(Problem.of(kernel, x, y), rows, groups, path.values[path.best])
    return y - residuals, fit
