"""Gradient flow of a network's parameters."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any, Literal

import flax.linen as nn
import jax
import numpy as np
from numpy.typing import ArrayLike

from repro import _batch, _checks
from repro._checks import Floats
from repro.errors import InputError
from repro.networks import _task
from repro.networks._flow_loop import Plan, Setup, integrate
from repro.networks._history import History
from repro.networks._integrator import Integrator
from repro.networks._rkc import RKC
from repro.networks._task import Loss

_RECORDS_PER_DECADE = 40
_FIRST_RECORD = 0.01


def _record_times(wanted: Floats) -> Floats:
    """The wanted times among a geometric grid, at each of which the curvature is measured."""
    decades = np.log10(max(wanted.max(), _FIRST_RECORD) / _FIRST_RECORD)
    grid = _FIRST_RECORD * 10 ** (np.arange(decades * _RECORDS_PER_DECADE) / _RECORDS_PER_DECADE)
    clear = ~np.isclose(grid[:, None], wanted.reshape(1, -1), rtol=1e-3, atol=0).any(1)
    return np.union1d(np.r_[0, grid[clear]], wanted)


def train_flow(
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
) -> Any:
    """Follow θ' = −∇L(θ) from the network's initialisation up to flow time t.

    L is the mean over points of ½‖y − f‖², or of the cross-entropy. Curves are recorded at 0
    and 40 times a decade from 0.01; if t is a rising list, at those times. The `integrator`
    defaults to `RKC()`. One seed gives a `History`. A list of seeds gives a list, trained side
    by side; then x (seeds, n, d), y and `probe` may hold a data set for each.

    The run ends early once the loss is at most `until_loss` times its start and the label error
    at most `until_label_error`, whichever are given; or at `overshoot` times that moment.
    """
    seeds, tasks = _task.runs_of(seed, x, y, probe, loss)
    wanted = _checks.positive("t", t, or_zero=True)
    if wanted.ndim > 1 or wanted.size == 0 or (np.diff(wanted.ravel()) <= 0).any():
        raise InputError(f"t must be a time or a rising list of times; got {t!r}.")
    never = until_loss is None and until_label_error is None
    for name, limit in (("until_loss", until_loss), ("until_label_error", until_label_error)):
        _checks.positive(name, limit or 0, or_zero=True)
    plan = Plan(
        _record_times(wanted),
        1e9 if until_loss is None else float(until_loss),
        -1.0 if never else 1.0 if until_label_error is None else float(until_label_error),
        float(_checks.positive("overshoot", overshoot)),
    )
    setup, records = Setup(network, loss, integrator or RKC(), keep_path), len(plan.times)
    size = _task.numbers_per_run(network, tasks, records, 16 + 3 * records * keep_path)
    histories = []
    for run in _batch.each_run(partial(integrate, setup, plan), (seeds, tasks), size, dtype):
        times = plan.times[: run.pop("count")]
        params = run.pop("params")
        gradients = int(run.pop("gradients"))
        kept = np.flatnonzero(np.isin(times, [*wanted.ravel(), times[-1]]) | (wanted.ndim == 0))
        curves = jax.tree.map(itemgetter(kept), run)
        histories.append(
            History(network, tasks.x.shape[2], params, gradients, times[kept], **curves)
        )
    return histories if np.ndim(seed) else histories[0]
