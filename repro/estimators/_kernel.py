"""Kernel flow, ridge regression and interpolation."""

from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from repro import _checks, regression
from repro._checks import Floats
from repro.estimators._base import KernelEstimator, hold_out, new_rows, require_rows_to_choose
from repro.kernels._base import Kernel
from repro.kernels._relu import ReluNTK
from repro.regression import _selection
from repro.regression._problem import Problem
from repro.regression._solve import Solver

DEFAULT_KERNEL = ReluNTK()
_GCV_UP_TO = 5_000  # rows; its eigendecomposition then takes some ten seconds


class PathEstimator(KernelEstimator):
    """An estimator with one parameter that it can choose along the regularisation path."""

    solver: Solver

    def _choose(
        self, name: str, X: Floats, y: Floats, candidates: Any = None
    ) -> tuple[Bunch, regression.Fit]:
        """The path of parameter `name`, which is "t" or a ridge, and the fit at its best value."""
        method, flow = getattr(self, name), name == "t"
        _checks.choice(f"{name}, if not a number,", method, ("auto", "gcv", "validation"))
        require_rows_to_choose(name, len(X))
        problem, strengths = Problem.of(self.kernel, X, y), None
        if candidates is not None:
            given = _checks.positive("candidates", candidates).ravel()
            _checks.count("The number of candidates", len(given))
            strengths = given / len(X) if flow else 1 / given
        if method == "gcv" or (method == "auto" and len(X) <= _GCV_UP_TO):
            path = _selection.by_gcv(problem, flow, strengths)
        else:
            x_kept, x_held, y_kept, y_held = hold_out(self, X, y)
            kept = Problem.of(self.kernel, x_kept, y_kept)
            path = _selection.by_validation(
                problem, kept, (x_held, y_held), flow, strengths, self.solver
            )
        values = path.strengths * len(X) if flow else 1 / path.strengths
        return Bunch(**{name: values, "error": path.errors}), path.fit

    def _fit_at(self, name: str, method: Any, X: ArrayLike, y: ArrayLike, candidates: Any) -> float:
        self._data, value = self._training_data(X, y), getattr(self, name)
        if isinstance(value, str):
            self.path_, self.fit_ = self._choose(name, *self._data, candidates)
            return float(self.path_[name][self.path_.error.argmin()])
        value = _checks.one_number(name, value)
        self.path_, self.fit_ = None, method(self.kernel, *self._data, value, solver=self.solver)
        return value

    def _predict_along(
        self, name: str, method: Any, X: ArrayLike, values: ArrayLike | None
    ) -> Floats:
        rows = new_rows(self, X)
        if values is None:
            values = self.path_[name] if self.path_ else [getattr(self, f"{name}_")]
        return method(self.kernel, *self._data, values, solver=self.solver)(rows)


class KernelFlowRegressor(PathEstimator):
    """Gradient flow stopped at time t: f = K(·,X) K⁻¹ (I − e^{−tK/n}) y.

    `t` is a time, infinity included, or a way to choose one among `candidates` (by default a
    wide geometric grid): "gcv" for generalised cross-validation, "validation" for a held-out
    `validation_fraction`, or "auto", which is GCV up to 5,000 rows.

    After `fit`, `t_` is the time and `fit_` the `regression.Fit`. If t was chosen, `path_.t`
    and `path_.error` hold the times tried and their estimated mean squared errors.
    """

    def __init__(
        self,
        kernel: Kernel = DEFAULT_KERNEL,
        t: float | str = "auto",
        *,
        candidates: ArrayLike | None = None,
        validation_fraction: float = 0.2,
        solver: Solver = "auto",
        random_state: Any = 0,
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

    `alpha` is a number or is chosen as `KernelFlowRegressor` chooses t, giving `alpha_`,
    `path_.alpha` and `path_.error`.
    """

    def __init__(
        self,
        kernel: Kernel = DEFAULT_KERNEL,
        alpha: float | str = "auto",
        *,
        candidates: ArrayLike | None = None,
        validation_fraction: float = 0.2,
        solver: Solver = "auto",
        random_state: Any = 0,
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
    """f = K(·,X) K⁻¹ y: the interpolant of least RKHS norm, which overfits fully."""

    def __init__(self, kernel: Kernel = DEFAULT_KERNEL, *, solver: Solver = "auto") -> None:
        self.kernel, self.solver = kernel, solver

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.fit_ = regression.interpolate(
            self.kernel, *self._training_data(X, y), solver=self.solver
        )
        return self
