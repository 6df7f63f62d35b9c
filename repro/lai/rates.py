"""Stopped early, the risk falls as n^(−2/3); overfitted, it stays at 2σ²/3."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from repro import kernels, regression, runs
from repro._core import checks, progress
from repro._core.types import Floats
from repro.lai import _task, _wide
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    sizes: tuple[int, ...] = (4, 6, *(round(10 ** (half / 2)) for half in range(2, 13)))
    draws: int = 20
    noise: float = 0.5
    """Standard deviation σ of the noise."""
    time_factor: float = 100.0
    """Early stopping is at t = time_factor · n^(2/3)."""
    width: int = 10_000
    stopped_network_limit: int = 100
    """Networks are trained to the early-stopping time up to this n."""
    overfitted_network_limit: int = 6
    """Networks are trained to interpolation up to this n; more would need far more width."""
    path_sizes: tuple[int, ...] = (32, 1_000, 31_623)
    """Sizes whose risk is followed over time; the first also with a network."""
    settling_sizes: tuple[int, ...] = (10, 32, 100, 316, 1_000, 3_162)
    """Sizes at which the time to come within (n − 1)⁻³ of the interpolant is measured."""
    network_draws: int | None = None
    """Networks are trained on so many of the draws; by default on all."""
    alpha: float | None = None
    """If given, networks with this dial of `networks.Lazy` are trained too."""
    dial_width: int = 20_000
    dial_overfitted_limit: int = 32
    """Networks with the dial are trained to interpolation up to this n."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count(
            "Each size", min(*self.sizes, *self.path_sizes, *self.settling_sizes), minimum=3
        )


PRESETS = {
    "paper": Config(
        width=100_000, stopped_network_limit=1_000, overfitted_network_limit=10, network_draws=8,
        alpha=1e4,
    ),
    "laptop": Config(draws=4, width=20_000, network_draws=2),
    "smoke": Config(
        sizes=(4, 100, 1_000, 4_000), draws=2, width=200, stopped_network_limit=4,
        overfitted_network_limit=4, path_sizes=(4,), settling_sizes=(10, 30),
    ),
}  # fmt: skip

_ASYMPTOTIC_FROM = 1_000  # below it the squared bias, which falls faster, still shows
# A fifth at one end of two decades of n tilts the rate by 0.04, which the first claim just allows.
_EQUAL_RISK = 0.2
_COLOURS = {"stopped": "blue", "overfitted": "red"}
_GRID = (np.arange(600) + 0.5) / 600
_RINGS: dict[str, Any] = {
    "marker": "o",
    "ls": "",
    "color": "k",
    "fillstyle": "none",
    "ms": 5,
    "mew": 0.7,
}


def _sample(config: Config, n: int, draw: int, *, on_grid: bool) -> tuple[Floats, Floats]:
    rng = np.random.default_rng([config.seed, n, draw])
    x = np.linspace(0, 1, n) if on_grid else rng.uniform(size=n)
    return x, _task.noisy(rng, x, config.noise)


def _kernel_risk(x: Floats, y: Floats, t: ArrayLike) -> Floats:
    fit = regression.gradient_flow(kernels.ReluNTK(), x, y, t)
    return regression.excess_risk(fit, _task.target, interval=(0, 1))


def _network_risks(
    config: Config, samples: list[tuple[Floats, Floats]], t: ArrayLike, alpha: float = 1.0,
    until_loss: float | None = None,
) -> list[Floats]:  # fmt: skip
    """For each draw's sample, the risk of a network at the times t."""
    seeds = [
        int(np.random.default_rng([config.seed, d]).integers(2**31)) for d in range(len(samples))
    ]
    width, (x, y) = config.width if alpha == 1 else config.dial_width, np.swapaxes(samples, 0, 1)
    histories = _wide.train(width, x, y, t, seeds, alpha, probe=_GRID, until_loss=until_loss)
    return [((run.probe[..., 0] - _task.target(_GRID)) ** 2).mean(1) for run in histories]


def _settling_time(config: Config, n: int) -> float:
    """The time from which sup |f_t − f_∞| stays below (n − 1)⁻³, by bisection."""
    (x, y), fine = _sample(config, n, 0, on_grid=True), np.linspace(0, 1, 4 * (n - 1) + 1)
    limit, early, late = regression.interpolate(kernels.ReluNTK(), x, y)(fine), n, 1e3 * n**3
    for _ in range(14):
        t = (early * late) ** 0.5
        distance = np.abs(regression.gradient_flow(kernels.ReluNTK(), x, y, t)(fine) - limit).max()
        early, late = (t, late) if distance > (n - 1) ** -3 else (early, t)
    return late


