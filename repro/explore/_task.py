"""The regression tasks of the views."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.types import Floats
from repro.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

Target: TypeAlias = Callable[[Floats], ArrayLike]


def sine(x: Floats) -> Floats:
    return np.sin(2 * np.pi * x)


def values(target: Target, x: Floats) -> Floats:
    if not callable(target):
        raise InputError(f"target must be a function of an array of points; got {target!r}.")
    found = checks.finite("target(x)", target(x))
    if found.size != x.size:
        raise InputError(
            f"target must give one value for each of {x.size} points; got {found.shape}."
        )
    return found.reshape(x.shape)


def span(truth: Floats, margin: float) -> tuple[float, float]:
    return float(truth.min() - margin), float(truth.max() + margin)


def mean_square(misses: Floats) -> Floats:
    return (misses**2).mean(-1)


def with_unit_noises(truth: Floats) -> Floats:
    """Targets (n, 1 + n) from whose fits `over_noise` knows the fit to any noise."""
    return np.c_[truth, np.eye(len(truth))]


def over_noise(misses: Floats, noise: ArrayLike) -> Floats:
    """The mean square miss of a linear fit, averaged exactly over noise of this size.

    `misses` (…, points, 1 + n) are those of the fits to `with_unit_noises`.
    """
    squares = (misses**2).mean(-2)
    return squares[..., 0] + np.square(noise) * squares[..., 1:].sum(-1)


def falls(values: "xr.DataArray", axis: str) -> bool:
    """At every step along this axis, and at every position of the others."""
    return bool((values.diff(axis) < 0).all())
