"""The one rule by which the columns of a table are brought to a common scale.

A column of two values becomes 0 and 1. Any other is centred and scaled by its bulk, which is all
of it but isolated wild cells. Beyond a fence on their side, and only there, the map bends.
"""

from typing import NamedTuple

import numpy as np

from repro._core.types import Floats

_ROUNDING = 8 * np.finfo(float).eps
_MOST_WILD = 0.05  # as a share of the rows
_TAIL = 20  # cells, which show how heavy the column's own tail is
# In distance from the median, a wild cell exceeds the next by this factor at least, and by more
# than the tail's own steps do but once in e⁸.
_LEAST_GAP, _RARITY = 3, 8
_FENCE = 1.25  # times the bulk's reach


def mean_and_std(values: Floats, weights: Floats) -> tuple[Floats, Floats, np.ndarray]:
    """Of each column, and whether it varies beyond rounding. One that does not has the std 1."""
    spread = np.ptp(values, axis=0)
    varies = spread > _ROUNDING * np.abs(values).max(0)
    unit = np.where(varies, spread, 1)
    offsets = (values - values[0]) / unit  # of order 1, so that no square overflows
    mean = np.average(offsets, axis=0, weights=weights)
    std = np.sqrt(np.average((offsets - mean) ** 2, axis=0, weights=weights))
    return values[0] + unit * mean, np.where(varies, unit * std, 1), varies


def _reach(distances: Floats) -> float:
    """How far the bulk goes, given each cell's distance from the median."""
    most = max(1, int(_MOST_WILD * len(distances)))
    farthest = np.sort(distances[distances > 0])[::-1][: most + _TAIL + 1]
    logs, reach = np.log(farthest), distances.max()
    for wild in np.flatnonzero(-np.diff(logs)[:most] > np.log(_LEAST_GAP)) + 1:
        tail = logs[wild : wild + _TAIL + 1]
        # Hill's estimate: in a power law's tail, the k-th step in the logarithm is about this / k.
        heaviness = np.mean(tail[:-1] - tail[-1]) if len(tail) > _TAIL // 4 else np.inf
        if wild * (logs[wild - 1] - logs[wild]) > _RARITY * heaviness:
            reach = farthest[wild]
    return reach


def _of_column(cells: Floats, weights: Floats) -> tuple[float, float, float, float]:
    """Its centre and its unit, and in that unit its two fences."""
    median = np.quantile(cells, 0.5, method="lower")
    is_bulk = abs(cells - median) <= (reach := _reach(abs(cells - median)))
    bulk, shares = cells[is_bulk], weights[is_bulk]
    centre, unit, varies = map(float, mean_and_std(bulk, shares))
    least, most = bulk.min(), bulk.max()
    if varies and ((bulk == least) | (bulk == most)).all():
        centre, unit = least, most - least
    elif varies:  # where most cells have one value, the standard deviation would blow up the rest
        unit /= min(1, 2 * np.average(bulk != median, weights=shares)) ** 0.5
    low, high = ((median + side * _FENCE * reach - centre) / unit for side in (-1, 1))
    return (
        centre,
        unit,
        low if cells.min() < least else -np.inf,
        high if cells.max() > most else np.inf,
    )


class _Scaling(NamedTuple):
    centre: Floats | float = 0.0
    unit: Floats | float = 1.0
    low: Floats | float = -np.inf
    high: Floats | float = np.inf

    @classmethod
    def of(cls, X: Floats, weights: Floats) -> "_Scaling":
        columns = np.ascontiguousarray(X.reshape(len(X), -1).T)
        found = np.transpose([_of_column(cells, weights) for cells in columns])
        return cls(*found.reshape(4, *X.shape[1:]))

    def __call__(self, X: Floats) -> Floats:
        linear = (X - self.centre) / self.unit
        if np.isinf(self.low).all() and np.isinf(self.high).all():
            return linear
        inside = linear.clip(self.low, self.high)
        # Strictly increasing and with the slope 1 at a fence, yet 10¹⁵ ends up within 4 of it.
        return inside + np.sign(linear - inside) * np.log1p(np.log1p(abs(linear - inside)))
