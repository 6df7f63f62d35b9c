"""JAX's own functions, such as `jax.nn.relu`, survive neither pickle nor deepcopy as themselves."""

import importlib
from typing import NamedTuple


class Reference(NamedTuple):
    """Unpickles as the function that it names."""

    module: str
    name: str

    def __reduce__(self) -> tuple:
        return look_up, tuple(self)


def look_up(module: str, name: str) -> object:
    return getattr(importlib.import_module(module), name)


def storable(value: object) -> object:
    """A reference if `value` is a public JAX function or a copy of one, else `value`."""
    if callable(value) and str(getattr(value, "__module__", "")).startswith("jax"):
        name = getattr(value, "__name__", "")
        for module in ("jax.nn", "jax.numpy", "jax.scipy.special", "jax.lax"):
            known = getattr(importlib.import_module(module), name, None)
            if known is not None and known.__module__ == value.__module__:
                return Reference(module, name)
    return value
