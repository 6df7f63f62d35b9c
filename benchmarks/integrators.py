"""RKC against Euler on a run of Figure 3 of Lai et al.: `python -m benchmarks.integrators`.

It counts gradients and times nothing. At the paper's width it takes five to twenty minutes.
"""

import sys

import numpy as np
import tyro

from repro import networks
from repro.lai import _octants

EULER = networks.Euler(1.8)  # close to its limit of stability, so that it wastes no gradients


def figure_3_run(
    integrator: networks.RKC | networks.Euler, width: int, **options: object
) -> tuple[networks.History, np.ndarray]:
    """The first draw with p = 0.3 and squared loss, and its test error."""
    x, y, x_test, labels, seed = _octants._sample(_octants.Config(), 0.3, 0)
    network = networks.MirroredNetwork(width, y.shape[1])
    run = networks.train_flow(
        network, x, y, seed=int(seed), integrator=integrator, probe=x_test, **options
    )
    return run, np.r_[1, (run.probe.argmax(-1) != labels).mean(1)[1:]]


def main(width: int = 10_000) -> None:
    """Train by both until the labels fit; exit with 1 if they differ by more than is stated."""
    ours, our_test = figure_3_run(
        networks.RKC(_octants.TOLERANCE),
        width,
        t=1e7,
        until_label_error=0,
        records_per_decade=_octants.RECORDS_PER_DECADE,
    )
    euler, euler_test = figure_3_run(EULER, width, t=1e7, until_label_error=0)
    # Euler has two records for each of ours, and its stopping times are read off all of them.
    # Before t = 10 Euler's few long steps are far from the flow, and it is the one in error.
    times, here, there = np.intersect1d(ours.times, euler.times, return_indices=True)
    here, there = here[times >= 10], there[times >= 10]
    fitted = [networks.t_label(run.times, run.label_error) for run in (ours, euler)]
    best = networks.t_opt(ours.times, our_test), networks.t_opt(euler.times, euler_test)
    checks = {
        "loss, relative": (np.abs(ours.loss[here] / euler.loss[there] - 1).max(), 0.05),
        "test accuracy": (np.abs(our_test[here] - euler_test[there]).max(), 0.02),
        "t_opt, relative": (abs(best[0] / best[1] - 1), 0.13),  # two of Euler's records
        "t_label, relative": (abs(fitted[0] / fitted[1] - 1), 0.13),
        "gradients, as a share of Euler's": (ours.gradients / euler.gradients, 1 / 8),
    }
    for name, run, *stops in zip(("RKC", "Euler"), (ours, euler), best, fitted, strict=True):
        print(f"{name}: {run.gradients:,} gradients, t_opt {stops[0]:.4g}, t_label {stops[1]:.4g}")
    for name, (value, limit) in checks.items():
        print(f"{name}: {value:.3g} (at most {limit:g})")
    sys.exit(any(value > limit for value, limit in checks.values()))


if __name__ == "__main__":
    tyro.cli(main)
