"""Any module, made to start at 0."""

from dataclasses import dataclass

import flax.linen as nn
from jaxtyping import Array

from repro.networks._models.base import StartsAtZero
from repro.networks._models.wrapper import Wrapper, Wrapping, under
from repro.networks._pair import Keys, Options, Pair, Variables


def _both(first: Variables, second: Variables) -> Variables:
    return {kind: {"first": first[kind], "second": second[kind]} for kind in first}


@dataclass(frozen=True)
class Mirroring(Wrapping):
    def around(self, own: Variables) -> Variables:
        return _both(own, own)

    def inside(self, variables: Variables) -> Variables:
        return under("first", variables)

    def _apply(
        self, variables: Variables, x: Array, keys: Keys, training: bool, options: Options
    ) -> tuple[Array, Variables]:
        first, second = (
            self.inner.apply(under(name, variables), x, keys, training, options)
            for name in ("first", "second")
        )
        return (first[0] - second[0]) / 2**0.5, _both(first[1], second[1])


class Mirrored(StartsAtZero, Wrapper):
    """f = (f₁ − f₂)/√2 for two copies of a module that start equal, and are trained apart.

    So f starts at 0, as the theory of both papers assumes, and has the module's tangent kernel.
    The copies' variables are under "first" and "second" in each collection.

    Args:
        module: Any network that the trainers take.

    Example:
        >>> import flax.linen as nn
        >>> from repro.networks import Mirrored, train_flow
        >>> train_flow(Mirrored(nn.Dense(1)), [1.0], [2.0], t=[0.0]).loss  # ½·2²
        array([2.], dtype=float32)
    """

    @nn.nowrap
    def _wrapping(self, inner: Pair) -> Wrapping:
        return Mirroring(inner)
