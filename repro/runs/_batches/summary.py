"""A sweep's claims as one tidy table, and as a picture with bands over the seeds."""

import csv
import io
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from repro._core import files, intervals
from repro.runs import _drawing, _style
from repro.runs._result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


Row = dict[str, Any]  # its columns differ in type


def rows(settings: Row, result: Result | None, run: str) -> list[Row]:
    """A row for each measured number; `index` counts the numbers of one claim."""

    code = result.environment.get("code", "") if result is not None else ""
    blank = dict.fromkeys(["claim", "expected"], "") | dict.fromkeys(["index", "measured"])
    row = (
        settings
        | blank
        | {"status": "error", "run": run, "code": code, "error": None, "covers": ""}
    )
    if result is None:
        return [row]
    return [
        row
        | {
            "claim": claim.name,
            "expected": claim.expected,
            "index": index,
            "measured": value,
            "status": claim.status,
            "covers": claim.covers,
            "error": None if claim.error is None else np.ravel(claim.error)[index].item(),
        }
        for claim in result.claims()
        for index, value in enumerate(
            claim.measured if isinstance(claim.measured, list) else [claim.measured]
        )
    ] or [row | {"status": "done"}]


def _draw(axis: "Axes", measured: list[Row], fields: list[str]) -> None:
    """The measured number against the first field; a line for each value of everything else."""
    across, others = (fields[0], [*fields[1:], "index"]) if fields else ("index", [])
    others = [field for field in others if len({row[field] for row in measured}) > 1]
    places = list(dict.fromkeys(row[across] for row in measured))
    lines: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in measured:
        label = ", ".join(f"{field} {row[field]}" for field in others)
        lines[label][places.index(row[across])].append(row["measured"])
    for label, points in lines.items():
        x = sorted(points)
        mean, error = np.transpose([intervals.mean_and_error(points[place]) for place in x])
        (line,) = axis.plot(x, mean, "o-", label=label)
        axis.fill_between(x, mean - error, mean + error, color=line.get_color(), alpha=0.2, lw=0)
        for place in x:
            axis.plot(
                [place] * len(points[place]), points[place], "_", color=line.get_color(), alpha=0.6
            )
    axis.set_xticks(range(len(places)), [str(place) for place in places], parse_math=False)
    axis.set_xlabel(across)
    axis.set_title(textwrap.fill(measured[0]["claim"], 52), parse_math=False)
    axis.set_ylabel(textwrap.fill(measured[0]["expected"], 40), fontsize=8, parse_math=False)
    if others:
        for text in axis.legend(fontsize=7).get_texts():
            text.set_parse_math(False)


def _cell(value: object) -> object:
    """A spreadsheet would run a text that begins like a formula, unless an apostrophe leads."""
    is_formula = isinstance(value, str) and value.startswith(tuple("=+-@\t\r"))
    return f"'{value}" if is_formula else value


def save(table: list[Row], fields: list[str], target: Path) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(table[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: _cell(value) for column, value in row.items()} for row in table)
    with files.replacing(target) as file:
        file.write(text.getvalue().encode())

    by_claim = defaultdict(list)
    for row in table:
        if row["measured"] is not None:
            by_claim[row["claim"]].append(row)
    if not by_claim:
        return
    columns = min(3, len(by_claim))
    with _style.style():
        figure, axes = _drawing.panels(
            -(-len(by_claim) // columns), columns, (3.9, 3), squeeze=False
        )
        for axis, measured in zip(axes.flat, by_claim.values(), strict=False):
            _draw(axis, measured, fields)
        for axis in axes.flat[len(by_claim) :]:
            axis.remove()
        figure.supxlabel("Means over the seeds, their 95% bands, and each run.", fontsize=8)
    with files.replacing(target.with_suffix(".png")) as file:
        figure.savefig(file, format="png")