def _at_size(config: Config, n: int) -> dict[str, list]:
    """The risks, for each draw, of the kernel and of those networks that are trained at this n."""
    t, risks = config.time_factor * n ** (2 / 3), {}
    for regime, end, on_grid in ("stopped", t, False), ("overfitted", np.inf, True):
        sample = partial(_sample, config, n, on_grid=on_grid)
        risks[regime] = [_kernel_risk(*sample(draw), end) for draw in range(config.draws)]
        limit = getattr(config, f"{regime}_network_limit")
        dial_limit = config.dial_overfitted_limit if on_grid else limit
        for kind, alpha, most in ("network", 1.0, limit), ("dial", config.alpha, dial_limit):
            if alpha and n <= most:
                samples = [sample(draw) for draw in range(config.draws)[: config.network_draws]]
                paths = _network_risks(
                    config, samples, [1e6 if on_grid else t], alpha, 1e-4 if on_grid else None
                )
                risks[f"{regime}_{kind}"] = [path[-1] for path in paths]
    return risks


def _against_size(config: Config, parts: runs._Parts) -> dict[str, Floats]:
    """Arrays (draws, sizes), which for networks end at the last n that they were trained at."""
    sizes = progress.track(sorted(config.sizes), "sizes")
    found = [parts.get(config, f"n{n}", partial(_at_size, config, n)) for n in sizes]
    return {
        name: np.transpose([risks[name] for risks in found if name in risks]) for name in found[0]
    }


def compute(config: Config, parts: runs._Parts | None = None) -> runs.Result[Config]:
    times = 10 ** np.arange(0, 2 * np.log10(max(config.path_sizes)) + 2.6, 0.2)
    samples = [_sample(config, n, 0, on_grid=True) for n in config.path_sizes]
    return runs.Result(config, _against_size(config, parts or runs._Parts()) | {
        "times": times,
        "paths": [_kernel_risk(x, y, times) for x, y in samples],
        "network_path": _network_risks(config, samples[:1], times[times <= 1e5])[0],
        "settling_times": [_settling_time(config, n) for n in config.settling_sizes],
    })  # fmt: skip


def _rate(result: runs.Result[Config]) -> tuple[float, float] | tuple[None, None]:
    sizes = np.sort(result.config.sizes)
    return runs.slope(
        sizes[sizes >= _ASYMPTOTIC_FROM], result["stopped"][:, sizes >= _ASYMPTOTIC_FROM]
    )


def _plot_against_size(axis: "Axes", result: runs.Result[Config]) -> None:
    sizes, (slope, error) = np.sort(result.config.sizes), _rate(result)
    fitted = "" if slope is None else f", slope ${slope:.3f} \\pm {error:.3f}$"
    runs.band(axis, sizes, result["overfitted"], color=COLOURS["red"], label=r"$t = \infty$")
    label = rf"$t \propto n^{{2/3}}${fitted}"
    runs.band(axis, sizes, result["stopped"], color=COLOURS["blue"], label=label)
    for regime, label in (
        ("stopped", f"networks, $m$ = {result.config.width:,}"),
        ("overfitted", ""),
    ):
        if f"{regime}_network" in result:
            means = result[f"{regime}_network"].mean(0)
            axis.plot(sizes[: len(means)], means, label=label, **_RINGS)
    axis.set(xlabel="$n$", title="(a) risk against sample size")


def _ratios(result: runs.Result[Config], regime: str, kind: str) -> Floats | None:
    """The risk of each network over the NTK's mean risk on the same samples, (draws, sizes)."""
    risks = result.get(f"{regime}_{kind}")
    if risks is None or risks.size == 0:
        return None
    own = result[regime][: len(risks), : risks.shape[1]]
    return 1 + (risks - own) / own.mean(0)


def _plot_ratios(axis: "Axes", result: runs.Result[Config]) -> None:
    config, sizes = result.config, np.sort(result.config.sizes)
    axis.axhspan(1 - _EQUAL_RISK, 1 + _EQUAL_RISK, color="0.94")
    for (regime, colour), kind in product(_COLOURS.items(), ("network", "dial")):
        if (ratios := _ratios(result, regime, kind)) is not None:
            is_papers = kind == "network"
            name = (
                f"$m$ = {config.width:,}"
                if is_papers
                else rf"$m$ = {config.dial_width:,}, dial $\alpha$ = {config.alpha:,.0f}"
            )
            line, label = "o-" if is_papers else "s--", f"{regime}, {name}"
            runs.band(
                axis, sizes[: ratios.shape[1]], ratios, line, color=COLOURS[colour], label=label
            )
    axis.set(
        xscale="log", xlabel="$n$", ylabel="risk of the network over that of the NTK", ylim=(0, 1.5)
    )
    axis.set_title("(b) networks; with the dial they are not the paper’s")
    axis.legend(loc="lower left")


