"""One training run of `beyond.spike_head`."""

import math
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from repro import data, networks
from repro._core.types import Floats, Loss

if TYPE_CHECKING:
    import optax

_BATCH, _RATE, _MOMENTUM, _ADAM_RATE = 100, 0.03, 0.9, 1e-3
_FEATURE_ROWS = 500


class Recipe(NamedTuple):
    title: str
    corruptions: str  # at which of the config's it is run: "all", "last" or "none"
    loss: Loss = "squared"
    is_adam: bool = False


RECIPES = {
    "mlp": Recipe("MLP", "all"),
    "conv": Recipe("ConvNet", "all"),
    "cross_entropy": Recipe("Cross-entropy", "last", loss="cross_entropy"),
    "adam": Recipe("Adam", "last", is_adam=True),
    "regression": Recipe("Diabetes", "none"),
}
Split = list[tuple[Floats, np.ndarray]]  # the training, held-out and test examples


@cache
def _optimiser(is_adam: bool, rate: float) -> "optax.GradientTransformation":
    import optax

    return optax.adam(_ADAM_RATE) if is_adam else optax.sgd(rate, _MOMENTUM)


def _images(
    fashion: "data.FashionMnist", sizes: tuple[int, int, int], p: float, seed: int
) -> Split:
    n, both = sizes[0], sizes[0] + sizes[1]
    labels = data.corrupt_labels(np.random.default_rng(seed), fashion.train_labels[:both], p, 10)
    mean = fashion.train_images[:n].mean(0)
    x, test = (
        (images - mean) / 255
        for images in (fashion.train_images[:both], fashion.test_images[: sizes[2]])
    )
    return [(x[:n], labels[:n]), (x[n:], labels[n:]), (test, fashion.test_labels[: sizes[2]])]


def _diabetes(seed: int) -> Split:
    from sklearn.datasets import load_diabetes
    from sklearn.preprocessing import scale

    x, y = map(scale, load_diabetes(return_X_y=True))
    parts = np.split(np.random.default_rng(seed).permutation(len(x)), [300, 360])
    return [(x[rows] / 2, y[rows, None]) for rows in parts]


def train(
    name: str,
    fashion: "data.FashionMnist",
    sizes: tuple[int, int, int],
    p: float,
    seed: int,
    epochs: int,
    rho: float | None,
) -> dict[str, Any]:
    """The scores over the epochs, and how far the features moved. Without rho there is no head."""
    import jax

    recipe, is_regression = RECIPES[name], name == "regression"
    split = _diabetes(seed) if is_regression else _images(fashion, sizes, p, seed)
    (x, y), (held_out, _), (test, _) = split
    if is_regression:  # an epoch has only three steps, and one output has more curvature
        module, targets, epochs, rate = networks.StandardMLP(1), y, 10 * epochs, _RATE / 3
    else:
        module = (networks.SmallConvNet if name == "conv" else networks.StandardMLP)(10)  # type: ignore[assignment]
        targets, rate = np.eye(10)[y] - 0.1 * (recipe.loss == "squared"), _RATE
    if rho and recipe.loss == "squared" and not recipe.is_adam:
        # The head alone shrinks a residual by this share in an epoch. After e⁻¹² nothing moves.
        epochs = min(epochs, math.ceil(12 / (rho * rate / _BATCH / (1 - _MOMENTUM))))
    records = np.unique(np.geomspace(1, epochs, 8 if rho else 24).round().astype(int))
    history = networks.train_sgd(
        networks.Spiked(module, rho, points=x) if rho else module,
        x,
        targets,
        records,
        _optimiser(recipe.is_adam, rate),
        seed=seed,
        batch_size=_BATCH,
        loss=recipe.loss,
        probe=np.concatenate([held_out, test]),
    )
    curves = [1 - 2 * history.loss / y.var() if is_regression else 1 - history.label_error]
    for outputs, (_, truth) in zip(
        np.split(history.probe, [len(held_out)], 1), split[1:], strict=True
    ):
        if is_regression:
            curves.append(1 - ((outputs - truth) ** 2).mean((1, 2)) / truth.var())
        else:
            curves.append((outputs.argmax(2) == truth).mean(1))

    rows = test[:_FEATURE_ROWS].astype(np.float32)
    last = (
        {kind: own["network"] for kind, own in history.params.items() if "network" in own}
        if rho
        else history.params
    )
    before, after = (
        np.asarray(jax.jit(module.apply, static_argnums=2)(variables, rows, True))
        for variables in (jax.jit(module.init)(jax.random.key(seed), rows[:1]), last)
    )
    # The sine of the angle between them, which merely shrinking or growing leaves at 0.
    cosine = np.vdot(before / np.linalg.norm(before), after / np.linalg.norm(after))
    moved = np.sqrt(max(0, 1 - cosine**2))
    return {
        "split": ("split", ["training", "held out", "test"]),
        "epoch": ("record", records.astype(float)),
        "score": ("split record", np.array(curves)[:, 1:]),
        "moved": float(moved),
    }
