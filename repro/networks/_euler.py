"""Euler's method, which is full-batch gradient descent."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import optax
from jaxtyping import Array

from repro import _checks
from repro.networks._integrator import Point


@dataclass(frozen=True)
class Euler:
    """Steps of `fraction`/λ_max, for the measured curvature λ_max. From 2 on they diverge."""

    fraction: float = 1.0

    def __post_init__(self) -> None:
        _checks.positive("fraction", self.fraction)

    def step(
        self, gradient_at: Callable[[Array], Array], point: Point, curvature: Array, room: Array
    ) -> tuple[Point, Array]:
        length = jnp.minimum(self.fraction / curvature, room)
        descent = optax.sgd(length)
        update, _ = descent.update(point.gradient, descent.init(point.position))
        position = jnp.asarray(optax.apply_updates(point.position, update))
        return Point(position, gradient_at(position), length, point.gradients + 1), length
