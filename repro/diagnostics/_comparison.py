"""What interpolating costs on one table, beside the fits that a user could take in its place."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.model_selection import KFold

from repro._core import progress
from repro._core.intervals import mean_and_interval
from repro._core.types import Floats
from repro.diagnostics._report import gathered_warnings

PLAIN, SPIKY, LINEAR = "plain interpolation", "spiky-smooth interpolation", "a linear model"
_FOLDS = 5
_WORTH_IT = 0.02  # the least share of the error for which one fit is advised over another


@dataclass(frozen=True)
class Comparison:
    """For each fit, its error at each row while that row was held out."""

    misses: dict[str, Floats]

    @classmethod
    def of(cls, fits: dict[str, BaseEstimator], X: Floats, y: np.ndarray) -> "Comparison":
        misses = {name: np.zeros(len(y)) for name in fits}
        folds = KFold(_FOLDS, shuffle=True, random_state=0).split(X)
        with gathered_warnings():
            for (kept, held), name in progress.track(product(folds, fits), "held-out errors"):
                said = clone(fits[name]).fit(X[kept], y[kept]).predict(X[held])
                is_class = is_classifier(fits[name])
                misses[name][held] = said != y[held] if is_class else (said - y[held]) ** 2
        return cls(misses)

    def errors(self) -> dict[str, tuple[float, float]]:
        """Each fit's mean error, and the half-width of its 95% interval over the rows."""
        found = {name: mean_and_interval(own) for name, own in self.misses.items()}
        return {name: (float(m), float(ends[1] - m)) for name, (m, ends) in found.items()}

    def _is_worse(self, name: str, other: str) -> bool:
        excess, (least, _) = mean_and_interval(self.misses[name] - self.misses[other])
        return bool(least > 0 and excess > _WORTH_IT * self.misses[other].mean())

    def advice(self) -> str:
        """One sentence. It prefers the simplest fit that is not clearly worse than the best."""
        means = {name: own.mean() for name, own in self.misses.items()}
        best = min(means, key=means.__getitem__)
        (tuned,) = means.keys() - {PLAIN, SPIKY, LINEAR}
        is_costly = self._is_worse(PLAIN, best)
        cost = (
            f"Plain interpolation raises the error from {means[best]:.2g} to {means[PLAIN]:.2g} "
            "here"
            if is_costly
            else "Plain interpolation costs nothing that these rows can show"
        )
        if not self._is_worse(LINEAR, best):
            return f"{cost}; use {LINEAR}, which no kernel fit clearly beats."
        if not is_costly:
            return f"{cost}, so you may fit every row exactly."
        if self._is_worse(SPIKY, best):
            return f"{cost}; use {tuned}."
        return f"{cost}; use {tuned}, or {SPIKY} if every training row must be fitted exactly."
