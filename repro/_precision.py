"""Scoped switches of precision: the caller's JAX settings stay as they are."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext


@contextmanager
def float64(*, host: bool = False) -> Iterator[None]:
    """Compute in float64: on the host if asked to, or if the device has no such type."""
    import jax  # late, so that figure modules answer --help at once

    on_host = host or jax.default_backend() == "tpu"
    placement = jax.default_device(jax.devices("cpu")[0]) if on_host else nullcontext()
    with jax.enable_x64(True), placement:
        yield


@contextmanager
def training(dtype: str = "float32") -> Iterator[None]:
    """Compute in `dtype`, with full-precision matrix products on GPUs and TPUs too."""
    import jax

    scope = float64() if dtype == "float64" else jax.enable_x64(False)
    with scope, jax.default_matmul_precision("highest"):
        yield
