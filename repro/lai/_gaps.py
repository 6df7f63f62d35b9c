"""What fitting the labels costs, in time and in test accuracy (section 5 of the paper)."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from repro import networks
from repro._core.types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Gaps(NamedTuple):
    """The stopping times of one run, None where not reached, and the gaps between them."""

    t_opt: float | None
    t_label: float | None
    time: float | None
    accuracy: float | None


def gaps(times: Floats, label_error: Floats, test_error: Floats, tolerance: float = 0.0) -> Gaps:
    """t_label − t_opt, and the test accuracy lost between them; 0 unless t_opt comes first."""
    t_opt = networks.t_opt(times, test_error)
    t_label = networks.t_label(times, label_error, tolerance)
    if t_label is None:
        return Gaps(t_opt, None, None, None)
    if t_opt is None or t_opt >= t_label:
        return Gaps(t_opt, t_label, 0.0, 0.0)
    lost = np.interp(t_label, times, test_error) - test_error.min()
    return Gaps(t_opt, t_label, t_label - t_opt, float(lost))


def mark(axis: "Axes", gap: Gaps, colour: str = "0.35") -> None:
    """Draw both stopping times, and shade the time between them."""
    for time, name, side in ((gap.t_opt, "opt", "right"), (gap.t_label, "label", "left")):
        label = rf"$t_\mathrm{{{name}}}$"
        if time is None:
            height = 0.03 if name == "opt" else 0.11
            axis.text(0.1, height, f"{label} not reached", fontsize=8.5, transform=axis.transAxes)
            continue
        if gap.time == 0 and gap.t_opt is not None:
            side = "left" if name == "opt" else "right"
        axis.axvline(time, color=colour, linewidth=0.7, linestyle=":")
        axis.text(time, 0.03, f" {label} ", ha=side, transform=axis.get_xaxis_transform())
    if gap.time and gap.t_opt is not None:
        axis.axvspan(gap.t_opt, gap.t_opt + gap.time, color="0.93", zorder=0)
