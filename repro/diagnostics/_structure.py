"""The columns that tie a table's rows together: the time, and an identifier that repeats."""

import re

import numpy as np
import pandas as pd

from repro.errors import InputError

_OF_A_GROUP = re.compile(
    r"(?i)(.*[ _.-])?id|(?-i:.*[a-z]I[Dd])|(patient|subject|participant|person|user|customer|client"
    r"|household|animal|student|speaker)([ _.-]?(id|no|nr|number|code|name))?\.?"
)
_CODE = re.compile(r"[^\W\d_]{1,10}[ _-]?\d+")  # such as P07
_MANY_CODES, _LEAST_GROUPS = 20, 5


def _numbered(names: pd.Series) -> np.ndarray:
    """A row without a name is a group of its own."""
    numbers = pd.factorize(names.where(names != ""))[0]
    return np.where(numbers < 0, numbers.max() + (numbers < 0).cumsum(), numbers)


def is_identifier(title: str, cells: pd.Series) -> bool:
    """Whether it repeats, and is named as one or holds many codes."""
    distinct = cells[cells != ""].unique()
    if not _LEAST_GROUPS <= len(distinct) < (cells != "").sum():
        return False
    are_codes = len(distinct) > _MANY_CODES and all(_CODE.fullmatch(str(c)) for c in distinct)
    return are_codes or bool(_OF_A_GROUP.fullmatch(title))


def groups(title: str, names: pd.Series) -> np.ndarray:
    if (numbers := _numbered(names)).max() < 1:
        raise InputError(f"The column {title!r} holds one group, so none can be held out.")
    return numbers


def in_file_order(dates: pd.DataFrame) -> int | None:
    """Of the columns that vary, the one whose order the rows follow most closely."""
    varying = dates.loc[:, dates.nunique() > 1]
    if varying.empty:
        return None
    return varying.rank().corrwith(dates.index.to_series()).abs().idxmax()


def times(title: str, values: pd.Series | None) -> np.ndarray:
    """A row without a time counts as one of the first."""
    if values is None or values.nunique() < 2:
        raise InputError(f"--time needs a column of dates or numbers that vary, unlike {title!r}.")
    return values.fillna(values.min()).to_numpy()
