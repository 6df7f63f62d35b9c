"""Compiles and calls the pieces of a run, as its plan has it."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar

import jax
import numpy as np
from jax.typing import ArrayLike

from repro._core import devices, xla
from repro._core.types import PyTree
from repro.networks import _stepwise as stepwise
from repro.networks._model import Model
from repro.networks._pair import Variables

T = TypeVar("T")

_over_runs = xla.repeatable(devices.over_runs, static_argnums=(0, 1))
_over_runs_on_one_core = xla.on_one_core(devices.over_runs, static_argnums=(0, 1))


def starts(
    model: Model, seeds: np.ndarray, example: ArrayLike, held: Variables | None
) -> Variables:
    """The first variables for each seed."""
    return _over_runs(Model.initial, model.unplanned(), seeds, example, held)


def over_runs(model: Model) -> Callable[..., PyTree]:
    """`devices.over_runs`, compiled."""
    return _over_runs_on_one_core if model.plan.keeps_to_one_core else _over_runs


@partial(xla.repeatable, static_argnums=(0, 1))
def _compiled(function: Callable[..., T], setup: Hashable, *arguments: PyTree) -> T:
    return function(setup, *arguments)


def predict(model: Model, variables: Variables, x: np.ndarray) -> jax.Array:
    return call(model, Model.predict, model, *placed(model, (variables, x)))


def call(model: Model, function: Callable[..., T], setup: Hashable, *arguments: PyTree) -> T:
    """`function(setup, *arguments)`, for one run."""
    return (stepwise.call if model.plan.is_stepwise else _compiled)(function, setup, *arguments)


def placed(model: Model, tree: PyTree) -> PyTree:
    return stepwise.on_every_device(tree) if model.plan.splits_batches else tree
