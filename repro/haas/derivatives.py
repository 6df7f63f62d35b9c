"""Benign overfitting needs large derivatives, and the signal component does without them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repro import activations, networks, regression, runs
from repro._core import checks, precision
from repro._core.types import Floats
from repro.haas import _circle
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    sizes: tuple[int, ...] = (8, 16, 32, 64, 128, 256)
    """Equispaced points on the circle, for the kernels. The spike has γ = 8/n³ and ρ = 1."""
    network_sizes: tuple[int, ...] = (8, 16, 32)
    width: int = 131_072
    noise: float = 0.5
    draws: int = 40
    network_draws: int = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("Each size", min(*self.sizes, *self.network_sizes), minimum=4)
        checks.count("draws", self.draws, minimum=self.network_draws)


PRESETS = {
    "paper": Config(),
    "laptop": Config(
        sizes=(8, 16, 32, 64, 128), network_sizes=(8, 16), width=16_384, network_draws=2
    ),
    "smoke": Config(sizes=(4, 8), network_sizes=(4,), width=32, draws=2, network_draws=2),
}

_STYLES = {"ReLU": COLOURS["blue"], "spiky": COLOURS["red"]}
_TIMES = np.geomspace(0.1, 1e6, 22)
_SHIFTS = np.geomspace(1e-3, 0.3, 11)


def _network(width: int, activation: str, n: int) -> "networks.MirroredNetwork":
    relu = networks.MirroredNetwork(width, scaling="haas")
    return relu if activation == "ReLU" else relu.clone(activation=activations.spiky_relu(8 / n**3))


def _sample(config: Config, n: int, draws: int) -> tuple[Floats, Floats, Floats]:
    """The points, the targets (draws, n), and a grid with four steps to a spike's width."""
    x, steps = _circle.on_circle(_circle.equispaced(n)), 2 * int(4 * np.sqrt(n) + 1) + 1
    noise = np.random.default_rng([config.seed, n]).standard_normal((draws, n))
    return x, x[:, 0] + config.noise * noise, _circle.on_circle(_circle.equispaced(n * steps))


def _measured(values: Floats, grid: Floats, axes: str) -> dict[str, Any]:
    """‖f′‖ and the excess risk, both as means over the circle, which is the last axis."""
    slopes = (np.roll(values, 1, -1) - values) * len(grid) / (2 * np.pi)
    return {
        "derivative": (axes, np.sqrt((slopes**2).mean(-1))),
        "risk": (axes, ((values - grid[:, 0]) ** 2).mean(-1)),
    }


def _kernels(config: Config, activation: str, n: int) -> dict[str, Any]:
    (x, y, grid), kernel = _sample(config, n, config.draws), _network(2, activation, n).limit_ntk()
    found = _measured(regression.interpolate(kernel, x, y.T)(grid).T, grid, "draw")
    return found | {"draw": ("draw", np.arange(config.draws))}


def _responses(run: "networks.History", x: Floats) -> Floats:
    """The root mean square change of the network and of its signal, as the points are turned."""
    turned = _circle.on_circle(_circle.angles_of(x) + np.r_[0, _SHIFTS][:, None]).reshape(-1, 2)
    with precision.training():
        signal, spikes = np.reshape(
            run.network.signal_and_spikes(run.params, turned), (2, -1, len(x))
        )
    return np.array([np.sqrt(((f[1:] - f[0]) ** 2).mean(1)) for f in (signal + spikes, signal)])


def _networks(config: Config, activation: str, n: int) -> dict[str, Any]:
    """The flow goes on until the limit has shrunk every residual by e⁻⁶."""
    x, y, grid = _sample(config, n, config.network_draws)
    network = _network(config.width, activation, n)
    end = 6 / regression.gram_spectrum(network.limit_ntk(), x, y[0])[0][-1]
    times = _TIMES[: np.searchsorted(_TIMES, end) + 1]
    seeds = np.random.default_rng([config.seed, n, 1]).integers(2**31, size=len(y)).tolist()
    trained = networks.train_flow(
        network,
        [x] * len(y),
        y,
        times,
        seed=seeds,
        probe=grid,
        records_per_decade=10,
        integrator=networks.RKC(0.04),
    )
    limit = regression.gradient_flow(network.limit_ntk(), x, y.T, times)(grid).transpose(2, 0, 1)
    path = np.array([[run.probe[..., 0] for run in trained], limit])
    found = {
        f"flow_{name}": value for name, value in _measured(path, grid, "model draw time").items()
    }
    found |= _measured(path[:, :, -1], grid, "model draw") | {
        "model": ("model", ["network", "limit"]),
        "time": ("time", times),
        "train_error": ("draw", [np.sqrt(2 * run.loss[-1]) for run in trained]),
    }
    if activation == "spiky":
        found |= {
            "shift": ("shift", _SHIFTS),
            "part": ("part", ["whole", "signal"]),
            "response": ("draw part shift", [_responses(run, x) for run in trained]),
        }
    return found


