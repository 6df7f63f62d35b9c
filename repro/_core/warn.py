"""Warnings that point at the caller's line, however deep in the package they arise.

Python's filters belong to the whole process, so we never change them: in threads, one fit would
restore what another has set, and leave it so for good.
"""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Held = dict[type[Warning], str]  # the last message of each kind
_holders = ContextVar[tuple[tuple[tuple[type[Warning], ...], Held], ...]]("holders", default=())


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    for kinds, held in reversed(_holders.get()):
        if issubclass(category, kinds):
            held[category] = message
            return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("repro."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def withheld(*kinds: type[Warning]) -> Iterator[Held]:
    """Keep back our own warnings of these kinds, from the work inside and from no other."""
    held: Held = {}
    token = _holders.set((*_holders.get(), (kinds, held)))
    try:
        yield held
    finally:
        _holders.reset(token)
