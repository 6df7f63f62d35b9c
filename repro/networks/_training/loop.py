"""The one training loop, as it is compiled. It owns records, stopping and divergence, and leaves
the steps to a method.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core.types import Floats, PyTree
from repro.networks import _stepwise as stepwise
from repro.networks._model import Model
from repro.networks._pair import Variables
from repro.networks._training.method import Method, State
from repro.networks._training.objective import Objective
from repro.networks._training.task import Task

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
    gradients_per_call: int = 1  # after so many, the host may show progress or be interrupted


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


@stepwise.compiled(0)
def _empty_records(setup: Setup, task: Task, variables: Variables, times: Array) -> Records:
    def zeros(length: int, shapes: PyTree) -> PyTree:
        return jax.tree.map(lambda a: jnp.zeros((length, *a.shape), a.dtype), shapes)

    curves = jax.eval_shape(Objective(task, setup.model, setup.loss).record, variables)
    path = zeros(setup.path_length, variables) if setup.path_length else None
    return zeros(len(times), curves) | {"path": path}


def begin(setup: Setup, given: tuple[Array, Variables, Task], schedule: Schedule) -> Run:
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
def _entered(descends: bool, run: Run, new: Records, is_due: Array, schedule: Schedule) -> Run:
    """With the new record if one is due. Inside a conditional, XLA would copy all the others."""

    def put(row: Array, table: Array, value: Array) -> Array:
        return table.at[row].set(jnp.where(is_due, value, table[row]))

    records = run.records | {name: put(run.slot, run.records[name], new[name]) for name in new}
    if schedule.path_rows is not None:
        in_its_row = partial(put, schedule.path_rows[run.slot])
        records["path"] = jax.tree.map(in_its_row, records["path"], run.state.variables)
    sound = new["loss"] <= 10 * records["loss"][0] + 1e-8 if descends else jnp.isfinite(new["loss"])
    state = run.state._replace(stuck=run.state.stuck | (is_due & ~sound))
    after, before = position_after(records, run.slot + 1, schedule), (run.slot, run.left, run.ended)
    slot, left, ended = jax.tree.map(partial(jnp.where, is_due), after, before)
    return Run(run.task, state, records, slot, left, ended)


def _to_next_record(setup: Setup, run: Run, schedule: Schedule) -> Run:
    """Step until a record is due and make it, unless this call's gradients are spent before."""
    method, objective = setup.method, Objective(run.task, setup.model, setup.loss)

    def can_step(carry: tuple[State, Array]) -> Array:
        state, left = carry
        return (left > 0) & (state.gradients < schedule.gradients_per_call) & ~state.stuck

    def step(carry: tuple[State, Array]) -> tuple[State, Array]:
        state, gained = method.step(objective, *carry)
        return state, carry[1] - gained

    def record(state: State) -> tuple[State, Records]:
        times = jnp.asarray(schedule.times)
        state = method.at_record(objective, state, times[run.slot], times[-1])
        return state, objective.record(state.variables)

    def go_on(state: State) -> tuple[State, Records]:
        return state, {name: own[0] for name, own in run.records.items() if name != "path"}

    state, left = jax.lax.while_loop(can_step, step, (run.state, run.left))
    is_due = ~((left > 0) | state.stuck)
    state, new = jax.lax.cond(is_due, record, go_on, state)
    # Without the task, which a stepwise call would copy.
    moved = run._replace(task=None, state=state, left=left)  # type: ignore[arg-type]
    return _entered(method.descends, moved, new, is_due, schedule)._replace(task=run.task)


@stepwise.compiled()
def all_finite(variables: Variables) -> Array:
    # 0·∞ is NaN. A sum compiles more quickly than `isfinite(leaf).all()`.
    return jnp.isfinite(sum((0 * leaf).sum() for leaf in jax.tree.leaves(variables)))


def advance(setup: Setup, run: Run, schedule: Schedule) -> Run:
    """One call from the host. A stepwise run returns at each record, so that it can be saved."""

    def goes_on(run: Run) -> Array:
        unspent = run.state.gradients < schedule.gradients_per_call
        return unspent & ~run.ended & ~run.state.stuck

    onward = partial(_to_next_record, setup, schedule=schedule)
    run = run._replace(state=run.state._replace(gradients=jnp.int32(0)))
    run = onward(run) if setup.model.plan.is_stepwise else jax.lax.while_loop(goes_on, onward, run)
    stuck = run.state.stuck | ~all_finite(run.state.variables)
    return run._replace(state=run.state._replace(stuck=stuck))
