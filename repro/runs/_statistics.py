"""Means and power laws over independent draws, with 95% confidence intervals."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.types import Floats


def _student(draws: int) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(draws - 1, 0.975))


def mean_and_error(draws: ArrayLike) -> tuple[Floats, Floats]:
    """The mean over the first axis and the half-width of its interval, which one draw leaves 0."""
    values = np.asarray(draws, dtype=float)
    if len(values) < 2:
        return values[0], np.zeros_like(values[0])
    return values.mean(0), _student(len(values)) * values.std(0, ddof=1) / len(values) ** 0.5


def _jackknife(statistic: Callable[[Floats], float], draws: Floats) -> tuple[float, float]:
    """A statistic of the draws, and the half-width of its interval: infinite for one draw."""
    if len(draws) < 2:
        return float(statistic(draws)), np.inf
    others = [statistic(np.delete(draws, row, axis=0)) for row in range(len(draws))]
    return float(statistic(draws)), _student(len(draws)) * float(np.std(others)) * (
        len(draws) - 1
    ) ** 0.5


def slope(x: ArrayLike, draws: ArrayLike) -> tuple[float, float] | tuple[None, None]:
    """Fit the power law mean(draws) ∝ xˢ by least squares on the logarithms.

    Args:
        x: Positive numbers, such as sample sizes.
        draws: Positive measurements (draws, len(x)).

    Returns:
        s and the half-width of its 95% jackknife interval, which is infinite for one draw. With
        fewer than two distinct x, both are None.

    Example:
        >>> round(slope([1, 10], [[1.0, 0.01]])[0], 6)
        -2.0
    """
    values, logs = np.atleast_2d(checks.numbers("draws", draws)), np.log(checks.numbers("x", x))
    if len(np.unique(logs)) < 2:
        return None, None

    return _jackknife(lambda rows: np.polyfit(logs, np.log(rows.mean(0)), 1)[0], values)
