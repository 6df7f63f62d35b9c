"""Catches the programs that a call compiles. JAX has no public hook for that."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import jax
from jax._src.interpreters import mlir
from jax.extend.core import ClosedJaxpr


@contextmanager
def noted() -> Iterator[list[tuple[ClosedJaxpr, bool]]]:
    """Each program that is lowered meanwhile, and whether JAX was in float64."""
    found, lower = [], mlir.lower_jaxpr_to_module

    def noting(name: str, jaxpr: ClosedJaxpr, **options: Any) -> object:  # noqa: ANN401
        found.append((jaxpr, jax.config.jax_enable_x64))
        return lower(name, jaxpr, **options)

    with patch.object(mlir, "lower_jaxpr_to_module", noting):
        yield found
