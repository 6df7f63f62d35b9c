"""The pieces of the page of `diagnose`."""

from collections.abc import Sequence
from html import escape
from typing import NamedTuple


class Section(NamedTuple):
    heading: str
    findings: list[str]  # in plain text, which the command prints too
    html: str


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (
        "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
        for tag, row in [("th", header), *(("td", row) for row in rows)]
    )
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table>"
