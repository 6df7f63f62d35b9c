"""Quadrature for functions that may have a narrow peak at one end."""

import numpy as np

from repro._core.types import Floats

_HALVINGS = 40


def graded(panels: int, order: int) -> tuple[Floats, Floats]:
    """Gauss's nodes and weights on equal panels of (0, 1). The first is halved on and on."""
    edges = np.r_[0, 0.5 ** np.arange(_HALVINGS, 0, -1), np.arange(1, panels + 1)] / panels
    nodes, weights = np.polynomial.legendre.leggauss(order)
    halves = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + halves * (nodes + 1)).ravel(), (halves * weights).ravel()
