"""The empirical NTK of a 784-512-512-1 network, and of a CNN. The size is the number of points."""

from functools import partial

import flax.linen as nn
import jax
import numpy as np

from benchmarks.measure import Row, Work
from repro import networks

_NETWORK = nn.Sequential((nn.Dense(512), nn.relu, nn.Dense(512), nn.relu, nn.Dense(1)))


def _problem(n: int) -> tuple[dict, np.ndarray]:
    x = np.random.default_rng(0).normal(0, 1 / 28, (n, 784)).astype(np.float32)
    return _NETWORK.init(jax.random.key(0), x[:1]), x


def _ours(n: int) -> Work:
    return partial(networks.empirical_ntk, _NETWORK, *_problem(n))


def _in_pytorch(n: int) -> Work:
    from benchmarks import torch_baseline

    variables, x = _problem(n)
    return torch_baseline.empirical_ntk(list(jax.device_get(variables["params"]).values()), x)


class _Cnn(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for _ in range(3):
            x = nn.relu(nn.Conv(32, (3, 3))(x))
        return nn.Dense(1)(x.mean((1, 2)))


def _of_images(theirs: bool, n: int) -> Work:
    x = np.random.default_rng(0).normal(size=(n, 16, 16, 3)).astype(np.float32)
    variables = _Cnn().init(jax.random.key(0), x[:1])
    if not theirs:
        return partial(networks.empirical_ntk, _Cnn(), variables, x)
    from benchmarks import torch_baseline

    return torch_baseline.empirical_ntk(list(jax.device_get(variables["params"]).values()), x)


ROWS = {
    "tangent": [
        Row("Empirical NTK of an MLP", 400, _ours, "torch.func", _in_pytorch),
        Row(
            "Empirical NTK of a CNN",
            400,
            partial(_of_images, False),
            "torch.func",
            partial(_of_images, True),
        ),
    ]
}
