"""What `regression` asks of a solver."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from repro._core.types import Floats
from repro.regression._filters import Filter
from repro.regression._fit import Solution
from repro.regression._problem import Problem


class Decomposition(NamedTuple):
    """K ≈ V·diag(values)·Vᵀ for the weighted K, as far as y and the trace of any g(K) need it."""

    problem: Problem
    values: Floats  # rising
    loadings: Floats  # Vᵀy
    multiplicities: Floats  # how many of K's eigenvalues each stands for
    gains: Callable[[Sequence[Filter]], Floats]
    solve: Callable[[Sequence[Filter]], Solution]
    vectors: Floats | None = None  # V, if it is all of K's eigenvectors

    @property
    def is_exact(self) -> bool:
        return self.vectors is not None


class Solver(ABC):
    """Finds the fit with the coefficients g(K)y, for each filter g. Its file names it `SOLVER`."""

    def refusal(self, problem: Problem, filters: Sequence[Filter]) -> str | None:
        """Why it cannot take this problem, in words that follow its name; None if it can."""
        return None

    @abstractmethod
    def cost(self, problem: Problem, filters: Sequence[Filter]) -> float:
        """The expected time, counted in products of the Gram matrix with a vector."""

    @abstractmethod
    def solve(self, problem: Problem, filters: Sequence[Filter], budget: float) -> Solution | None:
        """The solution, or None if it is not reached at a cost of `budget`."""

    def variance(self, problem: Problem, ridge: Filter, x: Floats, budget: float) -> Floats | None:
        """That of the Gaussian process at x, or None if this solver leaves it to another."""
        return None

    def cost_of_decomposing(self, problem: Problem, traces: bool) -> float:
        return math.inf

    def decompositions(self, problem: Problem, traces: bool) -> Iterator[Decomposition]:
        """Ever better ones, on which a time or a ridge is chosen. They end when it gives up.

        Without `traces`, their multiplicities will not be read.
        """
        return iter(())
