"""Both diagnoses of one table, as a page that needs no other file."""

from html import escape
from typing import Literal

from sklearn.preprocessing import scale

from repro import estimators, kernels
from repro._core.types import Floats
from repro.diagnostics._overfitting import overfitting
from repro.diagnostics._report import _PAGE_OPENING
from repro.diagnostics._spectrum import spectrum

_KernelName = Literal["ntk", "laplace", "gaussian"]


def _page(
    title: str, X: Floats, y: Floats, names: list[str], kernel_name: _KernelName
) -> tuple[str, list[str]]:
    """The page's HTML, and its findings in words."""
    X, y, d = scale(X), scale(y), X.shape[1]
    kernel = {
        "ntk": kernels.ReluNTK(),
        "laplace": kernels.Laplace(round(d**0.5, 2)),
        "gaussian": kernels.Gaussian(float(d)),
    }[kernel_name]
    reports = {
        "Plain interpolation": overfitting(estimators.MinNormRegressor(kernel), X, y),
        "Spiky-smooth interpolation": overfitting(estimators.SpikySmoothRegressor(kernel), X, y),
        "The spectrum": spectrum(kernel, X, y),
    }
    lines = [
        _PAGE_OPENING,
        f'<meta charset="utf-8">\n<title>{escape(title)}</title>',
        "<style>body { font: 1.05rem/1.5 sans-serif; max-width: 58rem; margin: 2rem auto }</style>",
        f"<h1>Is overfitting benign on {escape(title)}?</h1>",
        f"<p>The target is <b>{escape(names[-1])}</b>, in {len(y):,} rows. The features are "
        f"{escape(', '.join(names[:-1]))}. All columns were standardised, so errors are shares of "
        f"the target's variance. The kernel is <code>{kernel}</code>. Bands are 95% intervals over "
        "draws from this table, and open marks are fits that do not interpolate.</p>",
        *(f"<h2>{heading}</h2>\n{report._repr_html_()}" for heading, report in reports.items()),
    ]
    return "\n".join([*lines, ""]), [f"{heading}: {report}" for heading, report in reports.items()]
