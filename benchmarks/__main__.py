"""Every row beside its peer, as a Markdown table."""

import platform
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from tqdm import tqdm

from benchmarks import hardware, scale, solvers, tangent, training, waiting
from benchmarks.measure import Row, measure
from repro._core import cores

Group = Literal[
    "gram",
    "flow",
    "ridge",
    "line",
    "large",
    "sgd",
    "draws",
    "stiff",
    "wide",
    "alexnet",
    "tangent",
    "cg",
    "product",
    "huge",
    "uci",
    "gradient",
    "seeds",
    "default",
    "first",
    "kin40k",
]

_GROUPS = solvers.ROWS | training.ROWS | tangent.ROWS | scale.ROWS | waiting.ROWS
_ONLY_IF_NAMED = "huge", "uci", "kin40k"  # ten minutes each; two need data, and uci 18 GB
_COLUMNS = (
    "task",
    "size",
    "ours, s",
    "compiling, s",
    "peak GB",
    "growth",
    "limit, s",
    "share",
    "peer",
    "its s",
    "its compiling, s",
    "its GB",
    "difference",
    "ratio",
    "target",
)
_measure = cache(measure)


def _cells(row: Row, limits: hardware.Limits, peers: bool) -> list[str]:
    ours, limit = _measure(row.ours, row.size), limits.seconds(row)
    growth = ours.seconds / _measure(row.ours, row.size // 10).seconds
    cells = [
        row.name,
        f"{row.size:,}",
        f"{ours.seconds:.3g}",
        f"{ours.compilation:.1f}",
        f"{ours.peak_bytes / 1e9:.2f}",
        f"{growth:.1f}×",
        f"{limit:.2g}",
        f"{limit / ours.seconds:.0%}",
    ]
    if not (peers and row.peer):
        return cells + [""] * (len(_COLUMNS) - len(cells))
    peer = _measure(row.peer, row.size)
    seconds = row.peer_repeats * peer.seconds
    ratio = seconds / ours.seconds
    return [
        *cells,
        row.peer_name,
        f"{seconds:.4g}",
        f"{peer.compilation:.1f}",
        f"{peer.peak_bytes / 1e9:.2f}",
        f"{np.abs(ours.values - peer.values).max():.0e}",
        f"**{float(f'{ratio:.3g}'):,g}×**",
        f"{row.target:.3g}×, {'met' if ratio >= row.target else 'missed'}",
    ]


def main(
    groups: tyro.conf.Positional[tuple[Group, ...]] = (),
    peers: bool = True,
    out: Path | None = None,
) -> None:
    """Time the package beside its peers. Run it on a quiet machine.

    Args:
        groups: By default, all but huge, uci and kin40k.
        peers: Time the peers too.
        out: Also write the table to this file.
    """
    chosen = groups or [group for group in _GROUPS if group not in _ONLY_IF_NAMED]
    rows = [row for group in chosen for row in _GROUPS[group]]
    limits = hardware.limits({row.dtype for row in rows})
    lines = [
        f"JAX {metadata.version('jax')}, Python {platform.python_version()}, "
        f"{len(cores.usable())} {platform.machine()} cores. {limits}\n",
        *(f"| {' | '.join(cells)} |" for cells in (_COLUMNS, ["---"] * len(_COLUMNS))),
    ]
    print(*lines, sep="\n", flush=True)
    for row in tqdm(rows, "benchmarks", leave=False, disable=None):
        lines.append(f"| {' | '.join(_cells(row, limits, peers))} |")
        tqdm.write(lines[-1])
        if out:
            out.write_text("\n".join([*lines, ""]), encoding="utf-8")


if __name__ == "__main__":
    tyro.cli(main)
