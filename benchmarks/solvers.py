"""Gram matrices, flow and ridge. Every fit includes its Gram matrix and 1,000 predictions."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.measure import Row, Work
from repro import kernels, regression

_NEW = 1_000
_ALPHAS = np.geomspace(1e-3, 1e2, 30)


def _data(n: int, d: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(n, d))
    y = np.sin(2 * np.pi * x.mean(1)) + 0.5 * rng.standard_normal(n)
    return x, y, rng.uniform(size=(_NEW, d))


def _stopping_time(n: int, d: int) -> float:
    """The theorem's t ∝ n^((d+1)/(2d+1)), with the factor of `lai.rates`."""
    return 100 * n ** ((d + 1) / (2 * d + 1))


def _their_ntk(d: int) -> Callable:
    jax.config.update("jax_enable_x64", True)
    stax = kernels.neural_tangents().stax
    kernel_fn = stax.serial(stax.Dense(1, d**0.5, 1), stax.Relu(), stax.Dense(1, 2**0.5, 1))[2]
    return jax.jit(partial(kernel_fn, get="ntk"))


def _gram(theirs: bool, d: int, sets: int, n: int) -> Work:
    jax.config.update("jax_enable_x64", True)
    x = jnp.asarray(np.random.default_rng(0).normal(0, d**-0.5, (2, n, d)))
    return partial(_their_ntk(d) if theirs else kernels.ReluNTK(), x[0], x[1] if sets > 1 else None)


def flow(d: int, n: int) -> Work:
    x, y, new = _data(n, d)
    return lambda: regression.gradient_flow(kernels.ReluNTK(), x, y, _stopping_time(n, d))(new)


def _their_flow(d: int, n: int) -> Work:
    (x, y, new), ntk, t = _data(n, d), _their_ntk(d), _stopping_time(n, d)
    descend = kernels.neural_tangents().predict.gradient_descent_mse
    return lambda: descend(ntk(x, None), y[:, None])(t, None, 0.0, ntk(new, x))


def _ridge(alphas: np.ndarray, n: int) -> Work:
    x, y, new = _data(n, 8)
    return lambda: regression.ridge(kernels.Gaussian(1.0), x, y, alphas)(new)


def _their_ridge(alphas: np.ndarray, n: int) -> Work:
    from sklearn.kernel_ridge import KernelRidge

    (x, y, new), model = _data(n, 8), KernelRidge(alphas, kernel="rbf", gamma=1.0)
    # One alpha for each copy of y shares the Gram matrix, which is its fastest way to a path.
    return lambda: model.fit(x, np.tile(y[:, None], len(alphas))).predict(new).T


def _laplace(n: int) -> Work:
    x, y, new = _data(n, 1)
    return lambda: regression.ridge(kernels.Laplace(1.0), x, y, 10.0)(new)


def _their_laplace(n: int) -> Work:
    import tinygp

    jax.config.update("jax_enable_x64", True)
    x, y, new = (array.ravel() for array in _data(n, 1))

    @jax.jit
    def predict(x: jax.Array, y: jax.Array, new: jax.Array) -> jax.Array:
        kernel = tinygp.kernels.quasisep.Exp(1.0)
        solver = tinygp.GaussianProcess(kernel, x, diag=10.0, assume_sorted=True).solver
        coefficients = solver.solve_triangular(solver.solve_triangular(y), transpose=True)
        return kernel.matmul(new, x, coefficients)

    def work() -> jax.Array:
        order = np.argsort(x)
        return predict(x[order], y[order], new)

    return work


ROWS = {
    "gram": [
        Row(
            f"NTK matrix {name}, d = {d}",
            4_000,
            partial(_gram, False, d, sets),
            "neural-tangents",
            partial(_gram, True, d, sets),
        )
        for d in (3, 256)
        for sets, name in ((1, "K(X, X)"), (2, "K(X, X')"))
    ],
    "flow": [
        Row("NTK flow, d = 1", 4_000, partial(flow, 1), "neural-tangents", partial(_their_flow, 1)),
        Row("NTK flow, d = 3", 4_000, partial(flow, 3), "neural-tangents", partial(_their_flow, 3)),
    ],
    "ridge": [
        Row(
            "Gaussian ridge, d = 8",
            4_000,
            partial(_ridge, _ALPHAS[12:13]),
            "scikit-learn",
            partial(_their_ridge, _ALPHAS[12:13]),
        ),
        Row(
            "the same, 30 alphas",
            4_000,
            partial(_ridge, _ALPHAS),
            "scikit-learn",
            partial(_their_ridge, _ALPHAS),
        ),
    ],
    "line": [
        Row("Laplace ridge, d = 1", 10**6, _laplace, "tinygp", _their_laplace),
        Row("NTK flow, d = 1", 10**6, partial(flow, 1)),
    ],
    "large": [
        Row("NTK flow, d = 3", 50_000, partial(flow, 3)),
    ],
}
