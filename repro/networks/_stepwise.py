"""The second way to run the loop: in Python, with only its heavy pieces compiled.

XLA's convolutions on a CPU are some ten times slower inside a compiled loop than outside. So a
convolutional network runs the same code there with `jax.lax`'s loops turned into Python's.
"""

from collections.abc import Callable, Hashable
from functools import wraps
from operator import itemgetter
from typing import ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from repro._core import devices
from repro._core.pytree import is_traced
from repro._core.types import PyTree

P = ParamSpec("P")
T = TypeVar("T")


def compiled(*static: int) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Marks a heavy piece, which is compiled either way. `static` are the fixed arguments."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        jitted = jax.jit(function, static_argnums=static, inline=True)

        @wraps(function)
        def call(*arguments: P.args, **options: P.kwargs) -> T:
            with jax.disable_jit(False):
                return jitted(*arguments, **options)

        return call

    return decorate


def call(function: Callable[..., T], setup: Hashable, *arguments: PyTree) -> T:
    with jax.disable_jit():
        return function(setup, *arguments)


def scan(function: Callable[[T, PyTree], tuple[T, PyTree]], carry: T, items: PyTree) -> PyTree:
    """`jax.lax.scan`, which as a Python loop would compile a slice of its own for every item."""
    if not jax.config.jax_disable_jit or is_traced((carry, items)):  # type: ignore[attr-defined]
        return jax.lax.scan(function, carry, items)
    items, results = jax.device_get(items), []
    for index in range(len(jax.tree.leaves(items)[0])):
        carry, result = function(carry, jax.tree.map(itemgetter(index), items))
        results.append(result)
    return carry, jax.tree.map(lambda *parts: np.stack(parts), *jax.device_get(results))


def _sharding(*axes: str) -> NamedSharding:
    return NamedSharding(
        Mesh(np.array(devices.in_use(everywhere=True)), ("batch",)), PartitionSpec(*axes)
    )


def on_every_device(tree: PyTree) -> PyTree:
    # Converted first, or the check that all processes agree would compare float64 with float32.
    return jax.device_put(jax.tree.map(jnp.asarray, tree), _sharding())


def split_by_example(x: Array) -> Array:
    return jax.lax.with_sharding_constraint(x, _sharding("batch"))


def gathered(x: Array) -> Array:
    return jax.lax.with_sharding_constraint(x, _sharding())
