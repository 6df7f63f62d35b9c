"""The three estimators of both papers, and the choice of a solver for them."""

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks, memory
from repro._core.types import Floats, Loss
from repro.errors import InputError
from repro.kernels import Kernel
from repro.regression import _logistic, _rounded, _solvers
from repro.regression._accuracy import EPSILON, rounding_error
from repro.regression._filters import Family, Flow, Ridge
from repro.regression._fit import Fit
from repro.regression._problem import Problem, refuse_tracers


def solve(problem: Problem, family: Family, strengths: Floats, solver: str) -> Fit:
    if strengths.size == 0:
        raise InputError(f"{family.parameter} is empty; give at least one value.")
    (n, outputs), count = problem.y.shape, strengths.size
    memory.require(
        f"A path of {count:,} fits on {n:,} points",
        count * (1_000 + 8 * n * (2 + 3 * outputs)),
        f"Ask for fewer values of {family.parameter} at once.",
    )
    filters = [family(strength) for strength in strengths.ravel().tolist()]

    def solved(own: Problem) -> Fit:
        solution, name = _solvers.solve(own, filters, solver)
        return Fit(own, solution, strengths.shape, name)

    def gain(fit: Fit) -> float:
        return rounding_error(problem, 1 / EPSILON, fit._solution.coefficients)

    # An interpolant is to pass through the data, whatever its coefficients are.
    is_settled = problem.kernel._has_rounding() or np.isinf(strengths).any()
    return solved(problem) if is_settled else _rounded.if_accurate(problem, solved, gain)


def gradient_flow(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    t: ArrayLike,
    *,
    solver: str = "auto",
    weights: ArrayLike | None = None,
    loss: Loss = "squared",
) -> Fit:
    """f_t = K(·,X) K⁻¹ (I − e^{−tK/n}) y: gradient flow on ‖y − f‖²/(2n) from f = 0.

    Args:
        kernel: Any kernel of `repro.kernels`, or your own.
        x: Inputs (n, d), or (n,) on the line, or images (n, …) if the kernel takes them.
        y: Targets (n,) or (n, outputs).
        t: A time or an array of times. Infinity is allowed.
        solver: "auto" takes the cheapest of "line", "lanczos", "cg" and "dense". Where one cannot
            reach its tolerance, the next takes over.
        weights: One for each row. A weight of 2 counts as the row given twice.
        loss: With "cross_entropy" the flow is that of the mean cross-entropy of the logits f, as
            in `networks.train_flow`. Then y is one-hot, or 0 and 1 for one output, and t is finite.

    Returns:
        The fitted function, whose values have the axes of t in front.

    Example:
        >>> from repro.kernels import ReluNTK
        >>> from repro.regression import gradient_flow
        >>> fit = gradient_flow(ReluNTK(), [0.0, 1.0], [1.0, 3.0], t=[0.0, float("inf")])
        >>> fit([0.0, 1.0]).round(9)
        array([[0., 0.],
               [1., 3.]])
    """
    refuse_tracers(t)
    times = checks.positive("t", t, or_zero=True, or_infinite=True)
    checks.choice("loss", loss, get_args(Loss))
    problem = Problem.of(kernel, x, y, weights)
    if loss == "cross_entropy":
        checks.choice("With the cross-entropy, solver", solver, ("auto", "dense"))
        checks.probabilities(checks.numbers("y", y).reshape(-1, problem.y.shape[1]))
        return _logistic.flow(problem, times)
    problem.warn_of_ties()
    return solve(problem, Flow, Flow.strength_of(times, problem.rows), solver)


def ridge(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    alpha: ArrayLike,
    *,
    solver: str = "auto",
    weights: ArrayLike | None = None,
) -> Fit:
    """f = K(·,X) (K + alpha·I)⁻¹ y: kernel ridge regression, as in scikit-learn.

    Args:
        kernel: Any kernel of `repro.kernels`, or your own.
        x: Inputs (n, d), or (n,) on the line, or images (n, …) if the kernel takes them.
        y: Targets (n,) or (n, outputs).
        alpha: A ridge or an array of ridges. Zero interpolates.
        solver: "auto" takes the cheapest of "line", "lanczos", "cg" and "dense". Where one cannot
            reach its tolerance, the next takes over.
        weights: One for each row. A weight of 2 counts as the row given twice.

    Returns:
        The fitted function, whose values have the axes of alpha in front.

    Example:
        >>> from repro.kernels import ReluNTK
        >>> from repro.regression import ridge
        >>> ridge(ReluNTK(), [0.0], [4.0], alpha=1.0)([0.0]).round(9)  # K(0, 0) = 3
        array([3.])
    """
    refuse_tracers(alpha)
    alphas = checks.positive("alpha", alpha, or_zero=True)
    problem = Problem.of(kernel, x, y, weights)
    if (alphas == 0).any():
        problem.warn_of_ties()
    return solve(problem, Ridge, Ridge.strength_of(alphas, problem.rows), solver)


def interpolate(
    kernel: Kernel,
    x: ArrayLike,
    y: ArrayLike,
    *,
    solver: str = "auto",
    weights: ArrayLike | None = None,
) -> Fit:
    """f = K(·,X) K⁻¹ y: the interpolant of least RKHS norm, where flow ends.

    Args:
        kernel: Any kernel of `repro.kernels`, or your own.
        x: Inputs (n, d), or (n,) on the line, or images (n, …) if the kernel takes them.
        y: Targets (n,) or (n, outputs).
        solver: "auto" takes the cheapest of "line", "lanczos", "cg" and "dense". Where one cannot
            reach its tolerance, the next takes over.
        weights: One for each row. A weight of 2 counts as the row given twice.

    Returns:
        The fitted function.

    Example:
        >>> from repro.kernels import ReluNTK
        >>> from repro.regression import interpolate
        >>> interpolate(ReluNTK(), [0.0, 1.0], [1.0, 3.0])([0.0, 1.0]).round(9)
        array([1., 3.])
    """
    problem = Problem.of(kernel, x, y, weights)
    problem.warn_of_ties()
    return solve(problem, Ridge, np.array(np.inf), solver)
