"""Ridge regression as a Gaussian process: how uncertain it is at new points."""

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.types import Floats
from repro.regression import _solvers
from repro.regression._filters import Ridge
from repro.regression._fit import Fit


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
        >>> variance(regression.ridge(kernels.Laplace(), [0.0], [5.0], 1.0), 1.0, [0.0]).round(9)
        array([0.5])
    """
    problem = fit._problem._replace(kernel=fit.kernel)
    alpha = checks.one_number("alpha", checks.positive("alpha", alpha, or_zero=True))
    if not len(x := problem.new_points(x)):
        return np.zeros(0)
    ridge = Ridge(float(Ridge.strength_of(np.array(alpha), problem.rows)))
    return np.maximum(_solvers.variance(problem, ridge, x), 0)
