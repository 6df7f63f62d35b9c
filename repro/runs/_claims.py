"""A sentence of a paper, turned into a number that can fail."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from repro._core.types import Floats
from repro.errors import InputError
from repro.runs._statistics import Estimate
from repro.runs.expect import Expectation

Status = Literal["holds", "fails", "undecided", "differs"]


@dataclass(frozen=True)
class Claim:
    """A statement, where it is made, the quantity with its expected value, and the outcome.

    Attributes:
        status: "holds", "fails", "undecided" or "differs".
        cause: For "differs", why the statement does not reproduce, and what that cause predicts.
        error: The half-width of the 95% interval of each measured value, if it has one.
        covers: Whether it is about networks or kernels, and at which sizes.
        replication: After `repro replicate`, the "seed", "measured", "error" and "status" of the
            second run.

    Example:
        >>> from repro.runs import Claim
        >>> Claim("The risk falls", "Theorem 4.1", "slope: ≤ 0", -0.68, "holds").measured
        -0.68
    """

    name: str
    source: str
    expected: str
    measured: float | list[float] | None
    status: Status
    cause: str = ""
    error: float | list[float] | None = None
    covers: str = ""
    replication: dict[str, Any] | None = None


def covering(subject: str, **sizes: ArrayLike) -> str:
    """Say what a claim covers.

    Args:
        subject: What was measured, such as "networks" or "kernels".
        **sizes: For each name, the value or the values that it took.

    Returns:
        A text for `claim(…, covers=…)`.

    Example:
        >>> from repro.runs import covering
        >>> covering("networks", n=[4, 8], m=[100, 1_000, 10_000], draws=5)
        'networks; n = 4, 8; m = 100 to 10,000; draws = 5'
    """

    def written(values: ArrayLike) -> str:
        each = [f"{v:,.0f}" if v == round(v) else f"{v:g}" for v in np.unique(values).tolist()]
        return ", ".join(each) if len(each) < 3 else f"{each[0]} to {each[-1]}"

    return "; ".join([subject, *(f"{k} = {written(v)}" for k, v in sizes.items() if np.size(v))])


def _status(
    values: Floats, errors: Floats, expected: Expectation, excused: Expectation | None
) -> Status:
    """Every point of an interval counts, so one that crosses a bound decides nothing."""
    points = [values + step * errors for step in np.linspace(-1, 1, 201 if errors.any() else 1)]
    met = np.array([np.ravel(expected.met_by(point)) for point in points])
    if met.size == 0:
        return "undecided"
    if errors.any() and met.shape[1] != values.size:
        raise InputError(
            f'"{expected.text}" compares values with each other, and cannot use their intervals. '
            "Claim their differences or ratios in its place."
        )
    allowed = met
    if excused:
        predicted = np.array([np.ravel(excused.met_by(point)) for point in points])
        is_alike = predicted.shape == met.shape
        allowed = met | (
            predicted if is_alike else predicted.all(1, keepdims=True) & (predicted.size > 0)
        )
    if not allowed.any(0).all():
        return "fails"
    if met.all():
        return "holds"
    return "differs" if allowed.all() and not met.any(0).all() else "undecided"


def claim(
    name: str,
    source: str,
    quantity: str,
    measured: ArrayLike | Estimate | None,
    expectation: Expectation,
    *,
    covers: str = "",
    enough: bool | np.bool_ = True,
    differs: str | None = None,
    predicts: Expectation | None = None,
    control: Claim | None = None,
) -> Claim:
    """Check a measured number, or several, against what a statement predicts.

    Args:
        name: The statement.
        source: Where it is made, such as "Theorem 4.1".
        quantity: What was measured.
        measured: Its value or values. None or an empty list leaves the claim undecided, and NaN or
            infinity fails. An `Estimate` holds or fails only if its whole interval does.
        expectation: One of `runs.expect`.
        covers: What it is about and at which sizes, as `covering` writes that.
        enough: Whether the run was large and long enough to tell. If not, the claim is undecided.
        differs: Once it is understood why the statement does not reproduce, the cause.
        predicts: Where that cause puts the values that miss. There the status is "differs", and
            anywhere else it is "fails".
        control: A claim that shows the cause. It must hold for the cause to excuse anything. A
            cause without one is marked as a conjecture.

    Returns:
        The claim with its status.

    Example:
        >>> from repro.runs import claim, expect
        >>> claim("The gap falls as n⁻²", "Figure 1", "slope", -1.98, expect.near(-2, 0.1)).status
        'holds'
    """
    if differs is not None and not (isinstance(differs, str) and differs.strip()):
        raise InputError(f"differs must state the cause in a sentence; got {differs!r}.")
    if (differs is None) != (predicts is None):
        raise InputError(
            "A cause and its prediction go together, or the cause would excuse any miss. Give "
            "both, as in differs='…', predicts=expect.between(0.3, 0.8)."
        )
    found = Claim(name, source, f"{quantity}: {expectation.text}", None, "undecided", covers=covers)
    value, error = measured if isinstance(measured, Estimate) else (measured, None)
    if value is None or np.size(value) == 0:
        return found
    values = np.asarray(value, dtype=float)
    values = values.ravel() if values.ndim > 1 else values
    errors = np.zeros_like(values) if error is None else np.reshape(error, values.shape)
    if not np.isfinite(values).all() or np.isnan(errors).any():
        return replace(found, status="fails")
    found = replace(found, measured=values.tolist())
    if np.isinf(errors).any():
        return found
    found = replace(found, error=None if error is None else errors.tolist())
    if not enough:
        return found
    excused = None if control and control.status == "fails" else predicts
    status = _status(values, errors, expectation, excused)
    if status != "differs" or not (differs and predicts):
        return replace(found, status=status)
    if control and control.status != "holds":
        return found
    said = (
        f"{differs} Control: {control.name}."
        if control
        else f"Conjecture: {differs.removeprefix('Conjecture: ')}"
    )
    return replace(found, status=status, cause=f"{said} Prediction: {predicts.text}.")


def _measured(measured: float | list[float] | None, error: float | list[float] | None) -> str:
    values = np.atleast_1d([] if measured is None else measured)
    errors = [""] * len(values) if error is None else [f" ± {e:.2g}" for e in np.ravel(error)]
    return ", ".join(f"{v:.4g}{e}" for v, e in zip(values, errors, strict=True)) or "not measured"


def _second_outcome(claim: Claim) -> str:
    if not (again := claim.replication):
        return ""
    status = again["status"] if again["status"] == claim.status else f"**{again['status']}**"
    return f"{status}: {_measured(again['measured'], again['error'])}"


def markdown_table(claims: Iterable[Claim]) -> str:
    """The table that `verify` prints and the gallery shows."""
    every = list(claims)
    again = [f"with the seed {each.replication['seed']}" for each in every if each.replication][:1]
    head = ["statement", "source", "covers", "expected", "measured", "status", *again]
    rows = [head, ["---"] * len(head)]
    for each in every:
        status = f"**{each.status}**: {each.cause}" if each.cause else each.status
        outcomes = _measured(each.measured, each.error), status, _second_outcome(each)
        rows.append([each.name, each.source, each.covers, each.expected, *outcomes][: len(head)])
    cells = [[cell.replace("|", r"\|").replace("\n", " ") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in cells) if len(rows) > 2 else ""


def decided_table(claims: list[Claim]) -> str:
    """What a run shows: the claims that its sizes decide, and a count of the others."""
    decided = [each for each in claims if each.status != "undecided"]
    left = len(claims) - len(decided)
    rest = f"This run is too small to judge {left} of the {len(claims)} claims. `verify` lists all."
    return f"{markdown_table(decided)}\n\n{rest if left else ''}".strip()
