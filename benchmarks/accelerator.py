"""On an accelerator: does our work agree with the host's, and how fast is it beside the peers?"""

import sys
from collections.abc import Iterable
from functools import partial
from typing import Literal

import jax
import numpy as np
import tyro
from tqdm import tqdm

from benchmarks import scale, solvers, tangent, training, waiting
from benchmarks.measure import Contestant, Entry, Row, Timing, Work, measure_all
from repro import kernels, networks
from repro._core import cores
from repro.runs._cli.common import PLATFORMS

Device = Literal["gpu", "tpu", "cpu"]
_SECONDS_OF_REPEATS = 0.3
_MOST_AT_ONCE = 16  # each process holds some of the device's memory


def _single_precision_gram(n: int) -> Work:
    x = jax.device_put(np.random.default_rng(0).normal(0, 1 / 16, (n, 256)).astype(np.float32))
    return partial(kernels.ReluNTK(), x)


# The work, its size, and the difference allowed, relative to the largest value. float32 training
# amplifies rounding, and RKC may choose other steps.
_CHECKS: dict[str, tuple[Contestant, int, float]] = {
    "NTK Gram matrix, float32, d = 256": (_single_precision_gram, 4_000, 1e-5),
    "NTK flow, d = 3": (partial(solvers.flow, 3), 4_000, 1e-8),
    "NTK flow, d = 1": (partial(solvers.flow, 1), 10**5, 1e-12),
    "NTK interpolation by CG, d = 3": (scale.ROWS["cg"][0].ours, 20_000, 1e-6),
    "SGD, 4 draws of both networks": (partial(training.sgd, 4), 20_000, 0.02),
    "Full-batch flow by RKC": (partial(training.flow, networks.RKC()), 2_000, 0.02),
    "AlexNet, one epoch": (training.alexnet, 1_024, 1e-3),
}
_ROWS: list[Row] = [
    *solvers.ROWS["gram"],
    *solvers.ROWS["flow"],
    *scale.ROWS["cg"],
    *scale.ROWS["huge"],
    *training.ON_AN_ACCELERATOR,
    *training.ROWS["alexnet"],
    *tangent.ROWS["tangent"],
    *waiting.ROWS["default"],
    *waiting.ROWS["gradient"],
]


def _entry(contestant: Contestant, size: int, device: Device) -> Entry:
    environment = {
        "JAX_PLATFORMS": PLATFORMS[device],
        cores.REQUESTED_DEVICE: device,
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "JAX_DEFAULT_MATMUL_PRECISION": "highest",  # or the peers in JAX would round to TF32
    }
    return Entry(contestant, size, tuple(environment.items()))


def _measured(entries: Iterable[Entry], at_once: int) -> dict[Entry, Timing]:
    """The timings of those that ran. Any other says why it did not."""
    distinct, timings = list(dict.fromkeys(entries)), {}
    for start in tqdm(range(0, len(distinct), at_once), "benchmarks", leave=False, disable=None):
        group = distinct[start : start + at_once]
        for entry, outcome in zip(group, measure_all(group, _SECONDS_OF_REPEATS), strict=True):
            if isinstance(outcome, Timing):
                timings[entry] = outcome
            else:
                tqdm.write(f"{entry.contestant} failed: {outcome!r}", sys.stderr)
    return timings


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def _print_head(*columns: str) -> None:
    _print_row(*columns)
    _print_row(*["---"] * len(columns))


def _ratio(ratio: float) -> str:
    return f"**{float(f'{ratio:.3g}'):,g}×**"


def _agrees_with_the_host(device: Device, at_once: int) -> bool:
    pairs = {
        name: (_entry(work, size, device), _entry(work, size, "cpu"))
        for name, (work, size, _) in _CHECKS.items()
    }
    timings, agreed = _measured((entry for pair in pairs.values() for entry in pair), at_once), 0
    _print_head("task", "size", f"{device}, s", "host, s", "ratio", "difference", "")
    for name, (_, size, tolerance) in _CHECKS.items():
        there, here = map(timings.get, pairs[name])
        if there and here:
            difference = np.abs(there.values - here.values).max() / np.abs(here.values).max()
            agreed += difference <= tolerance
            _print_row(
                name,
                f"{size:,}",
                f"{there.seconds:.3g}",
                f"{here.seconds:.3g}",
                _ratio(here.seconds / there.seconds),
                f"{difference:.0e}",
                "agrees" if difference <= tolerance else "DIFFERS",
            )
    return agreed == len(_CHECKS)


def _runs_beside_the_peers(device: Device, at_once: int) -> bool:
    pairs = [[_entry(c, row.size, device) for c in (row.ours, row.peer) if c] for row in _ROWS]
    entries = [entry for pair in pairs for entry in pair]
    timings = _measured(entries, at_once)
    _print_head("task", "size", "ours, s", "compiling, s", "peer", "its s", "difference", "ratio")
    for row, pair in zip(_ROWS, pairs, strict=True):
        ours, peer, *_ = *map(timings.get, pair), None
        beside = [""] * 4
        if ours and peer:
            seconds, difference = row.peer_repeats * peer.seconds, ours.values - peer.values
            beside = [
                row.peer_name,
                f"{seconds:.3g}",
                f"{np.abs(difference).max():.0e}",
                _ratio(seconds / ours.seconds),
            ]
        if ours:
            own = f"{row.size:,}", f"{ours.seconds:.3g}", f"{ours.compilation:.1f}"
            _print_row(row.name, *own, *beside)
    return len(timings) == len(set(entries))


def main(device: Device = "gpu", peers: bool = False) -> None:
    """Check and time the device against the host, and exit with 1 unless all rows agree.

    Args:
        device: cpu compares the host with itself, as a rehearsal.
        peers: Also time PyTorch and neural-tangents on the device. They must be installed.
    """
    at_once = min(_MOST_AT_ONCE, len(cores.usable()))
    is_sound = _agrees_with_the_host(device, at_once)
    if peers:
        print()
        is_sound &= _runs_beside_the_peers(device, at_once)
    sys.exit(not is_sound)


if __name__ == "__main__":
    tyro.cli(main)
