"""Stop early or interpolate? People's labels of CIFAR-10, on the features of DINOv2."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from repro import data, diagnostics, estimators, kernels, regression, runs, theory
from repro._core.types import Floats
from repro.errors import DataError, InputError
from repro.runs import COLOURS, expect

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(runs.Config):
    sizes: tuple[int, ...] = (625, 1_250, 2_500, 5_000, 10_000, 20_000, 50_000)
    """Numbers of training images. Wrong labels are sought among the largest."""
    most_interpolated: int = 20_000
    """Beyond it, ridge and flow are approximated, and nothing interpolates."""
    draws: int = 4
    """Sets of images that share none. They are fewer where they would exceed most_interpolated."""
    decomposed: int = 6_000
    """The images whose spectrum predicts the learning curve."""
    test_size: int = 10_000
    pixels: int = 112
    """The side to which an image is enlarged. DINOv2's usual 224 is better, and far slower."""
    data: Path | None = runs.local()
    """The CIFAR-10 binary archive or its unpacked folder. By default it is downloaded."""
    labels: Path | None = runs.local()
    """CIFAR-10N's file CIFAR-10_human.pt. By default it is downloaded."""
    model: Path | None = runs.local()
    """A folder with DINOv2. By default facebook/dinov2-small is downloaded from the model hub."""


PRESETS = {
    "paper": Config(),
    "laptop": Config(
        sizes=(125, 250, 500, 1_500),
        most_interpolated=500,
        decomposed=1_000,
        test_size=500,
        pixels=56,
    ),
    "smoke": Config(
        sizes=(20, 40, 100), most_interpolated=40, draws=2, decomposed=60, test_size=20, pixels=28
    ),
}

_FITS = {
    "stopped": ("best early stop", "orange"),
    "ridge": ("ridge", "green"),
    "plain": ("plain interpolation", "blue"),
    "spiky": ("spiky-smooth interpolation", "red"),
}
_DETECTORS = {"kernel": ("kernel's margin", "red"), "cleanlab": ("cleanlab", "grey")}
_TIMES = 2.0 ** np.arange(-2, 1.6, 0.5)  # in units of n/alpha, at which flow is about that ridge
_SPIKE_WIDTH = 1e-3  # the distance between two images' standardised features is about 28
_BLOCKS = 20  # of images, which are left out in turn for the intervals


class _Images(NamedTuple):
    """Standardised features, with the training images in a random order."""

    x: Floats
    human: np.ndarray
    clean: np.ndarray
    test: Floats
    truth: np.ndarray

    @property
    def targets(self) -> Floats:
        return np.eye(10)[self.human] - 0.1


def _fitted(config: Config, images: _Images, n: int, draw: int) -> dict[str, Any]:
    """Which test images each fit gets right, and its squared error at others of people's labels."""
    if draw and (draw + 1) * n > config.most_interpolated:
        return {}
    rows, kernel = slice(draw * n, (draw + 1) * n), kernels.ReluNTK()
    x, y, is_exact = images.x[rows], images.targets[rows], n <= config.most_interpolated
    others = slice(max(rows.stop, len(images.x) - config.test_size), None)
    new = np.concatenate([images.test, images.x[others], x[:1_000]])
    test, held, own = np.cumsum([len(images.test), len(images.x[others]), len(x[:1_000])])
    settings: dict[str, Any] = {
        "solver": "auto" if is_exact else "nystroem",
        "normalize_x": False,
        "normalize_y": False,
        "random_state": config.seed,
    }
    ridge = estimators.KernelRidgeRegressor(kernel, **settings).fit(x, y)
    times = n / ridge.alpha_ * _TIMES
    if is_exact:
        path = regression.gradient_flow(kernel, x, y, times)(images.test)
    else:
        flow = estimators.KernelFlowRegressor(kernel, n / ridge.alpha_, **settings).fit(x, y)
        path = flow.predict_path(images.test, times)
    outputs = {"ridge": ridge.predict(new)}
    if is_exact:
        spiky = kernels.SpikySmooth(kernel, kernels.Laplace(_SPIKE_WIDTH), ridge.alpha_)
        for name, each in ("plain", kernel), ("spiky", spiky):
            outputs[name] = regression.interpolate(each, x, y)(new)
    stops, found = path.argmax(2) == images.truth, np.array([*outputs.values()])
    errors = ((found[:, test:held] - images.targets[others]) ** 2).sum(2)
    fits = found[:, held:own].argmax(2) == images.human[rows][:1_000]
    best = stops.mean(1).argmax()
    return {
        "fit": ("fit", ["stopped", *outputs]),
        "is_right": (
            "fit image",
            np.vstack([stops[best], found[:, :test].argmax(2) == images.truth]).astype("float32"),
        ),
        "error": ("fit", [np.nan, *(each.mean() if each.size else np.nan for each in errors)]),
        "training": ("fit", [np.nan, *fits.mean(1)]),
        "alpha": ridge.alpha_,
        "stop": _TIMES[best],
    }


