"""The spike head's defaults beside the best epoch, and its ranking of wrong labels beside peers'.

`python -m benchmarks.labels` needs cleanlab, which the extra "bench" has.
"""

import warnings

import numpy as np
import optax
import tyro
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict, train_test_split

from repro import data, estimators, networks, runs

_PAIRS = 0.7 * np.eye(10) + 0.3 * np.roll(np.eye(10), 1, axis=1)
NOISES = {"uniform, 33%": 0.37, "pairs, 30%": _PAIRS}


def row(name: str, draws: list[list[float]]) -> None:
    cells = (f"{mean:.3f} ± {error:.3f}" for mean, error in zip(*runs.mean(draws), strict=True))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|{' --- |' * len(names)}")


def _plain_outputs(model: object, X: np.ndarray, y: np.ndarray, test: np.ndarray) -> np.ndarray:
    """The test outputs, over the epochs, of the estimator's own network without its head."""
    sample = estimators._sample.Sample(model._standard_x(X), y, np.ones(len(X)), np.arange(len(X)))
    trainer = model._trainer(sample)
    return networks.train_sgd(
        trainer.spiked,
        sample.X,
        y,
        trainer.epochs,
        optax.sgd(trainer.rate, 0.9),
        seed=trainer.seed,
        batch_size=trainer.batch_size,
        probe=model._standard_x(test),
        variables=trainer.spiked.placed(trainer.start, sample.X, 0.0, sample.groups),
    ).probe


def _classified(X: np.ndarray, y: np.ndarray, seed: int) -> list[float]:
    X, test, y, truth = train_test_split(X, y, test_size=1 / 3, random_state=seed)
    count = y.max() + 1
    noisy = data.corrupt_labels(np.random.default_rng(seed), y, 0.37, count)
    model = estimators.SpikyNetworkClassifier(random_state=seed).fit(X, noisy)
    epochs = _plain_outputs(model, X, np.eye(count)[noisy] - 1 / count, test)
    top = X.max() if count == 10 else X.std(0)  # pixels share one unit
    linear = LogisticRegression(max_iter=2_000).fit((X - X.mean(0)) / top, noisy)
    scores = (epochs.argmax(2) == truth).mean(1)
    peer = linear.score((test - X.mean(0)) / top, truth)
    return [model.score(test, truth), scores.max(), scores[-1], peer]


def _regressed(X: np.ndarray, y: np.ndarray, seed: int) -> list[float]:
    X, test, y, truth = train_test_split(X, y, test_size=1 / 3, random_state=seed)
    model = estimators.SpikyNetworkRegressor(random_state=seed).fit(X, y)
    epochs = _plain_outputs(model, X, (y[:, None] - y.mean()) / y.std(), test)[..., 0]
    scores = 1 - ((y.mean() + y.std() * epochs - truth) ** 2).mean(1) / truth.var()
    peer = estimators.KernelRidgeRegressor().fit(X, y).score(test, truth)
    return [model.score(test, truth), scores.max(), scores[-1], peer]


def _ranked(noise: float | np.ndarray, seed: int) -> list[float]:
    from cleanlab.rank import get_label_quality_scores

    X, y = datasets.load_digits(return_X_y=True)
    noisy, X = data.corrupt_labels(np.random.default_rng(seed), y, noise, 10), X / 16
    ours = estimators.SpikyNetworkClassifier(random_state=seed).fit(X, noisy).label_scores_
    linear = LogisticRegression(max_iter=500)
    quality = get_label_quality_scores(
        noisy, cross_val_predict(linear, X, noisy, method="predict_proba")
    )
    logits = networks.train_sgd(
        networks.StandardMLP(10),
        X,
        noisy,
        range(41),
        optax.sgd(0.03, 0.9),
        seed=seed,
        batch_size=100,
        loss="cross_entropy",
        probe=X,
    ).probe[1:]
    is_label = noisy[:, None] == np.arange(10)
    margins = (logits * is_label).sum(2) - np.where(is_label, -np.inf, logits).max(2)
    return [roc_auc_score(noisy != y, scores) for scores in (ours, -quality, -margins.mean(0))]


def main(draws: int = 4) -> None:
    warnings.simplefilter("ignore")
    header("data", "spike head", "best epoch", "last epoch", "peer")
    for name, measure, sample in (
        ("digits", _classified, datasets.load_digits(return_X_y=True)),
        ("breast cancer", _classified, datasets.load_breast_cancer(return_X_y=True)),
        ("diabetes", _regressed, datasets.load_diabetes(return_X_y=True)),
        ("concrete", _regressed, data.load_uci("concrete")),
        ("Friedman 1", _regressed, datasets.make_friedman1(900, noise=2, random_state=0)),
    ):
        row(name, [measure(*sample, seed) for seed in range(draws)])
    header("wrong labels", "`label_scores_`", "cleanlab", "area under the margin")
    for name, noise in NOISES.items():
        row(name, [_ranked(noise, seed) for seed in range(draws)])


if __name__ == "__main__":
    tyro.cli(main)
