"""Appendices D and E: the flow's filter, and the NTK's Gram matrix on a grid."""

from typing import Any

import numpy as np
from numpy import pi

from repro import kernels, regression
from repro._core.types import Floats
from repro.lai import _task

QUALIFICATIONS = 1.0, 2.0, 3.0, 4.0


def _ntk(x1: Floats, x2: Floats) -> Floats:
    return np.asarray(kernels.ReluNTK()(x1[:, None], x2[:, None]))


def _bend(x: Floats, points: Floats) -> Floats:
    """The kernel's second derivative away from the diagonal, as Lemma E.10 has it."""
    return 4 * abs(x[:, None] - points) / (pi * (1 + x[:, None] ** 2) ** 2)


def filters() -> dict[str, Any]:
    """The suprema of Definition 3, for the filter that the flow applies to each eigenvector."""
    x, times = np.linspace(0, 1, 40), np.geomspace(0.01, 1e6, 400)
    values, vectors = np.linalg.eigh(_ntk(x, x) / len(x))
    fitted = regression.gradient_flow(kernels.ReluNTK(), x, vectors, times, solver="dense")(x)
    learned, s = np.einsum("tij,ij->tj", fitted, vectors).ravel(), np.outer(times, values).ravel()
    learned, s = learned[s < 12], s[s < 12]  # s = u/λ; beyond, s^τ would only magnify rounding
    powers = np.linspace(0, 1, 21)[:, None]
    return {
        "tau": ("tau", QUALIFICATIONS),
        "first": (s ** (powers - 1) * learned).max(),
        "second": (
            "tau",
            [(s ** (tau * powers) * abs(1 - learned)).max() for tau in QUALIFICATIONS],
        ),
        "at_tau": ("tau", [(s**tau * abs(1 - learned)).max() for tau in QUALIFICATIONS]),
    }


def _updates(h: Floats) -> tuple[Floats, float]:
    """The factors g_p, and the largest inner entry of any C⁽ᵖ⁾, as Π is added row by row."""
    n, middle = len(h), len(h) // 2
    last, factors, largest = [middle, middle + 1, 0, n - 1], [], 0.0
    for row in [*(k for k in range(n) if k not in last), *last]:
        largest = max(largest, (n - 1) * abs(h[1:-1, 1:-1]).max()) if row != n - 1 else largest
        factors.append(1 / (1 + h[row, row]))
        h = h - factors[-1] * np.outer(h[:, row], h[row])
    return np.array(factors), largest


def matrices(n: int) -> dict[str, Any]:
    """What Lemmas E.6 to E.8, E.10 and E.11 bound, for K = G + Π on n points."""
    x = np.linspace(0, 1, n)
    g = 1 - abs(x[:, None] - x) / pi
    h = np.linalg.solve(g, _ntk(x, x) - g).T.astype(float)  # ΠG⁻¹
    inner, (factors, largest) = -h[1:-1, 1:-1], _updates(h)
    allowed = 2 * (abs(np.arange(n)[:, None] - np.arange(1, n - 1)) + 1) / (n - 1) ** 2
    shares, step = -h[:, 1:-1] / allowed, 0.25 / (n - 1)
    between = (x[1:] + x[:-1]) / 2
    differenced = (
        _ntk(between + step, x) - 2 * _ntk(between, x) + _ntk(between - step, x)
    ) / step**2
    return {
        "first_column": h[:, 0].min(),
        "corner": h[0, 0],
        "last_column": h[:, -1].min(),
        "least_share": shares.min(),
        "largest_share": shares.max(),
        "least_g": factors.min(),
        "largest_g": factors.max(),
        "largest_entry": largest,
        "power": ("power", [1, 2, 3]),
        "products": (
            "power",
            [(n - 1) * abs(np.linalg.matrix_power(inner, p)).max() for p in (1, 2, 3)],
        ),
        "bend_error": abs(differenced - _bend(between, x)).max(),
    }


def samples(n: int, rng: np.random.Generator, noise: float, draws: int) -> dict[str, Any]:
    """What Lemmas E.3, E.5 and E.9 say of noisy targets on the grid."""
    x, errors = np.linspace(0, 1, n), noise * rng.standard_normal((draws, n))
    y, (nodes, weights) = _task.target(x) + errors, np.polynomial.legendre.leggauss(4)
    within = (x[:-1, None] + (1 + nodes) / (2 * (n - 1))).ravel()

    def risk(added: Floats) -> float:
        misses = np.interp(within, x, _task.target(x) + added) - _task.target(within)
        return (misses.reshape(n - 1, -1) ** 2 @ weights).mean() / 2

    quadratic = np.array([(risk(e) + risk(-e)) / 2 - risk(0 * e) for e in errors])
    stated = (errors[:, 1:] ** 2 + errors[:, :-1] ** 2 + errors[:, 1:] * errors[:, :-1]).mean(1) / 3
    fit = regression.interpolate(kernels.ReluNTK(), x, y.T, solver="dense")
    return {
        "bend": ("draw", abs(_bend(within, x) @ fit.coefficients).max(0)),
        "largest_y": ("draw", abs(y).max(1)),
        "quadratic_error": abs(quadratic / stated - 1).max(),
    }
