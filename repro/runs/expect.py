"""What a claim may expect of a measured number, or of each of several."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

__all__ = ["Expectation", "above", "below", "between", "falling", "near", "rising"]


class Expectation(NamedTuple):
    text: str
    met_by: Callable[[Any], Any]


def near(target: float, tolerance: float) -> Expectation:
    return Expectation(f"{target:.4g} ± {tolerance:.2g}", lambda v: abs(v - target) <= tolerance)


def below(limit: float) -> Expectation:
    return Expectation(f"≤ {limit:.4g}", lambda v: v <= limit)


def above(limit: float) -> Expectation:
    return Expectation(f"≥ {limit:.4g}", lambda v: v >= limit)


def between(low: float, high: float) -> Expectation:
    return Expectation(f"in [{low:.4g}, {high:.4g}]", lambda v: (low <= v) & (v <= high))


def rising() -> Expectation:
    return Expectation("rising", lambda v: np.diff(v) > 0)


def falling() -> Expectation:
    return Expectation("falling", lambda v: np.diff(v) < 0)
