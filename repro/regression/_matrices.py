"""What else the Gram matrix is asked for: a product with it, and its spectrum."""

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.types import Floats
from repro.kernels import Kernel, _OnImages, _require_kernel
from repro.regression._gram import multiplied, upper_gram
from repro.regression._problem import Problem
from repro.regression._solvers.dense import Spectrum


def gram_product(kernel: Kernel, x1: ArrayLike, x2: ArrayLike, vectors: ArrayLike) -> Floats:
    """Multiply by K(x1, x2), without ever holding it.

    Args:
        kernel: Any kernel.
        x1: Points (n1, d).
        x2: Points (n2, d).
        vectors: An array (n2,) or (n2, k).

    Returns:
        K(x1, x2) @ vectors, in float64.

    Example:
        >>> from repro.kernels import ReluNTK
        >>> from repro.regression import gram_product
        >>> gram_product(ReluNTK(), [0.0], [0.0, 0.0], [1.0, 1.0]).round(9)
        array([6.])
    """
    _require_kernel("kernel", kernel)
    right = checks.points("x2", x2)
    left, columns = checks.points("x1", x1, right.shape[1]), checks.targets(vectors, len(right))
    product = multiplied(kernel, left, right, columns.reshape(len(right), -1))
    return product.reshape(len(left), *columns.shape[1:])


def _gram_matrix(kernel: Kernel, x: Floats) -> Floats:
    """K(x, x), from a kept matrix if there is one."""
    kernel = _OnImages(kernel, x.shape[1:]) if x.ndim > 2 else kernel
    upper = upper_gram(kernel, x.reshape(len(x), -1), np.ones(len(x)))
    return np.triu(upper) + np.triu(upper, 1).T


def gram_spectrum(kernel: Kernel, x: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    """Decompose K/n, and y along its eigenvectors.

    Args:
        kernel: Any kernel.
        x: Inputs (n, …). Equal rows are merged, and add no eigenvalue of 0.
        y: Targets (n,) or (n, outputs).

    Returns:
        The falling eigenvalues of K/n, and the mean square of y along each eigenvector.

    Example:
        >>> from repro.kernels import ReluNTK
        >>> from repro.regression import gram_spectrum
        >>> [each.round(9) for each in gram_spectrum(ReluNTK(), [0.0], [2.0])]
        [array([3.]), array([4.])]
    """
    spectrum = Spectrum(problem := Problem.of(kernel, x, y))
    return spectrum.values[::-1] / problem.rows, (spectrum.loadings**2).sum(1)[::-1] / problem.rows
