"""SGD on reshuffled batches, with any Optax optimiser, as a method of the loop."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from repro.errors import DivergenceError, ReproError
from repro.networks._training import stepwise
from repro.networks._training.method import Method, State
from repro.networks._training.model import Variables
from repro.networks._training.objective import Objective

_EXAMPLES_PER_CALL = 20_000


class Own(NamedTuple):
    key: Array
    epochs: Array
    optimiser: optax.OptState


@dataclass(frozen=True)
class SGD(Method):
    """Its clock counts epochs, and a step is one epoch.

    Epoch e is shuffled by the key `fold_in(key(seed), e)`, and its batch i has the dropout key
    `fold_in` of that and i. So neither depends on where a run was interrupted.
    """

    optimiser: optax.GradientTransformation
    batch_size: int
    name = "SGD"

    @property
    def gradients_per_call(self) -> int:
        return max(1, _EXAMPLES_PER_CALL // self.batch_size)

    def rows_per_step(self, n: int) -> int:
        return min(n, self.batch_size)

    @stepwise.compiled(0)
    def init(self, objective: Objective, variables: Variables, key: Array) -> State:
        optimiser = self.optimiser.init({"params": variables["params"]})
        return State.first(variables, Own(key, jnp.int32(0), optimiser))

    @stepwise.compiled(0, 2)
    def shuffled(self, own: Own, n: int) -> Array:
        return jax.random.permutation(jax.random.fold_in(own.key, own.epochs), n)

    def gradient(
        self, objective: Objective, variables: Variables, rows: Array, key: Array | None
    ) -> tuple[Variables, Variables]:
        return objective.gradient(variables, rows, key)

    @stepwise.compiled(0)
    def _update(
        self, objective: Objective, own: Own, carry: tuple[Variables, optax.OptState],
        batch: tuple[Array, Array],
    ) -> tuple[tuple[Variables, optax.OptState], None]:  # fmt: skip
        (variables, optimiser), (index, rows), key = carry, batch, None
        if objective.model.is_random:
            key = jax.random.fold_in(jax.random.fold_in(own.key, own.epochs), index)
        weights = {"params": variables["params"]}
        gradient, variables = self.gradient(objective, variables, rows, key)
        updates, optimiser = self.optimiser.update(gradient, optimiser, weights)
        return (variables | optax.apply_updates(weights, updates), optimiser), None  # type: ignore[operator]

    def step(self, objective: Objective, state: State, room: Array) -> tuple[State, Array]:
        own, n = state.own._replace(epochs=state.own.epochs + 1), len(objective.task.x)
        size, order = self.rows_per_step(n), self.shuffled(own, n)
        whole, update = n // size, partial(self._update, objective, own._replace(optimiser=None))
        batches = jnp.arange(whole), order[: whole * size].reshape(whole, size)
        carry = stepwise.scan(update, (state.variables, own.optimiser), batches)[0]
        if n % size:
            carry = update(carry, (jnp.asarray(whole, int), order[whole * size :]))[0]
        gradients = state.gradients + -(-n // size)
        return State(carry[0], own._replace(optimiser=carry[1]), gradients, state.stuck), jnp.ones(
            ()
        )

    def failure(self, state: State, time: float, end: float) -> ReproError:
        return DivergenceError(
            f"SGD diverged within {jnp.max(state.own.epochs)} epochs. Lower the learning rate, or "
            "scale the data to order 1."
        )
