"""A network gets all labels right long before its loss is near zero."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repro import networks, runs
from repro._core.types import Loss
from repro.lai._gaps import first_time
from repro.lai._octants import LOSSES
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    width: int = 1_000
    loss_fraction: float = 0.01
    """t_loss is the first time at which the loss is this share of its start."""
    max_time: float = 1e6
    draws: int = 1
    """Initialisations. The first is drawn."""


PRESETS = {
    "paper": Config(draws=10),
    "laptop": Config(draws=10),
    "smoke": Config(width=100, max_time=300.0),
}

_X, _Y = np.arange(4) / 3, np.array([0.0, 1.0, 0.0, 1.0])
_GRID = np.linspace(0, 1, 151)


def _trained(config: Config, draw: int, loss: Loss) -> dict[str, Any]:
    seed = int(np.random.default_rng([config.seed, draw]).integers(2**31)) if draw else config.seed
    run = networks.train_flow(
        networks.MirroredNetwork(config.width),
        _X,
        _Y,
        config.max_time,
        seed=seed,
        loss=loss,
        probe=_GRID,
        until_loss=config.loss_fraction,
        until_label_error=0,
        overshoot=3,
    )
    return {
        "time": ("time", run.times),
        "x": ("x", _GRID),
        "function": ("time x", run.probe[..., 0]),
        "train_loss": ("time", run.loss),
        "label_error": ("time", run.label_error),
    }


def compute(config: Config) -> runs.Result[Config]:
    curves = runs.grid(_trained, config, {"draw": range(config.draws), "loss": list(LOSSES)})
    return runs.Result(config, curves.assign(function=curves.function.isel(draw=0, drop=True)))


def _stops(config: Config, curves: "xr.Dataset") -> "dict[str, xr.DataArray]":
    return {
        "label": first_time(networks.t_label, curves.label_error),
        "loss": first_time(networks.t_loss, curves.train_loss, config.loss_fraction),
    }


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    figure, axes = runs.panels(2, 2, (3.4, 2.2))
    for (loss, title), (left, right) in zip(LOSSES.items(), axes, strict=True):
        run = result.dataset.sel(draw=0, loss=loss).dropna("time")
        left.plot(
            run.time[1:], run.train_loss[1:] / run.train_loss[0], "k", label="loss / initial loss"
        )
        accuracy = 1 - run.label_error[1:]
        left.step(
            run.time[1:], accuracy, "--", where="post", color=COLOURS["green"], label="accuracy"
        )
        left.set(xscale="log", xlabel="flow time $t$", ylabel="share", title=f"{title}: training")
        functions = run.function if loss == "squared" else (1 + np.tanh(run.function / 2)) / 2
        stops = _stops(result.config, run).items()
        for (name, time), colour, line in zip(stops, ("blue", "red"), ("-", "-."), strict=True):
            style = {"color": COLOURS[colour], "ls": line, "label": rf"$t_\mathrm{{{name}}}$"}
            if time.notnull():
                left.axvline(float(time), linewidth=0.8, **style)
                right.plot(run.x, functions.sel(time=time), **style)
        right.axhline(0.5, color=COLOURS["grey"], linewidth=0.6, linestyle=":")
        right.plot(_X, _Y, "ko")
        right.set(xlabel="$x$", title=f"{title}: function")
        right.set_ylabel("$f(x)$" if loss == "squared" else "sigmoid of $f(x)$")
    runs.legend(figure, 4)
    return runs.lettered(figure)


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, (early, late) = result.config, _stops(result.config, result.dataset).values()
    # "Much smaller" is taken as an order of magnitude.
    return [
        runs.claim(
            "t_label is much smaller than t_loss",
            "Figure 2",
            "t_loss/t_label for the squared loss and the cross-entropy",
            runs.ratio(late, early) if (late + early).notnull().all() else None,
            expect.above(10),
            covers=runs.covering("networks", n=len(_X), m=config.width, draws=config.draws),
        )
    ]


if __name__ == "__main__":
    runs.main("lai.fig2")
