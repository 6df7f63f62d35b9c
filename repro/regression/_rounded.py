"""A float32 network's kernel is computed in float32, wherever the fit can bear that rounding."""

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import numpy as np

from repro._core.warn import withheld
from repro.errors import AccuracyWarning, InputError
from repro.regression._gram import gram_diagonal
from repro.regression._problem import Problem

T = TypeVar("T")
_EPSILON = float(np.finfo(np.float32).eps)
_TOLERATED = 1e-4
_SAMPLED_ROWS = 8


def if_accurate(problem: Problem, work: Callable[[Problem], T], gain: Callable[[T], float]) -> T:
    """The work in float32, or else in float64. `gain` is how far it magnifies an error in K."""
    if (
        problem.kernel.work_per_row(problem.x.shape[1:])
        and (kernel := problem.kernel._rounded(True))._has_rounding()
    ):
        sample = problem.x[:: max(1, len(problem.x) // _SAMPLED_ROWS)][:_SAMPLED_ROWS]
        # Rounding can leave the matrix singular or indefinite. Float64 then has the last word.
        with suppress(InputError), withheld(AccuracyWarning) as doubts:
            found = work(problem._replace(kernel=kernel))
            if (
                not doubts
                and _EPSILON * gram_diagonal(kernel, sample).max() * gain(found) <= _TOLERATED
            ):
                return found
    return work(problem)
