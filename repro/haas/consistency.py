"""In fixed dimension overfitting is inconsistent, unless the kernel is spiky-smooth."""

import math
import warnings
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from repro import kernels, regression, runs
from repro._core import checks, progress
from repro._core.types import Floats
from repro.errors import AccuracyWarning
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    dimensions: tuple[int, ...] = (1, 2, 3)
    sizes: tuple[int, ...] = (30, 60, 125, 250, 500, 1_000, 2_000, 4_000)
    line_sizes: tuple[int, ...] = (16_000, 64_000, 250_000, 1_000_000)
    """Further sizes for d = 1, for the kernels that the linear-time solver takes."""
    noise: float = 0.5
    draws: int = 3
    test_size: int = 4_000
    large_sizes: tuple[int, ...] | None = None
    """Further sizes for d > 1, for the same kernels. At 32,000 each fit takes minutes on a CPU."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count(
            "Each size", min(*self.sizes, *self.line_sizes, *(self.large_sizes or ())), minimum=2
        )


PRESETS = {
    "paper": Config(large_sizes=(8_000, 16_000, 32_000)),
    "laptop": Config(sizes=(30, 60, 125, 250, 500, 1_000, 2_000), draws=2),
    "smoke": Config(dimensions=(1, 2), sizes=(10, 30), line_sizes=(200,), draws=1, test_size=100),
}

# name: colour, line, and whether the linear-time solver takes it
_ESTIMATORS = {
    "Laplace": ("blue", "-", True),
    "Matérn 3/2": ("blue", ":", False),
    "NTK": ("purple", "-", True),
    "NTK, depth 3": ("purple", ":", False),
    "NNGP": ("orange", "-", False),
    "NNGP, depth 3": ("orange", ":", False),
    "Laplace ridge, below the noise": ("blue", "--", True),
    "NTK flow, below the noise": ("purple", "--", True),
    "spiky-smooth, ρ falling": ("green", "s-", True),
    "spiky-smooth, ρ growing": ("red", "o-", True),
}
_INTERPOLANTS, _STOPPED, _SPIKY = (
    list(_ESTIMATORS)[part] for part in (slice(6), slice(6, 8), slice(8, 10))
)
_MEASURES = ("risk", "train_error", "norm", "variance")
_NOISE_COLUMNS = 3


def _target(x: Floats) -> Floats:
    return np.sin(2 * np.pi * x.mean(1))


def _gamma(n: int, d: int) -> float:
    """The theorem's bandwidth n^{−(2+α)/d}/((9/4 + α/2)·ln n), for α = 1."""
    return n ** (-3 / d) / (2.75 * math.log(n))


def _fit(name: str, x: Floats, y: Floats) -> "regression.Fit":
    (n, d), laplace = x.shape, kernels.Laplace(1.0)
    # The Gram matrix's small eigenvalues are of order n^(−1/d). A ridge of that size, or the
    # matching time, keeps the training error at a fixed share of σ².
    if name == "Laplace ridge, below the noise":
        return regression.ridge(laplace, x, y, n ** (-1 / d))
    if name == "NTK flow, below the noise":
        # So near interpolation, Lanczos would need hundreds of products, and CG a few dozen.
        t, solver = 2 * n ** (1 + 1 / d), "cg" if d > 1 and n > 5_000 else "auto"
        return regression.gradient_flow(kernels.ReluNTK(), x, y, t, solver=solver)
    spike = kernels.Laplace(_gamma(n, d))
    interpolating = [
        laplace, kernels.Matern(1.0, 1.5),
        kernels.ReluNTK(1), kernels.ReluNTK(3), kernels.ReluNNGP(1), kernels.ReluNNGP(3),
        kernels.SpikySmooth(laplace, spike, n ** (-1 / (4 * d))),
        kernels.SpikySmooth(laplace, spike, 0.1 * n ** (d / (2 * d + 1))),
    ]  # fmt: skip
    return regression.interpolate(interpolating[(_INTERPOLANTS + _SPIKY).index(name)], x, y)


def _spike_norm(heights: Floats, n: int, d: int) -> float:
    """The norm, in the RKHS of Laplace(1), of far-apart Laplace spikes: exact as γ → 0.

    One spike's squared norm is the integral of its spectral density squared over the kernel's.
    """
    constant = (
        math.gamma((d + 1) / 2) * math.gamma(d + 0.5) / (math.gamma(d / 2) * math.gamma(d + 1))
    )
    return math.sqrt(constant / _gamma(n, d) * (heights**2).sum())


