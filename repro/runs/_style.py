"""The plot styles. They apply inside `styled` functions only, and need no LaTeX."""

from contextlib import AbstractContextManager, nullcontext
from typing import Literal, TypeAlias

Style: TypeAlias = Literal["paper", "slides"] | None  # None is the user's own settings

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

SETTINGS: dict[str, object] = {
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


SLIDES_SCALE = 1.55  # of a panel's size, since the letters are wider too
LEAST_ON_SLIDES = 12  # points
_FOR_SLIDES: dict[str, object] = {
    "font.family": "DejaVu Sans",
    "mathtext.fontset": "dejavusans",
    "font.size": 14,
    "axes.titlesize": 14,
    "axes.linewidth": 1.1,
    "lines.linewidth": 2.4,
    "lines.markersize": 6,
    "legend.fontsize": LEAST_ON_SLIDES,
    "xtick.labelsize": 13,
    "ytick.labelsize": 13,
    "savefig.dpi": 120,
}


def style(name: Style = "paper") -> AbstractContextManager[None]:
    import matplotlib.style

    if name is None:
        return nullcontext()
    return matplotlib.style.context(["default", SETTINGS, _FOR_SLIDES if name == "slides" else {}])  # type: ignore[list-item]
