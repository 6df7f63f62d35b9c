"""How uncertain a fit is at new points: ridge as a Gaussian process, and flow over its starts."""

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks, memory
from repro._core.types import Floats
from repro.regression import _solvers
from repro.regression._filters import Flow, Ridge
from repro.regression._fit import Fit
from repro.regression._gram import cross_gram, gram_diagonal, multiplied
from repro.regression._kept import _computing_once
from repro.regression._solve import solve


def variance(fit: Fit, alpha: float, x: ArrayLike) -> Floats:
    """Find the variance of the Gaussian process whose mean is a ridge fit.

    Args:
        fit: It gives the kernel, the training points X and their weights.
        alpha: The ridge, which is the variance of the noise.
        x: The new points.

    Returns:
        K(x, x) − K(x, X)(K + alpha/weights)⁻¹K(X, x), which leaves out the noise at x.

    Example:
        >>> from repro import kernels, regression
        >>> from repro.regression import variance
        >>> variance(regression.ridge(kernels.Laplace(), [0.0], [5.0], 1.0), 1.0, [0.0]).round(9)
        array([0.5])
    """
    problem = fit._problem._replace(kernel=fit.kernel)
    alpha = checks.one_number("alpha", checks.positive("alpha", alpha, or_zero=True))
    if not len(x := problem.new_points(x)):
        return np.zeros(0)
    ridge = Ridge(float(Ridge.strength_of(np.array(alpha), problem.rows)))
    return np.maximum(_solvers.variance(problem, ridge, x), 0)


def flow_variance(fit: Fit, t: ArrayLike, x: ArrayLike) -> Floats:
    """Find how much gradient flow varies among wide networks that start from a random function.

    The start has the covariance Σ of the network's NNGP kernel, and the fit from 0 is the mean of
    those networks. A kernel that is no network's NTK is its own Σ.

    Args:
        fit: It gives the kernel Θ, the training points X and their weights.
        t: A time or an array of times. Infinity is allowed.
        x: The new points.

    Returns:
        Σ(x, x) − 2·aΣ(X, x) + aΣ(X, X)aᵀ for a = Θ(x, X)Θ⁻¹(I − e^{−tΘ/n}), with the axes of t in
        front.

    Example:
        >>> import numpy as np
        >>> from repro import kernels, regression
        >>> from repro.regression import flow_variance
        >>> fit = regression.gradient_flow(kernels.ReluNTK(), [0.0], [5.0], 1.0)
        >>> flow_variance(fit, [0.0, np.inf], [0.0]).round(9)  # Σ(0, 0) = 2
        array([[2.],
               [0.]])
    """
    problem = fit._problem._replace(kernel=fit.kernel)
    times = checks.positive("t", t, or_zero=True, or_infinite=True)
    x, start, n = problem.new_points(x), problem.kernel._at_the_start(), len(problem.x)
    if not len(x):
        return np.zeros((*times.shape, 0))
    size = 8 * n * len(x) * (4 + 4 * times.size)
    memory.require(f"The variance at {len(x):,} points", size, "Ask for fewer at a time.")
    columns = cross_gram(problem.kernel, problem.x, x)
    widened = problem._replace(y=columns, output_shape=(len(x),))
    with _computing_once(problem.x):
        strengths = Flow.strength_of(times.ravel(), problem.rows)
        shares = solve(widened, Flow, strengths, "dense")._solution.coefficients
        spread = multiplied(start, problem.x, problem.x, shares.reshape(n, -1))
    spread = spread.reshape(shares.shape) - 2 * cross_gram(start, problem.x, x)[:, None]
    found = gram_diagonal(start, x) + (shares * spread).sum(0)
    return found.clip(0).reshape(*times.shape, len(x))
