"""Views as one page of Bokeh's plots and sliders. Its script only looks numbers up."""

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from repro._core.colours import COLOURS
from repro.explore._layout import FLOOR, Layout, Mark, Panel

if TYPE_CHECKING:
    import xarray as xr

OPENING = '<!doctype html>\n<meta name="generator" content="repro explore">'
_HEAD = """<html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Overfitting, to play with</title>
<style>
body { font: clamp(1rem, 1.1vw, 1.5rem)/1.45 sans-serif; margin: 1rem auto; max-width: 80em }
body { padding: 0 1rem; color: #111; background: white } p { max-width: 52em }
.row { grid-template-columns: repeat(auto-fit, minmax(clamp(40%, 19em, 100%), 1fr)) }
.row { display: grid; gap: .4rem 1.6rem } .row > * { min-width: 0 } figure { margin: 0 }
figcaption { min-height: 3.2em } figcaption span { white-space: nowrap; font-size: .9em }
.controls { position: sticky; top: 0; z-index: 1; background: white; padding: .3rem 0 }
.controls .row { grid-template-columns: repeat(auto-fit, minmax(9em, 1fr)) }
section + section { border-top: 1px solid #ccc; margin-top: 2rem }
@media screen and (prefers-color-scheme: dark) {
    html { background: white; filter: invert(.9) hue-rotate(180deg) }
}
</style>"""
_LOOK_UP = """
const step = (sum, {categories, value}) => sum * categories.length + categories.indexOf(value);
const place = (own) => own.map((i) => sliders[i]).reduce(step, 0);
for (const {shown, columns} of feeds) {
    const data = {};
    for (const {name, every, own, length} of columns)
        data[name] = every.data.all.slice(place(own) * length, (place(own) + 1) * length);
    shown.data = data;
}
reading.text = sentences[place(sliders.map((_, i) => i))];
"""
_KEYS = {"line": "━", "faint": "─", "dashed": "╍", "dots": "●", "ring": "◯"}
_SLIDER_STYLE = """
:host { font-size: 1em }
.bk-input-group .noUi-target.noUi-horizontal { margin: 12px 16px 14px; width: calc(100% - 32px) }
.noUi-target.noUi-horizontal .noUi-handle {
    width: 30px; height: 30px; right: -15px; top: -11px;
    border: 2px solid white; border-radius: 50%; background: #0072B2; box-shadow: 0 0 3px black;
}
.noUi-touch-area { position: absolute; inset: -10px; width: auto; height: auto }
.noUi-handle:focus { outline: 3px solid #111 }
"""


def _number(value: float) -> str:
    if value < FLOOR:
        return "0" if value < 1e-20 else f"below {FLOOR:g}"
    return f"{float(f'{value:.2g}'):,.9f}".rstrip("0").rstrip(".")


def _as_one_line(dataset: "xr.Dataset", mark: Mark) -> "tuple[xr.Dataset, tuple[str, str]]":
    """The curves of all draws, with a gap after each."""
    along = str(dataset[mark.x].dims[0])
    y = dataset[mark.y].drop_vars(along).pad({along: (0, 1)})
    x = dataset[mark.x].drop_vars(along).pad({along: (0, 1)}).expand_dims(draw=y.sizes["draw"])
    names = f"{mark.y} across", f"{mark.y} up"
    joined = (each.rename({along: "step"}).transpose(..., "draw", "step") for each in (x, y))
    return dataset.assign(dict(zip(names, joined, strict=True))), names


