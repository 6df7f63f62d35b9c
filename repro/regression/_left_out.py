"""The error of ridge regression on rows that it has not seen, from one eigendecomposition."""

import numpy as np

from repro._core.types import Floats
from repro.regression._filters import Ridge
from repro.regression._solvers._interface import Decomposition

_ELEMENTS_AT_ONCE = 2**22


class LeftOut:
    """Leaves out each group in turn, exactly.

    With the fit's hat matrix H, the residuals r of a group's rows become (I − H)⁻¹r on those rows.
    Near interpolation both factors vanish, so they are summed from what the fit leaves unfitted.
    """

    def __init__(
        self,
        spectrum: Decomposition,
        site: np.ndarray,
        y: Floats,
        weights: Floats,
        groups: np.ndarray,
    ) -> None:
        """`site` has each row's place among the problem's distinct points."""
        self._spectrum, problem = spectrum, spectrum.problem
        # A cell holds a group's rows at one point.
        cells, cell = np.unique(groups * len(problem.x) + site, return_inverse=True)
        group, self._site = np.divmod(cells, len(problem.x))
        self._weights = np.bincount(cell, weights)
        means = (
            np.transpose([np.bincount(cell, weights * own) for own in y.T]) / self._weights[:, None]
        )
        self._scatter = weights @ ((y - means[cell]) ** 2).sum(1)
        is_alone = (np.bincount(self._site)[self._site] == 1)[:, None]
        self._offsets = np.where(is_alone, 0, means - problem.y[self._site])
        self._others = np.where(is_alone[:, 0], 0, 1 - self._weights / problem.counts[self._site])
        size = np.bincount(group)[group]
        self._blocks = [np.flatnonzero(size == each).reshape(-1, each) for each in np.unique(size)]

    def _squares(self, block: np.ndarray, unfitted: Floats) -> Floats:
        """For groups of one size: their weighted squared errors under each ridge."""
        spectrum, site, weights = self._spectrum, self._site[block], self._weights[block]
        assert spectrum.vectors is not None
        (count, size), (n, ridges) = block.shape, unfitted.shape
        vectors = spectrum.vectors[site] / spectrum.problem.root_counts[site]
        left = (unfitted[:, :, None] * spectrum.loadings[:, None]).reshape(n, -1)
        residuals = (vectors.reshape(-1, n) @ left).reshape(count, size, ridges, -1)
        residuals += self._offsets[block][:, :, None]
        if size == 1:
            spared = weights * (vectors[:, 0] ** 2 @ unfitted) + self._others[block]
            return weights[:, 0] @ ((residuals[:, 0] / spared[:, :, None]) ** 2).sum(2)
        squares = np.zeros(ridges)
        for index, share in enumerate(unfitted.T):
            spared = (vectors * share) @ vectors.mT * weights[:, None]
            spared += self._others[block][:, None] * np.eye(size)
            misses = np.linalg.solve(spared, residuals[:, :, index])
            squares[index] = (weights[:, :, None] * misses**2).sum()
        return squares

    def __call__(self, strengths: Floats) -> Floats:
        spectrum, total = self._spectrum, np.full(len(strengths), self._scatter)
        is_dropped = spectrum.gains([Ridge(each) for each in strengths]) == 0
        unfitted = np.where(is_dropped, 1, 1 / (1 + spectrum.values[:, None] * strengths))
        for block in self._blocks:
            most = max(1, _ELEMENTS_AT_ONCE // (block.shape[1] * len(unfitted)))
            for start in range(0, len(block), most):
                total += self._squares(block[start : start + most], unfitted)
        return total / spectrum.problem.rows
