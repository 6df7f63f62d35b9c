"""Closed-form NTKs of networks that carry the sine spike √γ·sin(√(2/γ)·z + π/4)."""

import jax.numpy as jnp
from jax.scipy.special import dawsn
from jaxtyping import Array

from repro._pytree import static
from repro._scalings import ScalingName, scaling_of
from repro.kernels._base import Gram, Kernel, Points, Scalar
from repro.kernels._geometry import Angle, angle_between, polar, squared_distances, with_constant
from repro.kernels._relu import relu_correlations


class SineNTK(Kernel):
    """(γ/2 + ⟨x,x'⟩)·exp(−‖x − x'‖²/γ): the NTK of the sine spike in a network without biases.

    The NNGP kernel of its sibling √2·sin(√(2/γ)·z + π/4) is exactly `Gaussian(γ)`.
    """

    gamma: Scalar

    def __post_init__(self) -> None:
        self._require_positive("gamma")

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return (self.gamma / 2 + x1 @ x2.T) * jnp.exp(-squared_distances(x1, x2) / self.gamma)


def _cross_terms(relu_std: Array, phase_std: Array, angle: Angle) -> tuple[Gram, Gram]:
    """E[relu(z) sin(p + π/4)] and E[step(z) cos(p + π/4)] for Gaussians z and p at this angle.

    The part of p across z only damps. For the part κ·u along z = std·u,
    E[step(u) e^{iκu}] = e^{−κ²/2}/2 + i·Dawson(κ/√2)/√π, and Stein's lemma gives the ReLU's.
    """
    along = phase_std * angle.cosine
    damping = jnp.exp(-((phase_std * angle.sine) ** 2) / 2) / 2**0.5
    real, imaginary = jnp.exp(-(along**2) / 2) / 2, dawsn(along / 2**0.5) / jnp.pi**0.5
    values = relu_std * ((2 * jnp.pi) ** -0.5 + along * (real - imaginary))
    return damping * values, damping * (real - imaginary)


class SpikyReluNTK(Kernel):
    """The NTK of a `MirroredNetwork` with the activation `spiky_relu(gamma, rho)`.

    It includes the cross terms of ReLU and sine. `rho=0` is plain ReLU in the same `scaling`.
    """

    gamma: Scalar = 1 / 5000
    rho: Scalar = 1.0
    scaling: ScalingName = static(default="haas")

    def __post_init__(self) -> None:
        self._require_positive("gamma")
        self._require_positive("rho", or_zero=True)
        scaling_of(self.scaling, 1)

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        scaling = scaling_of(self.scaling, x1.shape[1])
        x1, x2 = scaling.input_gain * x1, scaling.input_gain * x2
        z1, z2 = (with_constant(x, scaling.hidden_bias_std) for x in (x1, x2))
        (std1, u1), (std2, u2) = polar(z1), polar(z2)
        std1, std2, angle = std1[:, None], std2[None, :], angle_between(u1, u2)
        amplitude, frequency = jnp.sqrt(self.rho * self.gamma), jnp.sqrt(2 / self.gamma)

        relu_values, relu_slopes = relu_correlations(angle)
        values1, slopes1 = _cross_terms(std1, frequency * std2, angle)
        values2, slopes2 = _cross_terms(std2, frequency * std1, angle)
        sines = jnp.exp(-squared_distances(z1, z2) / self.gamma) / 2
        values = std1 * std2 * relu_values / 2 + amplitude * (values1 + values2 + amplitude * sines)
        # Where the pre-activation is always 0, as at x = 0 with zero biases, ReLU has slope 0.
        on1, on2 = ((std > 0).astype(x1.dtype) for std in (std1, std2))
        steepness = amplitude * frequency
        slopes = on1 * on2 * relu_slopes / 2
        slopes += steepness * (on1 * slopes1 + on2 * slopes2 + steepness * sines)
        inputs = x1 @ x2.T + scaling.bias**2
        return scaling.output_variance * (values + slopes * inputs) + scaling.bias**2
