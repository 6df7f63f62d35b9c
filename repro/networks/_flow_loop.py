"""The compiled loop of gradient flow: step, record, measure the curvature, and again."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from repro import _batch, _progress
from repro.errors import DivergenceError, InputError
from repro.networks import _task
from repro.networks._integrator import Integrator, Point
from repro.networks._task import Task

_GRADIENTS_PER_CALL = 2_000  # then the host may show progress, or be interrupted
_STIFFEST = 1e9  # curvature × time; RKC would need some 10⁷ gradients for it


class Setup(NamedTuple):
    """What is fixed at compilation."""

    network: nn.Module
    loss: str
    integrator: Integrator
    keep_path: bool


class Plan(NamedTuple):
    times: Any
    until_loss: Any
    until_label_error: Any
    overshoot: Any


class _Run(NamedTuple):
    task: Task
    start: Any
    point: Point
    direction: Array  # of the largest curvature
    curvature: Array
    slot: Array  # of the next record
    left: Array  # time to that record
    horizon: Array
    failed: Array
    records: dict[str, Any]


class _Landscape:
    """The loss as a function of the flat displacement from the starting parameters."""

    def __init__(self, setup: Setup, start: Any, task: Task) -> None:
        self.setup, self.task = setup, task
        self.origin, self._unravel = ravel_pytree(start)

    def params(self, position: Array) -> Any:
        return self._unravel(self.origin + position)

    def gradient(self, position: Array) -> Array:
        def loss(params: Any) -> Array:
            outputs: Any = self.setup.network.apply(params, self.task.x)
            return _task.loss_of(self.setup.loss, outputs, self.task.y)

        return ravel_pytree(jax.grad(loss)(self.params(position)))[0]

    def power_iteration(
        self, position: Array, direction: Array, steps: Array
    ) -> tuple[Array, Array]:
        """The Hessian's leading eigenvector and the size of its eigenvalue."""

        def iterate(_: int, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            image = jax.jvp(self.gradient, (position,), (carry[0],))[1]
            size = jnp.linalg.norm(image)
            return jnp.where(size > 0, image / size, carry[0]), jnp.maximum(size, 1e-15)

        return jax.lax.fori_loop(0, steps, iterate, (direction, jnp.zeros((), position.dtype)))

    def record(self, position: Array) -> dict[str, Any]:
        params = self.params(position)
        record = _task.measure(self.setup.network, self.setup.loss, params, self.task)
        return record | {"path": params if self.setup.keep_path else None}


def _begin(setup: Setup, given: tuple[Any, Task], plan: Plan) -> _Run:
    start, task = given
    land, zero = _Landscape(setup, start, task), jnp.zeros(())
    position = jnp.zeros_like(land.origin)
    # Irregular, so that it meets the leading eigenvector whatever the network's symmetries.
    direction = jnp.sin(jnp.arange(len(position), dtype=position.dtype) ** 1.5)
    point = Point(position, land.gradient(position), zero + jnp.inf, jnp.int32(1))
    shapes = jax.eval_shape(land.record, position)
    records = jax.tree.map(lambda a: jnp.zeros((len(plan.times), *a.shape), a.dtype), shapes)
    return _Run(
        task, start, point, direction, zero, jnp.int32(0), zero, zero + jnp.inf, zero > 0, records
    )


def _running(run: _Run, plan: Plan) -> Any:
    last = plan.times[jnp.maximum(run.slot - 1, 0)]
    return (run.slot < len(plan.times)) & (last < run.horizon) & ~run.failed


def _advance(setup: Setup, run: _Run, plan: Plan) -> _Run:
    """Integrate and record until the run ends or this call's gradients are spent."""
    land = _Landscape(setup, run.start, run.task)
    budget = run.point.gradients + _GRADIENTS_PER_CALL

    def step(carry: tuple[Point, Array, Array, Array]) -> tuple[Point, Array, Array, Array]:
        point, left, curvature, _ = carry
        point, gained = setup.integrator.step(land.gradient, point, curvature, left)
        stalled = (gained == 0) & (point.proposal * curvature < 1e-9)
        return point, left - gained, curvature, stalled | ~jnp.isfinite(point.gradient.sum())

    def record(run: _Run) -> _Run:
        new, time = land.record(run.point.position), plan.times[run.slot]
        records = jax.tree.map(lambda a, b: a.at[run.slot].set(b), run.records, new)
        first_loss = records["loss"][0]
        reached = (new["loss"] <= plan.until_loss * first_loss) & (
            new["label_error"] <= plan.until_label_error
        )
        iterations = jnp.where(run.slot == 0, jnp.int32(12), 1)  # later ones start warm
        direction, curvature = land.power_iteration(run.point.position, run.direction, iterations)
        return run._replace(
            point=run.point._replace(gradients=run.point.gradients + 2 * iterations),
            direction=direction,
            curvature=curvature,
            slot=run.slot + 1,
            left=plan.times.at[run.slot + 1].get(mode="clip") - time,
            horizon=jnp.minimum(run.horizon, jnp.where(reached, plan.overshoot * time, jnp.inf)),
            # True flow never raises the loss.
            failed=~(new["loss"] <= 10 * first_loss + 1e-8)
            | ((run.slot == 0) & ~(curvature * plan.times[-1] <= _STIFFEST)),
            records=records,
        )

    def to_next_record(run: _Run) -> _Run:
        point, left, _, failed = jax.lax.while_loop(
            lambda c: (c[1] > 0) & (c[0].gradients < budget) & ~c[3],
            step,
            (run.point, run.left, run.curvature, run.failed),
        )
        run = run._replace(point=point, left=left, failed=failed)
        return jax.lax.cond((left > 0) | failed, lambda same: same, record, run)

    return jax.lax.while_loop(
        lambda run: _running(run, plan) & (run.point.gradients < budget), to_next_record, run
    )


def _finish(setup: Setup, run: _Run) -> dict[str, Any]:
    params = _Landscape(setup, run.start, run.task).params(run.point.position)
    return {"params": params, "gradients": run.point.gradients, "count": run.slot, **run.records}


def integrate(setup: Setup, plan: Plan, given: tuple[np.ndarray, Task]) -> dict[str, Any]:
    """The last parameters and the records of a batch of runs, given by their seeds and tasks."""
    plan = plan._replace(times=plan.times.astype(jnp.result_type(float)))
    seeds, tasks = given
    starts = _batch.over_runs(_task.initial_params, setup.network, seeds, tasks.x[0, :1])
    runs = _batch.over_runs(_begin, setup, (starts, tasks), plan)
    with _progress.bar("flow", len(plan.times), unit="record") as progress:
        while True:
            runs = _batch.over_runs(_advance, setup, runs, plan)
            slot, horizon, failed = jax.device_get((runs.slot, runs.horizon, runs.failed))
            last = plan.times[np.maximum(slot - 1, 0)]
            curvature, end = np.max(runs.curvature), plan.times[-1]
            if (failed & (slot <= 1)).any() and not curvature * end <= _STIFFEST:
                raise InputError(
                    f"The loss has curvature {curvature:.2g}, so flow to t = {end:g} would take "
                    "too many steps. Standardise x and y, or lower t."
                )
            if failed.any():
                raise DivergenceError(
                    f"Training diverged near t = {last[failed.argmax()]:.3g}. Take shorter "
                    "steps (Euler's fraction below 2, or RKC), or scale the data to order 1."
                )
            if ((slot == len(plan.times)) | (last >= horizon)).all():
                return _batch.over_runs(_finish, setup, runs)
            progress.set_postfix_str(f"t = {last.min():.3g}", refresh=False)
            progress.update(slot.min() - progress.n)