def compute(config: Config, parts: runs.Parts | None = None) -> runs.Result[Config]:
    limits, finite = (
        runs.grid(measure, config, {"activation": list(_STYLES), "n": sorted(sizes)}, parts)
        for measure, sizes in ((_kernels, config.sizes), (_networks, config.network_sizes))
    )
    return runs.Result(config, runs.with_sections(limits, finite=finite))


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    limits, finite = result.dataset, result.section("finite")
    figure, ((norms, risks), (flow, shifts)) = runs.panels(2, 2, (3.5, 2.5))
    largest, rings = finite.isel(n=-1), {"marker": "o", "ls": "", "mfc": "none", "ms": 5}
    for activation, colour in _STYLES.items():
        kernel = limits.sel(activation=activation)
        own = finite.sel(activation=activation, model="network")
        for axis, name in (norms, "derivative"), (risks, "risk"):
            runs.band(
                axis, kernel.n, kernel[name], color=colour, label=f"{activation}, limit kernel"
            )
            axis.plot(
                own.n,
                own[name].mean("draw"),
                color=colour,
                label=f"{activation}, networks",
                **rings,
            )
        path = largest.flow_derivative.sel(activation=activation).dropna("time")
        runs.band(
            flow,
            path.time,
            path.sel(model="limit"),
            color=colour,
            label=f"{activation}, limit kernel",
        )
        flow.plot(
            path.time,
            path.sel(model="network").mean("draw"),
            color=colour,
            label=f"{activation}, networks",
            **rings,
        )
    for part, colour, label in (
        ("whole", "red", "spiky, networks"),
        ("signal", "green", "their signal"),
    ):
        response = largest.response.sel(activation="spiky", part=part)
        runs.band(shifts, response["shift"], response, color=COLOURS[colour], label=label, **rings)
    norm, n = r"$\|f′\|_{L^2}$", int(largest.n)
    norms.set(title="derivative of the interpolant", xlabel="$n$", ylabel=norm)
    risks.set(title="its risk", xlabel="$n$", ylabel="excess risk")
    flow.set(title=f"along the flow, $n$ = {n}", xlabel="flow time $t$", ylabel=norm)
    shifts.set(
        title=f"turning the training points, $n$ = {n}",
        xlabel="angle",
        ylabel="root mean square change of $f$",
    )
    for axis in norms, risks, flow, shifts:
        axis.set(xscale="log", yscale="log")
    runs.legend(figure, 5)
    return runs.lettered(figure)


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, limits, finite = result.config, result.dataset, result.section("finite")
    source, largest = "the talk's thesis", finite.sel(model="network").isel(n=-1)
    kernels = runs.covering("kernels", n=limits.n, draws=config.draws)
    covers = runs.covering("networks", n=largest.n, m=config.width, draws=config.network_draws)
    enough, relu, spiky = (
        config.width >= 100 * int(largest.n) ** 2,
        *(largest.sel(activation=a) for a in _STYLES),
    )

    def outgrowth(rows: "xr.DataArray") -> float:
        return runs.slope(
            "n",
            rows.sel(activation="spiky").mean("draw") / rows.sel(activation="ReLU").mean("draw"),
        ).value

    near = spiky.response.sel(shift=(8 / int(largest.n) ** 3) ** 0.5, method="nearest")
    return [
        # Straight lines have ‖f′‖ ∝ n, and spikes of width √γ have √(n/√γ) = n^(5/4).
        runs.claim(
            "The spiky interpolant's derivative outgrows the least one, as n^(1/4)",
            "assumption (N)",
            "slope of their ratio",
            runs.jackknife(outgrowth, limits.derivative) if limits.n.size > 1 else None,
            expect.near(0.25, 0.1),
            covers=kernels,
            enough=max(config.sizes) >= 128,
        ),
        runs.claim(
            "The spiky interpolant's risk falls nonetheless",
            source,
            "slope",
            runs.slope("n", limits.risk.sel(activation="spiky")),
            expect.below(-0.3),
            covers=kernels,
            enough=max(config.sizes) >= 128,
        ),
        runs.claim(
            "Spiky networks have the larger derivative, and ReLU networks the larger risk",
            source,
            "ratio of each, the larger over the smaller",
            runs.Estimate(
                *np.transpose(
                    [
                        runs.ratio(spiky.derivative, relu.derivative),
                        runs.ratio(relu.risk, spiky.risk),
                    ]
                )
            ),
            expect.above(1),
            covers=covers,
            enough=enough,
        ),
        runs.claim(
            "The signal component is the more robust to small changes of x",
            "the authors' remark",
            "its change over the network's, for a turn by one spike's width",
            runs.ratio(near.sel(part="signal"), near.sel(part="whole")),
            expect.below(0.5),
            covers=covers,
            enough=enough,
        ),
    ]


if __name__ == "__main__":
    runs.main("haas.derivatives")
