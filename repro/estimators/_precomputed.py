"""A Gram matrix in the place of X. The fit then sees each row as its number."""

import numpy as np

from repro import regression
from repro._core.types import Floats
from repro.errors import InputError

_ASYMMETRY = 1e-4  # that float32 explains, as a share of the largest entry
_EQUAL = 1e-13  # a squared distance between two rows' features, as a share of their squared norms


def is_precomputed(kernel: object) -> bool:
    return isinstance(kernel, str) and kernel == "precomputed"


def checked(matrix: Floats) -> Floats:
    """A symmetric copy."""
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1]:
        raise InputError(
            f'With kernel="precomputed", X is the square matrix K(x, x); got shape {matrix.shape}.'
        )
    if abs(matrix - matrix.T).max() > _ASYMMETRY * abs(matrix).max():
        raise InputError("The precomputed matrix is not symmetric. Give K(x, x) of the same rows.")
    return (matrix + matrix.T) / 2


def numbers(matrix: Floats) -> Floats:
    """Each row's, as a column. Repeats of an example have that of the first."""
    own = matrix.diagonal()
    firsts = [
        np.argmax(abs(own + own[i] - 2 * row) <= _EQUAL * abs(own[i]))
        for i, row in enumerate(matrix)
    ]
    return np.array(firsts, float)[:, None]


def predicted(fit: regression.Fit, matrix: Floats) -> Floats:
    """From K(new, x)."""
    columns, coefficients = matrix[:, fit.points[:, 0].astype(int)], fit.coefficients
    return np.moveaxis(
        np.tensordot(columns, coefficients, (1, axis := len(fit._path_shape))), 0, axis
    )


def refuse(kernel: object, what: str) -> None:
    if is_precomputed(kernel):
        raise InputError(
            f'{what} needs the examples themselves, which kernel="precomputed" does not have. '
            "Give the kernel and the examples."
        )
