"""The kernels of infinitely wide ReLU networks.

In neural-tangents the network is Dense(W_std=√d, b_std=bias), then `depth` times Relu and
Dense(W_std=√2, b_std=bias).

The NTK has a cusp at x = x', and without bias both kernels have one at x = 0. There the
non-smooth factor (the angle, or the length) is given gradient 0. So the gradient at x = x' is
the mean of the one-sided ones, and differentiating K(x, x) gives the true derivative.
"""

import jax.numpy as jnp
from jaxtyping import Array

from repro._core import checks
from repro._core.pytree import static
from repro._core.scalings import Scaling
from repro.kernels import _markov
from repro.kernels._base import Gram, Points, Scalar
from repro.kernels._geometry import Angle, vanishing
from repro.kernels._layers import Gaussians, NetworkKernel, Nonlinearity


def relu_correlations(angle: Angle) -> tuple[Gram, Gram]:
    """2·E[relu(z) relu(z')] and 2·E[step(z) step(z')] for unit Gaussians at this angle."""
    both_active = 1 - angle.radians / jnp.pi
    return angle.sine / jnp.pi + both_active * angle.cosine, both_active


class _Rectifier(Nonlinearity):
    def products(self, z: Gaussians) -> tuple[Gram, Gram]:
        values, slopes = relu_correlations(z.angle)
        return jnp.outer(z.std1, z.std2) * values / 2, slopes / 2

    def outputs(self, z: Gaussians) -> tuple[Array, Array, Gram]:
        # The chord of u and v, less what ReLU narrows it by. Nothing cancels at small angles.
        radians, sine, cosine = z.angle
        across = jnp.where(sine == 0, vanishing(1 - cosine**2), sine**2)
        chord = across + (1 - cosine) ** 2 - 2 / jnp.pi * (sine - radians * cosine)
        return z.std1 * 0.5**0.5, z.std2 * 0.5**0.5, chord

    def input_kernel(self, x1: Points, x2: Points, z: Gaussians, scaling: Scaling) -> Gram:
        """It equals Σ for these kernels, so the angle spares a matrix product."""
        return jnp.outer(z.std1, z.std2) * z.angle.cosine


class _Relu(NetworkKernel):
    depth: int = static(default=1)
    bias: Scalar = 1.0

    def __post_init__(self) -> None:
        checks.count("depth", self.depth)
        self._require_positive("bias", or_zero=True)

    def _network(self, dimension: int) -> tuple[Nonlinearity, Scaling, int]:
        return _Rectifier(), Scaling(2.0, 1.0, self.bias, hidden_bias_std=self.bias), self.depth


class ReluNTK(_Relu):
    """The neural tangent kernel of a ReLU network with `depth` hidden layers.

    By default K = (2/π)(π − ψ)(⟨x,x'⟩ + 1) + r/π + 1, where ψ is the angle between (x, 1) and
    (x', 1) and r the area that they span: equation (3) of Lai et al.

    Args:
        depth: The number of hidden layers.
        bias: The standard deviation of every bias. With 0 the network has none.

    Example:
        >>> from repro.kernels import ReluNTK
        >>> ReluNTK()([[0.0]], [[0.0], [1.0]]).round(4)
        array([[3.    , 2.8183]])
    """

    def markov_terms(self) -> _markov.Terms:
        bias = float(self.bias)
        return [_markov.NtkTerm(bias**2, bias)] if self.depth == 1 and bias > 0 else None


class ReluNNGP(_Relu):
    """The covariance at initialisation of the same network.

    By default K = ((π − ψ)(⟨x,x'⟩ + 1) + r)/π + 1.

    Args:
        depth: The number of hidden layers.
        bias: The standard deviation of every bias. With 0 the network has none.

    Example:
        >>> from repro.kernels import ReluNNGP
        >>> ReluNNGP()([[0.0]], [[0.0], [1.0]]).round(4)
        array([[2.    , 2.0683]])
    """

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return self._both(x1, x2)[0]
