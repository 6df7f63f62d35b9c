"""Overfitted wide networks and the NTK interpolant are nearly piecewise linear."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from repro import kernels, networks, regression, runs
from repro._core import checks, progress
from repro._core.types import Floats
from repro.lai import _task, _wide
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    points: int = 5
    """Equispaced points in panels (a) and (b), with targets sin 2πx plus noise."""
    noise: float = 0.5
    widths: tuple[int, ...] = (100, 1_000, 10_000, 100_000)
    network_draws: int = 8
    """Draws of noise and weights for each width. The first is drawn; claims take the mean."""
    until_loss: float = 1e-5
    """Training ends when the loss is this share of its start."""
    max_time: float = 1e6
    gamma: float = 1.0
    """Bandwidth of the Gaussian kernel."""
    sizes: tuple[int, ...] = tuple(range(100, 1001, 100))
    """Sample sizes of panel (c)."""
    draws: int = 10
    """Draws of random ±1 labels at each size."""
    more_points: tuple[int, int] | None = None
    """For a second row: the points for the paper's widest network, and for one with the dial."""
    widest: int = 10**6
    dial_width: int = 131_072
    alpha: float = 1e4
    """The dial of `networks.Lazy`. The paper's network has 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count(
            "points and each of sizes",
            min(self.points, *self.sizes, *self.more_points or ()),
            minimum=2,
        )


PRESETS = {
    "paper": Config(more_points=(8, 32)),
    "laptop": Config(more_points=(8, 32), widest=65_536, dial_width=16_384),
    "smoke": Config(points=3, widths=(200,), network_draws=1, sizes=(100, 200, 400)),
}

_GAUSSIAN_SIZES = (4, 5, 6, 7)  # beyond these its Gram matrix is singular in float64


def _gaps(kernel: "kernels.Kernel", n: int, config: Config) -> Floats:
    """sup |interpolant − linear interpolant| on n equispaced points, for each draw of labels."""
    labels = np.random.default_rng([config.seed, n]).choice([-1.0, 1.0], (n, config.draws))
    x, fine = np.linspace(0, 1, n), np.linspace(0, 1, 16 * (n - 1) + 1)
    linear = np.stack([np.interp(fine, x, y) for y in labels.T], axis=1)
    return np.abs(regression.interpolate(kernel, x, labels)(fine) - linear).max(0)


def _second_row(config: Config) -> dict[str, tuple[int, int, float]]:
    """The points, width and alpha of each panel."""
    if config.more_points is None:
        return {}
    few, many = config.more_points
    return {
        "widest": (few, config.widest, 1.0),
        "undialled": (many, config.dial_width, 1.0),
        "dialled": (many, config.dial_width, config.alpha),
    }


def _trained_long(config: Config, n: int, width: int, alpha: float) -> Floats:
    """The network on a grid of 20 steps between points, beside the linear interpolant."""
    rng, x, grid = (
        np.random.default_rng([config.seed, n]),
        *(np.linspace(0, 1, k * (n - 1) + 1) for k in (1, 20)),
    )
    y, t = _task.noisy(rng, x, config.noise), 2 * _wide.interpolation_time(n)
    (run,) = _wide.train(width, x, y, [t], [int(rng.integers(2**31))], alpha)
    return np.array([run(grid)[:, 0], np.interp(grid, x, y)])


def compute(config: Config) -> runs.Result[Config]:
    x, grid = np.linspace(0, 1, config.points), np.linspace(0, 1, 100 * (config.points - 1) + 1)
    ntk, gaussian = kernels.ReluNTK(), kernels.Gaussian(config.gamma)
    generators = [
        np.random.default_rng([config.seed, draw]) for draw in range(config.network_draws)
    ]
    y = np.array([_task.noisy(rng, x, config.noise) for rng in generators])
    seeds, inputs = [int(rng.integers(2**31)) for rng in generators], [x[:, None]] * len(y)
    train = partial(networks.train_flow, t=config.max_time, until_loss=config.until_loss)
    trained = [
        train(networks.MirroredNetwork(m), inputs, y, seed=seeds)
        for m in progress.track(config.widths, "widths")
    ]
    return runs.Result(config, {
        "x": x, "y": y, "grid": grid,
        "networks": [[run(grid)[:, 0] for run in of_width] for of_width in trained],
        **{name: _trained_long(config, *case) for name, case in _second_row(config).items()},
        "ntk": regression.interpolate(ntk, x, y[0])(grid),
        "gaussian": regression.interpolate(gaussian, x, y[0])(grid),
        "ntk_gaps": np.transpose([_gaps(ntk, n, config) for n in config.sizes]),
        "gaussian_gaps": np.transpose([_gaps(gaussian, n, config) for n in _GAUSSIAN_SIZES]),
    })  # fmt: skip


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    config, grid, sizes = result.config, result["grid"], np.array(result.config.sizes)
    cases = _second_row(config)
    figure, axes = runs.panels(1 + bool(cases), 3, (3.4, 3.1))
    left, middle, right, *below = axes.flat
    for axis, letter, (name, (n, width, alpha)) in zip(below, "def", cases.items(), strict=False):
        (network, linear), fine = result[name], np.linspace(0, 1, result[name].shape[1])
        axis.plot(fine, network, color=COLOURS["blue" if alpha == 1 else "red"])
        axis.plot(fine[::20], linear[::20], "ko--", linewidth=0.6, markersize=2.5)
        kind = (
            "the paper’s network"
            if alpha == 1
            else rf"not the paper’s network: $\alpha$ = {alpha:,.0f}"
        )
        axis.set(
            title=f"({letter}) $n$ = {n}, $m$ = {width:,}\n{kind}", xlabel="$x$", ylabel="$f(x)$"
        )
    shades = runs.shades(len(config.widths))
    for width, curves, colour in zip(config.widths, result["networks"], shades, strict=True):
        left.plot(grid, curves[0], color=colour, label=f"$m$ = {width:,}")
    middle.plot(grid, result["ntk"], label=r"$f_\infty^\mathrm{NTK}$")
    middle.plot(grid, result["gaussian"], "-.", label=rf"Gaussian, $\gamma = {config.gamma:g}$")
    for axis, title in ((left, "(a) overfitted networks"), (middle, "(b) kernel interpolants")):
        axis.plot(result["x"], result["y"][0], "ko--", linewidth=0.8, label="linear")
        axis.set(title=title, xlabel="$x$", ylabel="$f(x)$")
        low, high = axis.get_ylim()
        axis.set_ylim(low, high + 0.25 * (high - low))
        axis.legend(loc="upper center", ncols=3, columnspacing=0.8, handlelength=1.3)

    runs.band(right, sizes, result["ntk_gaps"], "o-", label=f"mean of {config.draws} draws")
    right.plot(sizes, (sizes - 1.0) ** -2, "--", color=COLOURS["grey"], label="$(n-1)^{-2}$")
    right.set(xscale="log", yscale="log", xlabel="$n$", title="(c) gap to linear interpolation")
    right.set_ylabel(r"$\sup_x\,|f_\infty^\mathrm{NTK}(x) - f_\mathrm{linear}(x)|$")
    right.legend()
    return figure


def _animate(config: Config) -> "runs._Film":
    """The widest network and its NTK, from the smooth fit of an early stop to straight lines."""
    n = config.more_points[0] if config.more_points else config.points
    rng, x, grid = (
        np.random.default_rng([config.seed, n]),
        np.linspace(0, 1, n),
        np.linspace(0, 1, 301),
    )
    y, times = (
        _task.noisy(rng, x, config.noise),
        np.geomspace(0.3, 2 * _wide.interpolation_time(n), 50),
    )
    (run,) = _wide.train(max(config.widths), x, y, times, [config.seed], probe=grid)
    limit = regression.gradient_flow(kernels.ReluNTK(), x, y, times)(grid)

    figure, axis = runs.panels(1, 1, (5.6, 3.4))
    axis.plot(grid, _task.target(grid), "k:", linewidth=0.7, label="$f^*$")
    (kernel,) = axis.plot(grid, limit[-1], color=COLOURS["orange"], linewidth=3.5, label="NTK")
    (network,) = axis.plot(grid, limit[-1], label=f"network, $m$ = {max(config.widths):,}")
    axis.plot(x, y, "ko")
    axis.set(xlabel="$x$", ylabel="$f(x)$")
    axis.legend(loc="upper right")

    def show(frame: int) -> None:
        kernel.set_ydata(limit[frame])
        network.set_ydata(run.probe[frame, :, 0])
        axis.set_title(f"flow time {times[frame]:,.1f}")

    return runs._Film(figure, show, len(times))


def _claims_on_more_points(result: runs.Result[Config]) -> list[runs.Claim]:
    found, kinds = [], {"widest": "The paper's network", "dialled": "A network with the dial"}
    for name, (n, width, _) in _second_row(result.config).items():
        if name not in kinds:
            continue
        (network, linear), enough = result[name], width >= 10**5
        miss = np.linalg.norm((network - linear)[::20]) / np.linalg.norm(linear[::20])
        found += [
            runs.claim(
                f"{kinds[name]} interpolates {n} points", "Figure 1(a)", "‖f − y‖/‖y‖", miss,
                expect.below(0.01), enough=enough,
            ),
            # The distance that `lai.width` counts as following the NTK.
            runs.claim(
                f"{kinds[name]} joins {n} points by nearly straight lines", "Figure 1(a)",
                "root mean square distance from them, over σ",
                np.sqrt(np.mean((network - linear) ** 2)) / result.config.noise, expect.below(0.1),
                enough=enough,
            ),
        ]  # fmt: skip
    return found


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, sizes = result.config, np.array(result.config.sizes)
    linear = np.array([np.interp(result["grid"], result["x"], y) for y in result["y"]])
    misses = np.linalg.norm(result["networks"][..., ::100] - result["y"], axis=-1)
    distances = np.abs(result["networks"] - linear).max(-1).mean(-1)[np.argsort(config.widths)]
    bound = np.sqrt(np.log(sizes)) / (sizes - 1.0) ** 2
    return [
        # The theorem's √log n would add 0.09 to the slope over these sizes.
        runs.claim(
            "The NTK interpolant nears the linear one as n⁻²", "Figure 1(c)", "slope of the gap",
            runs.slope(sizes, result["ntk_gaps"])[0], expect.near(-2, 0.1),
        ),
        runs.claim(
            "The gap is at most C·√log n/(n − 1)²", "Theorem 4.2",
            "largest C needed, with 1 standing for the unstated constant",
            (result["ntk_gaps"] / bound).max(), expect.below(1),
        ),
        runs.claim(
            "The networks interpolate the data", "Figure 1(a)",
            "largest ‖f − y‖/‖y‖", (misses / np.linalg.norm(result["y"], axis=-1)).max(),
            expect.below(0.01), enough=config.until_loss <= 1e-5,
        ),
        runs.claim(
            "Networks approach the linear interpolant as they widen", "Figure 1(a)",
            "mean sup-distance for each width", distances, expect.falling(),
            enough=config.network_draws >= 5,
        ),
        runs.claim(
            "The Gaussian interpolant does not approach the linear one", "Figure 1(b)",
            "slope of its gap for n = 4 to 7, where the NTK's is −2",
            runs.slope(_GAUSSIAN_SIZES, result["gaussian_gaps"])[0], expect.above(0),
            enough=config.draws >= 5,
        ),
        *_claims_on_more_points(result),
    ]  # fmt: skip


if __name__ == "__main__":
    runs.main("lai.fig1")
