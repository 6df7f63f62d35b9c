"""Every row beside its peer, as a Markdown table."""

import platform
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from tqdm import tqdm

from benchmarks import limits, scale, solvers, tangent, training, waiting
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
    "limit",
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

_GROUPS = solvers.ROWS | training.ROWS | tangent.ROWS | limits.ROWS | scale.ROWS | waiting.ROWS
_ONLY_IF_NAMED = "huge", "uci", "kin40k"  # ten minutes each; two need data, and uci 18 GB
_COLUMNS = (
    "task",
    "size",
    "ours, s",
    "compiling, s",
    "peak GB",
    "peer",
    "its s",
    "its compiling, s",
    "difference",
    "ratio",
)
_measure = cache(measure)


def _rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"


def _cells(row: Row, peers: bool) -> list[str]:
    ours = _measure(row.ours, row.size)
    cells = [
        row.name,
        f"{row.size:,}",
        _rounded(ours.seconds),
        f"{ours.compilation:.1f}",
        f"{ours.peak_bytes / 1e9:.1f}",
    ]
    if not (peers and row.peer):
        return cells + [""] * (len(_COLUMNS) - len(cells))
    peer = _measure(row.peer, row.size)
    seconds, difference = row.peer_repeats * peer.seconds, np.abs(ours.values - peer.values).max()
    beside = row.peer_name, _rounded(seconds), f"{peer.compilation:.1f}", f"{difference:.0e}"
    return [*cells, *beside, f"**{_rounded(seconds / ours.seconds)}×**"]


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
    lines = [
        f"JAX {metadata.version('jax')}, Python {platform.python_version()}, "
        f"{len(cores.usable())} {platform.machine()} cores.\n",
        *(f"| {' | '.join(cells)} |" for cells in (_COLUMNS, ["---"] * len(_COLUMNS))),
    ]
    print(*lines, sep="\n", flush=True)
    for row in tqdm(rows, "benchmarks", leave=False, disable=None):
        lines.append(f"| {' | '.join(_cells(row, peers))} |")
        tqdm.write(lines[-1])
        if out:
            out.write_text("\n".join([*lines, ""]), encoding="utf-8")


if __name__ == "__main__":
    tyro.cli(main)
