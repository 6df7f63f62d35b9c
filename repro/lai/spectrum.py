"""The NTK's eigenvalues on the line, against every bound of Theorem 2.2 and Appendix B."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy import pi

from repro import kernels, runs
from repro._core import checks, memory, progress
from repro._core.types import Floats
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    designs: int = 120
    """Random sets of points in [0, π] on which the least eigenvalue is measured."""
    grid_size: int = 3_000
    """Points that stand in for the integral operator on [0, 1]."""
    eigenvalues: int = 100
    comparison_size: int = 400
    """Points on which Lemma B.4 is tried."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("eigenvalues", self.eigenvalues, minimum=8)
        checks.count("grid_size", self.grid_size, minimum=self.eigenvalues)
        n = max(self.grid_size, self.comparison_size)
        memory.require(f"A spectrum on {n:,} points", 40 * n**2, "Use fewer points.")


PRESETS = {
    "paper": Config(),
    "laptop": Config(),
    "smoke": Config(designs=8, grid_size=400, eigenvalues=12, comparison_size=40),
}

_ALPHAS = (1.0, 9 / 7)
_DIMENSIONS = (1, 2, 3, 10, 100)


def _ntk(x: Floats) -> Floats:
    return np.asarray(kernels.ReluNTK()(x.reshape(len(x), -1)))


def _g(alpha: float, x: Floats) -> Floats:
    """G_α(x, x') = α − |x − x'|/π, the paper's stand-in for the NTK."""
    return alpha - np.abs(x[:, None] - x) / pi


def _g_inverse(alpha: float, x: Floats) -> Floats:
    """Equation (32): the weighted Laplacian of a path, with one term that joins its ends."""
    differences, ends = np.diff(np.eye(len(x)), axis=0), np.isin(x, x[[0, -1]])
    path = differences.T @ (differences / np.diff(x)[:, None])
    return pi / 2 * (path + np.outer(ends, ends) / (2 * alpha * pi - x[-1] + x[0]))


def _h(omega: Floats, alpha: float) -> Floats:
    return 2 + 2 * np.cos(omega) + omega * np.sin(omega) * (1 - 2 * alpha * pi)


def _roots(alpha: float, count: int) -> Floats:
    """The first roots of h, bracketed by a scan that knows nothing of Lemma B.9."""
    from scipy.optimize import brentq

    scan = np.arange(0.01, (count + 2) * pi, 0.1)
    brackets = np.flatnonzero(np.diff(np.sign(_h(scan, alpha))))[:count]
    return np.array([brentq(_h, scan[i], scan[i + 1], (alpha,), 1e-14) for i in brackets])


def _least(matrix: Floats) -> float:
    return float(np.linalg.eigvalsh(matrix)[0])


def _design(rng: np.random.Generator, index: int) -> Floats:
    """Every third design is a grid. The others are random, with one pair brought close."""
    n = int(rng.choice([3, 10, 30, 100]))
    if index % 3 == 0:
        return np.linspace(0, pi * 10 ** rng.uniform(-4, 0), n)
    x = rng.uniform(0, pi - 1, n - 1)
    return np.sort(np.r_[x, x[0] + 10 ** rng.uniform(-9, 0)])


def compute(config: Config) -> runs.Result[Config]:
    rng = np.random.default_rng(config.seed)
    designs = [_design(rng, index) for index in range(config.designs)]
    grid = (np.arange(config.grid_size) + 0.5) / config.grid_size
    x = np.sort(rng.uniform(0, pi, 50))
    operators = progress.track([_ntk(grid), *(_g(alpha, grid) for alpha in _ALPHAS)], "spectra")
    lengths = np.r_[np.arange(0.25, 3.11, 0.05).round(2), pi]
    ranges = [np.linspace(0, length, config.comparison_size) for length in lengths]
    clouds = [np.linalg.eigvalsh(_ntk(rng.normal(size=(100, d)))) for d in _DIMENSIONS]
    gram = [np.linalg.eigvalsh(k / len(k))[::-1][: config.eigenvalues] for k in operators]
    return runs.Result(
        config,
        {
            "alpha": ("alpha", _ALPHAS),
            "j": ("j", 1 + np.arange(config.eigenvalues)),
            "length": ("length", lengths),
            "d": ("d", _DIMENSIONS),
            "d_min": ("design", [np.diff(x).min() for x in designs]),
            "least_ntk": ("design", [_least(_ntk(x)) for x in designs]),
            "least_g": (
                "alpha design",
                [[_least(_g(alpha, x)) for x in designs] for alpha in _ALPHAS],
            ),
            "ntk_spectrum": ("j", gram[0]),
            "g_spectrum": ("alpha j", gram[1:]),
            "roots": ("alpha j", [_roots(alpha, config.eigenvalues) for alpha in _ALPHAS]),
            "inverse_error": (
                "alpha",
                [abs(_g_inverse(a, x) @ _g(a, x) - np.eye(len(x))).max() for a in _ALPHAS],
            ),
            "lower_margin": ("length", [_least(_ntk(x) - _g(1, x)) for x in ranges]),
            "upper_margin": ("length", [_least(7 * _g(9 / 7, x) - _ntk(x)) for x in ranges]),
            "cloud_least": ("d", [values[0] for values in clouds]),
            "cloud_greatest": ("d", [values[-1] for values in clouds]),
        },
    )


