"""A wide network, trained by gradient flow and stopped by one of the rules of Lai et al."""

import copy
import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Self

import jax
import numpy as np
import scipy.special
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Bunch
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from repro import networks, regression
from repro._core import checks, references
from repro._core.scalings import ScalingName
from repro._core.types import Floats, Loss
from repro._core.warn import warn
from repro.estimators._base import (
    Network,
    RandomState,
    decisions,
    hold_out,
    labelled_rows,
    new_rows,
    regression_data,
    seed_of,
)
from repro.estimators._copies import units
from repro.estimators._sample import Sample
from repro.estimators._units import Estimator, NormalizeX, Regressor

_NAMED_ACTIVATIONS = ("relu", "leaky_relu", "elu", "gelu", "silu", "softplus", "sigmoid", "tanh")


def in_float64(history: networks.History) -> networks.History:
    """In float32 a prediction's rounding would depend on the rows beside it."""
    exact = jax.tree.map(
        lambda a: a.astype(np.float64) if a.dtype.kind == "f" else a, history.params
    )
    return dataclasses.replace(history, params=exact)


class NetworkEstimator(Estimator):
    network: Network = None

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"network": references.Pickled(self.network)}

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__({name: references.unwrapped(each) for name, each in state.items()})

    def _has_own_units(self, X: Floats) -> bool:
        return self.network is not None and networks.looks_up_inputs(self.network, X.shape[1:])


class _WideNetwork(NetworkEstimator):
    width: int
    activation: str | Callable
    stop: str | None
    t: float
    scaling: ScalingName
    validation_fraction: float
    random_state: RandomState
    _weights: Floats | None = None

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"activation": references.Pickled(self.activation)}

    def _network(self, outputs: int) -> Network:
        if self.network is not None:
            return self.network
        activation = self.activation
        if not callable(activation):
            checks.choice("activation, if not a function,", activation, _NAMED_ACTIVATIONS)
            activation = getattr(jax.nn, activation)
        return networks.MirroredNetwork(self.width, outputs, activation, self.scaling)  # type: ignore[arg-type]

    def _held_out_curves(self, outputs: Floats, held: Sample) -> dict[str, Floats]:
        """The curves of `path_`. The last one decides when to stop."""
        raise NotImplementedError

    def _outputs(self, X: ArrayLike) -> Floats:
        rows = new_rows(self, X, images=self.network is not None)
        return self._function(rows)

    def _train(self, sample: Sample, loss: Loss, rules: tuple[str, ...]) -> None:
        if self.stop is not None:
            checks.choice("stop, if not None,", self.stop, rules)
        network, t = self._network(sample.y.shape[1]), checks.one_number("t", self.t)
        seed = seed_of(self.random_state)
        train = partial(networks.train_flow, network, loss=loss, seed=seed)
        reached: float | None = t
        self.path_ = None
        if self.stop == "t_opt":
            rows, name = units(sample), 'With stop="t_opt", t'
            kept, held = map(
                rows.at, hold_out(name, rows, self.validation_fraction, self.random_state)
            )
            trial = train(kept.X, kept.y, t, probe=held.X, weights=kept.weights)
            curves = self._held_out_curves(
                trial.probe, held._replace(weights=held.weights / held.weights.sum())
            )
            self.path_ = Bunch(t=trial.times, **curves)
            reached = networks.t_opt(trial.times, [*curves.values()][-1])
            t = t if reached is None else reached
        self.history_ = history = train(
            sample.X,
            sample.y,
            t,
            weights=sample.weights,
            until_loss=0.01 if self.stop == "t_loss" else None,
            until_label_error=0 if self.stop == "t_label" else None,
        )
        if self.stop == "t_loss":
            reached = networks.t_loss(history.times, history.loss)
        elif self.stop == "t_label":
            reached = networks.t_label(history.times, history.label_error)
        if reached is None:
            message = f"{self.stop} was not reached by t = {t:g}, where training ended. Raise t."
            warn(message, ConvergenceWarning)
        self.t_, self.stopping_time_ = float(history.times[-1]), reached
        self._data, self._weights, self._loss = sample[:2], sample.weights, loss
        self._function: Callable[[Floats], Floats] = in_float64(history)

    def infinite_width(self) -> Self:
        """A fitted copy that predicts with the network's NTK, trained to the same time `t_`."""
        check_is_fitted(self)
        limit, kernel = copy.copy(self), networks.limit_of(self._network(1))
        limit._function = regression.gradient_flow(
            kernel, *self._data, self.t_, weights=self._weights, loss=self._loss
        )
        del limit.history_
        return limit


