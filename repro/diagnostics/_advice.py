"""What the page of `diagnose` opens and ends with: the fits' errors, the advice, and its code."""

from html import escape
from typing import NamedTuple

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from repro.diagnostics import _html
from repro.diagnostics._candidates import GUESS, Candidate
from repro.diagnostics._comparison import Comparison
from repro.diagnostics._html import Section
from repro.diagnostics._splits import MOST_FITTED, splits
from repro.diagnostics._table import WILD, Table

_FITS = (
    "To <i>interpolate</i> is to fit every training row exactly, noise included. A <i>kernel</i> "
    "says how alike two rows are, and a kernel fit predicts a row from those like it. <i>Plain "
    "interpolation</i> takes the smoothest function that passes through all rows. <i>Kernel "
    "ridge</i> and <i>early stopping</i> accept errors at the training rows for a smoother "
    "function, by an amount that is tuned on held-out rows. <i>Spiky-smooth interpolation</i> "
    "puts the noise into a narrow spike at each training row, and elsewhere predicts as ridge "
    "does. A <i>linear model</i> adds up the columns, each with a weight. <i>Guessing</i> ignores "
    "the columns, and says the mean or the commonest class."
)
_OF_NUMBERS = (
    "The <i>squared error</i> is a share of the target's variance, so that 0 is perfect and about "
    "1 is no better than the mean. The <i>typical error</i> is the root of the mean squared error, "
    "in the target's own units."
)
_OF_CLASSES = (
    "The <i>classification error</i> is the share of rows that get a wrong class, and it hardly "
    "sees a rare class. So the advice goes by the <i>ranking error</i>, or 1 − AUC. That is how "
    "often a row of one class gets a lower score for it than a row of another class does, with "
    "every class counting the same. Guessing has 0.5."
)


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if 1e3 <= number < 1e12 else f"{number:.3g}"


class Advice(NamedTuple):
    table: Table
    fits: dict[str, Candidate]
    comparisons: list[Comparison]  # the one to go by is first

    @classmethod
    def of(cls, table: Table, fits: dict[str, Candidate]) -> "Advice":
        random, *others = (Comparison.of(fits, each, table) for each in splits(table))
        return cls(table, fits, [*sorted(others, key=lambda each: -each.difficulty), random])

    @property
    def beats_guessing(self) -> bool:
        return self.comparisons[0].advised != GUESS

    def _columns(self, comparison: Comparison) -> dict[str, list[str]]:
        """Each measure, for all fits."""

        def column(errors: dict[str, np.ndarray], unit: float = 1) -> list[str]:
            estimates = (comparison.estimate(own / unit) for own in errors.values())
            return [f"{mean:.3f} ± {half:.3f}" for mean, half in estimates]

        if self.table.y.dtype.kind != "f":
            return {
                "classification error": column(comparison.misses),
                "ranking error": column(comparison.losses),
            }
        return {
            "squared error": column(comparison.misses, self.table.y.var()),
            f"typical error in {self.table.target}": [
                _rounded(own.mean() ** 0.5) for own in comparison.misses.values()
            ],
        }

    def _noise(self) -> str:
        errors = {name: own.mean() for name, own in self.comparisons[0].misses.items()}
        least = min(errors.values())
        if self.table.y.dtype.kind == "f":
            return (
                "The noise, which is what no fit could predict, is at most about "
                f"{min(1, least / self.table.y.var()):.2g} of the target's variance, or "
                f"{_rounded(least**0.5)} in its units."
            )
        return (
            "The noise, which is the share of labels that no fit could predict, is at most about "
            f"{least:.2g}. Guessing the commonest class has the error {errors[GUESS]:.2g}."
        )

    def _reasons(self) -> list[str]:
        table, (first, *others) = self.table, self.comparisons
        said = [f"The groups are those of the column {table.group!r}."] * (table.groups is not None)
        said += [f"The time is that of the column {table.time!r}."] * (table.times is not None)
        if wild := dict(table.readings).get(table.target, "").partition(WILD)[2]:
            said.append(f"The errors lean on the target's {WILD}{wild}. Check those first.")
        return said + [
            f"If your next rows are like {each.split.name}, use {each.advised}."
            for each in others
            if each.advised not in (first.advised, GUESS)
        ]

    def opening(self) -> Section:
        first, noise = self.comparisons[0], self._noise()
        advice, lists, tables = " ".join([first.advice(), *self._reasons()]), [], ""
        for comparison in self.comparisons:
            columns, name = self._columns(comparison), comparison.split.name
            rows = list(zip(self.fits, *columns.values(), strict=True))
            tables += _html.table((f"on {name}", *columns), rows)
            for measure, cells in columns.items():
                each = "; ".join(map(" ".join, zip(self.fits, cells, strict=True)))
                lists.append(f"On {name}, the {measure} is: {each}.")
        method = " ".join(each.split.explanation for each in self.comparisons)
        if len(self.table.y) > 1.25 * MOST_FITTED:
            method += (
                f" A fit saw at most {MOST_FITTED:,} of those rows, so on all of them it will err "
                "less, and a kernel fit gains more from that than a linear one."
            )
        measures = _OF_NUMBERS if self.table.y.dtype.kind == "f" else _OF_CLASSES
        verdict = [] if self.beats_guessing else ["Nothing beats guessing here."]
        return Section(
            "Which fit to use",
            ["\n".join(verdict + lists), noise, advice],
            f"<p><b>{escape(advice)}</b></p>{tables}<p>{escape(noise)}</p>"
            f"<p>{method} The sign ± gives the 95% interval. {measures}</p><p>{_FITS}</p>",
        )

    def ending(self, reading: str) -> Section:
        """`reading` has the arguments of `read_table`."""
        first = self.comparisons[0]
        fit, source = self.fits[first.advised], first.split.groups_source
        takes_groups = source and has_fit_parameter(fit.estimator, "groups")
        code = (
            f"from repro.diagnostics import read_table\n{fit.imports}\n"
            f"table = read_table({reading})\n"
            f"model = {fit.source}.fit(table.X, {fit.targets}"
            f"{f', groups={source}' if takes_groups else ''})"
        )
        return Section("The advised model in Python", [code], f"<pre>{escape(code)}</pre>")
