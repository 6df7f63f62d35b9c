"""A sentence of a paper, turned into a number that can fail."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from repro.errors import InputError
from repro.runs.expect import Expectation

Status = Literal["holds", "fails", "undecided", "differs"]


@dataclass(frozen=True)
class Claim:
    """A statement, where it is made, the quantity with its expected value, and the outcome.

    Attributes:
        status: "holds", "fails", "undecided" or "differs".
        cause: For "differs", why the statement does not reproduce.

    Example:
        >>> Claim("The risk falls", "Theorem 4.1", "slope: ≤ 0", -0.68, "holds").measured
        -0.68
    """

    name: str
    source: str
    expected: str
    measured: float | list[float] | None
    status: Status
    cause: str = ""


def claim(
    name: str,
    source: str,
    quantity: str,
    measured: ArrayLike | None,
    expectation: Expectation,
    *,
    enough: bool | np.bool_ = True,
    differs: str | None = None,
) -> Claim:
    """Check a measured number, or several, against what a statement predicts.

    Args:
        name: The statement.
        source: Where it is made, such as "Theorem 4.1".
        quantity: What was measured.
        measured: Its value or values. None or an empty list leaves the claim undecided, and NaN or
            infinity fails.
        expectation: One of `runs.expect`.
        enough: Whether the run was large and long enough to tell. If not, the claim is undecided.
        differs: Once it is understood why the statement does not reproduce, the cause. An unmet
            expectation then has the status "differs" in place of "fails".

    Returns:
        The claim with its status.

    Example:
        >>> from repro.runs import expect
        >>> claim("The gap falls as n⁻²", "Figure 1", "slope", -1.98, expect.near(-2, 0.1)).status
        'holds'
    """
    if differs is not None and not (isinstance(differs, str) and differs.strip()):
        raise InputError(f"differs must state the cause in a sentence; got {differs!r}.")
    expected = f"{quantity}: {expectation.text}"
    if measured is None or np.size(measured) == 0:
        return Claim(name, source, expected, None, "undecided")
    values = np.asarray(measured, dtype=float)
    if not np.isfinite(values).all():
        return Claim(name, source, expected, None, "fails")
    met = np.asarray(expectation.met_by(values))
    if not enough or met.size == 0:
        return Claim(name, source, expected, values.tolist(), "undecided")
    if differs and not met.all():
        return Claim(name, source, expected, values.tolist(), "differs", differs)
    return Claim(name, source, expected, values.tolist(), "holds" if met.all() else "fails")


def markdown_table(claims: Iterable[Claim]) -> str:
    """The table that `verify` prints and the gallery shows."""
    rows = [["statement", "source", "expected", "measured", "status"], ["---"] * 5]
    for each in claims:
        values = np.atleast_1d([] if each.measured is None else each.measured)
        measured = ", ".join(f"{value:.4g}" for value in values) or "not measured"
        status = f"**{each.status}**: {each.cause}" if each.cause else each.status
        rows.append([each.name, each.source, each.expected, measured, status])
    cells = [[cell.replace("|", r"\|").replace("\n", " ") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)
