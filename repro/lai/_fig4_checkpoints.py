"""The checkpoints of Figure 4 up to format 3, which Orbax wrote, as a start for `train_sgd`."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from repro import runs
from repro._core.types import Floats, PyTree

if TYPE_CHECKING:
    import optax


class Start(NamedTuple):
    variables: PyTree
    optimiser: "optax.GradientTransformation"  # it begins in the state that the run had reached
    curves: Floats  # loss, training error and test error, (3, epochs so far + 1)


def released(
    folder: Path, variables: PyTree, rule: "optax.GradientTransformation", max_epochs: int
) -> Start:
    """The stored tree is ({"params": variables, "optimiser": state}, curves) at its epoch."""
    import jax

    fresh = {"params": variables, "optimiser": rule.init(variables)}, np.zeros((3, max_epochs + 1))
    epoch, (stored, curves) = runs.Checkpoints(folder).restore(fresh)
    leaves = jax.device_get(jax.tree.leaves(stored["optimiser"]))

    def init(params: PyTree) -> PyTree:
        return jax.tree.unflatten(
            jax.tree.structure(rule.init(params)), map(jax.numpy.asarray, leaves)
        )

    return Start(stored["params"], rule._replace(init=init), np.asarray(curves)[:, : epoch + 1])


def is_released(folder: Path) -> bool:
    return any(each.name.isdigit() for each in folder.glob("*"))
