"""What a figure's `compute` returns."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro.errors import InputError
from repro.runs import _registry
from repro.runs._claims import Claim, markdown_table
from repro.runs._config import Config
from repro.runs._style import Style

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


C = TypeVar("C", bound=Config)


class Result(Mapping[str, np.ndarray], Generic[C]):
    """Named arrays, with the config that gave them. In Jupyter it shows its picture and claims.

    Args:
        config: The figure's settings.
        arrays: All that `plot` and `claims` need.
        note: A text to print under the picture and to store in the JSON.

    Example:
        >>> Result(Config(), {"risk": [0.5, 0.2]})["risk"]
        array([0.5, 0.2])
    """

    def __init__(self, config: C, arrays: Mapping[str, ArrayLike], note: str = "") -> None:
        self.config = config
        self.note = note
        self.name = _registry.name_of(type(config))
        self.environment: dict[str, Any] = {}  # as the stored JSON has it
        self._arrays = {name: np.array(value) for name, value in arrays.items()}
        for name, array in self._arrays.items():
            if array.dtype == object:
                raise InputError(f"{name} is not a plain array, and results hold no pickles.")

    def __getitem__(self, name: str) -> np.ndarray:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Result):
            return NotImplemented
        same = (self.config, self.note, set(self)) == (other.config, other.note, set(other))
        return same and all(np.array_equal(self[name], other[name]) for name in self)

    def __repr__(self) -> str:
        return f"<Result of {self.name}: {', '.join(self)}>"

    def plot(self, style: Style = "paper", *, ax: "Axes | None" = None, panel: int = 0) -> "Figure":
        """Draw the picture.

        Args:
            style: "paper", "slides" with larger letters, or None for your own Matplotlib settings.
            ax: Your own axes, to draw just one panel into, under your own settings.
            panel: Which one that is. They count from 0, row by row.

        Returns:
            The Matplotlib figure.
        """
        plot = _registry.module(self.name).plot
        is_usual = (style, ax, panel) == ("paper", None, 0)  # all that an unstyled `plot` can do
        return plot(self) if is_usual else plot(self, style, ax=ax, panel=panel)

    def to_frame(self, *names: str) -> "pd.DataFrame":
        """The arrays as a tidy table, with a row for each number.

        Args:
            *names: The arrays to take. By default they are all.

        Returns:
            The columns `array`, `axis_0`, `axis_1`, … and `value`. An axis's column has the index
            along it, and is empty for an array with fewer axes.
        """
        import pandas as pd

        for name in names:
            checks.choice("An array", name, self)
        arrays = {name: self[name] for name in names or self}
        axes = [f"axis_{axis}" for axis in range(max(map(np.ndim, arrays.values()), default=0))]
        tables = [
            pd.DataFrame(
                {
                    "array": name,
                    **dict(zip(axes, map(np.ravel, np.indices(a.shape)), strict=False)),
                    "value": a.ravel(),
                }
            )
            for name, a in arrays.items()
        ]
        return pd.concat(tables, ignore_index=True)[["array", *axes, "value"]].astype(
            dict.fromkeys(axes, "Int64")
        )

    def claims(self) -> list[Claim]:
        """The paper's statements, checked on these arrays."""
        return list(_registry.module(self.name).claims(self))

    def _ipython_display_(self) -> None:
        from IPython.display import Markdown, display

        display(self.plot(), Markdown(markdown_table(self.claims())))
