"""What a training run leaves behind."""

import math
from dataclasses import dataclass
from typing import Self

import flax.linen as nn
import jax
import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks, precision
from repro._core.types import Floats
from repro.networks._training import execution
from repro.networks._training.loop import Outcome
from repro.networks._training.model import Model, Variables


@dataclass(frozen=True, repr=False, eq=False)
class History:
    """The curves of a training run, and the trained network: call it on inputs for f, (m, outputs).

    Attributes:
        times: When the records were made: flow time for `train_flow`, epochs for `train_sgd`.
        loss: The training loss at each record.
        label_error: The share of training labels that were wrong at each record.
        probe: f at the probe points, (times, points, outputs).
        params: The last variables, with all of Flax's collections, as `network.apply` takes them.
        path: The variables at every record, if they were asked for.
        gradients: How many gradients were taken. A Hessian-vector product counts as two.

    Example:
        >>> from repro.networks import train_sgd
        >>> history = train_sgd(nn.Dense(1), [0.0, 1.0], [1.0, 3.0], epochs=[100], optimiser=0.5)
        >>> history.times, history([2.0]).round(3)
        (array([  0., 100.]), array([[5.]]))
    """

    network: nn.Module
    dimension: int
    params: Variables
    gradients: int
    times: Floats
    loss: Floats
    label_error: Floats
    probe: Floats
    path: Variables | None = None
    input_shape: tuple[int, ...] | None = None  # None means (dimension,)

    @classmethod
    def _of(cls, model: Model, outcome: Outcome) -> Self:
        variables, gradients, times, records = outcome
        shape = model.input_shape
        return cls(
            model.network,
            math.prod(shape),
            variables,
            gradients,
            times,
            **records,
            input_shape=shape,
        )

    def __repr__(self) -> str:
        return f"<History to time {self.times[-1]:.4g}, loss {self.loss[-1]:.3g}>"

    def __call__(self, x: ArrayLike) -> Floats:
        """f(x) in evaluation mode and in the parameters' precision, as a float64 array."""
        shape = self.input_shape or (self.dimension,)
        inputs = checks.examples("x", x, shape)
        with precision.training(jax.tree.leaves(self.params["params"])[0].dtype.name):
            model = execution.planned(Model.of(self.network, shape))
            outputs = np.asarray(execution.predict(model, self.params, model.inputs(inputs)), float)
        model.require_finite("x", outputs)
        return outputs
