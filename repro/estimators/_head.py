"""Training a network beside its spike head, and the search for the head's height.

A head's *pace* is the share of a residual that it takes up in an epoch. It is ρ times the learning
rate, over the batch size and 1 − momentum.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import jax
import numpy as np
import optax
from sklearn.exceptions import ConvergenceWarning

from repro import networks
from repro._core import progress
from repro._core.rows import labelled
from repro._core.types import Loss, PyTree
from repro._core.warn import warn
from repro.estimators._sample import Sample

Optimiser: TypeAlias = str | optax.GradientTransformation | optax.MultiSteps
_MOMENTUM, _ADAM_RATE = 0.9, 1e-3
_HEAVIEST = 10  # at the pace 1, momentum keeps a spike stable up to 38 times the mean weight
_FIRST_PACE, _FASTEST_PACE, _STEP = 1 / 16, 100, 3
_WORTH_MORE, _STEEP = 0.002, 0.03  # shares of the error that a step of the search takes off


def rounded_down(rate: float) -> float:
    """Rates come in few values, because each is compiled anew."""
    return 2.0 ** math.floor(math.log2(rate))


def _parts(params: PyTree) -> PyTree:
    return {name: name for name in params}


@lru_cache(64)
def _rule(optimiser: Optimiser, rate: float, own_rate: float | None, slower: float) -> Optimiser:
    """The head always takes SGD with momentum, so that ρ means the same under any optimiser."""
    plain = optax.sgd(slower * rate, _MOMENTUM)
    if optimiser == "sgd":
        return plain
    rule = optax.adam(own_rate or _ADAM_RATE) if isinstance(optimiser, str) else optimiser
    rule = rule.gradient_transformation() if isinstance(rule, optax.MultiSteps) else rule
    rule = rule if slower == 1 else optax.chain(rule, optax.scale(slower))
    both = optax.partition({"network": rule, "head": plain}, _parts)

    def update(gradient: PyTree, state: PyTree, params: PyTree, **batch: Any) -> tuple:  # noqa: ANN401
        """A line search or its like sees the network's weights, with the head held fixed."""

        def masked(tree: PyTree) -> PyTree:
            return tree | {"head": jax.tree.map(lambda _: optax.MaskedNode(), params["head"])}

        def loss(own: PyTree) -> jax.Array:
            return batch["value_fn"](own | {"head": params["head"]})

        own = {"grad": masked(gradient), "value_fn": loss, "obj_fn": loss}
        own["grad_fn"] = lambda at, _: jax.grad(loss)(at)
        given = {name: own.get(name, value) for name, value in batch.items()}
        return both.update(gradient, state, params, **given)

    return optax.GradientTransformationExtraArgs(both.init, update)  # type: ignore[arg-type]


@dataclass
class Trainer:
    """Trains on the rows of one sample, or on some of them, whose `groups` share a spike each."""

    spiked: networks.Spiked
    start: PyTree
    sample: Sample
    loss: Loss
    optimiser: Optimiser
    rate: float
    given_rate: float | None
    batch_size: int
    epochs: int
    seed: int

    def with_spikes(self, rows: Sample) -> Sample:
        """Some rows of the sample, merged, with their spikes as `groups`."""
        known, n = self.sample, len(self.sample.X)
        number = labelled(np.concatenate([known.X, rows.X]), np.concatenate([known.y, rows.y]))[1]
        spike = np.zeros(number.max() + 1, int)
        spike[number[:n]] = known.groups
        return rows._replace(groups=spike[number[n:]]).merged()

    def _loads(self, rows: Sample) -> np.ndarray:
        """How often each spike is met in an epoch, counted in rows of the mean weight."""
        firsts, site = labelled(rows.X)
        loads = np.bincount(rows.groups[firsts][site], rows.weights / rows.weights.mean())  # type: ignore[index]
        return loads[loads > 0]

    def pace(self, rho: float, rows: Sample) -> float:
        # The cross-entropy's curvature is at most a quarter of the squared loss's.
        gentler = 1 if self.loss == "squared" else 4
        typical = np.median(self._loads(rows))
        return float(rho * typical * self.rate / self.batch_size / (1 - _MOMENTUM) / gentler)

    def train(self, rows: Sample, rho: float) -> networks.History:
        pace, loads = self.pace(rho, rows), self._loads(rows) / np.median(self._loads(rows))
        fastest = pace * max(1, loads.max() / _HEAVIEST)  # above 1, the head would overshoot
        slower = 1 if fastest <= 1.001 or self.given_rate else rounded_down(1 / fastest)
        # Once the head has shrunk every residual by e⁻⁶, the network hardly moves any more.
        enough = max(20, math.ceil(6 / (slower * pace * loads.min()))) if rho else self.epochs
        return networks.train_sgd(
            self.spiked,
            rows.X,
            rows.y,
            [min(self.epochs, enough)],
            _rule(self.optimiser, self.rate, self.given_rate, slower),  # type: ignore[arg-type]
            seed=self.seed,
            batch_size=self.batch_size,
            loss=self.loss,
            weights=rows.weights,
            variables=self.spiked.placed(self.start, self.sample.X, rho, self.sample.groups),
        )

    def search(self, rows: Sample, error_of: Callable[[float], float]) -> dict[float, float]:
        """The errors of heights, a factor of three apart, as far as the error goes on falling."""
        unit = self.pace(1, rows)
        first = min(1, max(_FIRST_PACE, 1 / self.epochs)) / unit
        # Below the least, the epochs end the training before the head does.
        least, most = 0.1 / self.epochs / unit, (1 if self.given_rate else _FASTEST_PACE) / unit
        with progress.bar("heights", None) as bar:
            errors, falling = {first: error_of(first)}, 0.0
            for factor in _STEP, 1 / _STEP:
                rho = first
                while least <= factor * rho <= 1.001 * most:
                    best, rho = min(errors.values()), factor * rho
                    errors[rho] = error_of(rho)
                    bar.update()
                    if (falling := 1 - errors[rho] / (best or 1)) < _WORTH_MORE or not best:
                        break
                else:
                    if rho != first and falling > _STEEP:
                        _warn_of_the_end(rho, factor)
                if min(errors.values()) < errors[first]:
                    break
        return dict(sorted(errors.items()))


def _warn_of_the_end(rho: float, factor: float) -> None:
    remedy = "Raise epochs" if factor < 1 else "Lower learning_rate"
    warn(
        f"The best rho, {rho:.3g}, is the last that this training allows, and the error still "
        f"falls steeply there. {remedy}.",
        ConvergenceWarning,
    )


def without_head(history: networks.History) -> networks.History:
    params = history.params["params"]
    headless = params | {"head": jax.tree.map(np.zeros_like, params["head"])}
    return dataclasses.replace(history, params=history.params | {"params": headless})
