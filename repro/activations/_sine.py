"""The closed forms that the spike series approach, and the activation of the experiment."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import TypeGuard, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from repro._core import checks, precision
from repro.activations._convert import _Kind


def _polynomial(function: Callable, degree: int) -> list[float]:
    """function(r) as a polynomial in r² on |r| ≤ ½, highest power first."""
    fitted = np.polynomial.Chebyshev.interpolate(lambda s: function(s**0.5), degree, [0, 0.25])
    return fitted.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


_SINE_OVER_R = _polynomial(lambda r: np.sin(2 * np.pi * r) / r, 5)
_COSINE = _polynomial(lambda r: np.cos(2 * np.pi * r), 6)


def _sine_and_cosine(turns: Array) -> tuple[Array, Array]:
    if turns.dtype != jnp.float32:
        return jnp.sin(2 * jnp.pi * turns), jnp.cos(2 * jnp.pi * turns)
    r = turns - jnp.floor(turns + 0.5)
    odd, even = (
        reduce(lambda total, c: total * r**2 + c, p[2:], p[0] * r**2 + p[1])
        for p in (_SINE_OVER_R, _COSINE)
    )
    return odd * r, even


@jax.custom_jvp
def _sine_of_turns(turns: Array) -> Array:
    """sin(2π·turns). In float32 it is a polynomial, within 1e-6, that a CPU can vectorise."""
    return _sine_and_cosine(turns)[0]


_sine_of_turns.defjvps(lambda move, _, turns: 2 * jnp.pi * _sine_and_cosine(turns)[1] * move)


@dataclass(frozen=True)
class Sine:
    amplitude: float
    frequency: float

    def __call__(self, x: ArrayLike) -> Array:
        def wave(_: None, z: Array) -> Array:
            return self.amplitude * _sine_of_turns(self.frequency / (2 * np.pi) * z + 1 / 8)

        return precision.follow_dtype(wave, None, x)


def sine_spike(gamma: float, kind: _Kind = "ntk") -> Sine:
    """The sine that `gaussian_spike` is with signs ++−−: exactly for the NNGP, else as γ → 0.

    Args:
        gamma: The bandwidth γ, which may be as small as you like.
        kind: "ntk" or "nngp".

    Returns:
        The function A·sin(√(2/γ)·x + π/4), with A = √γ for "ntk" and √2 for "nngp".

    Example:
        >>> sine_spike(0.02)([0.0]).round(6)
        array([0.1])
    """
    checks.choice("kind", kind, get_args(_Kind))
    gamma = float(checks.positive("gamma", gamma))
    return Sine((gamma if kind == "ntk" else 2) ** 0.5, (2 / gamma) ** 0.5)


@dataclass(frozen=True)
class SpikyRelu:
    gamma: float
    rho: float

    @property
    def spike(self) -> Sine:
        return Sine((self.rho * self.gamma) ** 0.5, (2 / self.gamma) ** 0.5)

    def __call__(self, x: ArrayLike) -> Array:
        return precision.follow_dtype(lambda _, z: jax.nn.relu(z) + self.spike(z), None, x)


def _is_spiky_relu(activation: object) -> TypeGuard[SpikyRelu]:
    return isinstance(activation, SpikyRelu)


def spiky_relu(gamma: float = 1 / 5000, rho: float = 1.0) -> SpikyRelu:
    """ReLU with a small, fast ripple. The default is the activation of Figure 1 of Haas et al.

    Args:
        gamma: The bandwidth γ of the spike in the network's NTK.
        rho: The spike's height ρ. An amplitude enters the kernel squared, hence the root below.

    Returns:
        The function ReLU + √ρ·sine_spike(γ), by default ReLU + (sin 100x + cos 100x)/100.

    Example:
        >>> spiky_relu()([0.0]).round(6)
        array([0.01])
    """
    checked = checks.positive("gamma", gamma), checks.positive("rho", rho, or_zero=True)
    return SpikyRelu(*map(float, checked))
