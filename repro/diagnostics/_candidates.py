"""The fits among which `diagnose` advises, each with the Python that makes it."""

from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from repro import estimators, kernels
from repro._core.types import Floats

KernelName: TypeAlias = Literal["ntk", "laplace", "gaussian"]
PLAIN, SPIKY = "plain interpolation", "spiky-smooth interpolation"
RIDGE, STOPPED = "tuned kernel ridge", "early stopping"
LINEAR, GUESS = "a linear model", "guessing"
_RIDGES = 0.001, 0.01, 0.1, 1, 10, 100, 1_000, 10_000, 100_000


class Candidate(NamedTuple):
    """A kernel's `estimator` takes the table as `scaled`, which its `source` does by itself."""

    estimator: BaseEstimator
    imports: str
    source: str
    targets: str = "table.y"


class _OneHot(ClassifierMixin, BaseEstimator):
    """A regressor on one-hot labels, with no time spent on calibration."""

    def __init__(self, regressor: BaseEstimator) -> None:
        self.regressor = regressor

    def fit(self, X: Floats, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        self.classes_ = np.unique(y)
        one_hot = (y[:, None] == self.classes_).astype(float)
        self.prior_ = one_hot.mean(0)
        self.regressor_ = clone(self.regressor).fit(X, one_hot - self.prior_, groups=groups)
        return self

    def predict_proba(self, X: Floats) -> Floats:
        """Least squares estimates the probabilities, but may leave some below 0."""
        return self.regressor_.predict(X) + self.prior_

    def predict(self, X: Floats) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(1)]


def scaled(X: Floats) -> Floats:
    """Once for all rows, so that a fold treats a wild cell as the fit to the whole table will."""
    return estimators._Scaling.of(X, np.ones(len(X)))(X)


def kernel_of(name: KernelName, columns: int) -> tuple[kernels.Kernel, str]:
    """One that suits so many standardised columns, and its source."""
    if name == "ntk":
        return kernels.ReluNTK(), "kernels.ReluNTK()"
    if name == "laplace":
        return kernels.Laplace(width := round(columns**0.5, 2)), f"kernels.Laplace({width})"
    return kernels.Gaussian(float(columns)), f"kernels.Gaussian({columns}.0)"


def _ours(name: str, kernel: str, more: str = "") -> tuple[str, str]:
    imports = "from repro import estimators, kernels"
    return imports, f"estimators.{name}({kernel}, {more}normalize_x=True)"


def _linear(model: BaseEstimator, arguments: str) -> Candidate:
    name = type(model).__name__
    return Candidate(
        make_pipeline(StandardScaler(), model),
        f"from sklearn.linear_model import {name}\nfrom sklearn.pipeline import make_pipeline\n"
        "from sklearn.preprocessing import StandardScaler",
        f"make_pipeline(StandardScaler(), {name}({arguments}))",
    )


def for_numbers(name: KernelName, columns: int) -> dict[str, Candidate]:
    kernel, source = kernel_of(name, columns)
    kinds = {
        PLAIN: estimators.MinNormRegressor,
        SPIKY: estimators.SpikySmoothRegressor,
        RIDGE: estimators.KernelRidgeRegressor,
    }
    return {
        title: Candidate(kind(kernel, normalize_x=False), *_ours(kind.__name__, source))
        for title, kind in kinds.items()
    } | {
        LINEAR: _linear(RidgeCV(_RIDGES), str(_RIDGES)),
        GUESS: Candidate(
            DummyRegressor(), "from sklearn.dummy import DummyRegressor", "DummyRegressor()"
        ),
    }


def for_classes(name: KernelName, columns: int) -> dict[str, Candidate]:
    kernel, source = kernel_of(name, columns)
    units: dict = {"normalize_x": False, "normalize_y": False}
    return {
        PLAIN: Candidate(
            _OneHot(estimators.MinNormRegressor(kernel, **units)),
            *_ours("KernelClassifier", source, 'float("inf"), '),
        ),
        SPIKY: Candidate(
            _OneHot(estimators.SpikySmoothRegressor(kernel, normalize_x=False)),
            *_ours("SpikySmoothRegressor", source),
            "1.0 * (table.y[:, None] == sorted(set(table.y)))",
        ),
        STOPPED: Candidate(
            _OneHot(estimators.KernelFlowRegressor(kernel, **units)),
            *_ours("KernelClassifier", source),
        ),
        LINEAR: _linear(LogisticRegression(max_iter=1_000), "max_iter=1000"),
        GUESS: Candidate(
            DummyClassifier(), "from sklearn.dummy import DummyClassifier", "DummyClassifier()"
        ),
    }
