"""Ridge regression as a Gaussian process: how uncertain it is at new points."""

import numpy as np

from repro._core import progress
from repro._core.types import Floats
from repro.errors import InputError
from repro.regression._fit import Fit
from repro.regression._gram import _gram_diagonal, cross_gram
from repro.regression._solvers._cholesky import factorised

_BLOCK = 1_024


def _posterior_variance(fit: Fit, alpha: float, x: Floats) -> Floats:
    """K(x, x) − K(x, X)(K + alpha/weights)⁻¹K(X, x), without the noise."""
    problem = fit._problem
    factor, explained = factorised(problem, alpha), []
    if not factor.exists:
        raise InputError(
            "The Gram matrix is singular, so there is no standard deviation. Raise alpha."
        )
    for start in progress.track(range(0, len(x), _BLOCK), "variances"):
        cross = problem.root_counts * cross_gram(
            problem.kernel, problem.x, x[start : start + _BLOCK]
        )
        explained.append((factor.whiten(cross) ** 2).sum(0))
    return np.maximum(_gram_diagonal(problem.kernel, x) - np.concatenate(explained), 0)
