"""Mini-batch training of an image classifier, data-parallel over all devices."""

from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from repro.errors import DivergenceError

_EVALUATION_BATCH = 32  # the hidden layers then stay in cache


class Classifier:
    """A network with its optimiser. The state of a run is {"params": …, "optimiser": …}.

    The steps are dispatched one by one without waiting for the device, since XLA runs
    convolutions inside a compiled loop more than ten times slower on a CPU.
    """

    def __init__(self, network: nn.Module, optimiser: optax.GradientTransformation) -> None:
        self.network, self.optimiser = network, optimiser
        mesh = Mesh(np.array(jax.devices()), ("batch",))
        self._by_example = NamedSharding(mesh, PartitionSpec("batch"))
        self._everywhere = NamedSharding(mesh, PartitionSpec())

    def place(self, tree: Any) -> Any:
        return jax.device_put(tree, self._everywhere)

    def start(self, seed: int, images: Array) -> dict[str, Any]:
        params = jax.jit(self.network.init)(jax.random.key(seed), images[:1])
        return self.place({"params": params, "optimiser": self.optimiser.init(params)})

    def _batches(self, order: np.ndarray, size: int) -> list[Array]:
        """Indices in batches of one shape that the devices divide; −1 fills the empty places."""
        devices = jax.device_count()
        rows = np.pad(order, (0, -len(order) % size), constant_values=-1).reshape(-1, size)
        rows = np.pad(rows, ((0, 0), (0, -size % devices)), constant_values=-1)
        return jax.device_put(list(rows.astype(np.int32)), self._by_example)

    def _totals(self, params: Any, images: Array, labels: Array, batch: Array) -> Array:
        """Summed cross-entropy and number of errors."""
        inputs = jax.lax.with_sharding_constraint(images[batch], self._by_example)
        logits: Any = self.network.apply(params, inputs)
        losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels[batch])
        both = jnp.stack([losses, logits.argmax(1) != labels[batch]])
        return jnp.where(batch >= 0, both, 0).sum(1)

    @partial(jax.jit, static_argnums=(0, 5))
    def step(self, state: Any, images: Array, labels: Array, batch: Array, size: int) -> Any:
        def loss(params: Any) -> Array:
            # A short last batch keeps the weight per example, and so takes a shorter step.
            return self._totals(params, images, labels, batch)[0] / size

        updates, optimiser = self.optimiser.update(
            jax.grad(loss)(state["params"]), state["optimiser"]
        )
        return {"params": optax.apply_updates(state["params"], updates), "optimiser": optimiser}

    def epoch(self, state: Any, images: Array, labels: Array, order: np.ndarray, size: int) -> Any:
        """One pass over the examples in `order`, `size` at a time."""
        for batch in self._batches(order, size):
            state = self.step(state, images, labels, batch, size)
        return state

    _compiled_totals = jax.jit(_totals, static_argnums=0)

    def evaluate(self, state: Any, images: Array, labels: Array) -> tuple[float, float]:
        """Mean cross-entropy and share of errors."""
        totals = [
            self._compiled_totals(state["params"], images, labels, batch)
            for batch in self._batches(np.arange(len(images)), _EVALUATION_BATCH)
        ]
        loss, error = np.array(jax.device_get(totals), np.float64).sum(0) / len(images)
        if not np.isfinite(loss):
            raise DivergenceError("The loss is no longer finite. Lower the learning rate.")
        return float(loss), float(error)
