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
        >>> import numpy as np
        >>> from repro.data import sphere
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
        >>> import numpy as np
        >>> from repro.data import cube_octants
        >>> x, labels = cube_octants(np.random.default_rng(0), 1)
        >>> x.round(2), labels
        (array([[0.64, 0.27, 0.04]]), array([1]))
    """
    x = rng.uniform(size=(checks.count("n", n), 3))
    return x, np.floor(2 * x).astype(np.int64) @ np.array([1, 2, 4])


def corrupt_labels(
    rng: np.random.Generator, labels: ArrayLike, probability: ArrayLike, classes: int | None = None
) -> NDArray[np.int64]:
    """Replace each label, with this probability, by a uniform one (which may be the same).

    From equal generators, a higher probability corrupts the same labels and more.

    Args:
        rng: The source of random numbers.
        labels: Whole numbers from 0 to classes − 1.
        probability: The chance that a label is drawn anew. Or a transition matrix, whose entry
            [i, j] is the chance that the label i becomes j.
        classes: The number of classes. A matrix gives it itself.

    Returns:
        The new labels. For one probability, the share probability·(1 − 1/classes) is expected to
        differ.

    Example:
        >>> import numpy as np
        >>> from repro.data import corrupt_labels
        >>> corrupt_labels(np.random.default_rng(0), [0, 1, 2], 0.0, classes=3)
        array([0, 1, 2])
        >>> corrupt_labels(np.random.default_rng(0), [0, 1, 1], [[0, 1], [1, 0]])
        array([1, 0, 0])
    """
    chances, given = checks.numbers("probability", probability), checks.numbers("labels", labels)
    if not ((chances >= 0) & (chances <= 1)).all():
        raise InputError(f"The probability of corruption must lie in [0, 1]; got {probability!r}.")
    if classes is None and not chances.ndim:
        raise InputError("With one probability, give the number of classes too.")
    count = len(chances) if classes is None else checks.count("classes", classes)
    if (odd := ~np.isin(given, np.arange(count))).any():
        raise InputError(f"labels must be whole numbers below {count}; got {given[odd][0]:g}.")
    whole, drawn = given.astype(np.int64), rng.uniform(size=given.shape)
    if not chances.ndim:
        return np.where(drawn < chances, rng.integers(count, size=given.shape), whole)
    if chances.shape != (count, count) or not np.allclose(chances.sum(1), 1):
        raise InputError(
            f"A transition matrix must be {count} × {count}, and each row, which belongs to a true "
            f"label, must sum to 1; got the shape {chances.shape} and the sums {chances.sum(-1)}."
        )
    ends = chances.cumsum(1)
    return (drawn[..., None] >= (ends / ends[:, -1:])[whole]).sum(-1)


def haas_points() -> tuple[Floats, Floats]:
    """The 15 points on the circle, with their noisy targets, of Figure 1 of Haas et al.

    The numbers are those that the authors' code draws (github.com/moritzhaas/mind-the-spikes).

    Returns:
        The points (15, 2), and the targets x₁ + noise.

    Example:
        >>> from repro.data import haas_points
        >>> [array.shape for array in haas_points()]
        [(15, 2), (15,)]
    """
    with resources.files("repro.data").joinpath("haas_fig1.csv").open() as file:
        table = np.loadtxt(file, delimiter=",", skiprows=1)
    return table[:, :2], table[:, 2]
