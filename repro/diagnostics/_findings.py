"""What the page of `diagnose` says, for a target of numbers and for one of classes."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import scale

from repro import estimators, kernels
from repro._core.types import Floats
from repro.diagnostics._comparison import LINEAR, PLAIN, SPIKY, Comparison
from repro.diagnostics._noise_profile import NoiseProfile, noise_profile
from repro.diagnostics._overfitting import OverfittingReport, overfitting
from repro.diagnostics._report import picture
from repro.diagnostics._spectrum import spectrum

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FITS = (
    "To <i>interpolate</i> is to fit every training row exactly, noise included. Plain "
    "interpolation does so with the smoothest function that the kernel allows. Spiky-smooth "
    "interpolation puts the noise into a narrow spike at each training row, and elsewhere predicts "
    "as ridge regression does, which accepts errors at the training rows for a smoother function."
)
_KINDS = (
    "Overfitting is <i>benign</i> if its harm {benign}, <i>tempered</i> if it {tempered}, and "
    "<i>catastrophic</i> if it {catastrophic} (Mallinar et al., 2022). Bands are 95% intervals "
    "over draws from this table."
)


class Section(NamedTuple):
    heading: str
    findings: list[str]  # in plain text, which the command prints too
    html: str


def table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for tag, row in [("th", header), *(("td", row) for row in rows)]
    )
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"


def _cost(comparison: Comparison, measure: str, noise: str) -> Section:
    rows = [
        (name, f"{mean:.3f} ± {half:.3f}") for name, (mean, half) in comparison.errors().items()
    ]
    advice = comparison.advice()
    errors = f"Held-out {measure}: {'; '.join(' '.join(row) for row in rows)}."
    return Section(
        "What interpolating costs",
        [errors, noise, advice],
        (
            f"<p><b>{escape(advice)}</b></p>{table(('fit', f'held-out {measure}'), rows)}"
            f"<p>{noise}</p><p>Each row was predicted from four fifths of the others, and ± gives "
            f"the 95% interval. {_FITS}</p>"
        ),
    )


def _together(
    heading: str, reports: Mapping[str, OverfittingReport | NoiseProfile], explanation: str
) -> Section:
    def draw(axis: "Axes") -> None:
        for name, report in reports.items():
            report.draw_as(axis, name)
        axis.legend(frameon=False, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize=9)

    findings = [f"{name.capitalize()}: {report}" for name, report in reports.items()]
    said = "".join(f"<p>{escape(finding)}</p>" for finding in findings)
    return Section(heading, findings, f"{said}{picture(draw)}<p>{explanation}</p>")


def of_numbers(kernel: kernels.Kernel, X: Floats, y: Floats) -> list[Section]:
    y = scale(y)
    fits = {
        PLAIN: estimators.MinNormRegressor(kernel, normalize_x=False),
        SPIKY: estimators.SpikySmoothRegressor(kernel, normalize_x=False),
        "tuned kernel ridge": estimators.KernelRidgeRegressor(kernel, normalize_x=False),
        LINEAR: RidgeCV(np.geomspace(1e-3, 1e5, 17)),
    }
    comparison, decomposed = Comparison.of(fits, X, y), spectrum(kernel, X, y)
    noise = min(decomposed.noise_variance, *(mean for mean, _ in comparison.errors().values()))
    floor = (
        f"The noise is about {noise:.2g} of the target's variance, or less if the signal is too "
        "fine for these rows. No fit gets below the noise, and guessing the mean has the error 1."
    )
    kinds = _KINDS.format(
        benign="vanishes as rows are added", tempered="stays level", catastrophic="grows"
    )
    return [
        _cost(comparison, "squared error, as a share of the target's variance", floor),
        _together(
            "How much noise reaches new rows",
            {name: overfitting(fits[name], X, y) for name in (PLAIN, SPIKY)},
            "We add noise of our own to the training targets. The <i>amplification</i> is the "
            "share of its variance that turns up in the predictions for other rows. The verdict on "
            "plain interpolation depends on the features and the kernel, and not on the target. "
            f"{kinds} Open marks are fits that do not interpolate.",
        ),
        Section(
            "The spectrum",
            [f"The spectrum: {decomposed}"],
            (
                f"{decomposed._repr_html_()}<p>The kernel's <i>eigenvectors</i> are patterns over "
                "the rows, from coarse to fine. The larger its <i>eigenvalue</i>, the fewer rows "
                "it takes to learn a pattern. So a target that lies in the first few is easy.</p>"
            ),
        ),
    ]


class _SpikyClassifier(ClassifierMixin, BaseEstimator):
    """It chooses the spike's height anew for each set of labels, however noisy."""

    def __init__(self, kernel: kernels.Kernel) -> None:
        self.kernel = kernel

    def fit(self, X: Floats, y: np.ndarray) -> Self:
        self.classes_ = np.unique(y)
        regressor = estimators.SpikySmoothRegressor(self.kernel, normalize_x=False)
        self.regressor_ = regressor.fit(X, (y[:, None] == self.classes_).astype(float))
        return self

    def predict(self, X: Floats) -> np.ndarray:
        return self.classes_[self.regressor_.predict(X).argmax(1)]


def of_classes(kernel: kernels.Kernel, X: Floats, y: np.ndarray) -> list[Section]:
    fits = {
        PLAIN: estimators.KernelClassifier(kernel, np.inf, normalize_x=False),
        SPIKY: _SpikyClassifier(kernel),
        "early stopping": estimators.KernelClassifier(kernel, normalize_x=False),
        LINEAR: LogisticRegression(max_iter=1_000),
    }
    comparison = Comparison.of(fits, X, y)
    floor = (
        f"The noise, which is the share of labels that no fit could predict, is at most about "
        f"{min(mean for mean, _ in comparison.errors().values()):.2g}. Guessing the commonest "
        f"class has the error {1 - np.unique_counts(y).counts.max() / len(y):.2g}."
    )
    kinds = _KINDS.format(
        benign="is near 0", tempered="grows in step with the flips", catastrophic="far exceeds them"
    )
    return [
        _cost(comparison, "classification error", floor),
        _together(
            "How wrong labels harm new rows",
            {name: noise_profile(fits[name], X, y, draws=5) for name in (PLAIN, SPIKY)},
            "We flip some training labels to other classes, and test on rows that keep theirs. A "
            f"classifier that repeats the nearest row's label passes on every flip. {kinds}",
        ),
    ]
