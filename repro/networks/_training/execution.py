"""Compiles and calls the pieces of a run, as its plan has it."""

from collections.abc import Callable, Hashable
from functools import cache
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


def _alone(function: Callable[..., T], setup: Hashable, *arguments: PyTree) -> T:
    return function(setup, *arguments)


@cache
def _compiled(caller: Callable, on_one_core: bool = False, in_place: bool = False) -> Callable:
    compiled = xla.on_one_core if on_one_core else xla.repeatable
    return compiled(caller, static_argnums=(0, 1), donate_argnums=(2,) * in_place)


def starts(
    model: Model, seeds: np.ndarray, example: ArrayLike, held: Variables | None
) -> Variables:
    """The first variables for each seed."""
    return _compiled(devices.over_runs)(Model.initial, model.unplanned(), seeds, example, held)


def of_runs(model: Model, *, is_alone: bool, in_place: bool = False) -> Callable[..., PyTree]:
    """`devices.over_runs` as it is compiled, or the same for one run without its axis.

    `in_place` uses up the runs, and spares a copy of them.
    """
    if model.plan.is_stepwise:
        return stepwise.call
    is_one = model.plan.keeps_to_one_core
    return _compiled(_alone if is_alone else devices.over_runs, is_one, in_place)


def predict(model: Model, variables: Variables, x: np.ndarray) -> jax.Array:
    return call(model, Model.predict, model, *placed(model, (variables, x)))


def call(model: Model, function: Callable[..., T], setup: Hashable, *arguments: PyTree) -> T:
    """`function(setup, *arguments)`, for one run."""
    run = stepwise.call if model.plan.is_stepwise else _compiled(_alone)
    return run(function, setup, *arguments)


def placed(model: Model, tree: PyTree) -> PyTree:
    return stepwise.on_every_device(tree) if model.plan.splits_batches else tree
