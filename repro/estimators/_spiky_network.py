"""A network that learns features, with a spike head that takes up the noise."""

from typing import NamedTuple, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import Bunch, check_random_state

from repro import networks
from repro._core import checks
from repro._core.rows import labelled
from repro._core.types import Floats, Loss, PyTree
from repro._core.warn import warn
from repro.errors import InputError, RepeatedInputWarning
from repro.estimators._base import (
    Network,
    RandomState,
    decisions,
    hold_out,
    labelled_rows,
    new_rows,
    regression_data,
)
from repro.estimators._calibration import Calibration, logits_of_shares
from repro.estimators._copies import spikes, units
from repro.estimators._head import Optimiser, Trainer, rounded_down, without_head
from repro.estimators._network import NetworkEstimator, in_float64
from repro.estimators._sample import Sample
from repro.estimators._suspects import _margins
from repro.estimators._units import NormalizeX, Regressor

_LEAST_EPOCHS, _LEAST_STEPS = 100, 10_000
_ROWS_TO_JUDGE_THE_START = 100
_SHRINK = 2.0  # the hidden layers see inputs of this much less than unit scale
_FITTED_LOGIT = 10  # the margin of a training label under the cross-entropy


class _WithSpikes(NamedTuple):
    """The signal, plus a height at each of the points, which are recognised in float64."""

    signal: networks.History
    points: Floats
    heights: Floats

    def __call__(self, X: Floats) -> Floats:
        sites = networks._Sites.of(self.points, np.arange(len(self.points)), np.float64)
        spike, is_found = sites.find(X)
        return self.signal(X) + is_found[:, None] * self.heights[spike]


def _own(spiked: networks.Spiked, variables: PyTree) -> tuple[Network, PyTree]:
    """The network and its variables, out of those of `Spiked`."""
    wrapping = spiked._adapted().pair
    return wrapping.inner, wrapping.inside(variables)  # type: ignore[attr-defined]


