"""The checkpoints of `train_flow` and `train_sgd`: a file for each run, in one folder."""

import json
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core import devices, files
from repro.errors import InputError
from repro.networks._program.fingerprint import plain
from repro.networks._training import checkpoint_files, loop, origin

_CURVES = "loss", "label_error", "probe"


def _is_key(leaf: Array) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jax.dtypes.prng_key)


def _named(prefix: str, tree: object) -> dict[str, np.ndarray]:
    return {f"{prefix}{index}": plain(leaf) for index, leaf in enumerate(jax.tree.leaves(tree))}


def _row_times(plan: loop.Plan, count: int) -> np.ndarray:
    """The time that each row of the path holds, after so many records."""
    if plan.path_rows is None:
        return np.zeros(0)
    rows = plan.path_rows[:count]
    return plan.times[:count][np.r_[rows[1:] != rows[:-1], True]]


class InFolder:
    def __init__(
        self,
        folder: Path,
        setup: loop.Setup,
        seed: int,
        run: loop.Run,
        *,
        is_drawn: bool,
        reuse: bool,
    ) -> None:
        self._origin = origin.of(setup, run, is_drawn)
        self._source, self._file = checkpoint_files.find(
            folder, setup, seed, run, self._origin, reuse
        )
        is_stored = devices.on_all_processes(self._source is not None)
        self._stored = checkpoint_files.read(self._source) if is_stored and self._source else {}

    def _places(self, wanted: np.ndarray, name: str) -> np.ndarray:
        """Where the stored records have these times."""
        times = np.r_[self._stored[name], np.inf]
        places = np.searchsorted(times, wanted * (1 - 1e-3))
        places = np.where(np.isin(wanted, times), np.searchsorted(times, wanted), places)
        if (lacking := times[places] > wanted * (1 + 1e-3)).any():
            raise self._passed(wanted[lacking][0])
        return places

    def _passed(self, moment: float) -> InputError:
        return InputError(
            f"The run in {self._source} has passed the time {moment:g} without keeping all that is "
            "now asked for there. Ask for later times, or use another folder."
        )

    def resumed(self, run: loop.Run, plan: loop.Plan) -> tuple[loop.Run, int]:
        if not (stored := self._stored):
            return run, 0
        now = stored["next"] - stored["left"]
        count = int((plan.times <= now).sum())
        records = jax.tree.map(np.array, run.records)
        for name in _CURVES:
            records[name][:count] = stored[name][self._places(plan.times[:count], "times")]
        ends = [loop.bearings(records, jnp.int32(k), plan)[2] for k in range(1, count + 1)]
        if any(ends) and plan.times[np.argmax(ends)] < now:
            raise self._passed(plan.times[np.argmax(ends)])
        if plan.path_rows is not None:
            done = plan.path_rows[count] if count < len(plan.times) and not ends[-1] else None
            places = self._places(_row_times(plan, count)[:done], "path_times")
            for index, leaf in enumerate(jax.tree.leaves(records["path"]) if len(places) else []):
                leaf[: len(places)] = stored[f"path{index}"][places]

        fresh, structure = jax.tree.flatten(run.state)
        leaves = [stored[f"state{index}"] for index in range(len(fresh))]
        state = jax.tree.unflatten(
            structure,
            [
                jax.random.wrap_key_data(jnp.asarray(leaf)) if _is_key(like) else leaf
                for leaf, like in zip(leaves, fresh, strict=True)
            ],
        )
        left = stored["left"] + (plan.times[min(count, len(plan.times) - 1)] - stored["next"])
        run = loop.Run(run.task, state, records, jnp.int32(count), jnp.asarray(left), ends[-1])
        return run, int(stored["gradients"])

    def save(self, run: loop.Run, plan: loop.Plan, gradients: int) -> None:
        if jax.process_index():
            return
        count = int(run.slot)
        arrays: dict[str, Any] = {
            "format": checkpoint_files.FORMAT,
            "origin": json.dumps(self._origin),
            "gradients": gradients,
            "left": run.left,
            "next": plan.times[min(count, len(plan.times) - 1)],
            "times": plan.times[:count],
            "path_times": _row_times(plan, count),
            **{name: np.asarray(run.records[name])[:count] for name in _CURVES},
            **_named("state", run.state),
            **_named("path", run.records["path"]),
        }
        with files.replacing(self._file) as file:
            np.savez(file, **arrays)
