"""What the page of `diagnose` says of the kind of overfitting, for numbers and for classes."""

from collections.abc import Mapping
from html import escape
from typing import TYPE_CHECKING

import numpy as np
from sklearn.preprocessing import scale

from repro import kernels
from repro._core.types import Floats
from repro.diagnostics._candidates import PLAIN, SPIKY, Candidate
from repro.diagnostics._html import Section
from repro.diagnostics._noise_profile import NoiseProfile, noise_profile
from repro.diagnostics._overfitting import OverfittingReport, overfitting
from repro.diagnostics._report import picture
from repro.diagnostics._spectrum import spectrum

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FLIPPED_ROWS = 750
_KINDS = (
    "Overfitting is <i>benign</i> if its harm {benign}, <i>tempered</i> if it {tempered}, and "
    "<i>catastrophic</i> if it {catastrophic} (Mallinar et al., 2022). Bands are 95% intervals "
    "over draws from this table."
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


def of_numbers(
    fits: dict[str, Candidate], kernel: kernels.Kernel, X: Floats, y: Floats
) -> list[Section]:
    y = scale(y)
    decomposed = spectrum(kernel, X, y)
    kinds = _KINDS.format(
        benign="vanishes as rows are added", tempered="stays level", catastrophic="grows"
    )
    return [
        _together(
            "How much noise reaches new rows",
            {name: overfitting(fits[name].estimator, X, y) for name in (PLAIN, SPIKY)},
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


def of_classes(fits: dict[str, Candidate], X: Floats, y: np.ndarray) -> list[Section]:
    size = min(3 * len(X) // 4, _MOST_FLIPPED_ROWS)
    kinds = _KINDS.format(
        benign="is near 0", tempered="grows in step with the flips", catastrophic="far exceeds them"
    )
    return [
        _together(
            "How wrong labels harm new rows",
            {
                name: noise_profile(fits[name].estimator, X, y, size=size, draws=5)
                for name in (PLAIN, SPIKY)
            },
            "We flip some training labels to other classes, and test on rows that keep theirs. A "
            f"classifier that repeats the nearest row's label passes on every flip. {kinds}",
        ),
    ]
