"""Immutable objects whose numbers JAX can trace: the base of the kernels."""

import dataclasses
from typing import Any, dataclass_transform

import jax

from repro import _checks, _public
from repro.errors import InputError


def static(**options: Any) -> Any:
    """A field that shapes the computation and is not traced."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
class Pytree:
    """Every subclass is a frozen dataclass and a pytree."""

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]

        def flatten(node: Any) -> tuple[list[Any], tuple[Any, ...]]:
            return [getattr(node, n) for n in traced], tuple(getattr(node, n) for n in fixed)

        def unflatten(constants: tuple[Any, ...], leaves: Any) -> Any:
            # Gradients have this type too, and may be negative: skip the checks of __init__.
            node = object.__new__(cls)
            vars(node).update(zip(fixed + traced, (*constants, *leaves), strict=True))
            return node

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

    def __getstate__(self) -> dict[str, Any]:
        return {name: _public.storable(value) for name, value in vars(self).items()}

    def _require_positive(self, name: str, *, or_zero: bool = False) -> None:
        value, label = getattr(self, name), f"The {name} of {type(self).__name__}"
        if is_traced(value):
            return
        if _checks.positive(label, value, or_zero=or_zero).ndim:
            raise InputError(f"{label} must be one number; use jax.vmap for several.")


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))
