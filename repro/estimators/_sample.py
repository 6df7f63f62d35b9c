"""The rows that an estimator fits, in a form that their order and repeats do not change."""

from typing import NamedTuple

import numpy as np

from repro._core.rows import labelled
from repro._core.types import Floats


class Sample(NamedTuple):
    X: Floats
    y: Floats
    weights: Floats
    groups: np.ndarray | None = None  # rows with one number here are held out together

    def at(self, rows: np.ndarray) -> "Sample":
        return Sample._make(part if part is None else part[rows] for part in self)

    def sites(self) -> np.ndarray:
        """A number for each row, which rows with equal x share."""
        return labelled(self.X)[1]

    def site_means(self) -> Floats:
        """The weighted mean of y for each distinct x, (sites, outputs)."""
        site, columns = self.sites(), self.y.reshape(len(self.y), -1).T
        sums = np.transpose([np.bincount(site, self.weights * column) for column in columns])
        return sums / np.bincount(site, self.weights)[:, None]

    def merged(self) -> "Sample":
        """The distinct rows, sorted, each with the total weight of its repeats."""
        given = self.at(self.weights > 0)
        firsts, row = labelled(given.X, given.y, *([] if given.groups is None else [given.groups]))
        return given.at(firsts)._replace(weights=np.bincount(row, given.weights).astype(float))
