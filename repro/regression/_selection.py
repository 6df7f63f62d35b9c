"""How long to train, or how large a ridge to take: judged along the whole path at once."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from repro._core.types import Floats
from repro.errors import AccuracyWarning
from repro.kernels import Kernel
from repro.regression._filters import Family, Flow, Ridge
from repro.regression._fit import Fit
from repro.regression._gram import _gram_diagonal
from repro.regression._problem import Problem
from repro.regression._solve import solve
from repro.regression._solvers.dense import Spectrum

_FAMILIES: dict[str, Family] = {family.parameter: family for family in (Flow, Ridge)}


class Path(NamedTuple):
    """Candidates for t or alpha, the estimated test error of each, and the best one's fit."""

    values: Floats
    errors: Floats
    fit: Fit


def _spaced(low: float, high: float, per_decade: int) -> Floats:
    return np.geomspace(low, high, 1 + int(per_decade * np.log10(high / low)))


def _by_gcv(problem: Problem, family: Family, strengths: Floats | None) -> Path:
    """Generalised cross-validation, training error/(1 − dof/n)², from one eigendecomposition."""
    spectrum, n = Spectrum(problem), problem.rows
    if strengths is None:
        largest = spectrum.values[-1] or 1.0
        strengths = _spaced(0.01 / largest, 100 / max(spectrum.values[0], 1e-7 * largest), 8)
    filters = [family(strength) for strength in strengths]
    unfitted = 1 - spectrum.values[:, None] * spectrum.gains(filters)
    squares = (spectrum.loadings**2).sum(1) @ unfitted**2 + problem.scatter
    freedom = unfitted.sum(0) + n - len(problem.x)
    # Near interpolation flow leaves only the last few directions unfitted, and the estimate is
    # their noise. Ridge leaves a little of every direction.
    trusted = freedom >= (0.05 if family is Flow else 1e-9) * n
    trusted[freedom.argmax()] = True
    strengths = strengths[trusted]
    errors = n * squares[trusted] / np.maximum(freedom[trusted], 1e-100) ** 2
    best = family(strengths[errors.argmin()])
    return Path(
        family.parameter_of(strengths, n), errors, Fit(problem, spectrum.solve([best]), (), "dense")
    )


def _by_validation(
    problem: Problem, kept: Problem, held_out: tuple[Floats, Floats], family: Family,
    strengths: Floats | None, solver: str,
) -> Path:  # fmt: skip
    """The error on held-out points of the path fitted to the `kept` ones; then a fit to all."""
    n = problem.rows
    if strengths is None:
        typical = (
            _gram_diagonal(problem.kernel, problem.x[:: 1 + len(problem.x) // 128]).mean() or 1.0
        )
        strengths = _spaced(0.01 / (n * typical), 1e4 / typical, 4)
    values = family.parameter_of(strengths, n)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AccuracyWarning)  # the chosen fit speaks for itself
        misses = (
            solve(kept, family, family.strength_of(values, kept.rows), solver)(held_out[0])
            - held_out[1]
        )
    errors = (misses**2).reshape(len(strengths), -1).sum(1) / len(held_out[0])
    return Path(values, errors, solve(problem, family, strengths[errors.argmin(), ...], solver))


def _choose(
    parameter: str, kernel: Kernel, x: Floats, y: Floats, candidates: Floats | None,
    split: Sequence[np.ndarray] | None, solver: str,
) -> Path:  # fmt: skip
    """Judge `parameter`, "t" or "alpha": on a `split` into kept and held-out rows, or by GCV."""
    family, problem = _FAMILIES[parameter], Problem.of(kernel, x, y)
    strengths = None if candidates is None else family.strength_of(candidates, problem.rows)
    if split is None:
        return _by_gcv(problem, family, strengths)
    kept = Problem.of(kernel, x[split[0]], y[split[0]])
    return _by_validation(problem, kept, (x[split[1]], y[split[1]]), family, strengths, solver)
