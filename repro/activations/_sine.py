"""The closed forms that the spike series approach, and the activation of the experiment."""

from dataclasses import dataclass
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from repro import _checks, _precision
from repro.activations._convert import Kind

# sin(2πr)/r as a polynomial in r² on |r| ≤ ½, lowest power first.
_SINE = (
    np.polynomial.Chebyshev.interpolate(lambda s: 2 * np.pi * np.sinc(2 * s**0.5), 5, [0, 0.25])
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)


@jax.custom_jvp
def sine_of_turns(turns: Array) -> Array:
    """sin(2π·turns). In float32 it is a polynomial, within 1e-6, that a CPU can vectorise."""
    if turns.dtype != jnp.float32:
        return jnp.sin(2 * jnp.pi * turns)
    rest = turns - jnp.floor(turns + 0.5)
    total = jnp.full_like(rest, _SINE[-1])
    for coefficient in _SINE[-2::-1]:
        total = total * rest**2 + coefficient
    return total * rest


sine_of_turns.defjvps(lambda move, _, turns: 2 * jnp.pi * sine_of_turns(turns + 0.25) * move)


@dataclass(frozen=True)
class Sine:
    amplitude: float
    frequency: float

    def __call__(self, x: ArrayLike) -> Array:
        def wave(_: None, z: Array) -> Array:
            return self.amplitude * sine_of_turns(self.frequency / (2 * np.pi) * z + 1 / 8)

        return _precision.follow_dtype(wave, None, x)


def sine_spike(gamma: float, kind: Kind = "ntk") -> Sine:
    """A·sin(√(2/γ)·x + π/4), with A = √γ for "ntk" and √2 for "nngp".

    For the NNGP this is `gaussian_spike` with signs ++−− exactly; for the NTK, as γ → 0.
    """
    _checks.choice("kind", kind, get_args(Kind))
    gamma = float(_checks.positive("gamma", gamma))
    return Sine((gamma if kind == "ntk" else 2) ** 0.5, (2 / gamma) ** 0.5)


@dataclass(frozen=True)
class SpikyRelu:
    gamma: float
    rho: float

    @property
    def spike(self) -> Sine:
        return Sine((self.rho * self.gamma) ** 0.5, (2 / self.gamma) ** 0.5)

    def __call__(self, x: ArrayLike) -> Array:
        return _precision.follow_dtype(lambda _, z: jax.nn.relu(z) + self.spike(z), None, x)


def spiky_relu(gamma: float = 1 / 5000, rho: float = 1.0) -> SpikyRelu:
    """ReLU + √ρ·sine_spike(γ). The amplitude enters the kernel squared, hence the root.

    The default is ReLU + (sin 100x + cos 100x)/100, the activation of Figure 1 of Haas et al.
    """
    checked = _checks.positive("gamma", gamma), _checks.positive("rho", rho, or_zero=True)
    return SpikyRelu(*map(float, checked))
