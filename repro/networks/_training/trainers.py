"""`train_flow` and `train_sgd` check their arguments, and give the loop a method and a plan."""

from collections.abc import Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, TypeAlias, get_args

import flax.linen as nn
import jax
import numpy as np
import optax
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.types import Floats, Precision, PyTree
from repro._core.warn import warn
from repro.errors import AccuracyWarning, DivergenceError, InputError
from repro.networks import _modes
from repro.networks._training import loop
from repro.networks._training.flow import Flow
from repro.networks._training.history import History
from repro.networks._training.integrator import Integrator
from repro.networks._training.rkc import RKC
from repro.networks._training.sgd import SGD
from repro.networks._training.task import Runs, _Loss, runs_of

# `seed` decides which, and a union would make every typed caller check it again.
OneOrMore: TypeAlias = Any  # History | list[History]

_plain_sgd = cache(optax.sgd)  # one object for each rate, so that compiled code is found again
_FIRST_RECORD = 0.01


def _record_times(wanted: Floats, per_decade: int) -> Floats:
    """The wanted times among a geometric grid, at each of which the curvature is measured."""
    decades = np.log10(max(wanted.max(), _FIRST_RECORD) / _FIRST_RECORD)
    grid = _FIRST_RECORD * 10 ** (np.arange(decades * per_decade) / per_decade)
    clear = ~np.isclose(grid[:, None], wanted.reshape(1, -1), rtol=1e-3, atol=0).any(1)
    return np.union1d(np.r_[0, grid[clear]], wanted)


def _limit(name: str, value: float | None) -> float | None:
    return None if value is None else float(checks.positive(name, value, or_zero=True))


def _warn_of_rounding(runs: Runs, loss: str, dtype: Precision) -> None:
    """A network's layers are of order 1, so its output has at least their rounding."""
    checks.choice("dtype", dtype, get_args(Precision))
    y, modules = np.asarray(runs.tasks.y), _modes.with_wrapped(runs.model.network)
    gain = np.prod([getattr(module, "_rounding_gain", 1) for module in modules])
    sizes, spreads = np.abs(y).max((1, 2)), np.ptp(y, axis=1).max(1)
    detail, rounding = np.where(spreads > 0, spreads, sizes), np.finfo(dtype).eps * sizes.clip(gain)
    if loss == "squared" and (lost := (detail > 0) & (detail < 1e3 * rounding)).any():
        warn(
            f"The targets vary by {detail[lost][0]:.1g}, and {dtype} rounds the network's output "
            f"by about {rounding[lost][0]:.1g}. "
            "Centre and scale y to order 1, or use dtype='float64'.",
            AccuracyWarning,
        )


def _require_settled(outcome: loop.Outcome, y: ArrayLike, loss: str) -> None:
    """SGD may overshoot and recover, but must not end far worse than its start and f = 0."""
    of_zero = np.square(y).sum(1).mean() / 2 if loss == "squared" else np.log(1 + np.shape(y)[1])
    first, last = outcome.records["loss"][[0, -1]]
    if last > 100 * (first + of_zero) + 1e-8:
        raise DivergenceError(
            f"SGD diverged: the loss rose from {first:.2g} to {last:.2g}. Lower the learning rate, "
            "or scale the data to order 1."
        )


