"""The same work on an accelerator and on its host: do they agree, and how much faster is it?"""

import os
import sys
import time
from functools import partial
from typing import Literal

import jax
import numpy as np
import tyro

from benchmarks import solvers, training
from benchmarks.measure import Contestant, Work, measure
from repro import kernels, networks
from repro._core import cores
from repro.errors import ReproError
from repro.runs._cli.common import PLATFORMS

_LAST_START = 8 * 60  # seconds; a row takes well under two minutes


def _single_precision_gram(n: int) -> Work:
    x = jax.device_put(np.random.default_rng(0).normal(0, 1 / 16, (n, 256)).astype(np.float32))
    return partial(kernels.ReluNTK(), x)


# The work, its size, and the difference allowed, relative to the largest value. float32 training
# amplifies rounding, and RKC may choose other steps.
_ROWS: dict[str, tuple[Contestant, int, float]] = {
    "NTK Gram matrix, float32, d = 256": (_single_precision_gram, 4_000, 1e-5),
    "NTK flow, d = 3": (partial(solvers.flow, 3), 4_000, 1e-8),
    "NTK flow, d = 1": (partial(solvers.flow, 1), 10**5, 1e-12),
    "SGD, 4 draws of both networks": (partial(training.sgd, 4), 20_000, 0.02),
    "Full-batch flow by RKC": (partial(training.flow, networks.RKC()), 2_000, 0.02),
    "AlexNet, one epoch": (training.alexnet, 1_024, 1e-3),
}


def main(device: Literal["gpu", "tpu", "cpu"] = "gpu") -> None:
    """Check and time the device against the host within ten minutes; exit with 1 unless all agree.

    Args:
        device: cpu compares the host with itself, as a rehearsal.
    """
    deadline, outcomes = time.monotonic() + _LAST_START, []
    print(f"| task | size | {device}, s | host, s | ratio | difference | |\n{'| --- ' * 7}|")
    for name, (work, size, tolerance) in _ROWS.items():
        if time.monotonic() > deadline:
            sys.exit(f"Ten minutes are nearly over, so {name!r} and the rest were not run.")
        timings = []
        for platform in (device, "cpu"):
            os.environ["JAX_PLATFORMS"] = PLATFORMS[platform]  # for the process that measures
            os.environ[cores.REQUESTED_DEVICE] = platform
            try:
                timings.append(measure(work, size))
            except (RuntimeError, ReproError) as error:
                sys.exit(f"{name} failed on the {platform}: {error}")
        there, here = timings
        difference = np.abs(there.values - here.values).max() / np.abs(here.values).max()
        outcomes.append(difference <= tolerance)
        print(
            f"| {name} | {size:,} | {there.seconds:.3g} | {here.seconds:.3g} | "
            f"{here.seconds / there.seconds:.3g}× | {difference:.0e} | "
            f"{'agrees' if outcomes[-1] else 'DIFFERS'} |",
            flush=True,
        )
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    tyro.cli(main)
