"""What a figure's `plot` draws with."""

import functools
import inspect
import string
import textwrap
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.intervals import mean_and_error
from repro._core.types import Floats
from repro.errors import InputError
from repro.runs._config import Config, differences
from repro.runs._style import LEAST_ON_SLIDES, SLIDE, Style, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Result: TypeAlias = Any  # `runs.Result`, which draws through this file
Draw: TypeAlias = Callable[[Result], "Figure | None"]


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


def _canvas(size: tuple[float, float], name: Style) -> "Figure":
    from repro.runs._picture import Picture

    figure = Picture(figsize=size, layout="constrained")
    figure.style = name
    return figure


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
        >>> from repro.runs import panels
        >>> figure, (left, right) = panels(1, 2, size=(3, 2))
        >>> figure.get_size_inches()
        array([6., 2.])
    """
    request = _request.get() or _Request()
    figure = _canvas((size[0] * columns, size[1] * rows), request.style)
    axes = figure.subplots(rows, columns, **options)  # type: ignore[call-overload]
    place = request.panel - request.panels_made
    request.panels_made += rows * columns
    if request.ax is not None and 0 <= place < rows * columns:
        if np.ndim(axes) == 0:
            return figure, request.ax
        axes.flat[place] = request.ax
    return figure, axes


def lettered(figure: "Figure") -> "Figure":
    """Put (a), (b), … before the titles of a figure's panels.

    Args:
        figure: What `panels` made, once it is drawn.

    Returns:
        The same figure.

    Example:
        >>> from repro.runs import lettered, panels
        >>> lettered(panels(1, 2)[0]).axes[1].get_title("left")
        '(b)'
    """
    own = [axis for axis in figure.axes if axis.axison and axis.get_label() != "<colorbar>"]
    for letter, axis in zip(string.ascii_lowercase, own, strict=False):
        title = axis.get_title("left") or axis.get_title()
        axis.set_title("", loc="center")
        axis.set_title(f"({letter}) {title}".strip(), loc="left")
    return figure


def legend(owner: "Axes | Figure", columns: int = 2) -> None:
    """Draw a legend where it can hide no data: below a panel, or above a whole figure.

    Args:
        owner: The panel; or the figure, whose legend has each label of its panels once.
        columns: The entries side by side.

    Example:
        >>> from repro.runs import band, legend, panels
        >>> figure, axis = panels(1, 1)
        >>> band(axis, [0, 1], [[1, 2]], label="risk")
        >>> legend(axis)
        >>> axis.get_legend().texts[0].get_text()
        'risk'
    """
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.transforms import offset_copy

    request = _request.get() or _Request()
    if isinstance(owner, Figure):
        pairs = (zip(*axis.get_legend_handles_labels(), strict=True) for axis in owner.axes)
        entries = {label: handle for own in pairs for handle, label in own}
        owner.legend(entries.values(), entries, loc="outside upper center", ncols=columns)
    elif not owner.get_legend_handles_labels()[0]:
        return
    elif owner is request.ax and request.style == "slides":
        owner.legend(loc="center left", bbox_to_anchor=(1.02, 0.5))
    else:
        gap = 3.3 * matplotlib.rcParams["font.size"]  # the ticks and the label lie between
        below = offset_copy(owner.transAxes, owner.get_figure(root=True), y=-gap, units="points")
        owner.legend(
            loc="upper center", bbox_to_anchor=(0.5, 0), bbox_transform=below, ncols=columns
        )


def shades(count: int, colours: str = "viridis") -> Floats:
    """Colours, light to dark, for an ordered family of curves.

    Args:
        count: The number of curves.
        colours: A colour map of Matplotlib. Give a second family in a picture another one.

    Returns:
        A row of red, green, blue and opacity for each.

    Example:
        >>> from repro.runs import shades
        >>> shades(3).shape
        (3, 4)
    """
    import matplotlib

    return matplotlib.colormaps[colours](np.linspace(0.8, 0.05, count))


def footnote(result: Result, paper: Config | None) -> str:
    changes = [
        f"{field} = {ours} (paper preset: {theirs})"
        for field, (ours, theirs) in differences(result.config, paper or result.config).items()
        if theirs != ""  # free text, which the note shows
    ]
    reduced = f"Reduced or altered run: {'; '.join(changes)}." if changes else ""
    return f"{result.note} {reduced}".strip()


def styled(plot: Callable[[Result], "Figure"]) -> Plot:
    """Decorate a figure's `plot`.

    Args:
        plot: A function from a result to a Matplotlib figure.

    Returns:
        The same under the package's style, with the result's note and any reduction written below.
        It also takes the further arguments of `Result.plot`.

    Example:
        >>> from repro import runs
        >>> runs.run("haas.double_descent", "smoke").plot().get_supxlabel()  # its `plot` is styled
        'Reduced or altered run: train_size = 40 ...'
    """

    if hasattr(plot, "is_styled"):
        return plot  # type: ignore[return-value]

    @functools.wraps(plot)
    def styled_plot(
        result: Result, style: Style = "paper", *, ax: "Axes | None" = None, panel: int = 0
    ) -> "Figure":
        return drawn([plot], result, style, ax, panel)

    styled_plot.is_styled = True  # type: ignore[attr-defined]
    return styled_plot


def _carried_out(draws: Sequence[Draw], result: Result, request: _Request) -> "list[Figure]":
    """The pictures in their order, as far as the panel that is asked for."""
    token, figures = _request.set(request), []
    try:
        for draw in draws:
            if (figure := inspect.unwrap(draw)(result)) is not None:
                figures.append(figure)
            if request.panels_made > request.panel >= 0:
                break
    finally:
        _request.reset(token)
    return figures


def count_panels(draws: Sequence[Draw], result: Result) -> int:
    _carried_out(draws, result, request := _Request(panel=-1))
    return request.panels_made


def drawn(
    draws: Sequence[Draw], result: Result, name: Style, ax: "Axes | None" = None, panel: int = 0
) -> "Figure":
    """The first picture; or one panel of any of them, on a slide or in the caller's axes."""
    figure = if_any(draws, result, name, ax, panel)
    if not hasattr(figure, "savefig"):
        raise InputError(f"plot must return its Matplotlib figure; got {figure!r}.")
    return figure  # type: ignore[return-value]


