"""Sorting rows, and finding equal ones."""

import numpy as np


def in_order(rows: np.ndarray) -> np.ndarray:
    """As `np.lexsort`, which would sort every column although the first seldom leaves ties."""
    order = np.argsort(rows[:, 0], kind="stable")
    repeats = rows[order[1:], 0] == rows[order[:-1], 0]
    if rows.shape[1] > 1 and repeats.any():
        is_tied = np.r_[False, repeats] | np.r_[repeats, False]
        order[is_tied] = order[is_tied][np.lexsort(rows[order[is_tied]].T[::-1])]
    return order


def labelled(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each set of equal rows, in sorted order, and the number of each row's set."""
    rows = np.hstack([column.reshape(len(column), -1) for column in columns])
    rows = rows[order := in_order(rows)]
    starts = np.r_[True, (rows[1:] != rows[:-1]).any(1)]
    number = np.empty(len(rows), int)
    number[order] = starts.cumsum() - 1
    return order[starts], number
