"""Kernel flow, ridge regression and interpolation."""

import logging
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from repro import regression
from repro._core import checks
from repro._core.types import Floats
from repro._core.warn import warn, withheld
from repro.errors import InputError, RepeatedInputWarning
from repro.estimators import _precomputed
from repro.estimators._base import RandomState, require_rows_to_choose, seed_of
from repro.estimators._copies import originals, units
from repro.estimators._kernel_base import (
    DEFAULT_KERNEL,
    GivenKernel,
    KernelEstimator,
    PathEstimator,
    Tune,
)
from repro.estimators._sample import Sample
from repro.estimators._units import NormalizeX
from repro.kernels import Kernel

NYSTROEM = "nystroem"
_APPROXIMATE_ABOVE = 20_000  # distinct rows


class _Regularised(PathEstimator):
    _are_classes: ClassVar[bool] = False
    _name: ClassVar[str]
    _method: ClassVar[Callable[..., regression.Fit]]
    _weights: Floats | None = None
    _held_out: tuple[Sample, Floats] | None  # some rows, and Nyström's outputs there
    candidates: ArrayLike | None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows. A weight of 2 is the row given twice. A group is held out whole."""
        name, value = self._name, getattr(self, self._name)
        sample = self._prepare(
            X, y, sample_weight, groups, ridge=value if name == "alpha" else "auto"
        )
        self._data, self._weights, self._held_out = sample[:2], sample.weights, None
        if isinstance(value, str):
            # A chosen fit stops short of the data, so replicates are no surprise.
            with regression._computing_once(sample.X), withheld(RepeatedInputWarning):
                self.path_, value, fit = self._choose(name, rows := units(sample), self.candidates)
                self.fit_ = fit or self._solved(self.kernel_, value)
        else:
            self.path_, value, rows = None, checks.one_number(name, value), None
            self.fit_ = self._at_one_value(sample, value)
        setattr(self, f"{name}_", value)
        self._calibrate(sample, rows)
        return self

    def _at_one_value(self, sample: Sample, value: float) -> regression.Fit:
        if self.solver != NYSTROEM:
            return self._solved(self.kernel_, value)
        if value in (0, np.inf):
            raise InputError(
                f'solver="{NYSTROEM}" needs a positive and finite {self._name}, since an '
                'interpolant needs every row. Use solver="auto".'
            )
        require_rows_to_choose("The number of centres", rows := units(sample))
        return self._approximated(self._name, rows, [value], None).fit

    def _approximated(
        self, name: str, rows: Sample, candidates: ArrayLike | None, held: np.ndarray | None
    ) -> Any:  # noqa: ANN401
        is_asked, is_gcv = self.solver == NYSTROEM, getattr(self, name) == "gcv"
        if is_asked and is_gcv:
            raise InputError(f'solver="{NYSTROEM}" holds rows out. Use {name}="auto".')
        is_large = len(self._data[0]) > _APPROXIMATE_ABOVE and rows.X[0].size > 1
        if not (is_asked or (self.solver == "auto" and is_large and not is_gcv)):
            return None
        found = regression._approximated(
            name,
            self.kernel_,
            *rows,  # type: ignore[arg-type]
            candidates=candidates,
            held=held,
            are_classes=self._are_classes,
            seed=seed_of(self.random_state),
        )
        if not (found.has_settled or is_asked):
            logging.getLogger("repro").info("Nyström's fit has not settled, so we solve exactly.")
            return None
        if not found.has_settled:
            warn(
                f"The held-out error still falls at {len(found.features.centres):,} centres, so "
                'the exact fit is better. solver="auto" would take it.',
                ConvergenceWarning,
            )
        if self._are_classes:  # their probabilities are calibrated there
            self._held_out = rows.at(found.held), found.outputs
        return found.path

    def _calibrate(self, sample: Sample, rows: Sample | None) -> None:
        """Fit what the uncertainty of the predictions needs, if the estimator gives one."""

    def _solved(self, kernel: Kernel, values: ArrayLike) -> regression.Fit:
        return type(self)._method(
            kernel, *self._data, values, solver=self.solver, weights=self._weights
        )

    def _refitted(self, X: Floats, y: Floats) -> regression.Fit:
        value = getattr(self, f"{self._name}_")
        return type(self)._method(self.fit_.kernel, X, y, value, solver="dense")

    def _predict_along(self, X: ArrayLike, values: ArrayLike | None) -> Floats:
        rows = self._new_rows(X)
        if values is None:
            values = self.path_[self._name] if self.path_ else [getattr(self, f"{self._name}_")]
        fit = (
            regression._on_same_centres(self.fit_, self._name, values)
            if self.fit_.solver == NYSTROEM
            else self._solved(self.fit_.kernel, values)
        )
        return self._in_units_of_y(self._predicted(fit, rows))


class KernelFlowRegressor(_Regularised):
    """Gradient flow stopped at time t: f = K(·,X) K⁻¹ (I − e^{−tK/n}) y.

    Args:
        kernel: Any kernel. Its fields can be searched, as `kernel__bandwidth`. With "precomputed",
            X is K(x, x) in `fit`, and K(new, x) afterwards.
        t: A time, infinity included, or a way to choose one: "auto" for cross-validation,
            "validation" for one held-out part, or "gcv" for generalised cross-validation.
        candidates: The times to choose among. By default they are a wide geometric grid.
        validation_fraction: The share of rows that "validation" holds out.
        solver: As in `regression.ridge`, or "nystroem", which approximates the fit in linear time.
            "auto" tries that first above 20,000 rows, if it is to choose by held-out rows.
        random_state: The seed of the held-out rows.
        normalize_x: Scale the columns of X. "auto" does unless you gave a bandwidth.
        normalize_y: Centre and scale y for the fit. Predictions are in the units of y.
        tune: "bandwidth" or "per_feature" chooses one bandwidth, or one for each feature, by the
            marginal likelihood. A kernel without a bandwidth has its inputs rescaled.

    Attributes:
        t_: The time.
        kernel_: The kernel, with the bandwidths that were used.
        fit_: The `regression.Fit`, from (X − x_mean_)/x_std_ to (y − y_mean_)/y_std_.
        path_: If t was chosen, `path_.t` and `path_.error` hold the candidates and their estimated
            mean squared errors. "gcv" cannot judge a time at which the fit nearly interpolates:
            there `path_.judged` is False and the error is infinite.

    Example:
        >>> from repro.estimators import KernelFlowRegressor
        >>> KernelFlowRegressor(t=float("inf")).fit([[0], [1]], [1, 3]).predict([[1]]).round(9)
        array([3.])
    """

    _name, _method = "t", regression.gradient_flow
    t_: float

    def __init__(
        self,
        kernel: GivenKernel = DEFAULT_KERNEL,
        t: float | str = "auto",
        *,
        candidates: ArrayLike | None = None,
        validation_fraction: float = 0.2,
        solver: str = "auto",
        random_state: RandomState = 0,
        normalize_x: NormalizeX = "auto",
        normalize_y: bool = True,
        tune: Tune = None,
    ) -> None:
        self.kernel, self.t, self.candidates, self.solver = kernel, t, candidates, solver
        self.validation_fraction, self.random_state = validation_fraction, random_state
        self.normalize_x, self.normalize_y, self.tune = normalize_x, normalize_y, tune

    def predict_path(self, X: ArrayLike, t: ArrayLike | None = None) -> Floats:
        """Predictions (times, rows, …) at the times t, by default `path_.t`, from one solve."""
        return self._predict_along(X, t)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:  # type: ignore[override]
        """The predictions, and with `return_std` their standard deviations over random starts.

        These are of wide networks with this NTK that are trained on the scaled y, as in
        `regression.flow_variance`.
        """
        mean = super().predict(X)
        if not return_std:
            return mean
        _precomputed.refuse(self.kernel, "return_std")
        variance = regression.flow_variance(self.fit_, self.t_, self._new_rows(X))
        return mean, np.multiply.outer(np.sqrt(variance), self.y_std_ * np.ones(mean.shape[1:]))


class KernelRidgeRegressor(_Regularised):
    """f = K(·,X) (K + alpha·I)⁻¹ y, as scikit-learn's `KernelRidge`.

    Args:
        kernel: Any kernel. Its fields can be searched, as `kernel__bandwidth`. With "precomputed",
            X is K(x, x) in `fit`, and K(new, x) afterwards.
        alpha: The ridge, or "auto", "gcv" or "validation", as for the t of `KernelFlowRegressor`.
            Up to about 1,500 rows, "auto" leaves out each row or group in turn.
        candidates: The ridges to choose among. By default they are a wide geometric grid.
        validation_fraction: The share of rows that "validation" holds out.
        solver: As in `regression.ridge`, or "nystroem", which approximates the fit in linear time.
            "auto" tries that first above 20,000 rows, if it is to choose by held-out rows.
        random_state: The seed of the held-out rows.
        normalize_x: Scale the columns of X. "auto" does unless you gave a bandwidth.
        normalize_y: Centre and scale y for the fit. Predictions are in the units of y.
        tune: "bandwidth" or "per_feature" chooses one bandwidth, or one for each feature, by the
            marginal likelihood. A kernel without a bandwidth has its inputs rescaled.

    Attributes:
        alpha_: The ridge.
        amplitude_: The factor yᵀ(K + alpha·I)⁻¹y/n, under which the kernel suits the targets best.
        noise_variance_: The variance of a target about its mean, in the units of y. It is
            amplitude_·alpha_·y_std_², for a row of the mean weight.
        kernel_: The kernel, with the bandwidths that were used.
        fit_: The `regression.Fit`, from (X − x_mean_)/x_std_ to (y − y_mean_)/y_std_.
        path_: If alpha was chosen, `path_.alpha`, `path_.error` and `path_.judged` are as for the t
            of `KernelFlowRegressor`.

    Example:
        >>> from repro.estimators import KernelRidgeRegressor
        >>> model = KernelRidgeRegressor(alpha=1.0, normalize_y=False).fit([[0]], [4])
        >>> model.predict([[0]]).round(9)  # K(0, 0) = 3
        array([3.])
    """

    _name, _method = "alpha", regression.ridge
    alpha_: float
    amplitude_: Floats | float = 1.0  # for models that were stored without it

    def __init__(
        self,
        kernel: GivenKernel = DEFAULT_KERNEL,
        alpha: float | str = "auto",
        *,
        candidates: ArrayLike | None = None,
        validation_fraction: float = 0.2,
        solver: str = "auto",
        random_state: RandomState = 0,
        normalize_x: NormalizeX = "auto",
        normalize_y: bool = True,
        tune: Tune = None,
    ) -> None:
        self.kernel, self.alpha, self.candidates, self.solver = kernel, alpha, candidates, solver
        self.validation_fraction, self.random_state = validation_fraction, random_state
        self.normalize_x, self.normalize_y, self.tune = normalize_x, normalize_y, tune

    def _calibrate(self, sample: Sample, rows: Sample | None) -> None:
        measurements = len(originals(rows or units(sample)).X)
        means, y = sample.site_means(), sample.y.reshape(len(sample.y), -1)
        coefficients = self.fit_.coefficients.reshape(means.shape)
        if self.fit_.solver == NYSTROEM:  # those of all rows, under the approximate kernel
            residuals = means - self.fit_(self.fit_.points).reshape(means.shape)
            coefficients = np.bincount(sample.sites(), sample.weights)[:, None] * residuals
            coefficients /= self.alpha_
        square = (means * coefficients).sum(0)
        if self.alpha_ > 0:  # the fit has merged rows with equal x, and their scatter counts too
            square += sample.weights @ (y - means[sample.sites()]) ** 2 / self.alpha_
        self.amplitude_ = (square.clip(0) / measurements).reshape(sample.y.shape[1:])[()]
        ridge = self.alpha_ * measurements / sample.weights.sum()
        self.noise_variance_ = self.amplitude_ * ridge * np.square(self.y_std_)

    def predict_path(self, X: ArrayLike, alpha: ArrayLike | None = None) -> Floats:
        """Predictions (ridges, rows, …) for each alpha, by default `path_.alpha`."""
        return self._predict_along(X, alpha)

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:  # type: ignore[override]
        """The predictions, and with `return_std` their standard deviations.

        These are of the Gaussian process with the kernel amplitude_·K. They leave out the noise
        of a new target, whose variance is `noise_variance_`.
        """
        mean = super().predict(X)
        if not return_std:
            return mean
        _precomputed.refuse(self.kernel, "return_std")
        variance = regression.variance(self.fit_, self.alpha_, self._new_rows(X))
        unit = np.sqrt(self.amplitude_) * self.y_std_ * np.ones(mean.shape[1:])
        return mean, np.multiply.outer(np.sqrt(variance), unit)


class MinNormRegressor(KernelEstimator):
    """f = K(·,X) K⁻¹ y: the interpolant of least RKHS norm, which overfits fully.

    Args:
        kernel: Any kernel. Its fields can be searched, as `kernel__bandwidth`. With "precomputed",
            X is K(x, x) in `fit`, and K(new, x) afterwards.
        solver: As in `regression.interpolate`.
        normalize_x: Scale the columns of X. "auto" does unless you gave a bandwidth.
        normalize_y: Centre and scale y for the fit. Predictions are in the units of y.
        tune: "bandwidth" or "per_feature" chooses one bandwidth, or one for each feature, by the
            marginal likelihood. A kernel without a bandwidth has its inputs rescaled.

    Attributes:
        kernel_: The kernel, with the bandwidths that were used.
        fit_: The `regression.Fit`, from (X − x_mean_)/x_std_ to (y − y_mean_)/y_std_.

    Example:
        >>> from repro.estimators import MinNormRegressor
        >>> MinNormRegressor().fit([[0], [1]], [1, 3]).predict([[0], [1]]).round(9)
        array([1., 3.])
    """

    def __init__(
        self,
        kernel: GivenKernel = DEFAULT_KERNEL,
        *,
        solver: str = "auto",
        normalize_x: NormalizeX = "auto",
        normalize_y: bool = True,
        tune: Tune = None,
    ) -> None:
        self.kernel, self.solver, self.tune = kernel, solver, tune
        self.normalize_x, self.normalize_y = normalize_x, normalize_y

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows. Weights matter only where they are 0, and among rows with equal x."""
        x, targets, weights, _ = self._prepare(X, y, sample_weight, groups, ridge=0.0)
        self.fit_ = regression.interpolate(
            self.kernel_, x, targets, solver=self.solver, weights=weights
        )
        return self
