"""Refuses work that would not fit in memory, before it allocates."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from repro.errors import TooLargeError

_MEMBERSHIP, _CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For each version of control groups: its folder, and its names for limit, use and idle cache.
_LAYOUTS = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
_NEGLIGIBLE = 2**24  # bytes; asking for the limits would take longer than such work


def _room_in_control_groups() -> Iterator[int]:
    """What a container or a job has left, under its own limit and under each one above it."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in _LAYOUTS:
            continue
        root, limit, use, idle = _LAYOUTS[controller]
        for level in Path(group), *Path(group).parents:
            folder = _CONTROL_GROUPS / root / level.relative_to("/")
            with suppress(OSError, ValueError, KeyError):  # not mounted, or "max"
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                yield room + int(counts[idle])


def _room_in_process() -> Iterator[int]:
    """What `ulimit` leaves, and a Slurm that watches its jobs without control groups."""
    process = psutil.Process()
    used = process.memory_info()
    if psutil.LINUX:
        for resource, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken
    per_node, per_core, cores = (
        int(os.environ.get(f"SLURM_{name}") or 0)
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    if megabytes := per_node or per_core * cores:
        yield megabytes * 2**20 - used.rss


def available_bytes() -> int:
    machine = int(psutil.virtual_memory().available)
    return max(0, min([machine, *_room_in_control_groups(), *_room_in_process()]))


def require(what: str, size: float, remedy: str) -> None:
    """Refuse work that needs `size` bytes where this process may take fewer."""
    if size > _NEGLIGIBLE and size > (available := available_bytes()):
        raise TooLargeError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB "
            f"are available. {remedy}"
        )
