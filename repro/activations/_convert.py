"""Kernel ↔ activation, after Simon et al. (2022) and Haas et al.

A two-layer network without biases (`scaling="plain"`) and with activation Σ c_i h_i has, on the
unit sphere, the NNGP kernel Σ c_i² tⁱ and the NTK Σ (i + 1) c_i² tⁱ, where t = ⟨x,x'⟩. The signs
of the c_i are free.
"""

from collections.abc import Callable
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks, precision
from repro._core.hermite import hermite_basis, hermite_quadrature
from repro._core.types import Floats, Kind
from repro.activations._series import HermiteSeries
from repro.errors import InputError
from repro.kernels import DotProduct

Signs = str | ArrayLike

_SMALLEST_GAMMA = 1e-3
_MOST_TERMS = 1_000


def _weights(kind: str, terms: int) -> Floats:
    checks.choice("kind", kind, get_args(Kind))
    return np.arange(1.0, terms + 1) if kind == "ntk" else np.ones(terms)


def _signs(signs: Signs, terms: int, seed: int) -> Floats:
    if not isinstance(signs, str):
        given = checks.numbers("signs", signs)
        if given.ndim != 1 or len(given) < terms or (np.abs(given) != 1).any():
            raise InputError(f"Given signs must be a list of at least {terms} values, each ±1.")
        return given[:terms]
    if signs == "random":
        return np.where(np.random.default_rng(seed).uniform(size=terms) < 0.5, 1.0, -1.0)
    if not signs or set(signs) - set("+-−"):
        raise InputError(
            f'signs must be "random", a pattern like "++--", or a list; got {signs!r}.'
        )
    return np.resize([1.0 if sign == "+" else -1.0 for sign in signs], terms)


def from_kernel(
    coefficients: ArrayLike, kind: Kind = "ntk", signs: Signs = "++--", seed: int = 0
) -> HermiteSeries:
    """An activation whose NTK or NNGP kernel on the unit sphere is Σ b_i ⟨x,x'⟩ⁱ.

    Args:
        coefficients: The numbers b₀, b₁, …, none of them negative.
        kind: "ntk" or "nngp".
        signs: A pattern that repeats, such as "+++" or "++--"; "random"; or a list of ±1.
        seed: The seed of random signs.

    Returns:
        Σ ±√(b_i/(i + 1))·h_i for the NTK, and Σ ±√b_i·h_i for the NNGP kernel.

    Example:
        >>> from repro.activations import from_kernel
        >>> from_kernel([1.0, 2.0, 3.0], "ntk", "+-").coefficients
        (1.0, -1.0, 1.0)
    """
    b = checks.positive("coefficients", coefficients, or_zero=True)
    if b.ndim != 1:
        raise InputError(f"coefficients must be a list; got shape {b.shape}.")
    return HermiteSeries(tuple(_signs(signs, len(b), seed) * np.sqrt(b / _weights(kind, len(b)))))


def gaussian_coefficients(gamma: float) -> Floats:
    """The power series of `Gaussian(gamma)` on the unit sphere.

    Args:
        gamma: The bandwidth γ, at least 0.001.

    Returns:
        b_i = e^{−2/γ}(2/γ)ⁱ/i!, until these have fallen below 1e-60.

    Example:
        >>> from repro.activations import gaussian_coefficients
        >>> gaussian_coefficients(2.0)[:3].round(4)
        array([0.3679, 0.3679, 0.1839])
    """
    if checks.positive("gamma", gamma) < _SMALLEST_GAMMA:
        raise InputError(
            f"Below gamma = {_SMALLEST_GAMMA:g} the series has too many terms to sum to 1e-10; "
            f"got {gamma:g}. Use the sine form, activations.sine_spike, which is then as good."
        )
    rate = 2 / float(gamma)
    mode, ratios = int(rate), np.log(rate / np.arange(1, rate + 20 * rate**0.5 + 80))
    # Logarithms summed outward from the largest term stay small, and so keep their digits.
    logs = np.r_[-np.cumsum(ratios[:mode][::-1])[::-1], 0, np.cumsum(ratios[mode:])]
    b = np.exp(logs) / np.exp(logs).sum()
    return b[: np.flatnonzero(b >= 1e-60)[-1] + 1]


