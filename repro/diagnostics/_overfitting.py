"""Is an estimator's overfitting benign, tempered or catastrophic (Mallinar et al., 2022)?"""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.pipeline import Pipeline

from repro._core import checks, memory, progress
from repro._core.intervals import mean_and_interval
from repro._core.types import Floats
from repro.diagnostics._report import (
    Report,
    Verdict,
    checked_sizes,
    distinct_rows,
    gathered_warnings,
    repeatable,
    rows_of,
    sharing_a_matrix,
)
from repro.errors import AccuracyWarning, InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_FLAT = 0.2  # a slope within ± this counts as level: a factor of 1.6 for ten times the rows
_HARMLESS = 0.2  # above it, a falling curve may just be on its way down to a level
_INTERPOLATES = 0.01  # the share of the noise's variance that a fit may leave in its residuals
_MOST_TRAINING_ROWS, _MOST_HELD_OUT = 1_600, 400
_MEANINGS: dict[Verdict, str] = {
    "benign": "It fits the noise, yet ever less of the noise reaches new rows as the data grow.",
    "tempered": "It fits the noise, and about the same share of it reaches new rows at each of "
    "these sizes.",
    "catastrophic": "It fits the noise, and amplifies it more as the data grow.",
}


@dataclass(frozen=True, eq=False, repr=False)
class OverfittingReport(Report):
    """How much of the noise in the training targets reaches an estimator's other predictions.

    Attributes:
        sizes: The numbers n of training rows.
        draws: The amplification for each draw of rows and noise, (draws, sizes).
        unfitted: For each n, the share of the noise's variance that is left in the training
            residuals. It is 0 for a fit that interpolates.
        rounded: Whether rounding kept a fit from the data.

    Example:
        >>> import numpy as np
        >>> from repro.diagnostics import OverfittingReport
        >>> level = OverfittingReport(np.array([50, 100]), np.full((3, 2), 0.5), np.zeros(2))
        >>> level.verdict, level.amplification
        ('tempered', array([0.5, 0.5]))
    """

    sizes: np.ndarray
    draws: Floats
    unfitted: Floats
    rounded: bool = False

    def _logs(self) -> Floats:
        return np.log(self.draws.clip(1e-30))

    @property
    def amplification(self) -> Floats:
        """The geometric mean over the draws, since smooth kernels give very heavy tails."""
        return np.exp(self._logs().mean(0))

    @property
    def interval(self) -> Floats:
        """The lower and upper ends of its 95% interval, (2, sizes)."""
        return np.exp(mean_and_interval(self._logs())[1])

    def _slope(self) -> tuple[Floats, Floats]:
        """Over the last factor of eight in n at which it interpolates, if there is such a range."""
        fitted = self.unfitted <= _INTERPOLATES
        usable = np.flatnonzero(fitted if fitted.sum() > 1 else self.sizes)
        used = usable[
            8.5 * self.sizes[usable] >= min(self.sizes[usable[-1]], 8 * self.sizes[usable[-2]])
        ]
        return mean_and_interval(
            np.polyfit(np.log(self.sizes[used]), self._logs()[:, used].T, 1)[0]
        )

    @property
    def slope(self) -> float:
        """s in amplification ∝ nˢ, over the last factor of eight in n."""
        return float(self._slope()[0])

    @property
    def slope_interval(self) -> Floats:
        """The lower and upper end of its 95% interval."""
        return self._slope()[1]

    @property
    def verdict(self) -> Verdict:
        """Where the slope's 95% interval lies: below −0.2, within ±0.2, above 0.2, or across."""
        (low, high), fitted = self.slope_interval, self.unfitted <= _INTERPOLATES
        if low > _FLAT and fitted.sum() > 1:  # even if float64 gives out at the largest sizes
            # Below 1 a rising curve does less harm than one nearest neighbour, and may level off.
            return "catastrophic" if self.amplification.max() > 1 else "undecided"
        if not fitted[-1]:
            return "not interpolating"
        if high < -_FLAT:
            return "benign" if self.amplification[-1] < _HARMLESS else "undecided"
        return "tempered" if low >= -_FLAT and high <= _FLAT else "undecided"

    @property
    def trend(self) -> str:
        """How the amplification changes with n, in words."""
        (low, high), power = self.slope_interval, f"as n^({self.slope:.2f})".replace("-", "−")
        if high < 0 or low > 0:
            pace = " slowly" if abs(self.slope) < 0.5 else ""
            return f"{'falls' if high < 0 else 'grows'}{pace}, {power}"
        return "stays level" if max(-low, high) <= _FLAT else "shows no clear trend"

    @property
    def sentence(self) -> str:
        passed = (
            f"With {self.sizes[-1]:,} rows, a unit of noise variance adds "
            f"{self.amplification[-1]:.2g} to the squared error at a new row"
        )
        if self.verdict == "not interpolating":
            cause = " Rounding stops it, and acts as a ridge." if self.rounded else ""
            return (
                f"This fit is not interpolating: it leaves {self.unfitted[-1]:.0%} of the noise "
                f"in its training residuals.{cause} {passed}."
            )
        low, high = self.slope_interval
        opening = f"This overfitting is {self.verdict}. {_MEANINGS.get(self.verdict)}"
        closing = ""
        if self.verdict == "undecided":
            opening = "It fits the noise."
            closing = (
                " More rows or draws would show one."
                if low <= 0 <= high
                else " These rows do not tell whether it will level off."
            )
        powers = f"{low:.2f} to {high:.2f}".replace("-", "−")
        return (
            f"{opening} {passed}. That share {self.trend} (95% interval of the power of n: "
            f"{powers}).{closing}"
        )

    def _draw(self, axis: "Axes", panel: int) -> None:
        self.draw_as(axis, self.trend if self.verdict == "undecided" else self.verdict)

    def draw_as(self, axis: "Axes", label: str) -> None:
        """Draw into these axes under your own label, such as beside another report."""
        (line,) = axis.loglog(self.sizes, self.amplification, "o-", markersize=4, label=label)
        axis.fill_between(
            self.sizes, *self.interval, color=line.get_color(), alpha=0.2, linewidth=0
        )
        misses = self.unfitted > _INTERPOLATES
        axis.plot(
            self.sizes[misses], self.amplification[misses], "o", color=line.get_color(), mfc="w"
        )
        low, high = axis.get_ylim()
        if high < 10 * low:  # so that a level curve looks level
            axis.set_ylim((low * high / 10) ** 0.5, (low * high * 10) ** 0.5, auto=None)
        axis.set_xticks(self.sizes, map(str, self.sizes))
        axis.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        axis.set(xlabel="training rows $n$", ylabel="amplification of noise")
        axis.legend(frameon=False)


