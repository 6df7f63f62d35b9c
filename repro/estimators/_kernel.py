"""Kernel flow, ridge regression and interpolation."""

import warnings
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch

from repro import regression
from repro._core import checks
from repro._core.types import Floats
from repro._core.warn import warn
from repro.errors import RepeatedInputWarning
from repro.estimators._base import (
    KernelEstimator,
    RandomState,
    hold_out,
    new_rows,
    require_rows_to_choose,
)
from repro.estimators._copies import originals
from repro.kernels import Kernel, ReluNTK

DEFAULT_KERNEL = ReluNTK()
_GCV_UP_TO = 5_000  # rows; its eigendecomposition then takes some ten seconds


class PathEstimator(KernelEstimator):
    """An estimator with one parameter that it can choose along the regularisation path."""

    solver: str
    validation_fraction: float
    random_state: RandomState

    def _choose(
        self, name: str, X: Floats, y: Floats, candidates: ArrayLike | None = None,
        weight: float = 1.0,
    ) -> tuple[Bunch, float, regression.Fit | None]:  # fmt: skip
        """The path of parameter `name`, which is "t" or a ridge; its best value; perhaps its fit.

        Copies of rows are left out of the judging. They add weight, so the ridge grows with them.
        `weight` is that of the average row in the final fit.
        """
        method, split = getattr(self, name), None
        checks.choice(f"{name}, if not a number,", method, ("auto", "gcv", "validation"))
        require_rows_to_choose(name, len(X))
        if candidates is not None:
            candidates = checks.positive("candidates", candidates).flatten()
            checks.count("The number of candidates", len(candidates))
        rows = originals(X, y)
        if method == "validation" or (method == "auto" and len(rows) > _GCV_UP_TO):
            split = hold_out(len(rows), self.validation_fraction, self.random_state)
        parameter, factor = ("t", 1.0) if name == "t" else ("alpha", weight * len(X) / len(rows))
        given = None if candidates is None else candidates / factor
        path = regression._choose(
            parameter, self.kernel, X[rows], y[rows], given, split, self.solver
        )
        values = factor * path.values if candidates is None else candidates
        best, judged = float(values[path.best]), path.errors < np.inf
        if not judged.any():
            warn(
                f"Every candidate for {name} nearly interpolates, where GCV cannot judge, so the "
                f'mildest was taken. Add milder candidates, or use {name}="validation".',
                ConvergenceWarning,
            )
        elif path.is_cut_short:
            warn(
                f"The best {name}, {best:.3g}, is at the end of the candidates, and the error "
                "still falls steeply there. Try values beyond it.",
                ConvergenceWarning,
            )
        fit = path.fit if len(rows) == len(X) else None
        return Bunch(**{name: values, "error": path.errors, "judged": judged}), best, fit

    def _fit_at(
        self,
        name: str,
        method: Callable[..., regression.Fit],
        X: ArrayLike,
        y: ArrayLike,
        candidates: ArrayLike | None,
    ) -> float:
        self._data, value = self._training_data(X, y), getattr(self, name)
        if isinstance(value, str):
            self.path_, value, fit = self._choose(name, *self._data, candidates)
        else:
            self.path_, value, fit = None, checks.one_number(name, value), None
        with warnings.catch_warnings():
            if self.path_:  # a chosen fit stops short of the data, so replicates are no surprise
                warnings.simplefilter("ignore", RepeatedInputWarning)
            self.fit_ = fit or method(self.kernel, *self._data, value, solver=self.solver)
        return value

    def _predict_along(
        self,
        name: str,
        method: Callable[..., regression.Fit],
        X: ArrayLike,
        values: ArrayLike | None,
    ) -> Floats:
        rows = new_rows(self, X)
        if values is None:
            values = self.path_[name] if self.path_ else [getattr(self, f"{name}_")]
        return method(self.fit_._problem.kernel, *self._data, values, solver=self.solver)(rows)


