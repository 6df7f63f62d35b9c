"""The closed forms that the spike series approach, and the activation of the experiment."""

from dataclasses import dataclass
from typing import get_args

import jax
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from repro._core import checks, precision
from repro._core.sine import sine_of_turns
from repro._core.types import Kind


@dataclass(frozen=True)
class Sine:
    amplitude: float
    frequency: float

    def __call__(self, x: ArrayLike) -> Array:
        def wave(_: None, z: Array) -> Array:
            return self.amplitude * sine_of_turns(self.frequency / (2 * np.pi) * z + 1 / 8)

        return precision.follow_dtype(wave, None, x)


def sine_spike(gamma: float, kind: Kind = "ntk") -> Sine:
    """The sine that `gaussian_spike` is with signs ++−−: exactly for the NNGP, else as γ → 0.

    Args:
        gamma: The bandwidth γ, which may be as small as you like.
        kind: "ntk" or "nngp".

    Returns:
        The function A·sin(√(2/γ)·x + π/4), with A = √γ for "ntk" and √2 for "nngp".

    Example:
        >>> from repro.activations import sine_spike
        >>> sine_spike(0.02)([0.0]).round(6)
        array([0.1])
    """
    checks.choice("kind", kind, get_args(Kind))
    gamma = float(checks.positive("gamma", gamma))
    return Sine((gamma if kind == "ntk" else 2) ** 0.5, (2 / gamma) ** 0.5)


@dataclass(frozen=True)
class SpikyRelu:
    """The activation that `spiky_relu` returns. Its `spike` is the sine alone.

    Example:
        >>> from repro.activations import spiky_relu
        >>> spiky_relu(0.02).spike([0.0]).round(6)
        array([0.1])
    """

    gamma: float
    rho: float

    @property
    def spike(self) -> Sine:
        """The sine that is added to ReLU."""
        return Sine((self.rho * self.gamma) ** 0.5, (2 / self.gamma) ** 0.5)

    def __call__(self, x: ArrayLike) -> Array:
        return precision.follow_dtype(lambda _, z: jax.nn.relu(z) + self.spike(z), None, x)


def spiky_relu(gamma: float = 1 / 5000, rho: float = 1.0) -> SpikyRelu:
    """ReLU with a small, fast ripple. The default is the activation of Figure 1 of Haas et al.

    Args:
        gamma: The bandwidth γ of the spike in the network's NTK.
        rho: The spike's height ρ. An amplitude enters the kernel squared, hence the root below.

    Returns:
        The function ReLU + √ρ·sine_spike(γ), by default ReLU + (sin 100x + cos 100x)/100.

    Example:
        >>> from repro.activations import spiky_relu
        >>> spiky_relu()([0.0]).round(6)
        array([0.01])
    """
    checked = checks.positive("gamma", gamma), checks.positive("rho", rho, or_zero=True)
    return SpikyRelu(*map(float, checked))
