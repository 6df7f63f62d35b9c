"""The empirical NTK of a 784-512-512-1 network. The size is the number of points."""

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


def _by_jacobians(n: int) -> Work:
    @jax.jit
    def contracted(variables: dict, x: jax.Array) -> jax.Array:
        gradient = jax.grad(lambda v, example: _NETWORK.apply(v, example)[0])
        jacobians = jax.tree.leaves(jax.vmap(gradient, (None, 0))(variables, x))
        return sum(flat @ flat.T for flat in (part.reshape(n, -1) for part in jacobians))

    return partial(contracted, *_problem(n))


def _in_pytorch(n: int) -> Work:
    from benchmarks import torch_baseline

    variables, x = _problem(n)
    return torch_baseline.empirical_ntk(list(jax.device_get(variables["params"]).values()), x)


# A pass forward and back, and the products of 3,860 features for each pair of points.
_ROW = partial(
    Row, "Empirical NTK", 400, _ours, 400 * 2 * 930e3 + 400**2 * 2 * 3_860, dtype="float32"
)
ROWS = {
    "tangent": [
        _ROW(peer_name="Jacobians in JAX", peer=_by_jacobians, target=30),
        _ROW(peer_name="torch.func", peer=_in_pytorch),
    ]
}
