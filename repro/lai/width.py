"""How wide must a network be to follow its NTK on n points?"""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from repro import kernels, networks, regression, runs
from repro._core import checks, precision, progress
from repro._core.types import Floats
from repro.lai import _task, _wide
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    widths: tuple[int, ...] = (256, 1_024, 4_096, 16_384, 65_536, 262_144)
    stopped_sizes: tuple[int, ...] = (8, 32, 128, 512)
    """Numbers of equispaced points on which training stops at t = 100·n^(2/3)."""
    interpolated_sizes: tuple[int, ...] = (4, 8, 16, 32)
    """Numbers of equispaced points on which it goes on until the NTK has fitted them."""
    noise: float = 0.5
    draws: int = 6
    """Draws of the noise and the weights."""
    distance: float = 0.05
    """The root mean square distance from the NTK's fit that counts as following it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("Each size", min(*self.stopped_sizes, *self.interpolated_sizes), minimum=2)
        checks.count("The number of widths", len(set(self.widths)), minimum=2)


PRESETS = {
    "paper": Config(),
    "laptop": Config(
        widths=(1_024, 16_384), stopped_sizes=(8, 128), interpolated_sizes=(4, 16), draws=2
    ),
    "smoke": Config(widths=(32, 64), stopped_sizes=(3,), interpolated_sizes=(3,), draws=2),
}

_REGIMES = {"stopped": "to an early stop", "interpolated": "to interpolation"}
_TIMES = {"stopped": _wide.stopping_time, "interpolated": _wide.interpolation_time}
_DISTANCES = {"sampling": "sampling error", "drift": "drift", "total": "both together"}
_GRID = (np.arange(600) + 0.5) / 600
_SATURATED = (
    "With the most points these widths are still too small. A narrow network leaves out the noise "
    "that the NTK fits, so its drift stays near the size of that noise until it is far wider."
)
_FITTED_WIDTHS = 4  # slopes are taken over so many of the largest


def _linearised(width: int, seed: int, x: Floats, y: Floats, t: float) -> Floats:
    """The flow of the network's own kernel at the start, which is `Lazy` with alpha = ∞."""
    import jax

    network, n = networks.MirroredNetwork(width), len(x)
    with precision.float64():
        start = jax.jit(network.init)(jax.random.key(seed), x[:1, None])
        gram = np.asarray(
            jax.jit(network.empirical_ntk)(start, np.r_[x, _GRID][:, None], x[:, None])
        )
    values, vectors = np.linalg.eigh(gram[:n])
    values = values.clip(1e-12)
    return gram[n:] @ vectors @ (-np.expm1(-t * values / n) / values * (vectors.T @ y))


def _measure(config: Config, regime: str, n: int, width: int) -> dict[str, Floats]:
    """The three distances for each draw. A draw has the same data at every width."""
    x, t, draws = np.linspace(0, 1, n), _TIMES[regime](n), range(config.draws)
    y = np.array(
        [_task.noisy(np.random.default_rng([config.seed, n, d]), x, config.noise) for d in draws]
    )
    seeds = np.random.default_rng([config.seed, n, width, 1]).integers(2**31, size=len(y)).tolist()
    limit = regression.gradient_flow(kernels.ReluNTK(), x, y.T, t)(_GRID).T
    linear = np.array(
        [_linearised(width, seed, x, own, t) for seed, own in zip(seeds, y, strict=True)]
    )
    trained = np.array([run(_GRID)[:, 0] for run in _wide.train(width, x, y, [t], seeds)])
    differences = linear - limit, trained - linear, trained - limit
    return {name: np.sqrt((d**2).mean(1)) for name, d in zip(_DISTANCES, differences, strict=True)}


def _sizes(config: Config, regime: str) -> list[int]:
    return sorted(getattr(config, f"{regime}_sizes"))


def compute(config: Config, parts: runs._Parts | None = None) -> runs.Result[Config]:
    """For each regime and distance an array (draws, sizes, widths), with both in rising order."""
    parts, arrays = parts or runs._Parts(), {}
    for regime in _REGIMES:
        sizes = _sizes(config, regime)
        cells = [
            parts.get(config, f"{regime}-{n}-{m}", partial(_measure, config, regime, n, m))
            for n, m in progress.track(product(sizes, sorted(config.widths)), regime)
        ]
        for name in _DISTANCES:
            by_draw = np.transpose([cell[name] for cell in cells])
            arrays[f"{regime}_{name}"] = by_draw.reshape(config.draws, len(sizes), -1)
    return runs.Result(config, arrays)


def _slopes(config: Config, distances: Floats) -> Floats:
    """For each n, the slope of the mean distance over the largest widths."""
    logs = np.log(sorted(config.widths))[-_FITTED_WIDTHS:]
    return np.polyfit(logs, np.log(distances.mean(0)[:, -_FITTED_WIDTHS:]).T, 1)[0]


