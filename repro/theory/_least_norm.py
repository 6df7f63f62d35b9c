"""The two-layer ReLU network of least norm that interpolates points on the line."""

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.types import Floats
from repro.errors import InputError

_BARRIERS = 10.0 ** -np.arange(15)
_MOST_STEPS, _SETTLED = 200, 1e-3  # of Newton's method, for each barrier


def _shares(x: Floats, bends: Floats, is_kinked: np.ndarray, is_free: np.ndarray) -> Floats:
    """The share of each point's bend that the gap on its left takes, where both gaps have a kink.

    Bends that cost a and b at the two ends of a gap cost √((a + b)² − 4ab·sin²(δ/2)) as one kink,
    where δ is the step in arctan x. That is convex but not smooth at 0, so a shrinking logarithmic
    barrier keeps Newton's method inside.
    """
    from scipy.linalg import solve_banded

    costs, gaps = abs(bends) * np.hypot(1, x), np.flatnonzero(is_kinked)
    sines = np.sin(np.arctan2(np.diff(x), 1 + x[1:] * x[:-1]) / 2)[gaps] ** 2
    scale = costs * np.bincount(np.r_[gaps, gaps + 1], np.r_[sines, sines], len(x))

    def slope_and_bands(logits: Floats, barrier: float) -> tuple[Floats, Floats]:
        left, right = (np.where(is_free, 1 / (1 + np.exp(s * logits)), 1) for s in (-1, 1))
        a, b = (right * costs)[gaps], (left * costs)[gaps + 1]
        whole = np.sqrt((a - b) ** 2 + 4 * a * b * (1 - sines))
        saved = 4 * a * b * sines / (a + b + whole)
        slope, bands = barrier * scale * (1 / right - 1 / left), np.zeros((3, len(x)))
        slope[gaps] -= costs[gaps] * (saved - 2 * b * sines) / whole
        slope[gaps + 1] += costs[gaps + 1] * (saved - 2 * a * sines) / whole
        curvature = 4 * sines * (1 - sines) / whole**3
        first, second = is_free[gaps] * costs[gaps] * b, is_free[gaps + 1] * costs[gaps + 1] * a
        bands[1] = np.where(is_free, barrier * scale * (left**-2 + right**-2), 1)
        bands[1, gaps] += curvature * first**2
        bands[1, gaps + 1] += curvature * second**2
        bands[0, gaps + 1] = bands[2, gaps] = curvature * first * second
        return is_free * slope, bands

    def moved(logits: Floats, step: Floats) -> Floats:
        """Logits keep a share near 1 as accurate as one near 0."""
        with np.errstate(invalid="ignore", divide="ignore"):
            return np.log((1 / (1 + np.exp(-logits)) + step) / (1 / (1 + np.exp(logits)) - step))

    logits = np.zeros(len(x))
    for barrier in _BARRIERS:
        for _ in range(_MOST_STEPS):
            slope, bands = slope_and_bands(logits, barrier)
            step = -solve_banded((1, 1), bands, slope)
            if (abs(step) <= _SETTLED / (1 + np.exp(abs(logits))) + 1e-11).all():
                break
            while not (
                np.isfinite(new := moved(logits, step)).all()
                and slope_and_bands(new, barrier)[0] @ step <= abs(slope @ step) / 2
            ):
                step /= 2
            logits = new
        else:
            raise InputError("The network of least norm did not settle. Scale x and y to order 1.")
    return 1 / (1 + np.exp(-logits))


def least_norm_relu(x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """Build the interpolant that minimises ∫√(1 + x²)·|f″|, without training.

    That is the cost of a network whose biases are penalised too, beside a free affine term
    (Boursier and Flammarion, 2023). The fit is the chord between two points, unless the chords bend
    the same way at both. Then it has one kink, where its tangents at the two points meet.

    Args:
        x: At least two distinct points on the line.
        y: Their targets.

    Returns:
        The knots and their values. Between the outer points the fit is `np.interp(new, *found)`.

    Example:
        >>> from repro.theory import least_norm_relu
        >>> least_norm_relu([0, 1, 2, 3], [0, 1, 1, 0])
        (array([0. , 1. , 1.5, 2. , 3. ]), array([0. , 1. , 1.5, 1. , 0. ]))
    """
    x = checks.points("x", x, 1)[:, 0]
    x, y = x[order := np.argsort(x)], checks.targets(y, len(x)).squeeze()
    if len(x) < 2 or y.ndim != 1 or not np.diff(x).all():
        raise InputError("Give at least two distinct x, and one y for each. Average repeated x.")
    y, widths = y[order], np.diff(x)
    chords = np.diff(y) / widths
    before, after = np.r_[chords[0], chords], np.r_[chords, chords[-1]]
    bends = np.sign(after - before)
    is_kinked = (bends[1:] == bends[:-1]) & (bends[1:] != 0)
    from_left, from_right = np.r_[False, is_kinked], np.r_[is_kinked, False]
    is_free = from_left & from_right
    shares = _shares(x, after - before, is_kinked, is_free) if is_free.any() else 0
    shares, gaps = np.where(is_free, shares, from_left), np.flatnonzero(is_kinked)
    leaving, arriving = (
        ((1 - shares) * (after - before))[gaps],
        (shares * (after - before))[gaps + 1],
    )
    offsets = widths[gaps] * arriving / (leaving + arriving)
    heights = y[gaps] + (chords[gaps] - leaving) * offsets
    # The barrier leaves a trace of a kink where the optimum has none.
    is_real = abs(leaving * offsets) > 1e-10 * (widths * abs(after[1:] - before[:-1]))[gaps]
    places, kinks = gaps[is_real] + 1, (x[gaps] + offsets)[is_real]
    return np.insert(x, places, kinks), np.insert(y, places, heights[is_real])
