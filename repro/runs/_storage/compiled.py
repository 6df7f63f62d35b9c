"""Keeps JAX's cache of compiled code sound. JAX warns of a damaged entry, but never replaces it."""

import glob
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_COMPLAINT = re.compile(r"Error reading persistent compilation cache entry for '(.+?)'")


@contextmanager
def repairing() -> Iterator[None]:
    """Delete the entries of a function that JAX cannot read. It then stores them anew."""
    import jax

    show = warnings.showwarning

    def intercept(message: Warning | str, *details: object) -> None:
        folder = jax.config.jax_compilation_cache_dir  # type: ignore[attr-defined]
        entry = _COMPLAINT.match(str(message))
        try:
            files = list(Path(folder).glob(f"{glob.escape(entry[1])}-*")) if entry else []
            for file in files:
                file.unlink(missing_ok=True)
        except OSError:
            files = []
        if not files:
            show(message, *details)  # type: ignore[arg-type]

    warnings.showwarning = intercept  # type: ignore[assignment]
    try:
        yield
    finally:
        warnings.showwarning = show
