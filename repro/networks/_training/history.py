"""What a training run leaves behind."""

import math
from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks, precision, references
from repro._core.types import Floats, PyTree
from repro.networks._adapters import adapt
from repro.networks._model import Model
from repro.networks._pair import Network, Variables
from repro.networks._training import execution
from repro.networks._training.loop import Outcome


@dataclass(frozen=True, repr=False, eq=False)
class History:
    """The curves of a training run, and the trained network: call it on inputs for f, (m, outputs).

    Attributes:
        times: When the records were made: flow time for `train_flow`, epochs for `train_sgd`.
        loss: The training loss at each record.
        label_error: The share of training labels that were wrong at each record.
        probe: f at the probe points, (times, points, outputs).
        params: The last variables, as `variables=` takes them: all of a linen module's collections,
            or the params of a pair of functions.
        path: The variables at every record, if they were asked for.
        gradients: How many gradients were taken. A Hessian-vector product counts as two.

    Example:
        >>> import flax.linen as nn
        >>> from repro.networks import train_sgd
        >>> history = train_sgd(nn.Dense(1), [0.0, 1.0], [1.0, 3.0], epochs=[100], optimiser=0.5)
        >>> history.times, history([2.0]).round(3)
        (array([  0., 100.]), array([[5.]]))
    """

    network: Network
    dimension: int
    params: PyTree
    gradients: int
    times: Floats
    loss: Floats
    label_error: Floats
    probe: Floats
    path: PyTree = None
    input_shape: tuple[int, ...] | None = None  # None means (dimension,)

    @classmethod
    def _of(cls, network: Network, model: Model, outcome: Outcome) -> Self:
        variables, gradients, times, records = outcome
        shape, path = model.input_shape, records["path"]
        records = records | {"path": path and model.pair.as_given(path)}
        return cls(
            model.pair.storable(network),
            math.prod(shape),
            model.pair.as_given(variables),
            gradients,
            times,
            **records,
            input_shape=shape,
        )

    def __repr__(self) -> str:
        return f"<History to time {self.times[-1]:.4g}, loss {self.loss[-1]:.3g}>"

    def __getstate__(self) -> object:
        return references.Pickled(vars(self))

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(references.unwrapped(state))

    def _variables(self) -> tuple[Variables, str]:
        """With the precision of their parameters."""
        variables = adapt(self.network).pair.variables_of(self.params)
        return variables, jax.tree.leaves(variables["params"])[0].dtype.name

    @property
    def model(self) -> Network:
        """The trained network, in the kind and the mode that it was given in.

        A linen module comes back bound to its variables. A pair of functions comes back as a pair
        that starts from the trained params, and that can be called on x.
        """
        (variables, dtype), model = self._variables(), self._model()
        with precision.training(dtype):
            return model.pair.trained(
                self.network, jax.tree.map(jnp.asarray, model.shaped(variables))
            )

    def _model(self) -> Model:
        return Model.of(self.network, self.input_shape or (self.dimension,))

    def __call__(self, x: ArrayLike) -> Floats:
        """f(x) in evaluation mode and in the parameters' precision, as a float64 array."""
        variables, dtype = self._variables()
        with precision.training(dtype):
            model = self._model().planned()
            inputs = model.inputs(checks.examples("x", x, model.input_shape))
            outputs = np.asarray(execution.predict(model, model.shaped(variables), inputs), float)
        model.require_finite("x", outputs)
        return outputs
