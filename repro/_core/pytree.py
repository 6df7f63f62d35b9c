"""Immutable objects whose numbers JAX can trace: the base of the kernels."""

import dataclasses
import re
from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any, dataclass_transform

import jax
import numpy as np

from repro._core import checks, references
from repro._core.types import PyTree
from repro.errors import InputError

# Annotations may be texts, so they are read as such.
_DISCRETE = re.compile(r"\b(int|bool|str|Callable|Literal|tuple)\b")
_REAL = re.compile(r"^(?!.*Callable).*\b(float|Scalar|\w*Array\w*|ndarray)\b")


def static(*, default: object = dataclasses.MISSING) -> Any:  # noqa: ANN401, as dataclasses.field
    """Declare a field of a kernel that shapes the computation, and so is not traced.

    Args:
        default: The field's default. Its values must be hashable.

    Returns:
        A dataclass field.

    Example:
        >>> import jax
        >>> from repro.kernels import Kernel, static
        >>> class Power(Kernel):
        ...     degree: float = static(default=2.0)
        >>> jax.tree.leaves(Power())
        []
    """
    return dataclasses.field(metadata={"static": True}, default=default)


def _is_discrete(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_discrete, value))
    is_function = callable(value) and jax.tree_util.all_leaves([value])
    return is_function or isinstance(value, Integral | str | np.bool_)


def _comparable(leaf: object) -> Hashable:
    if is_traced(leaf):
        return id(leaf)
    if isinstance(leaf, np.ndarray | jax.Array):
        return (leaf.shape, (np.asarray(leaf, float) + 0).tobytes()) if leaf.ndim else leaf.item()
    return leaf


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
class Pytree:
    """Every subclass is a frozen dataclass and a pytree, and is compared by its values.

    A field that is declared as no real number, and holds an integer, a flag, a text or a function,
    is static: Python's `range` and `if` can use it.
    """

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, eq=False)(cls))  # type: ignore[arg-type]
        names = [field.name for field in fields]
        declared = {field.name for field in fields if field.metadata.get("static")}
        discrete = {field.name for field in fields if _DISCRETE.search(str(field.type))}
        discrete -= {field.name for field in fields if _REAL.search(str(field.type))}

        def flatten(node: Pytree) -> tuple[list[PyTree], tuple[tuple[str, object], ...]]:
            values = {name: getattr(node, name) for name in names}
            fixed = declared | {name for name in discrete if _is_discrete(values[name])}
            constants = tuple((name, values[name]) for name in names if name in fixed)
            return [values[name] for name in names if name not in fixed], constants

        def unflatten(constants: Iterable[tuple[str, object]], leaves: Iterable[PyTree]) -> Pytree:
            # Gradients have this type too, and may be negative: skip the checks of __init__.
            node = object.__new__(cls)
            vars(node).update(constants)
            vars(node).update(zip([n for n in names if n not in vars(node)], leaves, strict=True))
            return node

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def _values(self) -> Hashable:
        leaves, structure = jax.tree.flatten(self)
        return structure, tuple(map(_comparable, leaves))

    def __eq__(self, other: object) -> bool:
        return self._values() == other._values() if isinstance(other, Pytree) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._values())

    def __getstate__(self) -> dict[str, object]:
        return {name: references.storable(value) for name, value in vars(self).items()}

    def _require_positive(self, name: str, *, or_zero: bool = False) -> None:
        value, label = getattr(self, name), f"The {name} of {type(self).__name__}"
        if is_traced(value):
            return
        if checks.positive(label, value, or_zero=or_zero).ndim:
            raise InputError(f"{label} must be one number; use jax.vmap for several.")


def is_traced(tree: PyTree) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))
