"""A fitted function, or a path of them."""

from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike

from repro._core import memory
from repro._core.types import Floats
from repro.errors import InputError
from repro.kernels import Kernel
from repro.regression._gram import multiplied
from repro.regression._problem import Problem

Part = Literal["whole", "signal", "spikes"]


class Solution(Protocol):
    """What a solver returns. Its arrays have the axes (point, filter, output)."""

    @property
    def coefficients(self) -> Floats: ...

    def predict(self, x: Floats, part: Part) -> Floats: ...


class Expansion:
    """Σ c_i K(·, x_i), evaluated term by term."""

    def __init__(self, problem: Problem, coefficients: Floats) -> None:
        self.problem, self.coefficients = problem, coefficients

    def predict(self, x: Floats, part: Part) -> Floats:
        kernel, (n, *columns) = self.problem.kernel, self.coefficients.shape
        if part != "whole" and (parts := kernel.signal_and_spikes()):
            kernel = parts[0] if part == "signal" else parts[1]
        values = multiplied(kernel, x, self.problem.x, self.coefficients.reshape(n, -1))
        return values.reshape(len(x), *columns)


class Fit:
    """The fitted function f = Σ c_i K(·, x_i). Call it on points (m, d), or (m,) on the line.

    Values are float64, of shape (m,) or (m, outputs) as y was. Several t or alpha add their
    axes in front.

    Attributes:
        solver: The name of the solver that did the work.
        kernel: The kernel K. That of images takes them flattened.

    Example:
        >>> from repro import kernels, regression
        >>> kernel = kernels.SpikySmooth(kernels.Laplace(1.0), kernels.Laplace(0.01), rho=3.0)
        >>> fit = regression.interpolate(kernel, [0.0], [8.0])
        >>> fit([0.0]).round(9), fit.signal([0.0]).round(9), fit.spikes([0.0]).round(9)
        (array([8.]), array([2.]), array([6.]))
    """

    def __init__(
        self, problem: Problem, solution: Solution, path_shape: tuple[int, ...], solver: str
    ) -> None:
        self._problem, self._solution, self._path_shape = problem, solution, path_shape
        self.solver = solver

    @classmethod
    def _of_coefficients(cls, kernel: Kernel, x: Floats, coefficients: Floats) -> "Fit":
        problem = Problem(kernel, x, 0 * coefficients, np.ones(len(x)), 0.0, coefficients.shape[1:])
        return cls(problem, Expansion(problem, coefficients[:, None]), (), "dense")

    def __repr__(self) -> str:
        return f"<Fit of {self._problem.kernel} on {len(self._problem.x)} points, {self.solver}>"

    @property
    def kernel(self) -> Kernel:
        """The kernel that was fitted."""
        kernel = self._problem.kernel
        return kernel._rounded(False) if kernel._has_rounding() else kernel

    @property
    def points(self) -> Floats:
        """The distinct training points x_i, sorted, as rows."""
        return self._problem.x

    @property
    def coefficients(self) -> Floats:
        """The c_i, shaped as the values at `points` are."""
        return self._shaped(self._solution.coefficients)

    def _shaped(self, values: Floats) -> Floats:
        shape = *self._path_shape, len(values), *self._problem.output_shape
        return np.moveaxis(values, 1, 0).reshape(shape)

    def _predict(self, x: ArrayLike, part: Part) -> Floats:
        if part != "whole" and not self._problem.kernel.signal_and_spikes():
            raise InputError(
                "Only the fit of a SpikySmooth kernel, with its own `evaluate`, has a signal and "
                "spikes."
            )
        points = self._problem.new_points(x)
        size = 16 * len(points) * self._solution.coefficients[0].size
        memory.require("This prediction", size, "Predict fewer points at a time.")
        return self._shaped(self._solution.predict(points, part))

    def __call__(self, x: ArrayLike) -> Floats:
        return self._predict(x, "whole")

    def signal(self, x: ArrayLike) -> Floats:
        """The part of the fit that the smooth term of a `SpikySmooth` kernel carries."""
        return self._predict(x, "signal")

    def spikes(self, x: ArrayLike) -> Floats:
        """The rest of the fit, carried by ρ·spike."""
        return self._predict(x, "spikes")

    def rkhs_norm(self) -> Floats:
        """√(cᵀKc) for each t or alpha, and each output."""
        values = self._solution.predict(self._problem.x, "whole")
        squares = np.maximum((self._solution.coefficients * values).sum(0), 0)
        return np.sqrt(squares).reshape(self._path_shape + self._problem.output_shape)
