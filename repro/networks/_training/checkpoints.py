"""The checkpoints of `train_flow` and `train_sgd`: a file for each run, in one folder."""

import json
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from repro._core import devices, files
from repro.errors import InputError
from repro.networks._program.fingerprint import is_key, plain
from repro.networks._training import checkpoint_files, loop, origin

_CURVES = "loss", "label_error", "probe"


def _named(prefix: str, tree: object) -> dict[str, np.ndarray]:
    return {f"{prefix}{index}": plain(leaf) for index, leaf in enumerate(jax.tree.leaves(tree))}


def _row_times(schedule: loop.Schedule, count: int) -> np.ndarray:
    """The time that each row of the path holds, after so many records."""
    if schedule.path_rows is None:
        return np.zeros(0)
    rows = schedule.path_rows[:count]
    return schedule.times[:count][np.r_[rows[1:] != rows[:-1], True]]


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

    def resumed(self, run: loop.Run, schedule: loop.Schedule) -> tuple[loop.Run, int]:
        if not (stored := self._stored):
            return run, 0
        now = stored["next"] - stored["left"]
        count = int((schedule.times <= now).sum())
        records = jax.tree.map(np.array, run.records)
        for name in _CURVES:
            records[name][:count] = stored[name][self._places(schedule.times[:count], "times")]
        ends = [
            loop.position_after(records, jnp.int32(k), schedule)[2] for k in range(1, count + 1)
        ]
        if any(ends) and schedule.times[np.argmax(ends)] < now:
            raise self._passed(schedule.times[np.argmax(ends)])
        if schedule.path_rows is not None:
            done = (
                schedule.path_rows[count] if count < len(schedule.times) and not ends[-1] else None
            )
            places = self._places(_row_times(schedule, count)[:done], "path_times")
            for index, leaf in enumerate(jax.tree.leaves(records["path"]) if len(places) else []):
                leaf[: len(places)] = stored[f"path{index}"][places]

        fresh, structure = jax.tree.flatten(run.state)
        leaves = [stored[f"state{index}"] for index in range(len(fresh))]
        state = jax.tree.unflatten(
            structure,
            [
                jax.random.wrap_key_data(jnp.asarray(leaf)) if is_key(like) else leaf
                for leaf, like in zip(leaves, fresh, strict=True)
            ],
        )
        left = stored["left"] + (
            schedule.times[min(count, len(schedule.times) - 1)] - stored["next"]
        )
        run = loop.Run(run.task, state, records, jnp.int32(count), jnp.asarray(left), ends[-1])
        return run, int(stored["gradients"])

    def save(self, run: loop.Run, schedule: loop.Schedule, gradients: int) -> None:
        if jax.process_index():
            return
        count = int(run.slot)
        arrays: dict[str, Any] = {
            "format": checkpoint_files.FORMAT,
            "origin": json.dumps(self._origin),
            "gradients": gradients,
            "left": run.left,
            "next": schedule.times[min(count, len(schedule.times) - 1)],
            "times": schedule.times[:count],
            "path_times": _row_times(schedule, count),
            **{name: np.asarray(run.records[name])[:count] for name in _CURVES},
            **_named("state", run.state),
            **_named("path", run.records["path"]),
        }
        with files.replacing(self._file) as file:
            np.savez(file, **arrays)
