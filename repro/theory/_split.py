"""The exact bias and variance of a kernel fit on given points."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks, memory
from repro._core.types import Floats
from repro._core.warn import warn
from repro.errors import AccuracyWarning, InputError, TooLargeError
from repro.kernels import Kernel, _require_kernel
from repro.theory._curves import Risk

_MOST_POINTS = 32_766  # LAPACK counts its workspace in 32 bits
_MOST_FITS = 100_000


def _gains(values: Floats, ties: int, t: ArrayLike | None, ridge: ArrayLike | None) -> Floats:
    """The fit has the coefficients g(K)·y. This is g for each time or ridge, and eigenvalue."""
    if t is not None and ridge is not None:
        raise InputError("Give either a ridge or the time t of gradient flow.")
    floor = 1e-15 * values[-1]
    positive = values.clip(floor)
    if t is None:
        gains = 1 / (
            positive
            + checks.positive("ridge", 0 if ridge is None else ridge, or_zero=True)[..., None]
        )
    else:
        times = checks.positive("t", t, or_zero=True, or_infinite=True)[..., None]
        gains = -np.expm1(-times * positive / len(values)) / positive
    gains[..., :ties] = 0  # no fit tells equal points apart
    if gains.max() * floor > 1e-2:
        warn(
            "The Gram matrix is nearly singular, so rounding decides this bias and variance. Use a "
            "ridge, an earlier stop or a rougher kernel.",
            AccuracyWarning,
        )
    return gains


def bias_variance(
    kernel: Kernel,
    x: ArrayLike,
    target: Callable[[Floats], ArrayLike] | Kernel,
    noise_variance: ArrayLike,
    points: ArrayLike,
    *,
    t: ArrayLike | None = None,
    ridge: ArrayLike | None = None,
) -> Risk:
    """Split the risk of flow, ridge or interpolation on these x, with the exact mean over noise.

    Args:
        kernel: Any kernel.
        x: The training inputs (n, d), or (n,) on the line.
        target: The true function, of arrays (m, d). Several columns are several targets, and add a
            last axis. A kernel stands for a random target with that covariance.
        noise_variance: σ², or one for each training point.
        points: The inputs over which the risk is averaged.
        t: The times of gradient flow.
        ridge: The ridges. With neither this nor t, the fit interpolates.

    Returns:
        The squared `bias`, the `variance` and the `risk`, with the axes of t or ridge in front.

    Example:
        >>> import numpy as np
        >>> from repro.kernels import ReluNTK
        >>> from repro.theory import bias_variance
        >>> x, points = np.linspace(0, 1, 50), (np.arange(4_900) + 0.5) / 4_900
        >>> float(bias_variance(ReluNTK(), x, np.zeros_like, 1.0, points).risk.round(3).item())
        0.667
    """
    _require_kernel("kernel", kernel)
    x = checks.points("x", x)
    points, n = checks.points("points", points, x.shape[1]), checks.count("len(x)", len(x))
    m = checks.count("len(points)", len(points))
    noise = checks.positive("noise_variance", noise_variance, or_zero=True)
    if noise.shape not in ((), (n,)):
        raise InputError(f"noise_variance must be one number, or {n}; got the shape {noise.shape}.")
    if n > _MOST_POINTS:
        raise InputError(f"The split takes at most {_MOST_POINTS:,} points. Use learning_curve.")
    fits = np.size(ridge if t is None else t)  # type: ignore[arg-type]
    if fits > _MOST_FITS:
        raise TooLargeError(
            f"The split takes at most {_MOST_FITS:,} times or ridges; got {fits:,}. Give fewer."
        )
    size = 48 * n * (n + m + fits)
    memory.require(
        f"The split on {n:,} and {m:,} points", size, "Use fewer points, times or ridges."
    )
    values, vectors = np.linalg.eigh(checks.finite("The kernel's values", kernel(x)))
    if values[0] < -1e-6 * abs(values[-1]) or values[-1] <= 0:
        raise InputError(f"{kernel} is not positive definite on these points. Change the kernel.")
    gains = _gains(values.astype(float), n - len(np.unique(x, axis=0)), t, ridge)
    modes = np.asarray(kernel(points, x)) @ vectors

    def mean_square(covariance: Floats) -> Floats:
        """That of the fit, for targets with this covariance between the eigenvectors."""
        return ((gains @ (modes.T @ modes / m * covariance)) * gains).sum(-1)

    if noise.ndim:
        variance = mean_square(vectors.T * noise @ vectors)
    else:
        variance = noise * gains**2 @ (modes**2).mean(0)
    if isinstance(target, Kernel):
        own = np.concatenate(
            [target(block).diagonal() for block in np.array_split(points, 1 + m // 256)]
        )
        shared = (modes * (np.asarray(target(points, x)) @ vectors)).mean(0)
        return Risk(
            own.mean()
            - 2 * gains @ shared
            + mean_square(vectors.T @ np.asarray(target(x)) @ vectors),
            variance,
        )
    seen, truth = (checks.targets(target(each), len(each)) for each in (x, points))
    loadings, columns = vectors.T @ seen.reshape(n, -1), truth.reshape(m, -1)
    bias = [
        ((modes @ (g[:, None] * loadings) - columns) ** 2).mean(0) for g in gains.reshape(-1, n)
    ]
    if columns.shape[1] == 1:
        return Risk(np.reshape(bias, gains.shape[:-1]), variance)
    return Risk(
        *np.broadcast_arrays(np.reshape(bias, (*gains.shape[:-1], -1)), variance[..., None])
    )
