"""Per-sample and mini-batch SGD, with the epochs and their records in one compiled loop."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array
from numpy.typing import ArrayLike

from repro import _batch, _checks, _progress
from repro.errors import DivergenceError
from repro.networks import _task
from repro.networks._history import History
from repro.networks._task import Loss, Task

_SAMPLES_PER_CALL = 20_000  # then the host may show progress, or be interrupted
_plain_sgd = cache(optax.sgd)  # one object for each rate, so that compiled code is found again


class _Setup(NamedTuple):
    network: nn.Module
    loss: str
    optimiser: optax.GradientTransformation
    batch_size: int


class _Run(NamedTuple):
    task: Task
    key: Array
    params: Any
    optimiser: Any
    records: dict[str, Array]


def _begin(setup: _Setup, given: tuple[Array, Any, Task], recorded: Array) -> _Run:
    seed, params, task = given
    first = _task.measure(setup.network, setup.loss, params, task)
    records = jax.tree.map(lambda a: jnp.broadcast_to(a, (len(recorded), *a.shape)), first)
    return _Run(task, jax.random.key(seed), params, setup.optimiser.init(params), records)


def _advance(setup: _Setup, run: _Run, recorded: Array, first: Array, last: Array) -> _Run:
    """Run the epochs first + 1, …, last."""
    task, size = run.task, min(setup.batch_size, len(run.task.x))
    whole = len(task.x) // size * size

    def step(state: tuple[Any, Any], batch: Array) -> tuple[tuple[Any, Any], None]:
        def loss(params: Any) -> Array:
            outputs: Any = setup.network.apply(params, task.x[batch])
            return _task.loss_of(setup.loss, outputs, task.y[batch])

        updates, optimiser = setup.optimiser.update(jax.grad(loss)(state[0]), state[1], state[0])
        return (optax.apply_updates(state[0], updates), optimiser), None

    def epoch(done: Array, run: _Run) -> _Run:
        order = jax.random.permutation(jax.random.fold_in(run.key, done + 1), len(task.x))
        state = jax.lax.scan(step, (run.params, run.optimiser), order[:whole].reshape(-1, size))[0]
        params, optimiser = step(state, order[whole:])[0] if whole < len(order) else state
        index = jnp.searchsorted(recorded, done + 1)

        def record() -> dict[str, Array]:
            new = _task.measure(setup.network, setup.loss, params, task)
            return jax.tree.map(lambda a, b: a.at[index].set(b), run.records, new)

        records = jax.lax.cond(recorded[index] == done + 1, record, lambda: run.records)
        return run._replace(params=params, optimiser=optimiser, records=records)

    return jax.lax.fori_loop(first, last, epoch, run)


def _train(setup: _Setup, recorded: np.ndarray, given: tuple[np.ndarray, Task]) -> tuple:
    (seeds, tasks), epochs = given, int(recorded[-1])
    starts = _batch.over_runs(_task.initial_params, setup.network, seeds, tasks.x[0, :1])
    runs = _batch.over_runs(_begin, setup, (seeds, starts, tasks), recorded)
    stride = max(1, _SAMPLES_PER_CALL // tasks.x.shape[1])
    with _progress.bar("SGD", epochs, unit="epoch") as progress:
        for first in range(0, epochs, stride):
            last = min(first + stride, epochs)
            runs = _batch.over_runs(
                _advance, setup, runs, recorded, np.int32(first), np.int32(last)
            )
            state = jax.device_get([runs.records["loss"], *jax.tree.leaves(runs.params)])
            if not all(np.isfinite(array).all() for array in state):
                raise DivergenceError(
                    f"SGD diverged within {last} epochs. Lower the learning rate, or scale the "
                    "data to order 1."
                )
            progress.update(last - first)
    return runs.params, runs.records


def train_sgd(
    network: nn.Module,
    x: ArrayLike,
    y: ArrayLike,
    epochs: ArrayLike,
    optimiser: float | optax.GradientTransformation,
    *,
    seed: int | Sequence[int] = 0,
    batch_size: int = 1,
    loss: Loss = "squared",
    probe: ArrayLike | None = None,
    dtype: Literal["float32", "float64"] = "float32",
) -> Any:
    """Train on reshuffled batches, with a learning rate or any Optax `optimiser`.

    The loss is that of `train_flow`, with its ½: a rate on (y − f)² is doubled here. Curves are
    recorded at 0 and about ten epochs a decade; if `epochs` is a list, at 0 and those. Seeds,
    data sets and the result are as in `train_flow`.
    """
    seeds, tasks = _task.runs_of(seed, x, y, probe, loss)
    wanted = [_checks.count("epochs", epoch, minimum=0) for epoch in np.ravel(epochs)]
    if np.ndim(epochs) == 0 and wanted[0]:
        wanted += np.round(10 ** np.arange(0, np.log10(wanted[0]), 0.1)).tolist()
    recorded = np.union1d([0], wanted).astype(np.int32)
    if not isinstance(optimiser, optax.GradientTransformation):
        optimiser = _plain_sgd(float(_checks.positive("The learning rate", optimiser)))
    setup = _Setup(network, loss, optimiser, _checks.count("batch_size", batch_size))
    size = _task.numbers_per_run(
        network, tasks._replace(x=tasks.x[:, :batch_size]), len(recorded), 8
    )
    results = _batch.each_run(partial(_train, setup, recorded), (seeds, tasks), size, dtype)
    _, n, dimension = tasks.x.shape
    steps = int(recorded[-1]) * -(-n // batch_size)
    histories = [
        History(network, dimension, params, steps, recorded.astype(float), **curves)
        for params, curves in results
    ]
    return histories if np.ndim(seed) else histories[0]
