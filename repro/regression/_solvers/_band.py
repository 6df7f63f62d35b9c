"""The weighted K as Q·B·Qᵀ with a banded B, from which each ridge costs little.

This is the first stage of the reduction of Bischof, Lang and Sun (2000). It is all matrix products,
which an eigendecomposition is not. Only SciPy's BLAS is called, since NumPy's has threads of its
own, and the two would compete.
"""

import numpy as np
from scipy.linalg import blas, lapack

from repro._core import devices, progress
from repro._core.types import Floats
from repro.regression import _gram
from repro.regression._problem import Problem
from repro.regression._solvers._cholesky import REMEDY

_WIDTH = 128  # diagonals below the main one
_LEAST_ROWS = 4 * _WIDTH


def pays(n: int, shifts: int) -> bool:
    """Whether so many banded factorisations cost less than the eigenvectors. It needs a CPU."""
    is_quicker = n >= _LEAST_ROWS and shifts <= (n // _WIDTH) ** 2
    return is_quicker and not devices.float64_is_accelerated()


def needed_bytes(n: int) -> float:
    """The matrix, and the next smaller one."""
    return 2.1 * 8 * n**2


def _diagonals(panel: Floats) -> Floats:
    """Each column from the main diagonal down, which is how LAPACK stores a band."""
    padded = np.pad(panel, ((0, 2 * _WIDTH - len(panel)), (0, 0)))
    columns = np.arange(panel.shape[1])
    return padded[np.arange(_WIDTH + 1)[:, None] + columns, columns]


class Band:
    def __init__(self, problem: Problem) -> None:
        n = len(problem.x)
        devices.require_room(f"A dense solve on {n:,} points", needed_bytes(n), REMEDY)
        rest = _gram.require_finite(_gram.upper_gram(problem.kernel, problem.x, problem.counts).T)
        self.largest_entry = float((rest.diagonal() / problem.counts).max())
        self._reflections: list[tuple[Floats, Floats]] = []  # V and T of each I − V·T·Vᵀ
        panels = []
        for _ in progress.track(range(_WIDTH, n, _WIDTH), "factorising"):
            count = min(_WIDTH, len(rest) - _WIDTH)
            packed, t, _ = lapack.dgeqrt(count, rest[_WIDTH:, :_WIDTH])
            panels.append(np.vstack([rest[:_WIDTH, :_WIDTH], packed[:count]]))
            v = np.asfortranarray(np.tril(packed[:, :count], -1) + np.eye(len(packed), count))
            self._reflections.append((v, t))
            rest = _reflected(np.array(rest[_WIDTH:, _WIDTH:], order="F"), v, t)
        self._band = np.asfortranarray(np.hstack([*map(_diagonals, [*panels, rest])]))

    def _shifted(self, shift: float) -> Floats:
        band = self._band.copy("F")
        band[0] += shift
        return band

    def _turned(self, columns: Floats, *, back: bool) -> Floats:
        """Qᵀ times the columns, or Q to turn them back."""
        columns = columns.copy()
        for v, t in self._reflections[:: -1 if back else 1]:
            own = columns[-len(v) :]
            own[:] = lapack.dgemqrt(v, t, own, trans="N" if back else "T")[0]
        return columns

    def solve(self, columns: Floats, shifts: list[float]) -> Floats | None:
        """(K + z)⁻¹ times the columns, as (row, z, column). None if K or a K + z is not sound."""
        # Large ridges would hide a kernel that `require_definite` refuses.
        rounding = _gram.NEGATIVE_BY_ROUNDING * self._band[0].max()
        if lapack.dpbtrf(self._shifted(rounding), lower=True, overwrite_ab=True)[1]:
            return None
        turned, solved = self._turned(columns, back=False), []
        for shift in progress.track(shifts, "ridges"):
            band = self._shifted(shift)
            _, solution, failed_at = lapack.dpbsv(band, turned, lower=True, overwrite_ab=True)
            if failed_at:
                return None
            solved.append(solution)
        return self._turned(np.hstack(solved), back=True).reshape(len(columns), len(shifts), -1)


def _reflected(lower: Floats, v: Floats, t: Floats) -> Floats:
    """HᵀAH in place, for H = I − V·T·Vᵀ and the lower triangle of a symmetric A."""
    scaled = blas.dtrmm(1.0, t, v, side=1)
    image = blas.dsymm(1.0, lower, scaled, lower=True)
    overlap = blas.dgemm(1.0, scaled, image, trans_a=True)
    other = blas.dgemm(-0.5, v, overlap, 1.0, image, overwrite_c=True)
    return blas.dsyr2k(-1.0, v, other, 1.0, lower, lower=True, overwrite_c=True)
