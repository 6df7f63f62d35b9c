"""Which rows are measurements of their own, and which merely repeat another, noise and all.

A copy confirms the noise of its original, and so would speak for interpolation unless the two are
held out together. Rows are copies if they agree in y, agree in x to a thousandth of the typical
distance between rows, and are far closer to each other than to any other row. A repeat that chance
explains is no copy. Only ratios of weights matter.
"""

import math
from fractions import Fraction

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from repro._core.rows import labelled
from repro._core.types import Floats
from repro.estimators._sample import Sample

_SAME_X = 1e-3  # of the typical distance
_SAME_Y = 1e-3  # of its standard deviation, which allows for a copy that was rounded
_FAR_CLOSER = 5  # times
_BY_CHANCE = 0.1  # the repeats of a row that independent columns would give
_MOST_REPEATS = 1_000
_SEARCHED_DIMENSIONS = 8  # in more, a tree is no quicker than all distances
_ELEMENTS_AT_ONCE = 2**22


def _unit(weights: Floats) -> float:
    """The weight of one row: the largest of which all are multiples, or else the least."""
    ratios = np.unique(weights / weights.min())[:100]
    parts = math.lcm(*(Fraction(r).limit_denominator(10**4).denominator for r in ratios))
    return weights.min() / (parts if parts <= 10**4 else 1)


def _expected_repeats(sample: Sample) -> Floats:
    """How often each row would turn up, if columns were drawn independently from the other rows."""
    n = len(sample.X)
    expected = np.full(n, float(n))
    for column in labelled(sample.y)[1], *sample.X.reshape(n, -1).T:
        _, value, counts = np.unique(column, return_inverse=True, return_counts=True)
        expected *= (counts[value] - 1) / max(n - 1, 1)
        if expected.max() < _BY_CHANCE:
            break
    return expected


def _repeats(sample: Sample) -> np.ndarray:
    """How many measurements each row of a merged sample stands for.

    That is one, unless chance explains its repeats: all its values are common ones, or its x occurs
    with another y and its y with another x.
    """
    if not np.ptp(sample.weights):
        return np.ones(len(sample.X), int)
    by_x, by_y = (np.bincount(each)[each] > 1 for each in (sample.sites(), labelled(sample.y)[1]))
    by_chance = (by_x & by_y) | (_expected_repeats(sample) >= _BY_CHANCE)
    counts = (sample.weights / _unit(sample.weights)).round().clip(1, _MOST_REPEATS)
    return np.where(by_chance, counts, 1).astype(int)


