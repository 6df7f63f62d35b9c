"""The one plot style. It applies inside `styled` functions only, and needs no LaTeX."""

import functools
import sys
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from repro.runs._config import differences
from repro.runs._result import Result
from repro.runs._statistics import mean_and_error

# Okabe and Ito's palette, which stays distinct under every common colour blindness.
COLOURS = {
    "blue": "#0072B2",
    "red": "#D55E00",
    "green": "#009E73",
    "orange": "#E69F00",
    "purple": "#CC79A7",
    "sky": "#56B4E9",
    "grey": "#777777",
    "black": "#000000",
}

SETTINGS: dict[Any, Any] = {
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={list(COLOURS.values())})",
    "axes.formatter.use_mathtext": True,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.handlelength": 1.7,
    "legend.labelspacing": 0.25,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "savefig.dpi": 170,
    "pdf.fonttype": 42,
}


def style() -> Any:
    import matplotlib.style

    return matplotlib.style.context(["default", SETTINGS])


def panels(
    rows: int, columns: int, size: tuple[float, float] = (3.3, 2.8), **options: Any
) -> tuple[Any, Any]:
    """A figure and its grid of axes, each of `size` inches. `options` go to `subplots`."""
    from repro.runs._picture import Picture

    figure = Picture(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def shades(count: int) -> Any:
    """Colours, light to dark, for an ordered family of curves."""
    import matplotlib

    return matplotlib.colormaps["viridis"](np.linspace(0.85, 0.05, count))


def footnote(result: Result, paper: Any) -> str:
    changes = [
        f"{field} = {ours} (paper preset: {theirs})"
        for field, (ours, theirs) in differences(result.config, paper).items()
        if theirs != ""  # free text, which the note shows
    ]
    reduced = f"Reduced or altered run: {'; '.join(changes)}." if changes else ""
    return f"{result.note} {reduced}".strip()


def styled(plot: Callable[[Result], Any]) -> Callable[[Result], Any]:
    """Decorates a figure's `plot`: applies the style, and says below if the run was reduced."""

    @functools.wraps(plot)
    def styled_plot(result: Result) -> Any:
        with style():
            figure = plot(result)
            text = footnote(result, sys.modules[plot.__module__].PRESETS["paper"])
            if text:
                lines = textwrap.fill(text, int(20 * figure.get_figwidth()))
                figure.supxlabel(lines, x=0.01, ha="left", fontsize=7.5, color="0.3")
        return figure

    return styled_plot


def band(axis: Any, x: Any, draws: Any, *line: str, **options: Any) -> None:
    """The mean over the first axis of `draws`, with its 95% confidence band."""
    mean, half = mean_and_error(draws)
    (curve,) = axis.plot(x, mean, *line, **options)
    low = np.maximum(mean - half, np.min(draws, axis=0))  # stays positive on a log axis
    axis.fill_between(x, low, mean + half, color=curve.get_color(), alpha=0.2, linewidth=0)
