"""Appendix C on real networks: each quantity over the bound that is stated for it.

The supplement has 2m neurons, so its m is half our width. On [0, 1] its d and B are both 1.
"""

from typing import Any

import numpy as np

from repro import kernels, networks, regression
from repro._core import precision
from repro._core.types import Floats, PyTree

BOUNDS = {
    "C.1": "share of starts with a weight above √(3 log m)",
    "C.10": "number of gates that have changed at one x",
    "C.13": "time scale of the network's residual",
    "C.14": "inverse of λ_min for the network's kernel",
    "C.15": "largest move of a weight",
    "C.16": "time scale of the NTK's residual",
    "C.17": "distance between the two residuals",
}
_GRID = np.linspace(0, 1, 25)[:, None]


def _large_starts(network: "networks.MirroredNetwork", seed: int, starts: int) -> float:
    import jax

    def largest(key: jax.Array) -> jax.Array:
        leaves = jax.tree.leaves(network.init(key, _GRID[:1]))
        return jax.numpy.stack([abs(a).max() for a in leaves]).max()

    m = network.width // 2
    found = jax.lax.map(largest, jax.random.split(jax.random.key(seed), starts))
    return np.mean(np.asarray(found) > np.sqrt(3 * np.log(m))) / (6 / np.sqrt(2 * np.pi * m))


def ratios(width: int, x: Floats, y: Floats, seed: int, starts: int) -> dict[str, Any]:
    """For each of `BOUNDS`, the largest ratio over time."""
    import jax

    network, ntk, n, m = networks.MirroredNetwork(width), kernels.ReluNTK(), len(x), width // 2
    least, size = regression.gram_spectrum(ntk, x, y)[0][-1] * n, np.linalg.norm(y)
    times = np.r_[0, np.geomspace(0.03, 5 * n / least, 15)]
    run = networks.train_flow(
        network,
        x,
        y,
        times,
        seed=seed,
        probe=x,
        keep_path=True,
        dtype="float64",
        records_per_decade=10,
    )
    points = np.r_[x[:, None], _GRID]

    def observed(variables: PyTree) -> tuple[jax.Array, jax.Array]:
        gram = network.empirical_ntk(variables, points, points)
        return gram, network.preactivations(variables, _GRID) > 0

    with precision.float64():
        grams, gates = jax.device_get(jax.lax.map(observed, run.path))
    weights = run.path["params"]
    move = max(abs(weights[name] - weights[name][0]).max() for name in ("a", "w", "b_hidden"))
    own, limit = run.probe[1:, :, 0] - y, regression.gradient_flow(ntk, x, y, times[1:])(x) - y
    drift, t = abs(grams - np.asarray(ntk(points))).max(), times[1:]

    def slowest(residuals: Floats) -> float:
        return (-np.log(np.linalg.norm(residuals, axis=1) / size) / t).min()

    # Lemma C.10 lets 2·m^γ gates change in a ball of radius √(2π)/8·m^(−α), for γ > max(1 − α, ½).
    gates_allowed = 2 * max(m * move * 8 / np.sqrt(2 * np.pi), m**0.5)
    apart = (
        np.log(np.linalg.norm(own - limit, axis=1) / (size * drift * t)) + (least / n - drift) * t
    )
    return {
        "lemma": ("lemma", list(BOUNDS)),
        "ratio": (
            "lemma",
            [
                _large_starts(network, seed, starts),
                max((now != gates[0]).sum(1).max() for now in gates) / gates_allowed,
                least / (2 * n) / slowest(own),
                least / 2 / min(np.linalg.eigvalsh(gram[:n, :n])[0] for gram in grams),
                move / (8 * 3**0.5 * size / (least * n**0.5) * np.sqrt(np.log(m) / m)),
                least / n / slowest(limit),
                np.exp(apart.max()),
            ],
        ),
    }
