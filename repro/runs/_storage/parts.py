"""A computation over a grid, in pieces that are stored as they finish, each with its own origin."""

import itertools
import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote

import numpy as np

from repro._core import files, progress, threads
from repro.errors import DataError, InputError
from repro.runs import _archive, _axes, _migration, _origins
from repro.runs._config import Config, plain
from repro.runs._experiment import Experiment
from repro.runs._storage import keys, store

if TYPE_CHECKING:
    import xarray as xr

log = logging.getLogger("repro")
C = TypeVar("C", bound=Config)
_REMEDY = "Delete it or give --recompute, and it will be computed anew."


@dataclass
class Parts:
    """Where one run keeps its parts. A `compute` with a parameter `parts` gets it, for `grid`.

    Parts lie in `work` until the result is stored, or for good in `kept` if they ask to.

    Example:
        >>> Parts().environments  # for each part so far, where it was computed
        {}
    """

    experiment: Experiment | None = None
    work: Path | None = None
    kept: Path | None = None
    recompute: bool = False
    environments: dict[str, dict[str, Any]] = field(default_factory=dict)
    reused: set[str] = field(default_factory=set)
    _grids: Counter[str] = field(default_factory=Counter)

    def _stored(
        self, file: Path, config: Config, point: dict[str, Any]
    ) -> tuple[dict, "xr.Dataset"]:
        header, arrays = _archive.read(file, _REMEDY)
        wanted, stored = config.stored(), store.config_in(header, self.experiment).stored()
        if odd := [name for name in wanted | stored if wanted.get(name) != stored.get(name)]:
            said = ", ".join(f"{k} = {stored.get(k)} in place of {wanted.get(k)}" for k in odd)
            raise DataError(f"{file} was computed with {said}. {_REMEDY}")
        if header.get("point", point) != point:
            raise DataError(f"{file} holds the part {header['point']}, and not {point}. {_REMEDY}")
        if header["format"] < 3 and self.experiment:
            arrays = _migration.part(self.experiment.name, config, point, arrays)
        return header["environment"], _axes.dataset_of(arrays)

    def _get(
        self, measure: Callable[..., _axes.Arrays], config: Config, point: dict[str, Any],
        label: str, keep: bool,
    ) -> "xr.Dataset":  # fmt: skip
        import jax

        from repro._core import devices

        folder, file = (keep and self.kept) or self.work, None
        if folder and self.experiment:
            prefix = quote(label, safe="") + "-"
            file = Path(f"{keys.folder(folder, self.experiment, config, prefix=prefix)}.npz")
            is_wanted = not self.recompute or label in self.environments
            if devices.on_all_processes(is_wanted and file.exists()):
                if label not in self.environments:
                    self.reused.add(label)
                self.environments[label], dataset = self._stored(file, config, point)
                return dataset
        described = _origins.describe(self.experiment.source if self.experiment else b"")
        start = time.perf_counter()
        dataset = _axes.dataset_of(measure(config, **point))
        self.environments[label] = described | {"seconds": round(time.perf_counter() - start, 1)}
        if file and jax.process_index() == 0:
            files.remove_abandoned(file.parent, 0, file.name)
            header = {"config": config.stored(), "note": "", "point": point}
            _archive.write(file, header | {"environment": self.environments[label]}, dataset)
        return dataset

    def warn_of_other_code(self, code: str) -> None:
        others = [self.environments[label] for label in self.reused]
        if commits := [
            each.get("commit") or "unknown" for each in others if each.get("code") != code
        ]:
            log.warning(
                "%d of %d parts were computed by other code than this (commit %s), as the result's "
                "`origins` show. --recompute computes them anew.",
                len(commits), len(self.environments), ", ".join(sorted(set(commits))),
            )  # fmt: skip


def _is_one_process() -> bool:
    """Several processes must all make their calls in the same order, which threads would not."""
    import jax

    return jax.process_count() == 1


def grid(
    measure: Callable[..., _axes.Arrays],
    config: C | Callable[..., C],
    axes: Mapping[str, Sequence[object]],
    parts: Parts | None = None,
    *,
    label: str | None = None,
    keep: bool = False,
    threaded: bool = False,
) -> "xr.Dataset":
    """Call `measure(config, **point)` at every point of a grid, and join what it returns.

    Args:
        measure: It returns arrays, in any form that `Result` takes, and depends on nothing but its
            arguments.
        config: The settings. A part is shared by all runs in which they are equal, so leave at
            their defaults those that it does not need. It may be a function of the point.
        axes: For each name, the numbers or texts that it takes.
        parts: What `compute` was given. With it, each finished point is stored, and a run that was
            interrupted goes on where it was.
        label: The name of a point's file, such as "n{n}". By default it is made from the point.
        keep: At the `paper` preset, keep the parts after the result is stored, for other runs.
        threaded: Take one point on each core at once. `measure` must then be safe in threads.

    Returns:
        A dataset with these axes in front. Where points differ in their own coordinates or arrays,
        what a point lacks is NaN.

    Example:
        >>> found = grid(lambda config, n: {"root": n**0.5}, Config(), {"n": [4, 9]})
        >>> found.root.sel(n=9).item()
        3.0
    """
    parts, values = parts or Parts(), {name: plain(name, each) for name, each in axes.items()}
    for name, each in values.items():
        if not (isinstance(each, tuple) and all(map(np.isscalar, each))):
            raise InputError(
                f"The axis {name} needs a list of numbers or texts; got {axes[name]!r}."
            )
    distinct = {name: list(dict.fromkeys(each)) for name, each in values.items()}  # type: ignore[call-overload]
    title = getattr(getattr(measure, "func", measure), "__name__", "part").strip("_<>")
    if label is None:
        parts._grids[title] += 1  # a second grid of one function may have been given other data
        again = "" if parts._grids[title] == 1 else f".{parts._grids[title]}"
        label = "-".join([title + again, *(f"{name}_{{{name}}}" for name in axes)])
    places, earlier = list(itertools.product(*distinct.values())), list(parts.environments)
    labels = {place: label.format(**dict(zip(axes, place, strict=True))) for place in places}

    def cell(place: tuple) -> "xr.Dataset":
        point = dict(zip(axes, place, strict=True))
        own = config if isinstance(config, Config) else config(**point)
        return parts._get(measure, own, point, labels[place], keep)

    if not (threaded and len(places) > 1 and _is_one_process()):
        return _axes.stacked({at: cell(at) for at in progress.track(places, title)}, distinct)
    cells = dict(zip(places, threads.mapped(cell, places, title), strict=True))
    # The origins are listed in the order of the grid, and not in that of finishing.
    ordered = dict.fromkeys([*earlier, *labels.values(), *parts.environments])
    parts.environments = {name: parts.environments[name] for name in ordered}
    return _axes.stacked(cells, distinct)
