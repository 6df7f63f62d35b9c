"""Kernels given by a power series."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.hermite import hermite_basis, hermite_quadrature
from repro._core.pytree import is_traced, static
from repro._core.scalings import Scaling, ScalingName, scaling_of
from repro.kernels._base import Gram, Kernel, Points
from repro.kernels._geometry import root, vanishing
from repro.kernels._layers import Gaussians, NetworkKernel, Nonlinearity

_TERMS = 256


class DotProduct(Kernel):
    """k(x, x') = Σ b_i ⟨x,x'⟩ⁱ, which is meant for points on the unit sphere.

    Args:
        coefficients: The numbers b₀, b₁, …, none of them negative.

    Example:
        >>> from repro.kernels import DotProduct
        >>> DotProduct([1.0, 0.0, 4.0])([[1.0]], [[0.5], [1.0]])
        array([[2., 5.]])
    """

    coefficients: ArrayLike

    def __post_init__(self) -> None:
        if not is_traced(self.coefficients):
            checked = checks.positive("coefficients", self.coefficients, or_zero=True)
            object.__setattr__(self, "coefficients", checked.flatten())

    def has_units(self) -> bool:
        return True

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        t = x1 @ x2.T
        return jax.lax.scan(
            lambda total, b: (total * t + b, None),
            0 * t,
            jnp.asarray(self.coefficients),
            reverse=True,
        )[0]


def _expected_product(function: Callable, std1: Array, std2: Array, correlation: Gram) -> Gram:
    """E[f(z) f(z')] by Mehler's formula Σ a_k a'_k ρᵏ.

    The weight of the terms left out goes to two later ones, even and odd. That makes the
    diagonal exact and keeps the kernel positive semi-definite.
    """
    nodes, weights = (jnp.asarray(a, std1.dtype) for a in hermite_quadrature(_TERMS))
    basis = jnp.asarray(hermite_basis(_TERMS), std1.dtype)

    def coefficients(std: Array) -> tuple[Array, list[Array]]:
        values = function(jnp.outer(std, nodes))
        head = basis @ values.T
        parts = (values + values[:, ::-1]) / 2, (values - values[:, ::-1]) / 2
        return head, [root(p**2 @ weights - (head[k::2] ** 2).sum(0)) for k, p in enumerate(parts)]

    (head1, (even1, odd1)), (head2, (even2, odd2)) = coefficients(std1), coefficients(std2)
    tail = (jnp.outer(even1, even2) + jnp.outer(odd1, odd2) * correlation) * correlation**_TERMS

    def horner(total: Gram, pair: tuple[Array, Array]) -> tuple[Gram, None]:
        return total * correlation + jnp.outer(*pair), None

    return jax.lax.scan(horner, tail, (head1, head2), reverse=True, unroll=8)[0]


def _derivative(function: Callable) -> Callable:
    return lambda z: jax.jvp(function, (z,), (jnp.ones_like(z),))[1]


def _near_zero(function: Callable, z: Gaussians) -> Gram:
    """E[f(u) f(v)] to second order in a u or v that is 0, by Price's theorem."""
    nodes, weights = (jnp.asarray(a, z.std1.dtype) for a in hermite_quadrature(1))
    orders = function, _derivative(function), _derivative(_derivative(function))

    def means(std: Array, variance: Array) -> list[Array]:
        value, slope, bend = (jnp.nan_to_num(f(jnp.outer(std, nodes)) @ weights) for f in orders)
        return [value + jnp.where(std == 0, variance / 2 * bend, 0), slope, bend]

    value, slope, bend = map(jnp.outer, *map(means, z[:2], z.moments[:2]))
    return value + z.moments[2] * (slope + z.moments[2] / 2 * bend)


@dataclass
class _Expanded(Nonlinearity):
    activation: Callable[[Array], Array]
    can_vanish: bool  # without a random bias, x = 0 has the pre-activation 0 and no angle

    def _product(self, function: Callable, z: Gaussians) -> Gram:
        product = _expected_product(function, z.std1, z.std2, z.angle.cosine)
        if not self.can_vanish:
            return product
        mended = jax.lax.stop_gradient(product) + vanishing(_near_zero(function, z))
        return jnp.where(jnp.outer(z.std1, z.std2) == 0, mended, product)

    def products(self, z: Gaussians) -> tuple[Gram, Gram]:
        return self._product(self.activation, z), self._product(_derivative(self.activation), z)


class ActivationNTK(NetworkKernel):
    """The NTK of a `MirroredNetwork` with any `activation`, from 256 Hermite terms.

    For smooth activations and inputs of order 1 it is exact to about 1e-8. A kink costs up to
    1% at small angles, and oscillations faster than sin 12z are not resolved: for those,
    `ReluNTK` and `SpikyReluNTK` are exact.

    Args:
        activation: Any elementwise JAX function.
        scaling: "lai", "haas" or "plain", as in `MirroredNetwork`.
        depth: The number of hidden layers. Later layers are scaled as the output layer is.

    Example:
        >>> from repro.kernels import ActivationNTK
        >>> ActivationNTK(lambda z: z, "plain")([[1.0]], [[0.5], [1.0]]).round(6)  # 2⟨x,x'⟩
        array([[1., 2.]])
    """

    activation: Callable = static()
    scaling: ScalingName = static(default="lai")
    depth: int = static(default=1)

    def __post_init__(self) -> None:
        scaling_of(self.scaling, 1)
        checks.count("depth", self.depth)

    def _network(self, dimension: int) -> tuple[Nonlinearity, Scaling, int]:
        scaling = scaling_of(self.scaling, dimension)
        return _Expanded(self.activation, not scaling.hidden_bias_std), scaling, self.depth
