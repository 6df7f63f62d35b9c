"""Any module, made to start at 0."""

import flax.linen as nn
from jaxtyping import Array

from repro.networks._models.base import Wrapper


class Mirrored(Wrapper):
    """f = (f₁ − f₂)/√2 for two copies of a module that start equal, and are trained apart.

    So f starts at 0, as the theory of both papers assumes, and has the module's tangent kernel.
    The copies' variables are under "first" and "second" in each collection.

    Args:
        module: Any linen module with the output (n,) or (n, outputs).

    Example:
        >>> from repro.networks import train_flow
        >>> train_flow(Mirrored(nn.Dense(1)), [1.0], [2.0], t=[0.0]).loss  # ½·2²
        array([2.], dtype=float32)
    """

    @nn.compact
    def __call__(self, x: Array, **options: object) -> Array:
        return (self._copy("first", x, options) - self._copy("second", x, options)) / 2**0.5
