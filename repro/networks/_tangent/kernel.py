"""The empirical NTK as a kernel for the solvers."""

import copy
from typing import Self

import numpy as np
from jaxtyping import Array

from repro._core import precision, references
from repro._core.pytree import static
from repro._core.types import PyTree
from repro.errors import InputError
from repro.kernels import Kernel, _Stages
from repro.networks._model import Model
from repro.networks._pair import Network
from repro.networks._tangent.features import Features, features, layout, products
from repro.networks._tangent.given import pair_and_variables, precision_of


class TangentKernel(Kernel):
    """The `empirical_ntk` of a network as a kernel, averaged over the outputs.

    The solvers compute that of a float32 network in float32, where that moves no prediction by more
    than about 10⁻⁴ of the largest |y|.

    Args:
        module: Any network that the trainers take. It may take images.
        variables: What its `init` returns, or a History's `params`. A module that holds its own
            weights needs none.

    Example:
        >>> import flax.linen as nn
        >>> import jax
        >>> import numpy as np
        >>> from repro.networks import TangentKernel
        >>> variables = nn.Dense(3).init(jax.random.key(0), np.ones((1, 1)))
        >>> TangentKernel(nn.Dense(3), variables)([[1.0]], [[2.0], [3.0]])  # ⟨x,x'⟩ + 1
        array([[3., 4.]])
    """

    module: Network = static()
    variables: PyTree = None
    _is_rounded: bool = static(default=False)  # to float32, whatever the points' precision

    def __post_init__(self) -> None:
        pair, variables = pair_and_variables(self.module, self.variables)
        vars(self).update(module=pair, variables=variables)

    def __getstate__(self) -> dict[str, object]:
        return references.Pickled(vars(self))  # type: ignore[return-value]

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(references.unwrapped(state))

    def __repr__(self) -> str:
        return (
            f"<TangentKernel of {getattr(self.module, 'name', None) or type(self.module).__name__}>"
        )

    def has_units(self) -> bool:
        return True

    def _at_the_start(self) -> Kernel:
        raise InputError(
            "A TangentKernel belongs to one start, so there is no variance over starts. Use "
            "networks.limit_of(model)."
        )

    def takes_images(self) -> bool:
        return True

    def most_rows(self, shape: tuple[int, ...]) -> int:
        return layout(Model.of(self.module, shape)).rows

    def work_per_row(self, shape: tuple[int, ...]) -> int:
        model = Model.of(self.module, shape)
        return layout(model).elements + model.sizes.parameters

    def _rounded(self, wanted: bool) -> Self:
        vars(own := copy.copy(self))["_is_rounded"] = (
            wanted and precision_of(self.variables) == "float32"
        )
        return own

    def _stages(self, shape: tuple[int, ...], *, is_averaged: bool = True) -> _Stages:
        model = Model.of(self.module, shape)
        variables, outputs = model.shaped(self.variables), model.sizes.outputs
        variables = precision.cast(variables, np.float32) if self._is_rounded else variables

        def of_rows(x: Array) -> Features:
            rows = x.reshape(len(x), *shape)
            rounded = rows.astype(np.float32) if self._is_rounded else rows
            return features(
                model, variables, rows.astype(np.int32) if model.takes_integers else rounded
            )

        def of_pairs(first: Features, second: Features) -> Array:
            values = products(first, second, is_averaged or outputs == 1)
            return values / outputs if is_averaged and outputs > 1 else values

        return _Stages(of_rows, of_pairs)

    def evaluate(self, x1: Array, x2: Array) -> Array:
        of_rows, of_pairs, _ = self._stages(x1.shape[1:])
        first = of_rows(x1)
        return of_pairs(first, first if x2 is x1 else of_rows(x2)).astype(x1.dtype)
