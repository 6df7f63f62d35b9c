"""The loop for an image classifier whose training takes hours, and so must be able to resume."""

from dataclasses import dataclass
from typing import Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array

from repro._core.types import Floats, PyTree
from repro.networks._training import loop
from repro.networks._training.method import State
from repro.networks._training.model import Model, Variables
from repro.networks._training.objective import Objective
from repro.networks._training.sgd import SGD, Own
from repro.networks._training.task import Runs, Task

Labelled = tuple[np.ndarray, np.ndarray]  # images and their classes
_CURVES = "loss", "label_error", "probe"


class Store(Protocol):
    def restore(self, fresh: PyTree) -> tuple[int, PyTree]: ...

    def save(self, step: int, state: PyTree) -> None: ...


@dataclass(frozen=True)
class _EqualWeights(SGD):
    """A short last batch keeps the weight per example, and so takes a shorter step."""

    seed: int

    def shuffled(self, own: Own, n: int) -> Array:  # type: ignore[override]
        return jnp.asarray(np.random.default_rng([self.seed, int(own.epochs)]).permutation(n))

    def gradient(
        self, objective: Objective, variables: Variables, rows: Array, key: Array | None
    ) -> tuple[Variables, Variables]:
        gradient, variables = super().gradient(objective, variables, rows, key)
        return jax.tree.map(lambda a: len(rows) / self.batch_size * a, gradient), variables


@dataclass(frozen=True)
class _Checkpoints:
    """The stored tree is ({"params": …, "optimiser": …}, curves), and its step is the epoch."""

    store: Store

    def _tree(self, state: State, records: loop.Records) -> PyTree:
        curves = np.array([records[name] for name in _CURVES], np.float64)
        return {"params": state.variables, "optimiser": state.own.optimiser}, curves

    def restore(self, state: State, records: loop.Records) -> tuple[int, State, loop.Records]:
        epoch, (stored, curves) = self.store.restore(self._tree(state, records))
        own = state.own._replace(epochs=jnp.int32(epoch), optimiser=stored["optimiser"])
        records = records | dict(zip(_CURVES, curves.astype(np.float32), strict=True))
        return epoch and epoch + 1, state._replace(variables=stored["params"], own=own), records

    def save(self, count: int, state: State, records: loop.Records) -> None:
        if count > 1:
            self.store.save(count - 1, self._tree(state, records))


def _train_classifier(
    network: nn.Module, optimiser: optax.GradientTransformation, train: Labelled, test: Labelled,
    *, seed: int, batch_size: int, max_epochs: int, until_label_error: float = 0,
    extra_epochs: int = 0, store: Store | None = None,
) -> Floats:  # fmt: skip
    """Cross-entropy, training error and test error of a convolutional network, (3, epochs + 1).

    The images keep their type, so bytes stay bytes.
    """
    model, n = Model.of(network, train[0].shape[1:]), len(train[0])
    one_hot = np.eye(model.outputs, dtype=np.float32)
    task = Task._make(
        [*(a[None] for a in (train[0], one_hot[train[1]], test[0], one_hot[test[1]])), None]
    )
    # Half an example above the limit, where float32's rounding of a share decides nothing.
    limit = (np.flatnonzero(np.arange(n + 1) / n <= until_label_error)[-1] + 0.5) / n
    plan = loop.Plan(np.arange(max_epochs + 1.0), None, float(limit), 1.0, float(extra_epochs))
    (outcome,) = loop.train(
        Runs(model, np.array([seed], np.uint32), task), "cross_entropy",
        _EqualWeights(optimiser, batch_size, seed), plan, "float32",
        checkpoints=_Checkpoints(store) if store else None,
    )  # fmt: skip
    curves = np.array([outcome.records[name] for name in _CURVES], np.float64)
    sizes = np.array([[n], [len(test[0])]])
    curves[1:] = np.round(curves[1:] * sizes) / sizes
    return curves
