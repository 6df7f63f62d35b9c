"""The spiky-smooth kernel: a smooth kernel plus a spike of height ρ and width γ."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from repro import kernels, regression, runs
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    smooth_bandwidth: float = 1.0
    rho: float = 0.1
    gamma: float = 0.01
    reach: float = 0.15
    """The picture spans ± this distance."""


PRESETS = {"paper": Config(), "laptop": Config(), "smoke": Config()}


def compute(config: Config) -> runs.Result[Config]:
    smooth = kernels.Laplace(config.smooth_bandwidth)

    def spiky(gamma: float) -> "kernels.Kernel":
        return kernels.SpikySmooth(smooth, kernels.Laplace(gamma), config.rho)

    offsets = config.reach * np.arange(-600, 601)[:, None] / 600
    x, y = np.linspace(0, 1, 21), np.random.default_rng(config.seed).standard_normal(21)
    midpoints, gammas = (x[1:] + x[:-1]) / 2, (0.1, 0.01, 0.003, 0.001)
    ridge = regression.ridge(smooth, x, y, config.rho, solver="dense")(midpoints)
    fits = [regression.interpolate(spiky(g), x, y, solver="dense")(midpoints) for g in gammas]
    return runs.Result(
        config,
        {
            "offset": ("offset", offsets[:, 0]),
            "gamma": ("gamma", gammas),
            "smooth": ("offset", smooth(offsets, np.zeros((1, 1)))[:, 0]),
            "spiky": ("offset", spiky(config.gamma)(offsets, np.zeros((1, 1)))[:, 0]),
            "distance_to_ridge": ("gamma", np.abs(fits - ridge).max(1)),
        },
    )


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    config = result.config
    figure, axis = runs.panels(1, 1, (3.6, 2.8))
    axis.plot(result["offset"], result["smooth"], "--", label=r"smooth $\tilde k$")
    axis.plot(result["offset"], result["spiky"], label=r"spiky-smooth $\tilde k + \rho\,k_\gamma$")
    arrow = {
        "arrowstyle": "<->",
        "color": "k",
        "linewidth": 0.7,
        "shrinkA": 0,
        "shrinkB": 0,
        "mutation_scale": 6,
    }
    beside, level = 0.2 * config.reach, np.interp(config.gamma, result["offset"], result["spiky"])
    axis.hlines([1, 1 + config.rho], 0, beside, color=COLOURS["grey"], linewidth=0.5, linestyle=":")
    axis.annotate("", (beside, 1), (beside, 1 + config.rho), arrowprops=arrow)
    axis.text(1.15 * beside, 1 + config.rho / 2, rf"$\rho = {config.rho:g}$", va="center")
    axis.annotate("", (-config.gamma, level), (0, level), arrowprops=arrow)
    axis.text(-1.4 * config.gamma, level, rf"$\gamma = {config.gamma:g}$", ha="right", va="center")
    axis.set(xlabel="$x - x′$", ylabel="$k(x, x′)$")
    runs.legend(axis)
    return figure


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    return [
        runs.claim(
            "As γ → 0 the interpolant is, off the data, ridge regression with ridge ρ",
            "Figure 2",
            "distance between the points for γ = 0.1, 0.01, 0.003, 0.001",
            result["distance_to_ridge"],
            expect.falling(),
            covers=runs.covering("kernels, one draw", n=21),
        )
    ]


if __name__ == "__main__":
    runs.main("haas.fig2")
