"""The three steps of Lai et al., for deep and residual networks on the circle and the sphere."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repro import networks, regression, runs, theory
from repro._core import checks
from repro._core.types import Floats
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_NETWORKS = {  # the class, its depth, and how it is drawn
    "depth1": ("MLP", 1, "depth 1", "sky"),
    "depth2": ("MLP", 2, "depth 2", "blue"),
    "depth4": ("MLP", 4, "depth 4", "green"),
    "residual": ("ResNet", 2, "two residual blocks", "red"),
}
_SPACES = {1: "circle", 2: "sphere"}


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    networks: tuple[str, ...] = tuple(_NETWORKS)
    widths: tuple[int, ...] = (16, 64, 256)
    """The distance from the NTK is measured at these, and the networks' risks at the largest."""
    network_sizes: tuple[int, ...] = (16, 48)
    """Numbers of points for finite networks. The distances are measured at the first."""
    sizes: tuple[int, ...] = (16, 48, 128, 256, 512, 1_024, 2_048)
    noise: float = 0.5
    time_factor: float = 5.0
    """Early stopping is at t = time_factor · n^((d+1)/(2d+1))."""
    draws: int = 6
    kernel_draws: int = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("kernel_draws", self.kernel_draws, minimum=self.draws)
        for name in self.networks:
            checks.choice("A network", name, _NETWORKS)


PRESETS = {
    "paper": Config(),
    "laptop": Config(
        networks=("depth2", "residual"),
        widths=(16, 128),
        network_sizes=(16,),
        draws=2,
        sizes=(16, 48, 128, 256, 512),
    ),
    "smoke": Config(
        networks=("residual",),
        widths=(4,),
        network_sizes=(4,),
        sizes=(4, 20),
        draws=1,
        kernel_draws=2,
    ),
}

_DRIFT = (
    "At this width the deeper networks drift from their kernel and smooth more than it does, as in "
    "lai.rates."
)
_REGIMES = "stopped", "interpolated"
_DEGREES = 200
_ASYMPTOTIC_FROM = 256


def _network(name: str, width: int) -> "networks.MLP":
    return getattr(networks, _NETWORKS[name][0])(width, _NETWORKS[name][1])


def _spread(d: int, n: int, turn: float = 0.0) -> Floats:
    """Evenly spread points in ℝ³: a grid on the equator, or Fibonacci's spiral on the sphere."""
    steps = np.arange(n) + 0.5
    angle = turn + 2 * np.pi * steps * (1 / n if d == 1 else (5**0.5 - 1) / 2)
    height = (1 - 2 * steps / n) * (d == 2)
    radius = np.sqrt(1 - height**2)
    return np.c_[radius * np.cos(angle), radius * np.sin(angle), height]


def _target(x: Floats) -> Floats:
    return x[:, 0] * (1 + x[:, 1])


def _test(d: int) -> Floats:
    return _spread(d, 1_009, turn=1.0)


def _targets(config: Config, d: int, n: int) -> Floats:
    noise = np.random.default_rng([config.seed, n]).normal(size=(config.kernel_draws, n))
    return _target(_spread(d, n)) + config.noise * noise


def _rate(d: Any) -> Any:  # noqa: ANN401, a number or an array
    return (d + 1) / (2 * d + 1)


def _spectrum(network: str, d: int) -> "theory.Spectrum":
    return theory.eigenvalues(_network(network, 1).limit_ntk(), d + 1, _DEGREES)


def _stop(config: Config, d: int, n: int) -> float:
    return config.time_factor * n ** _rate(d)


def _limits(config: Config, network: str, d: int, n: int, y: Floats) -> Floats:
    """The NTK's fits to the rows of y, (rows, regimes, test points)."""
    kernel, times = _network(network, 1).limit_ntk(), (_stop(config, d, n), np.inf)
    return regression.gradient_flow(kernel, _spread(d, n), y.T, times)(_test(d)).transpose(2, 0, 1)


def _trained(
    config: Config, network: str, d: int, width: int, y: Floats, times: list[float]
) -> Floats:
    seeds = np.random.default_rng([config.seed, width]).integers(2**31, size=len(y))
    histories = networks.train_flow(
        _network(network, width),
        [_spread(d, y.shape[1])] * len(y),
        y,
        times,
        seed=seeds.tolist(),
        probe=_test(d),
        records_per_decade=10,
        integrator=networks.RKC(0.04),
    )
    return np.array([history.probe[..., 0] for history in histories])


