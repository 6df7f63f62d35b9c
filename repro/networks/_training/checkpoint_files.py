"""Which file in a folder a run resumes from, and which it writes.

A file is named after its seed and its origin, which it also holds. Those of format 1 hold no origin,
and are named after a digest of the seed and the data.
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
_REMEDY = "If that is harmless, reuse=True resumes it."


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
        witness = read(file, ["witness"])["witness"]
        if np.allclose(np.r_[witness[:-3], witness[-2:]], wanted, 1e-4, 0, equal_nan=True):
            return file
    return None


class Files(NamedTuple):
    resumed: Path | None
    written: Path


def find(folder: Path, setup: Setup, seed: int, run: Run, origin: Origin, reuse: bool) -> Files:
    own, found = folder / f"seed{seed}-{origin.name}.npz", []
    accepting = Files(None, own.with_stem(own.stem + _REUSED))
    for file in folder.glob(f"seed{seed}-*.npz"):
        stored = Origin.restored(json.loads(read(file, ["origin"])["origin"].item()))
        rank = len(changes := origin.changes(stored)), file.stem.endswith(_REUSED)
        found.append((*rank, -file.stat().st_mtime, changes, stored, file))
    *_, changes, stored, closest = min(found, key=lambda each: each[:3], default=[None] * 3)
    accepts_old = reuse or released_work.is_accepted()
    if closest and not changes and (accepts_old or not closest.stem.endswith(_REUSED)):
        if stored.versions != origin.versions:
            log.warning(
                "Resuming %s, which other versions of JAX or of this package wrote.", closest
            )
        return Files(closest, closest)
    old = _of_format_1(folder, setup, seed, run, origin)
    if old and accepts_old:
        return accepting._replace(resumed=old)
    if closest and reuse and stored.shapes == origin.shapes:
        return accepting._replace(resumed=closest)
    if old:
        log.warning(
            "Training anew beside %s, whose release did not record its origin. %s", old, _REMEDY
        )
    elif closest:
        cause = f"{' and '.join(changes)} changed" if changes else "reuse=True made that"
        remedy = f" {_REMEDY}" * (stored.shapes == origin.shapes)
        log.warning("Training anew beside %s, since %s.%s", closest, cause, remedy)
    return Files(None, own)
