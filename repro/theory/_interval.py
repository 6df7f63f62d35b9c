"""A kernel's eigenvalues on an interval, by Nyström's method on ever more nodes."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from repro._core import memory, precision, progress
from repro._core.types import Floats
from repro.errors import InputError
from repro.kernels import Kernel, _evaluated
from repro.theory import _quadrature

_SETTLED = 0.01  # the last change of a value. Where k is smooth, its error is a fifteenth of that
_ROUNDING = 1e-14  # of the trace
_LEAST_NODES, _NODES_WORTH_TRYING = 250, 4_000


class Eigenpairs(NamedTuple):
    values: Floats
    trace: float
    nodes: Floats
    functions: Floats


@jax.jit
def _along_rows(kernel: Kernel, x: jax.Array, others: jax.Array) -> jax.Array:
    def row(own: tuple[jax.Array, jax.Array]) -> jax.Array:
        return _evaluated(kernel, own[0][None, None], own[1][:, None])[0]

    return jax.lax.map(row, (x, others))


def _row_means(kernel: Kernel, nodes: Floats, ends: Floats) -> Floats:
    """The mean of k(x, ·) for each node, by a rule that closes in on x."""
    steps, weights = _quadrature.graded(8, 12)
    reaches = ends[None] - nodes[:, None]
    others = (nodes[:, None, None] + reaches[:, :, None] * steps).reshape(len(nodes), -1)
    with precision.float64():
        values = np.asarray(_along_rows(precision.cast(kernel, np.float64), nodes, others))
    return (values.reshape(len(nodes), 2, -1) @ weights * abs(reaches)).sum(1) / np.ptp(ends)


def _by_midpoints(
    kernel: Kernel, ends: Floats, count: int, n: int, is_exact_on_constants: bool
) -> Eigenpairs:
    from scipy.linalg import eigh

    memory.require(f"{count:,} eigenvalues", 40 * n**2, "Ask for fewer degrees.")
    nodes = ends[0] + np.ptp(ends) * (np.arange(n) + 0.5) / n
    gram = np.asarray(kernel(nodes[:, None])) / n
    trace = gram.trace()
    if is_exact_on_constants:  # the diagonal takes up a peak that is narrower than a cell
        gram[np.diag_indices(n)] += _row_means(kernel, nodes, ends) - gram.sum(1)
    values, vectors = eigh(gram, subset_by_index=(n - count, n - 1))
    return Eigenpairs(
        values[::-1], trace, nodes, vectors[:, ::-1] * np.copysign(n**0.5, vectors[0, ::-1])
    )


def _extrapolated(
    kernel: Kernel, ends: Floats, count: int, is_exact_on_constants: bool
) -> Iterator[Eigenpairs]:
    """On twice as many nodes each time. The rule on half of them removes the leading error."""
    n = max(_LEAST_NODES, 2 * count)
    most, coarse = (
        max(4 * n, _NODES_WORTH_TRYING),
        _by_midpoints(kernel, ends, count, n, is_exact_on_constants),
    )
    while (n := 2 * n) <= most:
        fine = _by_midpoints(kernel, ends, count, n, is_exact_on_constants)
        values, trace = (4 * fine.values - coarse.values) / 3, (4 * fine.trace - coarse.trace) / 3
        yield fine._replace(values=values * (values > _ROUNDING * trace), trace=float(trace))
        coarse = fine


def eigenpairs(kernel: Kernel, ends: Floats, count: int) -> Eigenpairs:
    """By whichever rule settles first. The plain one keeps a smooth kernel's tiny values."""
    rules = [_extrapolated(kernel, ends, count, is_exact) for is_exact in (False, True)]
    last: list[Eigenpairs | None] = [None, None]
    with progress.bar("eigenvalues", None) as bar:
        while True:
            for index, rule in enumerate(rules):
                before = last[index] or next(rule)
                if (now := next(rule, None)) is None:
                    raise InputError(
                        f"The first {count:,} eigenvalues of {kernel} have not settled on "
                        f"{len(before.nodes):,} nodes. Take fewer, or a shorter interval."
                    )
                if np.allclose(before.values, now.values, _SETTLED, 10 * _ROUNDING * now.trace):
                    return now
                last[index] = now
                bar.update()
