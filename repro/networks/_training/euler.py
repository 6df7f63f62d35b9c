"""Euler's method, which is full-batch gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import optax
from jaxtyping import Array

from repro._core import checks
from repro.networks._training.integrator import Point, first_point


@dataclass(frozen=True)
class Euler:
    """θ ← θ − h·∇L(θ), with h = fraction/λ_max for the measured curvature λ_max.

    Args:
        fraction: The length of a step. From 2 on the steps diverge.

    Example:
        >>> from repro.networks import Euler
        >>> Euler(1.8)  # for train_flow(…, integrator=…)
        Euler(fraction=1.8)
    """

    fraction: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "fraction", float(checks.positive("fraction", self.fraction)))

    def init(self, gradient_at: Callable[[Array], Array], position: Array) -> Point:
        return first_point(gradient_at, position)

    def step(
        self, gradient_at: Callable[[Array], Array], point: Point, curvature: Array, room: Array
    ) -> tuple[Point, Array]:
        length = jnp.minimum(self.fraction / curvature, room)
        descent = optax.sgd(length)
        update, _ = descent.update(point.gradient, descent.init(point.position))
        position = jnp.asarray(optax.apply_updates(point.position, update))
        return Point(position, gradient_at(position), length, point.gradients + 1), length