class WideNetworkRegressor(Regressor, _WideNetwork):
    """A `MirroredNetwork` trained by gradient flow on the squared loss.

    The targets are divided by their root mean square `scale_` for training. That keeps the network
    near its infinite-width limit, and leaves the limit unchanged.

    Args:
        width: The number of neurons.
        activation: Any JAX function, or a name such as "relu" or "tanh".
        stop: "t_opt" finds the best time on held-out rows, and then trains on all rows. "t_loss"
            ends when the loss is 1% of its start. None trains until t.
        t: The time at which training ends at the latest.
        scaling: As in `MirroredNetwork`.
        validation_fraction: The share of rows that "t_opt" holds out.
        random_state: The seed of the weights and of the held-out part.
        network: Any that `networks.train_flow` takes, in place of width, activation and scaling.
        normalize_x: Scale the columns of X. "auto" does for a table, and not for images or
            tokens.
        normalize_y: Centre and scale y for the fit. Predictions are in the units of y.

    Attributes:
        history_: The `networks.History`.
        t_: The time trained for.
        stopping_time_: The time that `stop` gave, or None if it was not reached.
        path_: For "t_opt", `path_.t` and `path_.error` are the held-out curve.

    Example:
        >>> from repro.estimators import WideNetworkRegressor
        >>> model = WideNetworkRegressor(64, stop=None, t=5.0).fit([[-1], [1]], [1, 3])
        >>> model.predict([[-1], [1]]).round()
        array([1., 3.])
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
        random_state: RandomState = 0,
        network: Network = None,
        normalize_x: NormalizeX = "auto",
        normalize_y: bool = True,
    ) -> None:
        self.width, self.activation, self.scaling = width, activation, scaling
        self.stop, self.t, self.network = stop, t, network
        self.normalize_x, self.normalize_y = normalize_x, normalize_y
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def _held_out_curves(self, outputs: Floats, held: Sample) -> dict[str, Floats]:
        unit = np.mean(np.square(self.scale_ * self.y_std_))
        return {"error": unit * ((outputs - held.y) ** 2).sum(2) @ held.weights}

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows. A weight of 2 is the row given twice. A group is held out whole."""
        sample = regression_data(self, X, y, sample_weight, groups, self.network is not None)
        columns, self._output_shape = sample.y.reshape(len(sample.y), -1), sample.y.shape[1:]
        self.scale_ = float(np.average((columns**2).mean(1), weights=sample.weights)) ** 0.5 or 1.0
        self._train(sample._replace(y=columns / self.scale_), "squared", ("t_opt", "t_loss"))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The trained network's outputs, in the units of y."""
        outputs = self._outputs(X)
        return self._in_units_of_y(self.scale_ * outputs.reshape(-1, *self._output_shape))


class WideNetworkClassifier(ClassifierMixin, _WideNetwork):
    """A `MirroredNetwork` with one output for each class, trained by gradient flow.

    Args:
        width: The number of neurons.
        activation: Any JAX function, or a name such as "relu" or "tanh".
        stop: As in `WideNetworkRegressor`, or "t_label", which ends when all training labels are
            right. "t_opt" goes by the held-out log loss, or under squared loss by the share of
            errors.
        t: The time at which training ends at the latest.
        loss: "cross_entropy", which gives probabilities, or "squared".
        scaling: As in `MirroredNetwork`.
        validation_fraction: The share of rows that "t_opt" holds out.
        random_state: The seed of the weights and of the held-out part.
        network: Any that `networks.train_flow` takes, in place of width, activation and scaling.
        normalize_x: Scale the columns of X. "auto" does for a table, and not for images or
            tokens.

    Attributes:
        history_: The `networks.History`.
        t_: The time trained for.
        stopping_time_: The time that `stop` gave, or None if it was not reached.
        path_: For "t_opt", `path_.t` and `path_.error` are the held-out share of errors over time.
            Under cross-entropy there is `path_.log_loss` too.

    Example:
        >>> from repro.estimators import WideNetworkClassifier
        >>> model = WideNetworkClassifier(64, stop=None, t=5.0).fit([[-1], [1]], ["low", "high"])
        >>> model.predict([[-2], [2]]).tolist()
        ['low', 'high']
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
        random_state: RandomState = 0,
        network: Network = None,
        normalize_x: NormalizeX = "auto",
    ) -> None:
        self.width, self.activation, self.scaling = width, activation, scaling
        self.stop, self.t, self.loss, self.network = stop, t, loss, network
        self.normalize_x = normalize_x
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def _held_out_curves(self, outputs: Floats, held: Sample) -> dict[str, Floats]:
        errors = (outputs.argmax(2) != held.y.argmax(1)) @ held.weights
        curves = {
            "error": np.r_[1, errors[1:]]
        }  # at the start all outputs are 0, and name no class
        if self.loss == "cross_entropy":
            # The first steps often get the classes right, long before the probabilities are.
            curves["log_loss"] = (
                -(held.y * scipy.special.log_softmax(outputs, 2)).sum(2) @ held.weights
            )
        return curves

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows. A weight of 2 is the row given twice. A group is held out whole."""
        images = self.network is not None
        self.classes_, given = labelled_rows(self, X, y, sample_weight, groups, images)
        sample = self._with_standard_x(given.merged())
        self._train(sample, self.loss, ("t_opt", "t_label", "t_loss"))
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """The outputs (rows, classes); for two classes, the second less the first."""
        return decisions(self._outputs(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the largest output, for each row."""
        outputs = self._outputs(X)
        return self.classes_[outputs.argmax(1)]

    @available_if(lambda self: self.loss == "cross_entropy")
    def predict_proba(self, X: ArrayLike) -> Floats:
        return scipy.special.softmax(self._outputs(X), axis=1)