class _SpikyNetwork(NetworkEstimator):
    loss: Loss = "squared"
    optimiser: Optimiser = "sgd"

    def __init__(
        self,
        network: Network = None,
        rho: float | str = "auto",
        *,
        epochs: int | None = None,
        learning_rate: float | None = None,
        batch_size: int = 100,
        validation_fraction: float = 0.2,
        random_state: RandomState = 0,
        normalize_x: NormalizeX = "auto",
        optimiser: Optimiser = "sgd",
    ) -> None:
        self.network, self.rho, self.epochs, self.normalize_x = network, rho, epochs, normalize_x
        self.learning_rate, self.batch_size, self.optimiser = learning_rate, batch_size, optimiser
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def _start(self, sample: Sample, seed: int) -> tuple[networks.Spiked, PyTree]:
        X, y, weights, _ = sample
        usual = networks.StandardMLP(y.shape[1], shortcut=_SHRINK)  # of inputs with variance 1
        network = usual if self.network is None else self.network
        # The true points are placed later.
        spiked = networks.Spiked(network, points=np.zeros(len(X)), groups=np.arange(len(X)))
        variables = networks.initial_variables(spiked, X, seed)
        if self.network is None:
            shift = np.average(X, axis=0, weights=weights)
            scale = (
                _SHRINK * np.sqrt(np.average((X - shift) ** 2, axis=0, weights=weights).mean())
                or 1.0
            )
            variables["inputs"]["network"] = {
                "shift": np.float32(shift.reshape(1, -1)),
                "scale": np.float32(scale),
            }
        return spiked, variables

    def _rate(self, spiked: networks.Spiked, variables: PyTree, batch: Sample) -> float:
        """About the inverse of the curvature at the start."""
        gram = networks.TangentKernel(*_own(spiked, variables))(batch.X.astype(np.float32))
        roots = np.sqrt(batch.weights)
        curvature = np.linalg.eigvalsh(np.outer(roots, roots) * np.asarray(gram))[-1] / len(roots)
        if not 0 < curvature < np.inf:
            raise InputError("The network's gradients are 0 or overflow on X. Standardise X.")
        return rounded_down((1 if self.loss == "squared" else 4) / curvature)

    def _trainer(self, sample: Sample) -> Trainer:
        checks.choice("loss", self.loss, get_args(Loss))
        if not hasattr(self.optimiser, "update"):
            checks.choice("optimiser, if not one of Optax,", self.optimiser, ("sgd", "adam"))
        given = self.learning_rate
        if given is not None:
            given = checks.one_number("learning_rate", checks.positive("learning_rate", given))
        n, rng = len(sample.X), check_random_state(self.random_state)
        seed, size = int(rng.randint(2**31)), min(checks.count("batch_size", self.batch_size), n)
        epochs = max(_LEAST_EPOCHS, _LEAST_STEPS * size // n)
        epochs = epochs if self.epochs is None else checks.count("epochs", self.epochs)
        spiked, start = self._start(sample, seed)
        order = rng.permutation(n)
        heaviest_first = order[np.argsort(-sample.weights[order], kind="stable")]
        rate = given or self._rate(spiked, start, sample.at(heaviest_first[:size]))
        if self.network is None:  # a random function at the start would stay in the fit as noise
            last = start["params"]["network"]["Dense_2"]
            last["kernel"] = np.zeros_like(last["kernel"])
        else:
            X, y, *_ = sample.at(heaviest_first[:_ROWS_TO_JUDGE_THE_START])
            quiet = networks._without_random_function(*_own(spiked, start), X, y, self.loss)
            start["params"]["network"] = quiet["params"]
        return Trainer(
            spiked, start, sample, self.loss, self.optimiser, rate, given, size, epochs, seed
        )

    def _misses(self, outputs: Floats, y: Floats) -> Floats:
        if self.loss == "squared":
            return ((outputs - y) ** 2).sum(1)
        return -(y * log_softmax(outputs, 1)).sum(1)

    def _train(self, sample: Sample) -> tuple[Floats, Sample] | None:
        """If rho is chosen, this gives the held-out rows and the chosen network's outputs there."""
        sample = sample._replace(weights=sample.weights / sample.weights.mean())
        trainer, trial = self._trainer(sample._replace(groups=spikes(sample))), None
        if isinstance(self.rho, str):
            checks.choice("rho, if not a number,", self.rho, ["auto"])
            rows, outputs = units(sample), {}
            split = hold_out("rho", rows, self.validation_fraction, self.random_state)
            kept, held = (trainer.with_spikes(rows.at(part)) for part in split)

            def error_of(rho: float) -> float:
                outputs[rho] = without_head(trainer.train(kept, rho))(held.X)
                return float(np.average(self._misses(outputs[rho], held.y), weights=held.weights))

            errors = trainer.search(kept, error_of)
            self.path_ = Bunch(rho=np.array([*errors]), error=np.array([*errors.values()]))
            self.rho_ = min(errors, key=errors.__getitem__)
            trial = outputs[self.rho_], held
        else:
            self.path_ = None
            self.rho_ = checks.one_number("rho", checks.positive("rho", self.rho, or_zero=True))
        self.history_ = trainer.train(trainer.sample, self.rho_)
        self._signal = without_head(in_float64(self.history_))
        fitted = sample._replace(y=sample.y * (1 if self.loss == "squared" else _FITTED_LOGIT))
        self._function = _closed(self._signal, fitted) if self.rho_ else self._signal
        return trial

    def _parts(self, X: ArrayLike) -> tuple[Floats, Floats]:
        rows = new_rows(self, X, images=True)
        signal = self._signal(rows)
        return signal, self._function(rows) - signal

    def _outputs(self, X: ArrayLike) -> Floats:
        rows = new_rows(self, X, images=True)
        return self._function(rows)


def _closed(signal: networks.History, sample: Sample) -> _WithSpikes:
    """The head takes up at once what training has left, which changes no other prediction."""
    firsts, site = labelled(sample.X)
    if (sample.y != sample.y[firsts][site]).any():
        warn(
            "Some x is repeated with different y. The fit there is their mean.",
            RepeatedInputWarning,
        )
    points = sample.X[firsts]
    return _WithSpikes(signal, points, sample.site_means() - signal(points))


def _by_spike(scores: Floats, groups: ArrayLike | None, y: np.ndarray) -> Floats:
    if groups is None:
        return scores
    number = labelled(checks.groups(groups, len(scores)), y)[1]
    return (np.bincount(number, scores) / np.bincount(number))[number]


class SpikyNetworkRegressor(Regressor, _SpikyNetwork):
    """A network with the head of `networks.Spiked`, trained by SGD with momentum on squared loss.

    It predicts the training targets at the training rows, noise included, and elsewhere about as
    well as the network does when it is stopped at the best time. It centres and scales y.

    Args:
        network: Any that `networks.train_sgd` takes. By default it is a standard MLP with two
            hidden layers of 256 and a linear shortcut, which centres X and scales it as a whole.
        rho: The spike's height. "auto" searches on held-out training rows, and 0 gives the plain
            network.
        epochs: The most epochs to train for. By default they are 100, or enough for 10,000 steps.
        learning_rate: By default it is about the inverse of the loss's curvature at the start.
        batch_size: The rows in a step.
        validation_fraction: The share of rows that "auto" holds out.
        random_state: The seed of the weights, the batches and the held-out part.
        normalize_x: Scale the columns of X. "auto" does for a table, and not for images or
            tokens.
        optimiser: For the network: "sgd" with momentum, "adam", or any of Optax.

    Attributes:
        rho_: The height.
        history_: The `networks.History`.
        label_scores_: For each training row, how far the signal is from its target, in standard
            deviations of y.
        path_: If rho was chosen, `path_.rho` and `path_.error` hold the candidates and their
            held-out squared errors, for y scaled to variance 1.

    Example:
        >>> from repro.estimators import SpikyNetworkRegressor
        >>> model = SpikyNetworkRegressor(rho=1.0, epochs=5).fit([[0], [1], [2]], [1, 5, 2])
        >>> model.predict([[0], [1], [2]]).round(6)
        array([1., 5., 2.])
    """

    normalize_y = True

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows. A weight of 2 is the row given twice. A group is held out whole."""
        sample = regression_data(self, X, y, sample_weight, groups, images=True)
        self._output_shape = sample.y.shape[1:]
        self._train(sample._replace(y=sample.y.reshape(len(sample.y), -1)))
        signal = self.signal(X)
        targets = checks.numbers("y", y).reshape(signal.shape)
        misses = ((targets - signal) / self.y_std_).reshape(len(signal), -1)
        self.label_scores_ = _by_spike(np.linalg.norm(misses, axis=1), groups, targets)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The trained network's outputs, in the units of y."""
        return self._in_units_of_y(self._outputs(X).reshape(-1, *self._output_shape))

    def signal(self, X: ArrayLike) -> Floats:
        """The network's own part of the prediction."""
        return self._in_units_of_y(self._parts(X)[0].reshape(-1, *self._output_shape))

    def spikes(self, X: ArrayLike) -> Floats:
        """The head's part: the residual at the training rows, and 0 at all others."""
        return self._parts(X)[1].reshape(-1, *self._output_shape) * self.y_std_


class SpikyNetworkClassifier(ClassifierMixin, _SpikyNetwork):
    """`SpikyNetworkRegressor` on centred one-hot labels, or under the cross-entropy.

    It predicts the training labels at the training rows, wrong ones included, and ranks them by
    how much the network itself doubts them.

    Args:
        network: Any with an output for each class. By default it is a standard MLP.
        rho: The spike's height. "auto" searches on held-out training rows, and 0 gives the plain
            network.
        epochs: The most epochs to train for. By default they are 100, or enough for 10,000 steps.
        learning_rate: By default it is about the inverse of the loss's curvature at the start.
        batch_size: The rows in a step.
        validation_fraction: The share of rows that "auto" holds out.
        random_state: The seed of the weights, the batches and the held-out part.
        normalize_x: Scale the columns of X. "auto" does for a table, and not for images or
            tokens.
        optimiser: For the network: "sgd" with momentum, "adam", or any of Optax.
        loss: "squared" or "cross_entropy".

    Attributes:
        rho_: The height.
        history_: The `networks.History`.
        label_scores_: For each training row, the signal's probability of the best other class, less
            that of the label. A high one is suspect. Rows with one group and label get their mean.
        path_: If rho was chosen, `path_.rho` and `path_.error` hold the candidates and their
            held-out losses.

    Example:
        >>> from repro.estimators import SpikyNetworkClassifier
        >>> model = SpikyNetworkClassifier(rho=1.0, epochs=5).fit([[0], [1], [2]], ["a", "b", "a"])
        >>> model.predict([[0], [1], [2]]).tolist()
        ['a', 'b', 'a']
    """

    _calibration = Calibration()

    def __init__(
        self,
        network: Network = None,
        rho: float | str = "auto",
        *,
        epochs: int | None = None,
        learning_rate: float | None = None,
        batch_size: int = 100,
        validation_fraction: float = 0.2,
        random_state: RandomState = 0,
        normalize_x: NormalizeX = "auto",
        optimiser: Optimiser = "sgd",
        loss: Loss = "squared",
    ) -> None:
        super().__init__(
            network,
            rho,
            epochs=epochs,
            learning_rate=learning_rate,
            batch_size=batch_size,
            validation_fraction=validation_fraction,
            random_state=random_state,
            normalize_x=normalize_x,
            optimiser=optimiser,
        )
        self.loss = loss

    def _centre(self) -> float:
        return 1 / len(self.classes_) if self.loss == "squared" else 0

    def _logits(self, outputs: Floats) -> Floats:
        return logits_of_shares(outputs + self._centre()) if self.loss == "squared" else outputs

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to the rows. A weight of 2 is the row given twice. A group is held out whole."""
        self.classes_, given = labelled_rows(self, X, y, sample_weight, groups, images=True)
        sample, self._calibration = self._with_standard_x(given.merged()), Calibration()
        if trial := self._train(sample._replace(y=sample.y - self._centre())):
            outputs, held = trial
            one_hot = held.y + self._centre()
            self._calibration = Calibration.of(self._logits(outputs), one_hot, held.weights)
        believed = Calibration()(self._logits(self._parts(X)[0]))
        self.label_scores_ = _by_spike(_margins(believed, given.y), groups, given.y)
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """The probability of each label. They are calibrated on the rows that "auto" held out."""
        outputs = self._outputs(X)
        return self._calibration(self._logits(outputs))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The class with the largest output, for each row."""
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
