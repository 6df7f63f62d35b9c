"""All that we tell XLA's compiler, each with the gain that was measured on two cores of a CPU."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array

from repro._core import devices

T = TypeVar("T")
_IS_0_10 = jax.__version_info__ < (0, 11)

_ON_ONE_CORE: dict[str, Any] = {
    # Sharing a short loop among the cores costs more than it saves: 1.5× for SGD, on JAX 0.10.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # The default is 256 bits: 1.7 to 2× for a product with a Gram matrix, and 1.4× for SGD.
    "xla_cpu_prefer_vector_width": 512,
}


@cache
def _is_accepted(name: str, value: object) -> bool:
    try:
        jax.jit(lambda: None).lower().compile({name: value})  # type: ignore[dict-item]
    except (jax.errors.JaxRuntimeError, TypeError, ValueError):
        return False
    return True


def repeatable_options() -> dict[str, Any]:
    """Without them a GPU adds in the order that its threads arrive, and picks code by timing."""
    return {"xla_gpu_deterministic_ops": True} if devices.platform() == "gpu" else {}


def _jitted(function: Callable[..., T], on_a_cpu: dict, settings: dict) -> Callable[..., T]:
    @cache
    def compiled(platform: str) -> Callable[..., T]:
        wanted = on_a_cpu if platform == "cpu" else repeatable_options()
        options = {name: value for name, value in wanted.items() if _is_accepted(name, value)}
        return jax.jit(function, compiler_options=options or None, **settings)

    return lambda *arguments: compiled(devices.platform())(*arguments)


def repeatable(function: Callable[..., T], **settings: Any) -> Callable[..., T]:  # noqa: ANN401, those of jax.jit
    """`jax.jit`, with the same result in every run on a GPU too. It cannot be traced."""
    return _jitted(function, {}, settings)


def on_one_core(function: Callable[..., T], **settings: Any) -> Callable[..., T]:  # noqa: ANN401
    """`repeatable`, for work of which each core of a CPU has a piece of its own."""
    return _jitted(function, _ON_ONE_CORE, settings)


def needed_bytes(program: jax.stages.Compiled) -> int:
    """Its arguments, its results and its workspace, by XLA's own account."""
    sizes: Any = program.memory_analysis()
    held = sizes.argument_size_in_bytes + sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return held + sizes.temp_size_in_bytes


def unfused(function: Callable[..., Array]) -> Callable[..., Array]:
    """The function as a call that JAX 0.10 does not fuse: 2.2× for wide flow on the line."""
    called = jax.jit(function)

    def apart(*arrays: Array) -> Array:
        if not (_IS_0_10 and devices.is_cpu()):
            return function(*arrays)
        with set_xla_metadata(inlineable="false"):
            return called(*arrays)

    return apart


def stored(function: Callable[..., T], *arrays: Array) -> T:
    """The function's results, computed once: 20× for the kernel of a pooled CNN.

    On a CPU, XLA would fuse the function into each shifted use of them, and JAX 0.10 does so even
    across an optimization barrier. It cannot across a conditional.
    """
    if not devices.is_cpu():
        return function(*arrays)
    shapes = jax.eval_shape(function := jax.jit(function), *arrays)
    undefined = partial(jax.tree.map, lambda like: jnp.full_like(like, jnp.nan), shapes)
    is_number = ~jnp.isnan(arrays[0][(0,) * arrays[0].ndim])
    return jax.lax.cond(is_number, function, lambda *_: undefined(), *arrays)


def transposed(x: Array) -> Array:
    """xᵀ as a matrix product: 5 to 8× for a product with a Gram matrix.

    XLA would fuse a plain transposition, and then read x with a stride, element by element.
    """
    identity = jnp.asarray(np.eye(x.shape[1], dtype=x.dtype))
    return jnp.matmul(identity, x.T, precision="highest")


def summed_products(matrix: Array, columns: Array, axis: int) -> Array:
    """matrix @ columns for the axis 1, and matrixᵀ @ columns for the axis 0.

    From JAX 0.11 on, a CPU vectorises a sum, but no product with one column: 1.4× for a
    product with a Gram matrix.
    """
    if columns.shape[1] == 1 and devices.is_cpu() and not _IS_0_10:
        return (matrix * (columns.T if axis else columns)).sum(axis)[:, None]
    return matrix @ columns if axis else (columns.T @ matrix).T


def short_scan(step: Callable, carry: T, items: object, reverse: bool = False) -> tuple[T, Any]:
    """A scan of tiny steps as one compiled function. On JAX 0.10, 3× for flow on the line."""
    result = jax.jit(partial(jax.lax.scan, step, reverse=reverse))(carry, items)
    if not _IS_0_10:
        return result
    return set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")
