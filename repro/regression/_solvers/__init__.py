"""The solvers, and the choice among them. Each file here without an underscore is one."""

import importlib
import math
import pkgutil
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from repro._core import checks, devices
from repro._core.types import Floats
from repro.errors import InputError
from repro.regression._filters import Filter
from repro.regression._fit import Solution
from repro.regression._problem import Problem
from repro.regression._solvers._interface import Decomposition, Solver

_LAST_RESORT = "dense"  # it takes every problem, and never gives up


@cache
def _by_name() -> dict[str, Solver]:
    names = [file.name for file in pkgutil.iter_modules(__path__) if not file.name.startswith("_")]
    return {name: importlib.import_module(f"{__name__}.{name}").SOLVER for name in names}


def _attempts(problem: Problem, filters: Sequence[Filter], wanted: str) -> list[tuple[str, float]]:
    """Names with budgets. "auto" tries the cheapest, until that has cost as much as the next."""
    solvers = _by_name()
    checks.choice("solver", wanted, ["auto", *solvers])
    if wanted == "auto":
        able = [name for name in solvers if solvers[name].refusal(problem, filters) is None]
        # Among solvers that all expect never to finish, the last resort says why.
        each = devices.agreed(np.array([solvers[n].cost(problem, filters) for n in able], float))
        ranked = sorted((cost, n != _LAST_RESORT, n) for cost, n in zip(each, able, strict=True))
        costs, _, names = zip(*ranked, strict=True)
        return list(zip(names, [*costs[1:], math.inf], strict=True))
    if reason := solvers[wanted].refusal(problem, filters):
        raise InputError(f'solver="{wanted}" {reason}. Use solver="auto".')
    return [(wanted, math.inf), (_LAST_RESORT, math.inf)]


def solve(problem: Problem, filters: Sequence[Filter], wanted: str) -> tuple[Solution, str]:
    """The solution, and the name of the solver that found it."""
    outcomes = (
        (_by_name()[name].solve(problem, filters, budget), name)
        for name, budget in _attempts(problem, filters, wanted)
    )
    return next((solution, name) for solution, name in outcomes if solution is not None)


def variance(problem: Problem, ridge: Filter, x: Floats) -> Floats:
    """It costs as much as a fit with an output for each new point."""
    widened = problem._replace(y=np.broadcast_to(0.0, (len(problem.x), len(x))))
    outcomes = (
        _by_name()[name].variance(problem, ridge, x, budget)
        for name, budget in _attempts(widened, [ridge], "auto")
    )
    return next(found for found in outcomes if found is not None)


def _decomposing(problem: Problem, wanted: str, traces: bool) -> list[tuple[float, bool, Solver]]:
    checks.choice("solver", wanted, ["auto", *_by_name()])
    names = [_LAST_RESORT] if wanted == _LAST_RESORT else list(_by_name())
    costs = devices.agreed(
        np.array([_by_name()[n].cost_of_decomposing(problem, traces) for n in names])
    )
    each = ((c, n != _LAST_RESORT, _by_name()[n]) for c, n in zip(costs, names, strict=True))
    return sorted(each, key=lambda attempt: attempt[:2])


def decompositions(problem: Problem, wanted: str, *, traces: bool) -> Iterator[Decomposition]:
    """Those of the cheapest solver first. The last one is exact."""
    for *_, solver in _decomposing(problem, wanted, traces):
        yield from solver.decompositions(problem, traces)


def decomposes_exactly(problem: Problem, wanted: str) -> bool:
    """Whether the eigenvectors are the cheapest way to judge a fit to all rows."""
    return _decomposing(problem, wanted, True)[0][2] is _by_name()[_LAST_RESORT]


def solves_path_cheaply(problem: Problem, filters: Sequence[Filter], wanted: str) -> bool:
    """Whether solving for each filter costs less than one product, as it does on the line."""
    first = _by_name()[_attempts(problem, filters, wanted)[0][0]]
    return first.cost(problem, filters) < 1
