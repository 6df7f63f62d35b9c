"""AlexNet on CIFAR-10 with corrupted labels: the cost of training until the labels fit."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from repro import data, networks, runs
from repro._core.types import Floats
from repro.errors import InputError
from repro.lai import _gaps
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    may_be_zero = ("corruptions", "momentum", "label_tolerance", "extra_epochs")

    corruptions: tuple[float, ...] = (0.0, 0.3, 0.6)
    """Probabilities p with which a training label is replaced by a uniform one."""
    train_size: int = 50_000
    test_size: int = 10_000
    channels: int = 64
    """Channels of each convolution; the dense layers have six and three times as many units."""
    batch_size: int = 128
    learning_rate: float = 0.01
    momentum: float = 0.9
    decay: float = 0.95
    """Factor on the learning rate after every 50,000 images: an epoch of the full set."""
    label_tolerance: float = 0.001
    """t_label is the first epoch with at most this share of training labels wrong."""
    extra_epochs: int = 3
    """Epochs to go on for after t_label."""
    max_epochs: int = 150
    data: Path | None = runs.local()
    """The CIFAR-10 binary archive or its unpacked folder. By default it is downloaded."""
    data_note: str = ""
    """What the picture should say of data that is not the official archive."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.corruptions) > 1:
            raise InputError(f"corruptions are probabilities, at most 1; got {self.corruptions}.")


PRESETS = {
    "paper": Config(),
    "laptop": Config(train_size=1_000, test_size=1_000, channels=32, batch_size=32),
    "smoke": Config(train_size=40, test_size=20, channels=4, batch_size=16, max_epochs=2),
}

_IMAGES_PER_DECAY = 50_000
_CURVES = ("loss", "label_error", "test_error")


