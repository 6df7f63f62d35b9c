"""The runs of a sweep as one dataset."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from repro.errors import DataError
from repro.runs import _record, _registry, _stacking
from repro.runs._experiment import Experiment
from repro.runs._result import Result
from repro.runs._storage import store

if TYPE_CHECKING:
    import xarray as xr


def _coordinates(values: list[object]) -> list[object]:
    """Numbers stay numbers. Lists are joined by colons, as on the command line."""
    if all(isinstance(value, int | float) for value in values):
        return values
    return [":".join(map(str, v)) if isinstance(v, tuple) else str(v) for v in values]


def joined(results: Sequence[Result], fields: Sequence[str]) -> "xr.Dataset":
    """The results' datasets along these fields of their configs."""
    taken = {name for each in results for name in [*each.dataset.variables, *each.dataset.dims]}
    columns = {
        f"{field}_setting" if field in taken else field: _coordinates(
            [getattr(each.config, field, None) for each in results]
        )
        for field in fields
    }
    places = list(zip(*columns.values(), strict=True))
    if len(set(places)) < len(places):
        raise DataError(
            "Some of these runs have the same settings, and differ only in their local data. Load "
            "them one by one, with runs.load(path)."
        )
    cells = {place: each.dataset for place, each in zip(places, results, strict=True)}
    return _stacking.stacked(cells, {dim: sorted(set(values)) for dim, values in columns.items()})  # type: ignore[type-var]


def _of_one_version(
    found: dict[Path, Result], experiment: Experiment, out: Path, reuse: bool
) -> list[Result]:
    """A run for each config, all of one code and data: today's if there are any, or the newest."""

    def stored(folder: Path) -> _record.Record | None:
        return found[folder].environment.get("sources")

    def rank(folder: Path) -> tuple[bool, float]:
        is_old = bool(
            _record.Sources(experiment, found[folder].config, out).changes(stored(folder))
        )
        return is_old, -store.path(folder, experiment.name, ".npz").stat().st_mtime

    keys = {folder: folder.name.partition("-")[0] for folder in found}
    ranked, chosen = sorted(found, key=rank), dict[str, Path]()
    for folder in ranked:
        # A config that is there already under another key differs in its local fields.
        is_twin = found[folder].config.stored() == found[ranked[0]].config.stored()
        if reuse or is_twin or _record.agree(stored(folder), stored(ranked[0]), experiment.is_ours):
            chosen.setdefault(keys[folder], folder)
    if left_out := len(set(keys.values())) - len(chosen):
        logging.getLogger("repro").warning(
            "%d runs had other code or data, and are left out. reuse=True takes them.",
            left_out,
        )
    return [found[folder] for folder in sorted(chosen.values())]


def load_sweep(
    name: _registry.Named, out: Path | str = "sweeps", *, reuse: bool = False
) -> "xr.Dataset":
    """Read all finished runs of an experiment's sweeps, and compute nothing.

    Args:
        name: The figure or experiment, as for `run`.
        out: The folder that `sweep` was given.
        reuse: Join runs although their code or data differ. Otherwise it takes those of today's
            code and data, or if there are none, those that go with the newest run.

    Returns:
        One dataset, with an axis for each setting in which the runs differ, and one for the seed.
        A combination that was not run is NaN.

    Example:
        >>> from repro.runs import load_sweep, sweep
        >>> done = sweep("haas.fig2", {"rho": [0.1, 0.3]}, preset="smoke")
        >>> load_sweep("haas.fig2").rho.values
        array([0.1, 0.3])
    """
    experiment = _registry.find(name)
    folders = sorted(Path(out, experiment.name, "runs").glob("*"))
    files = {folder: store.path(folder, experiment.name, ".npz") for folder in folders}
    found = {
        folder: store.read(file, experiment) for folder, file in files.items() if file.exists()
    }
    if not found:
        raise DataError(
            f"{out} holds no finished run of {experiment.name}. Make some with `python -m repro "
            f"sweep {experiment.label}`."
        )
    results = _of_one_version(found, experiment, Path(out), reuse)
    configs = [result.config.stored() for result in results]
    fields = dict.fromkeys(field for config in configs for field in config if field != "seed")
    varied = [f for f in fields if any(config.get(f) != configs[0].get(f) for config in configs)]
    return joined(results, [*varied, "seed"])
