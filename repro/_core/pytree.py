"""Immutable objects whose numbers JAX can trace: the base of the kernels."""

import dataclasses
from collections.abc import Iterable
from typing import Any, dataclass_transform

import jax

from repro._core import checks, references
from repro._core.types import PyTree
from repro.errors import InputError


def static(*, default: object = dataclasses.MISSING) -> Any:  # noqa: ANN401, as dataclasses.field
    """A field that shapes the computation and is not traced."""
    return dataclasses.field(metadata={"static": True}, default=default)


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
class Pytree:
    """Every subclass is a frozen dataclass and a pytree."""

    def __init_subclass__(cls) -> None:
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))  # type: ignore[arg-type]
        fixed = [field.name for field in fields if field.metadata.get("static")]
        traced = [field.name for field in fields if field.name not in fixed]

        def flatten(node: Pytree) -> tuple[list[PyTree], tuple[object, ...]]:
            return [getattr(node, n) for n in traced], tuple(getattr(node, n) for n in fixed)

        def unflatten(constants: tuple[object, ...], leaves: Iterable[PyTree]) -> Pytree:
            # Gradients have this type too, and may be negative: skip the checks of __init__.
            node = object.__new__(cls)
            vars(node).update(zip(fixed + traced, (*constants, *leaves), strict=True))
            return node

        jax.tree_util.register_pytree_node(cls, flatten, unflatten)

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
