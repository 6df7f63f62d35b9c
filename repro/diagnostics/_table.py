"""A user's table as features and a target, with an account of how it was read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from repro._core.types import Floats
from repro.diagnostics import _columns
from repro.diagnostics._cells import key, read_cells
from repro.diagnostics._columns import DateOrder, Decimal
from repro.errors import InputError

Task: TypeAlias = Literal["regression", "classification"]
_MOST_CODES, _MOST_CATEGORIES, _MOST_CLASSES = 10, 20, 100


class Table(NamedTuple):
    X: Floats
    y: np.ndarray  # numbers, or the names of classes
    target: str
    readings: list[tuple[str, str]]  # each column's name, and how it was read
    notes: list[str]


def _place(name: str, names: list[str], file: Path) -> int:
    exact = [i for i, own in enumerate(names) if own == name.strip()]
    found = exact or [i for i, own in enumerate(names) if key(own) == key(name)]
    if len(found) > 1:
        raise InputError(f"{file} has {len(found)} columns named {name!r}. Give each its own name.")
    if not found:
        raise InputError(f"{file} has no column {name!r}, but {', '.join(map(repr, names[:20]))}.")
    return found[0]


def _measure(values: pd.Series, texts: pd.Series, kind: str) -> tuple[Floats, str]:
    if gaps := int(values.isna().sum()):
        kind += f"; cells without one, filled with the median: {gaps:,}"
        if len(odd := texts[values.isna()].dropna()):
            kind += f", such as {odd.iloc[0]!r} in row {odd.index[0]}"
    return values.fillna(values.median()).to_numpy()[:, None], kind


def _feature(
    name: str, texts: pd.Series, numbers: pd.Series, order: DateOrder | None
) -> tuple[Floats | None, str]:
    """The columns that stand for one of the table's, and in words how it was read."""
    is_numeric = _columns.is_mostly(numbers, texts)
    if (numbers if is_numeric else texts).nunique(dropna=is_numeric) < 2:
        return None, "left out, since it does not vary"
    if is_numeric:
        if not name and numbers.is_unique and (numbers == numbers.round()).all():
            return None, "left out, as the numbers of the rows"
        return _measure(numbers, texts, "numbers")
    if (days := _columns.days(texts, name, order)) is not None:
        return _measure(days, texts, "dates, counted in days")
    kinds = _columns.categories(texts).fillna("")
    counts = kinds.str.casefold().value_counts().sort_index().sort_values(kind="stable")
    if len(counts) > max(_MOST_CATEGORIES, len(kinds) / 2):
        return None, f"left out, as free text with {len(counts):,} different entries"
    common = counts.index[-_MOST_CATEGORIES:].to_numpy(str)
    said = f"{len(counts):,} categories, with a column of 0 and 1 for each"
    said += f" of the {len(common)} commonest" * (len(common) < len(counts))
    return (kinds.str.casefold().to_numpy(str)[:, None] == common).astype(float), said


def _target(
    name: str, texts: pd.Series, numbers: pd.Series, task: Task | None
) -> tuple[pd.Series, str]:
    if _columns.is_mostly(numbers, texts):
        count, given = numbers.nunique(), numbers.dropna()
        are_codes = count <= min(_MOST_CODES, len(given) / 4) and (given == given.round()).all()
        if task == "regression" or (task is None and not are_codes):
            return numbers, "the target, as numbers"
        labels = numbers.map("{:.15g}".format, na_action="ignore")
        hint = "" if task else "; --task regression takes them for numbers"
        said = f"the target, as the codes of {count} classes{hint}"
    elif task == "regression":
        raise InputError(f"The column {name!r} holds text, which --task regression cannot take.")
    else:
        labels = _columns.categories(texts)
        said = f"the target, as {labels.nunique()} classes"
    if labels.nunique() > min(_MOST_CLASSES, max(2, labels.count() / 2)):
        raise InputError(
            f"The column {name!r} would be {labels.nunique():,} classes, such as "
            f"{labels.dropna().iloc[0]!r}. Name another target, or write it as plain numbers."
        )
    return labels, said


def read_table(
    file: Path,
    target: str,
    drop: Sequence[str] = (),
    *,
    task: Task | None = None,
    header: bool = True,
    encoding: str = "utf-8",
    sheet: str | None = None,
    decimal: Decimal | None = None,
    dates: DateOrder | None = None,
) -> Table:
    names, cells, separator, notes = read_cells(file, target, header, encoding, sheet)
    wanted = _place(target, names, file)
    dropped = {_place(name, names, file) for name in drop} - {wanted}
    cells = cells.set_axis(range(len(names)), axis=1).drop(columns=list(dropped))
    texts = cells.astype(object).apply(_columns.known)
    texts = texts.loc[:, texts.notna().any() | (texts.columns == wanted)]
    if texts[wanted].count() < 2:
        raise InputError(f"The column {target!r} of {file} has no values. Name another target.")
    numbers = _columns.numbers_of_table(texts, [names[i] for i in texts], separator, decimal)
    numeric = [i for i in texts if _columns.is_mostly(numbers[i], texts[i])]
    # Units, a repeated header and a closing remark have words where all other rows have numbers.
    are_words = numbers[numeric].isna().all(axis=1) & texts[numeric].notna().any(axis=1)
    y, said = _target(names[wanted], texts[wanted][~are_words], numbers[wanted][~are_words], task)
    y = y.dropna()
    if y.nunique() < 2:
        raise InputError(f"The column {target!r} is the same in every row. Name another target.")
    lost = texts.index.difference(y.index)
    notes.append(f"Rows left out: {len(lost):,} of {len(texts):,}.")
    if len(lost):
        shown = ", ".join(map(str, lost[:5])) + ", …" * (len(lost) > 5)
        notes.append(f"They lack the target, or have words in place of numbers (row {shown}).")
    readings = dict.fromkeys(range(len(names)), "left out, since it is empty")
    readings |= dict.fromkeys(dropped, "left out by --drop") | {wanted: said}
    features = []
    for i in texts.columns.drop(wanted):
        columns, readings[i] = _feature(names[i], texts[i][y.index], numbers[i][y.index], dates)
        features += [] if columns is None else [columns]
    if not features:
        raise InputError(f"{file} has no column beside {target!r} to predict it from.")
    values = y.to_numpy(float if y.dtype.kind == "f" else str)
    account = [(name or f"column {i + 1}", readings[i]) for i, name in enumerate(names)]
    return Table(np.hstack(features), values, names[wanted], account, notes)
