"""The stopping times of Lai et al., section 5, read off recorded curves.

They apply to squared loss and cross-entropy alike. Each is one of the recorded times, or None
if the run did not reach it.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from repro import _checks
from repro._checks import Floats
from repro.errors import InputError


def _curve(times: ArrayLike, name: str, values: ArrayLike) -> tuple[Floats, Floats]:
    t, curve = _checks.finite("times", times), _checks.finite(name, values)
    if t.ndim != 1 or t.size == 0 or t.shape != curve.shape or (np.diff(t) <= 0).any():
        raise InputError(
            f"times must rise, with one {name} for each; got shapes {t.shape} and {curve.shape}."
        )
    return t, curve


def _first(times: Floats, reached: NDArray[np.bool_]) -> float | None:
    return float(times[reached.argmax()]) if reached.any() else None


def t_opt(times: ArrayLike, test_error: ArrayLike) -> float | None:
    """The first time at which the test error is least; None if that is the last record."""
    t, error = _curve(times, "test_error", test_error)
    return _first(t[:-1], error[:-1] == error.min())


def t_label(times: ArrayLike, label_error: ArrayLike, tolerance: float = 0.0) -> float | None:
    """The first time at which the share of misclassified training labels is at most `tolerance`."""
    t, error = _curve(times, "label_error", label_error)
    return _first(t, error <= _checks.positive("tolerance", tolerance, or_zero=True))


def t_loss(times: ArrayLike, loss: ArrayLike, fraction: float = 0.01) -> float | None:
    """The first time at which the training loss is at most `fraction` of its first record."""
    t, curve = _curve(times, "loss", loss)
    return _first(t, curve <= _checks.positive("fraction", fraction) * curve[0])
