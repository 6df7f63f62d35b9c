"""The one training loop. It owns records, stopping, divergence, progress, seeds, devices and
checkpoints, and leaves the steps to a method.
"""

import time
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core import devices, memory, precision, progress
from repro._core.types import Floats, Precision, PyTree
from repro.errors import InputError
from repro.networks import _stepwise as stepwise
from repro.networks._model import Model
from repro.networks._pair import Variables
from repro.networks._training import execution
from repro.networks._training.method import Method, State
from repro.networks._training.objective import Objective
from repro.networks._training.task import Runs, Task

_WORK_PER_SAVE = 20  # so checkpoints take a twentieth of the time at most
Records = dict[str, PyTree]  # each curve has the times on its first axis


class Setup(NamedTuple):
    """What is fixed at compilation."""

    model: Model
    loss: str
    method: Method
    path_length: int = 0


class Schedule(NamedTuple):
    """The times of the records, from 0 on, and when to end before the last.

    If the given limits are first met at the time t, the run ends at overshoot·t.
    """

    times: Floats
    until_loss: float | None = None  # as a share of the first loss
    until_label_error: float | None = None
    overshoot: float = 1.0
    # To keep the variables too: their row at each record. A later record overwrites an earlier one.
    path_rows: np.ndarray | None = None


class Outcome(NamedTuple):
    variables: Variables
    gradients: int
    times: Floats
    records: Records


class Run(NamedTuple):
    task: Task
    state: State
    records: Records
    slot: Array  # of the next record
    left: Array  # time to that record
    ended: Array


class Keeper(Protocol):
    """The checkpoints of one run."""

    def resumed(self, run: Run, schedule: Schedule) -> tuple[Run, int]:
        """The run where it was saved, and the gradients taken by then; or else `run` and 0."""

    def save(self, run: Run, schedule: Schedule, gradients: int) -> None: ...


Checkpoints = Callable[[Setup, int, Run], Keeper]  # from a seed, and its run before the first step


@stepwise.compiled(0)
def _empty_records(setup: Setup, task: Task, variables: Variables, times: Array) -> Records:
    def zeros(length: int, shapes: PyTree) -> PyTree:
        return jax.tree.map(lambda a: jnp.zeros((length, *a.shape), a.dtype), shapes)

    curves = jax.eval_shape(Objective(task, setup.model, setup.loss).record, variables)
    path = zeros(setup.path_length, variables) if setup.path_length else None
    return zeros(len(times), curves) | {"path": path}


def _begin(setup: Setup, given: tuple[Array, Variables, Task], schedule: Schedule) -> Run:
    seed, variables, task = given
    objective = Objective(task, setup.model, setup.loss)
    state = setup.method.init(objective, variables, jax.random.key(seed))
    records = _empty_records(setup, task, variables, jnp.asarray(schedule.times))
    return Run(task, state, records, jnp.int32(0), jnp.zeros(()), jnp.bool_(False))


@stepwise.compiled()
def position_after(
    records: Records, count: Array, schedule: Schedule
) -> tuple[Array, Array, Array]:
    """A run's `slot`, `left` and `ended`, just after it has made `count` records."""
    times = jnp.asarray(schedule.times)
    now, ended = times[count - 1], count > times.argmax()
    if schedule.until_loss is not None or schedule.until_label_error is not None:
        met = jnp.arange(len(times)) < count
        if schedule.until_loss is not None:
            met &= records["loss"] <= schedule.until_loss * records["loss"][0]
        if schedule.until_label_error is not None:
            met &= records["label_error"] <= schedule.until_label_error
        ended |= (met & (now >= schedule.overshoot * times)).any()
    return count, times.at[count].get(mode="clip") - now, ended


@stepwise.compiled(0)
def _enter(
    descends: bool,
    records: Records,
    slot: Array,
    new: Records,
    variables: Variables,
    schedule: Schedule,
) -> tuple[Records, Array]:
    """The records with a new one, and whether it shows that the run has diverged."""
    records = records | {name: jnp.asarray(records[name]).at[slot].set(new[name]) for name in new}
    if schedule.path_rows is not None:
        row = schedule.path_rows[slot]
        records["path"] = jax.tree.map(lambda a, b: a.at[row].set(b), records["path"], variables)
    sound = new["loss"] <= 10 * records["loss"][0] + 1e-8 if descends else jnp.isfinite(new["loss"])
    return records, ~sound


def _to_next_record(setup: Setup, run: Run, schedule: Schedule) -> Run:
    """Step until a record is due and make it, unless this call's gradients are spent before."""
    method, objective = setup.method, Objective(run.task, setup.model, setup.loss)

    def can_step(carry: tuple[State, Array]) -> Array:
        state, left = carry
        return (left > 0) & (state.gradients < method.gradients_per_call) & ~state.stuck

    def step(carry: tuple[State, Array]) -> tuple[State, Array]:
        state, gained = method.step(objective, *carry)
        return state, carry[1] - gained

    def record(run: Run) -> Run:
        times = jnp.asarray(schedule.times)
        state = method.at_record(objective, run.state, times[run.slot], times[-1])
        new = objective.record(state.variables)
        records, diverged = _enter(
            method.descends, run.records, run.slot, new, state.variables, schedule
        )
        state = state._replace(stuck=state.stuck | diverged)
        return Run(run.task, state, records, *position_after(records, run.slot + 1, schedule))

    state, left = jax.lax.while_loop(can_step, step, (run.state, run.left))
    run = run._replace(state=state, left=left)
    return jax.lax.cond((left > 0) | state.stuck, lambda same: same, record, run)


