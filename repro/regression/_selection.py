"""How long to train, or how large a ridge to take: judged along the whole path at once."""

import warnings
from typing import NamedTuple

import numpy as np

from repro._checks import Floats
from repro.errors import AccuracyWarning
from repro.regression import _gram
from repro.regression._dense import Spectrum
from repro.regression._fit import Fit
from repro.regression._problem import Filter, Problem
from repro.regression._solve import Solver, solve


class Path(NamedTuple):
    """Candidate filter strengths, the estimated test error of each, and the best one's fit."""

    strengths: Floats
    errors: Floats
    fit: Fit


def _spaced(low: float, high: float, per_decade: int) -> Floats:
    return np.geomspace(low, high, 1 + int(per_decade * np.log10(high / low)))


def by_gcv(problem: Problem, flow: bool, strengths: Floats | None) -> Path:
    """Generalised cross-validation, training error/(1 − dof/n)², from one eigendecomposition."""
    spectrum, n = Spectrum(problem), problem.counts.sum()
    if strengths is None:
        largest = spectrum.values[-1] or 1.0
        strengths = _spaced(0.01 / largest, 100 / max(spectrum.values[0], 1e-7 * largest), 8)
    filters = [Filter(flow, strength) for strength in strengths]
    unfitted = 1 - spectrum.values[:, None] * spectrum.gains(filters)
    squares = (spectrum.loadings**2).sum(1) @ unfitted**2 + problem.scatter
    freedom = unfitted.sum(0) + n - len(problem.x)
    # Near interpolation flow leaves only the last few directions unfitted, and the estimate is
    # their noise. Ridge leaves a little of every direction.
    trusted = freedom >= (0.05 if flow else 1e-9) * n
    trusted[freedom.argmax()] = True
    strengths = strengths[trusted]
    errors = n * squares[trusted] / np.maximum(freedom[trusted], 1e-100) ** 2
    best = Filter(flow, strengths[errors.argmin()])
    return Path(strengths, errors, Fit(problem, spectrum.solve([best]), (), "dense"))


def by_validation(
    problem: Problem, kept: Problem, held_out: tuple[Floats, Floats], flow: bool,
    strengths: Floats | None, solver: Solver,
) -> Path:  # fmt: skip
    """The error on held-out points of the path fitted to the `kept` ones; then a fit to all."""
    n = problem.counts.sum()
    if strengths is None:
        typical = (
            _gram.diagonal(problem.kernel, problem.x[:: 1 + len(problem.x) // 128]).mean() or 1.0
        )
        strengths = _spaced(0.01 / (n * typical), 1e4 / typical, 4)
    # The same flow time on fewer points is a stronger filter.
    on_kept = strengths * (n / kept.counts.sum() if flow else 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AccuracyWarning)  # the chosen fit speaks for itself
        misses = solve(kept, flow, on_kept, solver)(held_out[0]) - held_out[1]
    errors = (misses**2).reshape(len(strengths), -1).sum(1) / len(held_out[0])
    return Path(strengths, errors, solve(problem, flow, strengths[errors.argmin(), ...], solver))
