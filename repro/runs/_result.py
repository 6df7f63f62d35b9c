"""What a figure's `compute` returns."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from repro.errors import InputError
from repro.runs import _registry
from repro.runs._claims import Claim, markdown_table
from repro.runs._config import Config

if TYPE_CHECKING:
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

    def plot(self) -> "Figure":
        """The picture, a Matplotlib figure."""
        return _registry.module(self.name).plot(self)

    def claims(self) -> list[Claim]:
        """The paper's statements, checked on these arrays."""
        return list(_registry.module(self.name).claims(self))

    def _ipython_display_(self) -> None:
        from IPython.display import Markdown, display

        display(self.plot(), Markdown(markdown_table(self.claims())))
