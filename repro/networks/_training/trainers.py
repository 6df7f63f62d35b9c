"""`train_flow` and `train_sgd` check their arguments, and give the loop a method and a schedule."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeAlias, get_args

import jax
import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.types import Floats, Loss, Precision, PyTree
from repro._core.warn import warn
from repro.errors import AccuracyWarning, DivergenceError, InputError, TooLargeError
from repro.networks._model import shapes_of
from repro.networks._pair import Network
from repro.networks._training import driver, loop
from repro.networks._training.checkpoints import InFolder
from repro.networks._training.flow import Flow
from repro.networks._training.history import History
from repro.networks._training.integrator import Integrator
from repro.networks._training.method import Method
from repro.networks._training.optimiser import Optimiser, require_usable, rule_of
from repro.networks._training.rkc import RKC
from repro.networks._training.sgd import SGD
from repro.networks._training.task import Runs, runs_of

# `seed` decides which, and a union would make every typed caller check it again.
OneOrMore: TypeAlias = Any  # History | list[History]

_FIRST_RECORD = 0.01
_MOST_RECORDS = 100_000  # each looks back over all before it


def _record_times(wanted: Floats, per_decade: int) -> Floats:
    """The wanted times among a geometric grid, at each of which the curvature is measured."""
    decades = np.log10(max(wanted.max(), _FIRST_RECORD) / _FIRST_RECORD)
    grid = _FIRST_RECORD * 10 ** (np.arange(decades * per_decade) / per_decade)
    below, above = (np.searchsorted(wanted.ravel(), grid * factor) for factor in (0.999, 1.001))
    clear = below == above
    return np.union1d(np.r_[0, grid[clear]], wanted)


def _require_few(name: str, records: ArrayLike) -> None:
    if np.size(records) > _MOST_RECORDS:
        raise TooLargeError(
            f"{name} asks for {np.size(records):,} records, and the most is {_MOST_RECORDS:,}. "
            "Give fewer, or only the last."
        )


def _limit(name: str, value: float | None) -> float | None:
    return None if value is None else float(checks.positive(name, value, or_zero=True))


def _warn_of_rounding(runs: Runs, loss: str, dtype: Precision) -> None:
    """A network's layers are of order 1, so its output has at least their rounding."""
    checks.choice("dtype", dtype, get_args(Precision))
    y, gain = np.asarray(runs.tasks.y), runs.model.pair.rounding_gain
    sizes, spreads = np.abs(y).max((1, 2)), np.ptp(y, axis=1).max(1)
    detail, rounding = np.where(spreads > 0, spreads, sizes), np.finfo(dtype).eps * sizes.clip(gain)
    if loss == "squared" and (lost := (detail > 0) & (detail < 1e3 * rounding)).any():
        warn(
            f"The targets vary by {detail[lost][0]:.1g}, and {dtype} rounds the network's output "
            f"by about {rounding[lost][0]:.1g}. "
            "Centre and scale y to order 1, or use dtype='float64'.",
            AccuracyWarning,
        )


def _require_settled(history: History, y: ArrayLike, loss: str) -> None:
    """SGD may overshoot and recover, but must not end far worse than its start and f = 0."""
    of_zero = np.square(y).sum(1).mean() / 2 if loss == "squared" else np.log(1 + np.shape(y)[1])
    first, last = history.loss[[0, -1]]
    if last > 100 * (first + of_zero) + 1e-8:
        raise DivergenceError(
            f"SGD diverged: the loss rose from {first:.2g} to {last:.2g}. Lower the learning rate, "
            "or scale the data to order 1."
        )