def if_any(
    draws: Sequence[Draw], result: Result, name: Style, ax: "Axes | None" = None, panel: int = 0
) -> "Figure | None":
    if name is not None:
        checks.choice("style, if not None,", name, ("paper", "slides"))
    is_slide = name == "slides" and ax is None
    if checks.count("panel", panel, minimum=0) and ax is None and not is_slide:
        raise InputError('A single panel needs the style "slides", or ax=, the axes to draw into.')
    with style(name if ax is None else None):
        request = _Request(name, _canvas(SLIDE, name).subplots() if is_slide else ax, panel)
        figure = next(reversed(_carried_out(draws, result, request)), None)
        if figure is None or not hasattr(figure, "savefig"):
            return figure
        if request.ax is not None and (request.panels_made or panel or not is_slide):
            figure = _with_one_panel(figure, request.ax, request)
        if ax is None:
            presets = getattr(inspect.unwrap(draws[0]), "__globals__", {}).get("PRESETS", {})
            _annotate(figure, footnote(result, presets.get("paper")), name)
    return figure


def _with_one_panel(rest: "Figure", ax: "Axes", request: _Request) -> "Figure":
    if request.panel >= request.panels_made:
        raise InputError(
            f"panel must be below {request.panels_made}; they count from 0, row by row."
        )
    if rest.legends and ax.get_legend() is None and ax.get_legend_handles_labels()[0]:
        ax.legend(loc="center left", bbox_to_anchor=(1.02, 0.5))
    return ax.get_figure(root=True)  # type: ignore[return-value]


def _plain_ticks(figure: "Figure") -> None:
    """On a short logarithmic axis, 0.2 and 0.5 read better than a crowd of 2 × 10⁻¹."""
    from matplotlib import ticker

    for axis in (each for panel in figure.axes for each in (panel.xaxis, panel.yaxis)):
        low, high = axis.get_view_interval()
        if (
            isinstance(axis.get_major_formatter(), ticker.LogFormatter)
            and 3e-6 < 3 * low < high < 60 * low
        ):
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high / low < 20 else (1, 3)))
            axis.set_major_formatter(lambda x, _: f"{x:,.9f}".rstrip("0").rstrip("."))
            axis.set_minor_formatter(ticker.NullFormatter())


def _annotate(figure: "Figure", note: str, name: Style) -> None:
    from matplotlib.text import Text

    if name:
        _plain_ticks(figure)
    for text in figure.findobj(Text) if name == "slides" else []:
        text.set_fontsize(max(float(text.get_fontsize()), LEAST_ON_SLIDES))
    if note:
        size, per_inch = {"paper": (7, 22), "slides": (10, 12), None: (7.5, 16)}[name]
        lines = textwrap.fill(note, int(per_inch * figure.get_figwidth()), max_lines=12)
        figure.supxlabel(lines, x=0.01, ha="left", fontsize=size, color="0.3", parse_math=False)


def band(axis: "Axes", x: ArrayLike, draws: ArrayLike, *line: str, **options: object) -> None:
    """Draw a mean over independent draws, with its 95% confidence band.

    Args:
        axis: Where to draw.
        x: The horizontal coordinates.
        draws: An array (draws, len(x)), or a DataArray with the axis "draw".
        *line: A format string of Matplotlib's `plot`, such as "o-".
        **options: Its other arguments.

    Example:
        >>> from repro.runs import band, panels
        >>> figure, axis = panels(1, 1)
        >>> band(axis, [0, 1], [[1, 2], [3, 4]])
        >>> axis.lines[0].get_ydata()
        array([2., 3.])
    """
    if hasattr(draws, "dims"):
        draws = draws.dropna("draw", how="all").transpose("draw", ...).values  # type: ignore[union-attr]
    if not np.size(draws):  # a short run may reach what is measured in no draw
        return
    mean, half = mean_and_error(draws)
    (curve,) = axis.plot(x, mean, *line, **options)  # type: ignore[arg-type]
    low = np.maximum(mean - half, np.min(draws, axis=0))  # stays positive on a log axis
    axis.fill_between(x, low, mean + half, color=curve.get_color(), alpha=0.2, linewidth=0)
