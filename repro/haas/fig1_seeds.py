"""Figure 1 over a hundred draws of data and weights."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repro import runs
from repro.haas import _circle
from repro.haas._circle import STYLES
from repro.runs import expect

if TYPE_CHECKING:
    import xarray as xr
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
    grid = _circle.on_circle(_ANGLES)
    fits = [_circle.interpolants(config, *sample) for sample in zip(x, y, strict=True)]
    trained = _circle.train_both(config, x, y, _circle.recorded_epochs(config, 2), seeds)

    def models(config: Config, model: str, draw: int) -> dict[str, Any]:
        if model in trained:
            return {"fit": ("angle", trained[model][draw](grid)[:, 0].astype(np.float32))}
        fit = fits[draw][model]
        return {
            "fit": ("angle", fit(grid).astype(np.float32)),
            "risk": _circle.kernel_risk(config, fit),
        }

    draws = range(config.draws)
    found = runs.grid(models, config, {"model": [*fits[0], *trained], "draw": draws})
    training = runs.grid(
        lambda _, model, draw: _circle.errors(trained[model][draw]),
        config,
        {"model": list(trained), "draw": draws},
    )
    note = f"Means of {config.draws} draws; bands hold 95% of the draws."
    return runs.Result(
        config, runs.with_sections(found.assign(angle=_ANGLES), training=training), note
    )


def _spread(axis: "Axes", x: "xr.DataArray", draws: "xr.DataArray", style: dict[str, Any]) -> None:
    axis.plot(x, draws.mean("draw"), **style)
    axis.fill_between(
        x, *draws.quantile([0.025, 0.975], "draw"), color=style["color"], alpha=0.16, lw=0
    )


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    fits, (figure, (left, middle, right)) = result.dataset.fit, runs.panels(1, 3, (2.4, 3.0))
    for axis, names, title in (
        (left, ("laplace", "spiky_kernel"), "kernel interpolants"),
        (middle, ("relu", "spiky"), "trained networks"),
    ):
        for name in names:
            _spread(axis, fits.angle, fits.sel(model=name), STYLES[name])
        _circle.angle_axis(axis, title)
        axis.set(ylabel="$f$", ylim=(-2.4, 2.4))
    for name in "relu", "spiky":
        run, style = result.section("training").sel(model=name), STYLES[name]
        test = np.sqrt(run.risk + result.config.noise**2)
        for curves, label, line in (
            (test, f"{style['label']}, test", "-"),
            (run.error, "training", "--"),
        ):
            _spread(right, run.epoch, curves, {"color": style["color"], "ls": line, "label": label})
    _circle.epoch_axis(right, result.config, "errors of the networks")
    for axis in left, middle, right:
        runs.legend(axis)
    return runs.lettered(figure)


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, source, kernels = result.config, "Figure 1, repeated", result.dataset.risk
    spiky, relu = (result.section("training").sel(model=name) for name in ("spiky", "relu"))
    enough = config.draws >= 10 and config.width >= 10_000 and config.epochs >= 2_500
    covers = _circle.covering(config, "networks", draws=config.draws)

    def harm(risks: "xr.DataArray") -> "xr.DataArray":
        return (risks.mean("draw")[-1] - risks.mean("draw").min()) / config.noise**2

    return [
        runs.claim(
            "On average the spiky-smooth kernel beats the Laplace kernel",
            source,
            "ratio of mean excess risks",
            runs.ratio(kernels.sel(model="spiky_kernel"), kernels.sel(model="laplace")),
            expect.below(1),
            covers=_circle.covering(config, "kernels", draws=config.draws),
            enough=config.draws >= 10,
        ),
        # The median, since a draw with two points within one spike's width converges slowly.
        runs.claim(
            "The spiky-smooth network interpolates",
            source,
            "median training RMSE",
            spiky.error.isel(epoch=-1).median(),
            expect.below(1e-4),
            covers=covers,
            enough=enough,
        ),
        runs.claim(
            "On average the spiky-smooth network beats the ReLU network",
            source,
            "ratio of mean excess risks",
            runs.ratio(spiky.risk.isel(epoch=-1), relu.risk.isel(epoch=-1)),
            expect.below(1),
            covers=covers,
            enough=enough,
        ),
        runs.claim(
            "Training the spiky-smooth network to the end does no harm",
            source,
            "final less best mean excess risk, as a share of σ²",
            runs.jackknife(harm, spiky.risk),
            expect.below(0.1),
            covers=covers,
            enough=enough,
        ),
    ]


if __name__ == "__main__":
    runs.main("haas.fig1_seeds")
