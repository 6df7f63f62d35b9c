"""As a network widens, its kernel, function and risk tend to the NTK's, uniformly in time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from repro import kernels, networks, regression, runs
from repro._core import checks, progress
from repro._core.types import Floats
from repro.lai import _task
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    widths: tuple[int, ...] = (100, 316, 1_000, 3_162, 10_000, 31_622, 100_000)
    points: int = 4
    """Equispaced training points on [0, 1]."""
    noise: float = 0.5
    draws: int = 10
    """Initialisations of each width."""
    max_time: float = 1e4
    """The NTK flow on four points has converged to e⁻¹⁰⁰ by then."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("points", self.points, minimum=2)


PRESETS = {
    "paper": Config(),
    "laptop": Config(draws=4),
    "smoke": Config(widths=(50, 800), draws=2, max_time=30.0),
}

_DISTANCES = {
    "kernel": ("(a) kernels", r"$\sup_{t,x,x′}|K_t^m - K|$", "Proposition 3.3"),
    "function": ("(b) functions", r"$\sup_{t,x}|f_t^m - f_t^\mathrm{NTK}|$", "Proposition 3.2"),
    "risk": (
        "(c) excess risks",
        r"$\sup_t|\mathcal{E}(f_t^m) - \mathcal{E}(f_t^\mathrm{NTK})|$",
        "Theorem 3.1",
    ),
}


def _distances(config: Config, width: int, x: Floats, y: Floats, times: Floats) -> Floats:
    """The sup over inputs of the three distances, (draws, 3, times)."""
    import jax

    grid = np.linspace(0, 1, 30 * (config.points - 1) + 1)[:, None]
    coarse, network = grid[::3], networks.MirroredNetwork(width)
    kernel = kernels.ReluNTK()(coarse)
    flow = regression.gradient_flow(kernels.ReluNTK(), x, y, times)(grid)
    empirical = jax.jit(
        lambda path: jax.lax.map(lambda p: network.empirical_ntk(p, coarse, coarse), path)
    )

    def risk(functions: Floats) -> Floats:
        return np.asarray(np.trapezoid((functions - _task.target(grid[:, 0])) ** 2, grid[:, 0]))

    rows = []
    for seed in np.random.default_rng([config.seed, width]).integers(2**31, size=config.draws):
        history = networks.train_flow(
            network, x, y, times, seed=int(seed), probe=grid, keep_path=True
        )
        functions = history.probe[..., 0]
        rows.append([
            np.abs(np.asarray(empirical(history.path)) - kernel).max((1, 2)),
            np.abs(functions - flow).max(1),
            np.abs(risk(functions) - risk(flow)),
        ])  # fmt: skip
    return np.array(rows)


def compute(config: Config) -> runs.Result[Config]:
    x = np.linspace(0, 1, config.points)
    y = _task.noisy(np.random.default_rng(config.seed), x, config.noise)
    times = np.r_[0, np.geomspace(config.max_time / 1e6, config.max_time, 49)]
    distances = [
        _distances(config, m, x, y, times) for m in progress.track(config.widths, "widths")
    ]
    by_name = np.transpose(distances, (2, 1, 0, 3))  # each is (draws, widths, times)
    return runs.Result(config, {"times": times} | dict(zip(_DISTANCES, by_name, strict=True)))


def _label(widths: ArrayLike, draws: Floats) -> str:
    slope, error = runs.slope(widths, draws)
    return "" if slope is None else f", slope ${slope:.2f} \\pm {error:.2f}$"


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    widths = result.config.widths
    figure, axes = runs.panels(2, 3, (3.4, 2.7))
    for (name, (title, formula, _)), (top, bottom) in zip(_DISTANCES.items(), axes.T, strict=True):
        worst = result[name].max(-1)
        runs.band(top, widths, worst, "o-", label=f"all $t${_label(widths, worst)}")
        if name == "kernel":
            start = result[name][..., 0]
            label = f"$t = 0${_label(widths, start)}"
            runs.band(top, widths, start, "s--", color=COLOURS["red"], label=label)
        top.set(xscale="log", yscale="log", xlabel="width $m$", ylabel=formula, title=title)
        top.legend(loc="lower left")
        for width, curve, colour in zip(
            widths, result[name].mean(0), runs.shades(len(widths)), strict=True
        ):
            bottom.loglog(result["times"][1:], curve[1:], color=colour, label=f"$m$ = {width:,}")
        bottom.set(xlabel="flow time $t$", ylabel="mean distance at time $t$")
    figure.legend(*axes[1, 0].get_legend_handles_labels(), loc="outside right lower")
    return figure


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    widths, found = np.array(result.config.widths), []
    enough = result.config.draws >= 3 and widths.max() >= 100 * widths.min()
    for name, (_, _, source) in _DISTANCES.items():
        # The paper gives no rate. A slope of −0.2 still tells convergence from a plateau.
        found.append(runs.claim(
            f"The network's {name} tends to the NTK's, uniformly in time", source,
            "slope of the sup-distance against width", runs.slope(widths, result[name].max(-1))[0],
            expect.below(-0.2), enough=enough,
        ))  # fmt: skip
    found.append(runs.claim(
        "At the start the kernel's error falls as m^(−1/2)", "central limit theorem", "slope",
        runs.slope(widths, result["kernel"][..., 0])[0], expect.near(-0.5, 0.1), enough=enough,
    ))  # fmt: skip
    return found


if __name__ == "__main__":
    runs.main("lai.convergence")
