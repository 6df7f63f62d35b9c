"""Refuses work that would not fit in memory, before it allocates."""

import psutil

from repro.errors import TooLargeError


def available_bytes() -> int:
    return int(psutil.virtual_memory().available)


def require(what: str, size: float, remedy: str) -> None:
    """Refuse work that needs `size` bytes where the host has fewer."""
    available = available_bytes()
    if size > available:
        raise TooLargeError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB "
            f"are available. {remedy}"
        )
