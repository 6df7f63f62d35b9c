"""The work whose outcome release 46c45f1 stored in this folder, through its public names."""

import flax.linen as nn
import numpy as np
import optax

from repro import networks

_rng = np.random.default_rng(0)
X, Y = _rng.normal(size=(12, 2)), _rng.normal(size=12)


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        hidden = nn.BatchNorm(use_running_average=not train)(nn.Dense(4)(x))
        return nn.Dense(1)(nn.Dropout(0.2, deterministic=not train)(nn.relu(hidden)))


def _sgd(network, rule):
    return lambda end, **options: networks.train_sgd(
        network, X, Y, [end], rule, batch_size=4, **options
    )


# One folder holds the checkpoints of all at the time 3. The stored losses are those at the time 6.
TRAININGS = {
    "adam": _sgd(networks.MLP(8), optax.adam(0.05)),
    "slower adam": _sgd(networks.MLP(8), optax.adam(0.01)),
    "statistics": _sgd(Normalised(), optax.sgd(0.05, 0.9)),
    "flow": lambda end, **options: networks.train_flow(
        networks.MirroredNetwork(16), X, Y, [float(end)], **options
    ),
}