def _kernel_risks(config: Config, network: str, d: int) -> dict[str, Any]:
    sizes, risks, variances = np.unique(config.sizes).tolist(), [], []
    for n in sizes:
        fits, truth = _limits(config, network, d, n, _targets(config, d, n)), _target(_test(d))
        risks.append(((fits - truth) ** 2).mean(-1))
        variances.append(
            theory.bias_variance(
                _network(network, 1).limit_ntk(),
                _spread(d, n),
                _target,
                config.noise**2,
                _test(d),
                t=_stop(config, d, n),
            ).variance
        )
    return {
        "regime": ("regime", _REGIMES),
        "n": ("n", sizes),
        "degree": ("degree", np.arange(_DEGREES)),
        "risk": ("n draw regime", risks),
        "variance": ("n", variances),
        "eigenvalues": ("degree", _spectrum(network, d).values),
        "rank": ("degree", _spectrum(network, d).ranks),
    }


def _distances(config: Config, network: str, d: int) -> dict[str, Any]:
    """These runs are short, so they get more draws."""
    n, widths = config.network_sizes[0], sorted(config.widths)
    y = _targets(config, d, n)[: 4 * config.draws]
    fits = np.array(
        [_trained(config, network, d, m, y, [_stop(config, d, n)])[:, 0] for m in widths]
    )
    distances = np.sqrt(((fits - _limits(config, network, d, n, y)[:, 0]) ** 2).mean(-1))
    return {"m": ("m", widths), "distance": ("m draw", distances)}


def _network_risks(config: Config, network: str, d: int) -> dict[str, Any]:
    risks = []
    for n in config.network_sizes:
        y, stop = _targets(config, d, n)[: config.draws], _stop(config, d, n)
        # By then the kernel has shrunk every residual by e⁻⁵.
        end = 5 * n / np.linalg.eigvalsh(_network(network, 1).limit_ntk()(_spread(d, n)))[0]
        own = _trained(config, network, d, max(config.widths), y, [stop, max(end, 2 * stop)])
        risks.append(
            ((np.array([own, _limits(config, network, d, n, y)]) - _target(_test(d))) ** 2).mean(-1)
        )
    both = zip(("risk", "kernel_risk"), np.swapaxes(risks, 0, 1), strict=True)
    return {name: ("n draw regime", values) for name, values in both} | {
        "regime": ("regime", _REGIMES),
        "n": ("n", config.network_sizes),
    }


def compute(config: Config, parts: runs.Parts | None = None) -> runs.Result[Config]:
    axes: dict[str, Any] = {"network": config.networks, "d": list(_SPACES)}
    return runs.Result(
        config,
        runs.with_sections(
            runs.grid(_kernel_risks, config, axes, parts),
            widening=runs.grid(_distances, config, axes, parts),
            finite=runs.grid(_network_risks, config, axes, parts, label="{network}-{d}"),
        ),
    )


def _style(network: "xr.DataArray") -> dict[str, Any]:
    label, colour = _NETWORKS[network.item()][2:]
    return {"label": label, "color": COLOURS[colour]}


