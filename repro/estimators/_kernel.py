"""Kernel flow, ridge regression and interpolation."""

import warnings
from collections.abc import Callable
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from repro import regression
from repro._core import checks
from repro._core.types import Floats
from repro.errors import RepeatedInputWarning
from repro.estimators._base import RandomState, new_rows
from repro.estimators._kernel_base import DEFAULT_KERNEL, KernelEstimator, PathEstimator, Tune
from repro.kernels import Kernel


class _Regularised(PathEstimator):
    _name: ClassVar[str]
    _method: ClassVar[Callable[..., regression.Fit]]
    _weights: Floats | None = None
    candidates: ArrayLike | None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows. A `sample_weight` of 2 counts as the row given twice."""
        name, value = self._name, getattr(self, self._name)
        sample = self._prepare(X, y, sample_weight, ridge=value if name == "alpha" else "auto")
        self._data, self._weights = sample[:2], sample.weights
        if isinstance(value, str):
            self.path_, value, fit = self._choose(name, sample, self.candidates)
        else:
            self.path_, value, fit = None, checks.one_number(name, value), None
        with warnings.catch_warnings():
            if self.path_:  # a chosen fit stops short of the data, so replicates are no surprise
                warnings.simplefilter("ignore", RepeatedInputWarning)
            self.fit_ = fit or self._solved(self.kernel_, value)
        setattr(self, f"{name}_", value)
        return self

    def _solved(self, kernel: Kernel, values: ArrayLike) -> regression.Fit:
        return type(self)._method(
            kernel, *self._data, values, solver=self.solver, weights=self._weights
        )

    def _refitted(self, X: Floats, y: Floats) -> regression.Fit:
        value = getattr(self, f"{self._name}_")
        return type(self)._method(self.fit_._problem.kernel, X, y, value, solver="dense")

    def _predict_along(self, X: ArrayLike, values: ArrayLike | None) -> Floats:
        rows = new_rows(self, X)
        if values is None:
            values = self.path_[self._name] if self.path_ else [getattr(self, f"{self._name}_")]
        return self._in_units_of_y(self._solved(self.fit_._problem.kernel, values)(rows))


class KernelFlowRegressor(_Regularised):
    """Gradient flow stopped at time t: f = K(·,X) K⁻¹ (I − e^{−tK/n}) y.

    Args:
        kernel: Any kernel. Its fields can be searched, as `kernel__bandwidth`.
        t: A time, infinity included, or a way to choose one: "gcv" for generalised
            cross-validation, "validation" for held-out rows, or "auto": GCV up to 5,000 rows.
        candidates: The times to choose among. By default they are a wide geometric grid.
        validation_fraction: The share of rows that "validation" holds out.
        solver: As in `regression.ridge`.
        random_state: The seed of the held-out part.
        normalize_y: Centre and scale y for the fit. Predictions are in the units of y.
        tune: "bandwidth" or "per_feature" chooses one bandwidth, or one for each feature, by the
            marginal likelihood. A kernel without a bandwidth has its inputs rescaled.

    Attributes:
        t_: The time.
        kernel_: The kernel, after any tuning.
        fit_: The `regression.Fit`, to (y − y_mean_)/y_std_.
        path_: If t was chosen, `path_.t` and `path_.error` hold the candidates and their estimated
            mean squared errors. GCV cannot judge a time at which the fit nearly interpolates:
            there `path_.judged` is False and the error is infinite.

    Example:
        >>> KernelFlowRegressor(t=float("inf")).fit([[0], [1]], [1, 3]).predict([[1]]).round(9)
        array([3.])
    """

    _name, _method = "t", regression.gradient_flow

    def __init__(
        self,
        kernel: Kernel = DEFAULT_KERNEL,
        t: float | str = "auto",
        *,
        candidates: ArrayLike | None = None,
        validation_fraction: float = 0.2,
        solver: str = "auto",
        random_state: RandomState = 0,
        normalize_y: bool = False,
        tune: Tune = None,
    ) -> None:
        self.kernel, self.t, self.candidates, self.solver = kernel, t, candidates, solver
        self.validation_fraction, self.random_state = validation_fraction, random_state
        self.normalize_y, self.tune = normalize_y, tune

    def predict_path(self, X: ArrayLike, t: ArrayLike | None = None) -> Floats:
        """Predictions (times, rows, …) at the times t, by default `path_.t`, from one solve."""
        return self._predict_along(X, t)


class KernelRidgeRegressor(_Regularised):
    """f = K(·,X) (K + alpha·I)⁻¹ y, as scikit-learn's `KernelRidge`.

    Args:
        kernel: Any kernel. Its fields can be searched, as `kernel__bandwidth`.
        alpha: The ridge, or "auto", "gcv" or "validation", as for the t of `KernelFlowRegressor`.
        candidates: The ridges to choose among. By default they are a wide geometric grid.
        validation_fraction: The share of rows that "validation" holds out.
        solver: As in `regression.ridge`.
        random_state: The seed of the held-out part.
        normalize_y: Centre and scale y for the fit. Predictions are in the units of y.
        tune: "bandwidth" or "per_feature" chooses one bandwidth, or one for each feature, by the
            marginal likelihood. A kernel without a bandwidth has its inputs rescaled.

    Attributes:
        alpha_: The ridge.
        kernel_: The kernel, after any tuning.
        fit_: The `regression.Fit`, to (y − y_mean_)/y_std_.
        path_: If alpha was chosen, `path_.alpha`, `path_.error` and `path_.judged` are as for the t
            of `KernelFlowRegressor`.

    Example:
        >>> KernelRidgeRegressor(alpha=1.0).fit([[0]], [4]).predict([[0]]).round(9)  # K(0, 0) = 3
        array([3.])
    """

    _name, _method = "alpha", regression.ridge
    alpha_: float

    def __init__(
        self,
        kernel: Kernel = DEFAULT_KERNEL,
        alpha: float | str = "auto",
        *,
        candidates: ArrayLike | None = None,
        validation_fraction: float = 0.2,
        solver: str = "auto",
        random_state: RandomState = 0,
        normalize_y: bool = False,
        tune: Tune = None,
    ) -> None:
        self.kernel, self.alpha, self.candidates, self.solver = kernel, alpha, candidates, solver
        self.validation_fraction, self.random_state = validation_fraction, random_state
        self.normalize_y, self.tune = normalize_y, tune

    def predict_path(self, X: ArrayLike, alpha: ArrayLike | None = None) -> Floats:
        """Predictions (ridges, rows, …) for each alpha, by default `path_.alpha`."""
        return self._predict_along(X, alpha)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:  # type: ignore[override]
        """The predictions, and with `return_std` their standard deviations.

        These are of the Gaussian process with this kernel and the noise variance alpha, as in
        scikit-learn's `GaussianProcessRegressor`. They leave out the noise of a new target.
        """
        mean = super().predict(X)
        if not return_std:
            return mean
        variance = regression._posterior_variance(self.fit_, self.alpha_, new_rows(self, X))
        return mean, np.multiply.outer(np.sqrt(variance), self.y_std_ * np.ones(mean.shape[1:]))


class MinNormRegressor(KernelEstimator):
    """f = K(·,X) K⁻¹ y: the interpolant of least RKHS norm, which overfits fully.

    Args:
        kernel: Any kernel. Its fields can be searched, as `kernel__bandwidth`.
        solver: As in `regression.interpolate`.
        normalize_y: Centre and scale y for the fit. Predictions are in the units of y.
        tune: "bandwidth" or "per_feature" chooses one bandwidth, or one for each feature, by the
            marginal likelihood. A kernel without a bandwidth has its inputs rescaled.

    Attributes:
        kernel_: The kernel, after any tuning.
        fit_: The `regression.Fit`, to (y − y_mean_)/y_std_.

    Example:
        >>> MinNormRegressor().fit([[0], [1]], [1, 3]).predict([[0], [1]]).round(9)
        array([1., 3.])
    """

    def __init__(
        self,
        kernel: Kernel = DEFAULT_KERNEL,
        *,
        solver: str = "auto",
        normalize_y: bool = False,
        tune: Tune = None,
    ) -> None:
        self.kernel, self.solver, self.normalize_y, self.tune = kernel, solver, normalize_y, tune

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to the rows. Weights matter only where they are 0, and among rows with equal x."""
        x, targets, weights = self._prepare(X, y, sample_weight, ridge=0.0)
        self.fit_ = regression.interpolate(
            self.kernel_, x, targets, solver=self.solver, weights=weights
        )
        return self
