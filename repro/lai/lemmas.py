"""The explicit constants of the supplement, each beside what it bounds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from repro import runs
from repro._core import checks, memory
from repro.lai import _grid_lemmas, _lazy_regime, _task
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    widths: tuple[int, ...] = (256, 1_024, 4_096, 16_384, 65_536, 262_144)
    points: int = 4
    """Equispaced points on which the networks of Appendix C are trained."""
    network_draws: int = 5
    starts: int = 100
    """Further initialisations for each of those draws, for the probability in Lemma C.1."""
    sizes: tuple[int, ...] = (23, 50, 100, 200, 500, 1_000)
    """Sizes of the grid in Appendix E, which asks for more than 22 points."""
    draws: int = 40
    noise: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.count("points", self.points, minimum=2)
        checks.count("Each width", min(self.widths), minimum=4)
        checks.count("Each size", min(self.sizes), minimum=23)
        n = max(self.sizes)
        memory.require(f"The matrices on {n:,} points", 160 * n**2, "Use fewer points.")


PRESETS = {
    "paper": Config(),
    "laptop": Config(widths=(256, 4_096, 65_536), network_draws=2, sizes=(23, 50, 100, 200, 500)),
    "smoke": Config(widths=(64,), points=2, network_draws=1, starts=2, sizes=(23, 40), draws=2),
}

_PRODUCTS = 2, 4 / 3, 4 / 5  # Lemma E.11


def _networks(config: Config, m: int, draw: int) -> dict[str, Any]:
    rng, x = np.random.default_rng([config.seed, draw]), np.linspace(0, 1, config.points)
    y = _task.noisy(rng, x, config.noise)
    return _lazy_regime.ratios(m, x, y, int(rng.integers(2**31)), config.starts)


def _on_the_grid(config: Config, n: int) -> dict[str, Any]:
    rng = np.random.default_rng([config.seed, n])
    return _grid_lemmas.matrices(n) | _grid_lemmas.samples(n, rng, config.noise, config.draws)


def compute(config: Config, parts: runs.Parts | None = None) -> runs.Result[Config]:
    trained = {"m": sorted(config.widths), "draw": range(config.network_draws)}
    return runs.Result(
        config,
        runs.with_sections(
            runs.grid(_on_the_grid, config, {"n": sorted(config.sizes)}, parts),
            lazy=runs.grid(_networks, config, trained, parts),
            filter=_grid_lemmas.filters(),
        ),
    )


def _worst(lazy: "xr.Dataset") -> "xr.DataArray":
    """Lemma C.1 bounds a probability, and the others every draw."""
    return lazy.ratio.max("draw", skipna=False).where(lazy.lemma != "C.1", lazy.ratio.mean("draw"))


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    grid, filters, worst = result.dataset, result.section("filter"), _worst(result.section("lazy"))
    figure, axes = runs.panels(2, 3, (2.4, 2.9))
    lazy, flow, ends, inner, growth, updates = axes.flat
    n, bound = grid.n, {"color": COLOURS["grey"], "linestyle": "--", "linewidth": 0.8}
    for lemma, marker, colour in zip(worst.lemma.values, "osD^v<>", COLOURS.values(), strict=False):
        ratios = worst.sel(lemma=lemma)
        lazy.loglog(
            worst.m, ratios.where(ratios > 0), f"{marker}-", color=colour, lw=0.8, label=lemma
        )
    lazy.axhline(1, **bound)
    lazy.set(title="the lazy regime", xlabel="width", ylabel="quantity / its bound")

    fine = np.linspace(1, 4, 50)
    flow.semilogy(fine, (fine / np.e) ** fine, label=r"$(\tau/e)^\tau$", **bound)
    flow.semilogy(filters.tau, filters.second, "ko", mfc="w", ms=5, label=r"all $\alpha \leq \tau$")
    flow.semilogy(filters.tau, filters.at_tau, "k.", label=r"$\alpha = \tau$")
    flow.set(title="Lemma D.1", xlabel=r"qualification $\tau$", ylabel=r"$F_\tau$")

    for values, limit, line, label in (
        (grid.corner, 1.2, "ko-", "entry (1, 1)"),
        (grid.first_column, -0.54, "ks:", "least in column 1"),
    ):
        ends.plot(
            n, values - limit, line, label=f"{label} {'−' if limit > 0 else '+'} {abs(limit):g}"
        )
    ends.plot(n, -1 / (n - 1), label="$-1/(n-1)$", **bound)
    ends.set(title="Lemma E.7: the first column", ylabel=r"entries of $\Pi G^{-1}$")
    inner.plot(n, grid.largest_share, "ko-", label="E.7, inner entries")
    inner.plot(n, grid.largest_entry / 21, "ks-", mfc="w", label="E.8")
    for products, limit, marker in zip(grid.products.T, _PRODUCTS, "^v<", strict=True):
        inner.plot(n, products / limit, f"k{marker}:", label=f"E.11, power {int(products.power)}")
    inner.axhline(1, **bound)
    inner.set(title="Lemmas E.7, E.8 and E.11", ylabel="quantity / its bound", ylim=(0, None))
    for name, line, label in (
        ("bend", "ko-", "E.3, $\\sup|f''|$"),
        ("largest_y", "ks:", "E.9, $\\max|y|$"),
    ):
        runs.band(growth, n, grid[name] / np.log(n) ** 0.5, line, label=label)
    growth.set(title="Lemmas E.3 and E.9", ylabel=r"quantity / $\sqrt{\log n}$", ylim=(0, None))
    updates.plot(n, grid.largest_g, "ko-", label="largest")
    updates.plot(n, grid.least_g, "ks:", label="least")
    updates.set(title="Lemma E.6", ylabel="$g_p$", ylim=(0, None))
    for axis in ends, inner, growth, updates:
        axis.set(xscale="log", xlabel="$n$")
    for axis, columns in zip(axes.flat, (4, 2, 1, 2, 2, 2), strict=True):
        runs.legend(axis, columns)
    return runs.lettered(figure)


def _claims_on_networks(config: Config, lazy: "xr.Dataset") -> list[runs.Claim]:
    worst, widest = _worst(lazy), max(config.widths)
    found = []
    for lemma, quantity in _lazy_regime.BOUNDS.items():
        # These hold "when m is sufficiently large", and the others at any width.
        is_asymptotic = lemma in ("C.10", "C.13", "C.14", "C.15")
        widths = [widest] if is_asymptotic else list(worst.m.values)
        found.append(
            runs.claim(
                f"The {quantity} is within the bound",
                f"Lemma {lemma}" + ", Proposition C.12" * (lemma in ("C.13", "C.14", "C.15")),
                "largest ratio",
                worst.sel(lemma=lemma, m=widths).max(skipna=False),
                expect.below(1),
                covers=runs.covering("kernels", n=config.points, draws=config.network_draws)
                if lemma == "C.16"
                else runs.covering(
                    "networks", n=config.points, m=widths, draws=config.network_draws
                ),
                enough=config.starts * config.network_draws >= 100
                if lemma == "C.1"
                else widest >= 10_000 or not is_asymptotic,
            )
        )
    return found


def _claims_on_the_filter(filters: "xr.Dataset") -> list[runs.Claim]:
    stated = (filters.tau / np.e) ** filters.tau
    covers = runs.covering("kernels", n=40, τ=filters.tau)
    attained = runs.claim(
        "The flow's filter has E = 1, and F_τ = (τ/e)^τ for the power α = τ",
        "Lemma D.1",
        "each supremum over its constant",
        np.r_[filters["first"], filters.at_tau / stated],
        expect.near(1, 1e-3),
        covers=covers,
    )
    return [
        attained,
        runs.claim(
            "That F_τ serves all powers α ≤ τ, as Definition 3 asks",
            "Lemma D.1",
            "supremum over F_τ, for τ = 1, 2, 3, 4",
            filters.second / stated,
            expect.below(1 + 1e-3),
            covers=covers,
            differs="At α = 0 the supremum is 1, so the constant must be max(1, (τ/e)^τ).",
            predicts=expect.Expectation(
                "max(1, (e/τ)^τ)", lambda v: abs(v * stated.values.clip(max=1) - 1) < 1e-3
            ),
            control=attained,
        ),
    ]


def _claims_on_the_grid(config: Config, grid: "xr.Dataset") -> list[runs.Claim]:
    slack, root = 1 / (grid.n - 1), np.log(grid.n) ** 0.5
    covers = runs.covering("kernels", n=grid.n)
    is_long = max(config.sizes) >= 10 * min(config.sizes)
    drawn = runs.covering("kernels", n=grid.n, draws=config.draws)
    # A constant that is not stated counts as found if the quantity grows no faster than n^0.1.
    return [
        runs.claim(
            "The interpolant's second derivative, and the largest target, are O(√log n)",
            "Lemmas E.3, E.9",
            "slope of each over √log n",
            runs.slope("n", grid[["bend", "largest_y"]].to_dataarray() / root),
            expect.below(0.1),
            covers=drawn,
            enough=is_long,
        ),
        runs.claim(
            "The linear interpolant's risk has the stated quadratic term",
            "Lemma E.5",
            "largest relative difference",
            grid.quadratic_error.max(),
            expect.below(1e-10),
            covers=drawn,
        ),
        runs.claim(
            "Each g_p is positive and bounded",
            "Lemma E.6",
            "extremes, with the 22 of its proof",
            [grid.least_g.min(), grid.largest_g.max()],
            expect.between(0, 22),
            covers=covers,
        ),
        runs.claim(
            "The outer columns of ΠG⁻¹ are above their bounds",
            "Lemma E.7",
            "least margin of column 1, of entry (1, 1) and of column n",
            [
                (grid.first_column + 0.54 + slack).min(),
                (grid.corner - 1.2 + slack).min(),
                grid.last_column.min(),
            ],
            expect.above(0),
            covers=covers,
        ),
        runs.claim(
            "Its inner entries lie in [−2(|i − j| + 1)/(n − 1)², 0]",
            "Lemma E.7",
            "extremes, over the lower bound",
            [grid.least_share.min(), grid.largest_share.max()],
            expect.between(0, 1),
            covers=covers,
        ),
        runs.claim(
            "The inner entries of each C⁽ᵏ⁾ are at most 21",
            "Lemma E.8",
            "largest entry",
            grid.largest_entry.max(),
            expect.below(21),
            covers=covers,
        ),
        runs.claim(
            "The kernel has the stated second derivative",
            "Lemma E.10",
            "largest distance from second differences",
            grid.bend_error.max(),
            expect.below(1e-3),
            covers=covers,
        ),
        runs.claim(
            "The first three powers are bounded by 2, 4/3 and 4/5",
            "Lemma E.11",
            "largest entry over its bound",
            grid.products.max("n") / _PRODUCTS,
            expect.below(1),
            covers=covers,
        ),
    ]


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    return [
        *_claims_on_networks(result.config, result.section("lazy")),
        *_claims_on_the_filter(result.section("filter")),
        *_claims_on_the_grid(result.config, result.dataset),
    ]


if __name__ == "__main__":
    runs.main("lai.lemmas")
