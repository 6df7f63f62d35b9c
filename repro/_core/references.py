"""JAX's own functions, such as `jax.nn.relu`, survive neither pickle nor deepcopy as themselves."""

import importlib
import io
import pickle
from typing import Any, NamedTuple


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


def _dumps(value: object, base: type[pickle.Pickler]) -> bytes:
    class Pickler(base):  # type: ignore[valid-type, misc]
        def reducer_override(self, part: object) -> object:
            if isinstance(known := storable(part), Reference) and known is not part:
                return known.__reduce__()
            return getattr(super(), "reducer_override", lambda _: NotImplemented)(part)

    Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class Pickled:
    """Unpickles as its value, which may hold JAX's functions at any depth.

    A value with closures, as Flax's initialisers are, is stored with their bytecode, and so opens
    only under the same version of Python.
    """

    def __init__(self, value: object) -> None:
        self.value = unwrapped(value)

    def __reduce__(self) -> tuple:
        try:
            return pickle.loads, (_dumps(self.value, pickle.Pickler),)
        except (pickle.PicklingError, AttributeError):
            import cloudpickle

            return pickle.loads, (_dumps(self.value, cloudpickle.Pickler),)

    def __deepcopy__(self, memo: dict) -> object:
        return self.value  # a copy would be compiled anew


def unwrapped(value: Any) -> Any:  # noqa: ANN401
    """The value, also where a shallow copy has left it wrapped."""
    return value.value if isinstance(value, Pickled) else value
