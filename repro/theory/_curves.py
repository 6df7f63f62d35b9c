"""The eigenlearning equations (Simon et al., 2023; Canatar et al., 2021).

For n points, κ solves n = Σ L + ridge/κ, where L = λ/(λ + κ) is how much of a mode is learnt.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.types import Floats
from repro._core.warn import warn
from repro.errors import AccuracyWarning, InputError
from repro.theory import _tail
from repro.theory._spectrum import Spectrum

_SETTLED = 0.02  # the share of a bias or a variance that the unknown degrees may change
_NEGLIGIBLE = 1e-3  # the same as a share of the whole risk
_LEAST_SPIKE = 1e-6  # of the trace; it acts as a ridge
_LEAST_RIDGE = 1e-250  # of the trace; it stands for 0


class Risk(NamedTuple):
    """The squared bias and the variance of a fit.

    Example:
        >>> from repro.theory import Risk
        >>> Risk(bias=1.0, variance=2.0).risk
        3.0
    """

    bias: Floats
    variance: Floats

    @property
    def risk(self) -> Floats:
        """The excess risk, which leaves out the noise of a new target."""
        return self.bias + self.variance


def _kappa(surplus: Callable[[float], float], most: float) -> float:
    from scipy.optimize import brentq

    return np.exp(brentq(lambda log: surplus(np.exp(log)), np.log(most) - 600, np.log(most) + 1))


def _checked_power(spectrum: Spectrum, power: ArrayLike) -> Floats:
    given = checks.positive("power", power, or_zero=True)
    if given.ndim != 1 or len(given) > len(spectrum.values):
        raise InputError(
            f"power needs one number for each of at most {len(spectrum.values)} degrees; got the "
            f"shape {given.shape}. Ask `eigenvalues` for more degrees."
        )
    return given


def _of_ridge(
    own: Floats, powers: Floats, noise: float, modes: _tail.Modes, n: float, alpha: float
) -> tuple[float, float]:
    """The bias and the variance. `own` are the eigenvalues of the target's degrees."""
    values, energies, rest = modes
    alpha += rest + _LEAST_RIDGE * energies.sum()
    kappa = _kappa(
        lambda k: (energies / (values + k)).sum() + alpha / k - n, (energies.sum() + alpha) / n
    )
    learnt = energies / (values + kappa)
    slack = learnt @ (kappa / (values + kappa)) + alpha / kappa  # n − Σ L², without cancelling
    squares = learnt @ (values / (values + kappa))
    return n / slack * (kappa / (own + kappa)) ** 2 @ powers, noise * squares / slack


def _of_flow(
    own: Floats, powers: Floats, noise: float, modes: _tail.Modes, n: float, time: float
) -> tuple[float, float]:
    values, energies, _ = modes
    squares = (energies * np.expm1(-time * values) ** 2 / values.clip(1e-300)).sum()
    return float(np.exp(-2 * time * own) @ powers), noise * squares / n


