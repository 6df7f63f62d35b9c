"""A network that learns features, with a spike head that takes up the noise."""

import dataclasses
import math
from functools import cache
from typing import Self

import flax.linen as nn
import jax
import numpy as np
import optax
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Bunch, check_random_state

from repro import networks
from repro._core import checks
from repro._core.types import Floats, PyTree
from repro._core.warn import warn
from repro.errors import InputError, RepeatedInputWarning
from repro.estimators._base import (
    RandomState,
    Regressor,
    classification_data,
    hold_out,
    new_rows,
    regression_data,
)
from repro.estimators._copies import Sample, originals
from repro.estimators._network import decisions, in_float64

_MOMENTUM = 0.9
# A head's pace is the share of a residual that it takes up in an epoch. Above 1 it overshoots.
_PACES = np.array([0.01, 0.05, 0.25, 1.0])
_LEAST_EPOCHS, _LEAST_STEPS = 100, 3_000


@cache
def _optimiser(rate: float) -> optax.GradientTransformation:
    return optax.sgd(rate, _MOMENTUM)


def _rounded_down(rate: float) -> float:
    """Rates come in few values, because each is compiled anew."""
    return 2.0 ** math.floor(math.log2(rate))


class _SpikyNetwork(BaseEstimator):
    def __init__(
        self,
        network: nn.Module | None = None,
        rho: float | str = "auto",
        *,
        epochs: int | None = None,
        learning_rate: float | None = None,
        batch_size: int = 100,
        validation_fraction: float = 0.2,
        random_state: RandomState = 0,
    ) -> None:
        self.network, self.rho, self.epochs = network, rho, epochs
        self.learning_rate, self.batch_size = learning_rate, batch_size
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def _start(self, X: Floats, outputs: int, seed: int) -> tuple[networks.Spiked, PyTree]:
        network = networks._StandardMLP(outputs) if self.network is None else self.network
        spiked = networks.Spiked(network, points=np.zeros(len(X)))  # the true ones are placed later
        variables = networks._initial_variables(spiked, X, seed)
        if self.network is None:
            shift = X.mean(0).reshape(1, -1)
            scale = 2 * np.sqrt(X.var(0).mean()) or 1.0
            variables["inputs"]["network"] = {
                "shift": np.float32(shift),
                "scale": np.float32(scale),
            }
        return spiked, variables

    def _rate(self, spiked: networks.Spiked, variables: PyTree, batch: Floats) -> float:
        """The given learning rate, or else about the inverse of the curvature at the start."""
        if self.learning_rate is not None:
            return checks.one_number(
                "learning_rate", checks.positive("learning_rate", self.learning_rate)
            )
        own = {kind: each["network"] for kind, each in variables.items() if "network" in each}
        gram = networks.TangentKernel(spiked.module, own)(batch.astype(np.float32))
        curvature = np.linalg.eigvalsh(gram)[-1] / len(batch)
        if not 0 < curvature < np.inf:
            raise InputError("The network's gradients are 0 or overflow on X. Standardise X.")
        return _rounded_down(1 / curvature)

    def _train(self, sample: Sample) -> None:
        (X, y, _), rng = sample, check_random_state(self.random_state)
        seed, size = (
            int(rng.randint(2**31)),
            min(checks.count("batch_size", self.batch_size), len(X)),
        )
        epochs = max(_LEAST_EPOCHS, _LEAST_STEPS * size // len(X))
        epochs = epochs if self.epochs is None else checks.count("epochs", self.epochs)
        spiked, start = self._start(X, y.shape[1], seed)
        rate = self._rate(spiked, start, X[rng.permutation(len(X))[:size]])
        pace_of_rho = rate / size / (1 - _MOMENTUM)

        def train(rows: Sample, rho: float) -> networks.History:
            pace = rho * pace_of_rho
            slower = 1 if pace <= 1.001 or self.learning_rate else _rounded_down(1 / pace)
            # Once the head has shrunk every residual by e⁻¹², nothing moves any more.
            enough = max(30, math.ceil(12 / (slower * pace))) if rho else epochs
            return networks.train_sgd(
                spiked, rows.X, rows.y, [min(epochs, enough)], _optimiser(slower * rate), seed=seed,
                batch_size=size, variables=spiked._placed(start, X, rho),
            )  # fmt: skip

        if isinstance(self.rho, str):
            checks.choice("rho, if not a number,", self.rho, ["auto"])
            rows, rhos = originals(sample), _PACES / pace_of_rho
            kept, held = map(
                rows.at, hold_out("rho", rows, self.validation_fraction, self.random_state)
            )
            errors = [
                ((_signal(train(kept, rho))(held.X) - held.y) ** 2).sum(1).mean() for rho in rhos
            ]
            self.path_, self.rho_ = (
                Bunch(rho=rhos, error=np.array(errors)),
                float(rhos[np.argmin(errors)]),
            )
        else:
            self.path_, self.rho_ = (
                None,
                checks.one_number("rho", checks.positive("rho", self.rho, or_zero=True)),
            )
        self.history_ = train(sample, self.rho_)
        self._signal = self._function = _signal(in_float64(self.history_))
        if self.rho_:
            if sample.sites().max() + 1 < len(X):
                warn(
                    "Some x is repeated with different y. The fit there is their mean.",
                    RepeatedInputWarning,
                )
            # The head takes up at once what training has left, which changes no other prediction.
            closed = spiked._with_spikes(self._signal.params, X, y - self._signal(X))
            self._function = dataclasses.replace(self._signal, params=closed)

    def _parts(self, X: ArrayLike) -> tuple[Floats, Floats]:
        rows = new_rows(self, X, images=True)
        signal = self._signal(rows)
        return signal, self._function(rows) - signal

    def _outputs(self, X: ArrayLike) -> Floats:
        rows = new_rows(self, X, images=True)
        return self._function(rows)


def _signal(history: networks.History) -> networks.History:
    """The same network without its head."""
    params = history.params["params"]
    headless = params | {"head": jax.tree.map(np.zeros_like, params["head"])}
    return dataclasses.replace(history, params=history.params | {"params": headless})


class SpikyNetworkRegressor(Regressor, _SpikyNetwork):
    """A network with the head of `networks.Spiked`, trained by SGD with momentum on squared loss.

    It predicts the training targets at the training rows, noise included, and elsewhere about as
    well as the network does when it is stopped at the best time. It centres and scales y.

    Args:
        network: Any linen module, which may take images. By default it is a standard MLP with two
            hidden layers of 256, which centres X and scales it as a whole.
        rho: The spike's height. "auto" tries four on held-out training rows, and 0 gives the plain
            network.
        epochs: The most epochs to train for. By default they are 100, or enough for 3,000 steps.
        learning_rate: By default it is about the inverse of the loss's curvature at the start.
        batch_size: The rows in a step.
        validation_fraction: The share of rows that "auto" holds out.
        random_state: The seed of the weights, the batches and the held-out part.

    Attributes:
        rho_: The height.
        history_: The `networks.History`.
        path_: If rho was chosen, `path_.rho` and `path_.error` hold the candidates and their
            held-out squared errors, for y scaled to variance 1.

    Example:
        >>> model = SpikyNetworkRegressor(rho=1.0, epochs=5).fit([[0], [1], [2]], [1, 5, 2])
        >>> model.predict([[0], [1], [2]]).round(6)
        array([1., 5., 2.])
    """

    normalize_y = True

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        sample = self._normalised(regression_data(self, X, y, None, images=True))
        self._output_shape = sample.y.shape[1:]
        self._train(sample._replace(y=sample.y.reshape(len(sample.y), -1)))
        return self

    def predict(self, X: ArrayLike) -> Floats:
        return self._in_units_of_y(self._outputs(X).reshape(-1, *self._output_shape))

    def signal(self, X: ArrayLike) -> Floats:
        """The network's own part of the prediction."""
        return self._in_units_of_y(self._parts(X)[0].reshape(-1, *self._output_shape))

    def spikes(self, X: ArrayLike) -> Floats:
        """The head's part: the residual at the training rows, and 0 at all others."""
        return self._parts(X)[1].reshape(-1, *self._output_shape) * self.y_std_


class SpikyNetworkClassifier(ClassifierMixin, _SpikyNetwork):
    """`SpikyNetworkRegressor` on centred one-hot labels.

    It predicts the training labels at the training rows, wrong ones included. Where `signal`
    disagrees with a training label, that label is suspect.

    Args:
        network: Any linen module with an output for each class. By default it is a standard MLP.
        rho: The spike's height. "auto" tries four on held-out training rows, and 0 gives the plain
            network.
        epochs: The most epochs to train for. By default they are 100, or enough for 3,000 steps.
        learning_rate: By default it is about the inverse of the loss's curvature at the start.
        batch_size: The rows in a step.
        validation_fraction: The share of rows that "auto" holds out.
        random_state: The seed of the weights, the batches and the held-out part.

    Attributes:
        rho_: The height.
        history_: The `networks.History`.
        path_: If rho was chosen, `path_.rho` and `path_.error` hold the candidates and their
            held-out squared errors.

    Example:
        >>> model = SpikyNetworkClassifier(rho=1.0, epochs=5).fit([[0], [1], [2]], ["a", "b", "a"])
        >>> model.predict([[0], [1], [2]]).tolist()
        ['a', 'b', 'a']
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        self.classes_, sample = classification_data(self, X, y, None, images=True)
        self._train(sample._replace(y=sample.y - 1 / len(self.classes_)))
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        outputs = self._outputs(X)
        return self.classes_[outputs.argmax(1)]

    def decision_function(self, X: ArrayLike) -> Floats:
        """The outputs (rows, classes); for two classes, the second less the first."""
        return decisions(self._outputs(X))

    def signal(self, X: ArrayLike) -> Floats:
        """The network's own part of `decision_function`."""
        return decisions(self._parts(X)[0])

    def spikes(self, X: ArrayLike) -> Floats:
        """The head's part of `decision_function`, which is 0 but at the training rows."""
        return decisions(self._parts(X)[1])
