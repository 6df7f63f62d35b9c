"""A classifier's test error against the share of wrong labels (Mallinar et al., 2022)."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.multiclass import type_of_target

from repro._core import checks, progress
from repro._core.intervals import mean_and_interval
from repro._core.types import Floats
from repro.diagnostics._report import (
    Report,
    Verdict,
    distinct_rows,
    gathered_warnings,
    repeatable,
    rows_of,
    sharing_a_matrix,
)
from repro.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HARMLESS, _AMPLIFIED = 0.25, 2.0  # of the harm that one nearest neighbour would come to
_INTERPOLATES = 0.05  # the share of the flipped labels that a classifier may leave unfitted
_MOST_TRAINING_ROWS, _MOST_HELD_OUT = 2_000, 1_000


@dataclass(frozen=True, eq=False, repr=False)
class NoiseProfile(Report):
    """How a classifier's test error grows as more of its training labels are flipped.

    Attributes:
        flipped: The shares of training labels that were given another class, from 0 on.
        draws: The test error for each draw of rows and flips, (draws, flipped).
        unfitted: The share of the flipped labels that the classifier did not learn.
        classes: The number of classes.
        size: The number of training rows.

    Example:
        >>> import numpy as np
        >>> from repro.diagnostics import NoiseProfile
        >>> shares = np.array([0, 0.1, 0.2])
        >>> profile = NoiseProfile(shares, np.tile(shares, (3, 1)), 0.0, classes=2, size=100)
        >>> profile.verdict, round(profile.passed_on, 6)
        ('tempered', 1.0)
    """

    flipped: Floats
    draws: Floats
    unfitted: float
    classes: int
    size: int

    @property
    def error(self) -> Floats:
        """The mean test error for each share."""
        return self.draws.mean(0)

    @property
    def interval(self) -> Floats:
        """The lower and upper ends of its 95% interval, (2, flipped)."""
        return mean_and_interval(self.draws)[1]

    def _diagonal(self) -> Floats:
        """The error that flips add to that of a classifier which repeats one label per test row."""
        return self.flipped * (1 - self.error[0] * self.classes / (self.classes - 1))

    def _passed_on(self, levels: slice = slice(1, None)) -> tuple[Floats, Floats]:
        diagonal, added = self._diagonal()[levels], (self.draws - self.draws[:, :1])[:, levels]
        return mean_and_interval(added @ diagonal / (diagonal @ diagonal).clip(1e-12))

    @property
    def passed_on(self) -> float:
        """The slope of the profile, in units in which one nearest neighbour has 1."""
        return float(self._passed_on()[0])

    def _guesses(self) -> bool:
        return bool(self.interval[1, 0] >= 0.9 * (1 - 1 / self.classes))

    @property
    def verdict(self) -> Verdict:
        """Where the 95% interval of `passed_on` lies: below 0.25, above it, or at first above 2."""
        low, high = self._passed_on()[1]
        if self.unfitted > _INTERPOLATES:
            return "not interpolating"
        if self._guesses():
            return "undecided"
        if self._passed_on(slice(1, 2))[1][0] > _AMPLIFIED:
            return "catastrophic"
        return "benign" if high < _HARMLESS else "tempered" if low > _HARMLESS else "undecided"

    @property
    def sentence(self) -> str:
        opening = {
            "not interpolating": "This classifier is not interpolating: it leaves "
            f"{self.unfitted:.0%} of the flipped labels unfitted.",
            "undecided": "It fits the flipped labels.",
        }.get(self.verdict, f"It fits the flipped labels, and that is {self.verdict}.")
        low, high = self._passed_on()[1]
        closing = (
            "It hardly beats guessing, so the flips show nothing."
            if self._guesses()
            else f"That is {self.passed_on:.2f} of the harm that comes to one nearest neighbour "
            f"(95% interval: {low:.2f} to {high:.2f})."
        )
        return (
            f"{opening} With {self.size:,} rows, flipping {self.flipped[-1]:.0%} of the labels "
            f"takes the test error from {self.error[0]:.1%} to {self.error[-1]:.1%}. {closing}"
        )

    def _draw(self, axis: "Axes", panel: int) -> None:
        self.draw_as(axis, self.verdict)

    def draw_as(self, axis: "Axes", label: str) -> None:
        """Draw into these axes under your own label, such as beside another profile."""
        if not axis.lines:
            diagonal = self.error[0] + self._diagonal()
            axis.plot(self.flipped, diagonal, ":", color="0.4", label="every flip passed on")
        (line,) = axis.plot(self.flipped, self.error, "o-", markersize=4, label=label)
        axis.fill_between(self.flipped, *self.interval, color=line.get_color(), alpha=0.2, lw=0)
        axis.set(xlabel="share of training labels flipped", ylabel="test error")
        axis.legend(frameon=False)


def _shares(flipped: ArrayLike | None, classes: int) -> Floats:
    if flipped is None:
        return np.arange(4 if classes == 2 else 5) / 10
    shares = np.union1d(0, checks.positive("flipped", flipped, or_zero=True))
    if len(shares) < 2 or shares[-1] >= 1 - 1 / classes:
        raise InputError(
            f"flipped needs a share above 0, and all below {1 - 1 / classes:.3g}, where the labels "
            f"would be random; got {flipped}."
        )
    return shares


def noise_profile(
    classifier: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    *,
    flipped: ArrayLike | None = None,
    size: int | None = None,
    draws: int = 8,
    random_state: int = 0,
) -> NoiseProfile:
    """Flip shares of the training labels to other classes, and measure the test error.

    The test labels stay as they were given. Of rows with equal x only the first is used.

    Args:
        classifier: Any scikit-learn classifier or pipeline. It is cloned, and need not be fitted.
        X: At least 40 rows of features.
        y: Their classes, as numbers or texts.
        flipped: The shares. By default they are 0, 0.1, …, 0.4, or up to 0.3 for two classes.
        size: The number of training rows. By default it is three quarters of all, or 2,000.
        draws: How often the rows and the flips are drawn.
        random_state: The seed of those draws.

    Returns:
        The profile, with its `error`, `verdict`, `sentence` and `plot`.

    Example:
        >>> import numpy as np
        >>> from sklearn.neighbors import KNeighborsClassifier
        >>> from repro.diagnostics import noise_profile
        >>> x = np.random.default_rng(0).uniform(size=(3_000, 1))
        >>> noise_profile(KNeighborsClassifier(1), x, x[:, 0] > 0.5).error.round(1)
        array([0. , 0.1, 0.2, 0.3])
    """
    if not (isinstance(classifier, BaseEstimator) and is_classifier(classifier)):
        raise InputError(f"classifier must be a scikit-learn classifier; got {classifier!r}.")
    (table, keys), labels = rows_of(X), np.asarray(y)
    if labels.shape != (len(keys),) or type_of_target(labels) not in ("binary", "multiclass"):
        raise InputError(f"y must hold one class for each of the {len(keys):,} rows of X.")
    classes, codes = np.unique(labels, return_inverse=True)
    count, rows = (
        checks.count("The number of classes", len(classes), minimum=2),
        distinct_rows(keys),
    )
    shares, usual = _shares(flipped, count), min(3 * len(rows) // 4, _MOST_TRAINING_ROWS)
    n = usual if size is None else checks.count("size", size, minimum=10)
    if n > len(rows) - 5:
        raise InputError(f"size must leave rows to test on, so at most {len(rows) - 5}; got {n}.")
    seed = checks.count("random_state", random_state, minimum=0)
    errors, missed = [], []
    every = list(product(range(checks.count("draws", draws, minimum=2)), shares))
    with gathered_warnings(), sharing_a_matrix(classifier, X, len(every) * n**2):
        for draw, share in progress.track(every, "fits"):
            rng = np.random.default_rng([seed, draw])  # so a larger share flips these and more
            train, test = np.split(rng.permutation(rows)[: n + _MOST_HELD_OUT], [n])
            is_flipped = rng.permutation(n) < round(share * n)
            noisy = classes[(codes[train] + is_flipped * rng.integers(1, count, n)) % count]
            fitted = repeatable(classifier, int(rng.integers(2**31))).fit(table[train], noisy)
            errors.append(np.mean(fitted.predict(table[test]) != labels[test]))
            missed += list((fitted.predict(table[train]) != noisy)[is_flipped])
    unfitted = float(np.mean(missed or [0]))
    return NoiseProfile(shares, np.reshape(errors, (-1, len(shares))), unfitted, count, n)