def _longest_range(result: runs.Result[Config]) -> float:
    return float(result["length"][result["upper_margin"] >= 0].max(initial=0))


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    figure, ((least, decay), (roots, lemma)) = runs.panels(2, 2, (3.6, 2.8))
    grey = {"color": COLOURS["grey"], "linewidth": 0.9}
    least.loglog(
        result["d_min"],
        result["least_ntk"] / result["d_min"],
        "o",
        color=COLOURS["orange"],
        mew=0,
        label="NTK",
    )
    least.axhline(14 / pi, linestyle="--", label=r"upper bound $14/\pi$", **grey)
    least.axhline(1 / (2 * pi), linestyle="-", label=r"lower bound $1/2\pi$", **grey)
    least.set(xlabel=r"$d_\mathrm{min}$", ylabel=r"$\lambda_\mathrm{min}(K)\,/\,d_\mathrm{min}$")
    least.set(title=r"least eigenvalue, points in $[0, \pi]$", ylim=(0.1, 7))
    least.set_yticks([0.1, 0.2, 0.5, 1, 2, 5], ["0.1", "0.2", "0.5", "1", "2", "5"])
    least.minorticks_off()

    j, ntk, (low, high) = result["j"], result["ntk_spectrum"], result["g_spectrum"]
    decay.loglog(j, 7 * high, "--", label="$7\\,G_{9/7}$", **grey)
    decay.loglog(j, ntk, "o", color=COLOURS["orange"], markersize=2.5, label="NTK")
    decay.loglog(j, low, label="$G_1$", **grey)
    decay.loglog(j, 2 / pi**3 / j**2, ":", color="k", label=r"$2/(\pi^3 j^2)$")
    decay.set(xlabel="$j$", ylabel=r"$\lambda_j$", title="eigenvalues on $[0, 1]$")

    omega = np.linspace(0, 6.4 * pi, 600)
    for alpha, found, name, line in zip(
        _ALPHAS, result["roots"], ("1", "9/7"), ("-", "--"), strict=True
    ):
        roots.plot(omega / pi, _h(omega, alpha), line, label=rf"$\alpha = {name}$")
        roots.plot(found[:7] / pi, 0 * found[:7], "k.")
    for low_end, high_end in ((1 / 6, 1 / 2), (2, 2.5), (4, 4.5), (6, 6.4)):
        roots.axvspan(low_end, high_end, color="0.92", zorder=0)
    roots.axhline(0, **grey)
    roots.set(xlabel=r"$\omega/\pi$", ylabel=r"$h(\omega)$")
    roots.set_title("roots of $h$; shaded, the brackets of Lemma B.9")

    lemma.plot(
        result["length"], result["lower_margin"], "--", color=COLOURS["green"], label="$K - G_1$"
    )
    lemma.plot(
        result["length"], result["upper_margin"], color=COLOURS["purple"], label="$7\\,G_{9/7} - K$"
    )
    lemma.axvspan(_longest_range(result), pi, color="0.92", zorder=0)
    lemma.set_yscale("symlog", linthresh=1e-4)
    lemma.set(
        xlabel="length $L$ of the interval $[0, L]$",
        ylabel=r"least eigenvalue; linear within $\pm 10^{-4}$",
    )
    lemma.set(title="Lemma B.4; shaded, where it fails", yticks=[-1e3, -1, -1e-3, 0, 1e-3])
    lemma.set_ylim(top=0.1)
    for axis in least, decay, roots, lemma:
        runs.legend(axis, 4)
    return runs.lettered(figure)


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, ntk, (low, high) = result.config, result["ntk_spectrum"], result["g_spectrum"]
    j, roots, unit = result["j"], result["roots"], result["length"] <= 1
    designs, spectra, compared = (
        runs.covering("kernels", n=n)
        for n in ((3, 10, 100), config.grid_size, config.comparison_size)
    )
    of_h = runs.covering("the equation for the eigenvalues of G_α", j=j)
    # Bounds that grids attain get room for rounding: ε·λ_max is 1e-4 of the smallest λ_min.
    attained = 1 / (2 * pi) * (1 - 1e-3)

    def extremes(values: Floats) -> list[float]:
        return [values.min(), values.max()]

    return [
        runs.claim(
            "The NTK is positive definite in any dimension",
            "Proposition 2.1",
            "λ_min/λ_max on 100 points in d = 1, 2, 3, 10, 100, above rounding",
            result["cloud_least"] / result["cloud_greatest"],
            expect.above(1e-13),
            covers=runs.covering("kernels", n=100),
        ),
        runs.claim(
            "λ_min(K) lies between d_min/2π and 14·d_min/π",
            "Theorem 2.2 i), (31)",
            "extremes of λ_min/d_min",
            extremes(result["least_ntk"] / result["d_min"]),
            expect.between(attained, 14 / pi),
            covers=designs,
        ),
        runs.claim(
            "The eigenvalues fall as j⁻²",
            "Theorem 2.2 ii)",
            "slope over the upper half of j",
            runs.slope(j[len(j) // 2 :], ntk[len(j) // 2 :])[0],
            expect.near(-2, 0.1),
            covers=spectra,
            enough=config.eigenvalues >= 50,  # λ_j follows (j − 1)⁻², which is steeper at first
        ),
        runs.claim(
            "G_α is positive definite, with λ_min between d_min/2π and 2·d_min/π",
            "Lemma B.3, Corollary B.5",
            "extremes of λ_min/d_min",
            extremes(result["least_g"] / result["d_min"]),
            expect.between(attained, 2 / pi),
            covers=designs,
        ),
        runs.claim(
            "G_α has the stated inverse",
            "equation (32)",
            "largest entry of G⁻¹G − I",
            result["inverse_error"].max(),
            expect.below(1e-9),
            covers=runs.covering("kernels", n=50),
        ),
        runs.claim(
            "G₁ ≤ K ≤ 7·G_{9/7} on [0, 1]",
            "Lemma B.4",
            "least eigenvalue of each difference",
            [result["lower_margin"][unit].min(), result["upper_margin"][unit].min()],
            expect.above(-1e-10),
            covers=compared,
        ),
        runs.claim(
            "Erratum: K ≤ 7·G_{9/7} is stated on [0, π] but is false there",
            "Lemma B.4",
            "longest interval [0, L] on which it holds",
            _longest_range(result),
            expect.between(1, 3),
            covers=compared,
        ),
        runs.claim(
            "λ_j(G₁) ≤ λ_j(K) ≤ 7·λ_j(G_{9/7})",
            "Lemma B.6",
            "least of each ratio, larger to smaller",
            [(ntk / low).min(), (7 * high / ntk).min()],
            expect.above(1),
            covers=spectra,
        ),
        runs.claim(
            "G_α's first eigenvalue lies in [8/π³, 72/π³]",
            "Lemma B.7",
            "λ₁ for α = 1 and 9/7",
            [low[0], high[0]],
            expect.between(8 / pi**3, 72 / pi**3),
            covers=spectra,
        ),
        # The midpoint rule errs by (ω/n)²/12.
        runs.claim(
            "Gram eigenvalues tend to 2/(πω_j²), for the roots ω_j of h",
            "Lemmas B.7, B.8",
            "largest relative difference",
            np.abs(result["g_spectrum"] * pi * roots**2 / 2 - 1).max(),
            expect.below((pi * config.eigenvalues / config.grid_size) ** 2 / 10),
            covers=spectra,
        ),
        runs.claim(
            "ω₁ lies in [π/6, π/2]",
            "Lemma B.9",
            "ω₁/π for α = 1 and 9/7",
            roots[:, 0] / pi,
            expect.between(1 / 6, 1 / 2),
            covers=of_h,
        ),
        runs.claim(
            "For even j, ω_j = (j − 1)π",
            "Lemma B.9",
            "largest difference",
            np.abs(roots - (j - 1) * pi)[:, 1::2].max(),
            expect.below(1e-10),
            covers=of_h,
        ),
        runs.claim(
            "For odd j > 1, ω_j lies between (j − 1)π and (j − ½)π",
            "Lemma B.9",
            "extremes of ω_j/π − (j − 1)",
            extremes((roots / pi - (j - 1))[:, 2::2]),
            expect.between(0, 0.5),
            covers=of_h,
        ),
    ]


if __name__ == "__main__":
    runs.main("lai.spectrum")