class KernelFlowRegressor(PathEstimator):
    """Gradient flow stopped at time t: f = K(·,X) K⁻¹ (I − e^{−tK/n}) y.

    Args:
        kernel: Any kernel. Its fields can be searched, as `kernel__bandwidth`.
        t: A time, infinity included, or a way to choose one: "gcv" for generalised
            cross-validation, "validation" for held-out rows, or "auto": GCV up to 5,000 rows.
        candidates: The times to choose among. By default they are a wide geometric grid.
        validation_fraction: The share of rows that "validation" holds out.
        solver: As in `regression.ridge`.
        random_state: The seed of the held-out part.

    Attributes:
        t_: The time.
        fit_: The `regression.Fit`.
        path_: If t was chosen, `path_.t` and `path_.error` hold the candidates and their estimated
            mean squared errors. GCV cannot judge a time at which the fit nearly interpolates:
            there `path_.judged` is False and the error is infinite.

    Example:
        >>> KernelFlowRegressor(t=float("inf")).fit([[0], [1]], [1, 3]).predict([[1]]).round(9)
        array([3.])
    """

    def __init__(
        self,
        kernel: Kernel = DEFAULT_KERNEL,
        t: float | str = "auto",
        *,
        candidates: ArrayLike | None = None,
        validation_fraction: float = 0.2,
        solver: str = "auto",
        random_state: RandomState = 0,
    ) -> None:
        self.kernel, self.t, self.candidates, self.solver = kernel, t, candidates, solver
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.t_ = self._fit_at("t", regression.gradient_flow, X, y, self.candidates)
        return self

    def predict_path(self, X: ArrayLike, t: ArrayLike | None = None) -> Floats:
        """Predictions (times, rows, …) at the times t, by default `path_.t`, from one solve."""
        return self._predict_along("t", regression.gradient_flow, X, t)


class KernelRidgeRegressor(PathEstimator):
    """f = K(·,X) (K + alpha·I)⁻¹ y, as scikit-learn's `KernelRidge`.

    Args:
        kernel: Any kernel. Its fields can be searched, as `kernel__bandwidth`.
        alpha: The ridge, or "auto", "gcv" or "validation", as for the t of `KernelFlowRegressor`.
        candidates: The ridges to choose among. By default they are a wide geometric grid.
        validation_fraction: The share of rows that "validation" holds out.
        solver: As in `regression.ridge`.
        random_state: The seed of the held-out part.

    Attributes:
        alpha_: The ridge.
        fit_: The `regression.Fit`.
        path_: If alpha was chosen, `path_.alpha`, `path_.error` and `path_.judged` are as for the t
            of `KernelFlowRegressor`.

    Example:
        >>> KernelRidgeRegressor(alpha=1.0).fit([[0]], [4]).predict([[0]]).round(9)  # K(0, 0) = 3
        array([3.])
    """

    def __init__(
        self,
        kernel: Kernel = DEFAULT_KERNEL,
        alpha: float | str = "auto",
        *,
        candidates: ArrayLike | None = None,
        validation_fraction: float = 0.2,
        solver: str = "auto",
        random_state: RandomState = 0,
    ) -> None:
        self.kernel, self.alpha, self.candidates, self.solver = kernel, alpha, candidates, solver
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.alpha_ = self._fit_at("alpha", regression.ridge, X, y, self.candidates)
        return self

    def predict_path(self, X: ArrayLike, alpha: ArrayLike | None = None) -> Floats:
        """Predictions (ridges, rows, …) for each alpha, by default `path_.alpha`."""
        return self._predict_along("alpha", regression.ridge, X, alpha)


class MinNormRegressor(KernelEstimator):
    """f = K(·,X) K⁻¹ y: the interpolant of least RKHS norm, which overfits fully.

    Args:
        kernel: Any kernel. Its fields can be searched, as `kernel__bandwidth`.
        solver: As in `regression.interpolate`.

    Attributes:
        fit_: The `regression.Fit`.

    Example:
        >>> MinNormRegressor().fit([[0], [1]], [1, 3]).predict([[0], [1]]).round(9)
        array([1., 3.])
    """

    def __init__(self, kernel: Kernel = DEFAULT_KERNEL, *, solver: str = "auto") -> None:
        self.kernel, self.solver = kernel, solver

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.fit_ = regression.interpolate(
            self.kernel, *self._training_data(X, y), solver=self.solver
        )
        return self
