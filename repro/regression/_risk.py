"""The excess risk E(f(x) − f*(x))² of a fit."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.types import Floats
from repro.errors import InputError
from repro.regression._fit import Fit

_BLOCK = 2**16


def _breaks(f: Callable, low: float, high: float) -> Floats:
    """Edges of panels on which f is smooth: a grid, a fit's data, and the flanks of its spikes."""
    edges = [np.linspace(low, high, 1025)]
    if isinstance(f, Fit):
        knots = f._problem.x[:, 0]
        edges.append(knots)
        for width in f._problem.kernel.length_scales():
            if 1e-9 < width * len(knots) / (high - low) < 1:
                edges += [knots + s * k * width for s in (-1, 1) for k in (0.7, 1.7, 3.5, 8, 20)]
    return np.unique(np.clip(np.concatenate(edges), low, high))


def _quadrature(f: Callable, interval: ArrayLike) -> Iterator[tuple[Floats, Floats]]:
    ends = checks.finite("interval", interval)
    if ends.shape != (2,) or ends[0] >= ends[1]:
        raise InputError(f"interval must be (low, high) with low < high; got {interval!r}.")
    breaks, (nodes, weights) = _breaks(f, *ends), np.polynomial.legendre.leggauss(3)
    for start in range(0, len(breaks) - 1, _BLOCK):
        edges = breaks[start : start + _BLOCK + 1, None]
        half = np.diff(edges, axis=0) / 2
        yield (
            (edges[:-1] + half * (1 + nodes)).reshape(-1, 1),
            (half * weights).ravel() / np.ptp(ends),
        )


def _average(points: ArrayLike) -> Iterator[tuple[Floats, Floats]]:
    sample = checks.examples("points", points)
    for block in np.array_split(sample, -(-checks.count("len(points)", len(sample)) // _BLOCK)):
        yield block, np.full(len(block), 1 / len(sample))


def excess_risk(
    f: Callable[[Floats], ArrayLike],
    target: Callable[[Floats], ArrayLike],
    *,
    interval: ArrayLike | None = None,
    points: ArrayLike | None = None,
) -> Floats:
    """E‖f(x) − target(x)‖², over an interval of the line or over a sample of x.

    Args:
        f: A fit, a training `History`, or any function of arrays (m, d).
        target: The true function, also of arrays (m, d).
        interval: (low, high) for uniform x on the line. The integral is taken by Gauss–Legendre
            panels between a fit's data, which also resolve its spikes.
        points: A sample of x, in place of the interval.

    Returns:
        The risk, with one value for each t or alpha of a fit.

    Example:
        >>> import numpy as np
        >>> from repro.regression import excess_risk
        >>> float(excess_risk(lambda x: x, np.zeros_like, interval=(0, 3)).round(9))
        3.0
    """
    if (interval is None) == (points is None):
        raise InputError("Give either interval=(low, high) or points, a sample of inputs.")
    total = np.zeros(())
    for x, weights in _average(points) if interval is None else _quadrature(f, interval):  # type: ignore[arg-type]
        values, truth = checks.finite("f(x)", f(x)), checks.finite("target(x)", target(x))
        path = f._path_shape if isinstance(f, Fit) else ()
        if truth.shape[:1] != (len(x),) or values.size != truth.size * np.prod(path):
            raise InputError(
                f"On {len(x)} points f has shape {values.shape} and target {truth.shape}; they "
                "must give the same outputs for each point."
            )
        errors = values.reshape(*path, len(x), -1) - truth.reshape(len(x), -1)
        total = total + (errors**2).sum(-1) @ weights
    return total
