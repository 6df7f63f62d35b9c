"""Which file in a folder a run resumes from, and which it writes.

A file is named after its seed and its origin, which it also holds. Those of format 1 hold no
origin, and are named after a digest of the seed and the data.
"""

import hashlib
import json
import logging
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from repro._core import released_work
from repro._core.types import PyTree
from repro.errors import DataError
from repro.networks._training import optimiser
from repro.networks._training.loop import Run, Setup
from repro.networks._training.origin import Origin

log = logging.getLogger("repro")
FORMAT = 2
_REUSED = "-reused"  # ends the name of a run that went on from one with another origin
_REMEDY = " If that is harmless, reuse=True resumes it."


def read(file: Path, names: Collection[str] | None = None) -> dict[str, np.ndarray]:
    try:
        with np.load(file) as archive:
            if archive["format"] > FORMAT:
                raise DataError(f"{file} is a checkpoint of a later release. Upgrade.")
            return {name: archive[name] for name in names or archive}
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise DataError(f"{file} is damaged. Delete it, to train anew.") from None


def _first_losses(rule: optax.GradientTransformation, params: PyTree) -> jax.Array:
    """The trial by which format 1 told optimisers apart, as far as its step 100."""
    small = jax.tree.map(lambda a: jnp.ones((1,) * a.ndim, a.dtype), params)

    def step(carry: tuple[PyTree, optax.OptState], scale: jax.Array) -> tuple[tuple, jax.Array]:
        def loss(at: PyTree) -> jax.Array:
            return scale * optax.tree.sum(jax.tree.map(jnp.arcsinh, at))

        at, state = carry
        value, gradient = jax.value_and_grad(loss)(at)
        return optimiser.stepped(rule, state, at, value, gradient, loss), value

    scales = jnp.geomspace(10, 0.01, 2_000)[:101]
    return jax.lax.scan(step, (small, rule.init(small)), scales)[1][jnp.array([1, 10, 100])]


def _of_format_1(folder: Path, setup: Setup, seed: int, run: Run, origin: Origin) -> Path | None:
    if not any(folder.glob("[0-9a-f]" * 16 + "-*.npz")):
        return None
    task = jax.device_get(run.task)
    shapes = [(a.shape, str(a.dtype)) for a in jax.tree.leaves((run.state, task))]
    digest = hashlib.sha256(repr((seed, setup.loss, setup.method.signature, shapes)).encode())
    for array in jax.tree.leaves(task):
        digest.update(np.ascontiguousarray(array).data)
    rule, params = getattr(setup.method, "optimiser", None), run.state.variables["params"]
    wanted = np.r_[
        _first_losses(rule, params) if rule else [], origin.programs["the network"].values
    ]
    for file in sorted(folder.glob(f"{digest.hexdigest()[:16]}-*.npz")):
        stored = read(file, ["witness"])["witness"]  # its name in format 1
        if np.allclose(np.r_[stored[:-3], stored[-2:]], wanted, 1e-4, 0, equal_nan=True):
            return file
    return None


class Files(NamedTuple):
    resumed: Path | None
    written: Path


class _Stored(NamedTuple):
    file: Path
    origin: Origin
    changes: list[str]

    @property
    def is_reused(self) -> bool:
        return self.file.stem.endswith(_REUSED)


def _closest(folder: Path, seed: int, origin: Origin) -> _Stored | None:
    found = []
    for file in folder.glob(f"seed{seed}-*.npz"):
        stored = Origin.restored(json.loads(read(file, ["origin"])["origin"].item()))
        found.append(_Stored(file, stored, origin.changes(stored)))
    found.sort(key=lambda each: (len(each.changes), each.is_reused, -each.file.stat().st_mtime))
    return found[0] if found else None


def find(folder: Path, setup: Setup, seed: int, run: Run, origin: Origin, reuse: bool) -> Files:
    own, closest = folder / f"seed{seed}-{origin.name}.npz", _closest(folder, seed, origin)
    accepts_old = reuse or released_work.is_accepted()
    if closest and not closest.changes and (accepts_old or not closest.is_reused):
        if closest.origin.versions != origin.versions:
            log.warning("Resuming %s, which other versions of the libraries wrote.", closest.file)
        return Files(closest.file, closest.file)
    old = _of_format_1(folder, setup, seed, run, origin)
    fitting = closest.file if closest and closest.origin.shapes == origin.shapes else None
    if accepted := (accepts_old and old) or (reuse and fitting):
        return Files(accepted, own.with_stem(own.stem + _REUSED))
    if old:
        cause = "its release did not record the network and the optimiser"
        log.warning("Training anew beside %s, since %s.%s", old, cause, _REMEDY)
    elif closest:
        cause = f"{' and '.join(closest.changes)} changed" if closest.changes else "it was reused"
        log.warning(
            "Training anew beside %s, since %s.%s", closest.file, cause, _REMEDY * bool(fitting)
        )
    return Files(None, own)