def train_flow(
    network: nn.Module,
    x: ArrayLike,
    y: ArrayLike,
    t: ArrayLike,
    *,
    seed: int | Sequence[int] = 0,
    loss: _Loss = "squared",
    integrator: Integrator | None = None,
    probe: ArrayLike | None = None,
    until_loss: float | None = None,
    until_label_error: float | None = None,
    overshoot: float = 1.0,
    keep_path: bool = False,
    dtype: Precision = "float32",
    variables: Mapping[str, PyTree] | None = None,
    records_per_decade: int = 40,
    weights: ArrayLike | None = None,
) -> OneOrMore:
    """Follow the gradient flow θ' = −∇L(θ) up to the time t.

    L is the mean over the examples of ½‖y − f‖², or of the cross-entropy of the logits f. Batch
    normalisation uses the statistics of all of x. Dropout is refused, since it has no flow.

    Args:
        network: A linen module with the output (n,) or (n, outputs). Only "params" are trained.
        x: Inputs (n, …) of any shape, or (n,) on the line.
        y: Targets (n,) or (n, outputs). With a list of seeds, x and y may each hold a data set for
            every seed, on a further axis in front.
        t: The last time; curves are recorded at 0, and from 0.01 on a geometric grid. A rising
            list gives the records at those times alone.
        seed: The seed of the initialisation. A list of seeds trains side by side.
        loss: "squared" or "cross_entropy".
        integrator: `RKC()`, the default, or `Euler()`.
        probe: Inputs at which f is recorded, or a set of them for each data set.
        until_loss: End once the loss is at most this share of its start.
        until_label_error: End once at most this share of labels is wrong. If both limits are
            given, both must be met.
        overshoot: Go on until this multiple of the time at which they were first met.
        keep_path: Record the variables too.
        dtype: The precision of the training.
        variables: What to start from in place of the seed's initialisation: the result of
            `network.init`, or a History's `params`.
        records_per_decade: The density of that grid, on which the curvature is measured and the
            limits are checked even if t is a list. For a very wide network 10 halves the work.
        weights: One for each example, in the loss and in the share of wrong labels.

    Returns:
        A `History`, or a list of them for a list of seeds.

    Example:
        >>> zero = nn.Dense(1, use_bias=False, kernel_init=nn.initializers.zeros)
        >>> train_flow(zero, [1.0], [1.0], t=1.0)([1.0]).round(3)  # 1 − e⁻¹
        array([[0.632]])
    """
    runs = runs_of(network, seed, x, y, probe, loss)
    _warn_of_rounding(runs, loss, dtype)
    runs = runs if weights is None else runs.weighted(weights)
    if runs.model.is_random:
        raise InputError(
            f"{type(network).__name__} draws random numbers in training, as dropout does, so it "
            "has no fixed loss, and no gradient flow. Turn that off, or use train_sgd."
        )
    wanted = checks.positive("t", t, or_zero=True)
    if wanted.ndim > 1 or wanted.size == 0 or (np.diff(wanted.ravel()) <= 0).any():
        raise InputError(f"t must be a time or a rising list of times; got {t!r}.")
    times = _record_times(wanted, checks.count("records_per_decade", records_per_decade))
    plan = loop.Plan(
        times,
        _limit("until_loss", until_loss),
        _limit("until_label_error", until_label_error),
        float(checks.positive("overshoot", overshoot)),
        path_rows=np.searchsorted(wanted if wanted.ndim else times, times) if keep_path else None,
    )
    method, histories = Flow(integrator or RKC()), []
    for run in loop.train(runs, loss, method, plan, dtype, variables=variables):
        kept = np.isin(run.times, [*wanted.ravel(), run.times[-1]]) | (wanted.ndim == 0)
        times, records = jax.tree.map(itemgetter(kept), (run.times, run.records | {"path": None}))
        records["path"] = jax.tree.map(itemgetter(slice(len(times))), run.records["path"])
        histories.append(History._of(runs.model, run._replace(times=times, records=records)))
    return histories if np.ndim(seed) else histories[0]


def train_sgd(
    network: nn.Module,
    x: ArrayLike,
    y: ArrayLike,
    epochs: ArrayLike,
    optimiser: float | optax.GradientTransformation,
    *,
    seed: int | Sequence[int] = 0,
    batch_size: int = 1,
    loss: _Loss = "squared",
    probe: ArrayLike | None = None,
    dtype: Precision = "float32",
    variables: Mapping[str, PyTree] | None = None,
) -> OneOrMore:
    """Train on reshuffled batches: θ ← θ − rate·∇L_batch(θ), or any rule of Optax.

    L is the loss of `train_flow`, with its ½, so a rate on (y − f)² is doubled here. Dropout is
    on and batch statistics are updated in the steps, but not in the records or the result.

    Args:
        network: A linen module with the output (n,) or (n, outputs). Only "params" are trained.
        x: Inputs (n, …) of any shape, or (n,) on the line.
        y: Targets (n,) or (n, outputs). With a list of seeds, x and y may each hold a data set for
            every seed, on a further axis in front.
        epochs: Their number; curves are recorded at 0 and about ten times a decade. A list gives
            the records at 0 and after those epochs.
        optimiser: A learning rate, or an Optax optimiser.
        seed: The seed of initialisation, shuffles and dropout. A list of seeds trains side by side.
        batch_size: The examples in a step. The last batch of an epoch may be shorter.
        loss: "squared" or "cross_entropy".
        probe: Inputs at which f is recorded, or a set of them for each data set.
        dtype: The precision of the training.
        variables: What to start from in place of the seed's initialisation: the result of
            `network.init`, or a History's `params`.

    Returns:
        A `History`, or a list of them for a list of seeds.

    Example:
        >>> history = train_sgd(nn.Dense(1), [0.0, 1.0], [1.0, 3.0], epochs=[100], optimiser=0.5)
        >>> history([0.0, 1.0]).round(3)
        array([[1.],
               [3.]])
    """
    runs = runs_of(network, seed, x, y, probe, loss)
    _warn_of_rounding(runs, loss, dtype)
    for module in _modes.with_wrapped(network):
        _modes.warn_of_evaluation_default(module)
    wanted = [checks.count("epochs", epoch, minimum=0) for epoch in np.ravel(epochs)]
    if np.ndim(epochs) == 0 and wanted[0]:
        wanted += np.round(10 ** np.arange(0, np.log10(wanted[0]), 0.1)).tolist()
    if not isinstance(optimiser, optax.GradientTransformation):
        optimiser = _plain_sgd(float(checks.positive("The learning rate", optimiser)))
    method = SGD(optimiser, checks.count("batch_size", batch_size))
    plan = loop.Plan(np.union1d([0.0], wanted))
    outcomes = loop.train(runs, loss, method, plan, dtype, variables=variables)
    for outcome, targets in zip(outcomes, runs.tasks.y, strict=True):
        _require_settled(outcome, targets, loss)
    histories = [History._of(runs.model, outcome) for outcome in outcomes]
    return histories if np.ndim(seed) else histories[0]
