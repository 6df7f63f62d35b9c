"""Closed-form NTKs of networks that carry the sine spike √γ·sin(√(2/γ)·z + π/4)."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
from jax.scipy.special import dawsn
from jaxtyping import Array

from repro._core import checks
from repro._core.pytree import static
from repro._core.scalings import Scaling, ScalingName, scaling_of
from repro.kernels._base import Gram, Scalar
from repro.kernels._geometry import Angle
from repro.kernels._layers import Gaussians, NetworkKernel, Nonlinearity
from repro.kernels._relu import relu_correlations


@dataclass
class _Sine(Nonlinearity):
    gamma: Scalar

    def products(self, z: Gaussians) -> tuple[Gram, Gram]:
        slopes = jnp.exp(-z.apart / self.gamma)
        return self.gamma / 2 * slopes, slopes


class SineNTK(NetworkKernel):
    """(γ/2 + ⟨x,x'⟩)·exp(−‖x − x'‖²/γ): the NTK of the sine spike in a network without biases.

    The NNGP kernel of its sibling √2·sin(√(2/γ)·z + π/4) is exactly `Gaussian(γ)`.

    Args:
        gamma: The spike's bandwidth γ.

    Example:
        >>> from repro.kernels import SineNTK
        >>> SineNTK(1.0)([[0.0]], [[0.0], [1.0]]).round(4)
        array([[0.5   , 0.1839]])
    """

    gamma: Scalar

    def __post_init__(self) -> None:
        self._require_positive("gamma")

    def has_units(self) -> bool:
        return True

    def _network(self, dimension: int) -> tuple[Nonlinearity, Scaling, int]:
        return _Sine(self.gamma), scaling_of("plain", 1), 1


def cross_terms(
    relu_std: Array, phase_std: Array, angle: Angle, shift: float = math.pi / 4
) -> tuple[Gram, Gram]:
    """E[relu(z) sin(p + shift)] and E[step(z) cos(p + shift)] for Gaussians z and p at this angle.

    The part of p across z only damps. For the part κ·u along z = std·u,
    E[step(u) e^{iκu}] = e^{−κ²/2}/2 + i·Dawson(κ/√2)/√π, and Stein's lemma gives the ReLU's.
    """
    along = phase_std * angle.cosine
    damping = jnp.exp(-((phase_std * angle.sine) ** 2) / 2)
    real, imaginary = jnp.exp(-(along**2) / 2) / 2, dawsn(along / 2**0.5) / jnp.pi**0.5
    slopes = math.cos(shift) * real - math.sin(shift) * imaginary
    values = relu_std * (math.sin(shift) * (2 * jnp.pi) ** -0.5 + along * slopes)
    return damping * values, damping * slopes


@dataclass
class _SpikyRectifier(Nonlinearity):
    gamma: Scalar
    rho: Scalar

    def products(self, z: Gaussians) -> tuple[Gram, Gram]:
        std1, std2 = z.std1[:, None], z.std2[None, :]
        amplitude, frequency = jnp.sqrt(self.rho * self.gamma), jnp.sqrt(2 / self.gamma)
        relu_values, relu_slopes = relu_correlations(z.angle)
        values1, slopes1 = cross_terms(std1, frequency * std2, z.angle)
        values2, slopes2 = cross_terms(std2, frequency * std1, z.angle)
        sine_values, sine_slopes = _Sine(self.gamma).products(z)
        values = std1 * std2 * relu_values / 2 + amplitude * (values1 + values2)
        # Where the pre-activation is always 0, as at x = 0 with zero biases, ReLU has slope 0.
        on1, on2 = ((std > 0).astype(std.dtype) for std in (std1, std2))
        slopes = on1 * on2 * relu_slopes / 2
        slopes += amplitude * frequency * (on1 * slopes1 + on2 * slopes2)
        return values + self.rho * sine_values, slopes + self.rho * sine_slopes


class SpikyReluNTK(NetworkKernel):
    """The NTK of a `MirroredNetwork` with the activation ReLU + √(ργ)·sin(√(2/γ)·z + π/4).

    It is in closed form, and includes the cross terms of ReLU and sine.

    Args:
        gamma: The spike's bandwidth γ.
        rho: The spike's height ρ. With 0 this is the NTK of plain ReLU.
        scaling: "lai", "haas" or "plain", as in `MirroredNetwork`.
        depth: The number of hidden layers. Later layers are scaled as the output layer is.

    Example:
        >>> from repro.kernels import SpikyReluNTK
        >>> SpikyReluNTK(rho=0.0, scaling="lai")([[0.0]], [[0.0], [1.0]]).round(4)  # ReluNTK()
        array([[3.    , 2.8183]])
    """

    gamma: Scalar = 1 / 5000
    rho: Scalar = 1.0
    scaling: ScalingName = static(default="haas")
    depth: int = static(default=1)

    def __post_init__(self) -> None:
        self._require_positive("gamma")
        self._require_positive("rho", or_zero=True)
        scaling_of(self.scaling, 1)
        checks.count("depth", self.depth)

    def _network(self, dimension: int) -> tuple[Nonlinearity, Scaling, int]:
        scaling = scaling_of(self.scaling, dimension)
        return _SpikyRectifier(self.gamma, self.rho), scaling, self.depth