def _predicted(config: Config, images: _Images, alphas: "xr.DataArray") -> "xr.DataArray":
    """By the eigenlearning equations, at the ridge that each size chose."""
    import xarray as xr

    x, y = images.x[: config.decomposed], images.targets[: config.decomposed]
    values, powers = regression.gram_spectrum(kernels.ReluNTK(), x, y)
    sizes = [n for n in config.sizes if n < len(values)]
    errors = [
        [
            theory.held_out_error(values, powers, [n], alpha)[0]
            for alpha in (float(alphas.sel(n=n)), 0)
        ]
        for n in sizes
    ]
    return xr.DataArray(np.reshape(errors, (-1, 2)), {"n": sizes, "fit": ["ridge", "plain"]})


def _leverages(config: Config, images: _Images) -> dict[str, float]:
    """The equations give all rows the mean of diag K⁻¹. On all but one row, they are thus GCV."""
    x, y = images.x[: config.decomposed], images.targets[: config.decomposed]
    inverse = np.linalg.inv(kernels.ReluNTK()(x))
    squares, own = ((inverse @ y) ** 2).sum(1), inverse.diagonal()
    return {
        "overshoot": squares.mean() / own.mean() ** 2 / np.mean(squares / own**2),
        "unevenness": np.mean(own**2) / own.mean() ** 2,
    }


