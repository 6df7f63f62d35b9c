"""Classification by kernel flow on one-hot labels, as in Figure 3 of Lai et al."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from repro import regression
from repro._core import folds
from repro._core.types import Floats
from repro._core.warn import withheld
from repro.errors import AccuracyWarning, RepeatedInputWarning
from repro.estimators import _precomputed
from repro.estimators._base import RandomState, classification_data, decisions, seed_of
from repro.estimators._calibration import Calibration, logits_of_shares
from repro.estimators._copies import units
from repro.estimators._kernel import KernelFlowRegressor
from repro.estimators._kernel_base import DEFAULT_KERNEL, GivenKernel, Tune, WithKernel
from repro.estimators._sample import Sample
from repro.estimators._units import NormalizeX

_LEAST_ROWS, _ENOUGH_HELD_OUT = 5, 500


class KernelClassifier(ClassifierMixin, WithKernel):
    """`KernelFlowRegressor` on one-hot labels, stopped early or interpolating.

    Args:
        kernel: Any kernel. Its fields can be searched, as `kernel__bandwidth`. With "precomputed",
            X is K(x, x) in `fit`, and K(new, x) afterwards.
        t: As in `KernelFlowRegressor`. Infinity fits every label. "auto" does that too if the
            kernel is `SpikySmooth`, whose spikes then take the place of the early stop.
        solver: As in `regression.ridge`.
        random_state: The seed of the held-out rows.
        normalize_x: Scale the columns of X. "auto" does unless you gave a bandwidth.
        tune: As in `KernelFlowRegressor`.

    Attributes:
        t_: The time.
        path_: If t was chosen, the candidates and their squared errors, as for the regressor.
        kernel_: The kernel, with the bandwidths that were used.
        fit_: The `regression.Fit`, from (X − x_mean_)/x_std_ to the one-hot labels less `prior_`.
        prior_: The share of each class.

    Example:
        >>> model = KernelClassifier(t=float("inf")).fit([[0], [1], [2]], ["a", "b", "a"])
        >>> model.predict([[0], [1], [2]]).tolist()
        ['a', 'b', 'a']
    """

    def __init__(
        self,
        kernel: GivenKernel = DEFAULT_KERNEL,
        t: float | str = "auto",
        *,
        solver: str = "auto",
        random_state: RandomState = 0,
        normalize_x: NormalizeX = "auto",
        tune: Tune = None,
    ) -> None:
        self.kernel, self.t, self.solver, self.random_state = kernel, t, solver, random_state
        self.normalize_x, self.tune = normalize_x, tune

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows. A weight of 2 is the row given twice. A group is held out whole."""
        images = self._takes_images()
        self.classes_, sample = classification_data(self, X, y, sample_weight, groups, images)
        self.prior_ = np.average(sample.y, axis=0, weights=sample.weights)
        if self.tune is not None:
            _precomputed.refuse(self.kernel, "tune")
        kernel = self.kernel_ if _precomputed.is_precomputed(self.kernel) else self.kernel
        flow = KernelFlowRegressor(
            kernel,
            np.inf if self.t == "auto" and kernel.signal_and_spikes() else self.t,
            solver=self.solver,
            random_state=self.random_state,
            normalize_x=False,
            normalize_y=False,
            tune=self.tune,
        )
        with regression._computing_once(sample.X):
            flow.fit(sample.X, sample.y - self.prior_, sample.weights, sample.groups)
            self.t_, self.path_, self.kernel_, self.fit_ = (
                flow.t_,
                flow.path_,
                flow.kernel_,
                flow.fit_,
            )
            self._calibration = self._calibrated(units(sample))
        return self

    def _calibrated(self, rows: Sample) -> Calibration:
        assert rows.groups is not None
        if len(rows.X) < _LEAST_ROWS or not rows.groups.any():
            return Calibration()
        masks, outputs = (
            folds.held_out(rows.groups, _ENOUGH_HELD_OUT, seed_of(self.random_state)),
            [],
        )
        for fold in masks:
            x, y, weights, _ = rows.at(~fold)
            with withheld(AccuracyWarning, RepeatedInputWarning):  # the fit to all rows gave these
                fit = regression.gradient_flow(
                    self.kernel_, x, y - self.prior_, self.t_, solver=self.solver, weights=weights
                )
            outputs.append(fit(rows.X[fold]) + self.prior_)
        held = np.concatenate([np.flatnonzero(fold) for fold in masks])
        logits = logits_of_shares(np.concatenate(outputs))
        return Calibration.of(logits, rows.y[held], rows.weights[held])

    def _outputs(self, X: ArrayLike) -> Floats:
        rows = self._new_rows(X)
        return self._predicted(self.fit_, rows) + self.prior_

    def predict(self, X: ArrayLike) -> np.ndarray:
        outputs = self._outputs(X)
        return self.classes_[outputs.argmax(1)]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each label, calibrated by cross-validation."""
        outputs = self._outputs(X)
        return self._calibration(logits_of_shares(outputs))

    def decision_function(self, X: ArrayLike) -> Floats:
        """The fitted one-hot labels (rows, classes); for two classes, the second less the first."""
        return decisions(self._outputs(X))

    def signal(self, X: ArrayLike) -> Floats:
        """The smooth part of `decision_function`, under a `SpikySmooth` kernel."""
        rows = self._new_rows(X)
        return decisions(self.fit_.signal(rows) + self.prior_)

    def spikes(self, X: ArrayLike) -> Floats:
        """The rest, which is 0 away from the training rows."""
        rows = self._new_rows(X)
        return decisions(self.fit_.spikes(rows))
