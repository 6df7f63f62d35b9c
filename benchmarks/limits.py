"""Kernels that are read from a model. The size is the number of examples on either side."""

from functools import partial

import flax.linen as nn
import jax
import numpy as np

from benchmarks.measure import Row, Work
from repro import kernels, networks

_WIDTH, _DEPTH = 64, 3


class _Cnn(nn.Module):
    is_pooled: bool

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for _ in range(_DEPTH):
            x = nn.relu(nn.Conv(_WIDTH, (3, 3))(x))
        return nn.Dense(1)(x.mean((1, 2)) if self.is_pooled else x.reshape(len(x), -1))


class _Hidden(nn.Module):
    """Our MLP, without the closed form that it knows for itself."""

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return networks.MLP(_WIDTH, _DEPTH)(x)


def _images(n: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(2, n, 32, 32, 3))


def _ours(is_pooled: bool, n: int) -> Work:
    return partial(networks.limit_of(_Cnn(is_pooled)), *_images(n))


def _theirs(is_pooled: bool, n: int) -> Work:
    """In batches that fit memory."""
    jax.config.update("jax_enable_x64", True)
    stax, standard = kernels.neural_tangents().stax, {"b_std": 0.0, "parameterization": "standard"}
    layer = stax.Conv(_WIDTH, (3, 3), padding="SAME", **standard), stax.Relu()
    last = stax.GlobalAvgPool() if is_pooled else stax.Flatten(), stax.Dense(1, **standard)
    kernel = jax.jit(partial(stax.serial(*layer * _DEPTH, *last)[2], get="ntk"))
    first, second = (np.split(x, n // (2 if is_pooled else 32)) for x in _images(n))
    return lambda: np.block([[np.asarray(kernel(a, b)) for b in second] for a in first])


def _of_rows(is_derived: bool, n: int) -> Work:
    kernel = networks.limit_of(_Hidden()) if is_derived else kernels.ReluNTK(_DEPTH)
    return partial(kernel, *np.random.default_rng(0).normal(0, 0.125, (2, n, 64)))


ROWS = {
    "limit": [
        *(
            Row(name, n, partial(_ours, pools), "neural-tangents", partial(_theirs, pools))
            for name, n, pools in [
                ("NTK of a pooled CNN, 32 × 32", 8, True),
                ("NTK of a CNN without pooling, 32 × 32", 256, False),
            ]
        ),
        Row(
            "NTK that is read from an MLP",
            4_000,
            partial(_of_rows, True),
            "our closed form",
            partial(_of_rows, False),
        ),
    ]
}
