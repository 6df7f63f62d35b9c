"""Small networks with He's initialisation, whose hidden features move in training."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from repro.networks._models.base import Stored

_HE = nn.initializers.he_normal()


class StandardMLP(Stored):
    """Two hidden layers, behind a frozen shift and scale in the collection "inputs".

    Called with `features=True`, it gives the last hidden layer.

    Args:
        outputs: The number of outputs.
        width: The number of neurons in each hidden layer.
        shortcut: Add this multiple of a linear map of the inputs, which starts at 0. Without it, a
            network that is narrower than its input first sees only a random part of that.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from repro.networks import StandardMLP
        >>> StandardMLP(3, width=8).init_with_output(jax.random.key(0), jnp.ones((5, 2)))[0].shape
        (5, 3)
    """

    outputs: int
    width: int = 256
    shortcut: float = 0.0

    @nn.compact
    def __call__(self, x: Array, features: bool = False) -> Array:
        hidden = jax.lax.collapse(x, 1)
        shift = self.variable("inputs", "shift", jnp.zeros, (1, hidden.shape[1])).value
        hidden = inputs = (hidden - shift) / self.variable("inputs", "scale", jnp.ones, ()).value
        for _ in range(2):
            hidden = nn.relu(nn.Dense(self.width, kernel_init=_HE)(hidden))
        if features:
            return hidden
        outputs = nn.Dense(self.outputs)(hidden)
        if self.shortcut:
            linear = nn.Dense(self.outputs, use_bias=False, kernel_init=nn.initializers.zeros)
            outputs += linear(self.shortcut * inputs)
        return outputs


class SmallConvNet(Stored):
    """Two convolutions, of 4 × 4 with stride 4 and of 3 × 3, and one hidden dense layer.

    They are written as products with patches, so that the whole training loop can be compiled.

    Args:
        outputs: The number of outputs.
        width: The number of neurons in the dense layer. The convolutions have an eighth and a
            quarter as many channels.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from repro.networks import SmallConvNet
        >>> images = jnp.ones((5, 12, 12, 1))  # square, with a side that 4 divides
        >>> SmallConvNet(3, width=8).init_with_output(jax.random.key(0), images)[0].shape
        (5, 3)
    """

    outputs: int
    width: int = 128

    @nn.compact
    def __call__(self, x: Array, features: bool = False) -> Array:
        n, side, channels = len(x), x.shape[1] // 4, self.width // 8
        patches = x.reshape(n, side, 4, side, -1).swapaxes(2, 3).reshape(n, side, side, -1)
        maps = nn.relu(nn.Dense(channels, kernel_init=_HE)(patches))
        shifted = [maps[:, i : side - 2 + i, j : side - 2 + j] for i in range(3) for j in range(3)]
        maps = nn.relu(nn.Dense(2 * channels, kernel_init=_HE)(jnp.concatenate(shifted, -1)))
        hidden = nn.relu(nn.Dense(self.width, kernel_init=_HE)(maps.reshape(n, -1)))
        return hidden if features else nn.Dense(self.outputs)(hidden)


_StandardMLP = StandardMLP  # the name that stored models have for it
