"""Kernels of the Euclidean distance r. Their cusp at r = 0, if any, is given gradient 0."""

import dataclasses
from functools import partial
from math import comb, inf, perm

import jax
import jax.numpy as jnp
import numpy as np

from repro._core import checks
from repro._core.exponential import decay
from repro._core.pytree import is_traced, static
from repro.errors import InputError
from repro.kernels import _markov
from repro.kernels._base import (
    Gram,
    Kernel,
    Points,
    Scalar,
    Scaled,
    _evaluated,
    _require_kernel,
    per_feature,
)
from repro.kernels._geometry import root, squared_distances


class _Radial(Kernel):
    bandwidth: Scalar | np.ndarray | None = None
    _power = 1  # the bandwidth is a length to this power

    def __post_init__(self) -> None:
        if self.bandwidth is None or is_traced(self.bandwidth):
            return
        checked = checks.positive(f"The bandwidth of {type(self).__name__}", self.bandwidth)
        if checked.ndim > 1 or checked.size == 0:
            raise InputError(
                f"bandwidth must be one number, or one for each feature; got {checked.shape}."
            )
        if checked.ndim:
            object.__setattr__(self, "bandwidth", checked.copy())

    @property
    def _bandwidth(self) -> Scalar | np.ndarray:
        return 1.0 if self.bandwidth is None else self.bandwidth

    def _scaled(self, x1: Points, x2: Points) -> tuple[Gram, Scalar]:
        """r² and the bandwidth; or r² in units of each feature's bandwidth, and 1."""
        if np.ndim(self._bandwidth) == 0:
            return squared_distances(x1, x2), self._bandwidth  # type: ignore[return-value]
        lengths = per_feature(type(self).__name__, self._bandwidth, x1) ** (1 / self._power)
        return squared_distances(x1 / lengths, x2 / lengths), 1.0

    def length_scales(self) -> list[float]:
        return [float(np.mean(self._bandwidth)) ** (1 / self._power)]

    def _widened(self, lengths: float | np.ndarray) -> Kernel:
        return dataclasses.replace(self, bandwidth=self._bandwidth * lengths**self._power)  # type: ignore[type-var]

    def with_length(self, length: float) -> Kernel:
        return self._widened(length) if self.bandwidth is None else self

    def _as_laplace(self) -> _markov.Terms:
        is_one = np.size(self._bandwidth) == 1
        return [_markov.LaplaceTerm(1.0, *self.length_scales())] if is_one else None


class Laplace(_Radial):
    """k(x, x') = exp(−r/bandwidth), for the Euclidean distance r.

    scikit-learn's Laplacian kernel differs: it takes the 1-norm.

    Args:
        bandwidth: The distance at which the kernel has fallen to 1/e, or one for each feature.
            None is 1, except in an estimator, which takes it from the data.

    Example:
        >>> from repro.kernels import Laplace
        >>> Laplace(2.0)([[0.0]], [[0.0], [2.0]]).round(4)
        array([[1.    , 0.3679]])
    """

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        square, bandwidth = self._scaled(x1, x2)
        return decay(root(square) / bandwidth)

    markov_terms, stretched = _Radial._as_laplace, _Radial._widened


class Gaussian(_Radial):
    """k(x, x') = exp(−r²/bandwidth), for the Euclidean distance r.

    Args:
        bandwidth: The squared distance at which the kernel has fallen to 1/e. scikit-learn's
            `gamma` is its inverse. It may be a list, with one for each feature. None is 1, except
            in an estimator, which takes it from the data.

    Example:
        >>> from repro.kernels import Gaussian
        >>> Gaussian(4.0)([[0.0]], [[0.0], [2.0]]).round(4)
        array([[1.    , 0.3679]])
    """

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        square, bandwidth = self._scaled(x1, x2)
        return decay(square / bandwidth)

    _power, stretched = 2, _Radial._widened


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _matern(degree: int, square: Gram) -> Gram:
    """p(z)·exp(−z) as a function of z², in which it has `degree` derivatives at 0."""
    z = jnp.minimum(root(square), 1e3)  # exp(−z) is 0 from here on, and p must not overflow
    total, falling = jnp.zeros_like(z), decay(z)
    for k in reversed(range(degree + 1)):
        total = total * z + falling * (comb(degree, k) * 2**k / perm(2 * degree, k))
    return total


@_matern.defjvp
def _matern_jvp(degree: int, square: tuple[Gram], move: tuple[Gram]) -> tuple[Gram, Gram]:
    if degree == 0:
        return jax.jvp(lambda s: jnp.exp(-root(s)), square, move)
    return _matern(degree, *square), _matern(degree - 1, *square) / (2 - 4 * degree) * move[0]


class Matern(_Radial):
    """k(x, x') = p(z)·exp(−z) with z = √(2ν)·r/bandwidth, for a polynomial p of degree ν − ½.

    This is scikit-learn's `Matern(length_scale=bandwidth, nu=nu)`.

    Args:
        bandwidth: The length scale, or one for each feature. None is 1, except in an estimator,
            which takes it from the data.
        nu: The smoothness ν, one of 0.5, 1.5, …, 20.5. The first is `Laplace`. Infinity gives
            the limit exp(−r²/(2·bandwidth²)).

    Example:
        >>> from repro.kernels import Matern
        >>> Matern(3**0.5, nu=1.5)([[0.0]], [[0.0], [1.0]]).round(4)  # (1 + z)·exp(−z)
        array([[1.    , 0.7358]])
    """

    nu: float = static(default=1.5)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nu not in [inf, *(degree + 0.5 for degree in range(21))]:
            raise InputError(f"nu must be one of 0.5, 1.5, …, 20.5, or inf; got {self.nu!r}.")
        object.__setattr__(self, "nu", float(self.nu))

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        square, bandwidth = self._scaled(x1, x2)
        square = square * (1 / bandwidth) * (1 / bandwidth)  # a product costs less than a quotient
        return decay(square / 2) if self.nu == inf else _matern(int(self.nu), 2 * self.nu * square)

    def markov_terms(self) -> _markov.Terms:
        return self._as_laplace() if self.nu == 0.5 else None

    stretched = _Radial._widened


class SpikySmooth(Kernel):
    """smooth + ρ·spike, the kernel of Haas et al.

    As the spike's bandwidth shrinks, the interpolant tends, away from the data, to ridge
    regression with the smooth kernel and ridge ρ.

    Args:
        smooth: The kernel that carries the signal.
        spike: A narrow kernel, which takes up the noise.
        rho: The spike's height ρ.

    Example:
        >>> from repro.kernels import Laplace, SpikySmooth
        >>> SpikySmooth(Laplace(2.0), Laplace(0.01), rho=0.5)([[0.0]], [[0.0], [2.0]]).round(4)
        array([[1.5   , 0.3679]])
    """

    smooth: Kernel
    spike: Kernel
    rho: Scalar = 1.0

    def __post_init__(self) -> None:
        _require_kernel("smooth", self.smooth)
        _require_kernel("spike", self.spike)
        self._require_positive("rho", or_zero=True)

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return _evaluated(self.smooth, x1, x2) + self.rho * _evaluated(self.spike, x1, x2)

    def markov_terms(self) -> _markov.Terms:
        spikes = _markov.scaled(self.spike.markov_terms(), float(self.rho))
        return _markov.added(self.smooth.markov_terms(), spikes)

    def signal_and_spikes(self) -> tuple[Kernel, Kernel]:
        return self.smooth, Scaled(self.spike, self.rho)
