"""The small AlexNet of Zhang et al. (arXiv 1611.03530) for CIFAR-10."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from repro.networks._models import fourier


def standardised_crop(images: Array) -> Float[Array, "n 28 28 3"]:
    """The central 28 × 28 pixels, each image shifted and scaled to mean 0 and variance 1."""
    crop = images[:, 2:30, 2:30].astype(jnp.float32)
    centred = crop - crop.mean((1, 2, 3), keepdims=True)
    return centred / jnp.maximum(centred.std((1, 2, 3), keepdims=True), crop[0].size ** -0.5)


def max_pool(x: Array, axes: tuple[int, int] = (1, 2)) -> Array:
    """3 × 3 max-pool with stride 2 and SAME padding, along two `axes` of even length.

    It equals `nn.max_pool`, whose gradient is much slower on a CPU.
    """
    for axis in axes:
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


def _direct(x: Array, filters: Array) -> Array:
    layout = "HWNC", "HWIO", "HWNC"
    return jax.lax.conv_general_dilated(x, filters, (1, 1), "SAME", dimension_numbers=layout)


def _first_stage(x: Array, filters: Array, bias: Array) -> Array:
    layout = "NHWC", "HWIO", "NHWC"
    x = jax.lax.conv_general_dilated(x, filters, (1, 1), "SAME", dimension_numbers=layout)
    # The bias and the ReLU commute with the pool, and have a quarter of the work behind it.
    return local_response_normalisation(nn.relu(max_pool(x) + bias))


def _in_pieces(x: Array, filters: Array, bias: Array) -> Array:
    """The filters' gradient transposes the activations, which a CPU does fast only in its cache.

    This is no loop, because XLA's convolutions are ten times slower in one.
    """
    pieces = jnp.array_split(x, np.clip(len(x) // 16, 1, 8))
    return jnp.concatenate([_first_stage(piece, filters, bias) for piece in pieces])


class _Filters(nn.Module):
    """The parameters of a 5 × 5 `nn.Conv`, drawn as it draws them."""

    @nn.compact
    def __call__(self, inputs: int, outputs: int) -> tuple[Array, Array]:
        shape = 5, 5, inputs, outputs
        filters = self.param("kernel", nn.initializers.lecun_normal(), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (outputs,), jnp.float32)
        return filters, bias[None, None, None]


class AlexNet(nn.Module):
    """The small AlexNet of Zhang et al. (2017), from images (n, 32, 32, 3) to ten logits.

    It standardises the central 28 × 28 pixels of each image, and twice applies a 5 × 5
    convolution, a 3 × 3 max-pool and local response normalisation. Three dense layers follow.

    Args:
        channels: The channels of each convolution. The hidden dense layers have six and three
            times as many units.

    Example:
        >>> import jax
        >>> import numpy as np
        >>> from repro.networks import AlexNet
        >>> shapes = jax.eval_shape(AlexNet().init, jax.random.key(0), np.zeros((1, 32, 32, 3)))
        >>> sum(leaf.size for leaf in jax.tree.leaves(shapes))
        1387786
    """

    channels: int = 64

    @nn.compact
    @jax.default_matmul_precision("highest")
    def __call__(self, images: Array) -> Float[Array, "n 10"]:
        filters, bias = _Filters(name="Conv_0")(3, self.channels)
        x = standardised_crop(images).astype(filters.dtype)
        x = jax.lax.platform_dependent(x, filters, bias, cpu=_in_pieces, default=_first_stage)
        x = x.transpose(1, 2, 0, 3)

        filters, bias = _Filters(name="Conv_1")(self.channels, self.channels)
        x = jax.lax.platform_dependent(x, filters, cpu=fourier.convolve, default=_direct)
        x = local_response_normalisation(nn.relu(max_pool(x, (0, 1)) + bias))
        x = x.transpose(2, 0, 1, 3).reshape(len(images), -1)
        for features in (6 * self.channels, 3 * self.channels):
            x = nn.relu(nn.Dense(features)(x))
        return nn.Dense(10)(x)
