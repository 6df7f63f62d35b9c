"""The papers' synthetic tasks. NumPy draws them, so they are the same on every device."""

from importlib import resources

import numpy as np
from numpy.typing import ArrayLike, NDArray

from repro._core import checks
from repro._core.types import Floats
from repro.errors import InputError


def sphere(rng: np.random.Generator, n: int, dimension: int) -> Floats:
    """Draw points uniformly from the unit sphere.

    Args:
        rng: The source of random numbers.
        n: The number of points.
        dimension: That of the space around the sphere, so 2 gives the circle.

    Returns:
        An array (n, dimension).

    Example:
        >>> np.linalg.norm(sphere(np.random.default_rng(0), 2, 3), axis=1)
        array([1., 1.])
    """
    x = rng.standard_normal((checks.count("n", n), checks.count("dimension", dimension)))
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def cube_octants(rng: np.random.Generator, n: int) -> tuple[Floats, NDArray[np.int64]]:
    """Draw the task of Figure 3 of Lai et al.

    Args:
        rng: The source of random numbers.
        n: The number of points.

    Returns:
        Uniform points (n, 3) in the unit cube, and their labels ⌊2x₁⌋ + 2⌊2x₂⌋ + 4⌊2x₃⌋.

    Example:
        >>> x, labels = cube_octants(np.random.default_rng(0), 1)
        >>> x.round(2), labels
        (array([[0.64, 0.27, 0.04]]), array([1]))
    """
    x = rng.uniform(size=(checks.count("n", n), 3))
    return x, np.floor(2 * x).astype(np.int64) @ np.array([1, 2, 4])


def corrupt_labels(
    rng: np.random.Generator, labels: ArrayLike, probability: float, classes: int
) -> NDArray[np.int64]:
    """Replace each label, with this probability, by a uniform one (which may be the same).

    From equal generators, a higher probability corrupts the same labels and more.

    Args:
        rng: The source of random numbers.
        labels: Whole numbers from 0 to classes − 1.
        probability: The chance that a label is drawn anew.
        classes: The number of classes.

    Returns:
        The new labels. A share probability·(1 − 1/classes) of them is expected to differ.

    Example:
        >>> corrupt_labels(np.random.default_rng(0), [0, 1, 2], 0.0, classes=3)
        array([0, 1, 2])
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

    Returns:
        The points (15, 2), and the targets x₁ + noise.

    Example:
        >>> [array.shape for array in haas_points()]
        [(15, 2), (15,)]
    """
    with resources.files("repro.data").joinpath("haas_fig1.csv").open() as file:
        table = np.loadtxt(file, delimiter=",", skiprows=1)
    return table[:, :2], table[:, 2]
