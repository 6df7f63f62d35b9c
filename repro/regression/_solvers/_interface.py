"""What `regression` asks of a solver."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from repro.regression._filters import Filter
from repro.regression._fit import Solution
from repro.regression._problem import Problem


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
