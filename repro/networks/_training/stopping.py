"""The stopping times of Lai et al., section 5, read off recorded curves.

They apply to squared loss and cross-entropy alike. Each is one of the recorded times, or None
if the run did not reach it.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from repro._core import checks
from repro._core.types import Floats
from repro.errors import InputError


def _curve(times: ArrayLike, name: str, values: ArrayLike) -> tuple[Floats, Floats]:
    t, curve = checks.finite("times", times), checks.finite(name, values)
    if t.ndim != 1 or t.size == 0 or t.shape != curve.shape or (np.diff(t) <= 0).any():
        raise InputError(
            f"times must rise, with one {name} for each; got shapes {t.shape} and {curve.shape}."
        )
    return t, curve


def _first(times: Floats, reached: NDArray[np.bool_]) -> float | None:
    return float(times[reached.argmax()]) if reached.any() else None


def t_opt(times: ArrayLike, test_error: ArrayLike) -> float | None:
    """The first time at which the test error is least.

    Args:
        times: The rising times of the records.
        test_error: The test error at each.

    Returns:
        That time, or None if it is the last record, since the error may still be falling.

    Example:
        >>> from repro.networks import t_opt
        >>> t_opt([0, 1, 2], [0.9, 0.2, 0.4])
        1.0
    """
    t, error = _curve(times, "test_error", test_error)
    return _first(t[:-1], error[:-1] == error.min())


def t_label(times: ArrayLike, label_error: ArrayLike, tolerance: float = 0.0) -> float | None:
    """The first time at which the training labels are fitted.

    Args:
        times: The rising times of the records.
        label_error: The share of misclassified training labels at each.
        tolerance: The share that may still be wrong.

    Returns:
        That time, or None if the run did not reach it.

    Example:
        >>> from repro.networks import t_label
        >>> t_label([0, 1, 2], [1.0, 0.25, 0.0])
        2.0
    """
    t, error = _curve(times, "label_error", label_error)
    return _first(t, error <= checks.positive("tolerance", tolerance, or_zero=True))


def t_loss(times: ArrayLike, loss: ArrayLike, fraction: float = 0.01) -> float | None:
    """The first time t with L(t) ≤ fraction·L(0).

    Args:
        times: The rising times of the records.
        loss: The training loss L at each.
        fraction: The share of the first loss that counts as fitted.

    Returns:
        That time, or None if the run did not reach it.

    Example:
        >>> from repro.networks import t_loss
        >>> t_loss([0, 1, 2], [4.0, 0.03, 0.01])
        1.0
    """
    t, curve = _curve(times, "loss", loss)
    return _first(t, curve <= checks.positive("fraction", fraction) * curve[0])
