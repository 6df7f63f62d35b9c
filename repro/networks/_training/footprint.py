"""The memory that a training run takes. Where that decides anything, the compiler is asked."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from repro._core import devices, memory, xla
from repro.networks._training import loop
from repro.networks._training.loop import Schedule, Setup
from repro.networks._training.task import Task

_MARGIN = 4  # the count rests on a trial with few rows, in which a model may go another way


def compiled_loop(setup: Setup, schedule: Schedule, tasks: Task, runs: int) -> jax.stages.Compiled:
    """`loop.advance` for so many runs on one device, from shapes alone."""
    splits = setup.model.plan.splits_batches
    used = devices.in_use(everywhere=True) if splits else devices.in_use()[:1]
    place = NamedSharding(Mesh(np.array(used), ("batch",)), PartitionSpec())
    task = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], jnp.result_type(a)), tasks)
    start = np.uint32(0), jax.eval_shape(setup.model.unplanned().initial, 0), task
    run = jax.eval_shape(partial(loop.begin, setup), start, schedule)
    advance, axis = partial(loop.advance, setup), (runs,) * (runs > 1)
    shapes = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(axis + a.shape, a.dtype, sharding=place), run
    )
    jitted = jax.jit(jax.vmap(advance, (0, None)) if axis else advance, donate_argnums=0)
    return jitted.lower(shapes, schedule).compile(xla.repeatable_options())


def _kept(setup: Setup, schedule: Schedule, tasks: Task) -> int:
    """The elements that a run leaves."""
    sizes, probed = setup.model.sizes, tasks.probe.shape[1]
    curves = len(schedule.times) * (2 + probed * sizes.outputs)
    return (1 + setup.path_length) * sizes.variables + curves


def _at_most(setup: Setup, schedule: Schedule, tasks: Task) -> int:
    """A generous count of elements, as if nothing were fused and no layer went in blocks."""
    model, n = setup.model, tasks.x.shape[1]
    predicted = min(n + tasks.probe.shape[1], model.most_rows_at_once)
    layers = max(2 * setup.method.rows_per_step(n), predicted) * model.sizes.all_layers
    data = sum(leaf[0].size for leaf in jax.tree.leaves(tasks))
    return layers + 20 * model.sizes.parameters + 3 * (_kept(setup, schedule, tasks) + data)


def bytes_per_run(setup: Setup, schedule: Schedule, tasks: Task) -> int:
    """A generous count if by that all runs fit easily, and otherwise the compiler's."""
    runs, itemsize = len(tasks.x), jnp.result_type(float).itemsize
    memory.require(
        f"Keeping {runs:,} trained networks with their records",
        (runs + 2) * _kept(setup, schedule, tasks) * itemsize,
        "Train fewer seeds at a time, or use a narrower network or fewer records.",
    )
    generous = _at_most(setup, schedule, tasks) * itemsize
    if devices.has_room_for(runs, _MARGIN * generous):
        return generous
    return xla.needed_bytes(compiled_loop(setup, schedule, tasks, 1))
