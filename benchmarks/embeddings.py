"""Wrong labels, the spike head and Nyström's solver on DINOv2's features of CIFAR-10.

`python -m benchmarks.embeddings` needs the extra "pretrained", and shares the cached embeddings of
`beyond.pretrained`.
"""

import resource
import time
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.preprocessing import normalize
from sklearn.svm import SVC

from benchmarks.labels import NOISES, header, row
from repro import data as sets
from repro import diagnostics, estimators
from repro.beyond._dinov2 import Dinov2
from repro.beyond.pretrained import _by_cleanlab

_PIXELS, _ROWS, _DRAWS = 112, 3_000, 4
_LARGE = {
    "ours": estimators.KernelClassifier(),
    "exact": estimators.KernelClassifier(solver="lanczos"),
    "svc": SVC(),
}


def _detected(X: np.ndarray, noisy: np.ndarray, clean: np.ndarray) -> list[float]:
    report, is_wrong = diagnostics.wrong_labels(X, noisy), noisy != clean
    ours = report.scores, report.suggested != noisy
    scores, flags = zip(ours, _by_cleanlab(X, noisy), strict=True)
    return [
        *(roc_auc_score(is_wrong, each) for each in scores),
        *(f1_score(is_wrong, each) for each in flags),
        report.rate - is_wrong.mean(),
    ]


def _accuracies(X: np.ndarray, y: np.ndarray, test: np.ndarray, truth: np.ndarray) -> list[float]:
    ours = estimators.KernelClassifier(), estimators.SpikyNetworkClassifier()
    linear = (LogisticRegression(C=c, max_iter=500).fit(normalize(X), y) for c in (0.3, 1, 3))
    best = max(each.score(normalize(test), truth) for each in linear)
    return [*(each.fit(X, y).score(test, truth) for each in ours), best]


def main(
    task: tyro.conf.Positional[Literal["detection", "accuracy", "ours", "exact", "svc"]],
    data: Path | None = None,
    labels: Path | None = None,
) -> None:
    """Print one table, or one contestant's fit to all 50,000 of people's labels.

    Args:
        task: "detection" and "accuracy" use four sets of 3,000 images. The others fit them all.
        data: The CIFAR-10 archive or its unpacked folder.
        labels: The file of CIFAR-10N.
    """
    cifar, model = sets.load_cifar10(data), Dinov2.load(None)
    people, clean = sets.load_cifar10n(labels, cifar).worst, cifar.train_labels
    X, test = model(cifar.train_images, _PIXELS), model(cifar.test_images, _PIXELS)
    draws = np.arange(_DRAWS * _ROWS).reshape(_DRAWS, _ROWS)
    if task == "detection":
        header("wrong labels", "AUC", "cleanlab's", "F1", "cleanlab's", "error of `rate`")
        rng = np.random.default_rng(0)
        made = {name: sets.corrupt_labels(rng, clean, noise, 10) for name, noise in NOISES.items()}
        for name, noisy in ({"people's, 40%": people} | made).items():
            row(name, [_detected(X[own], noisy[own], clean[own]) for own in draws])
    elif task == "accuracy":
        header("labels", "`KernelClassifier`", "`SpikyNetworkClassifier`", "logistic regression")
        row(
            "people's", [_accuracies(X[own], people[own], test, cifar.test_labels) for own in draws]
        )
    else:
        start = time.perf_counter()
        fitted = _LARGE[task].fit(X, people)
        seconds, accuracy = time.perf_counter() - start, fitted.score(test, cifar.test_labels)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1_024 / 1e9
        print(f"| {task} | {seconds:.0f} s | {peak:.1f} GB | {accuracy:.4f} |")


if __name__ == "__main__":
    tyro.cli(main)
