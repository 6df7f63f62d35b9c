"""One progress bar at a time, so that terminals, notebooks and log files all stay readable."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")
_showing = ContextVar("showing", default=False)
interruptions = ContextVar[tuple[Event, ...]]("interruptions", default=())


class _Bar(tqdm):
    def update(self, n: float = 1) -> bool | None:
        # Ctrl-C reaches the main thread alone. The others learn of it when they report a step.
        if any(each.is_set() for each in interruptions.get()):
            raise KeyboardInterrupt
        return super().update(n)

    def refresh(self, nolock: bool = False, lock_args: object = None) -> bool:
        # tqdm keeps its lock if a closed pipe or Ctrl-C ends the drawing, and other threads hang.
        with self.get_lock():
            return super().refresh(nolock=True)


@contextmanager
def bar(description: str, total: float | None, **options: object) -> Iterator[tqdm]:
    """A bar that appears once the work has taken two seconds, unless one is already open."""
    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    if _showing.get():
        options["disable"] = True
    with _Bar(
        desc=description,
        total=total,
        delay=2,
        leave=False,
        miniters=0,
        mininterval=0.2 if live else 15,
        **options,
    ) as progress:
        was_showing = _showing.get()
        _showing.set(True)
        try:
            yield progress
        finally:
            _showing.set(was_showing)


def track(items: Iterable[T], description: str) -> Iterator[T]:
    """The items, one by one, behind a bar."""
    pending = list(items)
    if len(pending) == 1:  # leave the bar to the work inside
        yield pending[0]
        return
    with bar(description, len(pending)) as progress:
        for item in pending:
            yield item
            progress.update()
