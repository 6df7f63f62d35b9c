"""What we tell XLA's compiler for CPUs. None of it applies to another device."""

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.lax import optimization_barrier
from jaxtyping import Array

from repro._core import devices

_IS_OLD = jax.__version_info__ < (0, 11)  # JAX 0.10 drops optimisation barriers before it fuses

# By default, XLA keeps a product or a copy of so many numbers on one core.
UNSHARED_NUMBERS = 2**15 if _IS_OLD else 2**16
SHARES_ALL_ARITHMETIC = _IS_OLD  # even a loop of that size, if it computes more than it moves

# Sharing a short loop among the cores costs more than it saves.
_SHARING = "cpu-parallel-task-assigner"
_ON_ONE_CORE: dict[str, Any] = {"xla_disable_hlo_passes": _SHARING}
FOR_TILES = _ON_ONE_CORE | {"xla_cpu_prefer_vector_width": 512}  # a tile or a run for each core
# JAX 0.10 then fails on a barrier in any loop that touches less than a kilobyte.
KEEPING_BARRIERS = FOR_TILES | {
    "xla_disable_hlo_passes": _SHARING + ",cse_barrier_expander" * _IS_OLD
}
# For work that takes far less time than its compilation. JAX 0.10 has a quicker code generator.
HASTILY = _ON_ONE_CORE | {"xla_backend_optimization_level": 0}
HASTILY |= {"xla_cpu_use_fusion_emitters": False} if _IS_OLD else {}


def summed_products(matrix: Array, columns: Array, axis: int) -> Array:
    """matrix @ columns for the axis 1, and matrixᵀ @ columns for the axis 0.

    After JAX 0.10, a CPU multiplies by a single column without vectors, but it sums with them.
    """
    if columns.shape[1] == 1 and devices.is_cpu() and not _IS_OLD:
        return (matrix * (columns.T if axis else columns)).sum(axis)[:, None]
    return matrix @ columns if axis else (columns.T @ matrix).T


def unfused(function: Callable[..., Array]) -> Callable[..., Array]:
    """The function, with its arguments and result stored whole, and not recomputed at each use."""
    called = jax.jit(function)

    def apart(*arrays: Array) -> Array:
        if not devices.is_cpu():
            return function(*arrays)
        if _IS_OLD:
            with set_xla_metadata(inlineable="false"):
                return called(*arrays)
        return optimization_barrier(function(*map(optimization_barrier, arrays)))

    return apart
