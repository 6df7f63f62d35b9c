"""Kernel flow, ridge regression and interpolation."""

from collections.abc import Callable
from typing import Self

from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from repro import regression
from repro._core import checks
from repro._core.types import Floats
from repro.estimators._base import (
    KernelEstimator,
    RandomState,
    hold_out,
    new_rows,
    require_rows_to_choose,
)
from repro.kernels import Kernel, ReluNTK

DEFAULT_KERNEL = ReluNTK()
_GCV_UP_TO = 5_000  # rows; its eigendecomposition then takes some ten seconds


class PathEstimator(KernelEstimator):
    """An estimator with one parameter that it can choose along the regularisation path."""

    solver: str
    validation_fraction: float
    random_state: RandomState

    def _choose(
        self, name: str, X: Floats, y: Floats, candidates: ArrayLike | None = None
    ) -> tuple[Bunch, regression.Fit]:
        """The path of parameter `name`, which is "t" or a ridge, and the fit at its best value."""
        method, split = getattr(self, name), None
        checks.choice(f"{name}, if not a number,", method, ("auto", "gcv", "validation"))
        require_rows_to_choose(name, len(X))
        if candidates is not None:
            candidates = checks.positive("candidates", candidates).ravel()
            checks.count("The number of candidates", len(candidates))
        if method == "validation" or (method == "auto" and len(X) > _GCV_UP_TO):
            split = hold_out(len(X), self.validation_fraction, self.random_state)
        parameter = "t" if name == "t" else "alpha"
        path = regression._choose(parameter, self.kernel, X, y, candidates, split, self.solver)
        return Bunch(**{name: path.values, "error": path.errors}), path.fit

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
            self.path_, self.fit_ = self._choose(name, *self._data, candidates)
            return float(self.path_[name][self.path_.error.argmin()])
        value = checks.one_number(name, value)
        self.path_, self.fit_ = None, method(self.kernel, *self._data, value, solver=self.solver)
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
        return method(self.kernel, *self._data, values, solver=self.solver)(rows)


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
            mean squared errors.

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
        path_: If alpha was chosen, `path_.alpha` and `path_.error` hold the candidates and their
            estimated mean squared errors.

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
