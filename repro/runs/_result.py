"""What an experiment's `compute` returns."""

import dataclasses
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from repro._core import checks, files
from repro.errors import DataError, InputError
from repro.runs import _archive, _axes, _drawing, _migration, _registry
from repro.runs._claims import Claim, decided_table
from repro.runs._config import Config
from repro.runs._experiment import Experiment
from repro.runs._style import Style

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


C = TypeVar("C", bound=Config)


class Result(Mapping[str, np.ndarray], Generic[C]):
    """A dataset, with the config that gave it. In Jupyter it shows its picture and its claims.

    `result[name]` is an array or a coordinate of the dataset, in NumPy. A masked array comes back
    masked, and in the dataset it has NaN there.

    Args:
        config: The experiment's settings.
        arrays: All that `plot` and `claims` need: an `xarray.Dataset`, or a dict. Its values are
            plain arrays, or pairs such as ("draw n", array) that name the axes. One that is named
            like its only axis gives that axis's coordinates.
        note: A text to print under the picture and to store in the JSON.

    Attributes:
        dataset: The arrays, as an `xarray.Dataset`.
        origins: Where it was computed: for each part, a dict with "part", "code", "commit", "jax",
            "device" and "seconds". What is not known is None.

    Example:
        >>> from repro.runs import Config, Result
        >>> result = Result(Config(), {"n": ("n", [10, 100]), "risk": ("n", [0.5, 0.2])})
        >>> result["risk"], result.dataset.risk.sel(n=100).item()
        (array([0.5, 0.2]), 0.2)
    """

    def __init__(self, config: C, arrays: _axes.Arrays, note: str = "") -> None:
        # First, so that a pickle has run a user's file before it needs the class of the config.
        self._experiment = _registry.home_of(type(config))
        self.name = self._experiment.name if self._experiment else "result"
        self.config, self.note, self.dataset = config, note, _axes.dataset_of(arrays)
        self.environment: dict[str, Any] = {}  # as the stored JSON has it
        self.origins: list[dict[str, Any]] = []
        self.replication: dict[str, Any] = {}  # what `repro replicate` has added

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_arrays" in state:  # a pickle of formats 1 and 2
            name, arrays = state["name"], state.pop("_arrays")
            state["dataset"] = _migration.result(name, state["config"], arrays)
            state["origins"] = _migration.origins(name, state["environment"])
        vars(self).update({"_experiment": None, "replication": {}} | state)

    def __getitem__(self, name: str) -> np.ndarray:
        return _axes.values_of(self.dataset.variables[name])

    def __iter__(self) -> Iterator[str]:
        return map(str, self.dataset.data_vars)

    def __len__(self) -> int:
        return len(self.dataset.data_vars)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Result):
            return NotImplemented
        same = (self.config.stored(), self.note) == (other.config.stored(), other.note)
        return same and self.dataset.equals(other.dataset)

    def __repr__(self) -> str:
        return f"<Result of {self.name}: {', '.join(self)}>"

    @property
    def experiment(self) -> Experiment:
        if self.name in _registry.names():
            return _registry.find(self.name)
        if self._experiment is None:
            raise InputError(
                f"The picture and the claims of {self.name} are code, and opening a result runs "
                f'none. Name the file that has them: runs.load(path, experiment="{self.name}.py").'
            )
        return self._experiment

    def section(self, name: str) -> "xr.Dataset":
        """What `with_sections` was given under this name. It is empty if the run has none."""
        return _axes.section(self.dataset, name)

    def header(self) -> dict[str, Any]:
        """All that is stored beside the dataset."""
        return {
            "name": self.name,
            "config": self.config.stored(),
            "note": self.note,
            "environment": self.environment,
            "origins": self.origins,
        } | ({"replication": self.replication} if self.replication else {})

    def save(self, path: Path | str) -> None:
        """Write all of it to one .npz file, which `runs.load(path)` reads.

        Another result in that place is kept under a numbered name, and any other file is refused.
        """
        if (target := Path(path).expanduser()).suffix.lower() != ".npz":
            raise InputError(f"A result is saved in NumPy's format, so {path} must end in .npz.")
        if target.exists() and not self._is_in(target):
            names = (Path(f"{each}.npz") for each in files.numbered(target.with_suffix("")))
            target.rename(beside := next(n for n in names if not n.exists()))
            logging.getLogger("repro").warning("%s held another result, now %s.", target, beside)
        _archive.write(target, self.header(), self.dataset)

    def _is_in(self, file: Path) -> bool:
        """Whether writing this result to the file loses nothing."""
        try:
            header, arrays = _archive.read(file, "")
        except DataError:
            raise InputError(
                f"{file} holds no result that this release can read, so it was left alone. Save "
                "under another name."
            ) from None
        is_alike = (header["config"], header["note"]) == (self.config.stored(), self.note)
        return is_alike and self.dataset.identical(_axes.dataset_of(arrays))

    def plot(self, style: Style = "paper", *, ax: "Axes | None" = None, panel: int = 0) -> "Figure":
        """Draw the first picture, or one panel. Of a printed figure, it has the paper's panels.

        Args:
            style: "paper"; "slides" for one panel in large letters; or None for your own
                Matplotlib settings.
            ax: Your own axes, to draw just one panel into, under your own settings.
            panel: Which one that is. They count from 0, row by row, through all the pictures.

        Returns:
            The Matplotlib figure.
        """
        if not (draws := list(self.experiment.pictures.values())):
            raise InputError(f"{self.experiment.label} has no picture. Give it a plot(result).")
        return _drawing.drawn(draws, self, style, ax, panel)

    def pictures(self, style: Style = "paper") -> "dict[str, Figure]":
        """Draw everything.

        Args:
            style: As for `plot`.

        Returns:
            The picture "plot", and the further ones by their names. With "slides" there is one
            for each panel, and they are called "1", "2", ….
        """
        if not (draws := self.experiment.pictures):
            return {}
        if style == "slides":
            count = _drawing.count_panels(list(draws.values()), self) or 1
            return {str(panel + 1): self.plot(style, panel=panel) for panel in range(count)}
        first, *further = draws
        found = {name: _drawing.if_any([draws[name]], self, style) for name in further}
        return {first: self.plot(style)} | {k: v for k, v in found.items() if v is not None}

    def to_frame(self, *names: str) -> "pd.DataFrame":
        """The arrays as a tidy table, with a row for each number.

        Args:
            *names: The arrays to take. By default they are all.

        Returns:
            The column `array`, one for each axis with its coordinates, and `value`. An axis's
            column is empty for an array without it. Unnamed axes are `axis_0`, `axis_1`, ….
        """
        for name in names:
            checks.choice("An array", name, list(map(str, self.dataset.variables)))
        return _axes.table(self.dataset, names or list(self))

    def claims(self) -> list[Claim]:
        """The experiment's statements, checked on these arrays."""
        module = self.experiment.module
        found = list(module.claims(self)) if hasattr(module, "claims") else []
        if not all(isinstance(each, Claim) for each in found):
            raise InputError(
                f"claims of {self.experiment.label} must return a list of runs.claim(…)."
            )
        return [self._with_replication(each) for each in found]

    def _with_replication(self, claim: Claim) -> Claim:
        """A claim that was reworded or given another tolerance since has none."""
        again = dict(self.replication.get("claims", {}).get(claim.name, {}))
        if again.pop("expected", None) != claim.expected:
            return claim
        return dataclasses.replace(claim, replication={"seed": self.replication["seed"], **again})

    def _ipython_display_(self) -> None:
        from IPython.display import Markdown, display

        if self._experiment is None and self.name not in _registry.names():
            display(self.dataset)
            return
        display(
            *(self.pictures().values() or [self.dataset]), Markdown(decided_table(self.claims()))
        )