def _needed(config: Config, total: Floats) -> Floats:
    """For each n, the width from which the mean distance is below the wanted one.

    Beyond the measured widths the distance is taken to fall as fast as it does for the fewest
    points, and at least as m^(−1/10). For more points that is likely to be too hopeful.
    """
    logs, rate, found = np.log(sorted(config.widths)), min(_slopes(config, total)[0], -0.1), []
    for excess in np.log(total.mean(0) / config.distance):
        last = np.flatnonzero(excess > 0).max(initial=0)
        is_inside = excess[last] > 0 and last + 1 < len(logs)
        slope = np.diff(excess)[last] / np.diff(logs)[last] if is_inside else rate
        found.append(logs[last] - excess[last] / slope)
    return np.exp(found)


def _exponent(config: Config, regime: str, total: Floats) -> float:
    logs = np.log(_sizes(config, regime))
    return np.polyfit(logs, np.log(_needed(config, total)), 1)[0] if np.ptp(logs) else np.nan


def _plot_needed(axis: "Axes", result: runs.Result[Config], regime: str) -> None:
    config, total = result.config, result[f"{regime}_total"]
    sizes, needed = np.array(_sizes(config, regime)), _needed(config, total)
    measured = (min(config.widths) <= needed) & (needed <= max(config.widths))
    axis.axhspan(
        min(config.widths), max(config.widths), color="0.94", label="shaded: widths trained"
    )
    axis.loglog(sizes[measured], needed[measured], "o", color="k", ms=5, label="measured")
    axis.loglog(sizes[~measured], needed[~measured], "ko", mfc="w", ms=5, label="extrapolated")
    if np.ptp(sizes):
        exponent, error = runs._jackknife(partial(_exponent, config, regime), total)
        fitted = np.exp(np.log(needed).mean() + exponent * (np.log(sizes) - np.log(sizes).mean()))
        label = rf"$m \propto n^{{{exponent:.1f} \pm {error:.1f}}}$"
        axis.plot(sizes, fitted, color=COLOURS["red"], label=label, zorder=1)
    axis.set(xlabel="$n$", ylabel="width $m$", title=f"width for a distance of {config.distance:g}")
    axis.set_xticks(sizes, map(str, sizes))
    axis.minorticks_off()
    axis.legend(loc="best")


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    config, widths = result.config, sorted(result.config.widths)
    figure, axes = runs.panels(2, 4, (2.8, 2.9))
    for (regime, title), row, letter in zip(_REGIMES.items(), axes, "ab", strict=True):
        sizes = _sizes(config, regime)
        for axis, (name, words) in zip(row, _DISTANCES.items(), strict=False):
            curves = result[f"{regime}_{name}"].swapaxes(0, 1)
            for n, draws, colour in zip(sizes, curves, runs.shades(len(sizes)), strict=True):
                runs.band(axis, widths, draws, "o-", color=colour, label=f"$n$ = {n}")
            axis.set(xscale="log", yscale="log", xlabel="width $m$", title=words)
        for axis in row[1:3]:
            axis.sharey(row[0])
        row[0].set(title=f"({letter}) {title}: sampling error", ylabel="root mean square distance")
        row[0].legend(loc="lower left")
        row[2].axhline(config.distance, color=COLOURS["grey"], linestyle=":")
        _plot_needed(row[3], result, regime)
    return figure


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, found = result.config, []
    enough = config.draws >= 4 and sorted(config.widths)[-_FITTED_WIDTHS:][0] >= 4_096
    for regime, title in _REGIMES.items():
        sampling, drift = result[f"{regime}_sampling"], result[f"{regime}_drift"]
        found += [
            runs.claim(
                f"Trained {title}, the sampling error falls as m^(−1/2)",
                "central limit theorem", "slope, averaged over n", _slopes(config, sampling).mean(),
                expect.near(-0.5, 0.1), enough=enough,
            ),
            # As in `lai.convergence`, −0.2 tells convergence from a plateau.
            runs.claim(
                f"Trained {title}, the drift falls with the width", "Proposition 3.2",
                "slope for each n", _slopes(config, drift), expect.below(-0.2), enough=enough,
                differs=_SATURATED,
            ),
            runs.claim(
                f"Trained {title}, drift is the larger part", "ours",
                "drift over sampling error at the largest width, for each n",
                drift.mean(0)[:, -1] / sampling.mean(0)[:, -1], expect.above(1), enough=enough,
            ),
        ]  # fmt: skip

    def excess(totals: Floats) -> float:
        stopped, interpolated = np.split(totals, [len(config.stopped_sizes)], axis=1)
        return _exponent(config, "interpolated", interpolated) - _exponent(
            config, "stopped", stopped
        )

    both = np.concatenate([result[f"{regime}_total"] for regime in _REGIMES], axis=1)
    difference, error = runs._jackknife(excess, both)
    return [*found, runs.claim(
        "The width needed grows faster with n for interpolation than for an early stop", "ours",
        "lower end of the interval for the exponents' difference",
        difference - error if np.isfinite(difference - error) else None, expect.above(0),
        enough=enough,
    )]  # fmt: skip


if __name__ == "__main__":
    runs.main("lai.width")
