"""Ways to hold rows out, each of which stands for one kind of next rows."""

from typing import NamedTuple

import numpy as np

from repro.diagnostics._table import Table

MOST_FITTED = 2_000  # rows
_FOLDS, _BLOCKS = 5, 20


class Split(NamedTuple):
    name: str
    explanation: str
    fold: np.ndarray  # that of each row, or −1 if it is never held out
    clusters: np.ndarray  # rows with one number here err together
    is_forward: bool = False  # a fold is predicted from the earlier ones alone
    groups: np.ndarray | None = None  # for the fit's own choice of its ridge
    groups_source: str = ""

    def folds(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The rows to fit, and those to predict."""
        rng, found = np.random.default_rng(0), []
        for index in np.unique(self.fold[self.fold >= 0]):
            kept = np.flatnonzero(self.fold < index if self.is_forward else self.fold != index)
            found.append((rng.permutation(kept)[:MOST_FITTED], np.flatnonzero(self.fold == index)))
        return found


def _at_random(table: Table) -> Split:
    order = np.random.default_rng(0).permutation(len(table.y))
    if table.y.dtype.kind != "f":  # so that a rare class is in every fold
        order = order[np.argsort(table.y[order], kind="stable")]
    folds = 2 if len(order) >= 2 * MOST_FITTED else _FOLDS  # more would fit no more rows
    said = f"For <i>random rows</i>, each of {folds} parts was predicted from the other rows."
    return Split("random rows", said, np.argsort(order) % folds, np.arange(len(order)))


def _by_group(groups: np.ndarray) -> Split:
    fold = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _FOLDS
    said = "For <i>new groups</i>, the rows of one group were always held out together."
    return Split("new groups", said, fold, groups, False, groups, "table.groups")


def _by_time(times: np.ndarray) -> Split:
    _, moment, counts = np.unique(times, return_inverse=True, return_counts=True)
    middles = (counts.cumsum() - counts / 2) / len(times)
    fold = np.floor((2 * middles - 1) * _FOLDS).clip(-1).astype(int)
    fold[0], fold[-1] = -1, _FOLDS - 1  # where few times are distinct
    return Split(
        "later rows",
        "For <i>later rows</i>, each tenth of the later half was predicted from the rows before.",
        fold[moment],
        (middles * _BLOCKS).astype(int)[moment],
        True,
        times.argsort(kind="stable").argsort() * _FOLDS // len(times),
        f'table.times.argsort(kind="stable").argsort() * {_FOLDS} // len(table.y)',
    )


def splits(table: Table) -> list[Split]:
    """Random rows first."""
    return [
        _at_random(table),
        *([] if table.groups is None else [_by_group(table.groups)]),
        *([] if table.times is None else [_by_time(table.times)]),
    ]
