"""Figure 1 over a hundred draws of data and weights."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from repro import regression, runs
from repro._core.types import Floats
from repro.haas import _circle
from repro.haas._circle import STYLES
from repro.runs import expect

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(_circle.Config):
    draws: int = 100


PRESETS = {
    "paper": Config(),
    "laptop": Config(draws=10),
    "smoke": Config(draws=2, width=200, epochs=10, test_size=100),
}

_ANGLES = _circle.equispaced(180)


def compute(config: Config) -> runs.Result[Config]:
    generators = [np.random.default_rng([config.seed, draw]) for draw in range(config.draws)]
    x, y = map(np.array, zip(*(_circle.draw(config, rng) for rng in generators), strict=True))
    seeds = [int(rng.integers(2**31)) for rng in generators]
    epochs = _circle.recorded_epochs(config, 2)
    grid, test = _circle.on_circle(_ANGLES), _circle.on_circle(_circle.equispaced(config.test_size))
    arrays: dict[str, ArrayLike] = {"angles": _ANGLES, "epochs": epochs}
    fits = [_circle.interpolants(config, *sample) for sample in zip(x, y, strict=True)]
    for name in fits[0]:
        arrays[name] = np.array([fit[name](grid) for fit in fits], np.float32)
        arrays[f"{name}_risk"] = [
            regression.excess_risk(fit[name], lambda x: x[:, 0], points=test) for fit in fits
        ]
    for name, histories in _circle.train_both(config, x, y, epochs, seeds).items():
        arrays[name] = np.array([history(grid)[:, 0] for history in histories], np.float32)
        arrays[f"{name}_errors"] = [_circle.errors(history) for history in histories]
    return runs.Result(
        config, arrays, f"Means of {config.draws} draws; bands hold 95% of the draws."
    )


def _spread(axis: "Axes", x: Floats, draws: Floats, style: dict[str, Any]) -> None:
    axis.plot(x, draws.mean(0), **style)
    axis.fill_between(
        x, *np.quantile(draws, [0.025, 0.975], axis=0), color=style["color"], alpha=0.16, lw=0
    )


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    figure, (left, middle, right) = runs.panels(1, 3, (3.7, 3.4))
    for axis, names, title in (
        (left, ("laplace", "spiky_kernel"), "(a) kernel interpolants"),
        (middle, ("relu", "spiky"), "(b) trained networks"),
    ):
        for name in names:
            _spread(axis, result["angles"], result[name], STYLES[name])
        _circle.angle_axis(axis, title)
        axis.set(ylabel="$f$", ylim=(-2.4, 2.8))
        axis.legend(loc="upper center", ncols=3, columnspacing=0.8)
    for name in ("relu", "spiky"):
        train, risk = result[f"{name}_errors"].swapaxes(0, 1)
        test, style = np.sqrt(risk + result.config.noise**2), STYLES[name]
        for curves, part, line in ((test, "test", "-"), (train, "training", "--")):
            own = {"color": style["color"], "ls": line, "label": f"{style['label']}, {part}"}
            _spread(right, result["epochs"], curves, own)
    _circle.epoch_axis(right, result.config, "(c) errors of the networks")
    return figure


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, source = result.config, "Figure 1, repeated"
    spiky, relu = result["spiky_errors"], result["relu_errors"]
    enough = config.draws >= 10 and config.width >= 10_000 and config.epochs >= 2_500
    best = spiky[:, 1].mean(0).min()
    return [
        runs.claim(
            "On average the spiky-smooth kernel beats the Laplace kernel", source,
            "ratio of mean excess risks",
            result["spiky_kernel_risk"].mean() / result["laplace_risk"].mean(),
            expect.below(1), enough=config.draws >= 10,
        ),
        # The median, since a draw with two points within one spike's width converges slowly.
        runs.claim(
            "The spiky-smooth network interpolates", source, "median training RMSE",
            np.median(spiky[:, 0, -1]), expect.below(1e-4), enough=enough,
        ),
        runs.claim(
            "On average the spiky-smooth network beats the ReLU network", source,
            "ratio of mean excess risks", spiky[:, 1, -1].mean() / relu[:, 1, -1].mean(),
            expect.below(1), enough=enough,
        ),
        runs.claim(
            "Training the spiky-smooth network to the end does no harm", source,
            "final less best mean excess risk, as a share of σ²",
            (spiky[:, 1, -1].mean() - best) / config.noise**2, expect.below(0.1), enough=enough,
        ),
    ]  # fmt: skip


if __name__ == "__main__":
    runs.main("haas.fig1_seeds")
