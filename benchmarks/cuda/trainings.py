"""The largest training runs of each figure, from its own code at the `paper` preset."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch

import jax
import numpy as np

from benchmarks.cuda import card
from repro import data
from repro._core import devices, precision, threads
from repro.beyond import _head_runs
from repro.haas import _circle, _sphere
from repro.lai import _octants
from repro.networks._models import blocks
from repro.networks._training import driver, footprint
from repro.networks._training.loop import Schedule, Setup
from repro.networks._training.objective import Objective
from repro.networks._training.task import Task


def _blank(kind: Any, shape: tuple[int, ...], train: int) -> Any:  # noqa: ANN401
    """A data set of the true size, since no program depends on the pixels."""
    parts = [(np.zeros((n, *shape), np.uint8), np.arange(n) % 10) for n in (train, 10_000)]
    return kind(*parts[0], *parts[1], official=False, fingerprint="")


_cifar = partial(_blank, data.Cifar10, (32, 32, 3), 50_000)
_fashion = partial(_blank, data.FashionMnist, (28, 28), 60_000)


def _spiky(figure: Any, config: Any) -> None:  # noqa: ANN401
    with patch.object(
        _circle, "both_networks", lambda c, both=_circle.both_networks: {"spiky": both(c)["spiky"]}
    ):
        figure.compute(config)


def _with_a_head(recipe: str, figure: Any, c: Any) -> None:  # noqa: ANN401
    sizes = c.train_size, c.held_out_size, c.test_size
    _head_runs.train(recipe, _fashion(), sizes, 0.2, 0, c.epochs, min(c.rhos))


def _on_a_sample(alpha: float, figure: Any, c: Any) -> None:  # noqa: ANN401
    sample = figure._sample(c, c.stopped_network_limit, 0, on_grid=False)
    figure._network_risks(c, [sample] * c.network_draws, [1e4], alpha)


# Each gets the figure's module and its config, and is stopped where it begins to train.
CASES: dict[str, Callable[[Any, Any], object]] = {
    "lai.fig1": lambda f, c: f._trained_long(c, "widest"),
    "lai.fig1, lazy": lambda f, c: f._trained_long(c, "lazy"),
    "lai.fig2": lambda f, c: f._trained(c, 0, "cross_entropy"),
    "lai.fig3": lambda f, c: _octants.to_the_labels(c, 0),
    "lai.fig4": lambda f, c: f._train(c, _cifar(), 0.6, None),
    "lai.convergence": lambda f, c: f._distances(c, max(c.more_points), max(c.widths)),
    "lai.lemmas": lambda f, c: f._networks(c, max(c.widths), 0),
    "lai.rates": partial(_on_a_sample, 1.0),
    "lai.rates, lazy": partial(_on_a_sample, 1e4),
    "lai.width": lambda f, c: f._wide.train(
        max(c.widths), *[np.linspace(0, 1, max(c.stopped_sizes))] * 2, [1e4], range(c.draws)
    ),
    "haas.fig1": _spiky,
    "haas.fig1_seeds": _spiky,
    "haas.derivatives": lambda f, c: f._networks(c, "spiky", max(c.network_sizes)),
    "haas.double_descent": lambda f, c: f._networks(c, max(c.widths)),
    "haas.networks": lambda f, c: _sphere.risks(c, 0, max(c.sizes)),
    "haas.networks, the law": lambda f, c: _sphere.widths(c.changed(narrowest=c.widest), "n", 4.0),
    "beyond.deep": lambda f, c: f._network_risks(
        c.changed(network_sizes=c.network_sizes[-1:]), "residual", max(f._SPACES)
    ),
    "beyond.human_noise": lambda f, c: f._train(
        c, _cifar(), np.arange(c.train_size + c.held_out_size) % 10, max(c.rhos), None
    ),
    "beyond.initialisation": lambda f, c: f._networks(c, 0),
    "beyond.robustness": lambda f, c: f._networks(c, 0, max(c.network_sizes)),
    "beyond.spike_head": partial(_with_a_head, "conv"),
}


def _running_sums(terms: jax.Array, axis: int, reverse: bool) -> jax.Array:
    """XLA counts `cumsum` as quadratic, although it does not compute it so."""
    return jax.lax.associative_scan(jax.numpy.add, terms, reverse, axis)


class Training(NamedTuple):
    setup: Setup
    schedule: Schedule
    tasks: Task
    dtype: str
    estimate: int  # the bytes of one run, by which `devices` decides
    together: int  # the runs that it then gives the card at once

    def compiled(self, runs: int) -> jax.stages.Compiled:
        with precision.training(self.dtype), card.compiling():
            return footprint.compiled_loop(self.setup, self.schedule, self.tasks, runs)

    def operations(self) -> float:
        """Of one gradient. XLA counts a loop once, so here no layer goes in blocks."""
        (model, loss, method, _), n = self.setup, self.tasks.x.shape[1]
        with (
            precision.training(self.dtype),
            card.planning(),
            patch.object(blocks, "pays", lambda rows, width: False),
            patch.object(jax.lax, "cumsum", _running_sums),
        ):
            task = jax.eval_shape(lambda: jax.tree.map(lambda a: a[0], self.tasks))
            variables = jax.eval_shape(model.initial, 0)
            rows = np.arange(method.rows_per_step(n), dtype=np.int32)
            traced = jax.jit(Objective.gradient).trace(
                Objective(task, model, loss), variables, rows
            )
            return traced.lower(lowering_platforms=("cuda",)).cost_analysis()["flops"]


class _BegunError(Exception):
    pass


def planned(case: str) -> Training:
    """What the figure asks for, and how a card of 16 GB would be given it."""
    figure, train = importlib.import_module(f"repro.{case.partition(',')[0]}"), driver.train

    def stop(work: partial, runs: tuple, size: int, dtype: str, **_: bool) -> None:
        together = devices._plan(len(runs[0]), size)[0]
        raise _BegunError(Training(*work.args[:2], runs[2], dtype, size, together))

    def on_the_card(*given: Any, **options: Any) -> None:  # noqa: ANN401
        with card.compiling(), patch.object(devices, "each_run", stop):
            train(*given, **options)

    try:
        with (
            card.planning(),
            patch.object(driver, "train", on_the_card),
            # In turn, since threads would undo each other's patches in any order.
            patch.object(threads, "mapped", lambda work, items, *_, **__: list(map(work, items))),
        ):
            CASES[case](figure, figure.PRESETS["paper"])
    except _BegunError as begun:
        return begun.args[0]
    raise LookupError(f"{case} trains no network.")
