"""A sentence of a paper, turned into a number that can fail."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from repro.runs.expect import Expectation

Status = Literal["holds", "fails", "undecided"]


@dataclass(frozen=True)
class Claim:
    """A statement, where it is made, the quantity with its expected value, and the outcome."""

    name: str
    source: str
    expected: str
    measured: float | list[float] | None
    status: Status


def claim(
    name: str,
    source: str,
    quantity: str,
    measured: Any,
    expectation: Expectation,
    *,
    enough: Any = True,
) -> Claim:
    """Check a measured number, or several.

    The claim is undecided if nothing could be measured (None, or an empty list), or if the run
    was not large or long `enough` to tell. NaN and infinity fail.
    """
    expected = f"{quantity}: {expectation.text}"
    if measured is None or np.size(measured) == 0:
        return Claim(name, source, expected, None, "undecided")
    values = np.asarray(measured, dtype=float)
    if not np.isfinite(values).all():
        return Claim(name, source, expected, None, "fails")
    checks = np.asarray(expectation.met_by(values))
    status: Status = "holds" if checks.all() else "fails"
    if not enough or checks.size == 0:
        status = "undecided"
    return Claim(name, source, expected, values.tolist(), status)


def markdown_table(claims: Iterable[Claim]) -> str:
    """The table that `verify` prints and the gallery shows."""
    rows = [["statement", "source", "expected", "measured", "status"], ["---"] * 5]
    for each in claims:
        values = np.atleast_1d([] if each.measured is None else each.measured)
        measured = ", ".join(f"{value:.4g}" for value in values) or "not measured"
        rows.append([each.name, each.source, each.expected, measured, each.status])
    return "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in rows)
