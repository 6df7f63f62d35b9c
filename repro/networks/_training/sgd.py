"""SGD on reshuffled batches, with any Optax optimiser, as a method of the loop."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from repro._core.types import PyTree
from repro.errors import DivergenceError, ReproError
from repro.networks import _stepwise as stepwise
from repro.networks._pair import Variables
from repro.networks._training import optimiser
from repro.networks._training.method import Method, State
from repro.networks._training.objective import Objective


class Own(NamedTuple):
    key: Array
    epochs: Array
    optimiser: optax.OptState
    iterate: PyTree = None  # the parameters that the rule moves, if it is evaluated at others


@dataclass(frozen=True)
class SGD(Method):
    """Its clock counts epochs, and a step is one epoch.

    Epoch e is shuffled by the key `fold_in(key(seed), e)`, and its batch i has the dropout key
    `fold_in` of that and i. So neither depends on where a run was interrupted.
    """

    optimiser: optax.GradientTransformation
    batch_size: int
    name = "SGD"

    def rows_per_step(self, n: int) -> int:
        return min(n, self.batch_size)

    @stepwise.compiled(0)
    def init(self, objective: Objective, variables: Variables, key: Array) -> State:
        state = self.optimiser.init(params := variables["params"])
        iterate = params if optimiser.is_evaluated_elsewhere(state) else None
        return State.first(variables, Own(key, jnp.int32(0), state, iterate))

    @stepwise.compiled(0)
    def _shuffled(self, objective: Objective, own: Own) -> Array:
        return jax.random.permutation(
            jax.random.fold_in(own.key, own.epochs), len(objective.task.x)
        )

    @stepwise.compiled(0)
    def _update(
        self,
        objective: Objective,
        own: Own,
        carry: tuple[Variables, optax.OptState],
        batch: tuple[Array, Array],
    ) -> tuple[tuple[Variables, optax.OptState], None]:
        (variables, state), (index, rows), key = carry, batch, None
        if objective.model.is_random:
            key = jax.random.fold_in(jax.random.fold_in(own.key, own.epochs), index)

        def loss(params: PyTree) -> tuple[Array, Variables]:
            return objective(variables | {"params": params}, rows, key)

        (value, updated), gradient = jax.value_and_grad(loss, has_aux=True)(variables["params"])
        params, state = optimiser.stepped(
            self.optimiser, state, variables["params"], value, gradient, lambda p: loss(p)[0]
        )
        return (updated | {"params": params}, state), None

    def step(self, objective: Objective, state: State, room: Array) -> tuple[State, Array]:
        own, n = state.own._replace(epochs=state.own.epochs + 1), len(objective.task.x)
        size, clock = self.rows_per_step(n), Own(own.key, own.epochs, None)
        order, update = self._shuffled(objective, clock), partial(self._update, objective, clock)
        # One row has no statistics, so it joins the batch before it.
        whole = n // size - (n % size == 1 and objective.model.normalises_batches)
        variables = state.variables | ({} if own.iterate is None else {"params": own.iterate})
        batches = jnp.arange(whole), order[: whole * size].reshape(whole, size)
        carry = variables, own.optimiser
        if whole:
            carry = stepwise.scan(update, carry, batches)[0]
        if n % size:
            carry = update(carry, (jnp.asarray(whole, int), order[whole * size :]))[0]
        variables, own = carry[0], own._replace(optimiser=carry[1])
        if own.iterate is not None:
            own = own._replace(iterate=variables["params"])
            variables = variables | {"params": optimiser.evaluated(own.optimiser, own.iterate)}
        gradients = state.gradients + whole + (n % size > 0)
        return State(variables, own, gradients, state.stuck), jnp.ones(())

    @property
    def signature(self) -> str:
        return f"SGD({self.batch_size})"

    def trial(self, params: PyTree) -> Array:
        def step(carry: tuple[PyTree, optax.OptState], scale: Array) -> tuple[tuple, Array]:
            def loss(at: PyTree) -> Array:
                return scale * optax.tree.sum(jax.tree.map(jnp.arcsinh, at))

            at, state = carry
            value, gradient = jax.value_and_grad(loss)(at)
            at, state = optimiser.stepped(self.optimiser, state, at, value, gradient, loss)
            return (at, state), loss(optimiser.evaluated(state, at))

        # Large gradients show clipping, and small ones an epsilon.
        scales = jnp.array([128, 1, 1 / 128])
        return jax.lax.scan(step, (params, self.optimiser.init(params)), scales)[1]

    def failure(self, state: State, time: float, end: float) -> ReproError:
        return DivergenceError(
            f"SGD diverged within {jnp.max(state.own.epochs)} epochs. Lower the learning rate, or "
            "scale the data to order 1. If the network can give NaN, as a root can, mend that."
        )
