"""Spiky-smooth and spike activations for both kernels, under every choice of signs."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from repro import activations, runs
from repro._core.types import Kind
from repro.haas._spikes import X
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    spiky_smooth_gammas: tuple[float, ...] = (0.1, 0.05, 0.01, 0.005)
    spike_gammas: tuple[float, ...] = (0.2, 0.1, 0.075, 0.05)
    rho: float = 1.0
    smooth_gamma: float = 1.0
    random_draws: int = 3


PRESETS = {
    "paper": Config(),
    "laptop": Config(),
    "smoke": Config(spiky_smooth_gammas=(0.1,), spike_gammas=(0.2, 0.1), random_draws=1),
}

_KINDS: tuple[Kind, ...] = ("ntk", "nngp")
_FAMILIES = "spiky_smooth", "spike"


def _activation(
    config: Config, kind: Kind, family: str, gamma: float, signs: str, draw: int
) -> "activations.HermiteSeries":
    seed = int(np.random.default_rng([config.seed, draw]).integers(2**31))
    if family == "spike":
        return activations.gaussian_spike(gamma, kind, signs, seed)
    return activations.spiky_smooth(gamma, config.rho, config.smooth_gamma, kind, signs, seed)


def _curves(config: Config, kind: Kind, family: str) -> dict[str, Any]:
    signs, t = ["+", "++--", *["random"] * config.random_draws], np.linspace(-1, 1, 401)
    gammas, curves, errors = list(dict.fromkeys(getattr(config, f"{family}_gammas"))), [], []
    for gamma in gammas:
        series = [_activation(config, kind, family, gamma, s, i) for i, s in enumerate(signs)]
        wanted = np.exp((2 * t - 2) / gamma)
        if family == "spiky_smooth":
            wanted = config.rho * wanted + np.exp((2 * t - 2) / config.smooth_gamma)
        induced = (np.asarray(activations.to_kernel(each, kind).coefficients) for each in series)
        errors.append(
            [np.abs(np.polynomial.polynomial.polyval(t, b) - wanted).max() for b in induced]
        )
        curves.append([each(X) for each in series])
    names = ["+", "++--", *(f"random {draw + 1}" for draw in range(config.random_draws))]
    return {
        "x": ("x", X),
        "gamma": ("gamma", gammas),
        "signs": ("signs", names),
        "activation": ("gamma signs x", np.array(curves, np.float32)),
        "kernel_error": ("gamma signs", errors),
    }


def compute(config: Config) -> runs.Result[Config]:
    return runs.Result(config, runs.grid(_curves, config, {"kind": _KINDS, "family": _FAMILIES}))


def _plot_grid(result: runs.Result[Config], kind: Kind, family: str) -> "Figure":
    found = result.dataset.activation.sel(kind=kind, family=family).dropna("gamma")
    figure, axes = runs.panels(3, found.gamma.size, (1.8, 1.55), squeeze=False)
    figure.suptitle(f"{family.replace('_', '-')} activations for the {kind.upper()}")
    for column, curves in zip(axes.T, found.sortby("gamma", ascending=False), strict=True):
        rows = {"+++": curves[:1], "++−−": curves[1:2], "random": curves[2:]}
        for axis, (signs, chosen) in zip(column, rows.items(), strict=True):
            colours = runs.shades(len(chosen)) if signs == "random" else [COLOURS["black"]]
            for curve, colour in zip(chosen, colours, strict=True):
                axis.plot(found.x, curve, color=colour, linewidth=0.7)
            axis.set(
                title=rf"$\gamma = {float(curves.gamma):g}$, {signs}",
                xlabel="$x$",
                ylabel=r"$\sigma(x)$",
            )
    return runs.lettered(figure)


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    return _plot_grid(result, "ntk", "spiky_smooth")


PICTURES = {
    "ntk-spike": partial(_plot_grid, kind="ntk", family="spike"),
    "nngp-spiky-smooth": partial(_plot_grid, kind="nngp", family="spiky_smooth"),
    "nngp-spike": partial(_plot_grid, kind="nngp", family="spike"),
}


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    spikes = result.dataset.activation.sel(family="spike", signs="++--").dropna("gamma")
    slopes = runs.slope("gamma", abs(spikes).max("x")).value
    return [
        runs.claim(
            "As it narrows, the NTK spike fades as √γ, and the NNGP spike keeps its amplitude",
            "activation grids",
            "slope of each amplitude against γ, less ½ and 0",
            None if slopes is None else slopes - [0.5, 0],
            expect.near(0, 0.05),
            covers=runs.covering("activations with the signs ++−−", γ=spikes.gamma),
        )
    ]


if __name__ == "__main__":
    runs.main("haas.activations")
