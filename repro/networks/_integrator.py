"""What `train_flow` asks of an integrator of θ' = −∇L(θ)."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from jaxtyping import Array


class Point(NamedTuple):
    """Where a run stands. The position is θ − θ₀, which keeps small moves in float32."""

    position: Array
    gradient: Array
    proposal: Array  # the step that error control would try next
    gradients: Array


class Integrator(Protocol):
    def step(
        self, gradient_at: Callable[[Array], Array], point: Point, curvature: Array, room: Array
    ) -> tuple[Point, Array]:
        """The next point and the time gained: at most `room`, and 0 if the step was rejected."""
