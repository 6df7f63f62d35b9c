"""The processor's cores. This loads no NumPy, so a worker can choose its cores before that."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import psutil

REQUESTED_DEVICE = "REPRO_DEVICE"  # the variable through which workers learn of --device
_PINNABLE = hasattr(psutil.Process, "cpu_affinity")  # macOS has no such thing
_OTHERS_ARE_BUSY = ContextVar("others_are_busy", default=False)
_SECOND_CACHE = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")  # on Linux


def usable() -> list[int]:
    """The cores that this process may use."""
    return psutil.Process().cpu_affinity() if _PINNABLE else list(range(psutil.cpu_count() or 1))


def share_slowly() -> bool:
    """Whether data that passes between the cores costs light work more than the sharing brings.

    It does on two cores of a Xeon, each with a second cache of 2 MB. It does not on an EPYC's.
    """
    kilobytes = int(_SECOND_CACHE.read_text().rstrip("K\n")) if _SECOND_CACHE.exists() else 0
    return kilobytes >= 2_048 and len(usable()) <= 2


@contextmanager
def others_busy(are_busy: bool) -> Iterator[None]:
    """Tell the code that is traced meanwhile whether all other cores have work of their own."""
    token = _OTHERS_ARE_BUSY.set(are_busy)
    try:
        yield
    finally:
        _OTHERS_ARE_BUSY.reset(token)


def can_share() -> bool:
    """Whether another core could take a part of the work at hand."""
    return len(usable()) > 1 and not _OTHERS_ARE_BUSY.get()


def keep_to(share: list[int]) -> None:
    """Use these cores alone, so that libraries start a thread for each and no more."""
    if _PINNABLE:
        psutil.Process().cpu_affinity(share)
