"""Deep networks in the NTK parameterisation: all weights and biases start as N(0,1), and each layer
scales its input. Each network is two mirrored copies, so that it starts at 0.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from repro._core import checks
from repro.errors import InputError
from repro.kernels import Kernel, _ResidualNTK
from repro.networks._limit.fields import LEAST_WIDTH
from repro.networks._limit.kernel import derived
from repro.networks._models.base import StartsAtZero, ntk_of
from repro.networks._models.feature_learning import no_limit
from repro.networks._models.mirrored import Mirrored

_FILTER = 3, 3


def _normal(key: Array, shape: tuple[int, ...], dtype: object = None, unit: float = 1) -> Array:
    """Drawn in float32 always, so that a seed gives the same network in either precision."""
    return jax.random.normal(key, shape, jnp.float32) / unit


def _dense(features: int, x: Array, unit: float = 1) -> Array:
    """Its weights are stored divided by `unit`, so descent moves them unit² times as far."""
    drawn = _normal if unit == 1 else partial(_normal, unit=unit)
    return unit * nn.Dense(features, kernel_init=drawn, bias_init=drawn, precision="highest")(x)


def _flat(x: Array) -> Array:
    return jax.lax.collapse(jnp.asarray(x), 1)


class _Deep(StartsAtZero):
    width: int
    depth: int = 2
    outputs: int = 1
    activation: Callable[[Array], Array] = jax.nn.relu

    def __post_init__(self) -> None:
        for name in ("width", "depth", "outputs"):
            checks.count(name, getattr(self, name))
        if not callable(self.activation):
            raise InputError(f"activation must be a JAX function; got {self.activation!r}.")
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Array) -> Float[Array, "n outputs"]:
        return Mirrored(
            _OneCopy(self.clone(parent=None, name=None)._layers, parent=None), name="copies"
        )(x)

    @nn.nowrap
    def _layers(self, x: Array) -> Array:
        raise NotImplementedError

    @nn.nowrap
    def _next(self, features: int, z: Array, unit: float = 1) -> Array:
        """W·σ(z)·√(2/m) + b, for the m numbers z of an example."""
        hidden = _flat(self.activation(z))
        return _dense(features, (2 / hidden.shape[1]) ** 0.5 * hidden, unit)


class _OneCopy(nn.Module):
    layers: Callable[[Array], Array]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        return self.layers(x)


class MLP(_Deep):
    """A fully connected network: z₁ = W₁x + b₁, and z_{l+1} = W_{l+1}·σ(z_l)·√(2/m) + b_{l+1}.

    It is `Mirrored`, and so starts at 0. Inputs of norm about 1 suit it.

    Args:
        width: The number m of neurons in each hidden layer of each of the two copies.
        depth: The number of hidden layers.
        outputs: The number of outputs.
        activation: The function σ.
        scaling: "ntk", or "mup" for the maximal update parameterisation, in which every layer
            learns features at any width. It divides f by √m, and stores the weights divided by √m,
            which gives them the learning rate that they need.

    Example:
        >>> from repro.networks import MLP
        >>> MLP(512, depth=3).limit_ntk()
        ReluNTK(depth=3, bias=1.0)
    """

    scaling: Literal["ntk", "mup"] = "ntk"

    def __post_init__(self) -> None:
        checks.choice("scaling", self.scaling, ("ntk", "mup"))
        super().__post_init__()

    @nn.nowrap
    def _layers(self, x: Array) -> Array:
        unit = self.width**0.5 if self.scaling == "mup" else 1
        z = _dense(self.width, _flat(x), unit)
        for _ in range(self.depth - 1):
            z = self._next(self.width, z, unit)
        return self._next(self.outputs, z, unit) / unit

    @nn.nowrap
    def limit_ntk(self) -> Kernel:
        """The kernel that `empirical_ntk` tends to as the width grows."""
        if self.scaling == "mup":
            raise no_limit(self.scaling)
        return ntk_of(self.activation, "lai", self.depth)


class ResNet(_Deep):
    """As `MLP`, but with L residual blocks: z_{l+1} = z_l + (W·σ(z_l)·√(2/m) + b)/√L.

    Args:
        width: The number m of neurons in each hidden layer of each of the two copies.
        depth: The number L of blocks between the first layer and the output layer.
        outputs: The number of outputs.
        activation: The function σ.

    Example:
        >>> from repro.networks import ResNet
        >>> ResNet(512, depth=1).limit_ntk()([[0.0]]).round(6)
        array([[8.]])
    """

    @nn.nowrap
    def _layers(self, x: Array) -> Array:
        z = _dense(self.width, _flat(x))
        for _ in range(self.depth):
            z = z + self._next(self.width, z) / self.depth**0.5
        return self._next(self.outputs, z)

    @nn.nowrap
    def limit_ntk(self) -> Kernel:
        """The kernel that `empirical_ntk` tends to as the width grows."""
        return _ResidualNTK(ntk_of(self.activation, "lai", self.depth + 1))  # type: ignore[arg-type]


class ConvNet(_Deep):
    """3 × 3 convolutions that keep the size of images (n, h, w, c), and one dense output layer.

    Every layer multiplies its input by √(2/fan-in). It is `Mirrored`, and so starts at 0.

    Args:
        width: The number of channels in each hidden layer of each of the two copies.
        depth: The number of convolutions.
        outputs: The number of outputs.
        activation: The function σ.

    Example:
        >>> import jax.numpy as jnp
        >>> from repro.networks import ConvNet
        >>> round(ConvNet(64, depth=1).limit_ntk()(jnp.zeros((1, 4, 4, 1))).item(), 3)
        3.0
    """

    @nn.nowrap
    def _layers(self, x: Array) -> Array:
        if x.ndim != 4:
            raise InputError(f"ConvNet takes images (n, height, width, channels); got {x.shape}.")
        for layer in range(self.depth):
            hidden = self.activation(x) if layer else x
            x = nn.Conv(
                self.width, _FILTER, kernel_init=_normal, bias_init=_normal, precision="highest"
            )((2 / (9 * x.shape[-1])) ** 0.5 * hidden)
        return self._next(self.outputs, x)

    @nn.nowrap
    def limit_ntk(self) -> Kernel:
        """The kernel that `empirical_ntk` tends to as the width grows."""
        return derived(self.clone(width=LEAST_WIDTH, outputs=1, parent=None, name=None), "ntk")
