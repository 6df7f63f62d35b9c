"""E σ(u)σ(v) and E σ'(u)σ'(v) for centred Gaussians u and v, of a σ known only by its values.

Here is their closed form, for any sum of a line, a kink at 0 and a sine. All arguments broadcast.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core import xla
from repro._core.types import Floats
from repro.kernels._geometry import Angle, angle_from_chords, vanishing
from repro.kernels._relu import relu_correlations
from repro.kernels._sine import cross_terms

Sampler: TypeAlias = Callable[[Floats], tuple[Floats, Floats]]  # σ and σ' at a vector of points

_ROUNDING = 64  # in eps: a covariance and its two variances are summed in different orders


class Joint(NamedTuple):
    """The law of u and v."""

    std1: Array
    std2: Array
    covariance: Array

    @property
    def chords(self) -> tuple[Array, Array]:
        """The squared chords of their angle and of its supplement.

        One of rounding size is 0, or the cusp at u = v would lose half its digits.
        """
        sizes = self.std1 * self.std2
        twice = 2 * self.covariance / jnp.where(sizes > 0, sizes, 1)
        floor = _ROUNDING * jnp.finfo(twice.dtype).eps
        apart, together = (jnp.where(c < floor, vanishing(c), c) for c in (2 - twice, 2 + twice))
        return apart, together

    @property
    def angle(self) -> Angle:
        return angle_from_chords(*self.chords)


class _Expectations(ABC):
    largest_std = np.inf  # up to which they are resolved
    is_tabulated = False
    slope_at_zero: float

    @abstractmethod
    def means(self, std: Array) -> tuple[Array, Array]:
        """E σ(u) and E σ'(u)."""

    @abstractmethod
    def _products(self, z: Joint) -> tuple[Array, Array]: ...

    def mean_square(self, std: Array) -> Array:
        return self._products(Joint(std, std, std**2))[0]

    def products(self, std1: Array, std2: Array, covariance: Array) -> tuple[Array, Array]:
        values, slopes = self._products(Joint(std1, std2, covariance))
        # With zero biases, a blank input leaves u at 0, where a kink has the slope that JAX says.
        first, second = (
            jnp.where(std == 0, self.slope_at_zero, self.means(std)[1]) for std in (std1, std2)
        )
        return values, jnp.where((std1 == 0) | (std2 == 0), first * second, slopes)


@dataclass(frozen=True)
class ClosedForm(_Expectations):
    """σ(x) = constant + line·x + kink·relu(x) + amplitude·sin(frequency·x + phase)."""

    constant: float
    line: float
    kink: float
    amplitude: float
    frequency: float
    phase: float
    slope_at_zero: float

    def _wave(self, std: Array) -> tuple[Array, Array]:
        size = self.amplitude * jnp.exp(-((self.frequency * std) ** 2) / 2)
        return size * float(np.sin(self.phase)), size * self.frequency * float(np.cos(self.phase))

    def means(self, std: Array) -> tuple[Array, Array]:
        value, slope = self._wave(std) if self.amplitude else (0.0, 0.0)
        value = value + self.constant + self.kink * std / (2 * np.pi) ** 0.5
        return value, jnp.asarray(slope + self.line + self.kink / 2, std.dtype)

    def _with_wave(self, z: Joint, angle: Angle) -> tuple[Array, Array]:
        """All the terms in which the sine takes part."""
        size, frequency, sizes = self.amplitude, self.frequency, z.std1 * z.std2
        near, far = (
            size**2 / 2 * jnp.exp(-(frequency**2) / 2 * ((z.std1 - z.std2) ** 2 + sizes * chord))
            for chord in z.chords
        )
        far = float(np.cos(2 * self.phase)) * far
        values, slopes = near - far, frequency**2 * (near + far)
        for own, other in (z.std1, z.std2), (z.std2, z.std1):
            with_line = self.line * self._wave(other)[1]
            values, slopes = values + with_line * sizes * angle.cosine, slopes + with_line
            if self.kink:
                value, slope = cross_terms(own, frequency * other, angle, self.phase)
                values = values + self.kink * size * value
                slopes = slopes + self.kink * size * frequency * slope
        return values, slopes

    def _products(self, z: Joint) -> tuple[Array, Array]:
        angle, sizes, straight = z.angle, z.std1 * z.std2, self.line * (self.line + self.kink)
        if self.kink:  # both products need the arc
            angle = angle._replace(radians=xla.stored(lambda *own: Joint(*own).angle.radians, *z))
        rectified, active = relu_correlations(angle) if self.kink else (0.0, 0.0)
        values = sizes * (straight * angle.cosine + self.kink**2 / 2 * rectified)
        slopes = jnp.asarray(straight + self.kink**2 / 2 * active, values.dtype)
        if self.amplitude:
            values, slopes = map(jnp.add, (values, slopes), self._with_wave(z, angle))
        if self.constant:
            others = self.means(z.std1)[0] + self.means(z.std2)[0] - self.constant
            values = values + self.constant * others
        return values, slopes


def closed_form(sample: Sampler, eps: float) -> ClosedForm | None:
    """The one that has the function's values and slopes, from 10⁻⁶ to 10⁶ on either side."""
    sizes = np.geomspace(1e-6, 1e6, 301) * 1.0371
    x, steps = np.r_[-sizes, sizes], 0.5 ** np.arange(24)
    ladders = 0.377 + steps[:, None] * np.arange(8)
    values, slopes = sample(np.r_[x, 0, ladders.ravel()])
    at_zero, changes = slopes[len(x)], np.diff(slopes[len(x) + 1 :].reshape(ladders.shape))
    values, slopes, is_near = values[: len(x)], slopes[: len(x)], abs(x) < 8
    if not np.isfinite(np.r_[values, slopes, at_zero]).all():
        return None
    # A sine's differences have d₋ + d₊ = 2·cos(ωh)·d. Some step h is neither aliased nor too fine.
    middle = changes[:, 1:-1]
    cosines = (middle * (changes[:, :-2] + changes[:, 2:])).sum(1) / (2 * middle**2).sum(1)
    frequencies = np.arccos(cosines) / steps
    for frequency in [0.0, *frequencies[(frequencies > 0) & (abs(cosines) < 0.99)]]:
        waves = [np.cos(frequency * x), -np.sin(frequency * x)] if frequency else [0 * x, 0 * x]
        basis = np.stack([np.ones_like(x), x > 0, *waves], 1)
        fitted = np.linalg.lstsq(basis[is_near], slopes[is_near])[0]
        noise = max(1e-10, 4 * eps) * abs(slopes).max()
        line, kink, *wave = np.where(abs(fitted) > noise, fitted, 0)
        amplitude, phase = np.hypot(*wave) / (frequency or 1), np.arctan2(wave[1], wave[0])
        rest = (
            values - line * x - kink * np.maximum(x, 0) - amplitude * np.sin(frequency * x + phase)
        )
        constant = np.median(rest[abs(x) < 1e-3])
        allowed = 8 * noise * (1 + abs(x) * (1 + frequency))
        if (abs(basis @ fitted - slopes) <= 8 * noise * (1 + frequency * abs(x))).all() and (
            abs(rest - constant) <= allowed + 4 * eps * abs(constant)
        ).all():
            constant *= abs(constant) > noise * 1e-2
            return ClosedForm(
                *map(float, (constant, line, kink, amplitude, frequency, phase, at_zero))
            )
    return None
