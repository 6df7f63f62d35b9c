"""How a network is run on the devices at hand. No other file decides that."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import jax

from repro._core import devices
from repro._core.types import PyTree
from repro.networks._training import stepwise
from repro.networks._training.model import Model

T = TypeVar("T")


def planned(model: Model, runs: int = 1) -> Model:
    """The model with the choices that suit the device, for so many runs.

    On a CPU, convolutions go step by step, and layers are evaluated in blocks that stay in cache.
    Runs go side by side, but one run of a convolutional network splits its batches among the
    devices. A stepwise run cannot go beside another, so it always does.
    """
    is_cpu = devices.is_cpu()
    is_stepwise = model.convolves and is_cpu
    has_several = len(devices.in_use(everywhere=True)) > 1
    return replace(
        model,
        is_stepwise=is_stepwise,
        splits_batches=is_stepwise or (model.convolves and runs == 1 and has_several),
        block_numbers=2**21 if is_stepwise else 2**17 if is_cpu else 2**25,
    )


def over_runs(model: Model, rows_per_step: int) -> Callable[..., PyTree]:
    """`devices.over_runs`, compiled for one core if a step is too short to share."""
    is_small = rows_per_step * model.widest_layer <= 2**21 and model.parameters <= 2**19
    return (
        devices.over_runs_on_a_cpu(on_one_core=is_small) if devices.is_cpu() else devices.over_runs
    )


@partial(jax.jit, static_argnums=(0, 1))
def _compiled(function: Callable[..., T], setup: Hashable, *arguments: PyTree) -> T:
    return function(setup, *arguments)


def call(model: Model, function: Callable[..., T], setup: Hashable, *arguments: PyTree) -> T:
    """`function(setup, *arguments)`, for one run."""
    return (stepwise.call if model.is_stepwise else _compiled)(function, setup, *arguments)


def placed(model: Model, tree: PyTree) -> PyTree:
    return stepwise.on_every_device(tree) if model.splits_batches else tree
