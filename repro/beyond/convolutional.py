"""Both papers on images: the kernels of a dense, a convolutional and a pooled network."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from repro import data, estimators, networks, runs
from repro._core import checks, progress
from repro._core.types import Floats
from repro.errors import InputError
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NETWORKS = "dense", "convolutional", "pooled"
_FITS = {  # the label, the colour and the marks
    "stopped": ("best early stop", "blue", "o-"),
    "interpolated": ("interpolation", "grey", "s-"),
    "spiky": ("interpolation with spikes", "red", "x--"),
}
_CLASSES, _SIDE = 10, 32
_TIMES = np.geomspace(1e-1, 1e7, 65)  # in units of 1/K(x, x)


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    networks: tuple[str, ...] = _NETWORKS
    pooled_side: int = 8
    """The pooled network's images are averaged down to this many pixels a side."""
    sizes: tuple[int, ...] = (125, 250, 500, 1_000, 2_000, 4_000)
    train_size: int = 5_000
    """Each draw takes its images from the first so many, and has its own wrong labels."""
    test_size: int = 1_000
    redrawn: float = 0.4
    """The share of the labels that are drawn anew, of which a tenth stay right."""
    draws: int = 8
    widths: tuple[int, ...] = (16, 32, 64, 128, 256)
    compared_size: int = 8
    """The finite networks' kernels are compared with the limit on so many images."""
    network_draws: int = 48
    data: Path | None = runs.local()
    """The CIFAR-10 binary archive or its unpacked folder. By default it is downloaded."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if _SIDE % self.pooled_side:
            raise InputError(f"pooled_side must divide {_SIDE}; got {self.pooled_side}.")
        checks.count("train_size", self.train_size, minimum=max(*self.sizes, self.compared_size))
        for name in self.networks:
            checks.choice("A network", name, _NETWORKS)


PRESETS = {
    "paper": Config(),
    "laptop": Config(
        sizes=(125, 250, 500), train_size=700, test_size=300, widths=(16, 64), network_draws=8
    ),
    "smoke": Config(
        networks=("pooled",),
        pooled_side=2,
        sizes=(10, 20),
        train_size=24,
        test_size=8,
        draws=2,
        widths=(16,),
        compared_size=2,
        network_draws=2,
    ),
}


def _network(name: str, width: int) -> Any:  # noqa: ANN401, so that --help need not import Flax
    from repro.beyond._image_networks import ImageNetwork

    return ImageNetwork(name, width)


def _images(config: Config, cifar: "data.Cifar10", network: str) -> tuple[Floats, Floats]:
    """The training and test images, with each colour standardised."""
    side = config.pooled_side if network == "pooled" else _SIDE
    train, test = (
        each.reshape(-1, side, _SIDE // side, side, _SIDE // side, 3).mean((2, 4))
        for each in (cifar.train_images[: config.train_size], cifar.test_images[: config.test_size])
    )
    mean, std = train.mean((0, 1, 2)), train.std((0, 1, 2))
    return (train - mean) / std, (test - mean) / std


def _distances(config: Config, cifar: "data.Cifar10", network: str) -> dict[str, Any]:
    """How far a finite network's tangent kernel lies from the limit, in Frobenius norm."""
    x = _images(config, cifar, network)[0][: config.compared_size]
    limit, distances = networks.limit_of(_network(network, 16))(x), []
    for width in progress.track(config.widths, "widths"):
        model, rng = _network(network, width), np.random.default_rng([config.seed, width])
        for seed in rng.integers(2**31, size=config.network_draws).tolist():
            own = networks.empirical_ntk(model, networks.initial_variables(model, x, seed), x)
            distances.append(np.linalg.norm(own - limit) / np.linalg.norm(limit))
    found = np.reshape(distances, (len(config.widths), -1))
    return {"m": ("m", config.widths), "distance": ("m draw", found)}


