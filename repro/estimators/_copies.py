"""Which rows are measurements of their own, and which merely repeat another, noise and all.

Cross-validation takes every row for a new measurement. A copy confirms the noise of its original,
and so speaks for interpolation. The rule is that rows with the same y count once if they are far
closer to each other than to any other row. Only ratios of weights matter.
"""

import math
from fractions import Fraction

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from repro._core.types import Floats
from repro.estimators._sample import Sample, labelled

_FAR_CLOSER = 5  # times
_SAME_Y = 1e-3  # of its standard deviation, which allows for a copy that was rounded
_NEIGHBOURS = 16  # so a row is found with up to 15 inexact copies
_MOST_REPEATS = 1_000
_FEW_ROWS = 1_000  # all their distances take less time than the import of a search,
_FEW_FEATURES = 200  # unless each row is as long as an image


def _unit(weights: Floats) -> float:
    """The weight of one row: the largest of which all are multiples, or else the least."""
    ratios = np.unique(weights / weights.min())[:100]
    parts = math.lcm(*(Fraction(r).limit_denominator(10**4).denominator for r in ratios))
    return weights.min() / (parts if parts <= 10**4 else 1)


def repeats(sample: Sample) -> np.ndarray:
    """How many measurements each row of a merged sample stands for.

    That is one, unless chance explains its repeats: its x occurs with another y, and its y with
    another x, as they do when both take few values.
    """
    by_x, by_y = (np.bincount(each)[each] > 1 for each in (sample.sites(), labelled(sample.y)[1]))
    if not (by_chance := by_x & by_y).any():
        return np.ones(len(by_chance), int)
    counts = (sample.weights / _unit(sample.weights)).round().clip(1, _MOST_REPEATS)
    return np.where(by_chance, counts, 1).astype(int)


def _nearest(X: Floats, count: int) -> tuple[Floats, np.ndarray]:
    """Each row's distances from the nearest others, in rising order, and their indices."""
    if len(X) <= _FEW_ROWS and len(X) * X.size <= _FEW_FEATURES * _FEW_ROWS**2:
        distances = cdist(X, X) + np.diag(np.full(len(X), np.inf))
        others = distances.argsort(1)[:, :count]
        return np.take_along_axis(distances, others, 1), others
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=count).fit(X - X.mean(0)).kneighbors()


def _families(sample: Sample) -> np.ndarray:
    n = len(sample.X)
    if n < 3:
        return np.arange(n)
    X, y = sample.X.reshape(n, -1), sample.y.reshape(n, -1)
    distances, others = _nearest(X, min(_NEIGHBOURS, n - 1))
    same = np.transpose([(abs(y[each] - y) <= _SAME_Y * y.std(0)).all(1) for each in others.T])
    is_last = np.minimum.accumulate(same, axis=1)[:, :-1]
    is_last &= _FAR_CLOSER * distances[:, :-1] < distances[:, 1:]
    is_copy = np.maximum.accumulate(is_last[:, ::-1], axis=1)[:, ::-1]
    pairs = np.nonzero(is_copy)[0], others[:, :-1][is_copy]
    family = connected_components(coo_array((is_copy[is_copy], pairs), (n, n)), directed=False)[1]
    return family if family.max() >= 2 else np.arange(n)


def families(sample: Sample) -> np.ndarray:
    """A number for each row, which it shares with its copies: the user's groups, if given."""
    named = _families(sample) if sample.groups is None else sample.groups
    _, firsts, family = np.unique(named, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[family]  # in the sample's order, whatever their names


def originals(sample: Sample, weights: Floats | None = None) -> Sample:
    """A row for each measurement in a merged sample. A copy adds its weight to its original.

    Its `groups` are the `families`. With `weights`, the rows carry those in place of their own.
    """
    family = families(sample)
    rows, firsts = np.unique(family, return_index=True)
    times = repeats(sample)[firsts] if sample.groups is None else np.ones(len(firsts), int)
    total = np.bincount(family, sample.weights if weights is None else weights)
    return sample.at(firsts)._replace(weights=total / times, groups=rows).at(rows.repeat(times))


def with_copies(chosen: Sample, sample: Sample) -> Sample:
    """The rows of a sample, whose `groups` are its families, that some `originals` stand for."""
    total = np.bincount(sample.groups, sample.weights)  # type: ignore[arg-type]
    share = np.bincount(chosen.groups, chosen.weights, len(total)) / total  # type: ignore[arg-type]
    return sample._replace(weights=sample.weights * share[sample.groups]).merged()
