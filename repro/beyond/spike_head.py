"""With a spike head, networks that learn features fit noisy labels and still generalise."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from repro import data, runs
from repro._core import progress
from repro._core.types import Floats
from repro.beyond import _head_runs
from repro.beyond._head_runs import FITTED, HELD_OUT, RECIPES, TEST
from repro.errors import InputError
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    may_be_zero = ("corruptions",)

    corruptions: tuple[float, ...] = (0.0, 0.2, 0.4)
    """Shares of the labels that are redrawn. Other losses and optimisers are tried at the last."""
    recipes: tuple[str, ...] = tuple(RECIPES)
    train_size: int = 10_000
    held_out_size: int = 2_000
    """Further training images, with equally noisy labels, on which ρ and the stop are chosen."""
    test_size: int = 10_000
    draws: int = 3
    epochs: int = 100
    rhos: tuple[float, ...] = (3.0, 30.0, 100.0, 300.0)
    """Heights to choose among. The first draw chooses, and the others keep its choice."""
    fashion: Path | None = runs.local()
    """The folder of Fashion-MNIST. By default it is downloaded."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.corruptions) > 1 or set(self.recipes) - set(RECIPES):
            raise InputError(
                f"corruptions are at most 1, and the recipes are {', '.join(RECIPES)}."
            )


PRESETS = {
    "paper": Config(),
    "laptop": Config(
        corruptions=(0.0, 0.4), recipes=("mlp", "regression"), train_size=2_000, held_out_size=500,
        test_size=2_000, draws=1, rhos=(10.0, 100.0),
    ),
    "smoke": Config(
        corruptions=(0.4,), recipes=("conv",), train_size=20, held_out_size=10, test_size=10,
        draws=1, epochs=2, rhos=(30.0,),
    ),
}  # fmt: skip

_METHODS = {
    "plain, at the end": ("blue", "v"),
    "stopped on held-out labels": ("orange", "s"),
    "best epoch in hindsight": ("grey", "_"),
    "with the spike head": ("red", "o"),
}


class _Scores(NamedTuple):
    """Test scores of the four methods, and the head's training score, each for every draw."""

    plain: Floats
    stopped: Floats
    hindsight: Floats
    head: Floats
    fitted: Floats


def _cases(config: Config) -> list[tuple[str, float]]:
    shares = {"all": sorted(config.corruptions), "last": [max(config.corruptions)], "none": [0.0]}
    return [(name, p) for name in config.recipes for p in shares[RECIPES[name].corruptions]]


def compute(config: Config, parts: runs._Parts | None = None) -> runs.Result[Config]:
    """For each case, the curves (draws, scores, records) of the plain network and of the head."""
    fashion, parts = data.load_fashion_mnist(config.fashion), parts or runs._Parts()
    sizes = config.train_size, config.held_out_size, config.test_size
    if sum(sizes[:2]) > len(fashion.train_labels) or sizes[2] > len(fashion.test_labels):
        raise InputError("Fashion-MNIST has too few images. Lower train_size or test_size.")

    def trained(name: str, p: float, draw: int, rho: float | None) -> dict[str, np.ndarray]:
        work = partial(
            _head_runs.train, name, fashion, sizes, p, config.seed + draw, config.epochs, rho
        )
        return dict(parts.get(config, f"{name}-{p:g}-{draw}-{rho}-{fashion.fingerprint}", work))

    arrays = {}
    for name, p in progress.track(_cases(config), "cases"):
        trials = [trained(name, p, 0, rho) for rho in config.rhos]
        best = int(np.argmax([trial["curves"][HELD_OUT, -1] for trial in trials]))
        heads = [
            trials[best],
            *(trained(name, p, d, config.rhos[best]) for d in range(1, config.draws)),
        ]
        plain = [trained(name, p, draw, None) for draw in range(config.draws)]
        for (kind, found), key in product({"plain": plain, "head": heads}.items(), plain[0]):
            arrays[f"{name}_{p:g}_{kind}_{key}"] = np.array([run[key] for run in found])
        arrays[f"{name}_{p:g}_rho"] = np.array(config.rhos[best])
    source = (
        "the official files" if fashion.official else f"an unverified copy ({fashion.fingerprint})"
    )
    return runs.Result(config, arrays, (
        f"Fashion-MNIST (Xiao, Rasul and Vollgraf) from {source}, {config.train_size:,} training "
        "images; the diabetes data of Efron et al. The head is the auxiliary variable of Hu, Li "
        "and Yu. Small marks are single draws."
    ))  # fmt: skip


def _scores(result: runs.Result[Config], name: str, p: float) -> _Scores:
    plain, head = (result[f"{name}_{p:g}_{kind}_curves"] for kind in ("plain", "head"))
    stopped = plain[np.arange(len(plain)), TEST, plain[:, HELD_OUT].argmax(1)]
    return _Scores(
        plain[:, TEST, -1], stopped, plain[:, TEST].max(1), head[:, TEST, -1], head[:, FITTED, -1]
    )