def _fitted(gram: Floats, cross: Floats, y: Floats, truth: Floats) -> tuple[Floats, float, float]:
    """The three fits at the test images; the spikes' height; and their worst training error."""
    plain, scale = {"normalize_y": False, "solver": "dense"}, gram.diagonal().mean()
    flow = estimators.KernelFlowRegressor("precomputed", np.inf, **plain).fit(gram, y)  # type: ignore[arg-type]
    path = flow.predict_path(cross, _TIMES / scale)
    stopped = path[((path - truth) ** 2).sum((1, 2)).argmin()]
    rho = estimators.KernelRidgeRegressor("precomputed", **plain).fit(gram, y).alpha_  # type: ignore[arg-type]
    # A spike that is narrower than any two images lie apart adds its height to the diagonal alone.
    with_spikes = gram + rho * np.eye(len(gram))
    spiky = estimators.MinNormRegressor("precomputed", **plain).fit(with_spikes, y)  # type: ignore[arg-type]
    misfit = abs(spiky.predict(with_spikes) - y).max()
    return np.array([stopped, flow.predict(cross), spiky.predict(cross)]), rho / scale, misfit


def _risks(config: Config, cifar: "data.Cifar10", network: str) -> dict[str, Any]:
    (train, test), kernel = (
        _images(config, cifar, network),
        networks.limit_of(_network(network, 16)),
    )
    gram, cross = np.asarray(kernel(train)), np.asarray(kernel(test, train))
    labels, centred = cifar.test_labels[: config.test_size], np.eye(_CLASSES) - 1 / _CLASSES
    truth, found = (1 - config.redrawn) * centred[labels], []  # the mean of a noisy label
    for draw in progress.track(range(config.draws), "draws"):
        rng = np.random.default_rng([config.seed, draw])
        order = rng.permutation(len(train))
        y = centred[data.corrupt_labels(rng, cifar.train_labels[order], config.redrawn, _CLASSES)]
        for n in config.sizes:
            rows = order[:n]
            fits, *rest = _fitted(gram[np.ix_(rows, rows)], cross[:, rows], y[:n], truth)
            risks, accuracies = (
                ((fits - truth) ** 2).sum(2).mean(1),
                (fits.argmax(2) == labels).mean(1),
            )
            found.append([*risks, *accuracies, *rest])
    table = np.reshape(found, (config.draws, len(config.sizes), -1))
    return {
        "n": ("n", config.sizes),
        "fit": ("fit", list(_FITS)),
        "risk": ("draw n fit", table[..., :3]),
        "accuracy": ("draw n fit", table[..., 3:6]),
        "rho": ("draw n", table[..., 6]),
        "misfit": ("draw n", table[..., 7]),
    }