def _plot_over_time(axis: "Axes", result: runs.Result[Config]) -> None:
    times, network, sizes = result["times"], result["network_path"], result.config.path_sizes
    for n, path, colour in zip(sizes, result["paths"], runs.shades(len(sizes)), strict=True):
        axis.plot(times, path, color=colour, label=f"$n$ = {n:,}")
        stop = result.config.time_factor * n ** (2 / 3)
        risk = np.exp(np.interp(np.log(stop), np.log(times), np.log(path)))
        axis.plot(stop, risk, "v", color=colour, markersize=6)
    axis.plot(times[: len(network) : 2], network[::2], label=f"network, $n$ = {sizes[0]}", **_RINGS)
    axis.set(xlabel="flow time $t$", title=r"(c) risk over time; triangles at $t \propto n^{2/3}$")


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    figure, ((left, ratios), (middle, right)) = runs.panels(2, 2, (4.2, 3.2))
    _plot_ratios(ratios, result)
    _plot_against_size(left, result)
    _plot_over_time(middle, result)
    for axis, corner in ((left, "lower left"), (middle, "lower right")):
        plateau = 2 * result.config.noise**2 / 3
        axis.axhline(plateau, color=COLOURS["grey"], lw=0.8, ls=":", label=r"$2\sigma^2/3$")
        axis.set(xscale="log", yscale="log", ylabel="excess risk")
        axis.legend(loc=corner)

    n = np.array(result.config.settling_sizes, dtype=float)
    bound = 7 * np.pi * n**2 * np.log(n)
    right.loglog(n, result["settling_times"], "o", label="measured")
    right.loglog(n, bound, "--", color=COLOURS["grey"], label=r"$7\pi n^2 \log n$")
    right.set(xlabel="$n$", ylabel=r"time until $\sup_x|f_t - f_\infty| \leq (n-1)^{-3}$")
    right.set_title("(d) time to overfit")
    right.legend()
    return figure


def _claims_on_networks(result: runs.Result[Config]) -> list[runs.Claim]:
    kinds, found = {"network": "the paper's networks", "dial": "networks with the dial"}, []
    drift = (
        "As n grows the kinks move further than the points are apart, and the network smooths more "
        "than its NTK. The dial, which holds the kinks back, removes the difference."
    )
    for regime, kind in product(_COLOURS, kinds):
        if (ratios := _ratios(result, regime, kind)) is not None:
            width = result.config.width if kind == "network" else result.config.dial_width
            trained = "Stopped early" if regime == "stopped" else "Overfitted"
            found.append(runs.claim(
                f"{trained}, {kinds[kind]} have the risk of the NTK",
                "Theorem 3.1", "ratio of mean risks for each n", ratios.mean(0),
                expect.near(1, _EQUAL_RISK), enough=width >= 10_000 and len(ratios) >= 8,
                differs=drift if (regime, kind) == ("stopped", "network") else None,
            ))  # fmt: skip
    return found


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, sizes, (slope, error) = result.config, np.sort(result.config.sizes), _rate(result)
    overfitted = result["overfitted"] / config.noise**2
    n = np.array(config.settling_sizes, dtype=float)
    large = overfitted[:, sizes >= _ASYMPTOTIC_FROM]
    return [
        # 0.05 parts −2/3 from the neighbouring textbook rates, −1/2 and −4/5.
        runs.claim(
            "Stopped at t ∝ n^(2/3), the risk falls as n^(−2/3)", "Theorem 4.1",
            f"slope from n = {_ASYMPTOTIC_FROM:,} on", slope, expect.near(-2 / 3, 0.05),
            enough=error is not None and error <= 0.05,
        ),
        # Four standard errors: one draw's relative error is about 1.5/√n.
        runs.claim(
            "Overfitted on the grid, the risk levels off at 2σ²/3", "Theorem 4.2, Lemma E.4",
            "risk/σ² at the largest n", overfitted[:, -1].mean(),
            expect.near(2 / 3, 4 / (sizes[-1] * config.draws) ** 0.5), enough=sizes[-1] >= 100,
        ),
        runs.claim(
            "The overfitted risk stays above σ²/3 in every draw", "Lemma E.4",
            f"least risk/σ² from n = {_ASYMPTOTIC_FROM:,} on", large.min() if large.size else None,
            expect.above(1 / 3),
        ),
        runs.claim(
            "The time to overfit grows as n² log n", "Lemma E.2", "slope of time/log n",
            runs.slope(n, result["settling_times"] / np.log(n))[0], expect.near(2, 0.1),
            enough=n.max() >= 30 * n.min(),
        ),
        # The distance is about ‖y‖·exp(−t·λ_min/n) at most, with λ_min ≥ 1/(2πn) and ‖y‖ ≈ √n.
        runs.claim(
            "From t = C·n² log n on, the flow is within (n − 1)⁻³ of the interpolant", "Lemma E.2",
            "largest C needed, against the 7π that Theorem 2.2 implies",
            (result["settling_times"] / (n**2 * np.log(n))).max(), expect.below(7 * np.pi),
        ),
        *_claims_on_networks(result),
    ]  # fmt: skip


if __name__ == "__main__":
    runs.main("lai.rates")
