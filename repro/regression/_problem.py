"""What every solver is given: a kernel, and distinct points with weights."""

import copy
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.pytree import is_traced
from repro._core.rows import in_order
from repro._core.types import Floats
from repro._core.warn import warn
from repro.errors import InputError, RepeatedInputWarning
from repro.kernels import Kernel, _OnImages, _require_kernel


def refuse_tracers(*arguments: object) -> None:
    if is_traced(arguments):
        raise InputError(
            "The solvers compute in NumPy, so they cannot run under jax.grad, jit or vmap. Kernels "
            "can: to differentiate a ridge fit, write it as kernel(x_new, x) @ "
            "jnp.linalg.solve(kernel(x) + alpha * jnp.eye(len(x)), y)."
        )


class Problem(NamedTuple):
    """Sorted distinct inputs (n, d), the total weight of each, and its mean target (n, outputs).

    Merging ties changes no fit, and removes the null space that they give the Gram matrix.
    `scatter` is the squared error that remains within the ties.
    """

    kernel: Kernel
    x: Floats
    y: Floats
    counts: Floats
    scatter: float
    output_shape: tuple[int, ...]

    @classmethod
    def of(
        cls, kernel: Kernel, x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None
    ) -> "Problem":
        _require_kernel("kernel", kernel)
        refuse_tracers(kernel, x, y, weights)
        if any(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(kernel)):
            kernel = jax.tree.map(copy.copy, kernel)  # the caller may change those arrays
        inputs = checks.examples("x", x) if kernel.takes_images() else checks.points("x", x)
        targets = checks.targets(y, len(inputs))
        kernel._require_suitable(inputs)
        if inputs.ndim > 2:
            kernel = (
                kernel if isinstance(kernel, _OnImages) else _OnImages(kernel, inputs.shape[1:])
            )
            inputs = inputs.reshape(len(inputs), -1)
        order = in_order(inputs) if inputs.shape[1] > 1 else np.argsort(inputs[:, 0])
        columns, each = targets.reshape(len(order), -1), np.ones(len(order))
        if weights is not None:
            each = checks.weights("weights", weights, len(order))[order]
            order, each = order[each > 0], each[each > 0]
        inputs, columns = inputs.take(order, 0), columns.take(order, 0)
        differs = (inputs[1:] != inputs[:-1]).any(1)
        if differs.all():
            return cls(kernel, inputs, columns, each, 0.0, targets.shape[1:])
        starts = np.flatnonzero(np.r_[True, differs])
        ties, counts = np.diff(starts, append=len(inputs)), np.add.reduceat(each, starts)
        # Offsets from the first target, so that equal targets leave exactly no scatter.
        offsets = columns - np.repeat(columns[starts], ties, axis=0)
        shift = np.add.reduceat(each[:, None] * offsets, starts) / counts[:, None]
        scatter = float(each @ ((offsets - np.repeat(shift, ties, axis=0)) ** 2).sum(1))
        return cls(
            kernel, inputs[starts], columns[starts] + shift, counts, scatter, targets.shape[1:]
        )

    def new_points(self, x: ArrayLike) -> Floats:
        """Checked inputs like the problem's own, as flat rows."""
        refuse_tracers(x)
        is_flat = checks.numbers("x", x).shape[1:] == self.x.shape[1:]  # as the kernel takes them
        are_images = isinstance(self.kernel, _OnImages) and not is_flat
        shape = self.kernel.shape if are_images else self.x.shape[1:]  # type: ignore[attr-defined]
        rows = checks.examples("x", x, shape).reshape(-1, self.x.shape[1])
        self.kernel._require_suitable(rows)
        return rows

    @property
    def rows(self) -> float:
        return float(self.counts.sum())

    @property
    def root_counts(self) -> Floats:
        return np.sqrt(self.counts)[:, None]

    def warn_of_ties(self) -> None:
        if self.scatter > 0:
            warn(
                "Some x is repeated with different y, so no function passes through all the "
                "data. The fit tends to the mean y there, which is the least-squares limit.",
                RepeatedInputWarning,
            )
