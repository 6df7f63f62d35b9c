"""A user's table as features and a target, with an account of how it was read."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import pandas as pd

from repro._core import checks, memory, progress
from repro._core.types import Floats
from repro.diagnostics import _quantities, _rows, _structure
from repro.diagnostics._cells import key, read_cells
from repro.diagnostics._quantities import DATE, TEXT, TIME, DateOrder, Decimal
from repro.errors import InputError

Task: TypeAlias = Literal["regression", "classification"]
_MOST_CODES, _MOST_CATEGORIES, _MOST_CLASSES, _LONGEST_CLASS = 10, 20, 100, 200
_SLIPS = 0.1  # the share of a category's cells that may be spelt otherwise
WILD = "cells far from all others"
_FAR = 5  # times the range of the middle 90% of a column
_IDENTIFIER = re.compile(
    r"(?i)|#|unnamed: \d+|(.*[ _.-])?(id|index|idx|row|key|no|nr|number)\.?|(?-i:.*[a-z]I[Dd])"
)
_KINDS = {DATE: "dates, counted in days", TIME: "times, counted in hours", "": "numbers"}


class Table(NamedTuple):
    """What `read_table` gives."""

    X: Floats
    y: np.ndarray  # numbers, or the names of classes
    target: str
    readings: list[tuple[str, str]]  # each column's name, and how it was read
    notes: list[str]
    rows: np.ndarray  # the number that each row of X has in the file
    groups: np.ndarray | None = None  # a number that the rows of one group share
    times: Floats | None = None
    group: str = ""  # the name of the column that gave the groups
    time: str = ""


def _place(name: str, names: list[str], file: Path) -> int:
    exact = [i for i, own in enumerate(names) if own == name.strip()]
    found = exact or [i for i, own in enumerate(names) if key(own) == key(name)]
    if len(found) > 1:
        raise InputError(f"{file} has {len(found)} columns named {name!r}. Give each its own name.")
    if not found:
        raise InputError(f"{file} has no column {name!r}, but {', '.join(map(repr, names[:20]))}.")
    return found[0]


def _first(cells: pd.Series) -> str:
    return f"{str(cells.iloc[0])[:30]!r} in row {cells.index[0]}"


def _listed(rows: pd.Index) -> str:
    return f"row {', '.join(map(str, rows[:5]))}{', …' * (len(rows) > 5)}"


def _categories(cells: pd.Series) -> tuple[pd.Series, str]:
    """The texts. Spellings that differ in case or spaces join only if the others are rare."""
    texts = cells.map(lambda cell: f"{cell:.15g}" if isinstance(cell, float) else str(cell))
    counts, slips = (
        texts.value_counts(sort=False).sort_values(ascending=False, kind="stable"),
        dict[str, str](),
    )
    alike = counts[counts.index.map(key).duplicated(keep=False)]
    for _, own in alike.groupby(key):
        if own.iloc[1:].sum() <= max(1, _SLIPS * own.sum()):
            slips |= dict.fromkeys(own.index[1:], own.index[0])
    if not slips:
        return texts, ""
    slipped = texts[texts.isin(list(slips))]
    usual = slips[slipped.iloc[0]][:30]
    said = f"; rare spellings joined: {len(slipped):,}, such as {_first(slipped)} to {usual!r}"
    return texts.map(lambda text: slips.get(text, text)), said


def _one_hot(kinds: pd.Series, among: pd.Series) -> list[Floats]:
    common = sorted(among.value_counts().sort_index().nlargest(_MOST_CATEGORIES).index, key=key)
    return [(kinds == each).to_numpy(float) for each in common]


def _are_codes(values: pd.Series) -> bool:
    given = values.dropna()
    return given.nunique() <= min(_MOST_CODES, len(given) / 4) and (given == given.round()).all()


def _wild(cells: pd.Series, values: pd.Series) -> str:
    low, high = values.quantile(0.05, "higher"), values.quantile(0.95, "lower")
    beyond = np.maximum(low - values, values - high).sort_values(ascending=False)
    wild = cells[beyond.index[(beyond > _FAR * (high - low)) & (high > low)]]
    return f"; {WILD}, kept: {len(wild):,}, such as {_first(wild)}" if len(wild) else ""


def _feature(name: str, cells: pd.Series, found: pd.DataFrame | None) -> tuple[list[Floats], str]:
    """The columns that stand for one of the table's, and in words how it was read."""
    if found is None or ((found.unit == TEXT).any() and _are_codes(found.value)):
        kinds, slips = _categories(cells)
        if (count := kinds.nunique()) < 2:
            return [], "left out, since it does not vary"
        if count > max(_MOST_CATEGORIES, len(kinds) / 2):
            return [], f"left out, as free text or codes with {count:,} different entries"
        said = f"{count:,} categories, with a column of 0 and 1 for each"
        return _one_hot(kinds, kinds), said + f" of the {_MOST_CATEGORIES} commonest" * (
            count > _MOST_CATEGORIES
        ) + slips
    values, words = found.value, cells[found.unit == TEXT]
    if values.nunique() < 2 and words.empty:
        return [], "left out, since it does not vary"
    unit = _quantities.unit_of(found)
    said = _KINDS.get(unit, f"numbers in {unit}") + _wild(cells, values)
    if not unit and values.is_unique and (values == values.round()).all():
        if _IDENTIFIER.fullmatch(name):
            return [], "left out, as the numbers of the rows"
        if (values.diff()[1:] == 1).all():
            said += ", which only count the rows; --drop leaves them out"
    if gaps := int(values.isna().sum()):
        said += f"; cells without one, filled with the median: {gaps:,}"
    if len(words):
        said += f"; {len(words):,} of those hold text, such as {_first(words)}, which is a category"
    texts = cells.astype(str)
    return [values.fillna(values.median()).to_numpy(), *_one_hot(texts, texts[words.index])], said


