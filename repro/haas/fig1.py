"""Spiky-smooth kernels and networks fit noisy data exactly, and still generalise."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from repro import data, regression, runs
from repro._core import precision
from repro._core.types import Floats
from repro.haas import _circle
from repro.haas._circle import STYLES
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(_circle.Config):
    """Seed 0 takes the authors' 15 points; any other seed draws its own."""

    @property
    def has_authors_points(self) -> bool:
        return (self.seed, self.points, self.noise) == (0, 15, 0.5)


PRESETS = {
    "paper": Config(),
    "laptop": Config(),
    "smoke": Config(width=200, epochs=10, test_size=100),
}

_NEURONS = 12


def _points(config: Config) -> tuple[Floats, Floats]:
    rng = np.random.default_rng(config.seed)
    return data.haas_points() if config.has_authors_points else _circle.draw(config, rng)


def compute(config: Config) -> runs.Result[Config]:
    x, y = _points(config)
    angles = np.union1d(_circle.equispaced(2_000), _circle.angles_of(x))
    grid, test = _circle.on_circle(angles), _circle.on_circle(_circle.equispaced(config.test_size))
    epochs, both = _circle.recorded_epochs(config, per_decade=8), _circle.both_networks(config)
    fits = _circle.interpolants(config, x, y)
    fits["limit"] = regression.interpolate(both["spiky"].limit_ntk(), x, y)
    trained = _circle.train_both(config, x, y, epochs, config.seed)

    arrays: dict[str, ArrayLike] = {"x": x, "y": y, "angles": angles, "epochs": epochs}
    for name, fit in fits.items():
        arrays[name] = fit(grid)
        arrays[f"{name}_risk"] = regression.excess_risk(fit, lambda x: x[:, 0], points=test)
    for name, history in trained.items():
        arrays[name], arrays[f"{name}_errors"] = history(grid)[:, 0], _circle.errors(history)
    spiky, params = both["spiky"], trained["spiky"].params
    with precision.training():
        signal, spikes = spiky.signal_and_spikes(params, grid)
        neurons = spiky.activation(spiky.preactivations(params, grid)[:, :_NEURONS])
    return runs.Result(config, arrays | {
        "signal": signal[:, 0], "spikes": spikes[:, 0], "neurons": neurons.T,
        "kernel_signal": fits["spiky_kernel"].signal(grid),
        "kernel_spikes": fits["spiky_kernel"].spikes(grid),
    })  # fmt: skip


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    figure, (left, middle, right) = runs.panels(1, 3, (3.7, 3.4))
    angles = result["angles"]
    halo = {"color": COLOURS["orange"], "alpha": 0.45, "linewidth": 2.6}
    middle.plot(angles, result["limit"], label=r"$m \to \infty$", **halo)
    for axis, names, title in (
        (left, ("laplace", "spiky_kernel"), "(a) kernel interpolants"),
        (middle, ("relu", "spiky", "signal"), "(b) trained networks"),
    ):
        for name in names:
            axis.plot(angles, result[name], **STYLES[name])
        axis.plot(_circle.angles_of(result["x"]), result["y"], "ko", markersize=3)
        _circle.angle_axis(axis, title)
        axis.set(ylabel="$f$", ylim=(result["y"].min() - 0.3, result["y"].max() + 1))
        axis.legend(loc="upper center", ncols=3, columnspacing=0.8)
    for name in ("relu", "spiky"):
        train, risk = result[f"{name}_errors"]
        colour = STYLES[name]["color"]
        label = STYLES[name]["label"]
        test = np.sqrt(risk + result.config.noise**2)
        right.plot(result["epochs"], test, color=colour, label=f"{label}, test")
        right.plot(result["epochs"], train, "--", color=colour, label=f"{label}, training")
    _circle.epoch_axis(right, result.config, "(c) errors of the networks")
    return figure


def _animate(config: Config) -> "runs._Film":
    """Both networks over the epochs. One bends toward the noise, and the other grows spikes."""
    (x, y), epochs = _points(config), _circle.recorded_epochs(config, per_decade=16)
    trained = _circle.train_both(config.changed(test_size=1_500), x, y, epochs, config.seed)
    figure, axes = runs.panels(1, 2, (3.9, 3.0), sharey=True)
    angles, lines = _circle.equispaced(1_500), {}
    for axis, name in zip(axes, trained, strict=True):
        (lines[name],) = axis.plot(angles, 0 * angles, color=STYLES[name]["color"])
        axis.plot(_circle.angles_of(x), y, "ko", markersize=3)
        _circle.angle_axis(axis, "")
        axis.set_ylim(y.min() - 0.4, y.max() + 0.4)

    def show(frame: int) -> None:
        for axis, (name, history) in zip(axes, trained.items(), strict=True):
            train, risk = _circle.errors(history)[:, frame]
            lines[name].set_ydata(history.probe[frame, :, 0])
            errors = f"training RMSE {train:.2f}, excess risk {risk:.2f}"
            axis.set_title(f"{STYLES[name]['label']}, epoch {epochs[frame]:,}\n{errors}")

    return runs._Film(figure, show, len(epochs))


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, (train, risk) = result.config, result["spiky_errors"][:, -1]
    trained = config.width >= 10_000 and config.epochs >= 2_500
    # Risks on fifteen points swing widely from draw to draw: haas.fig1_seeds has their means.
    comparable = trained and config.has_authors_points
    apart = np.sqrt(np.mean((result["spiky"] - result["limit"]) ** 2))
    return [
        runs.claim(
            "The spiky-smooth kernel generalises better than the Laplace kernel", "Figure 1(a)",
            "ratio of excess risks", result["spiky_kernel_risk"] / result["laplace_risk"],
            expect.below(1), enough=config.has_authors_points,
        ),
        runs.claim(
            "The spiky-smooth network interpolates", "Figure 1(c)", "training RMSE", train,
            expect.below(1e-4), enough=comparable,
        ),
        # The authors' code gives 0.022; other initial weights move that by a few thousandths.
        runs.claim(
            "The spiky-smooth network's test error is near the noise level", "Figure 1(c)",
            "excess risk", risk, expect.near(0.02, 0.01), enough=comparable,
        ),
        runs.claim(
            "The ReLU network overfits harmfully", "Figure 1(c)", "excess risk",
            result["relu_errors"][1, -1], expect.above(0.3), enough=comparable,
        ),
        runs.claim(
            "The spiky-smooth network is close to its infinite-width limit", "NTK theory",
            "RMS distance, as a share of the noise level", apart / config.noise, expect.below(0.2),
            enough=comparable,
        ),
    ]  # fmt: skip


if __name__ == "__main__":
    runs.main("haas.fig1")
