"""What every solver is given: distinct points with weights, and a spectral filter."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from repro import _checks
from repro._checks import Floats
from repro.errors import RepeatedInputWarning
from repro.kernels._base import Kernel, require_kernel

_TALBOT_NODES = 24


class Problem(NamedTuple):
    """Sorted distinct inputs (n, d), how often each occurs, and its mean target (n, outputs).

    Merging ties changes no fit, and removes the null space that they give the Gram matrix.
    `scatter` is the squared error that remains within the ties.
    """

    kernel: Kernel
    x: Floats
    y: Floats
    counts: Floats
    scatter: float
    output_shape: tuple[int, ...]

    @classmethod
    def of(cls, kernel: Kernel, x: ArrayLike, y: ArrayLike) -> "Problem":
        require_kernel("kernel", kernel)
        inputs, targets = _checks.sample(x, y)
        order = np.lexsort(inputs.T[::-1]) if inputs.shape[1] > 1 else np.argsort(inputs[:, 0])
        inputs, columns = inputs.take(order, 0), targets.reshape(len(order), -1).take(order, 0)
        differs = (inputs[1:] != inputs[:-1]).any(1)
        if differs.all():
            return cls(kernel, inputs, columns, np.ones(len(inputs)), 0.0, targets.shape[1:])
        starts = np.flatnonzero(np.r_[True, differs])
        counts = np.diff(starts, append=len(inputs))
        # Offsets from the first target, so that equal targets leave exactly no scatter.
        offsets = columns - np.repeat(columns[starts], counts, axis=0)
        shift = np.add.reduceat(offsets, starts) / counts[:, None]
        scatter = float(((offsets - np.repeat(shift, counts, axis=0)) ** 2).sum())
        means = columns[starts] + shift
        return cls(kernel, inputs[starts], means, counts.astype(float), scatter, targets.shape[1:])

    @property
    def root_counts(self) -> Floats:
        return np.sqrt(self.counts)[:, None]

    def warn_of_ties(self) -> None:
        if self.scatter > 0:
            warnings.warn(
                "Some x is repeated with different y, so no function passes through all the "
                "data. The fit tends to the mean y there, which is the least-squares limit.",
                RepeatedInputWarning,
                stacklevel=3,
            )


class Filter(NamedTuple):
    """The fit's coefficients are g(K)y, with g(λ) = (1 − e^{−sλ})/λ for flow, else 1/(λ + 1/s).

    The strength s is g(0): t/n for flow and 1/alpha for ridge. At s = ∞ both interpolate.
    """

    flow: bool
    strength: float

    @property
    def is_rational(self) -> bool:
        return self.strength > 0 and (not self.flow or self.strength == np.inf)

    def __call__(self, eigenvalues: Floats) -> Floats:
        values = np.maximum(eigenvalues, np.finfo(float).tiny)
        if self.is_rational:
            return 1 / (values + 1 / self.strength)
        with np.errstate(over="ignore"):
            exponent = self.strength * values
        return np.where(exponent < 1e-17, self.strength, -np.expm1(-exponent) / values)

    def poles(self) -> tuple[np.ndarray, np.ndarray]:
        """Shifts z and weights w with g(λ) = Re Σ w/(λ + z), to 1e-13 for flow.

        Flow's g is the inverse Laplace transform of 1/(z(z + λ)), taken on the Talbot contour
        of Trefethen, Weideman and Schmelzer (2006); conjugate nodes are folded together.
        """
        if self.is_rational:
            return np.array([1 / self.strength]), np.ones(1)
        angle = np.pi * np.arange(1, _TALBOT_NODES, 2) / _TALBOT_NODES
        cotangent = 1 / np.tan(0.6407 * angle)
        contour = 0.5017 * angle * cotangent - 0.6122 + 0.2645j * angle
        tangent = 0.5017 * (cotangent - 0.6407 * angle * (1 + cotangent**2)) + 0.2645j
        weights = -2j / _TALBOT_NODES * np.exp(_TALBOT_NODES * contour) * tangent / contour
        return _TALBOT_NODES * contour / self.strength, weights
