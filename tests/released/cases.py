"""The work whose outcome release 112186d stored in this folder, through its public names."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax

from repro import activations, networks

# Two values of p. The stored checkpoint has finished the first, and two epochs of the second.
FIGURE_4 = {"corruptions": (0.0, 0.6), "channels": 2, "max_epochs": 4, "label_tolerance": 0}
# Seed 0 is finished, seed 1 was killed before its picture was drawn, and seed 2 has not begun.
SWEEP = {"name": "haas.double_descent", "grid": {"noise": [0.3]}, "preset": "smoke"}

_rng = np.random.default_rng(0)
X, PROBE = _rng.normal(size=(7, 2)), _rng.normal(size=(3, 2))
Y, ONE_HOT = _rng.normal(size=7), np.eye(3)[_rng.integers(3, size=7)]
SMOOTH = networks.MirroredNetwork(16, activation=jnp.tanh)

TRAININGS = {
    "rkc": lambda: networks.train_flow(
        SMOOTH, X, Y, 300.0, seed=[1, 2], probe=PROBE, until_loss=0.2, overshoot=2
    ),
    "euler": lambda: networks.train_flow(
        networks.MirroredNetwork(16, 3),
        X,
        ONE_HOT,
        [0.5, 8.0],
        seed=[3],
        probe=PROBE,
        loss="cross_entropy",
        integrator=networks.Euler(0.5),
        keep_path=True,
        dtype="float64",
    ),
    "sgd": lambda: networks.train_sgd(
        networks.MirroredNetwork(16, 1, activations.spiky_relu(0.1), "haas"),
        np.stack([X, -X]),
        np.stack([Y, 2 * Y]),
        12,
        0.05,
        seed=[4, 5],
        probe=PROBE,
        batch_size=1,
    ),
    "adam": lambda: networks.train_sgd(
        nn.Dense(3),
        X,
        ONE_HOT,
        [2, 5],
        optax.adam(0.05),
        seed=[6],
        batch_size=3,
        loss="cross_entropy",
        probe=PROBE,
    ),
}
CURVES = ("times", "loss", "label_error", "probe", "gradients")