def _last_step(estimator: BaseEstimator) -> BaseEstimator:
    return _last_step(estimator[-1]) if isinstance(estimator, Pipeline) else estimator


def _measure(
    estimator: BaseEstimator,
    train: "Floats | pd.DataFrame",
    new: "Floats | pd.DataFrame",
    y: Floats,
    noise: Floats,
) -> tuple[float, float]:
    """The amplification, and the share of the noise that stays in the training residuals."""
    noisy = last = clone(estimator).fit(train, y + noise)
    rows = train, new
    while isinstance(last, Pipeline):
        rows = tuple(map(last[:-1].transform, rows)) if len(last) > 1 else rows  # type: ignore[assignment]
        last = last[-1]
    if hasattr(last, "smoother"):  # the mean over the noise is then in closed form
        at_train, at_new = map(last.smoother(rows[0]), rows)
        return (at_new**2).sum(1).mean(), ((at_train - np.eye(len(y))) ** 2).sum(1).mean()
    clean = clone(estimator).fit(train, y)
    moved = checks.finite("The estimator's predictions", noisy.predict(new) - clean.predict(new))
    left = np.reshape(noisy.predict(train), y.shape) - y - noise
    variance = np.mean(noise**2)
    return float(np.mean(moved**2) / variance), float(np.mean(left**2) / variance)


def overfitting(
    estimator: BaseEstimator,
    X: ArrayLike,
    y: ArrayLike,
    *,
    sizes: ArrayLike | None = None,
    draws: int = 12,
    random_state: int = 0,
) -> OverfittingReport:
    """Measure amplification(n) = E(f_{y+ε}(x) − f_y(x))²/Var ε, and judge how it changes with n.

    The fits are to n rows, x is held out, and the added noise ε has half the standard deviation of
    y. For the kernel estimators of this package the mean over ε is in closed form, at the settings
    that they choose on y + ε. Of rows with equal x only the first is used.

    Args:
        estimator: Any scikit-learn regressor or pipeline. It is cloned, and need not be fitted.
        X: At least 40 rows of features.
        y: Their targets.
        sizes: The numbers n. By default they double up to four fifths of the rows, or 1,600.
        draws: How often the rows and the noise are drawn.
        random_state: The seed of those draws.

    Returns:
        The report, with its `verdict`, `sentence` and `plot`.

    Example:
        >>> import numpy as np
        >>> from sklearn.neighbors import KNeighborsRegressor
        >>> from repro.diagnostics import overfitting
        >>> x = np.random.default_rng(0).uniform(size=(1_000, 2))
        >>> overfitting(KNeighborsRegressor(1), x, x[:, 0]).verdict
        'tempered'
    """
    if not (isinstance(estimator, BaseEstimator) and is_regressor(estimator)):
        raise InputError(f"estimator must be a scikit-learn regressor; got {estimator!r}.")
    table, keys = rows_of(X)
    targets, rows = checks.targets(y, len(keys)), distinct_rows(keys)
    most = len(rows) - min(len(rows) // 5, _MOST_HELD_OUT)
    counts = checked_sizes(sizes, min(most, _MOST_TRAINING_ROWS), len(rows) - 5)
    if hasattr(_last_step(estimator), "smoother"):
        what = f"The noise that a fit to {counts[-1]:,} rows passes on"
        memory.require(what, 80.0 * counts[-1] ** 2, "Give smaller sizes.")
    rng = np.random.default_rng(checks.count("random_state", random_state, minimum=0))
    orders = [rng.permutation(rows) for _ in range(checks.count("draws", draws, minimum=2))]
    spread, found = targets.std(0).mean() / 2 or 1.0, []
    with (
        gathered_warnings() as warned,
        sharing_a_matrix(estimator, X, len(orders) * counts[-1] ** 2),
    ):
        for order, n in progress.track(product(orders, counts), "fits"):
            train, new = order[:n], order[counts[-1] :][:_MOST_HELD_OUT]
            noise = spread * rng.standard_normal(targets[train].shape)
            seeded = repeatable(estimator, int(rng.integers(2**31)))
            found.append(_measure(seeded, table[train], table[new], targets[train], noise))
    amplified, left = np.transpose(found).reshape(2, len(orders), -1)
    return OverfittingReport(counts, amplified, np.median(left, axis=0), AccuracyWarning in warned)
