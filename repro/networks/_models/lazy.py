"""The scaling of Chizat, Oyallon and Bach (2019), between a network and its linearisation."""

import math
from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from repro._core import checks
from repro.networks._models.wrapper import Wrapper, Wrapping
from repro.networks._pair import Keys, Options, Pair, Variables, state_of


def _no_move(variables: Variables) -> Variables:
    return jax.tree.map(jnp.zeros_like, variables)


def _is_real(array: Array) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)


def _moves(params: Variables, state: Variables) -> Variables:
    """As collections, whose entries need names."""
    named = params if isinstance(params, dict) else {"move": params}
    return {"params": named} | ({"moved": state} if state else {})


@dataclass(frozen=True)
class Scaling(Wrapping):
    alpha: float

    @property
    def rounding_gain(self) -> float:  # type: ignore[override]
        return self.inner.rounding_gain * (self.alpha if 1 < self.alpha < math.inf else 1)

    def around(self, own: Variables) -> Variables:
        return {"start": own} | _moves(_no_move(own["params"]), _no_move(state_of(own)))

    def inside(self, variables: Variables) -> Variables:
        return variables["start"]

    def _apply(
        self, variables: Variables, x: Array, keys: Keys, training: bool, options: Options
    ) -> tuple[Array, Variables]:
        start, params = variables["start"], variables["params"]
        # Batch statistics depend on the weights, so they have a start and a move too.
        move = {
            **variables.get("moved", {}),
            "params": params if isinstance(start["params"], dict) else params["move"],
        }

        def moved_by(step: Variables) -> tuple[Array, Variables]:
            moved = jax.tree.map(lambda a, d: a + d if _is_real(a) else a, start, step)
            return self.inner.apply(moved, x, keys, training, options)

        if self.alpha == math.inf:
            real = jax.tree.map(lambda d: d if _is_real(d) else jnp.zeros(d.shape), move)
            before, change = jax.jvp(moved_by, (_no_move(real),), (real,))
        else:
            before = self.inner.apply(start, x, keys, training, options)
            after = moved_by(jax.tree.map(lambda d: d / self.alpha if _is_real(d) else d, move))
            change = jax.tree.map(
                lambda a, b: self.alpha * (b - a) if _is_real(a) else a, before, after
            )
        state = jax.tree.map(lambda a, d: d if _is_real(a) else a, before[1], change[1])
        return before[0] + change[0], {"start": start | before[1]} | state_of(_moves(params, state))


class Lazy(Wrapper):
    """f = f₀ + alpha·(module(θ₀ + δ/alpha) − f₀), where f₀ is the module at its start θ₀.

    It has the module's tangent kernel at the start for every alpha, but the weights move alpha
    times less, so the kernel drifts less. The trained "params" are δ, and θ₀ is in the collection
    "start". A seed gives the θ₀ that the module has by itself.

    Args:
        module: Any network that the trainers take.
        alpha: 1 is the module itself, and infinity its linearisation f₀ + ⟨∇f₀, δ⟩. A finite
            alpha multiplies the rounding error, so train with dtype="float64" above about 1,000.

    Example:
        >>> from repro.networks import Lazy, MirroredNetwork, train_flow
        >>> linearised = Lazy(MirroredNetwork(16), float("inf"))
        >>> train_flow(linearised, [0.0, 1.0], [1.0, 3.0], t=[300.0])([0.0, 1.0]).round(2)
        array([[1.],
               [3.]])
    """

    alpha: float

    def __post_init__(self) -> None:
        self.alpha = checks.one_number(
            "alpha", checks.positive("alpha", self.alpha, or_infinite=True)
        )
        super().__post_init__()

    @nn.nowrap
    def _wrapping(self, inner: Pair) -> Wrapping:
        return Scaling(inner, self.alpha)
