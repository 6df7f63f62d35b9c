"""The loop for an image classifier whose training takes hours, and so must be able to resume."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from repro._core.types import Floats, PyTree
from repro.networks._training import loop
from repro.networks._training.model import Model
from repro.networks._training.sgd import SGD
from repro.networks._training.task import Runs, Task

Labelled = tuple[np.ndarray, np.ndarray]  # images and their classes
_CURVES = "loss", "label_error", "probe"


class Store(Protocol):
    def restore(self, fresh: PyTree) -> tuple[int, PyTree]: ...

    def save(self, step: int, state: PyTree) -> None: ...


@dataclass(frozen=True)
class _EqualWeights(SGD):
    """A short last batch keeps the weight per example, and so takes a shorter step."""

    def share(self, rows: Array) -> float:
        return len(rows) / self.batch_size


@lru_cache(8)  # one object for each rule, so compiled code is found again
def _nested(optimiser: optax.GradientTransformation) -> optax.GradientTransformation:
    """The rule on {"params": …}, which is the tree that checkpoints have for its state."""

    def update(gradient: PyTree, state: PyTree, params: PyTree = None) -> tuple[PyTree, PyTree]:
        updates, state = optimiser.update({"params": gradient}, state, {"params": params})
        return updates["params"], state  # type: ignore[index, call-overload]

    return optax.GradientTransformation(lambda params: optimiser.init({"params": params}), update)  # type: ignore[arg-type]


@dataclass(frozen=True)
class _Keeper:
    """The stored tree is ({"params": …, "optimiser": …}, curves), and its step is the epoch."""

    store: Store

    def _tree(self, run: loop.Run) -> PyTree:
        curves = np.array([run.records[name] for name in _CURVES], np.float64)
        return {"params": run.state.variables, "optimiser": run.state.own.optimiser}, curves

    def resumed(self, run: loop.Run, plan: loop.Plan) -> tuple[loop.Run, int]:
        epoch, (stored, curves) = self.store.restore(self._tree(run))
        if not epoch:
            return run, 0
        own = run.state.own._replace(epochs=jnp.int32(epoch), optimiser=stored["optimiser"])
        records = run.records | dict(zip(_CURVES, curves.astype(np.float32), strict=True))
        state = run.state._replace(variables=stored["params"], own=own)
        return loop.Run(
            run.task, state, records, *loop.bearings(records, jnp.int32(epoch + 1), plan)
        ), 0

    def save(self, run: loop.Run, plan: loop.Plan, gradients: int) -> None:
        if run.slot > 1:
            self.store.save(int(run.slot) - 1, self._tree(run))


def _train_classifier(
    network: nn.Module,
    optimiser: optax.GradientTransformation,
    train: Labelled,
    test: Labelled,
    *,
    seed: int,
    batch_size: int,
    max_epochs: int,
    until_label_error: float = 0,
    extra_epochs: int = 0,
    store: Store | None = None,
) -> Floats:
    """Cross-entropy, training error and test error of a convolutional network, (3, epochs + 1).

    The images keep their type, so bytes stay bytes.
    """
    model, n = Model.of(network, train[0].shape[1:]), len(train[0])
    one_hot = np.eye(model.outputs, dtype=np.float32)
    shuffles = (np.random.default_rng([seed, epoch]) for epoch in range(max_epochs + 1))
    orders = np.array([rng.permutation(n) for rng in shuffles], np.int32)
    arrays = train[0], one_hot[train[1]], test[0], one_hot[test[1]], None, orders
    task = Task._make(a if a is None else a[None] for a in arrays)
    # Half an example above the limit, where float32's rounding of a share decides nothing.
    limit = (np.flatnonzero(np.arange(n + 1) / n <= until_label_error)[-1] + 0.5) / n
    plan = loop.Plan(np.arange(max_epochs + 1.0), None, float(limit), 1.0, float(extra_epochs))
    (outcome,) = loop.train(
        Runs(model, np.array([seed], np.uint32), task),
        "cross_entropy",
        _EqualWeights(_nested(optimiser), batch_size),
        plan,
        "float32",
        checkpoints=(lambda *_: _Keeper(store)) if store else None,
    )
    curves = np.array([outcome.records[name] for name in _CURVES], np.float64)
    sizes = np.array([[n], [len(test[0])]])
    curves[1:] = np.round(curves[1:] * sizes) / sizes
    return curves
