"""The small AlexNet of Zhang et al. (arXiv 1611.03530) for CIFAR-10."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


def standardised_crop(images: Array) -> Float[Array, "n 28 28 3"]:
    """The central 28 × 28 pixels, each image shifted and scaled to mean 0 and variance 1."""
    crop = images[:, 2:30, 2:30].astype(jnp.float32)
    centred = crop - crop.mean((1, 2, 3), keepdims=True)
    return centred / jnp.maximum(centred.std((1, 2, 3), keepdims=True), crop[0].size ** -0.5)


def max_pool(x: Float[Array, "n h w c"]) -> Array:
    """3 × 3 max-pool with stride 2 and SAME padding, for even h and w.

    It equals `nn.max_pool`, whose gradient is much slower on a CPU.
    """
    for axis in (1, 2):
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        even, odd = (jax.lax.index_in_dim(pairs, i, axis + 1, keepdims=False) for i in (0, 1))
        following = jnp.concatenate(
            [jax.lax.slice_in_dim(even, 1, None, axis=axis), jax.lax.index_in_dim(odd, -1, axis)],
            axis,
        )
        larger = jnp.where(even >= odd, even, odd)
        x = jnp.where(larger >= following, larger, following)
    return x


def local_response_normalisation(x: Float[Array, "... c"]) -> Array:
    """x / (1 + 0.001 · mean of x² over the nine nearest channels)^¾."""
    channel = np.arange(x.shape[-1])
    neighbours = jnp.asarray(abs(channel[:, None] - channel) <= 4, x.dtype)
    inverse_root = jax.lax.rsqrt(1 + 0.001 / 9 * (x**2 @ neighbours))
    return x * inverse_root * jnp.sqrt(inverse_root)


class AlexNet(nn.Module):
    """From images (n, 32, 32, 3) to ten logits; 1,387,786 parameters at the default size."""

    channels: int = 64

    @nn.compact
    def __call__(self, images: Array) -> Float[Array, "n 10"]:
        x = standardised_crop(images)
        for _ in range(2):
            # ReLU commutes with the pool, and has a quarter of the work behind it.
            x = nn.relu(max_pool(nn.Conv(self.channels, (5, 5))(x)))
            x = local_response_normalisation(x)
        x = x.reshape(len(x), -1)
        for features in (6 * self.channels, 3 * self.channels):
            x = nn.relu(nn.Dense(features)(x))
        return nn.Dense(10)(x)