def _train(
    config: Config, cifar: "data.Cifar10", p: float, folder: Path | None
) -> dict[str, Floats]:
    """The curves of one run. Epoch e shuffles by (seed, e), so a run can resume."""
    import optax

    steps_per_decay = -(-_IMAGES_PER_DECAY // config.batch_size)
    rate = optax.exponential_decay(
        config.learning_rate, steps_per_decay, config.decay, staircase=True
    )
    n, n_test = config.train_size, config.test_size
    labels = data.corrupt_labels(np.random.default_rng(config.seed), cifar.train_labels[:n], p, 10)
    curves = networks._train_classifier(
        networks.AlexNet(config.channels), optax.sgd(rate, config.momentum),
        (cifar.train_images[:n], labels), (cifar.test_images[:n_test], cifar.test_labels[:n_test]),
        seed=config.seed, batch_size=config.batch_size, max_epochs=config.max_epochs,
        until_label_error=config.label_tolerance, extra_epochs=config.extra_epochs,
        store=runs.Checkpoints(folder),
    )  # fmt: skip
    return dict(zip(_CURVES, curves, strict=True))


def _describe(config: Config, cifar: "data.Cifar10") -> str:
    copy = f"an unverified copy (SHA-256 {cifar.fingerprint}…)"
    source = "the official archive" if cifar.official else copy
    epochs = _IMAGES_PER_DECAY / config.train_size
    return (
        f"CIFAR-10 from {source}{config.data_note and ': ' + config.data_note}. "
        f"{config.train_size:,} training and {config.test_size:,} test images. SGD with batch "
        f"{config.batch_size}, momentum {config.momentum:g}, rate {config.learning_rate:g}, "
        f"times {config.decay:g} every {'epoch' if epochs == 1 else f'{epochs:.3g} epochs'}."
    )


def compute(
    config: Config, checkpoints: Path | None = None, parts: runs._Parts | None = None
) -> runs.Result[Config]:
    """Train one network for each p. With `checkpoints`, a killed run resumes from that folder."""
    cifar = data.load_cifar10(config.data)
    sizes = len(cifar.train_labels), len(cifar.test_labels)
    if config.train_size > sizes[0] or config.test_size > sizes[1]:
        raise InputError(f"train_size and test_size can be at most {sizes[0]} and {sizes[1]}.")
    parts, arrays = parts or runs._Parts(), dict[str, np.ndarray]()
    for index, p in enumerate(config.corruptions):
        folder = checkpoints and checkpoints / f"{cifar.fingerprint}-{index}"
        alone, label = (
            config.changed(corruptions=(float(p),), data_note=""),
            f"p{p:g}-{cifar.fingerprint}",
        )
        curves = parts.get(alone, label, partial(_train, config, cifar, p, folder), keep=True)
        arrays |= {f"{name}_{index}": curve for name, curve in curves.items()}
    return runs.Result(config, arrays, _describe(config, cifar))


def _all_gaps(result: runs.Result[Config]) -> list[_gaps.Gaps]:
    errors = [
        (result[f"label_error_{index}"], result[f"test_error_{index}"])
        for index in range(len(result.config.corruptions))
    ]
    tolerance = result.config.label_tolerance
    return [_gaps.gaps(np.arange(len(a), dtype=float), a, b, tolerance) for a, b in errors]


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    corruptions, gaps = result.config.corruptions, _all_gaps(result)
    figure, axes = runs.panels(1, len(corruptions) + 1, (2.7, 3.1))
    for index, (axis, p, gap) in enumerate(zip(axes, corruptions, gaps, strict=False)):
        axis.plot(1 - result[f"label_error_{index}"], label="training labels")
        axis.plot(1 - result[f"test_error_{index}"], "--", label="test")
        _gaps.mark(axis, gap)
        axis.set(title=f"{'' if index else '(a) '}$p = {p:g}$", xlabel="epoch", ylim=(0, 1.02))
    axes[0].set_ylabel("accuracy")
    axes[0].legend(loc="center", bbox_to_anchor=(0.48, 0.25))

    time, accuracy = np.array([(gap.time, gap.accuracy) for gap in gaps], dtype=float).T
    left, right = axes[-1], axes[-1].twinx()
    left.plot(corruptions, time, "o-", color=COLOURS["green"], markersize=7, clip_on=False)
    right.plot(corruptions, 100 * accuracy, "s--", color=COLOURS["purple"], clip_on=False)
    left.set(title="(b) gaps", xlabel="corruption $p$", xticks=corruptions)
    left.set_ylabel(
        r"$t_\mathrm{label} - t_\mathrm{opt}$, epochs (circles)", color=COLOURS["green"]
    )
    right.set_ylabel("test accuracy lost, points (squares)", color=COLOURS["purple"])
    right.spines["right"].set_visible(True)
    for axis in (left, right):
        axis.set_ylim(bottom=0)
    return figure


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, source = result.config, "Figure 4"
    by_p = dict(sorted(zip(config.corruptions, _all_gaps(result), strict=True)))
    reached = all(gap.t_label is not None for gap in by_p.values())
    time = np.array([gap.time for gap in by_p.values()]) if reached else None
    accuracy = np.array([gap.accuracy for gap in by_p.values()]) if reached else None
    # Below this size the sampling error of an accuracy is as large as the gaps' differences.
    enough = min(config.train_size, config.test_size) >= 2_000
    return [
        runs.claim(
            "The time from t_opt to t_label grows with the corruption", source,
            "gap in epochs for each p", time, expect.rising(), enough=enough,
        ),
        runs.claim(
            "The test accuracy lost by t_label grows with the corruption", source,
            "accuracy lost for each p", accuracy, expect.rising(), enough=enough,
        ),
        # Two standard errors of an accuracy near ½ on 2,000 images.
        runs.claim(
            "With clean labels, fitting them costs next to nothing", source,
            "accuracy lost at p = 0", by_p[0.0].accuracy if 0.0 in by_p else None,
            expect.below(0.022), enough=enough,
        ),
    ]  # fmt: skip


if __name__ == "__main__":
    runs.main("lai.fig4")
