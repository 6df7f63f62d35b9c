"""The kernels of infinitely wide ReLU networks.

In neural-tangents the network is Dense(W_std=√d, b_std=bias), then `depth` times Relu and
Dense(W_std=√2, b_std=bias).

The NTK has a cusp at x = x', and without bias both kernels have one at x = 0. There the
non-smooth factor (the angle, or the length) is given gradient 0. So the gradient at x = x' is
the mean of the one-sided ones, and differentiating K(x, x) gives the true derivative.
"""

import jax.numpy as jnp
from jaxtyping import Array

from repro import _checks
from repro._pytree import static
from repro.kernels._base import Gram, Kernel, Points, Scalar
from repro.kernels._geometry import (
    Angle,
    angle_between,
    angle_from_chords,
    polar,
    squared_distances,
    with_constant,
)


def relu_correlations(angle: Angle) -> tuple[Gram, Gram]:
    """2·E[relu(z) relu(z')] and 2·E[step(z) step(z')] for unit Gaussians at this angle."""
    both_active = 1 - angle.radians / jnp.pi
    return angle.sine / jnp.pi + both_active * angle.cosine, both_active


class _Relu(Kernel):
    depth: int = static(default=1)
    bias: Scalar = 1.0

    def __post_init__(self) -> None:
        _checks.count("depth", self.depth)
        self._require_positive("bias", or_zero=True)

    def _next_layer(
        self, length1: Array, length2: Array, angle: Angle
    ) -> tuple[Array, Array, Angle]:
        """Lengths and angle of the next pre-activations, with no cancellation at small angles."""
        chord = angle.sine**2 + (1 - angle.cosine) ** 2
        chord -= 2 / jnp.pi * (angle.sine - angle.radians * angle.cosine)  # ReLU narrows it
        (length1, u1), (length2, u2) = (
            polar(with_constant(length[:, None], self.bias)) for length in (length1, length2)
        )
        chord = squared_distances(u1, u2) + jnp.outer(u1[:, 0], u2[:, 0]) * chord
        return length1, length2, angle_from_chords(chord, 4 - chord)

    def _nngp_and_ntk(self, x1: Points, x2: Points) -> tuple[Gram, Gram]:
        (length1, u1), (length2, u2) = (polar(with_constant(x, self.bias)) for x in (x1, x2))
        angle = angle_between(u1, u2)
        ntk = jnp.outer(length1, length2) * angle.cosine
        for layer in range(self.depth):
            if layer:
                length1, length2, angle = self._next_layer(length1, length2, angle)
            values, slopes = relu_correlations(angle)
            nngp = jnp.outer(length1, length2) * values + self.bias**2
            ntk = nngp + slopes * ntk
        return nngp, ntk


class ReluNTK(_Relu):
    """The neural tangent kernel of a ReLU network with `depth` hidden layers.

    By default K = (2/π)(π − ψ)(⟨x,x'⟩ + 1) + r/π + 1, where ψ is the angle between (x, 1) and
    (x', 1) and r the area that they span: equation (3) of Lai et al.
    """

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return self._nngp_and_ntk(x1, x2)[1]


class ReluNNGP(_Relu):
    """The covariance at initialisation of the same network.

    By default K = ((π − ψ)(⟨x,x'⟩ + 1) + r)/π + 1.
    """

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return self._nngp_and_ntk(x1, x2)[0]
