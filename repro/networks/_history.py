"""What a training run leaves behind."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from numpy.typing import ArrayLike

from repro import _checks, _precision
from repro._checks import Floats
from repro.networks._task import predict

_predict = partial(jax.jit, static_argnums=0)(predict)


def evaluate(network: nn.Module, params: Any, x: Floats) -> Floats:
    """f(x) in the parameters' precision, as a float64 array (m, outputs)."""
    with _precision.training(jax.tree.leaves(params)[0].dtype.name):
        return np.asarray(_predict(network, params, x), dtype=np.float64)


@dataclass(frozen=True, repr=False)
class History:
    """Curves over `times`, and the trained network: call it on points for f, (m, outputs).

    `times` is flow time for `train_flow` and epochs for `train_sgd`. `probe` holds f at the
    probe points, (times, points, outputs). `params` are the last parameters, and `path` has
    those of every record if they were asked for. `gradients` counts the gradients taken, a
    Hessian-vector product as two.
    """

    network: nn.Module
    dimension: int
    params: Any
    gradients: int
    times: Floats
    loss: Floats
    label_error: Floats
    probe: Floats
    path: Any = None

    def __repr__(self) -> str:
        return f"<History to time {self.times[-1]:.4g}, loss {self.loss[-1]:.3g}>"

    def __call__(self, x: ArrayLike) -> Floats:
        return evaluate(self.network, self.params, _checks.points("x", x, self.dimension))
