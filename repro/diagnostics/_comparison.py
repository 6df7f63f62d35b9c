"""How the fits do on rows that were held out, and which of them to advise."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import has_fit_parameter

from repro._core import progress
from repro._core.intervals import student
from repro._core.rows import labelled
from repro._core.types import Floats
from repro._core.warn import withheld
from repro.diagnostics._candidates import GUESS, LINEAR, PLAIN, SPIKY, Candidate, scaled
from repro.diagnostics._splits import Split
from repro.diagnostics._table import Table

_WORTH_IT = 0.02  # the least share of the error for which one fit is advised over another
_LEAST_ROWS, _LEAST_CLUSTERS = 3, 5


def can_tune(X: Floats, codes: np.ndarray) -> bool:
    """Whether enough rows differ for some to be held out."""
    return len(labelled(X, codes)[0]) >= _LEAST_ROWS


def _fitted(model: BaseEstimator, X: Floats, y: np.ndarray, groups: np.ndarray | None) -> object:
    takes_groups = groups is not None and np.ptp(groups) and has_fit_parameter(model, "groups")
    with withheld(Warning):  # the held-out errors show any harm
        return clone(model).fit(X, y, **{"groups": groups} if takes_groups else {})


def _misordered(scores: Floats, codes: np.ndarray) -> Floats:
    """1 − AUC of each class against the rest, averaged over the classes, as a value for each row.

    Their mean is that measure, and their scatter gives its interval (DeLong et al., 1988).
    """
    found = []
    for code in np.unique(codes) if np.ptp(codes) else ():
        is_own, ranks, lost = codes == code, rankdata(scores[:, code]), np.empty(len(codes))
        for side in is_own, ~is_own:
            below = (ranks[side] - rankdata(ranks[side])) / (~side).sum()
            lost[side] = 1 - below if side is is_own else below
        mean = lost[is_own].mean()
        found.append(mean + (lost - mean) / np.where(is_own, is_own.mean(), 1 - is_own.mean()))
    return np.mean(found, 0) if found else np.full(len(codes), 0.5)


@dataclass(frozen=True)
class Comparison:
    """For each fit, its error at each row while that row was held out."""

    split: Split
    misses: dict[str, Floats]  # squared errors, or whether the class is wrong
    losses: dict[str, Floats]  # what the advice goes by

    @classmethod
    def of(cls, fits: dict[str, Candidate], split: Split, table: Table) -> "Comparison":
        y, standard = table.y, scaled(table.X)
        classes, codes = np.unique(y, return_inverse=True)
        are_classes, is_held = y.dtype.kind != "f", split.fold >= 0
        misses = {name: np.zeros(len(y)) for name in fits}
        scores = {name: np.zeros((len(y), are_classes * len(classes))) for name in fits}
        for (kept, held), name in progress.track(product(split.folds(), fits), split.name):
            own = name if np.ptp(codes[kept]) else GUESS
            if own not in (LINEAR, GUESS) and not can_tune(standard[kept], codes[kept]):
                own = PLAIN
            X = table.X if own == LINEAR else standard
            groups = None if split.groups is None else split.groups[kept]
            model = _fitted(fits[own].estimator, X[kept], y[kept], groups)
            if not are_classes:
                misses[name][held] = (model.predict(X[held]) - y[held]) ** 2  # type: ignore[attr-defined]
                continue
            seen, counts = np.unique_counts(codes[kept])
            chances = model.predict_proba(X[held])  # type: ignore[attr-defined]
            misses[name][held] = seen[chances.argmax(1)] != codes[held]
            # The folds differ in their shares of the classes, which must not count as a ranking.
            scores[name][np.ix_(held, seen)] = (chances - counts / len(kept)).round(9)
        misses = {name: own[is_held] for name, own in misses.items()}
        if not are_classes:
            return cls(split, misses, misses)
        ranked = {name: _misordered(own[is_held], codes[is_held]) for name, own in scores.items()}
        return cls(split, misses, ranked)

    def estimate(self, values: Floats) -> tuple[float, float]:
        """The mean over the held-out rows, and the half-width of its 95% interval."""
        cluster = np.unique(self.split.clusters[self.split.fold >= 0], return_inverse=True)[1]
        sums = values - values.mean()
        if cluster.max() + 1 >= _LEAST_CLUSTERS:  # so few would leave nothing to say
            sums = np.bincount(cluster, sums)
        error = sums.std(ddof=1) * len(sums) ** 0.5 / len(values)
        return float(values.mean()), student(len(sums)) * float(error)

    def _is_worse(self, name: str, other: str, by: dict[str, Floats] | None = None) -> bool:
        errors = by or self.losses
        excess, half = self.estimate(errors[name] - errors[other])
        return excess > max(half, _WORTH_IT * errors[other].mean())

    def _worthy(self) -> list[str]:
        """The fits that clearly beat guessing, in the order in which we prefer them."""
        order = sorted(self.losses, key=lambda name: (name == SPIKY, name == PLAIN, name != LINEAR))
        return [
            name
            for name in order
            if self._is_worse(GUESS, name) and not self._is_worse(name, GUESS, self.misses)
        ]

    def _best(self) -> str:
        return min(self._worthy(), key=lambda name: self.losses[name].mean(), default=GUESS)

    @property
    def advised(self) -> str:
        """The simplest fit that is not clearly worse than the best."""
        best = self._best()
        return next((name for name in self._worthy() if not self._is_worse(name, best)), GUESS)

    @property
    def difficulty(self) -> float:
        return float(self.losses[self.advised].mean() / (self.losses[GUESS].mean() or 1))

    def advice(self) -> str:
        if (advised := self.advised) == GUESS:
            return (
                f"No fit clearly beats guessing on {self.split.name}, so use none of them. It "
                "would take more rows, or columns that say more about the target."
            )
        best, worthy = self._best(), self._worthy()
        good = [name for name in worthy if not self._is_worse(name, best)]
        if PLAIN in good:
            cost = "costs nothing that these rows can show"
        elif self._is_worse(PLAIN, best):
            factor = self.losses[PLAIN].mean() / max(self.losses[best].mean(), 1e-300)
            error = "squared error" if self.losses is self.misses else "ranking error"
            cost = f"has {min(factor, 1e9):.3g} times the {error} of the best fit"
        else:
            cost = "does not clearly beat guessing"
        exact = next((name for name in (PLAIN, SPIKY) if name in good), advised)
        if advised == LINEAR:
            more = ", which no kernel fit clearly beats"
        else:
            more = f", or {exact} if every training row must be fitted exactly" * (exact != advised)
        return f"For {self.split.name}, use {advised}{more}. Plain interpolation {cost}."
