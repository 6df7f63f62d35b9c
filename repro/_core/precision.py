"""Scoped switches of precision: the caller's JAX settings stay as they are."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import numpy as np

from repro._core import checks
from repro._core.types import PyTree
from repro.errors import InputError

if TYPE_CHECKING:
    from jax import Array
    from jax.typing import ArrayLike, DTypeLike


@contextmanager
def on_host() -> Iterator[bool]:
    """Compute on the CPU. It yields False if JAX_PLATFORMS has left that out."""
    import jax  # late, so that figure modules answer --help at once

    try:
        place = None if jax.default_backend() == "cpu" else jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        yield False
        return
    with jax.default_device(place) if place else nullcontext():
        yield True


@contextmanager
def float64(*, host: bool = False) -> Iterator[None]:
    """Compute in float64: on the host if asked to, or if the device has no such type."""
    import jax

    is_tpu = jax.default_backend() == "tpu"
    with on_host() if is_tpu or host else nullcontext(True) as is_placed, jax.enable_x64(True):
        if is_tpu and not is_placed:  # a GPU will do, though slowly
            raise InputError("A TPU has no float64. Set JAX_PLATFORMS=tpu,cpu.")
        yield


@contextmanager
def training(dtype: str = "float32") -> Iterator[None]:
    """Compute in `dtype`, with full-precision matrix products on GPUs and TPUs too."""
    import jax

    scope = float64() if dtype == "float64" else jax.enable_x64(False)
    with scope, jax.default_matmul_precision("highest"):
        yield


def widened(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32)


def cast(tree: PyTree, dtype: "DTypeLike") -> PyTree:
    """The tree's numbers as JAX arrays of this type. Indices, counters and keys keep theirs."""
    import jax
    import jax.numpy as jnp

    def one(leaf: "ArrayLike") -> "Array":
        own = jnp.result_type(leaf)
        is_whole_number = np.ndim(leaf) == 0 and jnp.issubdtype(own, jnp.signedinteger)
        return jnp.asarray(
            leaf, dtype if is_whole_number or jnp.issubdtype(own, jnp.floating) else None
        )

    return jax.tree.map(one, tree)


def follow_dtype(function: Callable[..., "Array"], node: PyTree, *arrays: "ArrayLike") -> "Array":
    """`function(node, *arrays)` in the arrays' floating type, to which `node`'s numbers are cast.

    Types narrower than float32 are widened to it, since a sum of squares would overflow them.
    Outside `jax.enable_x64`, JAX would round NumPy's float64 down. Here NumPy arrays and lists
    keep it, and get a NumPy array back.
    """
    import jax
    import jax.numpy as jnp

    from repro._core.pytree import is_traced

    def call() -> "Array":
        dtype = widened(jnp.result_type(*given, float))
        return function(cast(node, dtype), *(jnp.asarray(a, dtype) for a in given))

    for array in arrays:
        if not isinstance(array, jax.Array):
            checks.castable("x", array)
    from_jax = is_traced(node) or any(isinstance(a, jax.Array) for a in arrays)
    given = tuple(a if isinstance(a, jax.Array) else np.asarray(a) for a in arrays)
    narrow = all(a.dtype.kind not in "iub" and a.dtype.itemsize < 8 for a in given)
    if from_jax or narrow or jnp.result_type(float) == np.float64:
        return call()
    with float64(), jax.ensure_compile_time_eval():
        return np.array(call())  # type: ignore[return-value]
