"""What determines a training run, so that a checkpoint resumes no other.

The network and the method count by their traced programs. Those change with the versions of the
libraries, so across versions they count by what they compute, and the method by its constants too.
"""

from collections.abc import Callable
from importlib import metadata
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from repro._core import devices, precision, release
from repro._core.types import PyTree
from repro.networks._pair import Variables
from repro.networks._program import fingerprint, walk
from repro.networks._training.loop import Run, Setup
from repro.networks._training.objective import Objective

_TRIAL_ROWS = 32
_ROUNDING = 1e-4  # by which two devices or versions may differ


class Program(NamedTuple):
    trace: str
    values: list[float]  # what it computes in a short trial
    constants: str = ""

    def is_same(self, other: "Program", are_comparable: bool) -> bool:
        if len(self.values) != len(other.values) or self.constants != other.constants:
            return False
        is_alike = np.allclose(self.values, other.values, _ROUNDING, 0, equal_nan=True)
        return is_alike and (self.trace == other.trace or not are_comparable)


class Origin(NamedTuple):
    digests: dict[str, str]
    programs: dict[str, Program]
    versions: dict[str, str]
    shapes: str  # of all that a checkpoint holds

    @classmethod
    def restored(cls, stored: list[Any]) -> "Origin":
        digests, programs, versions, shapes = stored
        return cls(digests, {k: Program(*each) for k, each in programs.items()}, versions, shapes)

    @property
    def name(self) -> str:
        return fingerprint.of_pieces([repr(self)])

    def changes(self, other: "Origin") -> list[str]:
        are_comparable = self.versions == other.versions
        return [name for name, each in self.digests.items() if other.digests[name] != each] + [
            name
            for name, each in self.programs.items()
            if not each.is_same(other.programs[name], are_comparable)
        ]


def _of_arrays(tree: PyTree) -> str:
    return fingerprint.of_pieces(list(map(fingerprint.plain, jax.tree.leaves(tree))))


def _traced(function: Callable, *arguments: PyTree) -> walk.ClosedJaxpr:
    with precision.on_host():
        return jax.make_jaxpr(function)(*arguments)


def _of_network(objective: Objective, variables: Variables, batch: int, is_drawn: bool) -> Program:
    def all_it_does(
        objective: Objective, variables: Variables, rows: jax.Array, seed: int
    ) -> PyTree:
        def loss(params: PyTree) -> PyTree:
            return objective(variables | {"params": params}, rows, jax.random.key(seed))

        model, x = objective.model, objective.task.x[rows]
        start = model.initial(seed, x[:1]) if is_drawn else None
        return start, jax.grad(loss, has_aux=True)(variables["params"]), model.predict(variables, x)

    rows = np.arange(min(_TRIAL_ROWS, len(objective.task.x)))
    gradient = jax.jit(Objective.gradient)(objective, variables, rows)
    norms = [float(optax.tree.norm(tree)) for tree in (variables["params"], gradient)]
    return Program(
        fingerprint.whole(_traced(all_it_does, objective, variables, np.arange(batch), 0)), norms
    )


def of(setup: Setup, run: Run, is_drawn: bool) -> Origin:
    """That of a run before its first step. `is_drawn` says that its seed gave the variables."""
    variables, task = jax.device_get((run.state.variables, run.task))
    unplanned = setup.model.unplanned()
    objective, method = Objective(task, unplanned, setup.loss), setup.method
    ones = jax.tree.map(np.ones_like, variables["params"])
    steps = _traced(method.trial, ones)
    with precision.on_host():
        moved, platform = jax.jit(method.trial)(ones), devices.platform()
    return Origin(
        {
            "the data": _of_arrays(task._replace(probe=None)),
            "the probe": _of_arrays(task.probe),
            "the loss": setup.loss,
            "the start": "drawn" if is_drawn else _of_arrays(variables),
            "the method": method.signature,
        },
        {
            "the network": _of_network(
                objective, variables, method.rows_per_step(len(task.x)), is_drawn
            ),
            "the optimiser": Program(
                fingerprint.whole(steps), np.ravel(moved).tolist(), fingerprint.constants(steps)
            ),
        },
        {name: metadata.version(name) for name in ("flax", "optax")}
        | {"jax": jax.__version__, "repro": release.code(), "platform": platform},
        repr(
            [(a.shape, str(a.dtype)) for a in jax.tree.leaves((run.state, run.records["probe"][0]))]
        ),
    )
