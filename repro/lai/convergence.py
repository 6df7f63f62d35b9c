"""As a network widens, its kernel, function and risk tend to the NTK's, uniformly in time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from repro import kernels, networks, regression, runs
from repro._core import checks, progress
from repro._core.types import Floats
from repro.lai import _task, _wide
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.axes import Axes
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
    more_points: tuple[int, ...] | None = None
    """Further numbers of points, for the upper row."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("points", min([self.points, *(self.more_points or ())]), minimum=2)


PRESETS = {
    "paper": Config(widths=tuple(10**k for k in range(2, 7)), draws=4, more_points=(6, 8)),
    "laptop": Config(widths=(100, 1_000, 20_000), draws=2, more_points=(8,)),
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
_STRAIGHT = (
    "On four points a narrow network ends on the straight lines between them, which the NTK's fit "
    "is near too. So it is far from the NTK during training, but close at the end."
)


def _distances(config: Config, n: int, width: int, times: Floats) -> dict[str, Floats]:
    """The sup over inputs of the three distances, each (draws, times); and the last fits."""
    import jax

    x, grid = np.linspace(0, 1, n), np.linspace(0, 1, 30 * (n - 1) + 1)[:, None]
    y = _task.noisy(np.random.default_rng(config.seed), x, config.noise)
    coarse, network = grid[::3], networks.MirroredNetwork(width)
    kernel = kernels.ReluNTK()(coarse)
    flow = regression.gradient_flow(kernels.ReluNTK(), x, y, times)(grid)
    empirical = jax.jit(
        lambda path: jax.lax.map(lambda p: network.empirical_ntk(p, coarse, coarse), path)
    )

    def risk(functions: Floats) -> Floats:
        return np.asarray(np.trapezoid((functions - _task.target(grid[:, 0])) ** 2, grid[:, 0]))

    rows, ends = [], []
    seeds = np.random.default_rng([config.seed, width]).integers(2**31, size=config.draws)
    for pair in np.array_split(seeds, -(-len(seeds) // 2)):  # a path of the widest takes 0.6 GB
        for history in _wide.train(width, x, y, times, pair.tolist(), probe=grid, keep_path=True):
            functions = history.probe[..., 0]
            rows.append([
                np.abs(np.asarray(empirical(history.path)) - kernel).max((1, 2)),
                np.abs(functions - flow).max(1),
                np.abs(risk(functions) - risk(flow)),
            ])  # fmt: skip
            ends.append(functions[-1])
    straight = np.interp(grid[:, 0], x, y)
    bends = {"bends": np.array(ends) - straight, "ntk_bend": flow[-1] - straight}
    return dict(zip(_DISTANCES, np.swapaxes(rows, 0, 1), strict=True)) | bends


def _suffixes(config: Config) -> dict[int, str]:
    """For each number of points, the ending of its arrays' names."""
    return {n: f"_{n}" for n in config.more_points or ()} | {config.points: ""}


def compute(config: Config, parts: runs._Parts | None = None) -> runs.Result[Config]:
    """For each distance and number of points, an array (draws, widths, times).

    The bends (draws, widths, grid) are the last fits, less the straight lines between the points.
    """
    times = np.r_[0, np.geomspace(config.max_time / 1e6, config.max_time, 49)]
    parts, suffixes = parts or runs._Parts(), _suffixes(config)
    cells = {
        (n, m): parts.get(config, f"{n}-{m}", partial(_distances, config, n, m, times))
        for n, m in progress.track(product(suffixes, config.widths), "networks")
    }
    ntk_bend = cells[config.points, config.widths[0]]["ntk_bend"]
    return runs.Result(config, {"times": times, "ntk_bend": ntk_bend} | {
        name + suffixes[n]: np.stack([cells[n, m][name] for m in config.widths], axis=1)
        for name, n in product([*_DISTANCES, "bends"], suffixes)
    })  # fmt: skip


def _by_points(result: runs.Result[Config], name: str) -> dict[int, Floats]:
    return {n: result[name + suffix] for n, suffix in sorted(_suffixes(result.config).items())}


def _label(widths: ArrayLike, draws: Floats) -> str:
    slope, error = runs.slope(widths, draws)
    return "" if slope is None else f", slope ${slope:.2f} \\pm {error:.2f}$"


def _plot_bends(axis: "Axes", result: runs.Result[Config]) -> None:
    grid, bends = np.linspace(0, 1, len(result["ntk_bend"])), result["bends"].mean(0)
    for bend, colour in zip(bends, runs.shades(len(bends)), strict=True):
        axis.plot(grid, bend, color=colour)
    axis.plot(grid, result["ntk_bend"], "--", color=COLOURS["black"], label="NTK")
    axis.set(xlabel="$x$", ylabel=f"mean fit − straight lines, $n$ = {result.config.points}")
    axis.legend(loc="lower left")


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    widths = result.config.widths
    figure, axes = runs.panels(2, 4, (2.9, 2.8))
    for (name, (title, formula, _)), (top, bottom) in zip(_DISTANCES.items(), axes.T, strict=False):
        for n, distances in _by_points(result, name).items():
            worst = distances.max(-1)
            runs.band(top, widths, worst, "o-", label=f"$n$ = {n}{_label(widths, worst)}")
        top.set(ylabel=formula, title=title)
        for width, curve, colour in zip(
            widths, result[name].mean(0), runs.shades(len(widths)), strict=True
        ):
            bottom.loglog(result["times"][1:], curve[1:], color=colour, label=f"$m$ = {width:,}")
        bottom.set(xlabel="flow time $t$", ylabel=f"mean distance for $n$ = {result.config.points}")
    start = result["kernel"][..., 0]
    label = f"$t = 0${_label(widths, start)}"
    runs.band(axes[0, 0], widths, start, "s--", color=COLOURS["grey"], label=label)
    for n, distances in _by_points(result, "function").items():
        last = distances[..., -1]
        runs.band(axes[0, 3], widths, last, "o-", label=f"$n$ = {n}{_label(widths, last)}")
    axes[0, 3].set(title="(d) functions at the end", ylabel=r"$\sup_x|f^m - f^\mathrm{NTK}|$")
    for top in axes[0]:
        top.set(xscale="log", yscale="log", xlabel="width $m$")
        top.set_ylim(bottom=top.get_ylim()[0] / 3)
        top.legend(loc="lower left", fontsize=7.5)
    if "bends" in result:
        _plot_bends(axes[1, 3], result)
    else:  # a result of release 0.1
        axes[1, 3].axis("off")
    axes[1, 1].legend(loc="lower right", fontsize=7.5)
    return figure


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    widths, found = np.array(result.config.widths), []
    enough = result.config.draws >= 3 and widths.max() >= 100 * widths.min()

    def slopes(name: str, over_time: Callable[[Floats], Floats]) -> Floats | None:
        each = [runs.slope(widths, over_time(a))[0] for a in _by_points(result, name).values()]
        return None if None in each else np.array(each, float).squeeze()

    for name, (_, _, source) in _DISTANCES.items():
        # The paper gives no rate. A slope of −0.2 still tells convergence from a plateau.
        found.append(runs.claim(
            f"The network's {name} tends to the NTK's, uniformly in time", source,
            "slope of the sup-distance against width", slopes(name, lambda a: a.max(-1)),
            expect.below(-0.2), enough=enough,
        ))  # fmt: skip
    found.append(runs.claim(
        "At the start the kernel's error falls as m^(−1/2)", "central limit theorem", "slope",
        runs.slope(widths, result["kernel"][..., 0])[0], expect.near(-0.5, 0.1), enough=enough,
    ))  # fmt: skip
    if result.config.more_points:
        last = slopes("function", lambda a: a[..., -1])
        found.append(runs.claim(
            "The distance at the end of training falls with the width", "Proposition 3.2",
            "slope for each n", last, expect.below(-0.2), enough=enough, differs=_STRAIGHT,
        ))  # fmt: skip
        # That cause covers few points only, and must not excuse a failure on more.
        if (many := np.array(sorted(_suffixes(result.config))) > 4).any():
            found.append(runs.claim(
                "On more than four points, that final distance falls", "Proposition 3.2",
                "slope for each n", None if last is None else np.atleast_1d(last)[many],
                expect.below(-0.2), enough=enough,
            ))  # fmt: skip
    return found


if __name__ == "__main__":
    runs.main("lai.convergence")
