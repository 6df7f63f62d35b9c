"""The diagnosis of one table, as a page that needs no other file."""

import hashlib
import inspect
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any, get_args

import numpy as np

from repro._core import checks, files
from repro._core.rows import labelled
from repro.diagnostics import _candidates, _findings, _html, _suspects
from repro.diagnostics._advice import Advice
from repro.diagnostics._candidates import Candidate, KernelName
from repro.diagnostics._comparison import can_tune
from repro.diagnostics._html import Section
from repro.diagnostics._quantities import DateOrder, Decimal
from repro.diagnostics._report import LEAST_ROWS
from repro.diagnostics._splits import MOST_FITTED
from repro.diagnostics._table import Table, Task, read_table
from repro.diagnostics._wrong_labels import wrong_labels
from repro.errors import InputError
from repro.kernels import Kernel

_OPENING = '<!doctype html>\n<meta name="generator" content="repro diagnose">'
_HEAD = """<html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 1.05rem/1.5 sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
body { overflow-wrap: break-word } table { border-collapse: collapse; margin: 1rem 0 }
table { display: block; overflow-x: auto }
pre { white-space: pre-wrap; background: #f4f4f4; padding: .6rem }
th, td { border-bottom: 1px solid #ccc; padding: .2rem 1.5rem .2rem 0; text-align: left }
</style>"""
_LEAST_OF_A_CLASS = 5  # one for each fold


def _require_enough(table: Table) -> None:
    if len(table.y) < LEAST_ROWS:
        raise InputError(f"A diagnosis needs at least {LEAST_ROWS} rows; got {len(table.y)}.")
    classes, counts = np.unique_counts(table.y)
    if table.y.dtype.kind != "f" and counts[second := counts.argsort()[-2]] < _LEAST_OF_A_CLASS:
        raise InputError(
            f"The second commonest class, {str(classes[second])!r}, is in {counts[second]} of "
            f"{len(table.y):,} rows. Judging a fit needs two classes of {_LEAST_OF_A_CLASS} rows "
            "or more, so add rows or merge classes."
        )


def _kinds(table: Table, fits: dict[str, Candidate], kernel: Kernel) -> tuple[list[Section], str]:
    """The sections on the kind of overfitting, and a sentence on the rows that they use."""
    order = np.random.default_rng(0).permutation(len(table.y))
    rows = order[np.sort(labelled(table.X[order])[0])][:MOST_FITTED]
    X, y = _candidates.scaled(table.X)[rows], table.y[rows]
    counts = np.unique_counts(y).counts
    if len(rows) < LEAST_ROWS or len(y) - counts.max() < 2 * _LEAST_OF_A_CLASS:
        return [], "Too few rows differ to tell the kind of overfitting."
    found = (
        _findings.of_numbers(fits, kernel, X, y)
        if y.dtype.kind == "f"
        else _findings.of_classes(fits, X, y)
    )
    return found, f"The kind of overfitting is judged on {len(rows):,} rows with distinct features."


def _sections(table: Table, kernel_name: KernelName, page: Path, reading: str) -> list[Section]:
    _require_enough(table)
    are_classes, columns = table.y.dtype.kind != "f", table.X.shape[1]
    fits = (_candidates.for_classes if are_classes else _candidates.for_numbers)(
        kernel_name, columns
    )
    kernel, source = _candidates.kernel_of(kernel_name, columns)
    advice, (kinds, used), suspects = Advice.of(table, fits), _kinds(table, fits, kernel), []
    # If nothing beats guessing, any label is as good as another.
    if are_classes and advice.beats_guessing and can_tune(table.X, np.unique_inverse(table.y)[1]):
        X = _candidates.scaled(table.X)
        report = wrong_labels(X, table.y, kernel=kernel, groups=table.groups)
        suspects = [_suspects.listed(table, report, page)]
    said = " ".join([*table.notes, used])
    account = Section(
        "How the table was read",
        [f"{said} {'; '.join(': '.join(each) for each in table.readings)}."],
        f"<p>{escape(said)} Measurements were standardised, and the kernel is "
        f"<code>{source}</code>.</p>{_html.table(('column', 'read as'), table.readings)}",
    )
    return [advice.opening(), *suspects, *kinds, account, advice.ending(reading)]


