"""Whether checkpoints of format 3, which cannot prove their origin, are to be resumed.

A run decides that for the trainers that its experiment calls.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_accepted = ContextVar("is_accepted", default=False)
is_accepted = _is_accepted.get


@contextmanager
def accepted(holds: bool) -> Iterator[None]:
    token = _is_accepted.set(holds)
    try:
        yield
    finally:
        _is_accepted.reset(token)