def _train(
    network: Network,
    runs: Runs,
    loss: str,
    method: Method,
    times: Floats,
    shown: Floats,
    *,
    weights: ArrayLike | None,
    until_loss: float | None,
    until_label_error: float | None,
    overshoot: float,
    keep_path: bool,
    dtype: Precision,
    variables: PyTree,
    checkpoints: Path | str | None,
    reuse: bool,
) -> list[History]:
    """Of the records at `times`, a History has the last one and those that are `shown`."""
    _warn_of_rounding(runs, loss, dtype)
    runs = runs if weights is None else runs.weighted(weights)
    if variables is not None:
        variables = runs.model.checked(runs.model.pair.variables_of(variables), dtype)
    runs.model.pair.check_training_rows(np.asarray(runs.tasks.x), variables)
    schedule = loop.Schedule(
        times,
        _limit("until_loss", until_loss),
        _limit("until_label_error", until_label_error),
        float(checks.positive("overshoot", overshoot)),
        path_rows=np.searchsorted(shown, times) if keep_path else None,
    )
    if checkpoints is not None:
        Path(checkpoints).mkdir(parents=True, exist_ok=True)  # if it fails, then before the work
    keeper = (
        None
        if checkpoints is None
        else partial(
            InFolder,
            Path(checkpoints),
            is_drawn=variables is None and runs.held is None,
            reuse=reuse,
        )
    )
    histories = []
    for run in driver.train(
        runs, loss, method, schedule, dtype, variables=variables, checkpoints=keeper
    ):
        kept = np.isin(run.times, [*shown, run.times[-1]])
        at, records = jax.tree.map(itemgetter(kept), (run.times, run.records | {"path": None}))
        records["path"] = jax.tree.map(itemgetter(slice(len(at))), run.records["path"])
        runs.model.require_finite("probe", records["probe"].swapaxes(0, 1))
        histories.append(History._of(network, runs.model, run._replace(times=at, records=records)))
    return histories


def train_flow(
    network: Network,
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
    dtype: Precision = "float32",
    variables: PyTree = None,
    records_per_decade: int = 40,
    weights: ArrayLike | None = None,
    checkpoints: Path | str | None = None,
    reuse: bool = False,
) -> OneOrMore:
    """Follow the gradient flow θ' = −∇L(θ) up to the time t.

    L is the mean over the examples of ½‖y − f‖², or of the cross-entropy of the logits f. Batch
    normalisation uses the statistics of all of x. Dropout is refused, since it has no flow.

    Args:
        network: A module of linen, NNX or Equinox, a function from a key to such a module, or a
            pair of functions (init, apply). Its output is (n,) or (n, outputs).
        x: Inputs (n, …) of any shape, or (n,) on the line.
        y: Targets (n,) or (n, outputs); or for several outputs the labels 0, 1, …, which become
            one-hot. With a list of seeds, x and y may hold a data set for each, on a further axis
            in front.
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
        checkpoints: A folder in which the run is saved as it goes. The same call resumes it, and a
            later t takes it further.
        reuse: Resume this seed's checkpoint although the network, the method or the data changed.

    Returns:
        A `History`, or a list of them for a list of seeds.

    Example:
        >>> import flax.linen as nn
        >>> from repro.networks import train_flow
        >>> zero = nn.Dense(1, use_bias=False, kernel_init=nn.initializers.zeros)
        >>> train_flow(zero, [1.0], [1.0], t=1.0)([1.0]).round(3)  # 1 − e⁻¹
        array([[0.632]])
    """
    runs = runs_of(network, seed, x, y, probe, loss)
    if runs.model.is_random:
        raise InputError(
            f"{runs.model.name} draws random numbers in training, as dropout does, so it "
            "has no fixed loss, and no gradient flow. Turn that off, or use train_sgd."
        )
    wanted = checks.positive("t", t, or_zero=True)
    if wanted.ndim > 1 or wanted.size == 0 or (np.diff(wanted.ravel()) <= 0).any():
        raise InputError(f"t must be a time or a rising list of times; got {t!r}.")
    _require_few("t", wanted)
    times = _record_times(wanted, checks.count("records_per_decade", records_per_decade))
    histories = _train(
        network,
        runs,
        loss,
        Flow(integrator or RKC()),
        times,
        wanted if wanted.ndim else times,
        weights=weights,
        until_loss=until_loss,
        until_label_error=until_label_error,
        overshoot=overshoot,
        keep_path=keep_path,
        dtype=dtype,
        variables=variables,
        checkpoints=checkpoints,
        reuse=reuse,
    )
    return histories if np.ndim(seed) else histories[0]


