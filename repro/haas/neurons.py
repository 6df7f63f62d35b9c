"""Twelve hidden neurons of Figure 1's spiky-smooth network: ReLUs with a faint, fast ripple."""

from typing import TYPE_CHECKING

import numpy as np

from repro import runs
from repro.haas import _circle
from repro.haas.fig1 import PRESETS, Config, compute
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


__all__ = ["PRESETS", "Config", "claims", "compute", "plot"]


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    figure, axes = runs.panels(3, 4, (2.6, 1.9), sharex=True)
    for number, (axis, neuron) in enumerate(zip(axes.flat, result["neurons"], strict=False), 1):
        axis.plot(result["angles"], neuron, color=COLOURS["red"], linewidth=0.6)
        _circle.angle_axis(axis, f"neuron {number}", truth=False)
    for axis in axes[:-1].flat:
        axis.set_xlabel("")
    for axis in axes[:, 0]:
        axis.set_ylabel("activation")
    return figure


def _ripple_where_on(angles: np.ndarray, neuron: np.ndarray, amplitude: float) -> np.ndarray:
    """What the best affine function of x leaves of a neuron, well inside its ReLU's rise."""
    on = neuron > 10 * amplitude
    affine = np.c_[_circle.on_circle(angles[on]), np.ones(on.sum())]
    return neuron[on] - affine @ np.linalg.lstsq(affine, neuron[on])[0]


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    neurons, amplitude = result["neurons"], (result.config.rho * result.config.gamma) ** 0.5
    peaks = (np.diff(np.sign(np.diff(neurons))) < 0).sum(1)
    ripple = np.concatenate([_ripple_where_on(result["angles"], n, amplitude) for n in neurons])
    source = "plots of single neurons"
    return [
        runs.claim(
            "Where its ReLU is off, a neuron ripples with amplitude √(ργ)", source,
            "deepest dip over √(ργ)", -neurons.min() / amplitude, expect.near(1, 0.01),
        ),
        runs.claim(  # a sine's root mean square is 1/√2; unfinished periods move that a little
            "Where its ReLU is on, it is affine in x up to the same ripple", source,
            "root mean square residual over √(ργ/2)", (2 * np.mean(ripple**2)) ** 0.5 / amplitude,
            expect.near(1, 0.05), enough=result.config.gamma <= 1e-3,
        ),
        runs.claim(
            "No single neuron is a spike: each oscillates all round the circle", source,
            "median number of local maxima, against one for each data point", np.median(peaks),
            expect.above(result.config.points), enough=result.config.gamma <= 1e-3,
        ),
    ]  # fmt: skip


if __name__ == "__main__":
    runs.main("haas.neurons")
