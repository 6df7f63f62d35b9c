"""How long to train, or how large a ridge to take: judged along the whole path at once."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks, folds, memory, progress
from repro._core.rows import labelled
from repro._core.types import Floats
from repro._core.warn import withheld
from repro.errors import AccuracyWarning, InputError
from repro.kernels import Kernel, _OnImages, _require_kernel
from repro.regression import _rounded, _solvers
from repro.regression._filters import Family, Flow, Ridge
from repro.regression._fit import Fit
from repro.regression._gram import gram_diagonal
from repro.regression._kept import _computing_once
from repro.regression._left_out import LeftOut
from repro.regression._problem import Problem
from repro.regression._solve import solve
from repro.regression._solvers._interface import Decomposition

FAMILIES: dict[str, Family] = {family.parameter: family for family in (Flow, Ridge)}
# A list is too short if going this many times further would take this share off the error.
_FURTHER, _STEEP = 3.0, 0.03
# Our own grid grows while the last step at its end takes this share off the error.
_WORTH_MORE = 0.002
# An approximation has settled once the one before it chose as well, and judged about alike.
_AS_GOOD, _ALIKE = 0.002, 0.01
_ENOUGH_HELD_OUT = 1_000  # groups; further folds would add little but their cost
Judge = Callable[[Floats], Floats]  # from strengths to errors


class Path(NamedTuple):
    """Candidates for t or alpha, and the estimated test error of each: infinite if not judged."""

    values: Floats
    errors: Floats
    best: int
    is_cut_short: bool  # the best is at an end, where the error still falls steeply
    fit: Fit | None  # at the best value, if it came at no cost


def spaced(low: float, high: float, per_decade: int) -> Floats:
    return low * 10 ** (np.arange(1 + int(per_decade * np.log10(high / low))) / per_decade)


def _gcv_errors(spectrum: Decomposition, n: int, family: Family, strengths: Floats) -> Floats:
    """Generalised cross-validation, training error/(1 − dof/n)², from one decomposition."""
    problem = spectrum.problem
    unfitted = 1 - spectrum.values[:, None] * spectrum.gains([family(s) for s in strengths])
    squares = (spectrum.loadings**2).sum(1) @ unfitted**2 + problem.scatter
    freedom = spectrum.multiplicities @ unfitted + n - len(problem.x)
    # Near interpolation flow leaves only the last few directions unfitted, and the estimate is
    # their noise. Ridge leaves a little of every direction.
    trusted = freedom >= (0.05 if family is Flow else 1e-9) * n
    return np.where(trusted, squares / problem.rows / np.maximum(freedom / n, 1e-100) ** 2, np.inf)


def _held_out_errors(
    fit_of: Callable[[Floats], Fit],
    rows: float,
    held: tuple[Floats, Floats, Floats],
    family: Family,
    strengths: Floats,
) -> Floats:
    """The error of fits to so many rows, at the t or alpha that is meant for the `held` too."""
    x, y, weights = held
    values = family.parameter_of(strengths, rows + weights.sum())
    with withheld(AccuracyWarning):  # the chosen fit speaks for itself
        misses = fit_of(family.strength_of(values, rows))(x) - y
    return (misses**2).reshape(len(strengths), len(x), -1).sum(2) @ weights / weights.sum()


def _fit(spectrum: Decomposition, family: Family, strengths: Floats) -> Fit:
    solution = spectrum.solve([family(strength) for strength in strengths.ravel()])
    return Fit(spectrum.problem, solution, strengths.shape, "dense")


class Trial(NamedTuple):
    """One way to judge strengths, with a grid to begin on and the largest eigenvalue."""

    judge: Judge
    grid: Floats
    largest: float
    is_exact: bool
    fit_of: Callable[[Floats], Fit] | None = None


_Trials = Generator[Trial, None, None]  # ever better ones


def _on_all_rows(
    problem: Problem, judge_of: Callable[[Decomposition], Judge], family: Family, solver: str
) -> _Trials:
    for spectrum in _solvers.decompositions(problem, solver, traces=True):
        largest = spectrum.values[-1] or 1.0
        least = max(spectrum.values[0] * spectrum.is_exact, 1e-7 * largest)
        yield Trial(
            judge_of(spectrum),
            spaced(0.01 / largest, 100 / least, 8),
            largest,
            spectrum.is_exact,
            partial(_fit, spectrum, family) if spectrum.is_exact else None,
        )


def _by_held_out(
    kept: Problem,
    held: tuple[Floats, Floats, Floats],
    grid: Floats,
    largest: float,
    family: Family,
    solver: str,
) -> _Trials:
    def trial(fit_of: Callable[[Floats], Fit], is_exact: bool) -> Trial:
        judge = partial(_held_out_errors, fit_of, kept.rows, held, family)
        return Trial(judge, grid, largest, is_exact)

    if _solvers.solves_path_cheaply(kept, [family(s) for s in grid], solver):
        yield trial(partial(solve, kept, family, solver=solver), True)
    for spectrum in _solvers.decompositions(kept, solver, traces=False):
        yield trial(partial(_fit, spectrum, family), spectrum.is_exact)


def _has_settled(earlier: tuple[Floats, Floats] | None, strengths: Floats, errors: Floats) -> bool:
    if earlier is None or not errors.min() < np.inf:
        return False
    choice = abs(np.log(strengths / earlier[0][earlier[1].argmin()])).argmin()
    is_alike = abs(earlier[1].min() - errors.min()) <= _ALIKE * errors.min()
    return bool(is_alike and errors[choice] <= (1 + _AS_GOOD) * errors.min())


def _is_cut_short(judge: Judge, strengths: Floats, errors: Floats) -> bool:
    best = strengths[errors.argmin()]
    ends = {1 / _FURTHER: strengths.min(), _FURTHER: strengths.max()}
    beyond = np.array([best * factor for factor, end in ends.items() if best == end])
    return len(beyond) == 1 and judge(beyond)[0] < (1 - _STEEP) * errors.min()


def _extended(judge: Judge, grid: Floats, most: float, negligible: float) -> tuple[Floats, Floats]:
    """The judged strengths of a rising grid, which goes on while its best is at an end."""
    errors, step = judge(grid), grid[1] / grid[0]
    while negligible < errors.min() < np.inf:
        if errors[-1] == errors.min() < (1 - _WORTH_MORE) * errors[-2] and grid[-1] < most:
            more = grid[-1] * step ** np.arange(1, 5)
            grid, errors = np.r_[grid, more], np.r_[errors, judge(more)]
        elif errors[0] == errors.min() < (1 - _WORTH_MORE) * errors[1]:
            more = grid[0] * step ** np.arange(-4, 0)
            grid, errors = np.r_[more, grid], np.r_[judge(more), errors]
        else:
            break
    return grid[errors < np.inf], errors[errors < np.inf]


class Search(NamedTuple):
    """The strengths to judge, or None for a grid that extends itself."""

    family: Family
    rows: float
    given: Floats | None
    negligible: float  # an error below it needs no improving

    @classmethod
    def of(cls, family: Family, candidates: Floats | None, y: Floats, rows: float) -> "Search":
        given = None if candidates is None else family.strength_of(candidates, rows)
        return cls(family, rows, given, 1e-8 * y.var(0).sum())  # 1/10,000 of the targets' spread

    def judged(self, trial: Trial) -> tuple[Floats, Floats]:
        if self.given is not None:
            return self.given, trial.judge(self.given)
        # Beyond that strength, rounding would decide the fit.
        return _extended(trial.judge, trial.grid, 1e12 / trial.largest, self.negligible)

    def path(self, trial: Trial) -> Path:
        strengths, errors = self.judged(trial)
        best = int(np.lexsort([strengths, errors])[0])  # the weakest, if none was judged
        matters = self.given is not None and self.negligible < errors.min() < np.inf
        is_short = matters and _is_cut_short(trial.judge, strengths, errors)
        return Path(self.family.parameter_of(strengths, self.rows), errors, best, is_short, None)

    def settled(self, trials: _Trials) -> Trial:
        """The first trial that is exact, or that chooses as the one before it did."""
        earlier = None
        with closing(trials):
            for trial in trials:
                if (trial := trial._replace(judge=_remembering(trial.judge))).is_exact:
                    break
                strengths, errors = self.judged(trial)
                if errors.min() <= self.negligible or _has_settled(earlier, strengths, errors):
                    break
                earlier = strengths, errors
        return trial


def _remembering(judge: Judge) -> Judge:
    known = cache(lambda strengths: judge(np.array(strengths)))
    return lambda strengths: known(tuple(strengths))


def _by_folds(
    problem: Problem,
    rows: tuple[Floats, Floats, Floats],
    splits: Sequence[Sequence[np.ndarray]],
    search: Search,
    family: Family,
    solver: str,
) -> Trial:
    typical = gram_diagonal(problem.kernel, problem.x[:: 1 + len(problem.x) // 128]).mean() or 1.0
    largest, judges, shares = problem.rows * typical, [], []
    grid = spaced(0.01 / largest, 1e4 / (rows[2].mean() * typical), 4)
    for split in progress.track(splits, "folds"):
        kept, held = ((rows[0][part], rows[1][part], rows[2][part]) for part in split)
        trials = _by_held_out(
            Problem.of(problem.kernel, *kept), held, grid, largest, family, solver
        )
        judges.append(search.settled(trials).judge)
        shares.append(held[2].sum())

    def pooled(strengths: Floats) -> Floats:
        return np.average([judge(strengths) for judge in judges], axis=0, weights=shares)

    return Trial(pooled, grid, largest, True)


def checked_candidates(given: ArrayLike | None, rows: int) -> Floats | None:
    if given is None:
        return None
    candidates = checks.positive("candidates", given).flatten()
    checks.count("The number of candidates", len(candidates))
    memory.require("Judging these candidates", 40 * rows * len(candidates), "Give fewer.")
    return candidates


def choose(
    parameter: str,
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    candidates: ArrayLike | None = None,
    split: Sequence[np.ndarray] | None = None,
    solver: str = "auto",
    groups: ArrayLike | None = None,
    method: Literal["auto", "gcv"] = "auto",
    seed: int = 0,
) -> Path:
    """Estimate the test error along the path of flow or ridge, by predicting rows left out.

    A ridge leaves out each row in turn, up to about 1,500 points. Beyond that, and for flow, there
    are five folds, which end once they have held out 1,000 rows or groups.

    Args:
        parameter: "t" or "alpha".
        kernel: Any kernel.
        x: Inputs (n, d), or images (n, …) if the kernel takes them.
        y: Targets (n,) or (n, outputs).
        weights: A positive one for each row.
        candidates: The values to judge. By default they are a grid that goes on while its best
            value is at an end.
        split: The indices of the rows to fit and of those to test on, in place of the folds.
        solver: From about 500 points on, a fold is fitted on a Krylov basis, which grows
            until the choice has settled. "dense" computes them exactly, and leaves out each row in
            turn at any size.
        groups: A name for each row. Rows with one name are held out together, and up to ten groups
            are a fold each.
        method: "gcv" estimates the error from the training error, by generalised cross-validation.
            It holds nothing out, so a few close rows can mislead it.
        seed: That of the folds.

    Returns:
        The `values`, their `errors`, and the index of the `best`. An error is infinite where GCV
        cannot judge.

    Example:
        >>> import numpy as np
        >>> from repro.kernels import ReluNTK
        >>> from repro.regression import choose
        >>> x = np.linspace(0, 1, 20)
        >>> choose("alpha", ReluNTK(), x, x + np.cos(99 * x**2) / 9, candidates=[0.1, 1e3]).best
        0
    """
    checks.choice("parameter", parameter, FAMILIES)
    _require_kernel("kernel", kernel)
    if kernel.takes_images() and (images := checks.examples("x", x)).ndim > 2:
        kernel, x = _OnImages(kernel, images.shape[1:]), images.reshape(len(images), -1)
    x, y = checks.sample(x, y)
    weights = checks.positive("weights", checks.weights("weights", weights, len(x)))
    candidates = checked_candidates(candidates, len(x))
    checks.choice("method", method, ("auto", "gcv"))
    units = np.arange(len(x)) if groups is None else checks.groups(groups, len(x))
    if split is None and method == "auto" and not units.any():
        raise InputError(
            f"Choosing {parameter} needs two rows or groups, of which one is held out."
        )
    family, problem, n = FAMILIES[parameter], Problem.of(kernel, x, y, weights), weights.sum()
    search = Search.of(family, candidates, y, n)

    def by_gcv(spectrum: Decomposition) -> Judge:
        return partial(_gcv_errors, spectrum, len(x), family)

    def by_leaving_out(spectrum: Decomposition) -> Judge:
        return LeftOut(spectrum, labelled(x)[1], y.reshape(len(y), -1), weights, units)

    def judged(own: Problem) -> tuple[Trial, Path]:
        has_formula = family is Ridge and _solvers.decomposes_exactly(own, solver)
        if split is None and (method == "gcv" or has_formula):
            judge_of = by_gcv if method == "gcv" else by_leaving_out
            trial = search.settled(_on_all_rows(own, judge_of, family, solver))
        else:
            masks = folds.held_out(units, _ENOUGH_HELD_OUT, seed)
            splits = [(~held, held) for held in masks] if split is None else [split]
            trial = _by_folds(own, (x, y, weights), splits, search, family, solver)
        return trial if own is problem else trial._replace(fit_of=None), search.path(trial)

    def strength(path: Path) -> Floats:
        return np.asarray(family.strength_of(path.values[path.best], n))

    # An error in the kernel that is far below the best ridge does not move it.
    with _computing_once(problem.x):
        trial, path = _rounded.if_accurate(
            problem, judged, lambda own: float(strength(own[1])) / 100
        )
    return path._replace(fit=trial.fit_of(strength(path))) if trial.fit_of else path