def gaussian_spike(
    gamma: float, kind: Kind = "ntk", signs: Signs = "++--", seed: int = 0
) -> HermiteSeries:
    """The activation whose NTK or NNGP kernel on the sphere is `Gaussian(gamma)`.

    Args:
        gamma: The bandwidth γ, at least 0.001.
        kind: "ntk" or "nngp".
        signs: The coefficients' signs, as in `from_kernel`.
        seed: The seed of random signs.

    Returns:
        `from_kernel` of `gaussian_coefficients(gamma)`.

    Example:
        >>> from repro.activations import gaussian_spike
        >>> gaussian_spike(0.1, "nngp")([0.0]).round(6)  # √2·sin(π/4)
        array([1.])
    """
    return from_kernel(gaussian_coefficients(gamma), kind, signs, seed)


def spiky_smooth(
    gamma: float,
    rho: float = 1.0,
    smooth_gamma: float = 1.0,
    kind: Kind = "ntk",
    signs: Signs = "++--",
    seed: int = 0,
) -> HermiteSeries:
    """The activation whose kernel is Gaussian(smooth_gamma) + rho·Gaussian(gamma).

    Args:
        gamma: The spike's bandwidth, at least 0.001.
        rho: The spike's height.
        smooth_gamma: The bandwidth of the smooth part.
        kind: "ntk" or "nngp".
        signs: The coefficients' signs, as in `from_kernel`.
        seed: The seed of random signs.

    Returns:
        `from_kernel` of the sum of both series.

    Example:
        >>> from repro.activations import spiky_smooth, to_kernel
        >>> kernel = to_kernel(spiky_smooth(0.1, rho=0.5))
        >>> float(kernel.coefficients.sum().round(6))  # its value at x = x'
        1.5
    """
    spike = checks.positive("rho", rho, or_zero=True) * gaussian_coefficients(gamma)
    total = np.polynomial.polynomial.polyadd(gaussian_coefficients(smooth_gamma), spike)
    return from_kernel(total, kind, signs, seed)


def hermite_coefficients(activation: Callable, terms: int = 256) -> Floats:
    """Expand an activation in the orthonormal Hermite polynomials h_i.

    The quadrature is exact to rounding for smooth activations, and for kinks at multiples of ½.

    Args:
        activation: An elementwise function.
        terms: How many coefficients to give, at most 1,000.

    Returns:
        c_i = E[activation(z)·h_i(z)], for a standard normal z.

    Example:
        >>> from repro.activations import hermite_coefficients
        >>> hermite_coefficients(lambda z: 2 + 3 * z, terms=2).round(6)
        array([2., 3.])
    """
    checks.count("terms", terms)
    if isinstance(activation, HermiteSeries):
        return np.pad(activation.coefficients, (0, terms))[:terms]
    if terms > _MOST_TERMS:
        raise InputError(f"terms can be at most {_MOST_TERMS}; got {terms}.")
    with precision.float64():
        values = checks.finite("activation(z)", activation(hermite_quadrature(terms)[0]))
    return hermite_basis(terms) @ values


def to_kernel(activation: Callable, kind: Kind = "ntk", terms: int | None = None) -> DotProduct:
    """The NTK or NNGP kernel of an activation on the unit sphere, as a power series.

    Args:
        activation: An elementwise function, with the Hermite coefficients c_i.
        kind: "ntk" or "nngp".
        terms: The length of the series. By default it is that of a `HermiteSeries`, or else 256.

    Returns:
        Σ (i + 1)·c_i²·⟨x,x'⟩ⁱ for the NTK, and Σ c_i²·⟨x,x'⟩ⁱ for the NNGP kernel.

    Example:
        >>> from repro.activations import to_kernel
        >>> to_kernel(lambda z: 2 + 3 * z, terms=2).coefficients.round(6)
        array([ 4., 18.])
    """
    if terms is None:
        terms = len(activation.coefficients) if isinstance(activation, HermiteSeries) else 256
    return DotProduct(hermite_coefficients(activation, terms) ** 2 * _weights(kind, terms))
