"""All that we tell XLA's compiler, each with the gain that was measured on two cores of a CPU."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.lax import optimization_barrier
from jaxtyping import Array

from repro._core import devices

T = TypeVar("T")
_DROPS_BARRIERS = jax.__version_info__ < (0, 11)  # before it fuses

_ON_ONE_CORE: dict[str, Any] = {
    # Sharing a short loop among the cores costs more than it saves. GAIN1
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # GAIN2
    "xla_cpu_prefer_vector_width": 512,
}


@cache
def _is_accepted(name: str, value: object) -> bool:
    try:
        jax.jit(lambda: None).lower().compile({name: value})  # type: ignore[dict-item]
    except (jax.errors.JaxRuntimeError, TypeError, ValueError):
        return False
    return True


def on_one_core(function: Callable[..., T], **settings: Any) -> Callable[..., T]:  # noqa: ANN401, those of jax.jit
    """`jax.jit`, for work of which each core has a piece of its own. It cannot be traced."""

    @cache
    def compiled() -> Callable[..., T]:
        options = {name: value for name, value in _ON_ONE_CORE.items() if _is_accepted(name, value)}
        return jax.jit(function, compiler_options=options, **settings)

    return lambda *arguments: compiled()(*arguments)


def unfused(function: Callable[..., Array]) -> Callable[..., Array]:
    """The function, with its arguments and result stored whole, and not recomputed at each use.

    GAIN3
    """
    called = jax.jit(function)

    def apart(*arrays: Array) -> Array:
        if not devices.is_cpu():
            return function(*arrays)
        if _DROPS_BARRIERS:
            with set_xla_metadata(inlineable="false"):
                return called(*arrays)
        return optimization_barrier(function(*map(optimization_barrier, arrays)))

    return apart


def stored(values: T) -> T:
    """Values that XLA would otherwise fuse into each of their uses. GAIN4"""
    return optimization_barrier(values)


def summed_products(matrix: Array, columns: Array, axis: int) -> Array:
    """matrix @ columns for the axis 1, and matrixᵀ @ columns for the axis 0.

    From JAX 0.11 on, a CPU vectorises a sum, but no product with one column. GAIN5
    """
    if columns.shape[1] == 1 and devices.is_cpu() and not _DROPS_BARRIERS:
        return (matrix * (columns.T if axis else columns)).sum(axis)[:, None]
    return matrix @ columns if axis else (columns.T @ matrix).T


def short_scan(step: Callable, carry: T, items: object, reverse: bool = False) -> tuple[T, Any]:
    """A scan of tiny steps as one compiled function. JAX 0.10 must be told. GAIN6"""
    result = jax.jit(partial(jax.lax.scan, step, reverse=reverse))(carry, items)
    if not _DROPS_BARRIERS:
        return result
    return set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")
