"""Gradient flow on the cross-entropy, which has no closed form.

The coefficients follow c′ = W(y − p(Kc)), where W holds each point's share of the weight. That is
stiff, so an implicit method integrates it, with the exact Jacobian. For many points and a short
time, the many short steps of an explicit method cost less than factoring that.
"""

from functools import partial

import numpy as np

from repro._core import memory, progress
from repro._core.types import Floats
from repro.errors import InputError, TooLargeError
from repro.regression._fit import Expansion, Fit
from repro.regression._gram import cross_gram, gram_diagonal, require_definite
from repro.regression._problem import Problem

_MOST_UNKNOWNS = 8_000  # the Jacobian is factored some dozen times a decade
_MOST_PRODUCTS = 1e6


def _of_the_others(values: Floats) -> Floats:
    """For each class, the sum over the other classes. 1 − p would round to 0 as p nears 1."""
    return values @ (1 - np.eye(values.shape[1]))


def _probabilities(logits: Floats) -> tuple[Floats, Floats]:
    """p and 1 − p."""
    from scipy.special import expit, softmax

    if logits.shape[1] == 1:
        return expit(logits), expit(-logits)
    return (p := softmax(logits, axis=1)), _of_the_others(p)


def _is_explicit(problem: Problem, curvature: float, end: float) -> bool:
    """Whether explicit steps cost less. If neither kind is feasible, the flow is refused."""
    (n, outputs), unknowns = problem.y.shape, problem.y.size
    products = 200 + curvature * end  # a stable step takes six, and covers 3/curvature
    if unknowns <= _MOST_UNKNOWNS and products * n**2 * (outputs + 10) > 10 * unknowns**3:
        memory.require("The cross-entropy flow", 32 * unknowns**2, "Use fewer points.")
        return False
    if products > _MOST_PRODUCTS and unknowns > _MOST_UNKNOWNS:
        raise TooLargeError(
            f"To t = {end:g}, the cross-entropy flow takes at most {_MOST_UNKNOWNS:,} points times "
            f"outputs; got {unknowns:,}. Use fewer, or a t below {_MOST_PRODUCTS / curvature:.0e}."
        )
    return True


def flow(problem: Problem, times: Floats) -> Fit:
    from scipy.integrate import BDF, RK45

    if times.size == 0 or not np.isfinite(times).all():
        raise InputError(
            "Under the cross-entropy the logits grow for ever, so give one finite t or more."
        )
    size = 24 * (len(problem.x) ** 2 + problem.y.size * times.size)
    memory.require("The cross-entropy flow", size, "Use fewer points or times.")
    (n, outputs), shares = problem.y.shape, problem.counts[:, None] / problem.rows
    # The loss curves by at most ½ in the logits, and the trace bounds the kernel's eigenvalues.
    curvature = float(shares[:, 0] @ gram_diagonal(problem.kernel, problem.x)) / 2
    is_explicit = _is_explicit(problem, curvature, times.max())
    gram = cross_gram(problem.kernel, problem.x, problem.x)
    require_definite(problem.kernel, np.linalg.eigvalsh(gram).astype(float))
    mass = problem.y.sum(1, keepdims=True) if outputs > 1 else 1.0
    against = _of_the_others(problem.y) if outputs > 1 else 1 - problem.y

    def velocity(_: float, flat: Floats) -> Floats:
        p, rest = _probabilities(gram @ flat.reshape(n, outputs))
        return (shares * (problem.y * rest - against * p)).ravel()

    def jacobian(_: float, flat: Floats) -> Floats:
        p, rest = _probabilities(gram @ flat.reshape(n, outputs))
        slopes = np.where(np.eye(outputs), rest[:, None], -p[:, None])
        curvature = (shares * mass * p)[:, :, None] * slopes
        return -np.einsum("ikl,ij->ikjl", curvature, gram).reshape(flat.size, -1)

    rising, places = np.unique(times, return_inverse=True)
    path, floor = np.zeros((len(rising), n * outputs)), 1e-10 / (n * (gram.max() or 1))
    method = RK45 if is_explicit else partial(BDF, jac=jacobian)
    steps = method(velocity, 0, path[0], rising[-1], rtol=1e-8, atol=floor)
    for row, t in progress.track(enumerate(rising), "flow"):
        while steps.t < t:
            with np.errstate(invalid="ignore"):  # SciPy subtracts from rows that it has not filled
                trouble = steps.step()
            if trouble:
                raise InputError(f"The flow got only to t = {steps.t:.3g}: {trouble} Lower t.")
        if t > 0:
            path[row] = steps.dense_output()(t)
    coefficients = path[places.ravel()].reshape(-1, n, outputs).swapaxes(0, 1)
    return Fit(
        problem, Expansion(problem, np.ascontiguousarray(coefficients)), times.shape, "dense"
    )