def diagnose(
    file: Path | str,
    target: str,
    drop: Sequence[str] = (),
    kernel: KernelName = "ntk",
    out: Path | str | None = None,
    *,
    task: Task | None = None,
    header: bool = True,
    encoding: str = "utf-8",
    sheet: str | None = None,
    decimal: Decimal | None = None,
    dates: DateOrder | None = None,
    group: str | None = None,
    time: str | None = None,
) -> tuple[Path, list[str]]:
    """Ask what overfitting costs on a table, and write the answer as one page.

    Args:
        file: A table as text, or a workbook of Excel or LibreOffice.
        target: The column to predict.
        drop: Columns to leave out. All others are the features.
        kernel: "ntk", "laplace" or "gaussian".
        out: The page. By default it is NAME-diagnosis.html, here, and gets a number if that page
            answers another question. A given page is replaced only if it answers this one.
        task: "regression" or "classification". By default text, and up to ten whole numbers, are
            classes.
        header: Whether a row names the columns. If none does, they are called 1, 2, …
        encoding: That of a text file without a byte-order mark.
        sheet: The sheet of a workbook, if several have the target.
        decimal: "point" or "comma", where the numbers leave that open.
        dates: "day-first" or "month-first", where the dates leave that open.
        group: The column, such as the patient, whose rows belong together. It is then no feature.
            By default an identifier that repeats gives the groups.
        time: The column that puts the rows in order. By default it is one of dates.

    Returns:
        The page, and its findings in words. Suspect labels are listed beside the page, in
        a file that ends in -suspects.csv.

    Example:
        >>> from sklearn.datasets import load_diabetes
        >>> from repro.diagnostics import diagnose
        >>> load_diabetes(as_frame=True).frame[:60].to_csv("diabetes.csv", index=False)
        >>> diagnose("diabetes.csv", "target")[0].name
        'diabetes-diagnosis.html'
    """
    checks.choice("kernel", kernel, get_args(KernelName))
    if out is not None:
        files.require_ours(Path(out), _OPENING)
    file = Path(file)
    options: dict[str, Any] = {
        "drop": drop if isinstance(drop, str) else tuple(drop),
        "task": task,
        "header": header,
        "encoding": encoding,
        "sheet": sheet,
        "decimal": decimal,
        "dates": dates,
        "group": group,
        "time": time,
    }
    table, usual = read_table(file, target, **options), inspect.signature(read_table).parameters
    given = [f"{name}={own!r}" for name, own in options.items() if own != usual[name].default]
    reading = ", ".join([repr(str(file)), repr(str(target)), *given])
    asked = file.resolve(), table.target, sorted(drop), kernel, table.y.dtype.kind, sheet
    asked += (group, time) if group or time else ()  # type: ignore[assignment]
    question = hashlib.sha256(repr(asked).encode()).hexdigest()[:12]
    opening = f'{_OPENING}\n<meta name="question" content="{question}">'
    if out is not None:
        files.require_ours(Path(out), opening)
    pages = (Path(f"{each}.html") for each in files.numbered(Path(f"{file.stem}-diagnosis")))
    page = Path(out or next(each for each in pages if files.may_write(each, opening)))
    sections = _sections(table, kernel, page, reading)
    title = escape(f"{table.target} in {file.name}")
    lines = [
        opening,
        _HEAD,
        f"<title>{title}</title>",
        f"<h1>Does it hurt to overfit {title}?</h1>",
        *(f"<h2>{section.heading}</h2>\n{section.html}" for section in sections),
        "",
    ]
    files.write_page(page, "\n".join(lines), _OPENING)
    return page, [finding for section in sections for finding in section.findings]
