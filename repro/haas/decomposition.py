"""Figure 1's spiky-smooth fits split into a smooth signal and spikes that absorb the noise."""

from typing import TYPE_CHECKING

import numpy as np

from repro import runs
from repro.haas import _circle
from repro.haas.fig1 import PRESETS, Config, compute
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


__all__ = ["PRESETS", "Config", "claims", "compute", "plot"]

_PARTS = {
    "kernel": ("spiky_kernel", "kernel_signal", "kernel_spikes"),
    "network": ("spiky", "signal", "spikes"),
}


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    figure, axes = runs.panels(2, 3, (3.3, 2.5), sharey=True)
    at = _circle.angles_of(result["x"])
    for (model, names), row in zip(_PARTS.items(), axes, strict=True):
        titles, colours = (model, "= signal", "+ spikes"), ("red", "green", "purple")
        for axis, name, title, colour in zip(row, names, titles, colours, strict=True):
            axis.plot(result["angles"], result[name], color=COLOURS[colour], linewidth=1)
            _circle.angle_axis(axis, title, truth=name != names[2])
        row[0].plot(at, result["y"], "ko", markersize=3, label="$y$")
        row[2].plot(
            at, result["y"] - result["x"][:, 0], "k+", markersize=5, label="noise $y - f^*$"
        )
        row[0].set_ylabel("$f$")
    for axis in axes[0, ::2]:
        axis.legend(loc="lower center", ncols=2)
    return figure


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, found = result.config, []
    at = np.searchsorted(result["angles"], _circle.angles_of(result["x"]))
    noise, source = result["y"] - result["x"][:, 0], "signal and spike decomposition"
    for model, names in _PARTS.items():
        whole, signal, spikes = (result[name] for name in names)
        enough = model == "kernel" or (config.width >= 10_000 and config.epochs >= 2_500)
        found += [
            runs.claim(
                f"The {model}'s parts add up to the whole", source, "largest difference",
                np.abs(signal + spikes - whole).max(),
                expect.below(1e-12 if model == "kernel" else 1e-4),  # float64 and float32 sums
            ),
            # The signal's three or so degrees of freedom take up a fifth of the noise.
            runs.claim(
                f"The {model}'s spikes take up the noise", source, "correlation at the data",
                np.corrcoef(spikes[at], noise)[0, 1], expect.above(0.8),
                enough=enough and config.has_authors_points,
            ),
        ]  # fmt: skip
    return found


if __name__ == "__main__":
    runs.main("haas.decomposition")
