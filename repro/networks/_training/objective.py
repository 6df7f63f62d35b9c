"""The two losses, the label error, and a network's loss on its data."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from repro._core.pytree import Pytree, static
from repro._core.types import PyTree
from repro.networks import _stepwise as stepwise
from repro.networks._model import Model
from repro.networks._pair import Variables
from repro.networks._training.task import Task

_MARGIN = 1e-5  # an output that is 0 but for rounding classifies nothing


def _mean(values: Array, weights: Array | None) -> Array:
    return (values if weights is None else weights * values).mean()


def loss_of(loss: str, outputs: Array, y: Array, weights: Array | None = None) -> Array:
    """The mean over points of ½‖y − f‖², or of the cross-entropy of the logits f."""
    if loss == "squared":
        return _mean(optax.l2_loss(outputs, y).sum(1), weights)
    if y.shape[1] == 1:
        return _mean(optax.sigmoid_binary_cross_entropy(outputs, y)[:, 0], weights)
    return _mean(optax.softmax_cross_entropy(outputs, y), weights)


def label_error(loss: str, outputs: Array, y: Array, weights: Array | None = None) -> Array:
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
    return _mean((~(margins.ravel() > _MARGIN)).astype(outputs.dtype), weights)


@stepwise.compiled(0)
def _scores(loss: str, outputs: Array, y: Array, weights: Array | None = None) -> dict[str, Array]:
    return {
        "loss": loss_of(loss, outputs, y, weights),
        "label_error": label_error(loss, outputs, y, weights),
    }


class Objective(Pytree):
    """What a method minimises."""

    task: Task
    model: Model = static()
    loss: str = static()

    def __call__(
        self, variables: Variables, rows: Array | None = None, key: Array | None = None
    ) -> tuple[Array, Variables]:
        """The loss on these rows, or on all; and the variables with updated statistics."""
        examples = self.task.x, self.task.y, self.task.weights
        x, y, shares = examples if rows is None else jax.tree.map(lambda a: a[rows], examples)
        outputs, updated = self.model.in_training(variables, x, key)
        return loss_of(self.loss, outputs, y, shares), updated

    def gradient(self, variables: Variables, rows: Array | None = None) -> PyTree:
        """∇L for the tree under "params"."""
        return jax.grad(lambda p: self(variables | {"params": p}, rows)[0])(variables["params"])

    def record(self, variables: Variables) -> dict[str, Array]:
        """One record of the curves."""
        x, y, probe, weights = self.task
        record = _scores(self.loss, self.model.predict(variables, x), y, weights)
        return record | {"probe": self.model.predict(variables, probe)}
