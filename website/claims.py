"""Tables of claims. Each cell has its column's title, so that a phone can show a row as a card."""

import re
from html import escape

from markdown.extensions.toc import slugify_unicode

from repro import runs
from repro.runs._claims import _measured, _second_outcome


def anchor(name: str) -> str:
    return slugify_unicode(name, "-")


def _status(claim: runs.Claim, siblings: list[runs.Claim]) -> str:
    """With its cause, in which the control leads to its own row."""
    cause = escape(claim.cause)
    for name in (each.name for each in siblings):
        link = f'<a href="#{anchor(name)}">{escape(name)}</a>'
        cause = cause.replace(f"Control: {escape(name)}.", f"Control: {link}.")
    return f"<b>{claim.status}</b>: {cause}" if cause else claim.status


def _again(claim: runs.Claim) -> str:
    return re.sub(r"\*\*(\w+)\*\*", r"<b>\1</b>", _second_outcome(claim))


def _table(rows: dict[str, dict[str, str]]) -> str:
    """From the attributes of each row, and its cells under their titles."""
    titles = [title for title in next(iter(rows.values())) if any(r[title] for r in rows.values())]
    head = "".join(f"<th>{title}</th>" for title in titles)
    body = "".join(
        f"<tr {own}>" + "".join(f'<td data-title="{t}">{cells[t]}</td>' for t in titles) + "</tr>"
        for own, cells in rows.items()
    )
    table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return f'<div class="claims">{table}</div>'


def of_a_figure(claims: list[runs.Claim]) -> str:
    return _table(
        {
            f'id="{anchor(claim.name)}"': {
                "statement": escape(claim.name),
                "status": _status(claim, claims),
                "measured": _measured(claim.measured, claim.error),
                "expected": escape(claim.expected),
                "source": escape(claim.source),
                "covers": escape(claim.covers),
                "fresh seed": _again(claim),
            }
            for claim in claims
        }
    )


def of_all(claims: dict[str, list[runs.Claim]]) -> str:
    rows = {}
    for name, own in claims.items():
        paper, page = name.split(".")[0], f"{name.replace('.', '/')}.html"
        for index, claim in enumerate(own):
            marks = f'id="{name}-{index}" data-paper="{paper}" data-status="{claim.status}"'
            rows[marks] = {
                "statement": f'<a href="{page}#{anchor(claim.name)}">{escape(claim.name)}</a>',
                "status": claim.status,
                "measured": _measured(claim.measured, claim.error),
                "figure": name,
                "source": escape(claim.source),
                "covers": escape(claim.covers),
                "fresh seed": (claim.replication or {}).get("status", ""),
            }
    return _table(rows)
