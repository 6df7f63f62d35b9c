"""The three steps of Lai et al., for deep and residual networks on the circle and the sphere."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from repro import networks, regression, runs
from repro._core import checks, progress
from repro._core.types import Floats
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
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
        networks=("depth2", "residual"), widths=(16, 128), network_sizes=(16,), draws=2,
        sizes=(16, 48, 128, 256, 512),
    ),
    "smoke": Config(
        networks=("residual",), widths=(4,), network_sizes=(4,), sizes=(4, 20), draws=1,
        kernel_draws=2,
    ),
}  # fmt: skip

_DRIFT = (
    "At this width the deeper networks drift from their kernel and smooth more than it does, as in "
    "lai.rates. Linearised, the deepest has the NTK's risk."
)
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


def _noise(config: Config, n: int) -> Floats:
    return config.noise * np.random.default_rng([config.seed, n]).normal(
        size=(config.kernel_draws, n)
    )


def _rate(d: int) -> float:
    return (d + 1) / (2 * d + 1)


def _eigenvalues(name: str, d: int) -> Floats:
    """The eigenvalue of each degree of spherical harmonics, by the formula of Funk and Hecke."""
    from scipy import special

    nodes, weights = special.roots_legendre(4 * _DEGREES)
    angle, degree = np.pi * (nodes + 1) / 2, np.arange(_DEGREES)[:, None]
    points = np.c_[np.cos(angle), np.sin(angle)]
    values = weights * np.asarray(_network(name, 1).limit_ntk()(np.eye(1, 2), points))[0]
    if d == 1:
        return np.cos(degree * angle) @ values / 2
    return special.eval_legendre(degree, np.cos(angle)) @ (values * np.sin(angle)) * np.pi / 4


def _ranks(d: int) -> Floats:
    """How many harmonics there are up to the middle of each degree."""
    counts = np.r_[1, np.full(_DEGREES - 1, 2)] if d == 1 else 2 * np.arange(_DEGREES) + 1
    return counts.cumsum() - (counts - 1) / 2


def _measure(config: Config, name: str, d: int) -> dict[str, Floats]:
    kernel, test = _network(name, 1).limit_ntk(), _spread(d, 1_009, turn=1.0)
    fits, risks, variances = {}, [], []
    for n in sorted({*config.sizes, *config.network_sizes}):
        x, noise = _spread(d, n), _noise(config, n)
        times = config.time_factor * n ** _rate(d), np.inf
        both = regression.gradient_flow(kernel, x, np.c_[_target(x), noise.T], times)(test)
        fits[n] = both[..., :1] + both[..., 1:]  # (regime, test point, draw)
        if n in config.sizes:
            risks.append(((fits[n] - _target(test)[:, None]) ** 2).mean(1).T)
            variances.append((both[0, :, 1:] ** 2).mean(0))

    def trained(n: int, width: int, to_the_end: bool) -> Floats:
        """Values (draws, regimes, test points), on the same noise as the kernel's first draws."""
        x, times = _spread(d, n), [config.time_factor * n ** _rate(d)]
        if to_the_end:  # by then the kernel has shrunk every residual by e⁻⁵
            times.append(max(5 * n / np.linalg.eigvalsh(kernel(x))[0], 2 * times[0]))
        seeds = np.random.default_rng([config.seed, width]).integers(2**31, size=config.draws)
        y = _target(x) + _noise(config, n)[: config.draws]
        histories = networks.train_flow(
            _network(name, width), [x] * len(y), y, times, seed=seeds.tolist(), probe=test,
            records_per_decade=10, integrator=networks.RKC(0.04),
        )  # fmt: skip
        return np.array([history.probe[..., 0] for history in histories])

    few, (*narrow, widest) = config.network_sizes[0], sorted(config.widths)
    wide = np.array([trained(n, widest, to_the_end=True) for n in config.network_sizes])
    stopped = [*(trained(few, width, to_the_end=False)[:, 0] for width in narrow), wide[0, :, 0]]
    limits = np.array([fits[n][..., : config.draws] for n in config.network_sizes]).transpose(
        0, 3, 1, 2
    )
    return {
        "distance": np.sqrt(((stopped - limits[0, :, 0]) ** 2).mean(-1)).T,
        "eigenvalues": _eigenvalues(name, d),
        "risk": np.stack(risks, -1),
        "variance": np.transpose(variances),
        "network_risk": np.moveaxis(((wide - _target(test)) ** 2).mean(-1), 0, -1),
        "paired_risk": np.moveaxis(((limits - _target(test)) ** 2).mean(-1), 0, -1),
    }


def compute(config: Config, parts: runs._Parts | None = None) -> runs.Result[Config]:
    """Risks are (draws, stopped or interpolated, sizes), and distances (draws, widths)."""
    parts, arrays = parts or runs._Parts(), dict[str, np.ndarray]()
    for name, d in progress.track(product(config.networks, _SPACES), "networks"):
        found = parts.get(config, f"{name}-{d}", partial(_measure, config, name, d))
        arrays |= {f"{name}_d{d}_{key}": array for key, array in found.items()}
    return runs.Result(config, arrays)


