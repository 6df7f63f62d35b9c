"""A network's empirical kernels as arrays, and the NTK's product with a vector."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import ArrayLike

from repro._core import checks, memory, precision, progress
from repro._core.pytree import is_traced
from repro._core.types import PyTree
from repro.errors import InputError
from repro.kernels import _each_tile, _even_cut
from repro.networks._model import Model
from repro.networks._pair import Network, Variables
from repro.networks._plan import plan
from repro.networks._tangent.features import layout
from repro.networks._tangent.given import pair_and_variables, precision_of
from repro.networks._tangent.kernel import TangentKernel
from repro.networks._training import execution

_BLOCK = 2**24  # elements of all layers, for the rows that go through the network at once


def _require_room(model: Model, counts: tuple[int, int], block: tuple[int, int], size: int) -> None:
    """For the kernel, and for the features and products of one block with their working copies."""
    own, pair = layout(model), model.sizes.outputs**2
    uses = max((own.results[place][0] for place in own.factored), default=1)
    working = (
        pair * math.prod(block) * uses**2
        + min(own.elements * sum(block), 4 * _BLOCK + own.elements)
        + model.sizes.variables
    )
    remedy = "Use fewer points, or TangentKernel, which the solvers evaluate in blocks."
    what = f"A kernel of {counts[0]:,} × {counts[1]:,} points"
    memory.require(what, size * (pair * math.prod(counts) + 4 * working), remedy)


def _checked(
    module: Network, variables: PyTree, x1: ArrayLike, x2: ArrayLike | None
) -> tuple[Model, Variables, str, np.ndarray, np.ndarray]:
    """The model, its variables, their precision, and both sets of inputs in it."""
    pair, given = pair_and_variables(module, variables)
    first, dtype = checks.examples("x1", x1), precision_of(given)
    model = Model.of(pair, first.shape[1:])

    def inputs(x: np.ndarray) -> np.ndarray:
        return model.inputs(x) if model.takes_integers else x.astype(dtype)

    second = None if x2 is None or x2 is x1 else inputs(checks.examples("x2", x2, first.shape[1:]))
    first = inputs(first)
    return model, model.checked(given, dtype), dtype, first, first if second is None else second


def finite_kernel(model: Model, values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise InputError(f"The gradients of {model.name} overflow or are NaN here. Rescale x.")
    return values


def empirical_ntk(
    module: Network, variables: PyTree, x1: ArrayLike, x2: ArrayLike | None = None
) -> np.ndarray | Array:
    """⟨∇f(x), ∇f(x')⟩, with the gradients taken over the parameters, in evaluation mode.

    It works in blocks that fit memory. The weights of matrix products and convolutions cost little,
    in any library.

    Args:
        module: Any network that the trainers take.
        variables: What its `init` returns, or a History's `params`. They are None for a module that
            holds its own.
        x1: Inputs (n1, …).
        x2: Inputs (n2, …). By default they are x1.

    Returns:
        An array (n1, n2), or (n1, n2, outputs, outputs) for several outputs, in the precision of
        the variables.

    Example:
        >>> import flax.linen as nn
        >>> import jax
        >>> import numpy as np
        >>> from repro.networks import empirical_ntk
        >>> variables = nn.Dense(1).init(jax.random.key(0), np.ones((1, 1)))
        >>> empirical_ntk(nn.Dense(1), variables, [[1.0]], [[2.0], [3.0]])  # ⟨x,x'⟩ + 1
        array([[3., 4.]], dtype=float32)
    """
    kernel = TangentKernel(module, variables)
    if is_traced((kernel, x1, x2)):
        rows = [jnp.asarray(x) for x in (x1, x1 if x2 is None else x2)]
        shape, counts = rows[0].shape[1:], (len(rows[0]), len(rows[1]))
        _require_room(Model.of(kernel.module, shape), counts, counts, 4)
        of_rows, of_pairs, _ = kernel._stages(shape, is_averaged=False)
        return of_pairs(*map(of_rows, rows))

    model, given, dtype, first, second = _checked(kernel.module, kernel.variables, x1, x2)
    counts, most, k = (len(first), len(second)), layout(model).rows, model.sizes.outputs
    _require_room(
        model, counts, (min(most, counts[0]), min(most, counts[1])), np.dtype(dtype).itemsize
    )
    matrix = np.empty(counts + (() if k == 1 else (k, k)), dtype)

    def fill(rows: slice, columns: slice, tile: np.ndarray) -> None:
        matrix[rows, columns] = finite_kernel(model, tile)
        if second is first and rows != columns:
            matrix[columns, rows] = tile.transpose((1, 0, 3, 2)[: tile.ndim])

    with precision.training(dtype):
        stages = TangentKernel(model.pair, jax.device_put(given))._stages(
            model.input_shape, is_averaged=False
        )
        _each_tile(kernel, first, None if second is first else second, fill, stages)
    return matrix


def empirical_nngp(
    module: Network, variables: PyTree, x1: ArrayLike, x2: ArrayLike | None = None
) -> np.ndarray:
    """f(x)·f(x'), averaged over the outputs. Its mean over fresh weights is the NNGP kernel.

    Args:
        module: Any network that the trainers take.
        variables: As in `empirical_ntk`.
        x1: Inputs (n1, …).
        x2: Inputs (n2, …). By default they are x1.

    Returns:
        An array (n1, n2), in the precision of the variables.

    Example:
        >>> from repro.networks import empirical_nngp
        >>> line = (lambda key, x: 1.0), (lambda slope, x: slope * x)
        >>> empirical_nngp(line, 2.0, [[1.0]], [[2.0], [3.0]])
        array([[ 8., 12.]], dtype=float32)
    """
    model, given, dtype, first, second = _checked(module, variables, x1, x2)
    size = np.dtype(dtype).itemsize * len(first) * len(second)
    memory.require(f"A kernel of {len(first):,} × {len(second):,} points", size, "Use fewer.")
    with precision.training(dtype):
        left = np.asarray(execution.predict(model.planned(), given, first))
        right = (
            left
            if second is first
            else np.asarray(execution.predict(model.planned(), given, second))
        )
    model.require_finite("x1", left)
    model.require_finite("x2", right)
    return left @ right.T / model.sizes.outputs


@partial(jax.jit, static_argnums=0)
def _pulled_back(model: Model, variables: Variables, x: Array, vector: Array) -> PyTree:
    def weighted(params: PyTree) -> Array:
        return (model.in_evaluation(variables | {"params": params}, x) * vector).sum()

    return jax.tree.map(jnp.conj, jax.grad(weighted)(variables["params"]))


@partial(jax.jit, static_argnums=0)
def _pushed_forward(model: Model, variables: Variables, x: Array, move: PyTree) -> Array:
    def outputs(params: PyTree) -> Array:
        return model.in_evaluation(variables | {"params": params}, x)

    return jax.jvp(outputs, (variables["params"],), (move,))[1]


def ntk_product(
    module: Network, variables: PyTree, x1: ArrayLike, x2: ArrayLike | None, vector: ArrayLike
) -> np.ndarray:
    """Multiply by the `empirical_ntk`, in one pass back over x2 and one forward over x1.

    Args:
        module: Any network that the trainers take.
        variables: As in `empirical_ntk`.
        x1: Inputs (n1, …).
        x2: Inputs (n2, …), or None for x1.
        vector: An array (n2,), or (n2, outputs) for several outputs.

    Returns:
        An array (n1,) or (n1, outputs), in the precision of the variables.

    Example:
        >>> from repro.networks import ntk_product
        >>> line = (lambda key, x: 1.0), (lambda slope, x: slope * x)
        >>> ntk_product(line, 5.0, [[1.0]], [[2.0], [3.0]], [1.0, 1.0])
        array([5.], dtype=float32)
    """
    model, given, dtype, first, second = _checked(module, variables, x1, x2)
    columns, k = checks.finite("vector", vector).astype(dtype), model.sizes.outputs
    if columns.shape not in ((len(second), k), (len(second),) * (k == 1)) or not columns.size:
        raise InputError(
            f"vector must have shape ({len(second)}, {k}), as f(x2); got {columns.shape}."
        )
    most = max(1, _BLOCK // model.sizes.all_layers)
    back, forth = (_even_cut(len(x), most) for x in (second, first))
    with precision.training(dtype), jax.default_matmul_precision(plan().precision):
        given = jax.device_put(given)
        move = jax.tree.map(jnp.zeros_like, given["params"])
        blocks = zip(
            back.blocks(second), back.blocks(columns.reshape(-1, k), "constant"), strict=True
        )
        for x, part in progress.track(blocks, "blocks"):
            move = jax.tree.map(jnp.add, move, _pulled_back(model, given, x, part))
        parts = [
            _pushed_forward(model, given, x, move)
            for x in progress.track(forth.blocks(first), "blocks")
        ]
    found = np.concatenate([np.zeros((0, k), dtype), *parts])[: len(first)]
    return finite_kernel(model, found.reshape(len(first), *columns.shape[1:]))