def compute(config: Config, parts: runs.Parts | None = None) -> runs.Result[Config]:
    cifar, axes = data.load_cifar10(config.data), {"network": config.networks}
    if config.train_size > len(cifar.train_labels) or config.test_size > len(cifar.test_labels):
        raise InputError("CIFAR-10 has too few images. Lower train_size or test_size.")

    def risks(own: Config, network: str) -> dict[str, Any]:
        return _risks(own, cifar, network)

    def distances(own: Config, network: str) -> dict[str, Any]:
        return _distances(own, cifar, network)

    found = runs.with_sections(
        runs.grid(risks, config, axes, parts, label=f"risks-{{network}}-{cifar.fingerprint}"),
        widening=runs.grid(
            distances, config, axes, parts, label=f"distances-{{network}}-{cifar.fingerprint}"
        ),
    )
    found.attrs["data"] = f"The images' SHA-256 begins with {cifar.fingerprint}."
    return runs.Result(
        config,
        found,
        f"CIFAR-10, with {0.9 * config.redrawn:.0%} of the training labels wrong. The first column "
        "is about finite networks, and the others about their kernels at infinite width. The "
        f"pooled network has images of {config.pooled_side} × {config.pooled_side} pixels. Bands "
        "are 95% intervals over the draws, on the same test images.",
    )


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    names = result.config.networks
    figure, axes = runs.panels(len(names), 3, (2.4, 2.1), sharey="col")
    for name, (left, middle, right) in zip(names, np.reshape(axes, (-1, 3)), strict=True):
        found, finite = (a.sel(network=name) for a in (result.dataset, result.section("widening")))
        runs.band(
            left, finite.m, finite.distance, "o-", color=COLOURS["green"], label="finite network"
        )
        guide = 0.6 * float(finite.distance.mean("draw")[0]) * (finite.m / finite.m[0]) ** -0.5
        left.plot(finite.m, guide, "k:", linewidth=0.8, label="$m^{-1/2}$")
        for fit, (label, colour, marks) in _FITS.items():
            for axis, values in (middle, found.risk), (right, found.accuracy):
                runs.band(
                    axis, found.n, values.sel(fit=fit), marks, color=COLOURS[colour], label=label
                )
        left.set(xlabel="width $m$", ylabel="relative distance from the NTK", yscale="log")
        middle.set(xlabel="training images $n$", ylabel="excess risk")
        right.set(xlabel="training images $n$", ylabel="test accuracy")
        for axis, ticks in (
            (left, finite.m.values),
            (middle, found.n.values),
            (right, found.n.values),
        ):
            axis.set(title=name, xscale="log")
            axis.set_xticks(ticks, map(str, ticks))
            axis.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    runs.legend(figure, 5)
    return runs.lettered(figure)


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, found, each = result.config, result.dataset.sortby("n"), "for each network"
    distances, last = result.section("widening").distance, found.isel(n=-1)
    stopped, interpolated, spiky = (last.sel(fit=fit) for fit in _FITS)
    cost = found.risk.sel(fit="interpolated") - found.risk.sel(fit="stopped")
    scope: dict[str, Any] = {
        "enough": max(config.sizes) >= 2_000 and config.draws >= 8,
        "covers": runs.covering("kernels", n=last.n, draws=config.draws),
    }
    return [
        runs.claim(
            "Finite networks approach the derived kernel as m^(−1/2)",
            "ours",
            f"slope of the distance, {each}",
            runs.slope("m", distances, paired=False),
            expect.near(-0.5, 0.2),
            enough=max(config.widths) >= 256 and config.network_draws >= 32,
            covers=runs.covering("networks", m=distances.m, draws=config.network_draws),
        ),
        runs.claim(
            "Interpolation has a higher risk than the best early stop",
            "ours",
            f"ratio, {each}",
            runs.ratio(interpolated.risk, stopped.risk),
            expect.above(1.05),
            **scope,
        ),
        runs.claim(
            "More images do not halve what interpolation costs",
            "ours",
            f"its added risk at the largest n over that at the smallest, {each}",
            runs.ratio(cost.isel(n=-1), cost.isel(n=0)),
            expect.above(0.5),
            enough=scope["enough"],
            covers=runs.covering("kernels", n=found.n, draws=config.draws),
            differs="That cost is the label noise that the interpolant passes on. From few images "
            "the pooled kernel passes on far more than the others, and then comes down to their "
            "level.",
            predicts=expect.between(0.1, 0.5),
        ),
        runs.claim(
            "With spikes, the fit passes through every label",
            "ours",
            "largest training error",
            found.misfit.max(),
            expect.below(1e-6),
            **scope,
        ),
        runs.claim(
            "With spikes, interpolation has the risk of the best early stop",
            "ours",
            f"ratio, {each}",
            runs.ratio(spiky.risk, stopped.risk),
            expect.near(1, 0.02),
            **scope,
        ),
        runs.claim(
            "Spikes raise the accuracy of interpolation",
            "ours",
            f"accuracy gained, {each}",
            runs.mean(spiky.accuracy - interpolated.accuracy),
            expect.above(0),
            **scope,
        ),
    ]


if __name__ == "__main__":
    runs.main("beyond.convolutional")
