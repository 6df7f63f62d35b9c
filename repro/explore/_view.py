"""A view: numbers on a grid, and how to show them."""

import html
from dataclasses import dataclass
from typing import TYPE_CHECKING

from repro.explore import _drawing
from repro.explore._layout import Layout

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class View:
    """Sliders over numbers that were computed ahead. In Jupyter it shows itself, and is live.

    Attributes:
        dataset: Every number, with an axis for each slider.

    Example:
        >>> from repro.explore import spikes
        >>> spikes().dataset.test_error.dims
        ('rho', 'gamma')
    """

    dataset: "xr.Dataset"
    layout: Layout

    @property
    def caption(self) -> str:
        """The words above the sliders."""
        return self.layout.caption

    def __repr__(self) -> str:
        return f"<View: {self.layout.title}>"

    def _repr_html_(self) -> str:
        # A frame of its own runs its script in every kind of notebook.
        content = html.escape(_drawing.document([(self.layout, self.dataset)], ""))
        return (
            f'<iframe title="{self.layout.title}" srcdoc="{content}" '
            'style="width: 100%; height: 46rem; border: 0; background: white"></iframe>'
        )
