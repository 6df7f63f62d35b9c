"""What the host does around the loop: seeds, devices, progress and checkpoints."""

import time
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core import devices, precision, progress
from repro._core.types import Precision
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


def _apart(runs: Run) -> list[Run]:
    if np.ndim(runs.slot) == 0:
        return [runs]
    on_host = jax.device_get(runs)
    return [jax.tree.map(itemgetter((i, ...)), on_host) for i in range(len(runs.slot))]


class _Keepers:
    """The checkpoints of one run, or of several side by side."""

    def __init__(self, of_run: Callable[[int, Run], Keeper], seeds: np.ndarray, runs: Run) -> None:
        self._each = list(map(of_run, seeds.tolist(), _apart(runs)))
        self._is_final, self._due = np.zeros(len(seeds), bool), 0.0

    def resumed(self, runs: Run, schedule: Schedule) -> tuple[Run, np.ndarray]:
        own = zip(self._each, _apart(runs._replace(task=())), strict=True)  # type: ignore[arg-type]
        each, gradients = zip(*(keeper.resumed(run, schedule) for keeper, run in own), strict=True)
        self._is_final = np.array([run.ended for run in each])
        if np.ndim(runs.slot):
            each = (jax.tree.map(lambda *leaves: jnp.stack(leaves), *each),)
        return each[0]._replace(task=runs.task), np.reshape(gradients, np.shape(runs.slot))

    def save_if_due(self, runs: Run, schedule: Schedule, gradients: np.ndarray) -> None:
        ended, start = np.array(runs.ended).ravel(), time.monotonic()
        if ended.all() or devices.on_all_processes(start >= self._due):
            each = _apart(runs._replace(task=()))  # type: ignore[arg-type]
            for i in np.flatnonzero(~self._is_final):
                self._each[i].save(each[i], schedule, int(gradients.flat[i]))
            self._is_final = ended
            self._due = start + (1 + _WORK_PER_SAVE) * (time.monotonic() - start)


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
    given = seeds, starts, tasks
    if is_alone := len(seeds) == 1:  # with an axis of runs, a CPU would copy them in each call
        given = execution.placed(model, jax.tree.map(itemgetter(0), given))
    call, in_place = (
        execution.of_runs(model, is_alone=is_alone, in_place=p) for p in (False, True)
    )
    run, keepers = call(loop.begin, setup, given, schedule), None
    gradients = np.array(run.state.gradients, np.int64)
    if checkpoints:
        keepers = _Keepers(partial(checkpoints, setup), seeds, run)
        run, earlier = keepers.resumed(run, schedule)
        gradients = np.where(earlier, earlier, gradients)

    total, made = int(schedule.times.argmax()) + 1, int(np.asarray(run.slot).min())
    with progress.bar(method.name, total, initial=made, unit="record") as bar:
        while not np.asarray(run.ended).all():
            start = time.monotonic()
            run = in_place(loop.advance, setup, run, schedule)
            slot, stuck, spent = jax.device_get((run.slot, run.state.stuck, run.state.gradients))
            gradients += spent
            seconds = np.float64(time.monotonic() - start)
            if model.plan.splits_batches or keepers:  # processes then meet after each call
                seconds = devices.agreed(seconds)
            schedule = _paced(schedule, int(spent.max()), seconds)
            now = schedule.times[np.maximum(slot - 1, 0)]
            if stuck.any():
                which = int(stuck.argmax())
                _require_finite_start(setup, *jax.tree.map(itemgetter(which), (starts, tasks)))
                raise method.failure(run.state, now.flat[which], schedule.times[-1])
            if keepers:
                keepers.save_if_due(run, schedule, gradients)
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