def _measure(
    config: Config, d: int, n: int, draw: int, name: str
) -> tuple[float | np.floating, ...]:
    rng = np.random.default_rng([config.seed, d, n, draw])
    x = rng.uniform(size=(n, d))
    y = _target(x) + config.noise * rng.standard_normal(n)
    test = rng.uniform(size=(config.test_size, d))
    # Every estimator is linear in y, so its fit to pure noise measures the variance in its risk.
    columns = np.c_[y, config.noise * rng.standard_normal((n, _NOISE_COLUMNS))]
    with warnings.catch_warnings():
        # Smooth kernels go singular on close points. The training error shows it: see _curves.
        warnings.simplefilter("ignore", AccuracyWarning)
        fit = _fit(name, x, columns)
    predicted = fit(test)
    return (
        np.mean((predicted[:, 0] - _target(test)) ** 2),
        np.mean((fit(x)[:, 0] - y) ** 2),
        _spike_norm(fit.spikes(x)[:, 0], n, d) if name in _SPIKY else fit.rkhs_norm()[0],
        np.mean(predicted[:, 1:] ** 2),
    )


def _sizes(config: Config, d: int, name: str) -> list[int]:
    further = config.line_sizes if d == 1 else config.large_sizes
    return sorted({*config.sizes, *(further if further and _ESTIMATORS[name][2] else ())})


def _key(d: int, name: str) -> str:
    return f"d{d}_{list(_ESTIMATORS).index(name)}"


def _measure_all(config: Config, d: int, n: int, draw: int) -> dict[str, Floats]:
    names = [name for name in _ESTIMATORS if n in _sizes(config, d, name)]
    return {_key(d, name): np.array(_measure(config, d, n, draw, name)) for name in names}


def compute(config: Config, parts: runs._Parts | None = None) -> runs.Result[Config]:
    """For each dimension and estimator, an array (_MEASURES, draws, sizes)."""
    parts, found = parts or runs._Parts(), defaultdict[str, list[np.ndarray]](list)
    # All that the fits at one of the large sizes depend on, so that other runs can share them.
    shared = Config(seed=config.seed, noise=config.noise, test_size=config.test_size)
    cases = [
        (d, n, draw)
        for d, draw in product(dict.fromkeys(config.dimensions), range(config.draws))
        for n in _sizes(config, d, "Laplace")
    ]
    for d, n, draw in progress.track(cases, "sizes"):
        work = partial(_measure_all, config, d, n, draw)
        is_long = d > 1 and n not in config.sizes
        part = parts.get(shared, f"d{d}-n{n}-draw{draw}", work, keep=True) if is_long else work()
        for key, measures in part.items():
            found[key].append(measures)
    arrays = {
        key: np.reshape(rows, (config.draws, -1, len(_MEASURES))).transpose(2, 0, 1)
        for key, rows in found.items()
    }
    note = "An interpolant's curve is left out where float64 cannot fit the data to 1% of σ²."
    return runs.Result(config, arrays, note)


def _curves(result: runs.Result[Config], d: int, name: str) -> dict[str, Floats]:
    """Sizes, and means over the draws, in units of σ² but for the norm."""
    measured = dict(zip(_MEASURES, result[_key(d, name)], strict=True))
    unit, sizes = result.config.noise**2, np.array(_sizes(result.config, d, name))
    kept = (measured["train_error"].max(0) <= 0.01 * unit) | (name not in _INTERPOLANTS)
    return {"n": sizes[kept]} | {
        key: values.mean(0)[kept] / (1 if key == "norm" else unit)
        for key, values in measured.items()
    }


def _norm_ratio(result: runs.Result[Config], d: int, name: str) -> Floats:
    return _curves(result, d, name)["norm"] / result[_key(d, "Laplace")][2].mean(0)


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    dimensions = result.config.dimensions
    figure, axes = runs.panels(2, len(dimensions), (3.7, 3.2), squeeze=False, height_ratios=(3, 2))
    for d, (top, bottom) in zip(dimensions, axes.T, strict=True):
        for name, (colour, line, _) in _ESTIMATORS.items():
            curves = _curves(result, d, name)
            top.loglog(curves["n"], curves["risk"], line, color=COLOURS[colour], label=name)
            if name in (*_SPIKY, "Laplace", _STOPPED[0]):
                bottom.loglog(
                    curves["n"], _norm_ratio(result, d, name), line, color=COLOURS[colour]
                )
        n, rate = curves["n"], (d + 1) / (2 * d + 1)
        guide = 0.6 * curves["risk"][-1] * (n / n[-1]) ** -rate
        top.loglog(n, guide, "k-.", linewidth=0.7, label="optimal rate $n^{-(d+1)/(2d+1)}$")
        top.set(title=f"$d = {d}$", ylabel=r"excess risk / $\sigma^2$")
        bottom.set(xlabel="$n$", ylabel="norm / least interpolating norm")
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=6)
    return figure


