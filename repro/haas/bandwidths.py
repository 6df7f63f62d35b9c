"""No bandwidth saves the interpolant: large ones spread the noise, small ones lose the signal."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from repro import kernels, regression, runs
from repro._core import progress
from repro._core.types import Floats
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    points: int = 20
    """Points in the two pictures of interpolants."""
    large: float = 1.0
    small: float = 0.003
    sizes: tuple[int, ...] = (100, 1_000, 10_000)
    noise: float = 0.5
    draws: int = 5


PRESETS = {"paper": Config(), "laptop": Config(), "smoke": Config(sizes=(50, 500), draws=1)}

_BANDWIDTHS = np.geomspace(1e-7, 10, 33)


def _target(x: Floats) -> Floats:
    return np.sin(2 * np.pi * x)


def _sample(config: Config, n: int, draw: int) -> tuple[Floats, Floats]:
    rng = np.random.default_rng([config.seed, n, draw])
    x = rng.uniform(size=n)
    return x, _target(x) + config.noise * rng.standard_normal(n)


def _fit(gamma: float, x: Floats, y: Floats) -> "regression.Fit":
    return regression.interpolate(kernels.Laplace(gamma), x, y)


def compute(config: Config) -> runs.Result[Config]:
    x, y = _sample(config, config.points, 0)
    grid = np.union1d(np.linspace(0, 1, 2_001), x)
    cases = product(range(config.draws), config.sizes, _BANDWIDTHS)
    risks = [
        regression.excess_risk(_fit(gamma, *_sample(config, n, draw)), _target, interval=(0, 1))
        for draw, n, gamma in progress.track(cases, "risks")
    ]
    return runs.Result(config, {
        "x": x, "y": y, "grid": grid, "bandwidths": _BANDWIDTHS,
        "fits": [_fit(gamma, x, y)(grid) for gamma in (config.large, config.small)],
        "risks": np.reshape(risks, (config.draws, len(config.sizes), -1)),
    })  # fmt: skip


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    config, grid = result.config, result["grid"]
    figure, axes = runs.panels(1, 3, (3.5, 3.0))
    titles = (
        rf"(a) large bandwidth, $\gamma = {config.large:g}$",
        rf"(b) small bandwidth, $\gamma = {config.small:g}$",
    )
    for axis, fit, title in zip(axes, result["fits"], titles, strict=False):
        axis.fill_between(
            grid, fit, _target(grid), color=COLOURS["red"], alpha=0.2, lw=0, label="error"
        )
        axis.plot(grid, fit, linewidth=1, label="Laplace interpolant")
        axis.plot(grid, _target(grid), "k:", linewidth=0.8, label="$f^*$")
        axis.plot(result["x"], result["y"], "ko", markersize=3)
        axis.set(xlabel="$x$", ylabel="$f(x)$", title=title)
    axes[0].legend(loc="lower left")
    by_size, shades = result["risks"].swapaxes(0, 1), runs.shades(len(config.sizes))
    for n, risks, colour in zip(config.sizes, by_size, shades, strict=True):
        runs.band(axes[2], result["bandwidths"], risks, color=colour, label=f"$n$ = {n:,}")
    axes[2].set(xscale="log", xlabel=r"bandwidth $\gamma$", ylabel="excess risk", ylim=(0, None))
    axes[2].set_title("(c) every bandwidth")
    axes[2].legend()
    return figure


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, source = result.config, "proof idea of the inconsistency theorem"
    risks, enough = result["risks"].mean(0), max(config.sizes) >= 1_000
    largest = risks[np.argmax(config.sizes)]
    return [
        runs.claim(
            "A large bandwidth spreads the noise between the points", source,
            "risk/σ², which is ⅔ for linear interpolation", largest[-1] / config.noise**2,
            expect.near(2 / 3, 0.1), enough=enough,
        ),
        runs.claim(
            "A small bandwidth predicts 0 between the points", source, "risk, against ‖f*‖² = ½",
            largest[0], expect.near(0.5, 0.02), enough=max(config.sizes) <= 100_000,
        ),
        runs.claim(
            "The best bandwidth's risk does not fall with n", source,
            "slope, where a consistent fit has −⅔",
            runs.slope(config.sizes, risks.min(1))[0], expect.near(0, 0.1), enough=enough,
        ),
    ]  # fmt: skip


if __name__ == "__main__":
    runs.main("haas.bandwidths")
