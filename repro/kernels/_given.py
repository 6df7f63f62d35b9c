"""A matrix that has been computed already, as a kernel on the numbers of its rows."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from repro._core.pytree import static
from repro._core.types import Floats
from repro.kernels._base import Gram, Kernel, Points
from repro.kernels._tiles import _Stages

_ROWS = 1_024  # of a tile


@dataclass(eq=False)
class _Held:
    """It is known by its identity, so that nothing copies or hashes the matrix."""

    matrix: Floats


class _Matrix(Kernel):
    held: _Held = static()

    @staticmethod
    def of(matrix: Floats) -> "_Matrix":
        return _Matrix(_Held(matrix))

    def __repr__(self) -> str:
        return "The precomputed kernel"

    def most_rows(self, shape: tuple[int, ...]) -> int:
        return _ROWS

    def work_per_row(self, shape: tuple[int, ...]) -> int:
        return _ROWS**2  # as a costly kernel, it stays out of compiled loops

    def _stages(self, shape: tuple[int, ...]) -> _Stages:
        return _Stages(
            lambda x: np.asarray(x)[:, 0].astype(int),
            lambda rows, columns: self.held.matrix[np.ix_(rows, columns)],  # type: ignore[arg-type, return-value]
        )

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        rows, columns = (x[:, 0].astype(jnp.int32) for x in (x1, x2))
        return jnp.asarray(self.held.matrix, x1.dtype)[rows[:, None], columns[None]]
