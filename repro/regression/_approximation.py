"""Flow and ridge on Nyström's features, with centres added until the held-out error has settled."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks, folds, memory
from repro._core.rows import labelled
from repro._core.types import Floats
from repro.errors import InputError
from repro.kernels import Kernel
from repro.regression._filters import Family, Ridge
from repro.regression._fit import Fit
from repro.regression._nystroem import Features, OnCentres, needed_bytes
from repro.regression._problem import Problem
from repro.regression._selection import FAMILIES, Path, Search, Trial, checked_candidates, spaced

_CENTRES = 500, 1_000, 2_000, 4_000
_JUDGED_GROUPS = 10_000  # at most, since the gains must be known to a fraction of what is allowed
_ENOUGH_HELD_OUT = 1_000
# What the exact fit may still gain: 2% of the RMSE, or for classes half a point.
_OF_THE_ERROR, _FOR_CLASSES = 0.04, 0.005
Predictor = Callable[[Floats], Floats]  # from strengths to outputs (row, strength, output)


class Rows(NamedTuple):
    """Each with its place among the problem's distinct points."""

    site: np.ndarray
    y: Floats
    weights: Floats

    @classmethod
    def of(cls, x: Floats, y: Floats, weights: Floats) -> "Rows":
        return cls(labelled(x)[1], y.reshape(len(y), -1), weights)

    def at(self, rows: np.ndarray) -> "Rows":
        return Rows._make(part[rows] for part in self)


class Approximation(NamedTuple):
    path: Path
    has_settled: bool
    held: np.ndarray  # the rows that judged it
    outputs: Floats  # there, at the best value, while they were held out
    features: Features


def _growing(problem: Problem, seed: int) -> Iterator[Features]:
    n, rng = len(problem.x), np.random.default_rng(seed)
    sizes = sorted({min(size, n) for size in _CENTRES})
    while len(sizes) > 1 and needed_bytes(n, sizes[-1]) > memory.available_bytes():
        sizes.pop()
    features = Features(problem, sizes[-1])
    if features.is_complete:
        raise InputError(f"{problem.kernel} is 0 at every row, so there is nothing to fit.")
    for size in sizes:
        features.add(features.draw(size - len(features.centres), rng))
        yield features


def _leaving_out(features: Features, rows: Rows) -> Predictor:
    """Ridge without each row in turn, exactly, for these centres."""
    normal = features.whole
    along = features.matrix[rows.site] @ normal.vectors

    def predicted(strengths: Floats) -> Floats:
        gains = normal.gains([Ridge(each) for each in strengths])
        fitted = np.tensordot(along, gains[..., None] * normal.loadings[:, None], 1)
        spared = (1 - rows.weights[:, None] * (along**2 @ gains)).clip(1e-12)
        return rows.y[:, None] - (rows.y[:, None] - fitted) / spared[..., None]

    return predicted


def _holding_out(features: Features, family: Family, parts: Sequence[Rows]) -> Predictor:
    """Each part from the fit without it, at the t or alpha that is meant for all rows."""
    n, held = features.problem.rows, [features.matrix[part.site] for part in parts]
    normals = [features.without(own, *part[1:]) for own, part in zip(held, parts, strict=True)]

    def predicted(strengths: Floats) -> Floats:
        values, found = family.parameter_of(strengths, n), []
        for own, normal, part in zip(held, normals, parts, strict=True):
            filters = [family(s) for s in family.strength_of(values, n - part.weights.sum())]
            found.append(np.tensordot(own, normal.weights(filters), 1))
        return np.concatenate(found)

    return predicted


def _errors(predicted: Predictor, rows: Rows, strengths: Floats) -> Floats:
    few = max(1, 1_000 // rows.y.shape[1])  # at once, which bounds the memory
    pieces = np.split(strengths, range(few, len(strengths), few))
    squares = [((predicted(piece) - rows.y[:, None]) ** 2).sum(2) for piece in pieces]
    return np.average(np.hstack(squares), axis=0, weights=rows.weights)


def _still_to_gain(errors: Sequence[float], doublings: float) -> float:
    """If each further doubling of the centres changes the gain as the last one did."""
    if len(errors) < 3:
        return math.inf
    earlier, last = abs(np.diff(errors[-3:]))
    # The first centres learn the linear part, whose gain says little about what comes later.
    ratio = np.clip(last / (earlier or math.ulp(1)), 0.5, 2)
    steps = np.arange(math.ceil(doublings))
    return float(last * (doublings - steps).clip(max=1) @ ratio ** (steps + 1))


def _approximated(
    parameter: str,
    kernel: Kernel,
    x: Floats,
    y: Floats,
    weights: Floats,
    groups: np.ndarray,
    *,
    candidates: ArrayLike | None = None,
    held: np.ndarray | None = None,
    are_classes: bool = False,
    seed: int = 0,
    most: float = math.inf,
) -> Approximation:
    """As `choose`, for checked rows with numbered groups. `held` takes the place of the folds.

    It ends at `most` centres, settled or not.
    """
    family, problem = FAMILIES[parameter], Problem.of(kernel, x, y, weights)
    rows, given = Rows.of(x, y, weights), checked_candidates(candidates, len(x))
    search = Search.of(family, given, rows.y, problem.rows)
    has_formula = family is Ridge and held is None and groups.max() + 1 == len(groups)
    if held is not None:
        parts = [held]
    elif has_formula:
        parts = [np.arange(len(x))]
    else:
        parts = [np.flatnonzero(fold) for fold in folds.held_out(groups, _ENOUGH_HELD_OUT, seed)]
    rng = np.random.default_rng([seed, 1])
    parts = [
        part[np.isin(groups[part], rng.permutation(np.unique(groups[part]))[:_JUDGED_GROUPS])]
        for part in parts
    ]
    judged, least = rows.at(held := np.concatenate(parts)), []
    for features in _growing(problem, seed):
        predicted = (
            _leaving_out(features, judged)
            if has_formula
            else _holding_out(features, family, [rows.at(part) for part in parts])
        )
        largest = features.trace
        grid = spaced(0.01 / largest, 1e4 * len(x) / largest, 4)
        path = search.path(Trial(partial(_errors, predicted, judged), grid, largest, False))
        least.append(path.errors[path.best])
        allowed = _FOR_CLASSES if are_classes else _OF_THE_ERROR * least[-1]
        gain = _still_to_gain(least, math.log2(len(problem.x) / len(features.centres)))
        logging.getLogger("repro").debug(
            "%d centres: error %g, to gain %g", len(features.centres), least[-1], gain
        )
        settled = features.is_complete or gain <= allowed or least[-1] <= search.negligible
        if settled or len(features.centres) >= most:
            break
    best = family.strength_of(path.values[path.best], problem.rows)
    outputs = predicted(best[None])[:, 0]
    del predicted
    path = path._replace(fit=features.fit(family, np.asarray(best)))
    return Approximation(path, bool(settled), held, outputs, features)


def _on_same_centres(fit: Fit, parameter: str, values: ArrayLike) -> Fit:
    """The fits at other values of t or alpha."""
    solution = fit._solution
    assert isinstance(solution, OnCentres)
    family, features = FAMILIES[parameter], Features(fit._problem, len(solution.centres))
    given = checks.positive(parameter, values, or_zero=True, or_infinite=parameter == "t")
    features.add(solution.centres)
    return features.fit(family, np.asarray(family.strength_of(given, fit._problem.rows)))
