"""What rounding costs a fit, and the warning of it."""

import numpy as np

from repro._core.types import Floats
from repro._core.warn import warn
from repro.errors import AccuracyWarning
from repro.regression._problem import Problem

EPSILON = float(np.finfo(float).eps)
TOLERATED_ERROR = 1e-6
REMEDY = "Stop earlier, add a ridge, standardise the inputs or narrow the bandwidth."


def rounding_error(problem: Problem, largest_entry: float, coefficients: Floats) -> float:
    """About how far rounding in the kernel's values moves a prediction, relative to max |y|."""
    scale = np.abs(problem.y).max(0) + np.finfo(float).tiny
    return float(EPSILON * largest_entry * np.linalg.norm(coefficients / scale, axis=0).max())


def warn_if_inaccurate(error: float) -> None:
    if not error <= TOLERATED_ERROR:
        warn(
            "The Gram matrix is nearly singular: rounding may change predictions by about "
            f"{min(error, 1):.0e} of the largest |y|. {REMEDY}",
            AccuracyWarning,
        )
