"""Conjugate gradients to a residual of 1e-8. Every fit includes its predictions.

The rows on real data read the folder that UCI_DATA names: see docs/benchmarks.md.
"""

import os
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.preprocessing import StandardScaler, scale

from benchmarks import accuracy, solvers
from benchmarks.measure import Row, Work
from repro import kernels, regression

_RIDGE = 0.1
_THEIR_RANK = 300


def _interpolation(solver: str, n: int) -> Work:
    x, y, new = solvers._data(n, 3)
    return lambda: regression.interpolate(kernels.ReluNTK(), x, y, solver=solver)(new)


def _real_ridge(theirs: bool, name: str, n: int) -> Work:
    x, y, new, _ = accuracy.split(Path(os.environ["UCI_DATA"]), name, 0)
    x, new, y = *map(StandardScaler().fit(x).transform, (x, new)), scale(y)
    x, y, bandwidth = x[:n], y[:n], x.shape[1] ** 0.5
    if not theirs:
        return lambda: regression.ridge(kernels.Matern(bandwidth), x, y, _RIDGE)(new)
    import gpytorch
    import torch
    from linear_operator import to_linear_operator
    from linear_operator.utils import linear_cg

    kernel = gpytorch.kernels.MaternKernel(1.5).double()
    kernel.lengthscale = bandwidth
    x, y, new = map(torch.tensor, (x, y[:, None], new))

    @torch.no_grad()
    def work() -> np.ndarray:
        # Its matrix is stored, as ours is, and made a block at a time so that it fits.
        gram = torch.empty(len(x), len(x), dtype=torch.float64)
        for start in range(0, len(x), 64):
            gram[start : start + 64] = kernel(x[start : start + 64], x).to_dense()
        matrix = to_linear_operator(gram).add_jitter(_RIDGE)
        with gpytorch.settings.max_preconditioner_size(_THEIR_RANK):
            precondition = matrix._preconditioner()[0]
        # `matrix.solve` makes this call with eps=1e-10, and so stalls at a residual near 1e-6.
        solved = linear_cg(
            matrix._matmul, y, tolerance=1e-8, eps=1e-30, preconditioner=precondition
        )
        residual = (matrix @ solved - y).norm() / y.norm()
        if residual > 2e-8:
            raise RuntimeError(f"GPyTorch ended at the residual {residual:.1e}.")
        return (kernel(new, x).to_dense() @ solved).numpy()

    return work


def _product(theirs: bool, n: int) -> Work:
    x, y, _ = solvers._data(n, 8)
    if not theirs:
        return partial(regression.gram_product, kernels.Matern(3**0.5), x, x, y[:, None])
    from pykeops.numpy import LazyTensor

    distances = LazyTensor(x[:, None]).sqdist(LazyTensor(x[None])).sqrt()
    gram = (1 + distances) * (-distances).exp()
    gram @ y[:, None]  # it compiles here, untimed
    return lambda: gram @ y[:, None]


_BY_CG = partial(_interpolation, "cg")
ROWS = {
    "cg": [
        Row(
            "NTK interpolation, d = 3",
            20_000,
            _BY_CG,
            "our dense solver",
            partial(_interpolation, "dense"),
        ),
    ],
    "product": [
        Row(
            "Matérn product without the matrix, d = 8",
            10_000,
            partial(_product, False),
            "KeOps",
            partial(_product, True),
        ),
    ],
    "huge": [Row("NTK interpolation, d = 3", 100_000, _BY_CG)],
    "uci": [
        Row(
            f"Matérn ridge, {name}",
            n,
            partial(_real_ridge, False, name),
            "GPyTorch",
            partial(_real_ridge, True, name),
        )
        for name, n in (("kin40k", 36_000), ("protein", 41_157))
    ],
}
