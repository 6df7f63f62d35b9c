"""Kernels of the Euclidean distance r. Their cusp at r = 0, if any, is given gradient 0."""

from math import comb, perm

import jax.numpy as jnp

from repro._pytree import static
from repro.errors import InputError
from repro.kernels._base import Gram, Kernel, Points, Scalar, require_kernel
from repro.kernels._geometry import root, squared_distances


class _Radial(Kernel):
    bandwidth: Scalar = 1.0

    def __post_init__(self) -> None:
        self._require_positive("bandwidth")


class Laplace(_Radial):
    """exp(−r/bandwidth). scikit-learn's Laplacian kernel differs: it takes the 1-norm."""

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return jnp.exp(-root(squared_distances(x1, x2)) / self.bandwidth)


class Gaussian(_Radial):
    """exp(−r²/bandwidth). scikit-learn's `gamma` is 1/bandwidth."""

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return jnp.exp(-squared_distances(x1, x2) / self.bandwidth)


class Matern(_Radial):
    """A polynomial in z times exp(−z), z = √(2ν)·r/bandwidth, for ν = 0.5, 1.5, 2.5, …

    This is scikit-learn's `Matern(length_scale=bandwidth, nu=nu)`; ν = 0.5 is `Laplace`.
    """

    nu: float = static(default=1.5)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in [degree + 0.5 for degree in range(21)]:
            raise InputError(f"nu must be one of 0.5, 1.5, …, 20.5; got {self.nu!r}.")

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        z = (2 * self.nu) ** 0.5 * root(squared_distances(x1, x2)) / self.bandwidth
        z = jnp.minimum(z, 1e3)  # exp(−z) is 0 from here on, and the polynomial must not overflow
        degree, total = int(self.nu), jnp.zeros_like(z)
        for k in reversed(range(degree + 1)):
            total = total * z + jnp.exp(-z) * (comb(degree, k) * 2**k / perm(2 * degree, k))
        return total


class SpikySmooth(Kernel):
    """smooth + ρ·spike, the kernel of Haas et al.

    As the spike's bandwidth shrinks, the interpolant tends, away from the data, to ridge
    regression with the smooth kernel and ridge ρ.
    """

    smooth: Kernel
    spike: Kernel
    rho: Scalar = 1.0

    def __post_init__(self) -> None:
        require_kernel("smooth", self.smooth)
        require_kernel("spike", self.spike)
        self._require_positive("rho", or_zero=True)

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return self.smooth.evaluate(x1, x2) + self.rho * self.spike.evaluate(x1, x2)
