"""Figure 3 for either kernel of a network: the activations that give a Gaussian spike."""

from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np

from repro import activations, runs
from repro._core import precision
from repro._core.types import Floats, Kind
from repro.runs import expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    gammas: tuple[float, ...] = (0.2, 0.1, 0.05)
    """Bandwidths of the activations drawn."""
    coefficient_gammas: tuple[float, ...] = (0.2, 0.07, 0.04, 0.02)
    """Bandwidths of the coefficients drawn."""


X = np.linspace(-3, 3, 601)
_SIGNS = "++--", "random"
_NODES = np.linspace(-5.5, 5.5, 551)  # all but 4e-8 of the Gaussian's mass
_CORRELATIONS = np.array([-0.5, 0, 0.5, 0.8, 0.9, 0.95, 0.99])


def _integrals(gamma: float, kind: Kind) -> tuple[float, float]:
    """By quadrature of the curve alone: its squared norm, and its kernel's error."""
    import jax

    with precision.float64():
        values, slopes = jax.device_get(
            jax.jvp(activations.gaussian_spike(gamma, kind), (_NODES,), (np.ones_like(_NODES),))
        )
    step, u, v, t = _NODES[1] - _NODES[0], _NODES[:, None], _NODES, _CORRELATIONS[:, None, None]
    density = np.exp((2 * t * u * v - u**2 - v**2) / (2 - 2 * t**2)) / (
        2 * np.pi * np.sqrt(1 - t**2)
    )
    kernel = values @ density @ values + (kind == "ntk") * _CORRELATIONS * (
        slopes @ density @ slopes
    )
    error = np.abs(step**2 * kernel - np.exp((2 * _CORRELATIONS - 2) / gamma)).max()
    return step * values**2 @ np.exp(-(_NODES**2) / 2) / np.sqrt(2 * np.pi), error


def arrays(config: Config, kind: Kind) -> dict[str, Any]:
    def curves(signs: str) -> Floats:
        return np.array(
            [activations.gaussian_spike(g, kind, signs, config.seed)(X) for g in config.gammas]
        )

    series = [activations.gaussian_spike(g, kind, "+") for g in config.coefficient_gammas]
    terms = int(4 / min(config.coefficient_gammas))
    squared_norms, kernel_errors = np.transpose([_integrals(g, kind) for g in config.gammas])
    return {
        "x": ("x", X),
        "gamma": ("gamma", config.gammas),
        "signs": ("signs", _SIGNS),
        "activation": ("signs gamma x", [curves(signs) for signs in _SIGNS]),
        "squared_norm": ("gamma", squared_norms),
        "kernel_error": ("gamma", kernel_errors),
        "bandwidth": ("bandwidth", config.coefficient_gammas),
        "degree": ("degree", np.arange(terms + 1)),
        "coefficients": (
            "bandwidth degree",
            [activations.hermite_coefficients(s, terms + 1) for s in series],
        ),
    }


def draw(result: runs.Result, kind: str) -> "Figure":
    found, name = result.dataset, rf"\omega_\mathrm{{{kind.upper()}}}"
    figure, axes = runs.panels(1, 3, (2.4, 2.4))
    gammas = sorted({*found.gamma.values, *found.bandwidth.values}, reverse=True)
    styles: dict[float, dict[str, Any]] = {
        gamma: {"color": colour, "label": rf"$\gamma = {gamma:g}$"}
        for gamma, colour in zip(gammas, cycle(runs.COLOURS.values()), strict=False)
    }
    for style in styles.values():  # for a legend in their order
        figure.axes[0].plot([], [], **style)
    for axis, curves, title in zip(
        axes, found.activation, ("signs ++−−", "random signs"), strict=False
    ):
        for curve in curves:
            axis.plot(found.x, curve, **styles[float(curve.gamma)])
        axis.set(xlabel="$x$", ylabel=f"${name}(x)$", title=title)
    for sizes in found.coefficients:
        axes[2].plot(found.degree, sizes, **styles[float(sizes.bandwidth)])
    axes[2].set(xlabel="degree $i$", ylabel="size of the coefficient", title="Hermite coefficients")
    runs.legend(figure, 6)
    return runs.lettered(figure)


def covering(result: runs.Result) -> str:
    return runs.covering("activations of infinitely wide networks", γ=result["gamma"])


def kernel_claim(result: runs.Result, kind: str) -> runs.Claim:
    return runs.claim(
        f"The activation's {kind.upper()} is the Gaussian spike",
        "Figure 3",
        "largest error of the kernel found by quadrature",
        result["kernel_error"].max(),
        expect.below(1e-6),  # the quadrature leaves out 4e-8 of the mass on each axis
        covers=covering(result),
    )
