"""What the host does around the loop: seeds, devices, progress and checkpoints."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core import devices, precision, progress
from repro._core.types import Precision, PyTree
from repro.errors import InputError
from repro.networks._pair import Variables
from repro.networks._training import execution, footprint, loop
from repro.networks._training.loop import Outcome, Records, Run, Schedule, Setup
from repro.networks._training.method import Method
from repro.networks._training.objective import Objective
from repro.networks._training.task import Runs, Task

_SECONDS_PER_CALL = 0.25  # so Ctrl-C is answered soon, and the host costs little
_WORK_PER_SAVE = 20  # so checkpoints take a twentieth of the time at most


class Keeper(Protocol):
    """The checkpoints of one run."""

    def resumed(self, run: Run, schedule: Schedule) -> tuple[Run, int]:
        """The run where it was saved, and the gradients taken by then; or else `run` and 0."""

    def save(self, run: Run, schedule: Schedule, gradients: int) -> None: ...


Checkpoints = Callable[[Setup, int, Run], Keeper]  # from a seed, and its run before the first step


def _require_finite_start(setup: Setup, variables: Variables, task: Task) -> None:
    """A NaN before the first step is no fault of the steps."""
    model = setup.model.unplanned()
    model.require_finite("x", np.asarray(jax.jit(model.predict)(variables, task.x)))
    gradient, n = jax.jit(Objective.gradient), len(task.x)
    objective, size = (
        jax.device_put(Objective(task, model, setup.loss)),
        setup.method.rows_per_step(n),
    )
    for start in range(0, n, size):
        if not loop.all_finite(gradient(objective, variables, np.arange(start, start + size) % n)):
            raise InputError(
                f"The gradient of {model.name} is NaN or infinite before the "
                "first step. Look for a root, a norm or a logarithm of 0, or scale the data."
            )


def _paced(schedule: Schedule, spent: int, seconds: float) -> Schedule:
    """With as many gradients to a call as fit its time. Where calls end changes no result."""
    fitting = spent * _SECONDS_PER_CALL / max(seconds, 1e-6)
    return schedule._replace(gradients_per_call=int(np.clip(fitting, 1, min(32 * spent + 1, 1e9))))


def _side_by_side(tasks: Task, each: Sequence[Run]) -> Run:
    rest = jax.device_get([run[1:] for run in each])
    return Run(tasks, *jax.tree.map(lambda *leaves: jnp.stack(leaves), *rest))


def _train_chunk(
    setup: Setup,
    schedule: Schedule,
    checkpoints: Checkpoints | None,
    held: Variables | None,
    given: tuple[np.ndarray, Variables | None, Task],
) -> tuple[Variables, np.ndarray, Array, Records]:
    """The last variables, the gradients taken, the count of records, and the records."""
    (seeds, starts, tasks), (model, _, method, _) = given, setup
    schedule = schedule._replace(times=schedule.times.astype(jnp.result_type(float)))
    if starts is None:
        starts = execution.starts(model, seeds, tasks.x[0, :1], held)
    call = execution.over_runs(model)
    given = seeds, starts, tasks
    if is_alone := model.plan.splits_batches:
        call = partial(execution.call, model)
        given = execution.placed(model, jax.tree.map(itemgetter(0), given))

    def apart(runs: PyTree) -> list[PyTree]:
        if is_alone:
            return [runs]
        on_host = jax.device_get(runs)
        return [jax.tree.map(itemgetter((i, ...)), on_host) for i in range(len(seeds))]

    run, keepers = call(loop.begin, setup, given, schedule), []
    gradients = np.array(run.state.gradients, np.int64)
    if checkpoints:
        fresh = apart(run)
        keepers = list(map(partial(checkpoints, setup), seeds.tolist(), fresh))
        resumed, earlier = zip(
            *(keeper.resumed(own, schedule) for keeper, own in zip(keepers, fresh, strict=True)),
            strict=True,
        )
        if any(earlier):
            run = resumed[0] if is_alone else _side_by_side(run.task, resumed)
            gradients = np.where(earlier, earlier, gradients).reshape(gradients.shape)
        del fresh, resumed

    total, made, due = int(schedule.times.argmax()) + 1, int(np.asarray(run.slot).min()), 0.0
    is_final = np.array(run.ended).ravel()  # the checkpoint of that run
    with progress.bar(method.name, total, initial=made, unit="record") as bar:
        while not np.asarray(run.ended).all():
            start = time.monotonic()
            run = call(loop.advance, setup, run, schedule)
            slot, stuck, spent = jax.device_get((run.slot, run.state.stuck, run.state.gradients))
            gradients += spent
            seconds = np.float64(time.monotonic() - start)
            if is_alone or keepers:  # processes then meet after each call
                seconds = devices.agreed(seconds)
            schedule = _paced(schedule, int(spent.max()), seconds)
            now = schedule.times[np.maximum(slot - 1, 0)]
            if stuck.any():
                which = int(stuck.argmax())
                _require_finite_start(setup, *jax.tree.map(itemgetter(which), (starts, tasks)))
                raise method.failure(run.state, now.flat[which], schedule.times[-1])
            ended = np.array(run.ended).ravel()
            if keepers and (ended.all() or devices.on_all_processes(time.monotonic() >= due)):
                start, each = time.monotonic(), apart(run._replace(task=()))
                for i in np.flatnonzero(~is_final):
                    keepers[i].save(each[i], schedule, int(gradients.flat[i]))
                is_final, due = (
                    ended,
                    time.monotonic() + _WORK_PER_SAVE * (time.monotonic() - start),
                )
            loss = np.take_along_axis(np.asarray(run.records["loss"]), slot[..., None] - 1, -1)
            bar.set_postfix_str(f"time {now.min():.3g}, loss {loss.max():.3g}", refresh=False)
            bar.update(int(slot.min()) - bar.n)
    outcome = run.state.variables, gradients, run.slot, run.records
    return jax.tree.map(lambda a: a[None], jax.device_get(outcome)) if is_alone else outcome


def train(
    runs: Runs,
    loss: str,
    method: Method,
    schedule: Schedule,
    dtype: Precision,
    *,
    variables: Variables | None = None,
    checkpoints: Checkpoints | None = None,
) -> list[Outcome]:
    """Train once for each seed, from `variables` or else from the seed's own initialisation."""
    model, seeds, tasks, held = runs
    starts = None
    if variables is not None:
        starts = jax.tree.map(lambda a: np.broadcast_to(a, (len(seeds), *a.shape)), variables)
    path_length = 0 if schedule.path_rows is None else int(schedule.path_rows[-1]) + 1
    if not (tasks.probe.shape[1] or path_length or checkpoints):
        filler = 0, -len(schedule.times) % 512  # so that one compilation serves many ends
        schedule = schedule._replace(times=np.pad(schedule.times, filler, "edge"))
    with precision.training(dtype):
        model = model.planned(len(seeds), method.rows_per_step(tasks.x.shape[1]))
        setup = Setup(model, loss, method, path_length)
        size = footprint.bytes_per_run(setup, schedule, tasks)
    results = devices.each_run(
        partial(_train_chunk, setup, schedule, checkpoints, held),
        (seeds, starts, tasks),
        size,
        dtype,
        singly=model.plan.splits_batches,
        in_step=checkpoints is not None,
    )
    return [
        Outcome(
            last, int(spent), schedule.times[:count], jax.tree.map(itemgetter(slice(count)), curves)
        )
        for last, spent, count, curves in results
    ]