def _plot_scores(
    axis: "Axes", result: runs.Result[Config], cases: dict[str, tuple[str, float]]
) -> None:
    scores = np.array([_scores(result, *case) for case in cases.values()])
    for index, (label, (colour, marker)) in enumerate(_METHODS.items()):
        places, draws = np.arange(len(cases)) + 0.17 * (index - 1.5), scores[:, index]
        axis.plot(places, draws, ".", color=COLOURS[colour], markersize=2.5)
        style = {"ms": 9, "mew": 1.5} if marker == "_" else {"ms": 6, "mfc": "none"}
        axis.plot(places, draws.mean(1), marker, color=COLOURS[colour], label=label, **style)  # type: ignore[arg-type]
    rhos = [result[f"{name}_{p:g}_rho"] for name, p in cases.values()]
    axis.set_xticks(
        range(len(cases)), [f"{c}\n$\\rho$ = {rho:g}" for c, rho in zip(cases, rhos, strict=True)]
    )
    axis.set_xlim(-0.55, len(cases) - 0.45)


def _plot_curves(axis: "Axes", result: runs.Result[Config], name: str, p: float) -> None:
    for kind, colour in ("plain", "blue"), ("head", "red"):
        epochs, curves = (result[f"{name}_{p:g}_{kind}_{key}"] for key in ("epochs", "curves"))
        for row, line, label in (TEST, "-", "test"), (FITTED, "--", "training"):
            runs.band(
                axis,
                epochs[0],
                curves[:, row],
                line,
                color=COLOURS[colour],
                label=f"{kind}, {label}",
            )
    axis.set(xscale="log", xlabel="epoch", ylabel="accuracy")
    axis.set_ylim(bottom=axis.get_ylim()[0] - 0.12)
    axis.legend(loc="lower center", ncols=2)


def _plot_movement(
    axis: "Axes", result: runs.Result[Config], cases: list[tuple[str, float]]
) -> None:
    for offset, kind, colour in (-0.2, "plain", "blue"), (0.2, "head", "red"):
        moved = [result[f"{name}_{p:g}_{kind}_moved"].mean() for name, p in cases]
        axis.bar(np.arange(len(cases)) + offset, moved, 0.38, color=COLOURS[colour], label=kind)
    axis.set_xticks(
        range(len(cases)), [RECIPES[name].title.replace("-", "-\n") for name, _ in cases]
    )
    axis.set_ylabel("sine of the angle from its start")
    axis.margins(y=0.2)
    axis.legend(loc="upper left", ncols=2)


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    cases, most = _cases(result.config), max(result.config.corruptions)
    figure, axes = runs.panels(2, 3, (3.6, 3.0))
    mlp, conv, others, curves, movement, regression = axes.flat

    def by_share(name: str) -> dict[str, tuple[str, float]]:
        return {f"{p:.0%} redrawn": (name, p) for other, p in cases if other == name}

    def by_recipe(corruptions: str) -> dict[str, tuple[str, float]]:
        return {RECIPES[n].title: (n, p) for n, p in cases if RECIPES[n].corruptions == corruptions}

    groups = [
        (mlp, "(a) MLP", by_share("mlp")),
        (conv, "(b) convolutional network", by_share("conv")),
        (others, f"(c) MLP, other training, {most:.0%} redrawn", by_recipe("last")),
        (regression, "(f) regression", by_recipe("none")),
    ]
    for axis, title, chosen in groups:
        axis.set(title=title, ylabel="test $R^2$" if axis is regression else "test accuracy")
        if chosen:
            _plot_scores(axis, result, chosen)
        else:
            axis.text(0.5, 0.5, "not in this run", ha="center", transform=axis.transAxes)
    noisiest = list(dict(cases).items())
    _plot_curves(curves, result, *noisiest[0])
    curves.set_title(f"(d) {RECIPES[noisiest[0][0]].title}, {noisiest[0][1]:.0%} redrawn")
    _plot_movement(movement, result, noisiest)
    movement.set_title("(e) how far the last hidden layer moved")
    shown = next(axis for axis, _, chosen in groups if chosen)
    figure.legend(*shown.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, checks = result.config, []
    for name, p in _cases(config):
        scores, title = _scores(result, name, p), RECIPES[name].title
        lag = (scores.hindsight - scores.head).mean()
        if name == "regression":
            checks += [
                ("In regression the head fits the training targets", "least training R²",
                 scores.fitted.min(), expect.above(0.999)),
                ("In regression the head is close to the best epoch", "R² behind it", lag,
                 expect.below(0.05)),
            ]  # fmt: skip
        elif p == 0:
            checks.append((
                f"{title}, clean labels: the head costs at most a point",
                "accuracy behind the plain network", (scores.plain - scores.head).mean(),
                expect.below(0.01),
            ))  # fmt: skip
        elif p == max(config.corruptions):
            checks += [
                (f"{title}, {p:.0%} redrawn: the head fits every label", "least training accuracy",
                 scores.fitted.min(), expect.above(1)),
                (f"{title}, {p:.0%} redrawn: the head is within two points of the best epoch",
                 "accuracy behind it", lag, expect.below(0.02)),
                # A lazy network's features turn by an angle that tends to 0.
                (f"{title}, {p:.0%} redrawn: the hidden features move", "least sine of the angle",
                 result[f"{name}_{p:g}_head_moved"].min(), expect.above(0.25)),
            ]  # fmt: skip
    enough = config.train_size >= 10_000 and config.draws >= 3 and config.epochs >= 100
    return [runs.claim(name, "ours", *rest, enough=enough) for name, *rest in checks]  # type: ignore[arg-type]


if __name__ == "__main__":
    runs.main("beyond.spike_head")
