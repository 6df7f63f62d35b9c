"""The suspect labels of a table, by the numbers of its file's rows."""

import csv
import io
import re
from html import escape
from pathlib import Path
from urllib.parse import quote

from repro._core import files
from repro.diagnostics import _html
from repro.diagnostics._html import Section
from repro.diagnostics._table import Table
from repro.diagnostics._wrong_labels import LabelReport

_HEADER, _SHOWN = ("row", "label", "likely label", "score"), 20
_FORMULA = re.compile(r"[=+\-@\t\r](?![\d.]*$)")


def _stored(rows: list[tuple[str, ...]], page: Path) -> Path:
    """Beside the page. No file is replaced, since a user may have worked in it."""
    text = io.StringIO()
    # A spreadsheet would run a label that looks like a formula.
    safe = ([f"'{cell}" if _FORMULA.match(cell) else cell for cell in row] for row in rows)
    csv.writer(text).writerows([_HEADER, *safe])
    content = text.getvalue().encode("utf-8-sig", "replace")  # the mark tells Excel the encoding
    places = (
        Path(f"{each}.csv") for each in files.numbered(Path(f"{page.with_suffix('')}-suspects"))
    )
    file = next(each for each in places if not each.exists() or each.read_bytes() == content)
    with files.replacing(file) as opened:
        opened.write(content)
    return file


def listed(table: Table, report: LabelReport, page: Path) -> Section:
    """The worst are on the page, and all are written to a CSV file."""
    rows: list[tuple[str, ...]] = [
        (str(table.rows[i]), str(table.y[i]), str(report.suggested[i]), f"{report.scores[i]:.3f}")
        for i in report.rows
    ]
    if not rows:
        return Section("Suspect labels", [report.sentence], f"<p>{escape(report.sentence)}</p>")
    file, first = _stored(rows, page), ", ".join(row[0] for row in rows[:5])
    return Section(
        "Suspect labels",
        [f"{report} The worst are in row {first} of your file, and {file} lists them all."],
        f"{report._repr_html_()}{_html.table(_HEADER, rows[:_SHOWN])}"
        f'<p>The rows have the numbers of your file, and <a href="{quote(file.name)}">'
        f"{escape(file.name)}</a> lists them all. Each row was predicted by kernel ridge from all "
        "the others. Its <i>score</i> says how far the best other class then leads its label, so "
        "that 1 is about a certain mistake and 0 is a tie.</p>",
    )
