"""What networks are trained on: checked seeds, and a data set for each."""

from typing import NamedTuple, get_args

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike, NDArray

from repro._core import checks
from repro._core.types import Loss
from repro.errors import InputError
from repro.networks._adapters import adapt
from repro.networks._model import Model
from repro.networks._pair import Network, Variables


class Task(NamedTuple):
    """Inputs (n, …), targets (n, outputs), and further inputs at which to record f."""

    x: Array
    y: Array
    probe: Array
    weights: Array | None = None  # of the examples, with mean 1


class Runs(NamedTuple):
    """A model, the seeds, and a task for each seed, stacked in NumPy arrays."""

    model: Model
    seeds: NDArray[np.uint32]
    tasks: Task
    held: Variables | None = None  # the weights that came with the network

    def weighted(self, weights: ArrayLike) -> "Runs":
        shape = self.tasks.y.shape[:2]
        each = checks.weights("weights", weights, shape[1])
        stacked = np.broadcast_to(each / each.mean(), shape)
        return self._replace(tasks=self.tasks._replace(weights=stacked))  # type: ignore[arg-type]


def _one_hot(labels: np.ndarray, classes: int) -> np.ndarray:
    if (odd := (labels < 0) | (labels >= classes)).any():
        raise InputError(
            f"The network has {classes} outputs, so labels run from 0 to {classes - 1}; got "
            f"{labels[odd][0]:g}."
        )
    return (labels[:, None] == np.arange(classes)).astype(float)


def _checked(
    network: Network, x: ArrayLike, y: ArrayLike, probe: ArrayLike | None, loss: str
) -> tuple[Model, Task]:
    inputs = checks.examples("x", x)
    targets = checks.targets(y, len(inputs)).reshape(len(inputs), -1)
    probes = inputs[:0] if probe is None else checks.examples("probe", probe, inputs.shape[1:])
    model = Model.of(network, inputs.shape[1:])
    if model.sizes.outputs > 1 == targets.shape[1] and (targets == targets.round()).all():
        targets = _one_hot(targets[:, 0], model.sizes.outputs)
    if loss == "cross_entropy":
        checks.probabilities(targets)
    if model.sizes.outputs != targets.shape[1]:
        raise InputError(
            f"The network has {model.sizes.outputs} outputs and y has {targets.shape[1]}."
        )
    return model, Task(model.inputs(inputs), targets, model.inputs(probes))  # type: ignore[arg-type]


def runs_of(
    network: Network,
    seed: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    probe: ArrayLike | None,
    loss: str,
) -> Runs:
    """x and y hold a data set for each seed if both begin with the axes (seeds, n)."""
    checks.choice("loss", loss, get_args(Loss))
    seeds = np.ravel(seed)
    if np.ndim(seed) > 1 or seeds.dtype.kind not in "iu" or ((seeds < 0) | (seeds >= 2**32)).any():
        raise InputError(
            f"seed must be a whole number in [0, 2³²), or a list of such; got {seeds}."
        )
    seeds, x, y = seeds.astype(np.uint32), checks.numbers("x", x), checks.numbers("y", y)
    network, held = adapt(network)
    paired = x.ndim >= 3 and x.shape[:2] == y.shape[:2]
    if paired and len(x) == len(seeds):
        probes = None if probe is None else checks.numbers("probe", probe)
        if probes is not None and probes.ndim == x.ndim and len(probes) != len(x):
            raise InputError(f"probe must hold one set of points, or {len(x)}: one for each seed.")
        own = list(probes) if probes is not None and probes.ndim == x.ndim else [probes] * len(x)
        models, tasks = zip(
            *(_checked(network, *parts, loss) for parts in zip(x, y, own, strict=True)), strict=True
        )
        return Runs(models[0], seeds, jax.tree.map(lambda *parts: np.stack(parts), *tasks), held)
    try:
        model, task = _checked(network, x, y, probe, loss)
    except InputError as error:
        if paired:
            error.args = (f"{error} If x holds {len(x)} data sets, give as many seeds.",)
        raise
    shared = jax.tree.map(lambda a: np.broadcast_to(a, (len(seeds), *a.shape)), task)
    return Runs(model, seeds, shared, held)
