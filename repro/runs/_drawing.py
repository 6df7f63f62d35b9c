"""What a figure's `plot` draws with."""

import functools
import sys
import textwrap
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.types import Floats
from repro.errors import InputError
from repro.runs._config import Config, differences
from repro.runs._result import Result
from repro.runs._statistics import mean_and_error
from repro.runs._style import LEAST_ON_SLIDES, SLIDES_SCALE, Style, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure, FigureBase


@dataclass
class _Request:
    """How the caller of a `styled` function wants it drawn."""

    style: Style = "paper"
    ax: "Axes | None" = None
    panel: int = 0
    panels_made: int = 0


_request: ContextVar[_Request | None] = ContextVar("request", default=None)


class Plot(Protocol):
    def __call__(
        self, result: Result, style: Style = "paper", *, ax: "Axes | None" = None, panel: int = 0
    ) -> "Figure": ...


def _canvas(width: float, height: float) -> "Figure":
    from repro.runs._picture import Picture

    request = _request.get() or _Request()
    scale = SLIDES_SCALE if request.style == "slides" else 1
    figure = Picture(figsize=(scale * width, scale * height), layout="constrained")
    figure.style = request.style
    return figure


def _subplots(parent: "FigureBase", rows: int, columns: int, **options: object) -> Any:  # noqa: ANN401
    """`parent.subplots`, with the caller's own axes in the place of the panel asked for."""
    axes, request = parent.subplots(rows, columns, **options), _request.get()  # type: ignore[call-overload]
    if request is None or request.ax is None:
        return axes
    place = request.panel - request.panels_made
    request.panels_made += rows * columns
    if not 0 <= place < rows * columns:
        return axes
    if np.ndim(axes) == 0:
        return request.ax
    axes.flat[place] = request.ax
    return axes


def panels(
    rows: int, columns: int, size: tuple[float, float] = (3.3, 2.8), **options: object
) -> tuple["Figure", Any]:
    """Make a figure that keeps the package's style when it is saved, and shows in Jupyter.

    Args:
        rows: The rows of panels.
        columns: The columns of panels.
        size: The width and height of one panel, in inches.
        **options: Further arguments of Matplotlib's `subplots`.

    Returns:
        The figure, and its axes as `subplots` gives them.

    Example:
        >>> figure, (left, right) = panels(1, 2, size=(3, 2))
        >>> figure.get_size_inches()
        array([6., 2.])
    """
    figure = _canvas(size[0] * columns, size[1] * rows)
    return figure, _subplots(figure, rows, columns, **options)


def shades(count: int) -> Floats:
    """Colours, light to dark, for an ordered family of curves.

    Args:
        count: The number of curves.

    Returns:
        A row of red, green, blue and opacity for each.

    Example:
        >>> shades(3).shape
        (3, 4)
    """
    import matplotlib

    return matplotlib.colormaps["viridis"](np.linspace(0.85, 0.05, count))


def footnote(result: Result, paper: Config) -> str:
    changes = [
        f"{field} = {ours} (paper preset: {theirs})"
        for field, (ours, theirs) in differences(result.config, paper).items()
        if theirs != ""  # free text, which the note shows
    ]
    reduced = f"Reduced or altered run: {'; '.join(changes)}." if changes else ""
    return f"{result.note} {reduced}".strip()


def styled(plot: Callable[[Result], "Figure"]) -> Plot:
    """Decorate a figure's `plot`.

    Args:
        plot: A function from a result to a Matplotlib figure, in a module that has `PRESETS`.

    Returns:
        The same under the package's style, with the result's note and any reduction written below.
        It also takes the further arguments of `Result.plot`.

    Example:
        >>> from repro import runs
        >>> runs.run("haas.double_descent", "smoke").plot().get_supxlabel()  # its `plot` is styled
        'Reduced or altered run: train_size = 40 ...'
    """

    @functools.wraps(plot)
    def styled_plot(
        result: Result, style: Style = "paper", *, ax: "Axes | None" = None, panel: int = 0
    ) -> "Figure":
        if style is not None:
            checks.choice("style, if not None,", style, ("paper", "slides"))
        if panel and ax is None:
            raise InputError("A single panel needs ax=, the axes to draw it into.")
        request = _Request(style, ax, checks.count("panel", panel, minimum=0))
        return _drawn(plot, result, request)

    return styled_plot


def _drawn(plot: Callable[[Result], "Figure"], result: Result, request: _Request) -> "Figure":
    token = _request.set(request)
    try:
        with style(request.style if request.ax is None else None):
            figure = plot(result)
            if request.ax is not None:
                return _with_one_panel(figure, request.ax, request)
            _annotate(
                figure,
                footnote(result, sys.modules[plot.__module__].PRESETS["paper"]),
                request.style,
            )
    finally:
        _request.reset(token)
    return figure


def _with_one_panel(rest: "Figure", ax: "Axes", request: _Request) -> "Figure":
    if request.panel >= request.panels_made:
        raise InputError(
            f"panel must be below {request.panels_made}; they count from 0, row by row."
        )
    if rest.legends and ax.get_legend() is None and ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="x-small")
    return ax.get_figure(root=True)  # type: ignore[return-value]


def _annotate(figure: "Figure", note: str, name: Style) -> None:
    from matplotlib.text import Text

    for text in figure.findobj(Text) if name == "slides" else []:
        text.set_fontsize(max(float(text.get_fontsize()), LEAST_ON_SLIDES))
    if note:
        size, per_inch = {"paper": (7.5, 20), "slides": (10, 12), None: (7.5, 16)}[name]
        lines = textwrap.fill(note, int(per_inch * figure.get_figwidth()), max_lines=12)
        figure.supxlabel(lines, x=0.01, ha="left", fontsize=size, color="0.3", parse_math=False)


def band(axis: "Axes", x: ArrayLike, draws: ArrayLike, *line: str, **options: object) -> None:
    """Draw a mean over independent draws, with its 95% confidence band.

    Args:
        axis: Where to draw.
        x: The horizontal coordinates.
        draws: An array (draws, len(x)).
        *line: A format string of Matplotlib's `plot`, such as "o-".
        **options: Its other arguments.

    Example:
        >>> figure, axis = panels(1, 1)
        >>> band(axis, [0, 1], [[1, 2], [3, 4]])
        >>> axis.lines[0].get_ydata()
        array([2., 3.])
    """
    mean, half = mean_and_error(draws)
    (curve,) = axis.plot(x, mean, *line, **options)  # type: ignore[arg-type]
    low = np.maximum(mean - half, np.min(draws, axis=0))  # stays positive on a log axis
    axis.fill_between(x, low, mean + half, color=curve.get_color(), alpha=0.2, linewidth=0)
