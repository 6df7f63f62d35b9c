"""Classification by kernel flow on one-hot labels, as in Figure 3 of Lai et al."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from repro import regression
from repro._core import folds
from repro._core.types import Floats
from repro._core.warn import withheld
from repro.errors import AccuracyWarning, InputError, RepeatedInputWarning
from repro.estimators import _precomputed
from repro.estimators._base import RandomState, decisions, labelled_rows, seed_of
from repro.estimators._calibration import Calibration, logits_of_shares
from repro.estimators._copies import units
from repro.estimators._kernel import KernelFlowRegressor
from repro.estimators._kernel_base import DEFAULT_KERNEL, GivenKernel, Tune, WithKernel
from repro.estimators._sample import Sample
from repro.estimators._suspects import _margins, left_out_outputs
from repro.estimators._units import NormalizeX

_LEAST_ROWS, _ENOUGH_HELD_OUT = 5, 500


class _FlowOnClasses(KernelFlowRegressor):
    _are_classes = True


class KernelClassifier(ClassifierMixin, WithKernel):
    """`KernelFlowRegressor` on one-hot labels, stopped early or interpolating.

    Args:
        kernel: Any kernel. Its fields can be searched, as `kernel__bandwidth`. With "precomputed",
            X is K(x, x) in `fit`, and K(new, x) afterwards.
        t: As in `KernelFlowRegressor`. Infinity fits every label. "auto" does that too if the
            kernel is `SpikySmooth`, whose spikes then take the place of the early stop.
        solver: As in `KernelFlowRegressor`.
        random_state: The seed of the held-out rows.
        normalize_x: Scale the columns of X. "auto" does unless you gave a bandwidth.
        tune: As in `KernelFlowRegressor`.

    Attributes:
        t_: The time.
        path_: If t was chosen, the candidates and their squared errors, as for the regressor.
        kernel_: The kernel, with the bandwidths that were used.
        fit_: The `regression.Fit`, from (X − x_mean_)/x_std_ to the one-hot labels less `prior_`.
        prior_: The share of each class.
        label_scores_: For each training row, the score of `diagnostics.wrong_labels`.

    Example:
        >>> from repro.estimators import KernelClassifier
        >>> model = KernelClassifier(t=float("inf")).fit([[0], [1], [2]], ["a", "b", "a"])
        >>> model.predict([[0], [1], [2]]).tolist()
        ['a', 'b', 'a']
    """

    _labelled: Sample | None = None  # the training rows in their order, in the units of the fit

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

    def _read(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> tuple[Sample, KernelFlowRegressor]:
        """The merged rows, and the regressor that is to fit them."""
        images = self._takes_images()
        self.classes_, given = labelled_rows(self, X, y, sample_weight, groups, images)
        sample = self._with_standard_x(given.merged())
        self._labelled = given._replace(X=self._standard_x(given.X))
        self.prior_ = np.average(sample.y, axis=0, weights=sample.weights)
        if self.tune is not None:
            _precomputed.refuse(self.kernel, "tune")
        kernel = self.kernel_ if _precomputed.is_precomputed(self.kernel) else self.kernel
        flow = _FlowOnClasses(
            kernel,
            np.inf if self.t == "auto" and kernel.signal_and_spikes() else self.t,
            solver=self.solver,
            random_state=self.random_state,
            normalize_x=False,
            normalize_y=False,
            tune=self.tune,
        )
        return sample, flow

    def _left_out(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None
    ) -> tuple[Floats, Floats]:
        """The outputs behind `label_scores_`, and the one-hot labels, without any fit of flow."""
        sample, flow = self._read(X, y, None, groups)
        flow._prepare(*sample, ridge="auto")
        given = self._labelled
        assert given is not None
        return left_out_outputs(flow.kernel_, given, seed_of(self.random_state)), given.y

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows. A weight of 2 is the row given twice. A group is held out whole."""
        sample, flow = self._read(X, y, sample_weight, groups)
        with regression._computing_once(sample.X):
            flow.fit(sample.X, sample.y - self.prior_, sample.weights, sample.groups)
            self.t_, self.path_, self.kernel_ = flow.t_, flow.path_, flow.kernel_
            self.fit_, self._calibration = flow.fit_, self._calibrated(flow, sample)
        self.__dict__.pop("label_scores_", None)
        return self

    @cached_property
    def label_scores_(self) -> Floats:
        """How far ridge's best other class leads each training row's label, without that row.

        A high score marks a suspect. They are computed when they are first read.
        """
        check_is_fitted(self)
        if self._labelled is None:
            raise InputError("This model was stored without its labels. Fit it again.")
        outputs = left_out_outputs(self.kernel_, self._labelled, seed_of(self.random_state))
        return _margins(outputs, self._labelled.y)

    def __dir__(self) -> list[str]:
        """To show a model in Jupyter, scikit-learn reads every attribute that is listed here."""
        costly = {"label_scores_"} - vars(self).keys()
        return [name for name in object.__dir__(self) if name not in costly and hasattr(self, name)]

    def _calibrated(self, flow: KernelFlowRegressor, sample: Sample) -> Calibration:
        rows, centred = flow._held_out or self._cross_validated(units(sample))
        if not len(centred):
            return Calibration()
        logits = logits_of_shares(centred + self.prior_)
        return Calibration.of(logits, rows.y + self.prior_, rows.weights)

    def _cross_validated(self, rows: Sample) -> tuple[Sample, Floats]:
        """Some rows with their centred labels, and the outputs while they were held out."""
        assert rows.groups is not None
        rows, outputs = rows._replace(y=rows.y - self.prior_), []
        if len(rows.X) < _LEAST_ROWS or not rows.groups.any():  # type: ignore[union-attr]
            return rows, np.zeros(0)
        masks = folds.held_out(rows.groups, _ENOUGH_HELD_OUT, seed_of(self.random_state))  # type: ignore[arg-type]
        for fold in masks:
            x, y, weights, _ = rows.at(~fold)
            with withheld(AccuracyWarning, RepeatedInputWarning):  # the fit to all rows gave these
                fit = regression.gradient_flow(
                    self.kernel_, x, y, self.t_, solver=self.solver, weights=weights
                )
            outputs.append(fit(rows.X[fold]))
        held = np.concatenate([np.flatnonzero(fold) for fold in masks])
        return rows.at(held), np.concatenate(outputs)

    def _outputs(self, X: ArrayLike) -> Floats:
        rows = self._new_rows(X)
        return self._predicted(self.fit_, rows) + self.prior_

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the largest output, for each row."""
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
