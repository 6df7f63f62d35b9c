"""The mirrored two-layer network, trained by gradient flow."""

import copy
import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
import scipy.special
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from repro import _checks, _public, networks, regression
from repro._checks import Floats
from repro._scalings import ScalingName
from repro.errors import InputError
from repro.estimators._base import hold_out, new_rows, regression_data, require_rows_to_choose
from repro.estimators._limit import cross_entropy_flow
from repro.networks._task import Loss

_NAMED_ACTIVATIONS = ("relu", "leaky_relu", "elu", "gelu", "silu", "softplus", "sigmoid", "tanh")


class _WideNetwork(BaseEstimator):
    width: int
    activation: str | Callable
    stop: str | None
    t: float
    scaling: ScalingName
    random_state: Any

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"activation": _public.storable(self.activation)}

    def _network(self, outputs: int) -> networks.MirroredNetwork:
        activation = self.activation
        if not callable(activation):
            _checks.choice("activation, if not a function,", activation, _NAMED_ACTIVATIONS)
            activation = getattr(jax.nn, activation)
        return networks.MirroredNetwork(self.width, outputs, activation, self.scaling)  # type: ignore[arg-type]

    def _test_error(self, outputs: Floats, targets: Floats) -> Floats:
        raise NotImplementedError

    def _train(self, X: Floats, targets: Floats, loss: Loss, rules: tuple[str, ...]) -> None:
        if self.stop is not None:
            _checks.choice("stop, if not None,", self.stop, rules)
        network, t = self._network(targets.shape[1]), _checks.one_number("t", self.t)
        common: Any = {
            "loss": loss,
            "seed": int(check_random_state(self.random_state).randint(2**31)),
        }
        reached: float | None = t
        self.path_ = None
        if self.stop == "t_opt":
            require_rows_to_choose('With stop="t_opt", t', len(X))
            x_kept, x_held, y_kept, y_held = hold_out(self, X, targets)
            trial = networks.train_flow(network, x_kept, y_kept, t, probe=x_held, **common)
            self.path_ = Bunch(t=trial.times, error=self._test_error(trial.probe, y_held))
            reached = networks.t_opt(self.path_.t, self.path_.error)
            t = t if reached is None else reached
        until: Any = {"t_loss": {"until_loss": 0.01}, "t_label": {"until_label_error": 0}}
        self.history_ = history = networks.train_flow(
            network, X, targets, t, **common, **until.get(self.stop, {})
        )
        if self.stop == "t_loss":
            reached = networks.t_loss(history.times, history.loss)
        elif self.stop == "t_label":
            reached = networks.t_label(history.times, history.label_error)
        if reached is None:
            message = f"{self.stop} was not reached by t = {t:g}, where training ended. Raise t."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        self.t_, self.stopping_time_ = float(history.times[-1]), reached
        self._data, self._loss = (X, targets), loss
        # In float32 a prediction's rounding would depend on the rows beside it.
        exact = jax.tree.map(lambda a: a.astype(np.float64), history.params)
        self._function: Callable[[Floats], Floats] = dataclasses.replace(history, params=exact)

    def infinite_width(self) -> Self:
        """A fitted copy that predicts with the network's NTK, trained to the same time `t_`."""
        check_is_fitted(self)
        limit, kernel = copy.copy(self), self._network(1).limit_ntk()
        flow: Any = regression.gradient_flow if self._loss == "squared" else cross_entropy_flow
        limit.activation = self.activation
        limit._function = flow(kernel, *self._data, self.t_)
        del limit.history_
        return limit


class WideNetworkRegressor(MultiOutputMixin, RegressorMixin, _WideNetwork):
    """A `MirroredNetwork` trained by gradient flow on the squared loss, up to time `t` at most.

    `activation` is any JAX function, or a name such as "relu" or "tanh". `stop` is "t_opt", the
    best time on a held-out `validation_fraction`, followed by training on all rows; "t_loss",
    when the loss is 1% of its start; or None. The targets are divided by their root mean square
    `scale_` for training, which keeps the network near its limit and leaves that unchanged.

    After `fit`: `history_`; `t_`, the time trained for; `stopping_time_`, None if the rule was
    not reached; and for "t_opt" the held-out curve `path_.t`, `path_.error`.
    """

    def __init__(
        self,
        width: int = 2_000,
        activation: str | Callable = "relu",
        *,
        stop: str | None = "t_opt",
        t: float = 1e3,
        scaling: ScalingName = "lai",
        validation_fraction: float = 0.2,
        random_state: Any = 0,
    ) -> None:
        self.width, self.activation, self.scaling = width, activation, scaling
        self.stop, self.t = stop, t
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def _test_error(self, outputs: Floats, targets: Floats) -> Floats:
        return self.scale_**2 * ((outputs - targets) ** 2).sum(2).mean(1)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        X, y = regression_data(self, X, y)
        self.scale_, self._output_shape = float(np.sqrt(np.mean(y**2))) or 1.0, y.shape[1:]
        self._train(X, y.reshape(len(X), -1) / self.scale_, "squared", ("t_opt", "t_loss"))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        rows = new_rows(self, X)
        return self.scale_ * self._function(rows).reshape(len(rows), *self._output_shape)


class WideNetworkClassifier(ClassifierMixin, _WideNetwork):
    """`WideNetworkRegressor` for classes, with one output each and either `loss`.

    `stop` may also be "t_label", when all training labels are first right, and "t_opt" goes by
    the held-out share of errors.
    """

    def __init__(
        self,
        width: int = 2_000,
        activation: str | Callable = "relu",
        *,
        stop: str | None = "t_opt",
        t: float = 1e3,
        loss: Loss = "cross_entropy",
        scaling: ScalingName = "lai",
        validation_fraction: float = 0.2,
        random_state: Any = 0,
    ) -> None:
        self.width, self.activation, self.scaling = width, activation, scaling
        self.stop, self.t, self.loss = stop, t, loss
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def _test_error(self, outputs: Floats, targets: Floats) -> Floats:
        errors = (outputs.argmax(2) != targets.argmax(1)).mean(1)
        return np.r_[1, errors[1:]]  # at the start all outputs are 0, which names no class

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds only one class; a classifier needs two or more.")
        one_hot = np.eye(len(self.classes_))[labels]
        self._train(np.asarray(X), one_hot, self.loss, ("t_opt", "t_label", "t_loss"))
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """The outputs (rows, classes); for two classes, the second less the first."""
        rows = new_rows(self, X)
        outputs = self._function(rows)
        return outputs if len(self.classes_) > 2 else outputs[:, 1] - outputs[:, 0]

    def predict(self, X: ArrayLike) -> np.ndarray:
        rows = new_rows(self, X)
        return self.classes_[self._function(rows).argmax(1)]

    @available_if(lambda self: self.loss == "cross_entropy")
    def predict_proba(self, X: ArrayLike) -> Floats:
        rows = new_rows(self, X)
        return scipy.special.softmax(self._function(rows), axis=1)