def _by_cleanlab(x: Floats, labels: np.ndarray) -> tuple[Floats, np.ndarray]:
    """Its scores and flags, from five folds of logistic regression on features of unit length."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.preprocessing import normalize

    linear = LogisticRegression(max_iter=500)
    chances = cross_val_predict(linear, normalize(x), labels, method="predict_proba")
    return -get_label_quality_scores(labels, chances), find_label_issues(labels, chances, n_jobs=1)


def _detected(config: Config, images: _Images) -> dict[str, Any]:
    from sklearn.metrics import confusion_matrix

    x, human, clean = images[:3]
    report = diagnostics.wrong_labels(x, human, random_state=config.seed)
    ours = report.scores, report.suggested != human
    scores, flags = zip(ours, _by_cleanlab(x, human), strict=True)
    return {
        "detector": ("detector", [*_DETECTORS]),
        "score": ("detector labelled", np.array(scores, "float32")),
        "is_flagged": ("detector labelled", np.array(flags, "float32")),
        "is_wrong": ("labelled", np.float32(human != clean)),
        "found": ("true given", confusion_matrix(report.suggested, human, labels=range(10))),
        "confused": ("true given", confusion_matrix(clean, human, labels=range(10))),
    }


def compute(config: Config, parts: runs.Parts | None = None) -> runs.Result[Config]:
    from repro.beyond._dinov2 import Dinov2

    if not all(map(find_spec, ("cleanlab", "huggingface_hub", "safetensors"))):
        raise DataError("beyond.pretrained needs an extra: pip install -e '.[pretrained]'.")
    cifar, n = data.load_cifar10(config.data), max(config.sizes)
    if n > len(cifar.train_labels) or config.test_size > len(cifar.test_labels):
        raise InputError("CIFAR-10 has too few images. Lower sizes or test_size.")
    labels, model = data.load_cifar10n(config.labels, cifar), Dinov2.load(config.model)
    x = model(cifar.train_images[:n], config.pixels).astype(float)
    test = model(cifar.test_images[: config.test_size], config.pixels)
    order, mean, std = np.random.default_rng(config.seed).permutation(n), x.mean(0), x.std(0)
    images = _Images(
        (x[order] - mean) / std,
        labels.worst[order],
        labels.clean[order],
        (test - mean) / std,
        cifar.test_labels[: config.test_size],
    )

    def fitted(own: Config, n: int, draw: int) -> dict[str, Any]:
        return _fitted(own, images, n, draw)

    label = f"n{{n}}-{{draw}}-{cifar.fingerprint}-{model.fingerprint}"
    axes = {"n": config.sizes, "draw": range(config.draws)}
    found = runs.grid(fitted, config, axes, parts, label=label)
    found["predicted"] = _predicted(config, images, found.alpha.mean("draw"))
    found = found.merge(
        runs.Result(config, _detected(config, images) | _leverages(config, images)).dataset
    )
    found.attrs["data"] = (
        f"The SHA-256 of the images begins with {cifar.fingerprint}, and that of the weights with "
        f"{model.fingerprint}."
    )
    return runs.Result(
        config,
        found,
        (
            "Fits of the ReLU NTK to the worst labels of CIFAR-10N (Wei et al., 2022), on the "
            f"class token of DINOv2 (Oquab et al., 2024) at {config.pixels} pixels. Those features "
            "were trained on other images, so the accuracies are not comparable with methods that "
            "start from nothing. The best stop is picked on the clean test images, and the ridge "
            "on people's labels. Bands are 95% intervals over the test images."
        ),
    )


def _in_blocks(values: "xr.DataArray", axis: str) -> "xr.DataArray":
    return values.coarsen({axis: values.sizes[axis] // _BLOCKS}, "trim").construct(
        {axis: ("draw", "member")}
    )


def _accuracy(found: "xr.Dataset") -> "xr.DataArray":
    """Its draws are blocks of test images."""
    return _in_blocks(found.is_right.mean("draw"), "image").mean("member")


def _auc(rows: "xr.Dataset", detector: str) -> float:
    from sklearn.metrics import roc_auc_score

    scores = rows.score.sel(detector=detector)
    return roc_auc_score(rows.is_wrong.values.ravel(), scores.values.ravel())


def _f1(rows: "xr.Dataset", detector: str) -> float:
    flags = rows.is_flagged.sel(detector=detector)
    return float(2 * (flags * rows.is_wrong).sum() / (flags + rows.is_wrong).sum())


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    from sklearn.metrics import precision_recall_curve

    found, accuracy = result.dataset, _accuracy(result.dataset)
    figure, ((learnt, curve), (detection, confusion)) = runs.panels(2, 2, (3.6, 3.1))
    for fit, (label, colour) in _FITS.items():
        own, line = accuracy.sel(fit=fit).dropna("n"), "--" if fit == "spiky" else "-"
        runs.band(learnt, own.n, own, label=label, color=COLOURS[colour], linestyle=line)
    for fit in "ridge", "plain":
        (label, colour), part = _FITS[fit], found.sel(fit=fit)
        curve.plot(part.n, part.error.mean("draw"), "o", color=COLOURS[colour], label=label)
        curve.plot(part.n, part.predicted, color=COLOURS[colour], label="predicted")
    learnt.set(xscale="log", xlabel="training images $n$", ylabel="test accuracy")
    curve.set(xscale="log", xlabel="training images $n$", ylabel="squared error at other labels")
    for detector, (label, colour) in _DETECTORS.items():
        part = found.sel(detector=detector)
        precision, recall, _ = (
            each[:: 1 + len(each) // 1_000]
            for each in precision_recall_curve(part.is_wrong, part.score)
        )
        label += f", AUC {_auc(found, detector):.3f}"
        detection.plot(recall, precision, color=COLOURS[colour], label=label)
        hits = (part.is_flagged * part.is_wrong).sum()
        point = hits / part.is_wrong.sum(), hits / part.is_flagged.sum()
        flags = f"its flags, F1 {_f1(found, detector):.3f}"
        detection.plot(*point, "o", color=COLOURS[colour], label=flags)
    detection.set(
        xlabel="share of the wrong labels found", ylabel="share of the finds that are wrong"
    )
    true, estimated = (
        found[name].values[~np.eye(10, dtype=bool)] for name in ("confused", "found")
    )
    confusion.plot(true, estimated, ".", color=COLOURS["red"], label="a true and a given class")
    confusion.axline((0, 0), slope=1, color=COLOURS["grey"], linestyle=":", label="equal")
    confusion.set(xlabel="images that people confused so", ylabel="images that the kernel flags so")
    for axis in learnt, curve, detection, confusion:
        runs.legend(axis, 2)
    return runs.lettered(figure)


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    config, found, accuracy = result.config, result.dataset, _accuracy(result.dataset)
    exact = [n for n in config.sizes if n <= config.most_interpolated] or [min(config.sizes)]
    first, last, everything = min(exact), max(exact), max(config.sizes)

    def behind(fit: str, other: str, n: int) -> "xr.DataArray":
        return (accuracy.sel(fit=other) - accuracy.sel(fit=fit)).sel(n=n)

    def claim(*said: Any, n: Any, **more: Any) -> runs.Claim:  # noqa: ANN401
        what = "kernels on pretrained features, with intervals over the images alone"
        is_enough = last >= 20_000 and config.pixels >= 112
        return runs.claim(*said, enough=is_enough, covers=runs.covering(what, n=n), **more)

    rows = _in_blocks(found[["score", "is_flagged", "is_wrong"]], "labelled")  # type: ignore[arg-type]
    ratios = (found.error.mean("draw") / found.predicted).sel(fit=["ridge", "plain"]).dropna("n")
    uneven = claim(
        "Uneven leverage explains how far the equations overshoot the interpolant's leave-one-out",
        "ours",
        "that factor, over the mean square of diag K⁻¹ in units of its mean",
        found.overshoot / found.unevenness,
        expect.near(1, 0.03),
        n=config.decomposed,
    )
    return [
        claim(
            "Both interpolants fit every label",
            "ours",
            "least accuracy at a thousand of their training images",
            found.training.sel(fit=["plain", "spiky"]).min(),
            expect.above(1),
            n=exact,
        ),
        claim(
            "Spiky-smooth interpolation comes within a point of the best early stop",
            "Haas et al., on other data",
            "accuracy behind it",
            runs.mean(behind("spiky", "stopped", last)),
            expect.below(0.01),
            n=last,
        ),
        claim(
            "Plain interpolation is worse than spiky-smooth interpolation",
            "both papers, on other data",
            "accuracy behind it",
            runs.mean(behind("plain", "spiky", last)),
            expect.above(0),
            n=last,
        ),
        claim(
            "More images do not cure plain interpolation",
            "Lai et al., on other data",
            "its accuracy behind ridge at the largest n, less half of that at the smallest",
            runs.mean(behind("plain", "ridge", last) - behind("plain", "ridge", first) / 2),
            expect.above(0),
            n=[first, last],
        ),
        claim(
            "The spectrum predicts both learning curves",
            "Simon et al. (2023)",
            "largest relative error of the prediction",
            abs(ratios - 1).max() if ratios.size else None,
            expect.below(0.05),
            n=ratios.n,
            differs=(
                "The equations give every image the same leverage. So they predict too much for "
                "the interpolant, the more so as n nears the number of decomposed images."
            ),
            predicts=expect.below(1 - 1 / float(found.overshoot)),
            control=uneven,
        ),
        uneven,
        *(
            claim(
                f"The kernel's margin leads cleanlab in {name}",
                "ours",
                "lead",
                runs.jackknife(lambda own, of=of: of(own, "kernel") - of(own, "cleanlab"), rows),  # type: ignore[misc]
                expect.above(0),
                n=everything,
            )
            for name, of in (("the area under the ROC curve", _auc), ("the F1 of its flags", _f1))
        ),
        claim(
            "The share of wrong labels is found to five points",
            "ours",
            "flagged share less the true one",
            runs.mean((rows.is_flagged.sel(detector="kernel") - rows.is_wrong).mean("member")),
            expect.near(0, 0.05),
            n=everything,
        ),
    ]


if __name__ == "__main__":
    runs.main("beyond.pretrained")
