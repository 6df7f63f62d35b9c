"""Loads a package's names on first use, since JAX takes a second to import.

A package lists its exports in `__init__.pyi`. Those that begin with an underscore are for the
other packages of `repro`, and are no promise to users.
"""

from collections.abc import Callable

import lazy_loader


def attach(
    package: str, file: str
) -> tuple[Callable[[str], object], Callable[[], list[str]], list[str]]:
    """The package's `__getattr__`, `__dir__` and `__all__`."""
    look_up, _, names = lazy_loader.attach_stub(package, file)
    public = [name for name in names if not name.startswith("_")]
    return look_up, public.copy, public
