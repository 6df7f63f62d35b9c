"""Kernels given by a power series."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array

from repro import _checks, _hermite
from repro._pytree import is_traced, static
from repro._scalings import ScalingName, scaling_of
from repro.kernels._base import Gram, Kernel, Points, Scalar
from repro.kernels._geometry import polar, root, with_constant

_TERMS = 256


class DotProduct(Kernel):
    """Σ b_i ⟨x,x'⟩ⁱ for non-negative `coefficients` b, meant for points on the unit sphere."""

    coefficients: Scalar

    def __post_init__(self) -> None:
        if not is_traced(self.coefficients):
            checked = _checks.positive("coefficients", self.coefficients, or_zero=True)
            object.__setattr__(self, "coefficients", checked.ravel())

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        t = x1 @ x2.T
        return jax.lax.scan(
            lambda total, b: (total * t + b, None), 0 * t, self.coefficients, reverse=True
        )[0]


def _expected_product(function: Callable, std1: Array, std2: Array, correlation: Gram) -> Gram:
    """E[f(z) f(z')] by Mehler's formula Σ a_k a'_k ρᵏ.

    The weight of the terms left out goes to two later ones, even and odd. That makes the
    diagonal exact and keeps the kernel positive semi-definite.
    """
    nodes, weights = (jnp.asarray(a, std1.dtype) for a in _hermite.quadrature(_TERMS))
    basis = jnp.asarray(_hermite.weighted_basis(_TERMS), std1.dtype)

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


class ActivationNTK(Kernel):
    """The NTK of a `MirroredNetwork` with any `activation`, from 256 Hermite terms.

    For smooth activations and inputs of order 1 it is exact to about 1e-8. A kink costs up to
    1% at small angles, and oscillations faster than sin 12z are not resolved: for those,
    `ReluNTK` and `SpikyReluNTK` are exact.
    """

    activation: Callable = static()
    scaling: ScalingName = static(default="lai")

    def __post_init__(self) -> None:
        scaling_of(self.scaling, 1)

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        scaling = scaling_of(self.scaling, x1.shape[1])
        x1, x2 = scaling.input_gain * x1, scaling.input_gain * x2
        (std1, u1), (std2, u2) = (
            polar(with_constant(x, scaling.hidden_bias_std)) for x in (x1, x2)
        )

        def derivative(z: Array) -> Array:
            return jax.jvp(self.activation, (z,), (jnp.ones_like(z),))[1]

        values, slopes = (
            _expected_product(f, std1, std2, u1 @ u2.T) for f in (self.activation, derivative)
        )
        inputs = x1 @ x2.T + scaling.bias**2
        return scaling.output_variance * (values + slopes * inputs) + scaling.bias**2
