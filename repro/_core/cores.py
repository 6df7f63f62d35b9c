"""The processor's cores. This loads no NumPy, so a worker can choose its cores before that."""

import os

import psutil

REQUESTED_DEVICE = "REPRO_DEVICE"  # the variable through which workers learn of --device
_PINNABLE = hasattr(psutil.Process, "cpu_affinity")  # macOS has no such thing


def usable() -> list[int]:
    """The cores that this process may use."""
    return psutil.Process().cpu_affinity() if _PINNABLE else list(range(psutil.cpu_count() or 1))


def become_worker(share: list[int]) -> None:
    """Keep to these cores, so that libraries start a thread for each and no more, and be quiet."""
    if _PINNABLE:
        psutil.Process().cpu_affinity(share)
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(nowhere, stream)
