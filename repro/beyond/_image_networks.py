"""Three ReLU networks on images, in the NTK's parameterisation and without biases."""

import flax.linen as nn
from jaxtyping import Array

_DEPTH = 3
_NORMAL = nn.initializers.normal(1.0)


def _dense(width: int, x: Array) -> Array:
    return nn.Dense(width, use_bias=False, kernel_init=_NORMAL)(x) * (2 / x.shape[-1]) ** 0.5


def _convolution(width: int, x: Array) -> Array:
    gain = (2 / (9 * x.shape[-1])) ** 0.5
    return nn.Conv(width, (3, 3), use_bias=False, kernel_init=_NORMAL)(x) * gain


class ImageNetwork(nn.Module):
    kind: str  # "dense", "convolutional" or "pooled"
    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x, layer = (x.reshape(len(x), -1), _dense) if self.kind == "dense" else (x, _convolution)
        for _ in range(_DEPTH):
            x = nn.relu(layer(self.width, x))
        return _dense(1, x.mean((1, 2)) if self.kind == "pooled" else x.reshape(len(x), -1))