def _settled(
    spectrum: Spectrum, predicted: Callable[[_tail.Modes], Floats], sizes: Floats
) -> Floats:
    """The prediction from so many degrees that what is assumed of the rest no longer matters."""
    while True:
        degrees = _tail.known_degrees(spectrum)
        found = predicted(modes := _tail.continued(spectrum, degrees))
        if _tail.is_complete(spectrum):
            return found
        perturbed = (
            _tail.continued(spectrum, max(1, degrees * 3 // 4)),
            _tail.with_largest_rest(spectrum, modes),
        )
        allowed = _SETTLED * found + _NEGLIGIBLE * found.sum(0)
        is_settled = np.all([abs(predicted(each) - found) <= allowed for each in perturbed], (0, 1))
        if is_settled.all():
            return found
        if spectrum._longer is None:
            raise InputError(
                f"The prediction for n = {sizes[~is_settled].min():,.0f} depends on eigenvalues "
                f"beyond the {degrees:,} degrees that could be found. Ask for fewer points, or use "
                "a ridge, an earlier stop or a wider kernel. `bias_variance` needs no spectrum."
            )
        spectrum = spectrum._longer


def _warn_of_close_pairs(spectrum: Spectrum) -> None:
    """A pair at the distance δ adds δ^(−min(4ν − 2, 2)), and is that close with probability δᵈ."""
    degrees, d = _tail.known_degrees(spectrum), max(spectrum.dimension - 1, 1)
    logs = spectrum.log_values[:degrees]
    nu = (replace(spectrum, log_values=logs).decay() - d) / 2  # Matérn's, for the same decay
    if min(4 * nu - 2, 2) < d or _tail.is_complete(spectrum):
        return
    if _tail.continued(spectrum, degrees).rest <= _LEAST_SPIKE * spectrum.trace:
        warn(
            "The eigenlearning equations fail for the interpolant of so smooth a kernel in so few "
            "dimensions. Close pairs of random points make its mean variance infinite, whatever is "
            "predicted here. Use a ridge or a rougher kernel, or `bias_variance` on your points.",
            AccuracyWarning,
        )


def learning_curve(
    spectrum: Spectrum,
    power: ArrayLike,
    noise_variance: float,
    sizes: ArrayLike,
    ridge: ArrayLike = 0.0,
    *,
    t: ArrayLike | None = None,
) -> Risk:
    """Predict the mean risk of ridge regression or of interpolation, for any number of points.

    The equations take the eigenfunctions for independent Gaussians. That fails for interpolants in
    up to three dimensions: on the line they give the variance σ², where it is 2σ²/3. A smooth
    kernel's interpolant in one or two dimensions is even catastrophic, and gives a warning.

    Args:
        spectrum: What `eigenvalues` gives. Its power law is continued beyond its last degree. More
            degrees are found until that changes the prediction by under 2%, or else it is refused.
        power: The target's squared norm in each degree, from 0.
        noise_variance: σ².
        sizes: The numbers n of training points.
        ridge: What is added to the Gram matrix K: one number, or one for each size. 0 interpolates.
        t: In place of a ridge, the times of gradient flow. That prediction is the limit of many
            points, and needs t far below the time to interpolate.

    Returns:
        The `bias`, `variance` and `risk`, shaped as the sizes and ridges broadcast.

    Example:
        >>> from repro import kernels, theory
        >>> from repro.theory import learning_curve
        >>> linear = theory.eigenvalues(kernels.DotProduct([0, 1]), dimension=10)
        >>> learning_curve(linear, [0, 1], 1.0, [5, 30]).risk.round(6)  # least squares
        array([1.5, 0.5])
    """
    if not isinstance(spectrum, Spectrum):
        raise InputError(
            f"spectrum must come from theory.eigenvalues; got {type(spectrum).__name__}."
        )
    powers, ridges = _checked_power(spectrum, power), checks.positive("ridge", ridge, or_zero=True)
    noise = checks.one_number(
        "noise_variance", checks.positive("noise_variance", noise_variance, or_zero=True)
    )
    if t is not None and ridges.any():
        raise InputError("Give either a ridge or the time t of gradient flow.")
    counts = checks.positive("sizes", sizes)
    strengths = ridges if t is None else checks.positive("t", t, or_zero=True)
    try:
        counts, strengths = np.broadcast_arrays(counts, strengths)
    except ValueError:
        raise InputError(
            f"Give one ridge or time, or one for each of the {counts.size} sizes."
        ) from None
    equations = partial(
        _of_ridge if t is None else _of_flow, spectrum.values[: len(powers)], powers, noise
    )

    def predicted(modes: _tail.Modes) -> Floats:
        return np.array(np.vectorize(partial(equations, modes), [float, float])(counts, strengths))

    found = _settled(spectrum, predicted, counts)
    if t is None and noise and not ridges.all():
        _warn_of_close_pairs(spectrum)
    return Risk(*(part[...] for part in found))


def held_out_error(
    values: ArrayLike, powers: ArrayLike, sizes: ArrayLike, ridge: float = 0.0
) -> Floats:
    """Predict the error at the other rows of a table, from the spectrum of that table alone.

    The n training rows are drawn without replacement. As the table grows, this becomes
    `learning_curve`, with the noise counted as part of the target.

    Args:
        values: The positive eigenvalues of K/N on all N rows, as `regression.gram_spectrum` gives.
        powers: The mean square of y along each eigenvector.
        sizes: The numbers n of training rows, each below N.
        ridge: What is added to the Gram matrix.

    Returns:
        The mean squared error for each size.

    Example:
        >>> from repro.theory import held_out_error
        >>> held_out_error([0.25] * 4, [0.5] * 4, [2]).round(9)  # no row tells of another
        array([2.])
    """
    lambdas = checks.positive("values", values)
    squares = checks.positive("powers", powers, or_zero=True)
    counts = checks.positive("sizes", sizes)
    alpha = float(checks.positive("ridge", ridge, or_zero=True))
    if lambdas.ndim != 1 or squares.shape != lambdas.shape or (counts >= len(lambdas)).any():
        raise InputError("Give a value and a power for each row, and sizes below their number.")

    def error(n: float) -> float:
        kappa = _kappa(
            lambda k: (lambdas / (lambdas + k)).sum() + (alpha / (lambdas + k)).mean() - n,
            (lambdas.sum() + alpha) / n,
        )
        missed = kappa / (lambdas + kappa)
        return missed**2 @ squares / (missed.mean() ** 2 - missed.var() * (len(lambdas) / n - 1))

    return np.vectorize(error, [float])(counts)