def _target(
    name: str, cells: pd.Series, found: pd.DataFrame | None, task: Task | None
) -> tuple[pd.Series, str]:
    """It has only the rows that have a target."""
    if found is None and task == "regression":
        raise InputError(f"The column {name!r} holds text, which --task regression cannot take.")
    hint = ""
    if found is not None:
        words, values = cells[found.unit == TEXT], found.value.dropna()
        if task is None and len(words) and not _are_codes(values):
            raise InputError(
                f"The column {name!r} has numbers, but also {_first(words)}. --task regression "
                "leaves such rows out, and --task classification takes every entry for a class."
            )
        if task == "regression" or (task is None and not _are_codes(values)):
            return values, f"the target, as numbers{_wild(cells, values)}"
        cells = found.value.astype(object).fillna(cells) if len(words) else values
        hint = "; --task regression takes them for numbers" * (task is None)
    labels, slips = _categories(cells[cells != ""])
    counts = labels.value_counts()
    if (
        len(counts) > min(_MOST_CLASSES, max(2, len(labels) / 2))
        or max(map(len, labels), default=0) > _LONGEST_CLASS
    ):
        raise InputError(
            f"The column {name!r} would be {len(counts):,} classes, such as {_first(labels)}. Name "
            "another target, or write it as plain numbers."
        )
    listed = ", ".join(f"{label!r} ({count:,})" for label, count in counts.items())
    return labels, f"the target, as {len(counts)} classes: {listed}{slips}{hint}"


