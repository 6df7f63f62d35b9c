"""Double descent, computed: least squares on more and more random ReLU features."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from repro import data, runs
from repro._core import progress
from repro._core.types import Floats
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    train_size: int = 200
    test_size: int = 1_000
    dimension: int = 20
    noise: float = 0.5
    most_features: int = 10_000
    draws: int = 20


PRESETS = {
    "paper": Config(),
    "laptop": Config(),
    "smoke": Config(train_size=40, test_size=100, dimension=5, most_features=400, draws=3),
}


def _risks(config: Config, counts: np.ndarray, draw: int) -> Floats:
    """Training and test risk of the minimum-norm fit on the first `count` features, for each."""
    rng, n, d = np.random.default_rng([config.seed, draw]), config.train_size, config.dimension
    x = d**0.5 * data.sphere(rng, n + config.test_size, d)
    y = x[:, 0] + config.noise * rng.standard_normal(len(x))
    features = np.maximum(x @ data.sphere(rng, counts[-1], d).T, 0)
    fits = (features[:, :m] @ np.linalg.lstsq(features[:n, :m], y[:n])[0] for m in counts)
    return np.transpose([(((f - y)[:n] ** 2).mean(), ((f - y)[n:] ** 2).mean()) for f in fits])


def compute(config: Config) -> runs.Result[Config]:
    near_peak = config.train_size * np.array([0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.25])
    counts = np.union1d(
        np.geomspace(1, config.most_features, 33).round(), np.ceil(near_peak)
    ).astype(int)
    risks = np.array(
        [_risks(config, counts, d) for d in progress.track(range(config.draws), "draws")]
    )
    return runs.Result(config, {"features": counts, "train": risks[:, 0], "test": risks[:, 1]})


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    config, counts = result.config, result["features"]
    figure, axis = runs.panels(1, 1, (5.6, 3.5))
    for name, label, colour, line in (
        ("test", "test", "red", "-"),
        ("train", "training", "blue", "--"),
    ):
        low, median, high = np.quantile(result[name], [0.25, 0.5, 0.75], axis=0)
        axis.plot(counts, median, line, color=COLOURS[colour], label=f"{label} risk")
        axis.fill_between(counts, low, high, color=COLOURS[colour], alpha=0.2, linewidth=0)
    axis.axhline(
        config.noise**2, color="k", linewidth=0.7, linestyle=":", label=r"noise $\sigma^2$"
    )
    axis.axvline(
        config.train_size, color=COLOURS["grey"], lw=0.7, linestyle="-.", label="features = points"
    )
    top = 2 * np.median(result["test"][:, 0])
    axis.set(
        xscale="log", xlabel="capacity: number of random ReLU features", ylim=(-0.03 * top, top)
    )
    axis.set(ylabel="mean squared error", title=f"medians and quartiles of {config.draws} draws")
    axis.legend(loc="upper left")
    return figure


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, counts, source = result.config, result["features"], "the talk's opening picture"
    test, beyond = np.median(result["test"], axis=0), counts >= 1.25 * config.train_size
    enough = config.draws >= 10 and config.most_features >= 20 * config.train_size
    return [
        runs.claim(
            "The test risk peaks at the interpolation threshold", source,
            "features at the peak over n",
            counts[test.argmax()] / config.train_size, expect.near(1, 0.06), enough=enough,
        ),
        runs.claim(
            "Past the threshold the training risk is zero", source, "largest training risk",
            result["train"][:, beyond].max(), expect.below(1e-20), enough=config.dimension >= 10,
        ),
        runs.claim(
            "Past the peak the test risk descends a second time", source,
            "test risk at 1, 2, 5 and 20 features a point",
            np.interp(config.train_size * np.array([1, 2, 5, 20]), counts, test), expect.falling(),
            enough=enough,
        ),
    ]  # fmt: skip


if __name__ == "__main__":
    runs.main("haas.double_descent")
