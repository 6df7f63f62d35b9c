"""What a figure's `plot` draws with."""

import functools
import sys
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from repro._core.types import Floats
from repro.runs._config import Config, differences
from repro.runs._result import Result
from repro.runs._statistics import mean_and_error
from repro.runs._style import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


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
    from repro.runs._picture import Picture

    figure = Picture(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)  # type: ignore[call-overload]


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


def styled(plot: Callable[[Result], "Figure"]) -> Callable[[Result], "Figure"]:
    """Decorate a figure's `plot`.

    Args:
        plot: A function from a result to a Matplotlib figure, in a module that has `PRESETS`.

    Returns:
        The same under the package's style, with the result's note and any reduction written below.

    Example:
        >>> from repro import runs
        >>> runs.run("haas.double_descent", "smoke").plot().get_supxlabel()  # its `plot` is styled
        'Reduced or altered run: train_size = 40 ...'
    """

    @functools.wraps(plot)
    def styled_plot(result: Result) -> "Figure":
        with style():
            figure = plot(result)
            text = footnote(result, sys.modules[plot.__module__].PRESETS["paper"])
            if text:
                lines = textwrap.fill(text, int(20 * figure.get_figwidth()), max_lines=12)
                figure.supxlabel(
                    lines, x=0.01, ha="left", fontsize=7.5, color="0.3", parse_math=False
                )
        return figure

    return styled_plot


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
