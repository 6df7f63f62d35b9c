"""What a network is trained on: checked data, the two losses, and the label error."""

from typing import Any, Literal, NamedTuple, get_args

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from numpy.typing import ArrayLike

from repro import _checks
from repro.errors import InputError

Loss = Literal["squared", "cross_entropy"]

_MARGIN = 1e-5  # an output that is 0 but for rounding classifies nothing


class Task(NamedTuple):
    """Inputs (n, d), targets (n, outputs), and further inputs at which to record f."""

    x: Any
    y: Any
    probe: Any

    @classmethod
    def of(cls, x: ArrayLike, y: ArrayLike, probe: ArrayLike | None, loss: str) -> "Task":
        _checks.choice("loss", loss, get_args(Loss))
        inputs, targets = _checks.sample(x, y)
        targets = targets.reshape(len(inputs), -1)
        if loss == "cross_entropy" and not (targets.min() >= 0 and targets.max() <= 1):
            raise InputError(
                "Cross-entropy takes y in [0, 1]: 0 or 1 for one output, else one-hot."
            )
        probes = inputs[:0] if probe is None else _checks.points("probe", probe, inputs.shape[1])
        return cls(inputs, targets, probes)


def loss_of(loss: str, outputs: Array, y: Array) -> Array:
    """The mean over points of ½‖y − f‖², or of the cross-entropy of the logits f."""
    if outputs.shape != y.shape:
        raise InputError(f"The network has {outputs.shape[1]} outputs and y has {y.shape[1]}.")
    if loss == "squared":
        return optax.l2_loss(outputs, y).sum(1).mean()
    if y.shape[1] == 1:
        return optax.sigmoid_binary_cross_entropy(outputs, y).mean()
    return optax.softmax_cross_entropy(outputs, y).mean()


def label_error(loss: str, outputs: Array, y: Array) -> Array:
    """The share of points whose class is not the largest output.

    One output has two classes, which part at logit 0, or midway between the extreme targets.
    """
    if y.shape[1] == 1:
        middle = (y.min() + y.max()) / 2 if loss == "squared" else 0.5
        margins = jnp.where(y > middle, 1, -1) * (outputs - (middle if loss == "squared" else 0))
    else:
        is_class = jax.nn.one_hot(y.argmax(1), y.shape[1], dtype=bool)
        best_other = jnp.where(is_class, -jnp.inf, outputs).max(1)
        margins = jnp.where(is_class, outputs, 0).sum(1) - best_other
    return jnp.mean(margins <= _MARGIN, dtype=outputs.dtype)


def initial_params(network: nn.Module, seed: Array, one_input: Array) -> Any:
    """Compiled apart from training: random numbers compile slowly, and these do not depend on n."""
    return network.init(jax.random.key(seed), one_input)


def predict(network: nn.Module, params: Any, x: Array) -> Array:
    """f(x), a block of rows at a time, so that the hidden layer stays in cache."""
    rows = max(4, 2**17 // getattr(network, "width", 1))
    if len(x) <= 8 * rows:
        return network.apply(params, x)  # type: ignore[return-value]
    blocks = jnp.pad(x, ((0, -len(x) % rows), (0, 0))).reshape(-1, rows, x.shape[1])
    outputs = jax.lax.map(lambda block: network.apply(params, block), blocks)
    return outputs.reshape(-1, outputs.shape[-1])[: len(x)]


def measure(network: nn.Module, loss: str, params: Any, task: Task) -> dict[str, Any]:
    """One record of a `History`."""
    outputs = predict(network, params, task.x)
    return {
        "loss": loss_of(loss, outputs, task.y),
        "label_error": label_error(loss, outputs, task.y),
        "probe": predict(network, params, task.probe),
    }


def runs_of(seed: ArrayLike, x: Any, y: Any, probe: Any, loss: str) -> tuple[np.ndarray, Task]:
    """The seeds, and a task for each, stacked."""
    seeds = np.ravel(seed)
    if np.ndim(seed) > 1 or seeds.dtype.kind not in "iu" or ((seeds < 0) | (seeds >= 2**32)).any():
        raise InputError(
            f"seed must be a whole number in [0, 2³²), or a list of such; got {seeds}."
        )
    seeds, x = seeds.astype(np.uint32), _checks.numbers("x", x)
    if x.ndim < 3:
        task = Task.of(x, y, probe, loss)
        return seeds, jax.tree.map(lambda a: np.broadcast_to(a, (len(seeds), *a.shape)), task)
    probes = probe if np.ndim(probe) == 3 else [probe] * len(seeds)
    if not len(x) == len(y) == len(probes) == len(seeds):
        raise InputError(
            f"With {len(seeds)} seeds, x of shape {x.shape}, y and probe must each hold "
            f"{len(seeds)} data sets. One data set is (n, d)."
        )
    tasks = [Task.of(*parts, loss) for parts in zip(x, y, probes, strict=True)]
    return seeds, jax.tree.map(lambda *parts: np.stack(parts), *tasks)


def numbers_per_run(network: nn.Module, tasks: Task, records: int, param_copies: int) -> int:
    """A generous count: hidden layers, working copies of the parameters, and the records."""
    shapes = jax.eval_shape(network.init, jax.random.key(0), tasks.x[0, :1])
    parameters = sum(leaf.size for leaf in jax.tree.leaves(shapes))
    hidden = 4 * tasks.x.shape[1] * getattr(network, "width", 1)
    return (
        hidden + param_copies * parameters + 2 * records * tasks.probe.shape[1] * tasks.y.shape[2]
    )
