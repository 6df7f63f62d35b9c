"""The three estimators of both papers, and the choice of a solver for them."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from repro import _checks
from repro._checks import Floats
from repro.errors import InputError
from repro.kernels._base import Kernel
from repro.regression import _dense, _lanczos, _markov
from repro.regression._fit import Fit
from repro.regression._line import LineSolution
from repro.regression._problem import Filter, Problem

Solver = Literal["auto", "dense", "lanczos", "line"]

_LEAST_BUDGET = 250  # Lanczos vectors; with fewer to spend, the dense solver is quick anyway


def solve(problem: Problem, flow: bool, strengths: Floats, solver: Solver) -> Fit:
    _checks.choice("solver", solver, get_args(Solver))
    if strengths.size == 0:
        raise InputError(f"{'t' if flow else 'alpha'} is empty; give at least one value.")
    filters = [Filter(flow, strength) for strength in strengths.ravel().tolist()]
    n, dimension = problem.x.shape
    terms = _markov.terms(problem.kernel) if dimension == 1 else None
    if terms and solver in ("auto", "line"):
        return Fit(problem, LineSolution(problem, terms, filters), strengths.shape, "line")
    if solver == "line":
        raise InputError(
            'solver="line" takes points on the line and sums of Laplace kernels and one-layer '
            f'ReluNTK with bias; got d = {dimension} and {problem.kernel}. Use solver="auto".'
        )
    # Left to choose, Lanczos gives up once it has cost about what the dense solver will.
    budget = n if solver == "lanczos" else n // (32 if _dense.takes_cholesky(filters) else 4)
    worth_trying = solver == "lanczos" or (solver == "auto" and budget >= _LEAST_BUDGET)
    if worth_trying and (solution := _lanczos.solve(problem, filters, budget)):
        return Fit(problem, solution, strengths.shape, "lanczos")
    return Fit(problem, _dense.solve(problem, filters), strengths.shape, "dense")


def gradient_flow(
    kernel: Kernel, x: ArrayLike, y: ArrayLike, t: ArrayLike, *, solver: Solver = "auto"
) -> Fit:
    """f_t = K(·,X) K⁻¹ (I − e^{−tK/n}) y: gradient flow on ‖y − f‖²/(2n) from f = 0.

    x is (n, d), or (n,) on the line; y is (n,) or (n, outputs); t is a time or an array of
    them, and may be infinite. Where Lanczos cannot reach its tolerance, "dense" takes over.

    >>> from repro.kernels import ReluNTK
    >>> fit = gradient_flow(ReluNTK(), [0.0, 1.0], [1.0, 3.0], t=[0.0, float("inf")])
    >>> fit([0.0, 1.0]).round(9)
    array([[0., 0.],
           [1., 3.]])
    """
    times = _checks.positive("t", t, or_zero=True, or_infinite=True)
    problem = Problem.of(kernel, x, y)
    problem.warn_of_ties()
    return solve(problem, True, times / problem.counts.sum(), solver)


def ridge(
    kernel: Kernel, x: ArrayLike, y: ArrayLike, alpha: ArrayLike, *, solver: Solver = "auto"
) -> Fit:
    """f = K(·,X) (K + alpha·I)⁻¹ y, as in scikit-learn, for one alpha or an array of them."""
    alphas = _checks.positive("alpha", alpha, or_zero=True)
    problem = Problem.of(kernel, x, y)
    if (alphas == 0).any():
        problem.warn_of_ties()
    with np.errstate(divide="ignore", over="ignore"):
        strengths = 1 / np.abs(alphas)
    return solve(problem, False, strengths, solver)


def interpolate(kernel: Kernel, x: ArrayLike, y: ArrayLike, *, solver: Solver = "auto") -> Fit:
    """f = K(·,X) K⁻¹ y: the interpolant of least RKHS norm, where flow ends."""
    problem = Problem.of(kernel, x, y)
    problem.warn_of_ties()
    return solve(problem, False, np.array(np.inf), solver)