class _Section:
    """The models of one view."""

    def __init__(self, layout: Layout, dataset: "xr.Dataset") -> None:
        from bokeh.models import CategoricalSlider, CustomJS, Div  # type: ignore[attr-defined]

        self.layout, self.dataset, self.feeds, self.stores = layout, dataset, [], {}  # type: ignore[var-annotated]
        self.sliders = []
        for axis, (label, first) in layout.sliders.items():
            labels = [f"{value:,.10g}" for value in dataset[axis].values]
            self.sliders.append(
                CategoricalSlider(
                    categories=labels,
                    value=labels[first],
                    title=label,
                    sizing_mode="stretch_width",
                    stylesheets=[_SLIDER_STYLE],
                    name=f"{layout.title}: {axis}",
                )
            )
        self.plots, sentences = [self._plot(panel) for panel in layout.panels], self._sentences()
        self.reading = Div(
            text=sentences[tuple(first for _, first in layout.sliders.values())],
            styles={"font-size": "1em"},
            sizing_mode="stretch_width",
            name=layout.title,
        )
        given = {"sliders": self.sliders, "feeds": self.feeds, "reading": self.reading}
        look_up = CustomJS(args=given | {"sentences": sentences.ravel().tolist()}, code=_LOOK_UP)
        for slider in self.sliders:
            slider.js_on_change("value", look_up)

    def _sentences(self) -> np.ndarray:
        axes, readings = [*self.layout.sliders], self.layout.readings
        every = self.dataset[list(readings)].to_dataarray().transpose(*axes, "variable")

        def sentence(values: np.ndarray) -> np.ndarray:
            pairs = zip(readings.values(), values, strict=True)
            return np.array(" · ".join(f"{name} <b>{_number(v)}</b>" for name, v in pairs), object)

        return np.apply_along_axis(sentence, -1, every.values)

    def _column(self, name: str, key: str, floor: float) -> tuple[dict[str, Any], np.ndarray]:
        """Where the script finds an array's rows, and the row that is shown first."""
        from bokeh.models import ColumnDataSource

        array, axes = self.dataset[key], [*self.layout.sliders]
        own = [axis for axis in axes if axis in array.dims]
        values = array.transpose(*own, ...).values.clip(floor).astype(np.float32)
        if key not in self.stores:
            self.stores[key] = ColumnDataSource({"all": values.ravel()})
        first = np.ravel(values[tuple(self.layout.sliders[axis][1] for axis in own)])
        places = [axes.index(axis) for axis in own]
        return {"name": name, "every": self.stores[key], "own": places, "length": len(first)}, first

    def _draw(self, plot: Any, mark: Mark, floor: float) -> None:  # noqa: ANN401
        from bokeh.models import ColumnDataSource

        names = mark.x, mark.y
        if "draw" in self.dataset[mark.y].dims:
            self.dataset, names = _as_one_line(self.dataset, mark)
        across, x = self._column("x", names[0], -np.inf)
        up, y = self._column("y", names[1], floor)
        shown = ColumnDataSource({"x": x, "y": y}, name=f"{self.layout.title}: {mark.y}")
        self.feeds.append({"shown": shown, "columns": [across, up]})
        style = {"source": shown, "color": COLOURS[mark.colour]}
        if mark.kind in ("line", "dashed"):
            dashes = "dashed" if mark.kind == "dashed" else "solid"
            plot.line("x", "y", line_width=2.5, line_dash=dashes, **style)
        elif mark.kind == "faint":
            plot.line("x", "y", line_width=1, line_alpha=0.4, **style)
        elif mark.kind == "ring":
            plot.scatter("x", "y", size=14, line_width=2.5, fill_alpha=0, **style)
        else:
            size, alpha = (5, 1) if len(x) < 200 else (4.5, 0.6)  # many would hide the curves
            plot.scatter("x", "y", size=size, fill_alpha=alpha, line_alpha=0, **style)

    def _plot(self, panel: Panel) -> Any:  # noqa: ANN401
        from bokeh.plotting import figure

        plot = figure(
            height=280,
            sizing_mode="stretch_width",
            tools="",
            toolbar_location=None,
            x_axis_label=panel.x_label,
            y_axis_label=panel.y_label,
            x_axis_type="log" if panel.log_x else "linear",
            y_axis_type="log" if panel.log_y else "linear",
        )
        plot.grid.visible, plot.axis.axis_label_text_font_style = False, "normal"
        plot.axis.axis_label_text_font_size, plot.axis.major_label_text_font_size = "16px", "14px"
        if panel.log_x:  # over less than two decades Bokeh would space the ticks evenly
            plot.xaxis.ticker = [10.0**power for power in range(-3, 8)]
        if panel.log_y:
            plot.yaxis.major_label_overrides = {FLOOR: f"≤ {FLOOR:g}"}
        for mark in panel.marks:
            self._draw(plot, mark, FLOOR if panel.log_y else -np.inf)
        # The axes follow what is drawn, and two unseen points keep them from shrinking.
        somewhere = float(self.dataset[panel.marks[0].x].min())
        plot.scatter([somewhere] * 2, list(panel.y_range), alpha=0)
        return plot

    def models(self) -> list[Any]:
        return [*self.sliders, self.reading, *self.plots]

    def html(self, places: dict[str, str]) -> str:
        def caption(panel: Panel) -> str:
            keys = " ".join(
                f'<span><span style="color: {COLOURS[mark.colour]}">{_KEYS[mark.kind]}</span> '
                f"{escape(mark.label)}&ensp;</span>"
                for mark in panel.marks
                if mark.label
            )
            return f"<figcaption><b>{escape(panel.title)}</b><br>{keys}</figcaption>"

        pairs = zip(self.layout.panels, self.plots, strict=True)
        figures = "".join(f"<figure>{caption(p)}{places[plot.id]}</figure>" for p, plot in pairs)
        sliders = "".join(
            f'<div role="group" aria-label="{slider.title}">{places[slider.id]}</div>'
            for slider in self.sliders
        )
        return (
            f"<section><h2>{self.layout.title}</h2><p>{escape(self.layout.caption)}</p>"
            f'<div class="controls"><div class="row">{sliders}</div>'
            f'<div aria-live="polite">{places[self.reading.id]}</div></div>'
            f'<div class="row">{figures}</div></section>'
        )


def document(views: "Sequence[tuple[Layout, xr.Dataset]]", introduction: str) -> str:
    from bokeh.embed import components
    from bokeh.resources import Resources

    sections = [_Section(*view) for view in views]
    script, places = components({m.id: m for section in sections for m in section.models()})
    library = Resources("inline", components=["bokeh", "bokeh-widgets"], log_level="warn")
    body = (section.html(places) for section in sections)
    return "\n".join([OPENING, _HEAD, library.render_js(), introduction, *body, script, ""])
