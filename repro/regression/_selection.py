"""How long to train, or how large a ridge to take: judged along the whole path at once."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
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
# A list is too short if going this many times further would take this share off the error.
_FURTHER, _STEEP = 3.0, 0.03


class Path(NamedTuple):
    """Candidates for t or alpha, and the estimated test error of each: infinite if not judged."""

    values: Floats
    errors: Floats
    best: int
    is_cut_short: bool  # the best is at an end, where the error still falls steeply
    fit: Fit | None  # at the best value, if it came at no cost


def _spaced(low: float, high: float, per_decade: int) -> Floats:
    return np.geomspace(low, high, 1 + int(per_decade * np.log10(high / low)))


def _gcv_errors(spectrum: Spectrum, n: int, family: Family, strengths: Floats) -> Floats:
    """Generalised cross-validation, training error/(1 − dof/n)², from one eigendecomposition."""
    problem = spectrum.problem
    unfitted = 1 - spectrum.values[:, None] * spectrum.gains([family(s) for s in strengths])
    squares = (spectrum.loadings**2).sum(1) @ unfitted**2 + problem.scatter
    freedom = unfitted.sum(0) + n - len(problem.x)
    # Near interpolation flow leaves only the last few directions unfitted, and the estimate is
    # their noise. Ridge leaves a little of every direction.
    trusted = freedom >= (0.05 if family is Flow else 1e-9) * n
    return np.where(trusted, squares / problem.rows / np.maximum(freedom / n, 1e-100) ** 2, np.inf)


def _held_out_errors(
    kept: Problem,
    x: Floats,
    y: Floats,
    weights: Floats,
    solver: str,
    family: Family,
    strengths: Floats,
) -> Floats:
    """The error on (x, y) of fits to the `kept` rows, at the t or alpha meant for all rows."""
    values = family.parameter_of(strengths, kept.rows + weights.sum())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AccuracyWarning)  # the chosen fit speaks for itself
        misses = solve(kept, family, family.strength_of(values, kept.rows), solver)(x) - y
    return (misses**2).reshape(len(strengths), len(x), -1).sum(2) @ weights / weights.sum()


def _is_cut_short(judge: Callable[[Floats], Floats], strengths: Floats, errors: Floats) -> bool:
    best = strengths[errors.argmin()]
    ends = {1 / _FURTHER: strengths.min(), _FURTHER: strengths.max()}
    beyond = np.array([best * factor for factor, end in ends.items() if best == end])
    return len(beyond) == 1 and judge(beyond)[0] < (1 - _STEEP) * errors.min()


def _choose(
    parameter: str, kernel: Kernel, x: Floats, y: Floats, weights: Floats,
    candidates: Floats | None, split: Sequence[np.ndarray] | None, solver: str,
) -> Path:  # fmt: skip
    """Judge `parameter`, "t" or "alpha": on a `split` into kept and held-out rows, or by GCV."""
    family, n, spectrum, fit = _FAMILIES[parameter], weights.sum(), None, None
    if split is None:
        spectrum = Spectrum(Problem.of(kernel, x, y, weights))
        judge, largest = partial(_gcv_errors, spectrum, len(x), family), spectrum.values[-1] or 1.0
        grid = _spaced(0.01 / largest, 100 / max(spectrum.values[0], 1e-7 * largest), 8)
    else:
        kept = Problem.of(kernel, x[split[0]], y[split[0]], weights[split[0]])
        judge = partial(
            _held_out_errors, kept, x[split[1]], y[split[1]], weights[split[1]], solver, family
        )
        typical = _gram_diagonal(kernel, kept.x[:: 1 + len(kept.x) // 128]).mean() or 1.0
        grid = _spaced(0.01 / (n * typical), 1e4 / (weights.mean() * typical), 4)
    strengths = grid if candidates is None else family.strength_of(candidates, n)
    errors = judge(strengths)
    if candidates is None:
        strengths, errors = strengths[errors < np.inf], errors[errors < np.inf]
    best = int(np.lexsort([strengths, errors])[0])  # the weakest, if none was judged
    if spectrum:
        fit = Fit(spectrum.problem, spectrum.solve([family(strengths[best])]), (), "dense")
    # A ten-thousandth of the targets' spread is no error worth a warning.
    matters = 1e-8 * y.var(0).sum() < errors.min() < np.inf
    short = matters and _is_cut_short(judge, strengths, errors)
    return Path(family.parameter_of(strengths, n), errors, best, short, fit)
