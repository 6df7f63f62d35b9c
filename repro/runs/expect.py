"""What a claim may expect of a measured number, or of each of several.

Example:
    >>> import numpy as np
    >>> from repro.runs import expect
    >>> expect.near(-2, 0.1).text, expect.falling().met_by(np.array([3, 2, 2]))
    ('-2 ± 0.1', array([ True, False]))
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from repro._core.types import Floats

__all__ = ["Expectation", "above", "below", "between", "falling", "near", "rising"]


class Expectation(NamedTuple):
    """The expectation in words, and a test of the values that gives one answer or several."""

    text: str
    met_by: Callable[[Floats], ArrayLike]


def near(target: float, tolerance: float) -> Expectation:
    """|v − target| ≤ tolerance."""
    return Expectation(f"{target:.4g} ± {tolerance:.2g}", lambda v: abs(v - target) <= tolerance)


def below(limit: float) -> Expectation:
    """v ≤ limit."""
    return Expectation(f"≤ {limit:.4g}", lambda v: v <= limit)


def above(limit: float) -> Expectation:
    """v ≥ limit."""
    return Expectation(f"≥ {limit:.4g}", lambda v: v >= limit)


def between(low: float, high: float) -> Expectation:
    """low ≤ v ≤ high."""
    return Expectation(f"in [{low:.4g}, {high:.4g}]", lambda v: (low <= v) & (v <= high))


def rising() -> Expectation:
    """Each value is larger than the one before."""
    return Expectation("rising", lambda v: np.diff(v) > 0)


def falling() -> Expectation:
    """Each value is smaller than the one before."""
    return Expectation("falling", lambda v: np.diff(v) < 0)