def _guide(axis: "Axes", x: Floats, last: float, slope: float, label: str) -> None:
    axis.plot(x, last * (x / x[-1]) ** slope, "k:", linewidth=0.9, label=label)


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    config = result.config
    widths, sizes = np.sort(config.widths), np.unique(config.sizes)
    figure, axes = runs.panels(2, 3, (3.5, 3.0))
    for (d, space), (left, middle, right) in zip(_SPACES.items(), axes, strict=True):
        for name in config.networks:
            own, (label, colour) = f"{name}_d{d}_", _NETWORKS[name][2:]
            style = {"color": COLOURS[colour]}
            runs.band(left, widths, result[own + "distance"], "o-", label=label, **style)
            middle.plot(_ranks(d), result[own + "eigenvalues"], color=COLOURS[colour])
            for regime, line, marker in (0, "-", "o"), (1, "--", "s"):
                right.plot(
                    sizes, result[own + "risk"][:, regime].mean(0), line, color=COLOURS[colour]
                )
                risks = result[own + "network_risk"][:, regime].mean(0)
                right.plot(
                    config.network_sizes, risks, marker, mfc="none", ms=5, color=COLOURS[colour]
                )
        first = f"{config.networks[0]}_d{d}_"
        _guide(
            middle,
            _ranks(d)[8:],
            result[first + "eigenvalues"][-1] / 4,
            -(d + 1) / d,
            f"$j^{{{-(d + 1) / d:g}}}$",
        )
        _guide(
            right,
            sizes[len(sizes) // 2 - 1 :],
            result[first + "risk"][:, 0, -1].mean() / 1.6,
            -_rate(d),
            f"$n^{{-{d + 1}/{2 * d + 1}}}$",
        )
        right.plot([], [], "k--", label="NTK interpolant")
        right.plot([], [], "k-", label="NTK, stopped early")
        right.plot([], [], "ks", mfc="none", label=f"network, $m$ = {widths[-1]}, trained on")
        right.plot([], [], "ko", mfc="none", label="network, stopped early")
        left.set(
            xlabel="width $m$",
            ylabel="root mean square distance",
            title=f"{space}: distance from the NTK’s fit",
        )
        middle.set(xlabel="$j$", ylabel=r"$\lambda_j$", title=f"{space}: eigenvalues")
        right.set(xlabel="$n$", ylabel="excess risk", title=f"{space}: risk")
        for axis in left, middle, right:
            axis.set(xscale="log", yscale="log")
            axis.legend(loc="lower left")
        left.set_xticks(widths, map(str, widths))
        left.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    return figure


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, found = result.config, []
    sizes, widths = np.unique(config.sizes), np.sort(config.widths)
    large, is_wide = sizes >= _ASYMPTOTIC_FROM, widths[-1] >= 256 and config.draws >= 4
    for d, space in _SPACES.items():
        distance, values, risk, variance, network, paired = (
            np.array([result[f"{name}_d{d}_{key}"] for name in config.networks])
            for key in (
                "distance",
                "eigenvalues",
                "risk",
                "variance",
                "network_risk",
                "paired_risk",
            )
        )

        def slopes(x: Floats, curves: Floats) -> list[float]:
            return [s for draws in curves if (s := runs.slope(x, draws)[0]) is not None]

        upper = slice(_DEGREES // 4, None)
        # The tolerances are those of `lai.convergence`, `lai.rates` and `haas.consistency`.
        each = [
            ("networks tend to their NTK's fit as they widen", "slope of the distance",
             slopes(widths, distance), expect.below(-0.2), is_wide),
            ("the eigenvalues fall as j^(−(d+1)/d) at every depth", "slope",
             slopes(_ranks(d)[upper], values[:, upper]), expect.near(-(d + 1) / d, 0.1), True),
            ("early stopping leaves a variance of order n^(−(d+1)/(2d+1))", "slope",
             slopes(sizes[large], variance[..., large]), expect.near(-_rate(d), 0.1),
             sizes[-1] >= 2_000),
            ("interpolants keep a share of the noise", "risk/σ² at the largest n",
             risk[:, :, 1, -1].mean(1) / config.noise**2, expect.above(0.1), large.any()),
            ("networks that are stopped early have the NTK's risk", "ratio at their largest n",
             network[:, :, 0, -1].mean(1) / paired[:, :, 0, -1].mean(1), expect.near(1, 0.2),
             is_wide),
            ("training networks on raises their risk", "ratio of the last risk to the early one",
             network[:, :, 1, -1].mean(1) / network[:, :, 0, -1].mean(1), expect.above(1), is_wide),
        ]  # fmt: skip
        found += [
            runs.claim(
                f"On the {space}, {name}",
                "ours",
                f"{quantity}, for each network",
                value,
                expected,
                enough=enough,
                differs=_DRIFT if "stopped early" in name else None,
            )  # type: ignore[arg-type]
            for name, quantity, value, expected, enough in each
        ]
    return found


if __name__ == "__main__":
    runs.main("beyond.deep")
