"""The second-order Runge–Kutta–Chebyshev method of Sommeijer, Shampine and Verwer (1997).

With s gradients a step is stable up to about s²/(2λ_max), where Euler's s steps cover 2s/λ_max.
diffrax has no stabilised explicit method, and its implicit ones need the Hessian.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core import checks
from repro._core.types import Floats, PyTree
from repro.networks._plan import plan
from repro.networks._training.integrator import Point, first_point

# Far more than the customary 2/13: ReLU's kinks keep exciting the stiff directions.
_DAMPING = 2.0
_STAGES = np.unique(np.r_[np.geomspace(2, 250, 50), np.geomspace(250, 800, 9)].round().astype(int))
_FIRST_ROWS = np.cumsum(_STAGES + 1) - (_STAGES + 1)  # of each count of stages in the table
_CURVATURE_MARGIN = 1.15


@cache
def _tables() -> tuple[Floats, Floats]:
    """For each count of stages, the stability bound and the recurrence, both in float64.

    Stage j adds the increment Δ_j = c₀·(Y_{j−1} − Y₀) + c₁·Δ_{j−1} − h·(c₂·∇L_{j−1} + c₃·∇L₀).
    In increments, rounding the c to float32 does not add up over the stages. c₄ is
    zero but at the middle stage, whose move it stretches to the whole step.
    """
    bounds, table = np.zeros(len(_STAGES)), np.zeros(((_STAGES + 1).sum(), 5))
    for row, s in enumerate(_STAGES.tolist()):
        own = table[_FIRST_ROWS[row] :][: s + 1]
        w0, j = 1 + _DAMPING / s**2, np.arange(s + 1)
        value, angle = np.cosh(j * np.arccosh(w0)), np.arccosh(w0)
        slope = j * np.sinh(j * angle) / np.sinh(angle)
        bend = (j**2 * value - w0 * slope) / (w0**2 - 1)
        w1, b = slope[s] / bend[s], np.pad(bend[2:] / slope[2:] ** 2, (2, 0), mode="edge")
        mu, nu, pull = 2 * w0 * b[2:] / b[1:-1], -b[2:] / b[:-2], 2 * w1 * b[2:] / b[1:-1]
        own[1, 3] = b[1] * w1
        own[2:, :4] = np.stack([mu + nu - 1, -nu, pull, pull * (b * value - 1)[1:-1]], 1)
        elapsed = w1 * b * slope
        middle = np.abs(elapsed[:s] - 0.5).argmin() or 1
        own[middle, 4] = 1 / elapsed[middle]
        bounds[row] = (1 + w0) / w1
    return bounds, table


def _through_stages(
    stage: Callable[[Array, PyTree], PyTree], count: Array, carry: PyTree
) -> PyTree:
    """Stages 1 to `count`. If the plan says so, most run in inner loops of a fixed length."""
    at_once = plan().unrolled_stages

    def several(turn: Array, carry: PyTree) -> PyTree:
        return jax.lax.fori_loop(0, at_once, lambda j, c: stage(1 + turn * at_once + j, c), carry)

    if at_once == 1:
        return jax.lax.fori_loop(1, count + 1, stage, carry)
    turns = count // at_once
    carry = jax.lax.fori_loop(0, turns, several, carry)
    return jax.lax.fori_loop(1 + turns * at_once, count + 1, stage, carry)


@dataclass(frozen=True)
class RKC:
    """Adaptive steps whose estimated error is at most `tolerance` times ‖θ − θ₀‖.

    The estimate is the distance from the straight line through the middle stage, a first-order
    method, so a smooth flow is followed far more closely. The customary estimate, from gradients
    at the step's ends, mistakes ReLU's jumps for large errors. With ReLU, tolerances below
    about 3e-3 buy little: the steps then resolve single kinks, at Euler's cost.

    Args:
        tolerance: The error allowed in one step, relative to the distance travelled.

    Example:
        >>> from repro.networks import RKC
        >>> RKC(0.005)  # for train_flow(…, integrator=…)
        RKC(tolerance=0.005)
    """

    tolerance: float = 1e-2

    def __post_init__(self) -> None:
        object.__setattr__(self, "tolerance", float(checks.positive("tolerance", self.tolerance)))

    def init(self, gradient_at: Callable[[Array], Array], position: Array) -> Point:
        return first_point(gradient_at, position)

    def step(
        self, gradient_at: Callable[[Array], Array], point: Point, curvature: Array, room: Array
    ) -> tuple[Point, Array]:
        bounds, table = (jnp.asarray(a, point.position.dtype) for a in _tables())
        reach = bounds / (_CURVATURE_MARGIN * curvature)
        # Equal steps up to the next record, so that none is a stub.
        length = room / jnp.maximum(
            1, jnp.ceil(room / jnp.minimum(point.proposal, reach[-1]) - 1e-3)
        )
        row = (reach[:-1] < length).sum()
        stages, first = (jnp.asarray(a, jnp.int32)[row] for a in (_STAGES, _FIRST_ROWS))

        def stage(j: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
            (move, increment, gradient, straight), c = carry, table[first + j]
            push = c[2] * gradient + c[3] * point.gradient
            increment = c[0] * move + c[1] * increment - length * push
            move += increment
            return move, increment, gradient_at(point.position + move), straight + c[4] * move

        zero = jnp.zeros_like(point.position)
        start = zero, zero, point.gradient, zero
        move, _, gradient, straight = _through_stages(stage, stages, start)
        position = point.position + move

        estimate = move - straight
        allowed = self.tolerance * jnp.linalg.norm(position) + jnp.finfo(zero.dtype).tiny
        error = jnp.nan_to_num(jnp.linalg.norm(estimate) / allowed, nan=jnp.inf)
        accepted = error <= 1
        return Point(
            jnp.where(accepted, position, point.position),
            jnp.where(accepted, gradient, point.gradient),
            length * jnp.clip(0.8 * error**-0.5, 0.1, 4),
            point.gradients + stages,
        ), jnp.where(accepted, length, 0)