def read_table(
    file: Path | str,
    target: str,
    drop: Sequence[str] = (),
    *,
    task: Task | None = None,
    header: bool = True,
    encoding: str = "utf-8",
    sheet: str | None = None,
    decimal: Decimal | None = None,
    dates: DateOrder | None = None,
    group: str | None = None,
    time: str | None = None,
) -> Table:
    r"""Read a table as `diagnose` does. What can be read in two ways is refused.

    Args:
        file: A table as text, or a workbook of Excel or LibreOffice.
        target: The column to predict.
        drop: Columns to leave out. All others are the features.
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
        The features `X`, the targets `y`, and the file's numbers of those `rows`. The `readings`
        say how each column was read, and the `notes` which rows were left out. Its `groups` and
        `times` are None if the table has none.

    Example:
        >>> from pathlib import Path
        >>> from repro.diagnostics import read_table
        >>> _ = Path("sales.csv").write_text("Sales\nshop;price\nA;1,5\nB;2\nTotal;3,5\n")
        >>> table = read_table("sales.csv", "price")
        >>> table.y, table.rows
        (array([1.5, 2. ]), array([3, 4]))
    """
    for name, value, kind in (
        ("task", task, Task),
        ("decimal", decimal, Decimal),
        ("dates", dates, DateOrder),
    ):
        if value is not None:
            checks.choice(name, value, get_args(kind))
    file, target = Path(file).expanduser(), str(target)
    names, cells, separator, notes = read_cells(file, target, header, encoding, sheet)
    wanted = _place(target, names, file)
    dropped = {
        _place(name, names, file) for name in ([drop] if isinstance(drop, str) else drop)
    } - {wanted}
    grouping, timing = (
        None if name is None else _place(name, names, file) for name in (group, time)
    )
    if wanted in (grouping, timing):
        raise InputError(f"{target!r} is the target. --group and --time need another column.")
    unused = dict.fromkeys(dropped, "left out by --drop")
    unused |= {} if grouping is None else {grouping: "the groups, and no feature"}
    every = {
        i: _quantities.readings(cells[i])
        for i in progress.track(cells.columns.drop([*unused.keys() - {timing}]), "columns")
    }
    measured = {i: found for i, found in every.items() if found is not None}
    values = _quantities.settled(
        measured, cells, names, separator, {"decimal": decimal, "dates": dates}
    )

    lost = {
        "are no data, such as units or a repeated header": (
            words := _rows.words(cells, values, names, wanted)
        )
    }
    sums = [i for i, found in measured.items() if _quantities.unit_of(found) != DATE]
    lost["are totals of the others"] = totals = _rows.totals(
        cells.drop(words), values[sums].drop(words)
    )
    rows = cells.index.difference(words.union(totals))

    def column(i: int, rows: pd.Index) -> tuple[str, pd.Series, pd.DataFrame | None]:
        has_values = i in measured and values[i][rows].notna().any()
        return (
            names[i],
            cells[i][rows],
            measured[i].assign(value=values[i]).loc[rows] if has_values else None,
        )

    y, said = _target(*column(wanted, rows), task)
    if y.nunique() < 2:
        lack = "is the same in every row" if len(y) > 1 else "has no values"
        raise InputError(f"The column {target!r} of {file} {lack}. Name another target.")
    lost["lack the target"] = rows.difference(y.index)
    notes.append(f"Rows left out: {len(cells) - len(y):,} of {len(cells):,}.")
    notes += [
        f"Of those, {len(own):,} {why} ({_listed(own)})." for why, own in lost.items() if len(own)
    ]
    readings, features = unused | {wanted: said}, []
    for i in sorted(every.keys() - readings.keys()):
        own, readings[i] = _feature(*column(i, y.index))
        features += own
        memory.require(f"The features of {file}", 8 * len(y) * len(features), "Drop some columns.")
    account = [(name or f"column {i + 1}", readings[i]) for i, name in enumerate(names)]
    if not features:
        others = "".join(
            f" {n!r} is {how}." for i, (n, how) in enumerate(account[:20]) if i != wanted
        )
        raise InputError(f"{file} has no column beside {target!r} to predict it from.{others}")
    targets = y.to_numpy(float) if y.dtype.kind == "f" else np.array(y.tolist())
    table = Table(
        np.transpose(features), targets, names[wanted], account, notes, y.index.to_numpy()
    )
    if grouping is None:
        grouping = next(
            (
                i
                for i in cells.columns.drop(wanted)
                if _structure.is_identifier(names[i], cells[i][y.index])
            ),
            None,
        )
    if grouping is not None:
        spelt = _categories(cells[grouping][y.index])[0]
        table = table._replace(
            group=names[grouping], groups=_structure.groups(names[grouping], spelt)
        )
    if timing is None:
        timing = _structure.in_file_order(
            values.loc[y.index, values.columns.difference([*sums, wanted])]
        )
    if timing is not None:
        moments = values[timing][y.index] if timing in measured else None
        table = table._replace(time=names[timing], times=_structure.times(names[timing], moments))
    return table