def _slope(curves: dict[str, Floats], measure: str) -> float | None:
    """Over the upper half of the sizes, where the rates have set in."""
    upper = slice(len(curves["n"]) // 2 - 1, None)
    return runs.slope(curves["n"][upper], curves[measure][upper])[0]


def _claims_on_the_risk(
    d: int, curves: dict[str, dict[str, Floats]], enough: bool
) -> list[runs.Claim]:
    rough = [_slope(curves[name], "risk") for name in ("Laplace", "NTK", *_STOPPED)]
    cause = (
        "At these sizes the bias is still a large part of the risk, and it falls faster than the "
        "variance. The variance alone has the stated slope."
    )
    # In d = 3 the bias has faded by n = 32,000, so from there on it excuses no failure.
    is_biased = d > 3 or (d == 3 and curves["Laplace"]["n"].max(initial=0) < 32_000)
    differs = cause if is_biased else None
    return [
        runs.claim(
            f"d = {d}: The risk of overfitted estimators levels off", "inconsistency theorem",
            "slope for Laplace, NTK, ridge and flow", None if None in rough else np.array(rough),
            expect.above(-0.1), enough=enough, differs=differs,
        ),
        runs.claim(
            f"d = {d}: The spiky-smooth risk with ρ = n^(−1/4d) falls as n^(−3/(4d+4))",
            "consistency theorem", "slope", _slope(curves[_SPIKY[0]], "risk"),
            expect.near(-3 / (4 * d + 4), 0.1), enough=enough, differs=differs,
        ),
    ]  # fmt: skip


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    found, harmful, benign = [], "inconsistency theorem", "consistency theorem"
    for d in result.config.dimensions:
        curves = {name: _curves(result, d, name) for name in _ESTIMATORS}
        enough, rate = curves["Laplace"]["n"].max(initial=0) >= 2_000, (d + 1) / (2 * d + 1)
        overfitted = [curves[name] for name in _INTERPOLANTS + _STOPPED if len(curves[name]["n"])]
        rough = [_slope(curves[name], "variance") for name in ("Laplace", "NTK", *_STOPPED)]
        ratios = [runs.slope(curves[name]["n"], _norm_ratio(result, d, name))[0] for name in _SPIKY]
        spiky_errors = np.maximum(*(curves[name]["train_error"] for name in _SPIKY))
        by_cg = ~np.isin(curves[_SPIKY[0]]["n"], result.config.sizes) & (d > 1)
        checks: list[tuple[Any, ...]] = [
            ("Ridge and flow are stopped below the noise level", "assumption (O)",
             "training error/σ² at the largest n",
             [curves[name]["train_error"][-1] for name in _STOPPED], expect.below(0.8)),
            # The theorem's constant is not given. σ²/10 is far above what a consistent fit leaves.
            ("Overfitted estimators keep a share of the noise", harmful,
             "least risk/σ² of the eight, each at its largest n",
             min(c["risk"][-1] for c in overfitted), expect.above(0.1)),
            # The theorem bounds the variance. The bias on top of it still falls at these sizes.
            ("Their variance levels off", harmful, "slope for Laplace, NTK, ridge and flow",
             None if None in rough else rough, expect.above(-0.1)),
            ("Spiky-smooth interpolants have no training error", benign,
             "largest training error/σ²",
             spiky_errors[~by_cg].max(), expect.below(1e-16)),
            # Ridge ρ/n leaves (n/ρ)^(d/(d+1)) degrees of freedom, out of n.
            ("With ρ = n^(−1/4d) their variance falls as n^(−3/(4d+4))", benign, "slope",
             _slope(curves[_SPIKY[0]], "variance"), expect.near(-3 / (4 * d + 4), 0.1)),
            ("With ρ ∝ n^(d/(2d+1)) they converge at the optimal rate or faster", benign,
             "slope of the risk", _slope(curves[_SPIKY[1]], "risk"), expect.below(-rate + 0.1)),
            ("Their norm outgrows the least interpolating norm", "assumption (N)",
             "slope of the ratio", None if None in ratios else ratios, expect.above(0.1)),
        ]  # fmt: skip
        if by_cg.any():  # CG ends at a residual of 1e-8·‖y‖, and the mean of y² is at most 1 + σ²
            checks.append((
                "At the large sizes they interpolate to the solver's residual", benign,
                "largest training error/(1 + σ²)",
                spiky_errors[by_cg].max() / (1 + result.config.noise**-2), expect.below(1e-16),
            ))  # fmt: skip
        found += [runs.claim(f"d = {d}: {name}", *rest, enough=enough) for name, *rest in checks]
        found += _claims_on_the_risk(d, curves, enough)
    return found


if __name__ == "__main__":
    runs.main("haas.consistency")
