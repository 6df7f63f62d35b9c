"""The processor's cores. This loads no NumPy, so a worker can choose its cores before that."""

import psutil

REQUESTED_DEVICE = "REPRO_DEVICE"  # the variable through which workers learn of --device
_PINNABLE = hasattr(psutil.Process, "cpu_affinity")  # macOS has no such thing


def usable() -> list[int]:
    """The cores that this process may use."""
    return psutil.Process().cpu_affinity() if _PINNABLE else list(range(psutil.cpu_count() or 1))


def keep_to(share: list[int]) -> None:
    """Use these cores alone, so that libraries start a thread for each and no more."""
    if _PINNABLE:
        psutil.Process().cpu_affinity(share)
