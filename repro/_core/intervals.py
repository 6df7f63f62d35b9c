"""Student's 95% intervals."""

import numpy as np
from numpy.typing import ArrayLike

from repro._core.types import Floats


def student(draws: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(draws - 1, 0.975))


def mean_and_error(draws: ArrayLike) -> tuple[Floats, Floats]:
    """The mean over the first axis and the half-width of its interval, which one draw leaves 0."""
    values = np.asarray(draws, dtype=float)
    if (count := len(values)) < 2:
        return values[0], np.zeros_like(values[0])
    return values.mean(0), student(count) * values.std(0, ddof=1) / count**0.5


def mean_and_interval(draws: ArrayLike) -> tuple[Floats, Floats]:
    """The mean, and both ends of its interval."""
    mean, error = mean_and_error(draws)
    return mean, np.array([mean - error, mean + error])


def jackknife_error(left_out: ArrayLike) -> Floats:
    """The half-width for a statistic, from its values with each part of the data left out."""
    return (len(left_out) - 1) * mean_and_error(left_out)[1]  # type: ignore[arg-type]
