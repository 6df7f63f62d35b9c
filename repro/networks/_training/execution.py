"""How a network is run on the devices at hand. No other file decides that."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import jax
import numpy as np
from jax.typing import ArrayLike

from repro._core import compiler, cores, devices
from repro._core.types import PyTree
from repro.networks import _modes
from repro.networks._training import stepwise
from repro.networks._training.model import Model, Variables

T = TypeVar("T")

_over_runs, _over_small_runs, _over_runs_with_barriers, _over_brief_runs = (
    jax.jit(devices.over_runs, static_argnums=(0, 1), compiler_options=options)
    for options in ({}, compiler.FOR_TILES, compiler.KEEPING_BARRIERS, compiler.HASTILY)
)
_brief_prediction = jax.jit(Model.predict, static_argnums=0, compiler_options=compiler.HASTILY)


def planned(model: Model, runs: int = 1, rows_per_step: int = 1) -> Model:
    """The model with the choices that suit the device, for so many runs.

    On a CPU, convolutions go step by step, and layers are evaluated in blocks that stay in cache.
    Runs go side by side, but one run of a convolutional network splits its batches among the
    devices. A stepwise run cannot go beside another, so it always does. With a run for each core,
    large steps keep to one core. Smaller ones share their compiled code with a single run.
    """
    is_cpu = devices.is_cpu()
    is_stepwise = model.convolves and is_cpu
    has_several = len(devices.in_use(everywhere=True)) > 1
    is_large = rows_per_step * model.work_per_row >= 2**24
    return replace(
        model,
        is_stepwise=is_stepwise,
        splits_batches=is_stepwise or (model.convolves and runs == 1 and has_several),
        has_one_core=is_cpu and not is_stepwise and is_large and runs >= len(cores.usable()),
        block_numbers=2**21 if is_stepwise else 2**17 if is_cpu else 2**25,
    )


def starts(model: Model, seeds: np.ndarray, example: ArrayLike, runs: int) -> Variables:
    """The first variables for a chunk of seeds, out of so many runs.

    Random numbers compile slowly. Piece by piece, all layers and networks share the code for a
    shape, but each seed takes some milliseconds.
    """
    if devices.is_cpu() and len(seeds) == 1 and runs <= 64:
        return jax.tree.map(lambda a: a[None], model.initial_in_pieces(seeds[0], example))
    return _over_runs(Model.initial, model, seeds, example)


def over_runs(model: Model, rows_per_step: int, *, once: bool = False) -> Callable[..., PyTree]:
    """`devices.over_runs`, compiled. On a CPU, only a long step is shared, and among idle cores."""
    if once and _is_brief(model, rows_per_step):
        return _over_brief_runs
    is_small = rows_per_step * model.widest_layer <= 2**21 and model.parameters <= 2**19
    if not (model.has_one_core or (is_small and devices.is_cpu())):
        return _over_runs
    # Another module may have a barrier, such as that of `nn.remat`, in a tiny loop of its own.
    is_ours = all(hasattr(m, "_keeps_barriers") for m in _modes.with_wrapped(model.network))
    is_tiny = max(model.parameters, rows_per_step) < 256
    return _over_runs_with_barriers if is_ours and not is_tiny else _over_small_runs


def _is_brief(model: Model, rows: int) -> bool:
    """Whether a CPU passes over these rows in milliseconds, even in code that is not optimised."""
    return devices.is_cpu() and model.fixed_work <= 2**25 and rows * model.work_per_row <= 2**19


@partial(jax.jit, static_argnums=(0, 1))
def _compiled(function: Callable[..., T], setup: Hashable, *arguments: PyTree) -> T:
    return function(setup, *arguments)


def predict(model: Model, variables: Variables, x: np.ndarray) -> jax.Array:
    if not model.is_stepwise and _is_brief(model, len(x)):
        return _brief_prediction(model, variables, x)
    return call(model, Model.predict, model, *placed(model, (variables, x)))


def call(model: Model, function: Callable[..., T], setup: Hashable, *arguments: PyTree) -> T:
    """`function(setup, *arguments)`, for one run."""
    return (stepwise.call if model.is_stepwise else _compiled)(function, setup, *arguments)


def placed(model: Model, tree: PyTree) -> PyTree:
    return stepwise.on_every_device(tree) if model.splits_batches else tree