@stepwise.compiled()
def _all_finite(variables: Variables) -> Array:
    # 0·∞ is NaN. A sum compiles more quickly than `isfinite(leaf).all()`.
    return jnp.isfinite(sum((0 * leaf).sum() for leaf in jax.tree.leaves(variables)))


def _advance(setup: Setup, run: Run, schedule: Schedule) -> Run:
    """One call from the host. A stepwise run returns at each record, so that it can be saved."""

    def goes_on(run: Run) -> Array:
        unspent = run.state.gradients < setup.method.gradients_per_call
        return unspent & ~run.ended & ~run.state.stuck

    advance = partial(_to_next_record, setup, schedule=schedule)
    run = run._replace(state=run.state._replace(gradients=jnp.int32(0)))
    run = (
        advance(run) if setup.model.plan.is_stepwise else jax.lax.while_loop(goes_on, advance, run)
    )
    stuck = run.state.stuck | ~_all_finite(run.state.variables)
    return run._replace(state=run.state._replace(stuck=stuck))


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
        if not _all_finite(gradient(objective, variables, np.arange(start, start + size) % n)):
            raise InputError(
                f"The gradient of {model.name} is NaN or infinite before the "
                "first step. Look for a root, a norm or a logarithm of 0, or scale the data."
            )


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
    if is_alone := model.plan.splits_batches or checkpoints is not None:
        call = partial(execution.call, model)
        given = execution.placed(model, jax.tree.map(itemgetter(0), given))
    run, keeper = call(_begin, setup, given, schedule), None
    gradients = np.array(run.state.gradients, np.int64)
    if checkpoints:
        keeper = checkpoints(setup, int(seeds[0]), run)
        run, earlier = keeper.resumed(run, schedule)
        gradients = np.array(earlier) if earlier else gradients

    total, made, due = int(schedule.times.argmax()) + 1, int(np.asarray(run.slot).min()), 0.0
    with progress.bar(method.name, total, initial=made, unit="record") as bar:
        while not np.asarray(run.ended).all():
            run = call(_advance, setup, run, schedule)
            slot, stuck, spent = jax.device_get((run.slot, run.state.stuck, run.state.gradients))
            gradients += spent
            now = schedule.times[np.maximum(slot - 1, 0)]
            if stuck.any():
                which = int(stuck.argmax())
                _require_finite_start(setup, *jax.tree.map(itemgetter(which), (starts, tasks)))
                raise method.failure(run.state, now.flat[which], schedule.times[-1])
            if keeper and (run.ended or devices.on_all_processes(time.monotonic() >= due)):
                start = time.monotonic()
                keeper.save(run, schedule, int(gradients))
                due = time.monotonic() + _WORK_PER_SAVE * (time.monotonic() - start)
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
    rows = method.rows_per_step(tasks.x.shape[1])
    with precision.training(dtype):
        model = model.planned(len(seeds), rows)
    starts = None
    if variables is not None:
        starts = jax.tree.map(lambda a: np.broadcast_to(a, (len(seeds), *a.shape)), variables)
    records, probed = len(schedule.times), tasks.probe.shape[1]
    path_length = 0 if schedule.path_rows is None else int(schedule.path_rows[-1]) + 1
    kept = (1 + path_length) * model.sizes.variables + records * (2 + probed * model.sizes.outputs)
    # A generous count of one run's elements: layers, working copies, and what it leaves.
    size = rows * model.sizes.all_layers
    size += 13 * model.sizes.parameters + 3 * kept
    memory.require(
        f"Keeping {len(seeds):,} trained networks with their records",
        (len(seeds) * kept + model.plan.is_on_host * size) * np.dtype(dtype).itemsize,
        "Train fewer seeds at a time, or use a narrower network, fewer points or fewer records.",
    )
    if not (probed or path_length or checkpoints):  # so that one compilation serves many ends
        schedule = schedule._replace(times=np.pad(schedule.times, (0, -records % 512), "edge"))
    setup = Setup(model, loss, method, path_length)
    work = partial(_train_chunk, setup, schedule, checkpoints, held)
    results = devices.each_run(
        work,
        (seeds, starts, tasks),
        size,
        dtype,
        singly=model.plan.splits_batches,
        apart=checkpoints is not None,
    )
    return [
        Outcome(
            last, int(spent), schedule.times[:count], jax.tree.map(itemgetter(slice(count)), curves)
        )
        for last, spent, count, curves in results
    ]
