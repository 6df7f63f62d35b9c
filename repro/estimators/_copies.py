"""Finds rows that merely repeat another row, noise and all.

Cross-validation takes every row for a new measurement. A copy confirms the noise of its original,
and so speaks for interpolation. A replicate, with the same x and a y of its own, is no copy.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from repro._core.types import Floats

_NEIGHBOURS = 10
# Distances of copies, as shares of the usual distance to the last of those neighbours.
_CLOSE, _CLOSE_IF_Y_IS_EQUAL = 0.02, 0.25
_MOST_REPLICATES = 1_000
_COINCIDENCE = 0.02  # if two rows share their y more often than this, y is discrete


def _groups(rows: Floats) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first row of each group of equal ones, each row's group, and the groups' sizes."""
    order = np.lexsort(rows.T[::-1])
    starts = np.r_[True, (rows[order[1:]] != rows[order[:-1]]).any(1)]
    group = np.empty(len(rows), int)
    group[order] = starts.cumsum() - 1
    return order[starts], group, np.bincount(group)


class Sample(NamedTuple):
    X: Floats
    y: Floats
    weights: Floats

    def at(self, rows: np.ndarray) -> "Sample":
        return Sample(self.X[rows], self.y[rows], self.weights[rows])

    def sites(self) -> np.ndarray:
        """A number for each row, which rows with equal x share."""
        return _groups(self.X.reshape(len(self.X), -1))[1]


def merged(X: Floats, y: Floats, weights: Floats) -> Sample:
    """The distinct rows, sorted, so that their order and the way they repeat change nothing."""
    given = Sample(X, y, weights).at(weights > 0)
    firsts, row, _ = _groups(np.hstack([part.reshape(len(part), -1) for part in given[:2]]))
    return given.at(firsts)._replace(weights=np.bincount(row, given.weights).astype(float))


def _are_replicates(sample: Sample) -> bool:
    """Whether a tenth of the repeated x have several y, so that equal y there are chance."""
    site = sample.sites()
    repeated = (np.bincount(site, sample.weights) >= 2).sum()
    return bool((np.bincount(site) > 1).sum() >= max(1, 0.1 * repeated))


def _as_replicates(sample: Sample) -> Sample:
    times = sample.weights.round().clip(1, _MOST_REPLICATES).astype(int)
    return sample._replace(weights=sample.weights / times).at(
        np.repeat(np.arange(len(times)), times)
    )


def _reach(X: Floats) -> float:
    """The usual distance from a row to the last of its neighbours."""
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS + 1, len(X))).fit(X)
    return float(np.median(search.kneighbors(X[:: 1 + len(X) // 256])[0][:, -1]))


def originals(sample: Sample) -> Sample:
    """The measurements in a `merged` sample. A copy adds its weight to its original."""
    n = len(sample.X)
    X, targets = sample.X.reshape(n, -1), sample.y.reshape(n, -1)
    one_per_y, _, counts = _groups(targets)
    is_discrete = counts @ (counts - 1) > _COINCIDENCE * n * (n - 1)
    if n < 3 or (is_discrete and _are_replicates(sample)):
        return _as_replicates(sample)

    inputs = X - X.mean(0)
    distances, others = (
        NearestNeighbors(n_neighbors=min(_NEIGHBOURS, n - 1)).fit(inputs).kneighbors()
    )
    gaps = np.transpose([np.linalg.norm(targets[column] - targets, axis=1) for column in others.T])
    reach = _reach(inputs if is_discrete else inputs[one_per_y])
    is_copy = (distances <= _CLOSE * reach) & (gaps <= _CLOSE * np.median(gaps[:, -1]))
    if not is_discrete:
        is_copy |= (distances <= _CLOSE_IF_Y_IS_EQUAL * reach) & (gaps == 0)
    pairs = np.nonzero(is_copy)[0], others[is_copy]
    family = connected_components(coo_array((is_copy[is_copy], pairs), (n, n)), directed=False)[1]
    firsts = np.unique(family, return_index=True)[1]
    kept = sample.at(firsts)._replace(weights=np.bincount(family, sample.weights).astype(float))
    return kept if len(firsts) >= 3 else sample
