"""Gradient flow of a network's parameters, as one compiled loop."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, overload

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array
from numpy.typing import ArrayLike

from repro import _batch, _checks, _precision, _progress
from repro._checks import Floats
from repro.errors import DivergenceError, InputError
from repro.networks import _task
from repro.networks._history import History
from repro.networks._integrator import Integrator, Point
from repro.networks._rkc import RKC
from repro.networks._task import Loss, Task

_RECORDS_PER_DECADE = 40
_FIRST_RECORD = 0.01
_GRADIENTS_PER_CALL = 2_000  # then the host may show progress, or be interrupted


class _Setup(NamedTuple):
    """What is fixed at compilation."""

    network: nn.Module
    loss: str
    integrator: Integrator
    keep_path: bool


class _Plan(NamedTuple):
    times: Any
    until_loss: Any
    until_label_error: Any
    overshoot: Any


class _Run(NamedTuple):
    start: Any
    point: Point
    direction: Array  # of the largest curvature
    curvature: Array
    index: Array  # of the next record
    left: Array  # time to that record
    horizon: Array
    failed: Array
    records: dict[str, Any]


class _Landscape:
    """The loss as a function of the flat displacement from the starting parameters."""

    def __init__(self, setup: _Setup, start: Any, task: Task) -> None:
        self.setup, self.task = setup, task
        self.origin, self._unravel = ravel_pytree(start)

    def params(self, position: Array) -> Any:
        return self._unravel(self.origin + position)

    def gradient(self, position: Array) -> Array:
        def loss(params: Any) -> Array:
            outputs: Any = self.setup.network.apply(params, self.task.x)
            return _task.loss_of(self.setup.loss, outputs, self.task.y)

        return ravel_pytree(jax.grad(loss)(self.params(position)))[0]

    def power_iteration(self, position: Array, direction: Array, steps: int) -> tuple[Array, Array]:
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


def _begin(setup: _Setup, seed: Array, task: Task, plan: _Plan) -> _Run:
    start = setup.network.init(jax.random.key(seed), task.x[:1])
    land, zero = _Landscape(setup, start, task), jnp.zeros(())
    position = jnp.zeros_like(land.origin)
    noise = jax.random.normal(jax.random.key(0), position.shape, position.dtype)
    direction, curvature = land.power_iteration(position, noise, 12)
    point = Point(position, land.gradient(position), 0.1 / curvature, jnp.int32(1 + 2 * 12))
    shapes = jax.eval_shape(land.record, position)
    records = jax.tree.map(lambda a: jnp.zeros((len(plan.times), *a.shape), a.dtype), shapes)
    return _Run(
        start, point, direction, curvature, jnp.int32(0), zero, zero + jnp.inf, zero > 0, records
    )


def _running(run: _Run, plan: _Plan) -> Any:
    last = plan.times[jnp.maximum(run.index - 1, 0)]
    return (run.index < len(plan.times)) & (last < run.horizon) & ~run.failed


def _advance(setup: _Setup, run: _Run, task: Task, plan: _Plan) -> _Run:
    """Integrate and record until the run ends or this call's gradients are spent."""
    land = _Landscape(setup, run.start, task)
    budget = run.point.gradients + _GRADIENTS_PER_CALL

    def step(carry: tuple[Point, Array, Array, Array]) -> tuple[Point, Array, Array, Array]:
        point, left, curvature, _ = carry
        point, gained = setup.integrator.step(land.gradient, point, curvature, left)
        stalled = (gained == 0) & (point.proposal * curvature < 1e-9)
        return point, left - gained, curvature, stalled | ~jnp.isfinite(point.gradient.sum())

    def record(run: _Run) -> _Run:
        new, time = land.record(run.point.position), plan.times[run.index]
        records = jax.tree.map(lambda a, b: a.at[run.index].set(b), run.records, new)
        first_loss = records["loss"][0]
        reached = (new["loss"] <= plan.until_loss * first_loss) & (
            new["label_error"] <= plan.until_label_error
        )
        direction, curvature = land.power_iteration(run.point.position, run.direction, 1)
        return run._replace(
            point=run.point._replace(gradients=run.point.gradients + 2),
            direction=direction,
            curvature=curvature,
            index=run.index + 1,
            left=plan.times.at[run.index + 1].get(mode="clip") - time,
            horizon=jnp.minimum(run.horizon, jnp.where(reached, plan.overshoot * time, jnp.inf)),
            failed=~(new["loss"] <= 10 * first_loss + 1e-8),  # true flow never raises the loss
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


def _integrate(setup: _Setup, task: Task, plan: _Plan, seeds: np.ndarray) -> tuple:
    runs = _batch.over_runs(_begin, setup, seeds, task, plan)
    with _progress.bar("flow", len(plan.times), unit="record") as progress:
        while True:
            runs = _batch.over_runs(_advance, setup, runs, task, plan)
            light = jax.device_get(
                runs._replace(start=None, point=None, direction=None, records=None)
            )
            last = plan.times[np.maximum(light.index - 1, 0)]
            if light.failed.any():
                raise DivergenceError(
                    f"Training diverged near t = {last[light.failed.argmax()]:.3g}. Take shorter "
                    "steps (Euler's fraction below 2, or RKC), or scale the data to order 1."
                )
            if ((light.index == len(plan.times)) | (last >= light.horizon)).all():
                return (
                    runs.start,
                    runs.point.position,
                    runs.point.gradients,
                    light.index,
                    runs.records,
                )
            progress.set_postfix_str(f"t = {last.min():.3g}", refresh=False)
            progress.update(light.index.min() - progress.n)


def _record_times(wanted: Floats) -> Floats:
    """The wanted times among a geometric grid, at each of which the curvature is measured."""
    decades = np.log10(max(wanted.max(), _FIRST_RECORD) / _FIRST_RECORD)
    grid = _FIRST_RECORD * 10 ** (np.arange(decades * _RECORDS_PER_DECADE) / _RECORDS_PER_DECADE)
    clear = ~np.isclose(grid[:, None], wanted.reshape(1, -1), rtol=1e-3, atol=0).any(1)
    return np.union1d(np.r_[0, grid[clear]], wanted)


@overload
def train_flow(
    network: nn.Module, x: ArrayLike, y: ArrayLike, t: ArrayLike, *, seed: int = 0, **options: Any
) -> History: ...
@overload
def train_flow(
    network: nn.Module,
    x: ArrayLike,
    y: ArrayLike,
    t: ArrayLike,
    *,
    seed: Sequence[int],
    **options: Any,
) -> list[History]: ...
def train_flow(  # type: ignore[misc]
    network: nn.Module,
    x: ArrayLike,
    y: ArrayLike,
    t: ArrayLike,
    *,
    seed: int | Sequence[int] = 0,
    loss: Loss = "squared",
    integrator: Integrator | None = None,
    probe: ArrayLike | None = None,
    until_loss: float | None = None,
    until_label_error: float | None = None,
    overshoot: float = 1.0,
    keep_path: bool = False,
    dtype: Literal["float32", "float64"] = "float32",
) -> History | list[History]:
    """Follow θ' = −∇L(θ) from the network's initialisation up to flow time t.

    L is the mean over points of ½‖y − f‖², or of the cross-entropy. Curves are recorded at 0
    and 40 times a decade from 0.01; if t is a rising list, at those times. A list of seeds
    gives a list of histories, trained side by side. The `integrator` defaults to `RKC()`.

    The run ends early once the loss is at most `until_loss` times its start and the label error
    at most `until_label_error`, whichever are given; or at `overshoot` times that moment.
    """
    task, seeds = Task.of(x, y, probe, loss), _task.seeds_of(seed)
    wanted = _checks.positive("t", t, or_zero=True)
    if wanted.ndim > 1 or wanted.size == 0 or (np.diff(wanted.ravel()) <= 0).any():
        raise InputError(f"t must be a time or a rising list of times; got {t}.")
    _checks.choice("dtype", dtype, ("float32", "float64"))
    never = until_loss is None and until_label_error is None
    for name, limit in (("until_loss", until_loss), ("until_label_error", until_label_error)):
        _checks.positive(name, limit or 0, or_zero=True)
    plan = _Plan(
        _record_times(wanted),
        1e9 if until_loss is None else float(until_loss),
        -1.0 if never else 1.0 if until_label_error is None else float(until_label_error),
        float(_checks.positive("overshoot", overshoot)),
    )
    setup, records = _Setup(network, loss, integrator or RKC(), keep_path), len(plan.times)
    with _precision.training(dtype):
        size = _task.bytes_per_run(network, task, records, 16 + 3 * records * keep_path)
        rounded = plan._replace(times=plan.times.astype(dtype))
        results = _batch.in_chunks(partial(_integrate, setup, task, rounded), seeds, size)
        histories = []
        for index in range(len(seeds)):
            start, position, gradients, count, curves = jax.tree.map(
                lambda a, i=index: a[i], results
            )
            times = plan.times[:count]
            kept = np.isin(times, [*wanted.ravel(), times[-1]]) | (wanted.ndim == 0)
            curves = jax.tree.map(lambda a, rows=np.flatnonzero(kept): a[rows], curves)
            params = jax.device_get(_Landscape(setup, start, task).params(position))
            histories.append(
                History(
                    network,
                    task.x.shape[1],
                    times[kept],
                    params=params,
                    gradients=int(gradients),
                    **curves,
                )
            )
    return histories if np.ndim(seed) else histories[0]
