"""The rows whose label the other rows contradict."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.special import softmax

from repro import estimators, kernels
from repro._core.types import Floats
from repro.diagnostics._report import Report

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NTK = kernels.ReluNTK()
_DRAWN_CLASSES, _LONGEST_NAME = 12, 16
_MOST_MODELLED, _EM_STEPS = 10_000, 50


@dataclass(frozen=True, eq=False, repr=False)
class LabelReport(Report):
    """Which labels are probably wrong, and what they should be.

    A positive score means that the other rows predict another class. Some of those rows are merely
    hard, so only the worst are flagged: as many as we estimate to be wrong.

    Attributes:
        scores: For each row, the best other class's output less its label's. A high one is suspect.
        labels: The label that each row was given.
        suggested: The likely label of each row, which is its own unless the row is flagged.
        classes: The classes, sorted.

    Example:
        >>> import numpy as np
        >>> from repro.diagnostics import LabelReport
        >>> given, likely = np.array(["a", "a", "b"]), np.array(["a", "b", "b"])
        >>> report = LabelReport(np.array([-1, 0.5, -1]), given, likely, np.array(["a", "b"]))
        >>> report.rows, report.confusion.tolist()
        (array([1]), [[1, 0], [1, 1]])
    """

    scores: Floats
    labels: np.ndarray
    suggested: np.ndarray
    classes: np.ndarray
    _panels = 2

    @property
    def rows(self) -> np.ndarray:
        """The indices of the flagged rows, the worst first."""
        flagged = np.flatnonzero(self.suggested != self.labels)
        return flagged[np.argsort(-self.scores[flagged], kind="stable")]

    @property
    def rate(self) -> float:
        """The estimated share of wrong labels, which is that of the flagged rows."""
        return len(self.rows) / len(self.scores)

    @property
    def confusion(self) -> np.ndarray:
        """At [i, j], the number of rows that seem to be of class i and are labelled j."""
        likely, given = (self.classes.searchsorted(each) for each in (self.suggested, self.labels))
        count = len(self.classes)
        return np.bincount(likely * count + given, minlength=count**2).reshape(count, count)

    def _mistakes(self) -> np.ndarray:
        return self.confusion * ~np.eye(len(self.classes), dtype=bool)

    @property
    def sentence(self) -> str:
        if not len(self.rows):
            return f"None of the {len(self.scores):,} labels seems to be wrong."
        mistakes, names = self._mistakes(), self.classes.tolist()
        worst = np.unravel_index(np.argsort(-mistakes, None, kind="stable")[:3], mistakes.shape)
        pairs = ", ".join(
            f"{names[i]!r} labelled as {names[j]!r} ({mistakes[i, j]:,})"
            for i, j in zip(*worst, strict=True)
            if mistakes[i, j]
        )
        return (
            f"About {len(self.rows):,} of {len(self.scores):,} labels, or {self.rate:.1%}, seem to "
            f"be wrong. The other rows contradict {(self.scores > 0).mean():.1%}, but some of "
            f"those are merely hard to tell. Most often we find {pairs}."
        )

    def _draw(self, axis: "Axes", panel: int) -> None:
        from matplotlib.ticker import MaxNLocator

        if panel == 0:
            edges = abs(self.scores).max().clip(1) * np.linspace(-1, 1, 41)
            parts = [np.delete(self.scores, self.rows), self.scores[self.rows]]
            axis.hist(parts, edges, stacked=True, label=["not flagged", "flagged"])
            axis.set(xlabel="score", ylabel="rows")
            axis.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
            return
        mistakes = self._mistakes()
        shown = np.sort(np.argsort(-(mistakes + mistakes.T).sum(0), kind="stable")[:_DRAWN_CLASSES])
        counts, names = mistakes[np.ix_(shown, shown)], self.classes[shown]
        image = axis.imshow(counts, "Blues", vmin=0, vmax=max(1, counts.max()))
        axis.figure.colorbar(image, label="flagged rows", ticks=MaxNLocator(5, integer=True))
        ticks = range(len(shown)), [str(name)[:_LONGEST_NAME] for name in names]
        axis.set_xticks(*ticks, rotation=90, parse_math=False, fontsize=8)
        axis.set_yticks(*ticks, parse_math=False, fontsize=8)
        axis.set(xlabel="given label", ylabel="likely label")


def _independent_share(outputs: Floats, labels: np.ndarray) -> float:
    """The share of wrong labels, if the chance of a mistake depends on the true class alone.

    The true class is drawn from softmax(sharpness·outputs), and the label from that class's row
    of a transition matrix. Both are fitted by maximum likelihood, the matrix by EM.
    """
    rows = np.random.default_rng(0).permutation(len(labels))[:_MOST_MODELLED]
    outputs, labels, (n, count) = outputs[rows], labels[rows], outputs[rows].shape
    by_label = csr_array((np.ones(n), (labels, np.arange(n))), (count, n))

    def fitted(log_sharpness: float) -> tuple[float, float]:
        chances = softmax(np.exp(log_sharpness) * outputs, 1)
        transition = (np.eye(count) + 1 / count) / 2  # (label, true class)
        for _ in range(_EM_STEPS):
            joint = chances * transition[labels]
            likelihood = joint.sum(1, keepdims=True)
            counts = by_label @ (joint / likelihood) + 1e-9
            transition = counts / counts.sum(0)
        return -np.log(likelihood).mean(), 1 - counts.trace() / n

    best = minimize_scalar(lambda s: fitted(s)[0], bounds=(-2, 6), options={"xatol": 0.02})
    return fitted(best.x)[1]


def wrong_labels(
    X: ArrayLike,
    y: ArrayLike,
    *,
    kernel: kernels.Kernel = _NTK,
    groups: ArrayLike | None = None,
    random_state: int = 0,
) -> LabelReport:
    """Rank the labels by the margin that kernel ridge gives each while its row is left out.

    Args:
        X: Features, such as a table or a pretrained model's embeddings. They are scaled as by
            `KernelClassifier`.
        y: Their classes, as numbers or texts.
        kernel: Any kernel.
        groups: A name for each row. Rows with one name are left out together, as copies are.
        random_state: The seed of the rows that choose the ridge, and of Nyström's centres.

    Returns:
        The report, with its `scores`, flagged `rows`, `suggested` labels, `rate` and `confusion`.

    Example:
        >>> import numpy as np
        >>> from repro.diagnostics import wrong_labels
        >>> x, y = np.arange(40.0)[:, None], np.repeat(["low", "high"], 20)
        >>> y[5] = "high"
        >>> report = wrong_labels(x, y)
        >>> int(report.rows[0]), str(report.suggested[5])
        (5, 'low')
    """
    model = estimators.KernelClassifier(kernel, random_state=random_state)
    outputs, one_hot = model._left_out(X, y, groups)
    scores, labels = estimators._margins(outputs, one_hot), one_hot.argmax(1)
    # People err on the hard rows, which the first share leaves out and the second counts in full.
    contradicted = int(np.count_nonzero(scores > 0))
    count = (
        min(_independent_share(outputs, labels) * len(labels), contradicted) + contradicted
    ) / 2
    flagged, suggested = np.argsort(-scores, kind="stable")[: round(count)], labels.copy()
    suggested[flagged] = outputs[flagged].argmax(1)
    return LabelReport(scores, model.classes_[labels], model.classes_[suggested], model.classes_)
