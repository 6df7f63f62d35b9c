"""Gradient flow as a method of the loop: an integrator, and the curvature that bounds its steps."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from repro._core.types import PyTree
from repro.errors import DivergenceError, InputError, ReproError
from repro.networks import _stepwise as stepwise
from repro.networks._pair import Variables
from repro.networks._training.integrator import Integrator, Point
from repro.networks._training.method import Method, State
from repro.networks._training.objective import Objective

_STIFFEST = 1e9  # curvature × time; RKC would need some 10⁷ gradients for it


class _Own(NamedTuple):
    start: Variables
    point: Point
    direction: Array  # of the largest curvature
    curvature: Array


def _moved(start: Variables, position: Array) -> Variables:
    origin, unravel = ravel_pytree(start["params"])
    return start | {"params": unravel(origin + position)}


@stepwise.compiled()
def _gradient(objective: Objective, start: Variables, position: Array) -> Array:
    return ravel_pytree(objective.gradient(_moved(start, position)))[0]


@stepwise.compiled()
def _power_step(objective: Objective, own: _Own) -> _Own:
    """Toward the Hessian's leading eigenvector, and the size of its eigenvalue."""
    gradient_at = partial(_gradient, objective, own.start)
    image = jax.jvp(gradient_at, (own.point.position,), (own.direction,))[1]
    size = jnp.linalg.norm(image)
    direction = jnp.where(size > 0, image / size, own.direction)
    return own._replace(direction=direction, curvature=jnp.maximum(size, 1e-15))


@stepwise.compiled()
def _variables(objective: Objective, own: _Own) -> Variables:
    """Running statistics have no meaning in continuous time, so they are those of all of x."""
    return objective.model.settled(_moved(own.start, own.point.position), objective.task.x)


@dataclass(frozen=True)
class Flow(Method):
    """Its clock is flow time."""

    integrator: Integrator
    name = "flow"
    descends = True

    def init(self, objective: Objective, variables: Variables, key: Array) -> State:
        position = jnp.zeros(objective.model.sizes.parameters)
        point = self.integrator.init(partial(_gradient, objective, variables), position)
        # Irregular, so that it meets the leading eigenvector whatever the network's symmetries.
        direction = jnp.sin(jnp.arange(len(position), dtype=position.dtype) ** 1.5)
        own = _Own(variables, point, direction, jnp.zeros(()))
        return State.first(variables, own)._replace(gradients=point.gradients)

    def step(self, objective: Objective, state: State, room: Array) -> tuple[State, Array]:
        own = state.own
        gradient_at = partial(_gradient, objective, own.start)
        point, gained = self.integrator.step(gradient_at, own.point, own.curvature, room)
        stalled = (gained == 0) & (point.proposal * own.curvature < 1e-9)
        return state._replace(
            own=own._replace(point=point),
            gradients=state.gradients + point.gradients - own.point.gradients,
            stuck=stalled | ~jnp.isfinite(point.gradient.sum()),
        ), gained

    def at_record(self, objective: Objective, state: State, time: Array, end: Array) -> State:
        iterations = jnp.where(time == 0, jnp.int32(12), 1)  # later ones start warm
        own = jax.lax.fori_loop(
            0, iterations, lambda _, own: _power_step(objective, own), state.own
        )
        too_stiff = (time == 0) & ~(own.curvature * end <= _STIFFEST)
        return State(_variables(objective, own), own, state.gradients + 2 * iterations, too_stiff)

    def trial(self, params: PyTree) -> Array:
        point = self.integrator.init(jnp.sin, jnp.ones(2))
        return self.integrator.step(jnp.sin, point, jnp.ones(()), jnp.full((), 0.01))[0].position

    def failure(self, state: State, time: float, end: float) -> ReproError:
        curvature = np.max(state.own.curvature)
        if time == 0 and not curvature * end <= _STIFFEST:
            return InputError(
                f"The loss has curvature {curvature:.2g}, so flow to t = {end:g} would take too "
                "many steps. Standardise x and y, or lower t."
            )
        return DivergenceError(
            f"Training diverged near t = {time:.3g}. Take shorter steps (Euler's fraction below "
            "2, or RKC), or scale the data to order 1."
        )