def train_sgd(
    network: Network,
    x: ArrayLike,
    y: ArrayLike,
    epochs: ArrayLike,
    optimiser: Optimiser,
    *,
    seed: int | Sequence[int] = 0,
    batch_size: int = 32,
    loss: Loss = "squared",
    probe: ArrayLike | None = None,
    dtype: Precision = "float32",
    variables: PyTree = None,
    weights: ArrayLike | None = None,
    until_loss: float | None = None,
    until_label_error: float | None = None,
    overshoot: float = 1.0,
    keep_path: bool = False,
    checkpoints: Path | str | None = None,
    reuse: bool = False,
) -> OneOrMore:
    """Train on reshuffled batches: θ ← θ − rate·∇L_batch(θ), or any rule of Optax.

    L is the loss of `train_flow`, with its ½, so a rate on (y − f)² is doubled here. Dropout is
    on and batch statistics are updated in the steps, but not in the records or the result.

    Args:
        network: A module of linen, NNX or Equinox, a function from a key to such a module, or a
            pair of functions (init, apply). Its output is (n,) or (n, outputs).
        x: Inputs (n, …) of any shape, or (n,) on the line.
        y: Targets (n,) or (n, outputs); or for several outputs the labels 0, 1, …, which become
            one-hot. With a list of seeds, x and y may hold a data set for each, on a further axis
            in front.
        epochs: Their number; curves are recorded at 0 and about ten times a decade. A list gives
            the records at 0 and after those epochs.
        optimiser: A learning rate, a schedule of it over the steps, or an Optax optimiser. That is
            given the tree of parameters, and the loss of the batch if it needs it.
        seed: The seed of initialisation, shuffles and dropout. A list of seeds trains side by side.
        batch_size: The examples in a step. The last batch of an epoch may be shorter.
        loss: "squared" or "cross_entropy".
        probe: Inputs at which f is recorded, or a set of them for each data set.
        dtype: The precision of the training.
        variables: What to start from in place of the seed's initialisation: the result of
            `network.init`, or a History's `params`.
        weights: One for each example, in the loss and in the share of wrong labels.
        until_loss: End once the loss is at most this share of its start. The limits are checked
            ten times a decade, and at the epochs of a list.
        until_label_error: End once at most this share of labels is wrong. If both limits are
            given, both must be met.
        overshoot: Go on until this multiple of the epoch at which they were first met.
        keep_path: Record the variables too.
        checkpoints: A folder in which the run is saved as it goes, with the optimiser's state. The
            same call resumes it, and more epochs take it further.
        reuse: Resume this seed's checkpoint although the network, the method or the data changed.

    Returns:
        A `History`, or a list of them for a list of seeds.

    Example:
        >>> import flax.linen as nn
        >>> from repro.networks import train_sgd
        >>> history = train_sgd(nn.Dense(1), [0.0, 1.0], [1.0, 3.0], epochs=[100], optimiser=0.5)
        >>> history([0.0, 1.0]).round(3)
        array([[1.],
               [3.]])
    """
    runs = runs_of(network, seed, x, y, probe, loss)
    _require_few("epochs", epochs)
    method = SGD(rule_of(optimiser), checks.count("batch_size", batch_size))
    require_usable(method.optimiser, shapes_of(runs.model)["params"])
    if runs.model.normalises_batches and method.rows_per_step(runs.tasks.x.shape[1]) == 1:
        raise InputError(
            f"{runs.model.name} normalises batches, which leaves nothing of a single row. "
            "Raise batch_size, or use nn.LayerNorm."
        )
    wanted = np.union1d([0.0], [checks.count("epochs", e, minimum=0) for e in np.ravel(epochs)])
    grid = np.union1d(wanted, np.round(10 ** np.arange(0, np.log10(max(wanted[-1], 1)), 0.1)))
    shown = (wanted if np.ndim(epochs) else grid).astype(float)
    is_watched = (until_loss, until_label_error, checkpoints) != (None, None, None)
    histories = _train(
        network,
        runs,
        loss,
        method,
        grid.astype(float) if is_watched else shown,
        shown,
        weights=weights,
        until_loss=until_loss,
        until_label_error=until_label_error,
        overshoot=overshoot,
        keep_path=keep_path,
        dtype=dtype,
        variables=variables,
        checkpoints=checkpoints,
        reuse=reuse,
    )
    for history, targets in zip(histories, runs.tasks.y, strict=True):
        _require_settled(history, targets, loss)
    return histories if np.ndim(seed) else histories[0]
