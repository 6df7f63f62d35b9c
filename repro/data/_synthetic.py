"""The papers' synthetic tasks. NumPy draws them, so they are the same on every device."""

from importlib import resources

import numpy as np
from numpy.typing import ArrayLike, NDArray

from repro import _checks
from repro._checks import Floats
from repro.errors import InputError


def sphere(rng: np.random.Generator, n: int, dimension: int) -> Floats:
    """n uniform points on the unit sphere in ℝ^dimension."""
    x = rng.standard_normal((_checks.count("n", n), _checks.count("dimension", dimension)))
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def cube_octants(rng: np.random.Generator, n: int) -> tuple[Floats, NDArray[np.int64]]:
    """n uniform points in (0,1)³ with the labels ⌊2x₁⌋ + 2⌊2x₂⌋ + 4⌊2x₃⌋ of Lai et al."""
    x = rng.uniform(size=(_checks.count("n", n), 3))
    return x, np.floor(2 * x).astype(np.int64) @ np.array([1, 2, 4])


def corrupt_labels(
    rng: np.random.Generator, labels: ArrayLike, probability: float, classes: int
) -> NDArray[np.int64]:
    """Replace each label, with this probability, by a uniform one (which may be the same).

    From equal generators, a higher probability corrupts the same labels and more.
    """
    if not 0 <= probability <= 1:
        raise InputError(f"The probability of corruption must lie in [0, 1]; got {probability}.")
    shape = np.shape(labels)
    return np.where(
        rng.uniform(size=shape) < probability, rng.integers(classes, size=shape), labels
    )


def haas_points() -> tuple[Floats, Floats]:
    """The 15 points on the circle, with their noisy targets, of Figure 1 of Haas et al.

    The numbers are those that the authors' code draws (github.com/moritzhaas/mind-the-spikes).
    """
    with resources.files("repro.data").joinpath("haas_fig1.csv").open() as file:
        table = np.loadtxt(file, delimiter=",", skiprows=1)
    return table[:, :2], table[:, 2]
