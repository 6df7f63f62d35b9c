"""The programs of the solvers and the kernels, caught in calls that fill their largest tiles."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxpr_as_fun

from benchmarks.cuda import card, lowering
from repro import kernels, networks, regression
from repro.beyond._image_networks import ImageNetwork
from repro.regression._solvers import dense

_ROWS = 4_200  # more than one tile has


def _points(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(size=shape)


def _solved(solver: str, d: int) -> None:
    x = _points(_ROWS, d)
    regression.ridge(kernels.ReluNTK(), x, x[:, 0], 100.0, solver=solver)(x)


def _only_lowered(function: Callable[[jax.Array], object], *shape: int) -> None:
    with jax.enable_x64(True):
        jax.jit(function).lower(jax.ShapeDtypeStruct(shape, np.float64))


def _largest_eigendecomposition() -> None:
    """Of as many points as `dense` admits. cuSOLVER's workspace is not in XLA's account."""
    n = int((card.ROOM / dense._bytes_of_spectrum(1)) ** 0.5)
    _only_lowered(lambda x: jnp.linalg.eigh(kernels.ReluNTK()(x)), n, 3)


def _on_two_blocks(kernel: kernels.Kernel, shape: tuple[int, ...]) -> None:
    kernel(_points(2 * kernel.most_rows(shape), *shape))


def _tangent(network: Any, *shape: int) -> None:  # noqa: ANN401
    variables = networks.initial_variables(network, _points(1, *shape))
    _on_two_blocks(networks.TangentKernel(network, variables), shape)


def _derived(name: str) -> None:
    _on_two_blocks(networks.limit_of(ImageNetwork(name, 16)), (32, 32, 3))


CASES: dict[str, Callable[[], None]] = {
    "Gram matrix": partial(_only_lowered, kernels.ReluNTK(3), 20_000, 384),
    "Cholesky": partial(_solved, "dense", 384),
    "eigendecomposition": _largest_eigendecomposition,
    "CG": partial(_solved, "cg", 3),
    "Lanczos": partial(_solved, "lanczos", 384),
    "tangent kernel of AlexNet": partial(_tangent, networks.AlexNet(), 32, 32, 3),
    "tangent kernel of an MLP": partial(_tangent, networks.MLP(512), 784),
    "derived kernel of a CNN": partial(_derived, "convolutional"),
    "derived kernel of a pooled CNN": partial(_derived, "pooled"),
}


def programs(case: str) -> Iterator[jax.stages.Compiled]:
    """All that the call compiles."""
    with card.planning(), lowering.noted() as found:
        CASES[case]()
    for jaxpr, is_x64 in found:
        with jax.enable_x64(is_x64):
            yield card.compiled(jaxpr_as_fun(jaxpr), *jaxpr.in_avals)
