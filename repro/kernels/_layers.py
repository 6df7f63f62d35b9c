"""The recursion over layers, from which every network's kernel comes.

At infinite width a layer's pre-activations u at x and v at x' are jointly Gaussian. With the
gain g of the weights, the next layer's covariance and tangent kernel are

    Σ = g·E σ(u)σ(v) + hidden_bias_std²,    Θ = g·(E σ(u)σ(v) + Θ_before·E σ'(u)σ'(v)) + bias².

A residual block adds these, times its variance, to the Σ and Θ before it.
An activation σ supplies the two expectations. The layers are one compiled loop.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from repro._core.scalings import Scaling
from repro.kernels._base import Gram, Kernel, Points
from repro.kernels._geometry import (
    Angle,
    angle_between,
    angle_from_chords,
    polar,
    root,
    squared_distances,
    vanishing,
    with_constant,
)


class Gaussians(NamedTuple):
    """The law of u and v. Angles and distances keep the digits that a covariance would lose."""

    std1: Float[Array, " n1"]
    std2: Float[Array, " n2"]
    angle: Angle
    apart: Gram  # E(u − v)²
    # E u², E v² and E uv. Unlike lengths and angles, these are differentiable where u is 0.
    moments: tuple[Array, Array, Gram]


class Nonlinearity(ABC):
    """An activation σ, as the recursion sees it."""

    @abstractmethod
    def products(self, z: Gaussians) -> tuple[Gram, Gram]:
        """E σ(u)σ(v) and E σ'(u)σ'(v)."""

    def mean_square(self, std: Array, variance: Array) -> Array:
        """E σ(u)², for each point."""

        def at_one(std: Array, variance: Array) -> Array:
            zero = jnp.zeros((1, 1), std.dtype)
            moments = variance, variance, variance[None]
            return self.products(Gaussians(std, std, Angle(zero, zero, zero + 1), zero, moments))[0]

        return jax.vmap(at_one)(std[:, None], variance[:, None])[:, 0, 0]

    def outputs(self, z: Gaussians) -> tuple[Array, Array, Gram]:
        """The norms of σ(u) and σ(v), and the squared distance between their directions."""
        norm1, norm2 = map(root, map(self.mean_square, z[:2], z.moments[:2]))
        sizes = jnp.outer(norm1, norm2)
        chord = 2 - 2 * self.products(z)[0] / jnp.where(sizes > 0, sizes, 1)
        return norm1, norm2, jnp.where(z.apart == 0, vanishing(chord), chord)

    def input_kernel(self, x1: Points, x2: Points, z: Gaussians, scaling: Scaling) -> Gram:
        """Θ of the first layer."""
        return x1 @ x2.T + scaling.bias**2


def _next_layer(nonlinearity: Nonlinearity, z: Gaussians, scaling: Scaling) -> Gaussians:
    *norms, chord = nonlinearity.outputs(z)
    (std1, u1), (std2, u2) = (
        polar(with_constant(scaling.output_variance**0.5 * norm[:, None], scaling.hidden_bias_std))
        for norm in norms
    )
    chord = squared_distances(u1, u2) + jnp.outer(u1[:, 0], u2[:, 0]) * chord
    apart = (std1[:, None] - std2[None]) ** 2 + jnp.outer(std1, std2) * chord
    raw = *map(nonlinearity.mean_square, z[:2], z.moments[:2]), nonlinearity.products(z)[0]
    first, second, both = (scaling.output_variance * m + scaling.hidden_bias_std**2 for m in raw)
    return Gaussians(std1, std2, angle_from_chords(chord, 4 - chord), apart, (first, second, both))


def _added(z: Gaussians, branch: Gaussians, variance: float) -> Gaussians:
    """The law of the sums z + √variance·branch, whose terms are independent."""
    (std1, u1), (std2, u2) = (
        polar(jnp.stack([own, variance**0.5 * new], 1))
        for own, new in zip(z[:2], branch[:2], strict=True)
    )
    chord = squared_distances(u1, u2)
    for k, (_, sine, cosine) in enumerate([z.angle, branch.angle]):
        chord += jnp.outer(u1[:, k], u2[:, k]) * (sine**2 + (1 - cosine) ** 2)
    apart, moments = jax.tree.map(lambda a, b: a + variance * b, z[3:], branch[3:])
    return Gaussians(std1, std2, angle_from_chords(chord, 4 - chord), apart, moments)


def nngp_and_ntk(
    nonlinearity: Nonlinearity,
    scaling: Scaling,
    depth: int,
    x1: Points,
    x2: Points,
    block_variance: float | None = None,
) -> tuple[Gram, Gram]:
    """Σ and Θ of the output, after `depth` hidden layers, which residual blocks may join."""

    def through(z: Gaussians, ntk: Gram) -> tuple[Gram, Gram]:
        values, slopes = (scaling.output_variance * each for each in nonlinearity.products(z))
        return values + scaling.hidden_bias_std**2, values + slopes * ntk + scaling.bias**2

    def layer(_: Array, carry: tuple[Gaussians, Gram]) -> tuple[Gaussians, Gram]:
        z, ntk = _next_layer(nonlinearity, carry[0], scaling), through(*carry)[1]
        if block_variance is None:
            return z, ntk
        return _added(carry[0], z, block_variance), carry[1] + block_variance * ntk

    x1, x2 = scaling.input_gain * x1, scaling.input_gain * x2
    z1, z2 = (with_constant(x, scaling.hidden_bias_std) for x in (x1, x2))
    (std1, u1), (std2, u2) = polar(z1), polar(z2)
    moments = (z1**2).sum(1), (z2**2).sum(1), z1 @ z2.T
    z = Gaussians(std1, std2, angle_between(u1, u2), squared_distances(z1, z2), moments)
    first = z, nonlinearity.input_kernel(x1, x2, z, scaling)
    return through(*(jax.lax.fori_loop(1, depth, layer, first) if depth > 1 else first))


class NetworkKernel(Kernel):
    """The NTK of the network that `_network` describes."""

    def _network(self, dimension: int) -> tuple[Nonlinearity, Scaling, int]:
        """Its activation, its scaling, and the number of its hidden layers."""
        raise NotImplementedError

    def _both(self, x1: Points, x2: Points) -> tuple[Gram, Gram]:
        return nngp_and_ntk(*self._network(x1.shape[1]), x1, x2)

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return self._both(x1, x2)[1]

    def _at_the_start(self) -> Kernel:
        return _NNGPOf(self)


class _ResidualNTK(NetworkKernel):
    """That network with a residual block of variance 1/(depth − 1) between its hidden layers."""

    plain: NetworkKernel

    def _both(self, x1: Points, x2: Points) -> tuple[Gram, Gram]:
        nonlinearity, scaling, depth = self.plain._network(x1.shape[1])
        return nngp_and_ntk(nonlinearity, scaling, depth, x1, x2, 1 / (depth - 1))


class _NNGPOf(Kernel):
    network: NetworkKernel

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return self.network._both(x1, x2)[0]
