"""Finds rows that merely repeat another row, noise and all.

Cross-validation takes every row for a new measurement. A copy confirms the noise of its original,
and so speaks for interpolation. A replicate, with the same x and a y of its own, is no copy.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from repro._core.types import Floats

_NEIGHBOURS = 10
# Distances of copies, as shares of the usual distance to the last of those neighbours.
_CLOSE, _CLOSE_IF_Y_IS_EQUAL = 0.02, 0.25
_COINCIDENCE = 0.02  # if two rows share their y more often than this, y is discrete


def _groups(rows: Floats) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first row of each group of equal ones, each row's group, and the groups' sizes."""
    order = np.lexsort(rows.T[::-1])
    starts = np.r_[True, (rows[order[1:]] != rows[order[:-1]]).any(1)]
    group = np.empty(len(rows), int)
    group[order] = starts.cumsum() - 1
    return order[starts], group, np.bincount(group)


def _are_replicates(X: Floats, distinct: np.ndarray) -> bool:
    """Whether a tenth of the repeated x have several y, so that equal y there are chance."""
    _, site, rows = _groups(X)
    return bool((np.bincount(site[distinct]) > 1).sum() >= max(1, 0.1 * (rows > 1).sum()))


def _reach(X: Floats) -> float:
    """The usual distance from a row to the last of its neighbours."""
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS + 1, len(X))).fit(X)
    return float(np.median(search.kneighbors(X[:: 1 + len(X) // 256])[0][:, -1]))


def originals(X: Floats, y: Floats) -> np.ndarray:
    """The indices of the rows that are no copies, sorted by the rows' values."""
    y = y.reshape(len(X), -1)
    distinct, row, _ = _groups(np.c_[X, y])
    everything, n = np.argsort(row, kind="stable"), len(distinct)
    if n < 3:
        return everything
    one_per_y, _, counts = _groups(y[distinct])
    is_discrete = counts @ (counts - 1) > _COINCIDENCE * n * (n - 1)
    if is_discrete and _are_replicates(X, distinct):
        return everything

    inputs, targets = X[distinct] - X[distinct].mean(0), y[distinct]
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
    firsts = np.sort(np.unique(family, return_index=True)[1])
    return distinct[firsts] if len(firsts) >= 3 else everything
