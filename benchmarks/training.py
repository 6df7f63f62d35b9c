"""SGD as in Figure 1 of Haas et al., and full-batch flow as in Figure 3 of Lai et al.

The size is the network's width, or for AlexNet the number of images.
"""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
import optax

from benchmarks.integrators import EULER, figure_3_run
from benchmarks.measure import Row, Work
from repro import data, networks
from repro.haas import _circle

_DRAWS = 100
_TEST = _circle.on_circle(_circle.equispaced(1_000))


def _errors(f: Callable, x: np.ndarray, y: np.ndarray) -> list[float]:
    """Training RMSE and excess risk."""
    misses = f(x).ravel() - y, f(_TEST).ravel() - _TEST[:, 0]
    return [np.mean(misses[0] ** 2) ** 0.5, np.mean(misses[1] ** 2)]


def sgd(draws: int, width: int, epochs: int = _circle.Config.epochs) -> Work:
    """Draw 0 has the authors' points, and its errors are the ones compared."""
    config, rng = _circle.Config(width=width, test_size=1), np.random.default_rng(0)
    samples = [data.haas_points(), *(_circle.draw(config, rng) for _ in range(draws - 1))]
    x, y = map(np.array, zip(*samples, strict=True))

    def work() -> list[list[float]]:
        trained = _circle.train_both(config, x, y, [epochs], list(range(draws)))
        return [_errors(histories[0], *samples[0]) for histories in trained.values()]

    return work


def _their_sgd(width: int, epochs: int = _circle.Config.epochs) -> Work:
    from benchmarks import torch_baseline

    config, (x, y) = _circle.Config(width=width), data.haas_points()
    both = _circle.both_networks(config)
    start = jax.device_get(both["relu"].init(jax.random.key(0), x)["params"])
    train = partial(torch_baseline.train, start, x=x, y=y, epochs=epochs)
    return lambda: [_errors(train(name, rate=config.learning_rate), x, y) for name in both]


def flow(integrator: networks.RKC | networks.Euler, width: int) -> Work:
    return lambda: figure_3_run(integrator, width, t=[1e4])[0].loss


def _images(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Random bytes, which time a network as well as pictures do."""
    images = np.random.default_rng(0).integers(256, size=(n, 32, 32, 3), dtype=np.uint8)
    return images, np.arange(n) % 10


def alexnet(n: int) -> Work:
    """An epoch of Figure 4, with the training loss before and after it."""
    (images, labels), optimiser = _images(n), optax.sgd(0.01, 0.9)
    train = partial(networks.train_sgd, batch_size=128, loss="cross_entropy")
    return lambda: train(networks.AlexNet(), images, labels, [1], optimiser).loss


def _alexnet_steps(theirs: bool, n: int) -> Work:
    """Steps of Figure 4 from equal weights, on n images in all. It gives the first batch's loss."""
    (images, labels), network, optimiser = _images(n), networks.AlexNet(), optax.sgd(0.01, 0.9)
    start = network.init(jax.random.key(0), images[:1])
    batches = [(images[i : i + 128], labels[i : i + 128]) for i in range(0, n, 128)]
    if theirs:
        from benchmarks import torch_baseline

        return torch_baseline.alexnet_steps(jax.device_get(start["params"]), batches)

    @jax.jit
    def step(variables: dict, state: tuple, x: jax.Array, y: jax.Array) -> tuple:
        value, gradient = jax.value_and_grad(
            lambda v: optax.softmax_cross_entropy_with_integer_labels(network.apply(v, x), y).mean()
        )(variables)
        updates, state = optimiser.update(gradient, state)
        return optax.apply_updates(variables, updates), state, value

    def work() -> list[float]:
        variables, state, losses = start, optimiser.init(start), []
        for batch in batches:
            variables, state, loss = step(variables, state, *batch)
            losses.append(loss)
        return jax.block_until_ready(losses)[:1]

    return work


def _gradients(plain: bool, n: int, width: int) -> Work:
    """Twenty steps of gradient descent on n points of the line."""
    network = networks.MirroredNetwork(
        width + width % 2, 1, (lambda z: jax.nn.relu(z)) if plain else jax.nn.relu
    )
    x = jax.random.uniform(jax.random.key(0), (n, 1))
    gradient = jax.grad(lambda v: ((network.apply(v, x) - x) ** 2).mean())

    def step(_: int, variables: dict) -> dict:
        return jax.tree.map(lambda a, slope: a - 0.01 * slope, variables, gradient(variables))

    descend = jax.jit(lambda start: network.apply(jax.lax.fori_loop(0, 20, step, start), x[:16]))
    return partial(descend, network.init(jax.random.key(0), x[:1]))


def _widest(width: int) -> Work:
    x = np.linspace(0, 1, 8)
    train = partial(networks.train_flow, networks.MirroredNetwork(width), records_per_decade=10)
    return lambda: train(x, np.sin(6 * x), [100.0]).loss


_SHORT_SGD = partial(_their_sgd, epochs=250)
# A tenth of the epochs, since PyTorch takes as long over a step there as on a CPU.
ON_AN_ACCELERATOR = [
    Row(
        f"SGD for 250 epochs, {name}",
        20_000,
        partial(sgd, draws, epochs=250),
        "PyTorch",
        _SHORT_SGD,
        draws,
    )
    for draws, name in ((1, "both networks"), (_DRAWS, f"{_DRAWS} draws of both"))
]
ROWS = {
    "sgd": [
        Row("SGD, both networks", 20_000, partial(sgd, 1), "PyTorch", _their_sgd),
    ],
    "draws": [
        Row(
            f"SGD, {_DRAWS} draws of both",
            20_000,
            partial(sgd, _DRAWS),
            "PyTorch",
            _their_sgd,
            _DRAWS,
        ),
    ],
    "wide": [
        Row(
            "20 gradients on the line, n = 256",
            65_536,
            partial(_gradients, False, 256),
            "the plain path",
            partial(_gradients, True, 256),
        ),
        Row("Flow to t = 100 on 8 points", 10**6, _widest),
    ],
    "alexnet": [
        Row(
            "AlexNet steps",
            1_280,
            partial(_alexnet_steps, False),
            "PyTorch",
            partial(_alexnet_steps, True),
        ),
    ],
    "stiff": [
        Row(
            "Full-batch flow by RKC",
            1_000,
            partial(flow, networks.RKC()),
            "Euler",
            partial(flow, EULER),
        ),
    ],
}
