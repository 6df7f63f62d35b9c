"""Pieces of a long figure, each stored when finished, so that no run must last through all."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from repro.runs import _registry
from repro.runs._config import Config
from repro.runs._result import Result
from repro.runs._storage import environment, keys, store

log = logging.getLogger("repro")


@dataclass
class _Parts:
    """Parts lie in `work` until the figure is stored, or for good in `kept` if they ask to."""

    work: Path | None = None
    kept: Path | None = None
    earlier_seconds: list[float] = field(default_factory=list)  # of the parts that were reused

    def get(
        self, config: Config, label: str, compute: Callable[[], Mapping[str, ArrayLike]], *,
        keep: bool = False,
    ) -> Mapping[str, np.ndarray]:  # fmt: skip
        """The arrays of `compute`, which must depend on nothing but `config` and `label`."""
        name, folder = _registry.name_of(type(config)), (keep and self.kept) or self.work
        if folder is None:
            return Result(config, compute())
        file = Path(f"{keys.folder(folder, name, config, prefix=f'{label}-')}.npz")
        if file.exists():
            part = store.load_arrays(name, file, remedy="Delete it, and it will be computed anew.")
            self.earlier_seconds.append(part.environment["seconds"])
            if folder == self.kept:
                origin = part.environment["commit"] or "unknown"
                log.info("Using %s, of commit %s. Delete it to compute it anew.", file, origin)
            return part
        described, start = environment.describe(), time.perf_counter()
        part = Result(config, compute())
        part.environment = described | {"seconds": round(time.perf_counter() - start, 1)}
        store.save_arrays(part, file)
        return part
