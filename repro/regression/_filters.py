"""Spectral filters: a fit's coefficients are g(K)y, and g says how far it is regularised."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

import numpy as np

from repro._core.types import Floats

_TALBOT_NODES = 24
_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class Filter(ABC):
    """The strength s is g(0). At s = ∞ every filter is 1/λ, which interpolates."""

    strength: float
    parameter: ClassVar[str]  # what users set in place of the strength

    @staticmethod
    @abstractmethod
    def strength_of(parameter: Floats, rows: float) -> Floats: ...

    @staticmethod
    @abstractmethod
    def parameter_of(strength: Floats, rows: float) -> Floats: ...

    @abstractmethod
    def __call__(self, eigenvalues: Floats) -> Floats: ...

    @property
    def shift(self) -> float | None:
        """z if g(λ) = 1/(λ + z), so that one linear system gives the fit."""
        return 0.0 if self.strength == np.inf else None

    def poles(self) -> tuple[np.ndarray, np.ndarray]:
        """Shifts z and weights w with g(λ) = Re Σ w/(λ + z)."""
        return np.array([self.shift]), np.ones(1)


Family: TypeAlias = type[Filter]


class Ridge(Filter):
    """g(λ) = 1/(λ + alpha), with the strength 1/alpha."""

    parameter = "alpha"

    @staticmethod
    def strength_of(parameter: Floats, rows: float) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / np.abs(parameter)

    @staticmethod
    def parameter_of(strength: Floats, rows: float) -> Floats:
        return 1 / strength

    def __call__(self, eigenvalues: Floats) -> Floats:
        return 1 / (np.maximum(eigenvalues, _TINY) + self.shift)

    @property
    def shift(self) -> float:
        return 1 / self.strength


class Flow(Filter):
    """g(λ) = (1 − e^{−sλ})/λ, with the strength s = t/n."""

    parameter = "t"

    @staticmethod
    def strength_of(parameter: Floats, rows: float) -> Floats:
        return parameter / rows

    @staticmethod
    def parameter_of(strength: Floats, rows: float) -> Floats:
        return strength * rows

    def __call__(self, eigenvalues: Floats) -> Floats:
        values = np.maximum(eigenvalues, _TINY)
        with np.errstate(over="ignore"):
            exponent = self.strength * values
        return np.where(exponent < 1e-17, self.strength, -np.expm1(-exponent) / values)

    def poles(self) -> tuple[np.ndarray, np.ndarray]:
        """Twelve complex poles, good to 1e-13.

        g is the inverse Laplace transform of 1/(z(z + λ)), taken on the Talbot contour of
        Trefethen, Weideman and Schmelzer (2006); conjugate nodes are folded together.
        """
        if self.shift is not None:
            return super().poles()
        angle = np.pi * np.arange(1, _TALBOT_NODES, 2) / _TALBOT_NODES
        cotangent = 1 / np.tan(0.6407 * angle)
        contour = 0.5017 * angle * cotangent - 0.6122 + 0.2645j * angle
        tangent = 0.5017 * (cotangent - 0.6407 * angle * (1 + cotangent**2)) + 0.2645j
        weights = -2j / _TALBOT_NODES * np.exp(_TALBOT_NODES * contour) * tangent / contour
        return _TALBOT_NODES * contour / self.strength, weights