class _Search:
    """Neighbours are sought in a projection, which brings rows closer and so misses none."""

    def __init__(self, X: Floats, y: Floats) -> None:
        rng = np.random.default_rng(0)
        first, second = rng.integers(len(X), size=(2, 1_000))
        steps = (X[first] - X[second])[(X[first] != X[second]).any(1)]
        self.X, self.y, self.same_y = X, y, _SAME_Y * y.std(0)
        self.same_x = _SAME_X * np.median(np.linalg.norm(steps, axis=1)) if len(steps) else 0.0
        is_wide = X.shape[1] > _SEARCHED_DIMENSIONS and len(steps)
        axes = (
            np.linalg.qr(steps[:_SEARCHED_DIMENSIONS].T)[0]
            if is_wide
            else np.eye(X.shape[1], _SEARCHED_DIMENSIONS)
        )
        self.tree = KDTree((X - X[0]) @ axes[:, : X.shape[1]])

    def around(self, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of copies in families of up to `count`, and the rows that may have larger ones."""
        horizon = (_FAR_CLOSER + 1) * self.same_x
        seen, near = self.tree.query(self.tree.data[rows], count + 1, distance_upper_bound=horizon)
        has_any = seen[:, 1] <= self.same_x
        rows, seen, near = rows[has_any], seen[has_any], near[has_any].clip(max=len(self.X) - 1)
        # No row that the search has not returned is closer than the last that it has.
        known = seen[:, -1:].clip(max=horizon)
        distances = np.linalg.norm(self.X[near] - self.X[rows, None], axis=2)
        distances = np.where(np.isinf(seen), np.inf, distances)
        order = distances.argsort(1)
        distances, near = (np.take_along_axis(each, order, 1) for each in (distances, near))
        agrees = (abs(self.y[near] - self.y[rows, None]) <= self.same_y).all(2)
        is_alike = np.minimum.accumulate(agrees & (distances <= self.same_x), axis=1)
        is_last = is_alike[:, :-1] & (
            _FAR_CLOSER * distances[:, :-1] < np.minimum(distances[:, 1:], known)
        )
        is_copy = np.maximum.accumulate(is_last[:, ::-1], axis=1)[:, ::-1]
        is_open = (known[:, 0] < horizon) & (is_alike | (distances > known))[:, :2].all(1)
        is_open &= (agrees | (distances > known / _FAR_CLOSER)).all(1)
        return np.array([rows[np.nonzero(is_copy)[0]], near[:, :-1][is_copy]]), rows[is_open]


def _families(sample: Sample) -> np.ndarray:
    """A number for each row, which it shares with its copies.

    A family is a ball with an empty shell around it. Two such balls are nested or apart, so
    families cannot chain.
    """
    n = len(sample.X)
    if n < 3:
        return np.arange(n)
    search = _Search(sample.X.reshape(n, -1), sample.y.reshape(n, -1))
    rows, count, pairs = search.tree.indices, 4, []
    while len(rows) and count < 4 * n:
        size = max(1, _ELEMENTS_AT_ONCE // (count * (search.X.shape[1] + search.y.shape[1])))
        found = [
            search.around(rows[i : i + size], min(count, n)) for i in range(0, len(rows), size)
        ]
        pairs += [each for each, _ in found]
        rows, count = np.concatenate([each for _, each in found]), 4 * count
        # One member finds its family. In the tree's order, a large one has a member among these.
        rows = rows[:: 4 if count > 16 and len(rows) > count else 1]
    first, second = np.hstack(pairs)
    links = coo_array((np.ones(len(first)), (first, second)), (n, n))
    family = connected_components(links, directed=False)[1]
    return family if family.max() >= 2 else np.arange(n)


def _in_order(numbers: np.ndarray) -> np.ndarray:
    """The same sets of rows, numbered as the sample first meets them."""
    _, firsts, number = np.unique(numbers, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[number]


def units(sample: Sample) -> Sample:
    """All rows of a merged sample, with `groups` that are to be held out whole.

    They are the user's groups if there are any. Otherwise a row shares its group with its copies,
    and one that chance has repeated is there once for each time.
    """
    if sample.groups is not None:
        return sample._replace(groups=_in_order(sample.groups))
    family, times = _in_order(_families(sample)), _repeats(sample)
    times[np.bincount(family)[family] > 1] = 1
    rows = np.arange(len(times)).repeat(times)
    turn = np.arange(len(rows)) - np.searchsorted(rows, rows)
    shared = sample._replace(weights=sample.weights / times).at(rows)
    return shared._replace(groups=_in_order(family[rows] + len(times) * turn))


def originals(rows: Sample) -> Sample:
    """A row for each measurement among `units`. A group that agrees in y is one measurement."""
    assert rows.groups is not None
    y, firsts = rows.y.reshape(len(rows.y), -1), np.unique(rows.groups, return_index=True)[1]
    differs = (abs(y - y[firsts][rows.groups]) > 2 * _SAME_Y * y.std(0)).any(1)
    is_mixed = np.bincount(rows.groups, differs)[rows.groups] > 0
    kept, number = np.unique(
        np.where(is_mixed, np.arange(len(y)), firsts[rows.groups]), return_inverse=True
    )
    return rows.at(kept)._replace(weights=np.bincount(number, rows.weights).astype(float))


def spikes(sample: Sample) -> np.ndarray:
    """A number for each row of a merged sample, which rows with one spike share."""
    if sample.groups is None:
        return _in_order(_families(sample))
    return _in_order(labelled(sample.groups, sample.y)[1])
