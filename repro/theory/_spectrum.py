"""A kernel's Mercer eigenvalues, on a sphere or on an interval."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks, memory
from repro._core.types import Floats
from repro._core.warn import warn, withheld
from repro.errors import AccuracyWarning, InputError, TooLargeError
from repro.kernels import Kernel, _require_kernel
from repro.theory import _interval, _sphere

_MOST_DEGREES = 5_000
_MOST_UNASKED_ON_AN_INTERVAL = 500  # their cost is cubic


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum:
    """The eigenvalues of a kernel's integral operator under the uniform probability.

    Attributes:
        log_values: The logarithms of `values`, which stay finite where those underflow.
        log_multiplicities: The logarithms of `multiplicities`.
        trace: The mean of k(x, x), which is the sum of all eigenvalues, those left out too.
        dimension: d for the unit sphere in ℝᵈ, and 1 for an interval.
        nodes: On an interval, the points at which the eigenfunctions are known.
        functions: Their values there, (nodes, degrees), with the mean square 1.

    Example:
        >>> from repro.kernels import DotProduct
        >>> from repro.theory import eigenvalues
        >>> linear = eigenvalues(DotProduct([0, 1]), dimension=4, degrees=3)
        >>> linear.values.round(9), linear.multiplicities.round()
        (array([0.  , 0.25, 0.  ]), array([1., 4., 9.]))
    """

    log_values: Floats
    log_multiplicities: Floats
    trace: float
    dimension: int
    nodes: Floats | None = None
    functions: Floats | None = None
    _kernel: Kernel | None = None
    _ends: Floats | None = None

    def __repr__(self) -> str:
        place = (
            "an interval" if self.dimension == 1 else f"the sphere in dimension {self.dimension}"
        )
        return f"<Spectrum of {len(self.log_values)} degrees on {place}>"

    @property
    def values(self) -> Floats:
        """One for each degree of spherical harmonics, from 0; on an interval, falling."""
        return np.exp(self.log_values)

    @property
    def multiplicities(self) -> Floats:
        """How many eigenfunctions have each value."""
        return np.exp(self.log_multiplicities)

    @property
    def energies(self) -> Floats:
        """Each degree's share of the trace: its value times its multiplicity."""
        return np.exp(self.log_values + self.log_multiplicities)

    @property
    def ranks(self) -> Floats:
        """How many eigenfunctions there are up to the middle of each degree."""
        return self.multiplicities.cumsum() - (self.multiplicities - 1) / 2

    @property
    def frequencies(self) -> Floats:
        """The degrees, shifted so that a power law in them sets in early."""
        return np.arange(len(self.log_values), dtype=float) + max(self.dimension / 2 - 1, 0)

    @cached_property
    def _longer(self) -> "Spectrum | None":
        """The same with more degrees, unless rounding hides those or they are too many."""
        most = _MOST_DEGREES if self._ends is None else _MOST_UNASKED_ON_AN_INTERVAL
        count = len(self.log_values)
        if (
            self._kernel is None
            or count >= most
            or (count >= 30 and not self.values[-count // 4 :].any())
        ):
            return None
        sphere = self.dimension if self._ends is None else None
        with withheld(AccuracyWarning):
            return eigenvalues(
                self._kernel, sphere, min(max(30, 2 * count), most), interval=self._ends
            )

    def decay(self, logs: Floats | None = None) -> float:
        """a in values ∝ frequencies⁻ᵃ over the upper half. It is infinite if those are 0."""
        logs = self.log_values if logs is None else logs
        known = np.isfinite(logs) & (np.arange(len(logs)) >= max(len(logs) // 2, 1))
        if known.sum() < 2:
            return np.inf
        return float(-np.polyfit(np.log(self.frequencies[known]), logs[known], 1)[0])


def _on_an_interval(kernel: Kernel, interval: ArrayLike, count: int) -> Spectrum:
    ends = checks.finite("interval", interval)
    if ends.shape != (2,) or ends[0] >= ends[1]:
        raise InputError(f"interval must be (low, high) with low < high; got {interval!r}.")
    values, trace, nodes, functions = _interval.eigenpairs(kernel, ends, count)
    with np.errstate(divide="ignore"):
        logs = np.log(values.clip(0))
    return Spectrum(logs, np.zeros(count), trace, 1, nodes, functions, kernel, ends)


def eigenvalues(
    kernel: Kernel,
    dimension: int | None = None,
    degrees: int = 30,
    *,
    interval: ArrayLike | None = None,
) -> Spectrum:
    """Find the Mercer eigenvalues of a kernel, under the uniform probability.

    Args:
        kernel: On a sphere, one that rotation leaves unchanged. On an interval, any.
        dimension: d, for the unit sphere in ℝᵈ. The circle has 2.
        degrees: How many degrees of spherical harmonics, from 0; or how many eigenvalues.
        interval: (low, high), in place of a sphere.

    Returns:
        The `Spectrum`. A value that rounding hides is 0. On an interval the nodes are doubled until
        no value changes by 1%.

    Example:
        >>> from repro.kernels import ReluNTK
        >>> from repro.theory import eigenvalues
        >>> eigenvalues(ReluNTK(), dimension=3).energies[:3].round(6)
        array([3.      , 1.575587, 0.247066])
    """
    _require_kernel("kernel", kernel)
    if (dimension is None) == (interval is None):
        raise InputError("Give either dimension=d for a sphere in ℝᵈ, or interval=(low, high).")
    if checks.count("degrees", degrees) > _MOST_DEGREES:
        raise TooLargeError(
            f"degrees can be at most {_MOST_DEGREES:,}; got {degrees:,}. Ask for fewer."
        )
    if interval is not None:
        return _on_an_interval(kernel, interval, degrees)
    d = checks.count("dimension", dimension, minimum=2)
    memory.require(f"A sphere in {d:,} dimensions", 40 * d * max(1_000, 4 * degrees), "Use fewer.")
    logs, errors, trace = _sphere.log_eigenvalues(kernel, d, degrees)
    counts = _sphere.log_multiplicities(d, degrees)
    if (is_lost := errors + counts > np.log(1e-4 * max(trace, 1e-300))).any():
        warn(
            f"From degree {is_lost.argmax()} on, rounding hides the eigenvalues of {kernel} in "
            f"{d:,} dimensions, so they are given as 0. Ask for degrees={is_lost.argmax()}.",
            AccuracyWarning,
        )
    return Spectrum(np.where(is_lost, -np.inf, logs), counts, trace, d, _kernel=kernel)