def _guide(axis: "Axes", x: Floats, last: float, slope: float) -> None:
    axis.plot(x, last * (x / x[-1]) ** slope, "k:", linewidth=0.8, label="theory")


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    """The three steps: convergence to the NTK, its eigenvalues, and the risk of an early stop."""
    figure, axes = runs.panels(2, 3, (2.4, 2.3))
    for (d, space), (left, middle, right) in zip(_SPACES.items(), axes, strict=True):
        kernels, finite = result.dataset.sel(d=d), result.section("widening").sel(d=d)
        for network in kernels.network:
            own, style = kernels.sel(network=network), _style(network)
            runs.band(left, finite.m, finite.distance.sel(network=network), "o-", **style)
            middle.plot(own["rank"], own.eigenvalues, **style)
            runs.band(right, own.n, own.risk.sel(regime="stopped"), **style)
        _guide(
            middle,
            kernels["rank"].values[0, 8:],
            float(kernels.eigenvalues[:, -1].min()) / 4,
            -(d + 1) / d,
        )
        least = float(kernels.risk.sel(regime="stopped").mean("draw")[:, -1].min())
        _guide(right, kernels.n.values[kernels.n.size // 2 - 1 :], least / 1.6, -_rate(d))
        left.set(
            xlabel="width $m$", ylabel="distance from the NTK’s fit", title=f"{space}: networks"
        )
        middle.set(xlabel="$j$", ylabel=r"$\lambda_j$", title=f"{space}: eigenvalues")
        right.set(xlabel="$n$", ylabel="excess risk", title=f"{space}: NTK, stopped early")
        for axis in left, middle, right:
            axis.set(xscale="log", yscale="log")
        left.set_xticks(finite.m, map(str, finite.m.values))
        left.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    runs.legend(figure, 5)
    return runs.lettered(figure)


def _plot_risks(result: runs.Result[Config]) -> "Figure":
    finite = result.section("finite").sortby("n").isel(n=-1)
    figure, axes = runs.panels(1, 2, (3.5, 2.7), sharey=True)
    for (d, space), axis in zip(_SPACES.items(), axes, strict=True):
        for place, network in enumerate(finite.network):
            own = finite.sel(d=d, network=network)
            places = np.arange(2) + 0.17 * (place - (finite.network.size - 1) / 2)
            mean, error = runs.mean(own.risk)
            axis.errorbar(places, mean, np.nan_to_num(error, posinf=0), fmt="o", **_style(network))
            axis.plot(
                places,
                own.kernel_risk.mean("draw"),
                "k_",
                markersize=8,
                label="its NTK, on the same data",
            )
        axis.set_xticks([0, 1], ["stopped early", "trained on"])
        axis.set(xlabel="training", ylabel="excess risk", xlim=(-0.5, 1.5))
        axis.set_title(f"{space}: $n$ = {int(finite.n)}, $m$ = {max(result.config.widths)}")
    runs.legend(figure, 5)
    return runs.lettered(figure)


PICTURES = {"risks": _plot_risks}


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, kernels, finite = result.config, result.dataset, result.section("finite")
    large, last = kernels.sel(n=slice(_ASYMPTOTIC_FROM, None)), finite.sortby("n").isel(n=-1)
    is_wide, each = max(config.widths) >= 256 and config.draws >= 4, "for each network and space"
    limits = runs.covering("kernels", n=large.n)
    trained = runs.covering("networks", n=last.n, m=max(config.widths), draws=config.draws)
    upper = slice(_DEGREES // 4, None)
    stopped, overfitted = (last.risk.sel(regime=r) for r in _REGIMES)
    decays = [
        runs.slope(own["rank"].values[upper], own.eigenvalues.values[upper]).value + (d + 1) / d
        for network in kernels.network
        for d in _SPACES
        if (own := kernels.sel(network=network, d=d))
    ]
    # The tolerances are those of `lai.convergence`, `lai.rates` and `haas.consistency`.
    return [
        runs.claim(
            "Deep networks tend to their NTK's fit as they widen",
            "ours",
            f"slope of the distance, {each}",
            runs.slope("m", distances := result.section("widening").distance),
            expect.below(-0.2),
            enough=is_wide,
            covers=runs.covering(
                "networks", n=config.network_sizes[0], m=distances.m, draws=distances.draw.size
            ),
        ),
        runs.claim(
            "The eigenvalues fall as j^(−(d+1)/d) at every depth",
            "ours",
            f"slope less that, {each}",
            decays,
            expect.near(0, 0.1),
            covers=runs.covering("kernels", degrees=kernels.degree[upper]),
        ),
        runs.claim(
            "Early stopping leaves a variance of order n^(−(d+1)/(2d+1))",
            "ours",
            f"slope less that, {each}",
            runs.slope("n", large.variance * large.n ** _rate(large.d)).value,
            expect.near(0, 0.1),
            covers=limits,
            enough=max(config.sizes) >= 2_000,
        ),
        runs.claim(
            "Interpolants keep a share of the noise",
            "ours",
            f"risk/σ² at the largest n, {each}",
            runs.mean(kernels.risk.sel(regime="interpolated").isel(n=-1) / config.noise**2),
            expect.above(0.1),
            covers=runs.covering("kernels", n=kernels.n[-1], draws=config.kernel_draws),
            enough=large.n.size > 0,
        ),
        runs.claim(
            "Networks that are stopped early have the NTK's risk",
            "ours",
            f"ratio, {each}",
            runs.ratio(stopped, last.kernel_risk.sel(regime="stopped")),
            expect.near(1, 0.2),
            covers=trained,
            enough=is_wide,
            differs=_DRIFT,
            predicts=expect.between(0.25, 0.8),
        ),
        runs.claim(
            "Training networks on raises their risk",
            "ours",
            f"ratio of the last risk to the early one, {each}",
            runs.ratio(overfitted, stopped),
            expect.above(1),
            covers=trained,
            enough=is_wide,
        ),
    ]


if __name__ == "__main__":
    runs.main("beyond.deep")
