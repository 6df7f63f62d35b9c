"""Funk and Hecke's eigenvalues on the unit sphere in ℝᵈ, as energies N_l·μ_l.

Quadrature serves any kernel, but cancels in many dimensions. A power series has only positive
terms, but converges slowly in few. Each degree takes the one with the smaller error.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import gammaln, logsumexp, softmax

from repro._core.types import Floats
from repro.errors import InputError
from repro.kernels import Kernel
from repro.theory import _quadrature, _series

_ROUNDING = 1e-15
_TERMS = 2_000
_ORDER, _MOST_DOUBLINGS = 32, 4
_SETTLED = 1e-6  # the last change of a value


def log_multiplicities(d: int, degrees: int) -> Floats:
    k = np.arange(1, degrees)
    return np.r_[0, np.log(2 * k + d - 2) + gammaln(k + d - 2) - gammaln(d - 1) - gammaln(k + 1)]


def legendre(d: int, degrees: int, t: Floats) -> Iterator[Floats]:
    """The zonal harmonics P_l(t), with P_l(1) = 1."""
    before, now = np.ones_like(t), t
    for k in range(1, degrees + 1):
        yield before
        before, now = now, ((2 * k + d - 2) * t * now - k * before) / (k + d - 2)


def _profile(kernel: Kernel, d: int, angles: Floats) -> Floats:
    """k at these angles. It must be the same in any plane."""
    plane = np.c_[np.cos(angles), np.sin(angles)]
    turned = np.linalg.qr(np.random.default_rng(0).normal(size=(d, 2)))[0].T
    values, others = (
        np.asarray(kernel(axes[:1], plane @ axes))[0] for axes in (np.eye(2, d), turned)
    )
    if not np.abs(values - others)[angles > 1e-3].max() <= 1e-6 * np.abs(values).max():
        raise InputError(
            f"{kernel} changes under rotation, so spherical harmonics are not its eigenfunctions. "
            "regression.gram_spectrum gives the eigenvalues on a sample."
        )
    return values


def _sums(kernel: Kernel, d: int, degrees: int, panels: int) -> tuple[Floats, Floats, float]:
    """The eigenvalues, their rounding errors, and k(1)."""
    nodes, weights = _quadrature.graded(panels, _ORDER)
    angles = np.pi * nodes
    trace, *values = _profile(kernel, d, np.r_[0, angles])
    weighted = softmax(np.log(weights) + (d - 2) * np.log(np.sin(angles))) * values
    sums = np.array(
        [(p @ weighted, abs(p) @ abs(weighted)) for p in legendre(d, degrees, np.cos(angles))]
    )
    return sums[:, 0], _ROUNDING * (100 + d + np.arange(degrees)) * sums[:, 1], float(trace)


def _by_quadrature(kernel: Kernel, d: int, degrees: int) -> tuple[Floats, Floats, float]:
    """The logarithms of the eigenvalues and of their errors, and k(1)."""
    panels = max(16, degrees // 16)
    values = _sums(kernel, d, degrees, panels)[0]
    for doublings in range(1, _MOST_DOUBLINGS + 1):
        before, (values, errors, trace) = values, _sums(kernel, d, degrees, panels << doublings)
        if not (
            is_open := (change := abs(values - before)) > errors + _SETTLED * abs(values)
        ).any():
            break
    errors = errors + is_open * change
    if (values < -1e3 * errors - 1e-8 * abs(trace)).any():
        raise InputError(f"{kernel} is not positive semi-definite on this sphere. Change it.")
    with np.errstate(divide="ignore"):
        return np.log(values.clip(0)), np.log(errors), trace


def _by_series(log_b: Floats, trace: float, d: int, degrees: int) -> tuple[Floats, Floats]:
    nu, logs, errors = d / 2 - 1, [], []
    left_out = max(trace - np.exp(log_b).sum() - 1e-13 * trace, 0)
    for k in range(degrees):
        p = np.arange(k, len(log_b), 2)
        i = (p - k) // 2
        # The eigenvalue of tᵖ in this degree. It falls with p once p is well above k²/d.
        own = (
            gammaln(p + 1)
            + gammaln(nu + 1)
            - p * np.log(2)
            - gammaln(i + 1)
            - gammaln(k + i + nu + 1)
        )
        logs.append(logsumexp(log_b[p] + own))
        errors.append(np.log(left_out) + own[-1] if left_out else -np.inf)
        if left_out and own[-1] >= own[-2]:
            errors[-1] = np.inf
    return np.array(logs), np.array(errors)


def log_eigenvalues(kernel: Kernel, d: int, degrees: int) -> tuple[Floats, Floats, float]:
    """log μ_l, which is −∞ where rounding hides it; the logarithm of its error; and k(1)."""
    logs, errors, trace = _by_quadrature(kernel, d, degrees)
    if (log_b := _series.log_coefficients(kernel, max(_TERMS, degrees + 4))) is not None:
        summed, truncation = _by_series(log_b, trace, d, degrees)
        logs, errors = np.where(truncation < errors, summed, logs), np.minimum(truncation, errors)
    return np.where(logs > errors, logs, -np.inf), errors, trace
